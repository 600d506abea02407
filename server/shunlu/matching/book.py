"""Writes orders and trips to the store, and keeps their in-memory view up to date."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shunlu.errors import Exhausted, InvalidInput, ShunluError, attempt, map_valid
from shunlu.events.event import Event
from shunlu.events.journal import encode
from shunlu.events.recorder import Recorder
from shunlu.experiments.design import Experiment
from shunlu.limits import check_id
from shunlu.matching import writes
from shunlu.matching.checks import check_open_order, check_trip
from shunlu.matching.cost_model import CostModel, RoadCosts
from shunlu.matching.events import expired
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.records import FIXES, TRIPS, fix_id
from shunlu.matching.road_index import RoadIndex
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.snapped import Snapped
from shunlu.matching.snapping import Snapper
from shunlu.matching.transaction import BookTransaction, CallContext
from shunlu.matching.view import View
from shunlu.matching.warm_up import warm_up
from shunlu.matching.writes import Upsert
from shunlu.platform import Domain, Platform
from shunlu.roads.live import no_map
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu.roads.weights import WeightSelector
from shunlu.store.records import Receipt, Record, Removal
from shunlu.store.transactions import Batch, Snapshot, Transaction

# A clock that has gone back further than this has made the view drop what is open again.
_CLOCK_STEP_S = 60

Outcome = Receipt | ShunluError
Change = TypeVar("Change")
Result = TypeVar("Result")


class Book(Domain):
    def __init__(
        self,
        platform: Platform,
        recorder: Recorder,
        cost_model: CostModel,
        settings: MatchingSettings,
        rankers: Rankers,
        now_s: float,
        live_speeds: Callable[[Roads, float], LiveSpeeds | None] = lambda roads, now_s: None,
    ) -> None:
        """`live_speeds` gives those in force at a time, as the same object until they change."""
        self._live_speeds = live_speeds
        self.platform = platform
        self.store = platform.store
        self._recorder = recorder
        self.rankers = rankers
        self._settings = settings
        self._capacity = {Order.KIND: settings.max_orders, Trip.KIND: settings.max_trips}
        # This counts the new ids that are being written, which take up capacity already.
        self._arriving = dict.fromkeys(self._capacity, 0)
        self._admitting = threading.Lock()
        self._replacing_view = threading.RLock()
        self._maintained_s = now_s
        self.use_cost_model(cost_model, now_s)

    def use_cost_model(self, cost_model: CostModel, now_s: float) -> None:
        """Snaps every item again, while the old view goes on answering."""
        with self._replacing_view:
            view = View(self.store, Snapper(cost_model, self._settings), self.rankers)
            view.catch_up(now_s)
            self._use_live_speeds(view, now_s)
            self.view = view
            # The old view's writers may have stored more meanwhile.
            view.catch_up(now_s)

    def refresh_weights(self, now_s: float) -> None:
        """Returns once searches use the latest live speeds. They go on meanwhile."""
        with self._replacing_view:
            self._use_live_speeds(self.view, now_s)

    @property
    def matcher(self) -> Matcher:
        """The matcher sees every write of this process, and those of others as of `catch_up`."""
        return self.view.matcher

    @property
    def weight_selector(self) -> WeightSelector:
        """Routes share it with searches, so that both see the same map and speeds."""
        if not isinstance(costs := self.view.cost_model, RoadCosts):
            raise no_map()
        return costs.selector

    def catch_up(self, now_s: float) -> None:
        self.view.catch_up(now_s)
        self._recorder.catch_up(now_s)

    def upsert(self, kind: str, items: Sequence[Item | ShunluError], now_s: float) -> list[Outcome]:
        """Stores the items. An error among them, as from parsing, keeps its place in the result."""
        view = self.view
        prepare = _prepared_orders if kind == Order.KIND else _prepared_trips
        checked = map_valid(items, lambda valid: [attempt(_checked, each) for each in valid])
        upserts = map_valid(checked, lambda valid: prepare(view, valid, now_s))
        decide = writes.upsert_order if kind == Order.KIND else writes.upsert_trip
        admitted = self._admit(kind, upserts)
        try:
            return self.transact_each(kind, upserts, lambda x: x.item.id, decide, now_s, view=view)
        finally:
            with self._admitting:
                self._arriving[kind] -= admitted

    def remove(self, removals: Sequence[Removal], now_s: float) -> list[Outcome]:
        """Removes items, which must all be of one kind."""

        def checked(removal: Removal) -> Removal:
            check_id(removal.id, "id")
            return removal

        kind = removals[0].kind if removals else Order.KIND
        decide = writes.remove_order if kind == Order.KIND else writes.remove_trip
        sound = [attempt(checked, removal) for removal in removals]
        return self.transact_each(kind, sound, lambda x: x.id, decide, now_s, may_use_reserve=True)

    def transact(
        self,
        decide: Callable[[BookTransaction], Result],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> Result:
        """`decide` runs again if another write came first. If it raises, nothing is written."""
        (outcome,) = self.transact_each(
            Trip.KIND,
            [None],
            None,
            lambda _, book: decide(book),
            now_s,
            may_use_reserve=may_use_reserve,
        )
        if isinstance(outcome, ShunluError):
            raise outcome
        return outcome

    def transact_each(
        self,
        kind: str,
        changes: Sequence[Change | ShunluError],
        id_of: Callable[[Change], str] | None,
        decide: Callable[[Change, BookTransaction], Result],
        now_s: float,
        *,
        view: View | None = None,
        may_use_reserve: bool = False,
    ) -> list[Result | ShunluError]:
        """Runs one transaction for each change. `id_of` names its record, for a batched read."""
        context = CallContext(view or self.view, now_s)

        def decided(change: Change, transaction: Transaction) -> tuple[Result, list[Event]]:
            book = BookTransaction(transaction, context)
            return decide(change, book), book.events

        def prefetch(pending: Sequence[Change], snapshot: Snapshot) -> None:
            if id_of:
                _prefetch(kind, [id_of(change) for change in pending], snapshot, now_s)

        has_events = False

        def entry_of(results: Sequence[tuple[Result, list[Event]]]) -> bytes | None:
            nonlocal has_events
            events = [self._joined(each, now_s) for _, events in results for each in events]
            has_events |= bool(events)
            return encode(events)

        batch = Batch(self.store, decided, prefetch, entry_of)
        outcomes = map_valid(
            changes, lambda valid: batch.run(valid, now_s, may_use_reserve=may_use_reserve)
        )
        current = self.view
        current.catch_up(now_s, context.snapped_by_payload if current is context.view else None)
        if has_events:
            self._recorder.catch_up(now_s)
        return [each if isinstance(each, ShunluError) else each[0] for each in outcomes]

    def open_count(self, kind: str) -> int:
        view = self.view
        if kind == Trip.KIND:
            return len(view.trips) - len(view.off_map_trip_ids)
        return len(view.index.books[kind])

    def off_map_count(self, kind: str) -> int:
        view = self.view
        return len(view.off_map_trip_ids if kind == Trip.KIND else view.off_map_orders)

    def maintain(self, now_s: float) -> None:
        if now_s < self._maintained_s - _CLOCK_STEP_S:
            with self._replacing_view:
                self.use_cost_model(self.view.cost_model, now_s)
        self._maintained_s = now_s
        self.view.maintain(now_s)
        self.rankers.real_time.forget(now_s)

    def warm_up(self, now_s: float) -> None:
        warm_up(self.matcher, now_s)

    def on_purged(self, records: Sequence[Record], now_s: float) -> None:
        # A removed or booked item has no payload left.
        items = (each for each in records if each.payload and each.kind in self._capacity)
        self._recorder.journal.record([expired(each) for each in items], now_s)

    def pinned_models(self, experiments: Sequence[Experiment]) -> list[str]:
        return self.rankers.pinned_models(experiments)

    def _use_live_speeds(self, view: View, now_s: float) -> None:
        if isinstance(index := view.index, RoadIndex):
            index.use_live_speeds(self._live_speeds(index.roads, now_s), now_s)

    def _joined(self, event: Event, now_s: float) -> Event:
        return (event.request_id and self._recorder.join(event, now_s)) or event

    def _admit(self, kind: str, upserts: list[Upsert | ShunluError]) -> int:
        """Rejects the new ids that the book has no room for, and counts the others."""
        held: Any = self.view.trips if kind == Trip.KIND else self.view.index.books[kind]
        capacity, new = self._capacity[kind], set[str]()
        with self._admitting:
            room = capacity - len(held) - self._arriving[kind]
            for i, upsert in enumerate(upserts):
                if isinstance(upsert, ShunluError) or (id := upsert.item.id) in held or id in new:
                    continue
                if len(new) < room:
                    new.add(id)
                else:
                    message = f"the book holds its limit of {capacity:,} {kind}s."
                    upserts[i] = Exhausted("BOOK_FULL", message)
            self._arriving[kind] += len(new)
        return len(new)


def _checked(item: Item) -> Any:
    if isinstance(item, Order):
        check_id(item.id, "order_id")
        check_open_order(item)
    else:
        check_id(item.id, "trip_id")
        check_trip(item)
    return item


def _prepared_orders(view: View, orders: list[Order], now_s: float) -> list[Upsert | InvalidInput]:
    def prepared(order: Order, snapped: Snapped[Any]) -> Upsert:
        return Upsert(order, snapped.still_open(now_s))

    return [
        each if isinstance(each, InvalidInput) else attempt(prepared, order, each)
        for order, each in zip(orders, view.snapper.orders(orders, now_s), strict=True)
    ]


def _prepared_trips(view: View, trips: list[Trip], now_s: float) -> list[Upsert | InvalidInput]:
    def prepared(trip: Trip) -> Upsert:
        snapped = view.snapper.trip(trip, now_s)
        view.index.prepare_trip(snapped.days)
        return Upsert(trip, snapped)

    return [attempt(prepared, trip) for trip in trips]


def _prefetch(kind: str, ids: list[str], snapshot: Snapshot, now_s: float) -> None:
    snapshot.load(kind, ids)
    if kind == Trip.KIND:
        records = (snapshot.records[kind, id] for id in ids)
        trips = [TRIPS.decode(record) for record in records if record and record.is_live(now_s)]
        snapshot.load(FIXES.kind, map(fix_id, trips))
        snapshot.load(Order.KIND, (order.id for trip in trips for order in trip.booked))
