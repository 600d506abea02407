"""Snaps an order to the roads, and builds the C++ object for each of its days."""

import math
from collections.abc import Iterator, Sequence
from itertools import count

from shunlu import _native
from shunlu._native import PlacedRide, SnappedPoint, SnapTo
from shunlu.errors import InvalidInput, attempt
from shunlu.matching.cells import cell_at
from shunlu.matching.cost_model import CostModel
from shunlu.matching.days import Day, days_of, ends_s
from shunlu.matching.items import Order, Stop
from shunlu.matching.order_stops import StopFinder, as_native
from shunlu.matching.packed_attributes import packed_attributes
from shunlu.matching.settings import ORDER_WINDOW_S, MatchingSettings
from shunlu.matching.snapped import (
    LAST_DATE,
    Snapped,
    native_person,
    owner_key,
    start_s,
)


class OrderSnapper:
    """`at` is the field path that prefixes an error."""

    def __init__(self, cost_model: CostModel, settings: MatchingSettings) -> None:
        self.cost_model = cost_model
        self.settings = settings
        self.stops = StopFinder(cost_model, settings)

    def order(self, order: Order, now_s: float, at: str) -> Snapped[_native.Order]:
        return self.on(self._ride(order, at), order, now_s, at)

    def orders(
        self, orders: Sequence[Order], now_s: float
    ) -> Iterator[Snapped[_native.Order] | InvalidInput]:
        """Yields the same as `order` for each, with the roads' part done ahead on another core."""
        map, radius_m = self.cost_model.map, self.settings.snap_radius_m
        doors = [_doors(order) for order in orders if not order.max_walk_m]
        placer, indices = map and _native.RidePlacer(map, doors, radius_m), count()
        for order in orders:
            if placer and not order.max_walk_m and (ride := placer.take(next(indices))) is not None:
                yield attempt(self.on, ride, order, now_s, "")
            else:
                yield attempt(self.order, order, now_s, "")

    def between(
        self,
        pickup: SnappedPoint,
        dropoff: SnappedPoint,
        candidates: _native.CandidateStops | None,
        at: str,
    ) -> PlacedRide:
        direct = self.cost_model.direct(pickup, dropoff, f"{at}dropoff")
        return PlacedRide(pickup, dropoff, direct, candidates)

    def on(
        self,
        ride: PlacedRide,
        order: Order,
        now_s: float,
        at: str,
        walks_s: Sequence[float] = (0, 0),
    ) -> Snapped[_native.Order]:
        """`walks_s` are those of a booked order, whose times then hold at its stops."""
        walk_s, last_walk_s = walks_s
        from_lat, from_lng, to_lat, to_lng, distance_m = ride.summary()
        if distance_m == 0:
            raise InvalidInput(
                "EMPTY_RIDE", "is the same point of the road as the pickup.", f"{at}dropoff"
            )
        days = days_of(order, ORDER_WINDOW_S, self.settings.days_ahead, now_s)
        cells = cell_at(from_lat, from_lng), cell_at(to_lat, to_lng)
        rider = native_person(order.rider, order.required_car_tags)
        attributes = packed_attributes(order.attributes)
        native_days = [
            _native.make_order(
                self.cost_model.map,
                ride,
                order.id,
                cells,
                owner_key(order.rider),
                attributes,
                rider,
                day.id_suffix,
                self._pickup_times(order, day, walk_s),
                opens_s=day.opens_s,
                arrive_by_s=math.inf
                if order.arrive_by_s is None
                else order.arrive_by_s - last_walk_s,
                dwell_s=self.dwell_s(order),
                max_extra_ride_s=order.max_extra_ride_s,
                picked_up_s=order.picked_up_s,
                seats=order.seats,
                price_minor=order.price_minor,
                rides_alone=order.rides_alone,
            )
            for day in days
        ]
        if order.recurrence:
            end_s, field = ends_s(order.recurrence, ORDER_WINDOW_S), LAST_DATE
        else:
            end_s, field = days[0].latest_s, "pickup_window"
        return Snapped(
            days=native_days,
            closes_s=end_s,
            expires_s=end_s,
            timing_field=at + field,
            points=ride,
            cells=cells,
            starts_s=start_s(days, now_s),
            distance_m=distance_m,
            max_walk_m=order.max_walk_m,
        )

    def dwell_s(self, order: Order) -> float:
        return self.settings.dwell_s if order.dwell_s is None else order.dwell_s

    def booked_walk(
        self, order: Order, stop: Stop, walk_m: float, now_s: float
    ) -> _native.BookedWalk:
        speed_mps = self.settings.walk_speed_mps
        (day,) = days_of(order, ORDER_WINDOW_S, 0, now_s)
        times = self._pickup_times(order, day, walk_m / speed_mps)
        return _native.BookedWalk(walk_m, speed_mps, as_native(order.door(stop.is_pickup)), times)

    def _ride(self, order: Order, at: str) -> PlacedRide:
        cost_model = self.cost_model
        if order.max_walk_m and not cost_model.no_walking:
            return self.between(*self.stops.of_walker(order, at), at)
        map, radius_m = cost_model.map, self.settings.snap_radius_m
        if map and (ride := _native.place_ride(map, _doors(order), radius_m)) is not None:
            return ride
        # On a map, one of these steps raises the error that says why.
        pickup = cost_model.snap(order.pickup, f"{at}pickup", SnapTo.STOP)
        dropoff = cost_model.snap(order.dropoff, f"{at}dropoff", SnapTo.STOP)
        return self.between(pickup, dropoff, None, at)

    def _pickup_times(
        self, order: Order, day: Day, walk_s: float
    ) -> tuple[float, float, float, float]:
        leaves_s = max(day.earliest_s, min(order.booked_s or -math.inf, day.latest_s))
        ready_s = leaves_s + walk_s, day.latest_s + walk_s
        promised_s, shift_s = order.promised_pickup_s, self.settings.max_pickup_shift_s
        # A window that has been moved away from the promise replaces it.
        if promised_s is None or not day.meets(promised_s - walk_s):
            return *ready_s, -math.inf, math.inf
        return *ready_s, promised_s - shift_s, promised_s + shift_s


def _doors(order: Order) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    return as_native(order.pickup), as_native(order.dropoff)
