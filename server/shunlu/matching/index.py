"""The in-memory index of open orders and trips, over the two books of the C++ core."""

from typing import Any

from shunlu import _native
from shunlu.matching.cells import Cells
from shunlu.matching.cost_model import CostModel
from shunlu.matching.items import Order, Trip
from shunlu.matching.snapping import Snapped


class Index:
    """The searchable orders and trips. One thread writes while others search."""

    def __init__(self, cost_model: CostModel) -> None:
        self._cost_model = cost_model
        self.cells = Cells()
        self._orders = _native.OrderBook()
        self._trips = _native.TripBook()
        self.books = {Order.KIND: self._orders, Trip.KIND: self._trips}

    def put(self, kind: str, id: str, snapped: Snapped[Any]) -> None:
        if kind == Order.KIND:
            pickup_cell, dropoff_cell = map(self.cells.number, snapped.cells)
            self._orders.put(id, snapped.days, pickup_cell, dropoff_cell)
        else:
            self._trips.put(
                id,
                snapped.days,
                max(map(self._cost_model.max_pickup_distance_m, snapped.days), default=0),
            )

    def feasible_orders(self, days: list[_native.Trip], now_s: float) -> _native.FeasibleMatches:
        covered = self.cells.under(map(self._cost_model.rectangles, days))
        return self._cost_model.search_orders(self._orders, days, covered, now_s)

    def feasible_trips(self, days: list[_native.Order], now_s: float) -> _native.FeasibleMatches:
        return self._cost_model.search_trips(self._trips, days, now_s)
