"""Keeps the search index and the stored trips in memory, from the store's change feed."""

import heapq
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from shunlu.errors import InvalidInput, Unavailable, attempt
from shunlu.matching.days import SPARE_DAYS, without_dates
from shunlu.matching.items import Fix, Order, Trip
from shunlu.matching.matcher import Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.records import FIXES, ORDERS, TRIPS, fix_id, with_fix
from shunlu.matching.road_index import index_for
from shunlu.matching.snapped import Snapped
from shunlu.matching.snapping import Snapper
from shunlu.matching.stored_trips import StoredTrip
from shunlu.matching.taken_days import TakenDays
from shunlu.store.change_feed import Follower
from shunlu.store.records import Key, Record, Store
from shunlu.units import DAY_S

_RENEW_DAYS_AFTER_S = SPARE_DAYS * DAY_S / 2
# This is about a tenth of a second's work, after which other maintenance can run.
_RENEWED_AT_ONCE = 500

# Holds what a writer has already snapped with this view's cost model, by payload.
SnappedByPayload = Mapping[bytes | None, Snapped[Any]]
# Maps the payload of a fix to its trip before and after that fix.
Moves = Mapping[bytes | None, tuple[StoredTrip, StoredTrip]]


class Conflict(NamedTuple):
    """An order that is both open and booked, or in two trips. Only early releases stored these."""

    order_id: str
    trip_ids: tuple[str, ...]
    is_open: bool


class View:
    """A materialised view of the store. A new map gets a new view, while the old one answers."""

    def __init__(self, store: Store, snapper: Snapper, rankers: Rankers) -> None:
        self.snapper = snapper
        self.cost_model, self.settings = snapper.cost_model, snapper.settings
        self.index = index_for(snapper.cost_model)
        self.trips: dict[str, StoredTrip] = {}
        self.holders: dict[str, tuple[str, ...]] = {}
        """This maps each booked order's id to its trip's. Only a Conflict has several trips."""
        self.taken_days = TakenDays()
        self.off_map_orders: dict[str, float] = {}
        """This maps the id of each order that is off the map to its expiry."""
        self.off_map_trip_ids: set[str] = set()
        self.watched_ids: set[str] = set()
        """These trips feed the safety watch. A regular trip does not, but its booked days do."""
        self.matcher = Matcher(snapper, self.index, rankers, self.trips)
        self._store = store
        kinds = Order.KIND, Trip.KIND, FIXES.kind
        self._follower = Follower(store, kinds, self._apply, self._snap_orders)
        self._applied_sequence = self._complete_sequence = 0
        self._snapped_by_payload: SnappedByPayload = {}
        self._snapped_in_page: SnappedByPayload = {}
        self._moves: Moves = {}
        # The feed has only a record's latest state, so a fix can come before its trip.
        self._early_fixes: dict[str, Fix] = {}
        self._withheld_ids: set[str] = set()
        self._double_booked_ids: set[str] = set()
        self._regular: dict[Key, tuple[Record, float]] = {}
        self._trip_expiries: list[tuple[float, str]] = []

    def catch_up(
        self,
        now_s: float,
        snapped_by_payload: SnappedByPayload | None = None,
        moves: Moves | None = None,
    ) -> None:
        """Applies every write that was stored before this call."""
        with self._follower.lock:
            self._snapped_by_payload, self._moves = snapped_by_payload or {}, moves or {}
            try:
                self._follower.catch_up(now_s)
            finally:
                self._snapped_by_payload, self._snapped_in_page, self._moves = {}, {}, {}
            self._complete_sequence = self._applied_sequence
            self._early_fixes.clear()

    def catch_up_to(self, record: Record | None, now_s: float) -> None:
        """Applies every write up to a record that has just been read."""
        if record and record.sequence > self._complete_sequence:
            self.catch_up(now_s)

    @property
    def sequence(self) -> int:
        """The view has every write up to this position in the change feed."""
        return self._complete_sequence

    def live_trip(self, id: str, now_s: float) -> StoredTrip | None:
        stored = self.trips.get(id)
        return stored if stored and stored.record.is_live(now_s) else None

    def holders_of(self, order_id: str, now_s: float) -> tuple[str, ...]:
        return tuple(id for id in self.holders.get(order_id, ()) if self.live_trip(id, now_s))

    def conflicts(self, now_s: float) -> list[Conflict]:
        with self._follower.lock:
            self.catch_up(now_s)
            ids = sorted(self._withheld_ids | self._double_booked_ids)
            stored = self._store.read(Order.KIND, ids, now_s)
            found = (
                Conflict(id, self.holders_of(id, now_s), id in stored and stored[id].is_live(now_s))
                for id in ids
            )
            return [each for each in found if len(each.trip_ids) + each.is_open > 1]

    def maintain(self, now_s: float) -> None:
        """Frees what has expired, and lists the coming days of some regular routes."""
        self.index.expire(now_s)
        with self._follower.lock:
            off_map = self.off_map_orders.items()
            self.off_map_orders = {id: end_s for id, end_s in off_map if end_s >= now_s}
            self._expire_trips(now_s)
            self.taken_days.expire(now_s)
            # The routes are in the order of their last snapping, so the due ones come first.
            oldest = islice(self._regular.values(), _RENEWED_AT_ONCE)
            due = list(takewhile(lambda each: each[1] + _RENEW_DAYS_AFTER_S <= now_s, oldest))
        for record, _ in due:
            with self._follower.lock:
                self._renew((record.kind, record.id), now_s)

    def _snap_orders(self, records: Sequence[Record], now_s: float) -> None:
        """Snaps a page's orders as one batch, which has a second core to help."""
        known, orders = self._snapped_by_payload, {}
        new = (each for each in records if each.kind == Order.KIND and each.payload not in known)
        # A damaged record is reported in its turn, and nothing after it is applied.
        with suppress(Unavailable):
            for record in new:
                if record.is_live(now_s):
                    orders[record.payload] = ORDERS.decode(record)
        outcomes = self.snapper.orders(list(orders.values()), now_s) if orders else ()
        self._snapped_in_page = {
            payload: each
            for payload, each in zip(orders, outcomes, strict=True)
            if isinstance(each, Snapped)
        }

    def _apply(self, record: Record, now_s: float) -> None:
        if record.kind == FIXES.kind:
            self._apply_fix(record, now_s)
        else:
            payload = record.payload
            snapped = self._snapped_by_payload.get(payload) or self._snapped_in_page.get(payload)
            self._apply_item(record, now_s, snapped)
        self._applied_sequence = record.sequence

    def _renew(self, key: Key, now_s: float) -> None:
        if key in self._regular:
            self._apply_item(self._regular[key][0], now_s)

    def _apply_item(
        self, record: Record, now_s: float, snapped: Snapped[Any] | None = None
    ) -> None:
        key = record.kind, record.id
        self._regular.pop(key, None)
        apply = self._apply_order if record.kind == Order.KIND else self._apply_trip
        if snapped := apply(record, now_s, snapped):
            self.index.put(*key, snapped)
            if snapped.is_regular:
                self._regular[key] = record, now_s
        else:
            self.index.remove(*key)

    def _apply_order(
        self, record: Record, now_s: float, snapped: Snapped[Any] | None
    ) -> Snapped[Any] | None:
        """Returns the snapped order, or None if searches should not find it."""
        self.off_map_orders.pop(record.id, None)
        self._withheld_ids.discard(record.id)
        if not record.is_forgotten(now_s):
            self._take_day(record.id, record.remembered_until_s, now_s)
        if not record.is_live(now_s):
            return None
        if record.id in self.holders:
            self._withheld_ids.add(record.id)
            return None
        taken_days = self.taken_days.of(record.id)
        if snapped and not taken_days:
            return snapped
        try:
            return self.snapper.order(without_dates(ORDERS.decode(record), taken_days), now_s)
        except InvalidInput:
            self.off_map_orders[record.id] = record.expires_s
            return None

    def _apply_trip(
        self, record: Record, now_s: float, snapped: Snapped[Any] | None
    ) -> Snapped[Any] | None:
        if not record.is_live(now_s):
            self._drop_trip(record.id, now_s)
            return None
        before, sent = self.trips.get(record.id), TRIPS.decode(record)
        trip = with_fix(sent, self._early_fixes.pop(fix_id(sent), None))
        if before and before.moving and before.moving.journey == trip.journey:
            # This record's writer may not have seen the latest fix.
            trip = with_fix(trip, Fix.of(before.moving))
        if not snapped or trip is not sent:
            outcome = attempt(self.snapper.trip, trip, now_s)
            snapped = None if isinstance(outcome, InvalidInput) else outcome
        (self.off_map_trip_ids.discard if snapped else self.off_map_trip_ids.add)(trip.id)
        is_watched = trip.watched and not trip.recurrence
        (self.watched_ids.add if is_watched else self.watched_ids.discard)(trip.id)
        rider_ids = tuple(order.id for order in trip.booked)
        self.trips[trip.id] = StoredTrip(
            record, snapped, rider_ids, trip if trip.progress else None
        )
        if record.expires_s < (before.record.expires_s if before else math.inf):
            heapq.heappush(self._trip_expiries, (record.expires_s, trip.id))
        self._hold(trip.id, before.rider_ids if before else (), rider_ids, now_s)
        for id in rider_ids:
            # In a store of an early release, a booked order may have no record.
            self._take_day(id, record.expires_s, now_s)
        return snapped

    def _apply_fix(self, record: Record, now_s: float) -> None:
        move = self._moves.get(record.payload)
        is_current = move and self.trips.get(move[0].record.id) is move[0]
        if moved := move[1] if move and is_current else self._moved(record, now_s):
            self.trips[moved.record.id] = moved
            if moved.snapped:
                self.index.put(Trip.KIND, moved.record.id, moved.snapped)

    def _moved(self, record: Record, now_s: float) -> StoredTrip | None:
        if not record.is_live(now_s):
            return None
        fix = FIXES.decode(record)
        stored = self.trips.get(fix.trip_id)
        if not stored or fix_id(before := stored.trip) != record.id:
            self._early_fixes[record.id] = fix
            return None
        if before.progress and before.progress.time_s == fix.time_s:
            # Of two fixes of one time, the store keeps the later to arrive.
            before = TRIPS.decode(stored.record)
        if (trip := with_fix(before, fix)) is before:
            return None
        outcome = stored.snapped and attempt(self.snapper.moved, trip, stored.snapped, now_s)
        snapped = stored.snapped if isinstance(outcome, InvalidInput) else outcome
        return StoredTrip(stored.record, snapped, stored.rider_ids, trip)

    def _expire_trips(self, now_s: float) -> None:
        expiries = self._trip_expiries
        while expiries and expiries[0][0] < now_s:
            _, id = heapq.heappop(expiries)
            if not (stored := self.live_trip(id, now_s)):
                self._drop_trip(id, now_s)
                self.index.remove(Trip.KIND, id)
            elif math.isfinite(stored.record.expires_s):
                heapq.heappush(expiries, (stored.record.expires_s, id))

    def _drop_trip(self, id: str, now_s: float) -> None:
        self.off_map_trip_ids.discard(id)
        self.watched_ids.discard(id)
        if dropped := self.trips.pop(id, None):
            self._hold(id, dropped.rider_ids, (), now_s)

    def _hold(
        self, trip_id: str, before: tuple[str, ...], after: tuple[str, ...], now_s: float
    ) -> None:
        """Updates which orders a trip holds, and keeps those out of the search index."""
        for order_id in {*before} ^ {*after}:
            others = {*self.holders.get(order_id, ())} - {trip_id}
            holders = others | {trip_id} if order_id in after else others
            if holders:
                self.holders[order_id] = tuple(sorted(holders))
            else:
                self.holders.pop(order_id, None)
            double_booked = self._double_booked_ids
            (double_booked.add if len(holders) > 1 else double_booked.discard)(order_id)
            if order_id in self._withheld_ids or order_id in self.index.books[Order.KIND]:
                for record in self._store.read(Order.KIND, [order_id], now_s).values():
                    self._apply_item(record, now_s)

    def _take_day(self, order_id: str, until_s: float, now_s: float) -> None:
        if regular_id := self.taken_days.add(order_id, until_s):
            self._renew((Order.KIND, regular_id), now_s)
