"""Defines the travel costs that matching needs, and computes them on a road map."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu import _native
from shunlu._native import Cost, FeasibleMatches, HourFactors, SnappedPoint
from shunlu.geo import Line, Place
from shunlu.matching.items import Trip
from shunlu.matching.settings import MatchingSettings
from shunlu.roads.network import Roads
from shunlu_kernels.earth import Floats
from shunlu_kernels.overlap import Station
from shunlu_kernels.rectangles import expand_legs, expand_lines

# A snapped point, and the field to blame if no road leads to it.
Waypoint = tuple[SnappedPoint, str]


ZERO_COST = Cost(0, 0)


@dataclass(slots=True)
class RouteCosts:
    solo: Cost
    driven: Cost
    legs: list[Cost]
    """These are the costs from each place ahead to the next."""
    route: Floats | tuple[()] = ()
    """Without a map, these are the points of the driver's solo route."""
    stations: Sequence[Station] = ()
    """Without a map, these are the places ahead, projected onto `route`."""


class CostModel(Protocol):
    """Supplies travel times and distances, with or without a map, at a traffic factor of 1."""

    zone: ZoneInfo
    tracker: _native.Tracker

    def snap(self, place: Place, field: str) -> SnappedPoint: ...
    def direct(self, pickup: SnappedPoint, dropoff: SnappedPoint, field: str) -> Cost: ...

    def route_costs(
        self, trip: Trip, behind: list[Waypoint], ahead: list[Waypoint], at: str
    ) -> RouteCosts:
        """Costs a trip. `behind` leads from the origin to the car, and `ahead` on to the end."""

    def hour_factors(self, trip: Trip, solo: Cost) -> HourFactors: ...

    def rectangles(self, trip: _native.Trip) -> Floats:
        """Returns rectangles that contain both ends of every feasible order."""

    def max_pickup_distance_m(self, trip: _native.Trip) -> float:
        """Returns an upper bound on the distance from the trip's start to a feasible pickup."""

    def search_orders(
        self,
        book: _native.OrderBook,
        days: list[_native.Trip],
        covered: NDArray[np.bool_],
        now_s: float,
    ) -> FeasibleMatches: ...
    def search_trips(
        self, book: _native.TripBook, days: list[_native.Order], now_s: float
    ) -> FeasibleMatches: ...
    def measure(self, pairs: _native.Pairs) -> None: ...
    def line(self, trip: _native.Trip) -> Line: ...

    def sample_ride(self) -> tuple[Place, Place]:
        """Returns two places with a road between them, for warming up."""


def farthest_drive_m(trip: _native.Trip, speed_mps: float) -> float:
    return padded_m(speed_mps * (trip.remaining.duration_s + trip.spare_map_s))


def approach_discs(trip: _native.Trip, speed_mps: float) -> Floats:
    """Returns rectangles that cover wherever a trip with no destination can pick up."""
    radius_m = padded_m(speed_mps * trip.spare_map_s)
    stops = trip.points
    return expand_lines(stops, stops, radius_m)


def padded_m(distance_m: float) -> float:
    """Adds a margin, since rounding to milliseconds makes a short segment a little too fast."""
    return 1.01 * distance_m + 10


class RoadCosts:
    def __init__(self, roads: Roads, settings: MatchingSettings) -> None:
        self.roads = roads
        self.zone = roads.zone
        self.tracker = _native.Tracker(map=roads.map, snap_radius_m=settings.snap_radius_m)
        self._settings = settings

    def snap(self, place: Place, field: str) -> SnappedPoint:
        return self.roads.snap(place, field, self._settings.snap_radius_m)

    def direct(self, pickup: SnappedPoint, dropoff: SnappedPoint, field: str) -> Cost:
        return self.roads.cost(pickup, dropoff, field)

    def route_costs(
        self, trip: Trip, behind: list[Waypoint], ahead: list[Waypoint], at: str
    ) -> RouteCosts:
        solo = self._legs([behind[0], ahead[-1]]) if trip.destination else []
        return RouteCosts(
            solo[0] if solo else ZERO_COST,
            sum(self._legs(behind), ZERO_COST) if trip.progress else ZERO_COST,
            self._legs(ahead) if trip.stops or trip.progress else solo,
        )

    def hour_factors(self, trip: Trip, solo: Cost) -> HourFactors:
        return self.roads.hour_factors

    def rectangles(self, trip: _native.Trip) -> Floats:
        if not trip.has_destination:
            return approach_discs(trip, self.roads.top_speed_mps)
        return expand_legs(trip.points, self.max_pickup_distance_m(trip))

    def max_pickup_distance_m(self, trip: _native.Trip) -> float:
        return farthest_drive_m(trip, self.roads.top_speed_mps)

    def search_orders(
        self,
        book: _native.OrderBook,
        days: list[_native.Trip],
        covered: NDArray[np.bool_],
        now_s: float,
    ) -> FeasibleMatches:
        return book.search(self.roads.map, days, covered, now_s)

    def search_trips(
        self, book: _native.TripBook, days: list[_native.Order], now_s: float
    ) -> FeasibleMatches:
        return book.search(self.roads.map, days, now_s)

    def measure(self, pairs: _native.Pairs) -> None:
        pairs.route(self.roads.map)

    def line(self, trip: _native.Trip) -> Line:
        return self.roads.line(trip.places, self._settings.route_tolerance_m)

    def sample_ride(self) -> tuple[Place, Place]:
        return self.roads.some_piece()

    def _legs(self, through: list[Waypoint]) -> list[Cost]:
        return [self.roads.cost(a, b, field) for (a, _), (b, field) in pairwise(through)]
