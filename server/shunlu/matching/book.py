"""The stored orders and trips: writing them, reading them, and keeping the view in step."""

import threading
from collections.abc import Sequence
from typing import Any

from shunlu.errors import Exhausted, ShunluError, attempt
from shunlu.events.event import Event
from shunlu.events.journal import Journal, encode
from shunlu.limits import check_id
from shunlu.matching.checks import check_open_order, check_trip
from shunlu.matching.index import Index
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.placing import Placed
from shunlu.matching.postings import expired, posted
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.records import to_record
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Terrain
from shunlu.matching.view import View
from shunlu.store.records import Change, EntryOf, Receipt, Record, Removal, Store

Outcome = Receipt | ShunluError


class Book:
    def __init__(
        self,
        store: Store,
        journal: Journal,
        terrain: Terrain,
        settings: MatchingSettings,
        rankers: Rankers,
        now_s: float,
    ) -> None:
        self.store = store
        self._journal = journal
        self.rankers = rankers
        self._settings = settings
        self._capacity = {Order.KIND: settings.max_orders, Trip.KIND: settings.max_trips}
        # New ids that are on their way into the store.
        self._arriving = dict.fromkeys(self._capacity, 0)
        self._admitting = threading.Lock()
        self.use_terrain(terrain, now_s)

    def use_terrain(self, terrain: Terrain, now_s: float) -> None:
        """Places everything again, while the old view goes on answering."""
        view = View(self.store, Index(terrain, self._settings), self.rankers)
        view.catch_up(now_s)
        self.view = view
        # For what the old view's writers stored meanwhile.
        view.catch_up(now_s)

    @property
    def matcher(self) -> Matcher:
        """It knows every write of this process, and those of others as of `catch_up`."""
        return self.view.matcher

    def catch_up(self, now_s: float) -> None:
        self.view.catch_up(now_s)

    def upsert(self, kind: str, items: Sequence[Item | ShunluError], now_s: float) -> list[Outcome]:
        """An error among the items, as from parsing, keeps its place among the outcomes."""
        view = self.view
        placings: dict[bytes | None, Placed[Any]] = {}
        postings: dict[bytes | None, Event] = {}

        def record_of(item: Item) -> Record:
            check_id(item.id, f"{kind}_id")
            if isinstance(item, Order):
                check_open_order(item)
            else:
                check_trip(item)
            placed = view.index.place.item(item, now_s).still_open(now_s)
            record = to_record(item, placed.expires_s, now_s)
            placings[record.payload] = placed
            postings[record.payload] = posted(item, placed, now_s)
            return record

        changes: list[Record | ShunluError] = [
            item if isinstance(item, ShunluError) else attempt(record_of, item) for item in items
        ]

        def entry_of(receipts: Sequence[Receipt]) -> bytes | None:
            """A stale write posts nothing."""
            written = zip((c for c in changes if isinstance(c, Record)), receipts, strict=True)
            return encode([postings[each.payload] for each, receipt in written if receipt.applied])

        admitted = self._admit(kind, changes)
        try:
            outcomes = self._write(changes, now_s, entry_of)
            current = self.view
            current.catch_up(now_s, placings if current is view else {})
            self._journal.catch_up()
        finally:
            with self._admitting:
                self._arriving[kind] -= admitted
        return outcomes

    def remove(self, removals: Sequence[Removal], now_s: float) -> list[Outcome]:
        def checked(removal: Removal) -> Removal:
            check_id(removal.id, "id")
            return removal

        outcomes = self._write([attempt(checked, removal) for removal in removals], now_s)
        self.view.catch_up(now_s)
        return outcomes

    def open_count(self, kind: str) -> int:
        return len(self.view.index.books[kind])

    def unplaced_count(self, kind: str) -> int:
        return sum(each == kind for each, _ in list(self.view.unplaced))

    def tidy(self, now_s: float) -> None:
        self.view.tidy(now_s)
        while purged := self.store.purge(now_s):
            # A removed or booked item has no payload left.
            items = (each for each in purged if each.payload and each.kind in self.view.index.books)
            self._journal.record([expired(each) for each in items], now_s)

    def _admit(self, kind: str, changes: list[Record | ShunluError]) -> int:
        """Turns away the new ids that the book has no room for, and counts the others."""
        held, capacity = self.view.index.books[kind], self._capacity[kind]
        new: set[str] = set()
        with self._admitting:
            room = capacity - len(held) - self._arriving[kind]
            for i, change in enumerate(changes):
                if isinstance(change, ShunluError) or change.id in held or change.id in new:
                    continue
                if len(new) < room:
                    new.add(change.id)
                else:
                    message = f"the book holds its limit of {capacity:,} {kind}s."
                    changes[i] = Exhausted("BOOK_FULL", message)
            self._arriving[kind] += len(new)
        return len(new)

    def _write(
        self, changes: Sequence[Change | ShunluError], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Outcome]:
        sound = [change for change in changes if not isinstance(change, ShunluError)]
        receipts = iter(self.store.write(sound, now_s, entry_of) if sound else [])
        return [c if isinstance(c, ShunluError) else next(receipts) for c in changes]
