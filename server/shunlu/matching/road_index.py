"""The index on a map. It keeps a copy of the books for each other set of weights that is in use."""

import math
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shunlu import _native
from shunlu.matching.cost_model import CostModel, RoadCosts, WeightedDay
from shunlu.matching.index import Books, Index, PolylineIndex
from shunlu.matching.polyline_costs import PolylineCosts
from shunlu.matching.snapped import Snapped
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu.roads.weights import NO_BANS, Bans, WeightSelector
from shunlu.units import DAY_S

# Weights are made this long before a search can need them.
_PREPARED_AHEAD_S = 600
# Trips that leave soon mostly pick up within this. A longer one waits for the orders beyond it.
_USUAL_DRIVE_S = 3 * 3600


@dataclass
class _BanSet:
    """Numbers a combination of dated bans, and spans the times of the trips that drive under it."""

    number: int
    from_s: float = math.inf
    until_s: float = -math.inf


class RoadIndex(Index):
    def __init__(self, costs: RoadCosts) -> None:
        super().__init__(costs.roads.map)
        self.roads = costs.roads
        self._costs = costs
        always = _BanSet(0, -math.inf, math.inf)
        self._ban_sets = {} if costs.selector.has_dated_bans else {NO_BANS: always}
        # Books last as long as their weights do. Both tables are replaced, never changed.
        self._reweighted: dict[weakref.ref[Roads], Books] = {}
        self._replacing = threading.Lock()

    def prepare_trip(self, days: list[_native.Trip]) -> None:
        if self._costs.selector.has_dated_bans:
            for day in days:
                # This makes the weights of its dates.
                self._costs.bans_of(day)

    def put(self, kind: str, id: str, snapped: Snapped[Any]) -> None:
        super().put(kind, id, snapped)
        self._follow(kind, id)

    def remove(self, kind: str, id: str) -> None:
        super().remove(kind, id)
        self._follow(kind, id)

    def expire(self, now_s: float) -> None:
        super().expire(now_s)
        self._costs.selector.forget_idle()
        with self._replacing:
            self._reweighted = self._in_use()
        for books in self._reweighted.values():
            for book in books:
                book.expire(now_s)

    def use_live_speeds(self, speeds: LiveSpeeds | None, now_s: float) -> None:
        """Searches go on with the old speeds until all is ready. Call it often, with the same."""
        selector = self._costs.selector.with_live_speeds(speeds, now_s)
        if not selector.has_only_own_weights:
            self._prepare(selector, now_s)
        self._costs.selector = selector

    def _prepare(self, selector: WeightSelector, now_s: float) -> None:
        """Makes the weights and the books that the next searches will need."""
        until_s = now_s + selector.live_horizon_s + _PREPARED_AHEAD_S
        in_force = self.roads.dated_bans.in_force
        drives_s = (now_s, now_s), (now_s, until_s + _USUAL_DRIVE_S), (until_s, until_s)
        for bans in {in_force(*each) for each in drives_s}:
            # A drive's dates are found on these, even where it then takes live speeds.
            selector.without_live(bans)
            for from_s, _ in selector.departure_periods(now_s):
                books = self._books_on(selector.select(bans, max(from_s, now_s), now_s))
                books.orders.cover(now_s, until_s + _USUAL_DRIVE_S)
                books.trips.cover(0, until_s)

    def feasible_orders(self, days: Sequence[WeightedDay], now_s: float) -> _native.Search:
        books = [self._books_on(day.roads).orders for day in days]
        return _native.OrderBook.search(books, [day.trip for day in days], now_s)

    def feasible_trips(self, days: list[_native.Order], now_s: float) -> _native.Search:
        selector = self._costs.selector
        if selector.has_only_own_weights:
            return self._own.trips.search([(self._own.trips, 0, -math.inf, math.inf)], days, now_s)
        periods = selector.departure_periods(now_s)
        selections = [
            (self._books_on(roads).trips, ban_set.number, from_s, before_s)
            for bans, ban_set in self._ban_sets_meeting(days)
            for from_s, before_s in periods
            # Trips that leave later need no live weights made for their bans.
            if ban_set.from_s < before_s
            for roads in [selector.select(bans, max(from_s, now_s), now_s)]
        ]
        return self._own.trips.search(selections, days, now_s)

    def _ban_sets_meeting(self, days: list[_native.Order]) -> list[tuple[Bans, _BanSet]]:
        return [
            (bans, each)
            for bans, each in self._ban_sets.items()
            if any(
                each.from_s <= day.last_pickup_s and day.earliest_s <= each.until_s for day in days
            )
        ]

    def _put_trip(self, id: str, days: list[_native.Trip]) -> None:
        has_bans = self._costs.selector.has_dated_bans
        numbers = [self._ban_set_number(day) if has_bans else 0 for day in days]
        self._own.trips.put(id, days, numbers, self.roads.map.top_speed_mps)

    def _ban_set_number(self, day: _native.Trip) -> int:
        bans = self._costs.bans_of(day)
        if bans not in self._ban_sets:
            self._ban_sets = {**self._ban_sets, bans: _BanSet(len(self._ban_sets))}
        ban_set = self._ban_sets[bans]
        ban_set.from_s = min(ban_set.from_s, day.earliest_s)
        # On other weights the trip may take longer, but not by a day.
        ban_set.until_s = max(ban_set.until_s, day.expires_s + DAY_S)
        return ban_set.number

    def _follow(self, kind: str, id: str) -> None:
        for books in self._reweighted.values():
            books.of(kind).follow(id)

    def _books_on(self, roads: Roads | None) -> Books:
        if roads is None or roads is self.roads:
            return self._own
        key, radius_m = weakref.ref(roads), self._costs.snap_radius_m
        with self._replacing:
            if key not in self._reweighted:
                orders = _native.OrderBook(self._own.orders, roads.map, radius_m)
                trips = _native.TripBook(self._own.trips, roads.map, radius_m)
                self._reweighted = {**self._in_use(), key: Books(orders, trips)}
            return self._reweighted[key]

    def _in_use(self) -> dict[weakref.ref[Roads], Books]:
        return {roads: books for roads, books in self._reweighted.items() if roads()}


def index_for(cost_model: CostModel) -> Index:
    if isinstance(cost_model, RoadCosts):
        return RoadIndex(cost_model)
    assert isinstance(cost_model, PolylineCosts)
    return PolylineIndex(cost_model)
