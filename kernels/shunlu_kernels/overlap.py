"""Driving distances estimated from one known route, where there is no map.

A place is so far *along* the route, and has an *offset* from it. To go from one place to another,
a car covers the difference along the route, and `off_route` times the difference of their offsets.
So a ride on the route adds nothing, one beside it adds the way out and back, and one against the
direction of travel adds its length twice.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import kernel

_Located = tuple[float, float, float, float]

# Where a route passes a place twice, the passes count as equally near within this.
_SAME_DISTANCE_M = 30.0


@kernel
def _locate(route: Floats, place: Floats, not_before_m: float) -> _Located:
    """Metres along, and the offset. Of equal passes, it takes the first from `not_before_m` on."""
    best = (0.0, place[0] - route[0, 0], place[1] - route[0, 1], place[2] - route[0, 2])
    least_m, start_m = math.inf, 0.0
    for i in range(len(route) - 1):
        dx, dy, dz = (
            route[i + 1, 0] - route[i, 0],
            route[i + 1, 1] - route[i, 1],
            route[i + 1, 2] - route[i, 2],
        )
        x, y, z = place[0] - route[i, 0], place[1] - route[i, 1], place[2] - route[i, 2]
        length_m2 = dx * dx + dy * dy + dz * dz
        if length_m2 == 0:
            continue
        share = min(max((x * dx + y * dy + z * dz) / length_m2, 0.0), 1.0)
        x, y, z = x - share * dx, y - share * dy, z - share * dz
        length_m = math.sqrt(length_m2)
        along_m = start_m + share * length_m
        off_m = math.sqrt(x * x + y * y + z * z)
        off_m += min(max(not_before_m - along_m, 0.0), _SAME_DISTANCE_M)
        if off_m < least_m - 0.01:
            best, least_m = (along_m, x, y, z), off_m
        start_m += length_m
    return best


@kernel
def _drive_m(a: _Located, b: _Located, off_route: float) -> float:
    sideways_m = math.sqrt((b[1] - a[1]) ** 2 + (b[2] - a[2]) ** 2 + (b[3] - a[3]) ** 2)
    return abs(b[0] - a[0]) + off_route * sideways_m


@kernel
def _locate_stop(route: Floats, place: Floats, not_before_m: float, is_end: bool) -> _Located:
    """As `_locate`, but the end of a round trip is not taken for its start."""
    last = route[-1]
    if not (is_end and place[0] == last[0] and place[1] == last[1] and place[2] == last[2]):
        return _locate(route, place, not_before_m)
    length_m = 0.0
    for i in range(len(route) - 1):
        a, b = route[i], route[i + 1]
        length_m += math.sqrt((b[0] - a[0]) ** 2 + (b[1] - a[1]) ** 2 + (b[2] - a[2]) ** 2)
    return length_m, 0.0, 0.0, 0.0


@kernel
def leg_lengths_m(route: Floats, stops: Floats, off_route: float) -> Floats:
    lengths_m = np.empty(len(stops) - 1)
    for i in range(len(lengths_m)):
        start = _locate_stop(route, stops[i], 0.0, False)
        lengths_m[i] = _drive_m(start, _locate_stop(route, stops[i + 1], start[0], True), off_route)
    return lengths_m


@kernel
def reroute_lengths_m(
    route_points: Floats,
    route_ranges: NDArray[np.int64],
    places: Floats,
    off_route: float,
    circuity: float,
) -> Floats:
    """Each row of `places` has a leg's start and end, a pickup and a drop-off, on its own route.

    A row of the result has: to the pickup, from it to the end, the ride, to the drop-off, and from
    it to the end. A route of one point is no guide, and distances are `circuity` times straight.
    """
    lengths_m = np.empty((len(places), 5))
    start = end = (0.0, 0.0, 0.0, 0.0)
    for i in range(len(places)):
        route = route_points[route_ranges[i, 0] : route_ranges[i, 1]]
        weight = off_route if len(route) > 1 else circuity
        is_same_leg = i > 0 and route_ranges[i, 0] == route_ranges[i - 1, 0]
        for axis in range(6):
            is_same_leg = is_same_leg and places[i, axis] == places[i - 1, axis]
        if not is_same_leg:
            start = _locate_stop(route, places[i, 0:3], 0.0, False)
            end = _locate_stop(route, places[i, 3:6], start[0], True)
        pickup = _locate(route, places[i, 6:9], start[0])
        dropoff = _locate(route, places[i, 9:12], pickup[0])
        lengths_m[i, 0] = _drive_m(start, pickup, weight)
        lengths_m[i, 1] = _drive_m(pickup, end, weight)
        lengths_m[i, 2] = _drive_m(pickup, dropoff, weight)
        lengths_m[i, 3] = _drive_m(start, dropoff, weight)
        lengths_m[i, 4] = _drive_m(dropoff, end, weight)
    return lengths_m


@kernel
def farthest_offset_m(route: Floats, places: Floats) -> float:
    """No offset that the other kernels find for these places is longer."""
    farthest_m = 0.0
    for place in places:
        _, x, y, z = _locate(route, place, 0.0)
        farthest_m = max(farthest_m, math.sqrt(x * x + y * y + z * z))
    return farthest_m + _SAME_DISTANCE_M
