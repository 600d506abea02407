"""The terrain where there is no map: distances are estimated from each trip's own polyline."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shunlu import _native
from shunlu._native import Anchor, Cost, Fits
from shunlu.errors import InvalidInput
from shunlu.geo import Line, Place
from shunlu.matching.items import Trip
from shunlu.matching.settings import EstimateSettings
from shunlu.matching.terrain import (
    Point,
    Waypoint,
    approach_discs,
    farthest_drive_m,
    padded_m,
    points_of,
)
from shunlu_kernels.earth import Floats, to_space
from shunlu_kernels.overlap import farthest_offset_m, leg_lengths_m, reroute_lengths_m
from shunlu_kernels.rectangles import expand_lines

MAX_DRIVE_KM = 3000


class Unmapped:
    def __init__(self, settings: EstimateSettings) -> None:
        self._speed_mps = settings.speed_kmh / 3.6
        self._off_route = settings.off_route
        self._circuity = settings.circuity

    def anchor(self, place: Place, field: str) -> Anchor:
        return Anchor(place.lat, place.lng)

    def solo_route(self, trip: Trip, at: str) -> list[Point]:
        origin = self.anchor(trip.origin, at).point
        if trip.destination is None:
            return [origin]
        if trip.route is None:
            raise InvalidInput(
                "MISSING_ROUTE", "is unset, and this server has no map.", f"{at}route.polyline"
            )
        between = to_space(np.array(trip.route.line)).tolist()
        return [origin, *map(tuple, between), self.anchor(trip.destination, at).point]

    def direct(self, pickup: Anchor, dropoff: Anchor, field: str) -> Cost:
        return self._cost(self._circuity * math.dist(pickup.point, dropoff.point), field)

    def legs(self, through: Sequence[Waypoint], route: list[Point]) -> list[Cost]:
        stops = np.array([anchor.point for anchor, _ in through])
        weight = self._off_route if len(route) > 1 else self._circuity
        lengths_m = leg_lengths_m(np.array(route), stops, weight).tolist()
        return [self._cost(m, field) for m, (_, field) in zip(lengths_m, through[1:], strict=True)]

    def traffic_factor(self, trip: Trip, solo: Cost, departure_s: float) -> float:
        if trip.route and trip.route.duration_s and solo.duration_s:
            return trip.route.duration_s / solo.duration_s
        return 1.0

    def rectangles(self, trip: _native.Trip) -> Floats:
        if not trip.has_destination:
            return approach_discs(trip, self._speed_mps / self._circuity)
        route = np.array(trip.route)
        return expand_lines(route[:-1], route[1:], self._margin_m(trip, route))

    def reach_m(self, trip: _native.Trip) -> float:
        return farthest_drive_m(trip, self._speed_mps / min(self._off_route, 1))

    def search_orders(
        self,
        book: _native.OrderBook,
        days: list[_native.Trip],
        covered: NDArray[np.bool_],
        now_s: float,
    ) -> Fits:
        pairs = book.recall(days, covered, now_s)
        self.measure(pairs)
        return pairs.fits(now_s)

    def search_trips(self, book: _native.TripBook, days: list[_native.Order], now_s: float) -> Fits:
        pairs = book.recall(days, now_s)
        self.measure(pairs)
        return pairs.fits(now_s)

    def measure(self, pairs: _native.Pairs) -> None:
        lengths_m = reroute_lengths_m(*pairs.geometry(), self._off_route, self._circuity)
        pairs.estimate(lengths_m, self._speed_mps)

    def line(self, trip: _native.Trip) -> Line:
        return ()

    def sample_ride(self) -> tuple[Place, Place]:
        return Place(30.25, 120.15), Place(30.26, 120.16)

    def _margin_m(self, trip: _native.Trip, route: Floats) -> float:
        """The car must go out and come back, and may start from a stop that is already out."""
        spare_m = self._speed_mps * trip.spare_s / trip.traffic_factor
        return padded_m(
            spare_m / (2 * self._off_route) + 2 * farthest_offset_m(route, points_of(trip))
        )

    def _cost(self, length_m: float, field: str) -> Cost:
        if length_m > 1000 * MAX_DRIVE_KM:
            raise InvalidInput(
                "NO_ROUTE", f"is over {MAX_DRIVE_KM:,} km from the place before it.", field
            )
        return Cost(length_m / self._speed_mps, length_m)
