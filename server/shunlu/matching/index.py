from typing import Any

from shunlu import _native
from shunlu.matching.cells import Cells
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.placing import Placed, Placer
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Terrain


class Index:
    """The open orders and trips on one terrain. One thread writes while others search."""

    def __init__(self, terrain: Terrain, settings: MatchingSettings) -> None:
        self.terrain = terrain
        self.settings = settings
        self.place = Placer(terrain, settings)
        self.cells = Cells()
        self._orders = _native.OrderBook()
        self._trips = _native.TripBook()
        self.books = {Order.KIND: self._orders, Trip.KIND: self._trips}

    def put(self, item: Item, now_s: float) -> None:
        self.shelve(item.KIND, item.id, self.place.item(item, now_s))

    def shelve(self, kind: str, id: str, placed: Placed[Any]) -> None:
        if kind == Order.KIND:
            self._orders.put(id, placed.days, *map(self.cells.number, placed.cells))
        else:
            self._trips.put(id, placed.days, max(map(self.terrain.reach_m, placed.days), default=0))

    def orders_that_fit(self, days: list[_native.Trip], now_s: float) -> _native.Fits:
        covered = self.cells.under(map(self.terrain.rectangles, days))
        return self.terrain.search_orders(self._orders, days, covered, now_s)

    def trips_that_fit(self, days: list[_native.Order], now_s: float) -> _native.Fits:
        return self.terrain.search_trips(self._trips, days, now_s)
