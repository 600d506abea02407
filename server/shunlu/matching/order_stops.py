"""Finds where the car can stop for an order, and where it stops for a booked one."""

import math
from typing import NamedTuple

from shunlu import _native
from shunlu._native import SnappedPoint, SnapTo
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, distance_m
from shunlu.matching.cost_model import CostModel
from shunlu.matching.items import ENDS, Order, Stop
from shunlu.matching.settings import MatchingSettings


class BookedStop(NamedTuple):
    point: SnappedPoint
    walk_m: float


class StopFinder:
    """`at` is the field path that prefixes an error."""

    def __init__(self, cost_model: CostModel, settings: MatchingSettings) -> None:
        self._costs = cost_model
        self._settings = settings

    def of_walker(
        self, order: Order, at: str
    ) -> tuple[SnappedPoint, SnappedPoint, _native.CandidateStops | None]:
        """Returns the two doors on the roads, and the candidates of an order that walks."""
        assert self._costs.map
        reached = [self._meeting_points(order, is_pickup) for is_pickup in (True, False)]
        places, doors, has_door = (order.pickup, order.dropoff), [], []
        for place, points, name in zip(places, reached, ENDS, strict=True):
            door = attempt(self._costs.snap, place, at + name, SnapTo.STOP)
            has_door.append(not isinstance(door, InvalidInput))
            if isinstance(door, InvalidInput):
                if not (nearest := self._nearest(points)):
                    raise door
                door = nearest
            doors.append(door)
        candidates = _native.CandidateStops.with_walks(
            self._costs.map,
            doors,
            has_door,
            [as_native(place) for place in places],
            reached,
            speed_mps=self._settings.walk_speed_mps,
            weight_s_per_m=self._settings.walk_weight_s_per_m,
        )
        return doors[0], doors[1], candidates

    def door_of_booked(self, order: Order, is_pickup: bool, at: str) -> SnappedPoint:
        place, field = order.door(is_pickup), at + ENDS[not is_pickup]
        if order.max_walk_m and not self._has_road(place):
            nearest = self._nearest(self._meeting_points(order, is_pickup))
            if nearest:
                return nearest
        # A booking stands, even if a newer map has no place to stop near it.
        return self._costs.snap(place, field)

    def booked(self, stop: Stop, order: Order, door: SnappedPoint, field: str) -> BookedStop:
        """Places a booked stop. One at the door may still have its direction to choose."""
        place, map = stop.place, self._costs.map
        if place is None or map is None:
            return BookedStop(door, 0)
        if not self._is_at_door(stop, place, order, door):
            point = self._costs.snap(place, f"{field}.place", SnapTo.MEETING_POINT)
            home, radius_m = order.door(stop.is_pickup), self._settings.snap_radius_m
            walk_m = stop.walk_m or _native.booked_walk_m(
                map, (home.lat, home.lng), point, radius_m
            )
            return BookedStop(_native.facing(map, point, as_native(place)), walk_m)
        return BookedStop(_native.facing(map, door, as_native(place)), 0)

    def _is_at_door(self, stop: Stop, place: Place, order: Order, door: SnappedPoint) -> bool:
        home = order.door(stop.is_pickup)
        # A closure may have moved a meeting point beyond the walk.
        reach_m = order.max_walk_m + self._settings.snap_radius_m
        if not order.max_walk_m or stop.walk_m == 0 or distance_m(home, place) > reach_m:
            return True
        is_same = distance_m(Place(*door.lat_lng), place) <= _native.SAME_STOP_M
        return stop.walk_m is None and is_same and self._has_road(home)

    def _has_road(self, place: Place) -> bool:
        return not isinstance(attempt(self._costs.snap, place, "", SnapTo.STOP), InvalidInput)

    def _meeting_points(self, order: Order, is_pickup: bool) -> _native.MeetingPoints | None:
        door, other = order.door(is_pickup), order.door(not is_pickup)
        max_walk_m = min(order.max_walk_m, distance_m(door, other) / 2)
        return self._costs.meeting_points(door, other, max_walk_m)

    def _nearest(self, reached: _native.MeetingPoints | None) -> SnappedPoint | None:
        if not (reached and (points := reached.points)):
            return None
        lat, lng, _ = min(points, key=lambda point: point[2])
        return self._costs.snap(Place(lat, lng), "", SnapTo.MEETING_POINT)


def as_native(place: Place) -> tuple[float, float, float]:
    return place.lat, place.lng, math.nan if place.heading_deg is None else place.heading_deg


def from_native(lat: float, lng: float, heading_deg: float) -> Place:
    return Place(lat, lng, None if math.isnan(heading_deg) else heading_deg)
