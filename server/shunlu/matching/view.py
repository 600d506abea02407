"""The index as a view of the store's feed."""

import threading
from collections.abc import Mapping
from typing import Any

from shunlu.errors import InvalidInput
from shunlu.matching.days import SPARE_DAYS
from shunlu.matching.index import Index
from shunlu.matching.matcher import Matcher
from shunlu.matching.placing import Placed
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.records import item_of
from shunlu.store.records import Record, Store
from shunlu.units import DAY_S

_APPLIED_AT_ONCE = 200
_RENEW_DAYS_AFTER_S = SPARE_DAYS * DAY_S / 2

Key = tuple[str, str]
# What a writer has already placed on this view's terrain, by payload.
Placings = Mapping[bytes | None, Placed[Any]]
_NONE: Placings = {}


class View:
    def __init__(self, store: Store, index: Index, rankers: Rankers) -> None:
        self.index = index
        self.unplaced: dict[Key, float] = {}
        """What is stored but does not lie on this terrain, with its expiry."""
        self._store = store
        self.matcher = Matcher(index, rankers)
        self._sequence = 0
        self._lock = threading.Lock()
        self._regular: dict[Key, tuple[Record, float]] = {}

    def catch_up(self, now_s: float, placed: Placings = _NONE) -> None:
        """The matcher then knows every write that was stored before this call."""
        while True:
            with self._lock:
                records = self._store.changes(self._sequence, _APPLIED_AT_ONCE, self.index.books)
                for record in records:
                    self._apply(record, now_s, placed.get(record.payload))
                    self._sequence = record.sequence
            if len(records) < _APPLIED_AT_ONCE:
                return

    def tidy(self, now_s: float) -> None:
        """Frees what has expired, and lists the coming days of regular routes."""
        for book in self.index.books.values():
            book.expire(now_s)
        with self._lock:
            self.unplaced = {key: end_s for key, end_s in self.unplaced.items() if end_s >= now_s}
            due = self._due(now_s)
        for key in due:
            with self._lock:
                if key in self._regular:
                    self._apply(self._regular[key][0], now_s)

    def _due(self, now_s: float) -> list[Key]:
        # They stand in the order in which they were applied, so the due ones come first.
        due = []
        for key, (_, applied_s) in self._regular.items():
            if now_s < applied_s + _RENEW_DAYS_AFTER_S:
                break
            due.append(key)
        return due

    def _apply(self, record: Record, now_s: float, placed: Placed[Any] | None = None) -> None:
        key = record.kind, record.id
        self.unplaced.pop(key, None)
        self._regular.pop(key, None)
        if record.is_live(now_s):
            try:
                placed = placed or self.index.place.item(item_of(record), now_s)
            except InvalidInput:
                self.unplaced[key] = record.expires_s
            else:
                self.index.shelve(*key, placed)
                if placed.is_regular:
                    self._regular[key] = record, now_s
                return
        self.index.books[record.kind].remove(record.id)
