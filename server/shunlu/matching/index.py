"""The in-memory index of open orders and trips, over the two books of the C++ core."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from shunlu import _native
from shunlu.matching.cells import Cells
from shunlu.matching.cost_model import WeightedDay
from shunlu.matching.items import Order, Trip
from shunlu.matching.polyline_costs import PolylineCosts
from shunlu.matching.snapped import Snapped


class Books(NamedTuple):
    orders: _native.OrderBook
    trips: _native.TripBook

    def of(self, kind: str) -> _native.OrderBook | _native.TripBook:
        return self.orders if kind == Order.KIND else self.trips


class Index(ABC):
    """The searchable orders and trips. One thread writes while others search."""

    def __init__(self, map: _native.Map | None) -> None:
        self.cells = Cells()
        self._own = Books(_native.OrderBook(map), _native.TripBook(map))
        self.books = {kind: self._own.of(kind) for kind in (Order.KIND, Trip.KIND)}
        """These are for reading. Writes go through the index."""
        self.orders = self._own.orders
        self._walkers_until_s = -math.inf

    def prepare_trip(self, days: list[_native.Trip]) -> None:  # noqa: B027
        """Does ahead of `put`, which other writers wait for, whatever may take long."""

    def put(self, kind: str, id: str, snapped: Snapped[Any]) -> None:
        if kind == Order.KIND:
            pickup_cell, dropoff_cell = map(self.cells.number, snapped.cells)
            self._own.orders.put(id, snapped.days, pickup_cell, dropoff_cell)
            if snapped.max_walk_m:
                self._walkers_until_s = max(self._walkers_until_s, snapped.closes_s)
        else:
            self._put_trip(id, snapped.days)

    def remove(self, kind: str, id: str) -> None:
        self.books[kind].remove(id)

    @property
    def has_walkers(self) -> bool:
        """Says whether the window of some order that would walk, since removed or not, is open."""
        return self._walkers_until_s > -math.inf

    def expire(self, now_s: float) -> None:
        if self._walkers_until_s < now_s:
            self._walkers_until_s = -math.inf
        for book in self._own:
            book.expire(now_s)

    @abstractmethod
    def feasible_orders(self, days: Sequence[WeightedDay], now_s: float) -> _native.Search: ...

    @abstractmethod
    def feasible_trips(self, days: list[_native.Order], now_s: float) -> _native.Search: ...

    @abstractmethod
    def _put_trip(self, id: str, days: list[_native.Trip]) -> None: ...


class PolylineIndex(Index):
    """Without a map, it recalls by rectangles, and then estimates each pair."""

    def __init__(self, costs: PolylineCosts) -> None:
        super().__init__(None)
        self._costs = costs

    def feasible_orders(self, days: Sequence[WeightedDay], now_s: float) -> _native.Search:
        trips = [day.trip for day in days]
        covered = self.cells.under(map(self._costs.rectangles, trips))
        pairs = self._own.orders.recall(trips, covered, self._costs.top_speed_mps, now_s)
        return self._costs.measured(pairs).search(now_s)

    def feasible_trips(self, days: list[_native.Order], now_s: float) -> _native.Search:
        return self._costs.measured(self._own.trips.recall(days, now_s)).search(now_s)

    def _put_trip(self, id: str, days: list[_native.Trip]) -> None:
        self._own.trips.put(id, days, [0] * len(days), self._costs.top_speed_mps)
