"""The slow reference for where a car may stop, as docs/meeting_points.md words it.

The meeting points and the lengths of walks are the engine's, which tests/roads checks.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from shunlu import _native
from shunlu._native import SnapTo
from shunlu.geo import Place, distance_m
from tests.matching.reference_roads import ONE_MS, RoadPosition

SAME_STOP_M = 1.5
# A walk of 0 means the door.
SHORTEST_WALK_M = 0.1
# Each end of a leg is rounded to a millisecond.
NEAR_TIE = 3 * ONE_MS
_CUT_OFF = 10**8 * ONE_MS


class Candidate(NamedTuple):
    position: RoadPosition
    walk_m: float


class End(NamedTuple):
    """Holds one end of an order."""

    place: Place
    door: RoadPosition
    """If no road is near the place, this is its nearest meeting point."""
    has_door: bool
    meeting_points: list[Candidate]
    max_walk_m: float

    def candidates(self, roads):
        at_door = roads.directions(self.door) if self.has_door else []
        return [*(Candidate(position, 0) for position in at_door), *self.meeting_points]

    def on(self, live, radius_m):
        """Its door is None if the closures leave no road near it."""
        door = live.moved(self.door, radius_m)
        points = [Candidate(live.still_open(at), walk_m) for at, walk_m in self.meeting_points]
        return self._replace(
            door=door,
            has_door=self.has_door and bool(door),
            meeting_points=[point for point in points if point.position],
        )


class BookedStop(NamedTuple):
    position: RoadPosition
    place: Place | None
    walk_m: float

    def directions(self, roads):
        """A place with a heading fixes the direction, if the car can still stand there."""
        ways = roads.directions(self.position)
        if len(ways) == 1 or not self.place or self.place.heading_deg is None:
            return ways
        nearest = min(ways, key=lambda way: apart_m(roads.place(way), self.place))
        return [nearest] if apart_m(roads.place(nearest), self.place) < SAME_STOP_M else ways


class ReferenceStops:
    def __init__(self, roads, reference_roads, radius_m):
        self._map, self._roads, self._radius_m = roads.map, reference_roads, radius_m

    def ends(self, order):
        max_walk_m = min(order.max_walk_m, distance_m(order.pickup, order.dropoff) / 2)
        doors = order.pickup, order.dropoff
        return tuple(self._end(*doors[::step], max_walk_m) for step in (1, -1))

    def _end(self, place, other, max_walk_m):
        door = self._roads.position(place, self._radius_m, SnapTo.STOP)
        doors = (place.lat, place.lng), (other.lat, other.lng)
        found = max_walk_m and _native.meeting_points(self._map, *doors, max_walk_m, self._radius_m)
        if not found:
            return End(place, door or self._roads.position(place, self._radius_m), True, [], 0)
        points = [
            Candidate(self._meeting_point(Place(lat, lng)), max(walk_m, SHORTEST_WALK_M))
            for lat, lng, walk_m in found.points
        ]
        directed = [
            Candidate(position, walk_m)
            for point, walk_m in points
            if not door or math.dist(point.point, door.point) >= SAME_STOP_M
            for position in self._roads.directions(point)
        ]
        return End(place, door or points[0].position, bool(door), directed, round(max_walk_m, 1))

    def booked(self, stop, order, end):
        place = stop.place
        is_at_door = (
            not (place and order.max_walk_m)
            or stop.walk_m == 0
            or distance_m(end.place, place) > order.max_walk_m + self._radius_m
        )
        if not is_at_door and stop.walk_m is None and end.has_door:
            is_at_door = distance_m(self._roads.place(end.door), place) <= SAME_STOP_M
        if is_at_door:
            return BookedStop(end.door, place, 0)
        position = self._meeting_point(place)
        return BookedStop(position, place, stop.walk_m or self.booked_walk_m(end, position))

    def booked_walk_m(self, end, position):
        walk_m = self._walk_m(end, position, 2000)
        return distance_m(end.place, self._roads.place(position)) if walk_m is None else walk_m

    def shared(self, end, position):
        """Returns one of a trip's stops as a candidate, or None if it is too far to walk."""
        walk_m = self._walk_m(end, position, end.max_walk_m) if end.max_walk_m else None
        return None if walk_m is None else Candidate(position, max(walk_m, SHORTEST_WALK_M))

    def _meeting_point(self, place):
        return self._roads.position(place, self._radius_m, SnapTo.MEETING_POINT)

    def _walk_m(self, end, position, within_m):
        # A stop beside a junction is not the point from which it was found.
        stop = position.snapped
        if position.point != stop.point:
            place = self._roads.place(position)
            stop = self._map.snap(place.lat, place.lng, place.heading_deg, 1, SnapTo.MEETING_POINT)
        door = end.place.lat, end.place.lng
        return _native.walk_m(self._map, door, stop, within_m, self._radius_m)


def fastest_directions(roads, choices, engines_places):
    """Takes one of each list of positions, so that the drive through them is fastest.

    Several often tie, as before and after a junction. The engine's choice, which
    `engines_places()` returns, is taken if it is one of those.
    """
    if all(len(ways) == 1 for ways in choices):
        return [ways[0] for ways in choices]

    def cost(path):
        return sum(min(float(roads.drive(*ends)), _CUT_OFF) for ends in pairwise(path))

    paths = [[way] for way in choices[0]]
    for ways in choices[1:]:
        paths = [min(([*path, way] for path in paths), key=cost) for way in ways]
    fastest = min(paths, key=cost)
    engines = list(fastest)
    for i, place in enumerate(engines_places(), 1):
        engines[i] = min(choices[i], key=lambda way: apart_m(roads.place(way), place))
    return engines if cost(engines) <= cost(fastest) + NEAR_TIE else fastest


def apart_m(a, b):
    """Two places whose headings are over 60 degrees apart are infinitely far from each other."""
    headings = a.heading_deg, b.heading_deg
    if None not in headings and math.cos(math.radians(headings[0] - headings[1])) < 0.5:
        return math.inf
    return distance_m(a, b)
