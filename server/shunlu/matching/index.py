import numpy as np

from shunlu import _native
from shunlu.matching.cells import Cells
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.placing import Placer
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.terrain import Terrain


class Index:
    """The open orders and trips on one terrain, in memory. One thread writes while others search."""

    def __init__(self, terrain: Terrain, settings: MatchingSettings) -> None:
        self.terrain = terrain
        self.settings = settings
        self.place = Placer(terrain, settings)
        self._cells = Cells()
        self._orders = _native.OrderBook()
        self._trips = _native.TripBook()
        self.books = {Order.KIND: self._orders, Trip.KIND: self._trips}

    def put(self, item: Item, now_s: float) -> None:
        if isinstance(item, Trip):
            trips = self.place.trip(item, now_s).days
            self._trips.put(item.id, trips, max(map(self.terrain.reach_m, trips), default=0))
        elif orders := self.place.order(item, now_s).days:
            cells = self._cells.number(orders[0].pickup), self._cells.number(orders[0].dropoff)
            self._orders.put(item.id, orders, *cells)
        else:
            self._orders.remove(item.id)

    def orders_that_fit(self, days: list[_native.Trip], now_s: float) -> _native.Fits:
        rectangles = [self.terrain.rectangles(day) for day in days]
        covered = self._cells.under(np.concatenate([np.empty((0, 8)), *rectangles]))
        return self.terrain.search_orders(self._orders, days, covered, now_s)

    def trips_that_fit(self, days: list[_native.Order], now_s: float) -> _native.Fits:
        return self.terrain.search_trips(self._trips, days, now_s)
