"""Estimates travel costs from each trip's own polyline, for a server with no map."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from shunlu import _native
from shunlu._native import Cost, HourFactors, SnappedPoint, SnapTo
from shunlu.errors import InvalidInput
from shunlu.geo import Line, Place
from shunlu.matching.checks import MAX_DURATION_S
from shunlu.matching.cost_model import (
    ZERO_COST,
    OfferedStops,
    RouteCosts,
    WeightedDay,
)
from shunlu.matching.items import Trip
from shunlu.matching.settings import EstimateSettings
from shunlu.roads.drives import Waypoint
from shunlu.zones import time_zone
from shunlu_kernels.earth import Floats, to_space
from shunlu_kernels.overlap import (
    SAME_DISTANCE_M,
    Station,
    drive_m,
    length_m,
    locate,
    locate_ride,
    reroute_lengths_m,
    weights,
)
from shunlu_kernels.rectangles import expand_lines

MAX_DRIVE_KM = 3000
_FACTOR_OF_1 = HourFactors(1)


class PolylineCosts:
    def __init__(self, settings: EstimateSettings, timezone: str = "UTC") -> None:
        self.zone = time_zone(timezone)
        self.tracker = _native.Tracker()
        self.map: _native.Map | None = None
        self.no_walking = "NO_MAP"
        self._speed_mps = settings.speed_kmh / 3.6
        self.top_speed_mps = self._speed_mps / min(settings.off_route, 1)
        """No estimate covers a straight line faster than this."""
        self._circuity = settings.circuity
        self._factors = settings.off_route, settings.cut_across, settings.circuity
        self._longest_m = min(1000 * MAX_DRIVE_KM, self._speed_mps * MAX_DURATION_S)
        # Only booked trips call this kernel directly, and the first should not wait for it to load.
        ends = _points(*self.sample_ride())
        locate_ride(ends, *ends)

    def snap(self, place: Place, field: str, to: SnapTo = SnapTo.PREFER_STOP) -> SnappedPoint:
        return SnappedPoint(place.lat, place.lng)

    def meeting_points(self, door: Place, other_door: Place, max_walk_m: float) -> None:
        return None

    def direct(self, pickup: SnappedPoint, dropoff: SnappedPoint, field: str) -> Cost:
        return self._cost(self._circuity * math.dist(pickup.point, dropoff.point), field)

    def route_costs(
        self, trip: Trip, behind: list[Waypoint], ahead: list[Waypoint], at: str
    ) -> RouteCosts:
        route = _solo_route(trip, at)
        weight = weights(route, *self._factors)

        def legs(stations: list[Station], through: list[Waypoint]) -> list[Cost]:
            pairs = zip(pairwise(stations), through[1:], strict=True)
            return [self._cost(drive_m(a, b, weight), field) for (a, b), (_, field) in pairs]

        passed, along_m = [], 0.0
        for snapped, _ in behind:
            passed.append(locate(route, np.array(snapped.point), along_m, math.inf))
            along_m = passed[-1][0]
        rides = {o.id: locate_ride(route, *_points(o.pickup, o.dropoff)) for o in trip.booked}
        coming = [passed[-1], *(rides[stop.order_id][not stop.is_pickup] for stop in trip.stops)]
        solo_m = length_m(route)
        if trip.destination:
            coming.append((solo_m, 0.0, 0.0, 0.0, *ahead[-1][0].point))
        return RouteCosts(
            self._cost(solo_m, f"{at}destination"),
            sum(legs(passed, behind), ZERO_COST),
            legs(coming, ahead),
            route,
            coming,
        )

    def hour_factors(self, trip: Trip, solo: Cost) -> HourFactors:
        if trip.route and trip.route.duration_s and solo.duration_s:
            return HourFactors(trip.route.duration_s / solo.duration_s)
        return _FACTOR_OF_1

    def rectangles(self, trip: _native.Trip) -> Floats:
        """Returns rectangles that contain both ends of every feasible order."""
        if not trip.has_destination:
            approach_m = 1.01 * trip.spare_map_s * self._speed_mps / self._circuity + 10
            return expand_lines(trip.points, trip.points, approach_m)
        route = trip.route
        return expand_lines(route[:-1], route[1:], self._margin_m(trip, route))

    def weighted(self, days: Sequence[_native.Trip], now_s: float) -> list[WeightedDay]:
        return [WeightedDay(day, None) for day in days]

    def live_leg(self, ends: Sequence[SnappedPoint], now_s: float) -> None:
        return None

    def pairs(
        self,
        days: Sequence[WeightedDay],
        orders: Sequence[_native.Order],
        now_s: float,
        offered: OfferedStops = (None, None),
    ) -> _native.Pairs:
        return self.measured(_native.Pairs([day.trip for day in days], orders, now_s, offered))

    def measured(self, pairs: _native.Pairs) -> _native.Pairs:
        while not pairs.is_measured:
            lengths_m = reroute_lengths_m(*pairs.geometry(), *self._factors)
            pairs.estimate(lengths_m, self._speed_mps)
        return pairs

    def check_open(self, through: Sequence[Waypoint], departure_s: float, now_s: float) -> None:
        """Without a map, no road is closed."""

    def lines(self, day: WeightedDay) -> list[Line]:
        return [()] * (len(day.trip.places) - 1)

    def sample_ride(self) -> tuple[Place, Place]:
        return Place(30.25, 120.15), Place(30.26, 120.16)

    def _margin_m(self, trip: _native.Trip, route: Floats) -> float:
        """Bounds how far from the route a stop can be.

        The car must return, and may start off it.
        """
        sideways_m = trip.farthest_drive_m(self._speed_mps) / min(weights(route, *self._factors))
        stations = trip.stations
        # A station may be a little further out than its place is, which shortens its legs.
        slack_m = SAME_DISTANCE_M * (len(stations) + 2)
        return (sideways_m + math.hypot(*stations[0][1:4]) + slack_m) / 2

    def _cost(self, metres: float, field: str) -> Cost:
        if metres > self._longest_m:
            message = f"is over {self._longest_m / 1000:,.0f} km from the place before it."
            raise InvalidInput("NO_ROUTE", message, field)
        return Cost(metres / self._speed_mps, metres)


def _solo_route(trip: Trip, at: str) -> Floats:
    if trip.destination is None:
        return _points(trip.origin)
    if trip.route is None:
        raise InvalidInput(
            "MISSING_ROUTE", "is unset, and this server has no map.", f"{at}route.polyline"
        )
    start, end = trip.origin, trip.destination
    # `np.array` would keep the GIL twice as long, which on a long route holds up other calls.
    degrees = chain((start.lat, start.lng), *trip.route.line, (end.lat, end.lng))
    return to_space(np.fromiter(degrees, float).reshape(-1, 2))


def _points(*places: Place) -> Floats:
    return to_space(np.array([(place.lat, place.lng) for place in places], float))
