"""Estimates driving distances from one known route, where there is no map.

A place is so far *along* the route, and has an *offset* from it. From one place to another, a car
takes the shorter of two ways:

- It follows the route: the difference along it, and `off_route` times that of the offsets.
- It cuts across: the straight line, made as winding as the route is and `cut_across` times more.
  This never beats the route itself, which the provider chose as the fastest.

So a ride on the route adds nothing, and one against the direction of travel adds its length twice.
A *station* is a place located on a route: metres along, its offset, and its point in space.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import inlined_kernel, kernel

Station = tuple[float, float, float, float, float, float, float]

# Where a route passes a place twice, the passes count as equally near within this.
SAME_DISTANCE_M = 30.0
# A ride that is this much longer than its straight line may do better from a later pass.
_ROUNDABOUT = 1.5

# Places are located a block at a time, by column, so that the loop over them compiles to SIMD.
_BLOCK = 128
_COLUMNS = "x", "y", "z", "from_m", "until_m", "least_m", "along_m", "off_x", "off_y", "off_z"
_PLACES = np.dtype([(name, np.float64, _BLOCK) for name in _COLUMNS])


@kernel
def locate(route: Floats, place: Floats, from_m: float, until_m: float) -> Station:
    """Projects a place onto the route. Of equally near passes, it takes the first in that range."""
    blocks = np.empty(1, _PLACES)
    _put(blocks[0], 0, place, from_m, until_m)
    _locate_block(route, blocks[0], 1)
    return _located(blocks[0], 0)


@kernel
def locate_ride(route: Floats, pickup: Floats, dropoff: Floats) -> tuple[Station, Station]:
    """Projects a ride onto the route. Other stops play no part, so booking changes nothing."""
    blocks = np.empty(2, _PLACES)
    _locate_rides(route, np.concatenate((pickup, dropoff)).reshape(1, 6), blocks[0], blocks[1])
    return _located(blocks[0], 0), _located(blocks[1], 0)


@kernel
def length_m(route: Floats) -> float:
    total_m = 0.0
    for i in range(len(route) - 1):
        total_m += _between_m(route, i, i + 1)
    return total_m


@kernel
def weights(
    route: Floats, off_route: float, cut_across: float, circuity: float
) -> tuple[float, float]:
    """Returns the metres driven for a metre of offset, and for a metre of cutting across."""
    if len(route) == 1:  # A single point says nothing about the roads.
        return circuity, circuity
    straight_m = _between_m(route, 0, len(route) - 1)
    return off_route, cut_across * max(length_m(route) / max(straight_m, 1.0), 1.0)


@kernel
def drive_m(a: Station, b: Station, weight: tuple[float, float]) -> float:
    onward_m = b[0] - a[0]
    following_m = abs(onward_m) + weight[0] * _apart_m(a, b, 1)
    return min(following_m, max(weight[1] * _apart_m(a, b, 4), onward_m))


@kernel
def reroute_lengths_m(
    route_points: Floats,
    stations: Floats,
    trips: NDArray[np.int64],
    rides: Floats,
    off_route: float,
    cut_across: float,
    circuity: float,
) -> Floats:
    """Returns five distances for each ride and each gap between its trip's stops: gap start to
    pickup, pickup to gap end, the ride, gap start to drop-off, and drop-off to gap end.

    A row of `rides` is a pickup and a drop-off. A row of `trips` says where its route points, its
    stations and its rides end, and how many gaps it has. A gap with no end costs nothing to rejoin.
    """
    lengths_m = np.zeros(((np.diff(trips[:, 2].copy()) * trips[1:, 3]).sum(), 5))
    blocks = np.empty(2, _PLACES)
    row = 0
    # The first row of `trips` is all zeros.
    for trip in range(1, len(trips)):
        route = route_points[trips[trip - 1, 0] : trips[trip, 0]]
        stops = stations[trips[trip - 1, 1] : trips[trip, 1]]
        weight = weights(route, off_route, cut_across, circuity)
        own_rides = rides[trips[trip - 1, 2] : trips[trip, 2]]
        for ride in range(len(own_rides)):
            at = ride % _BLOCK
            if at == 0:
                _locate_rides(route, own_rides[ride : ride + _BLOCK], blocks[0], blocks[1])
            pickup, dropoff = _located(blocks[0], at), _located(blocks[1], at)
            for gap in range(trips[trip, 3]):
                start = _station(stops, gap)
                lengths_m[row, 0] = drive_m(start, pickup, weight)
                lengths_m[row, 2] = drive_m(pickup, dropoff, weight)
                lengths_m[row, 3] = drive_m(start, dropoff, weight)
                if gap + 1 < len(stops):
                    end = _station(stops, gap + 1)
                    lengths_m[row, 1] = drive_m(pickup, end, weight)
                    lengths_m[row, 4] = drive_m(dropoff, end, weight)
                row += 1
    return lengths_m


@kernel
def _locate_rides(route: Floats, rides: Floats, pickups: Any, dropoffs: Any) -> None:
    """Fills two blocks with the stations of up to `_BLOCK` rides."""
    for j in range(len(rides)):
        _put(pickups, j, rides[j, :3], 0.0, math.inf)
    _locate_block(route, pickups, len(rides))
    for j in range(len(rides)):
        _put(dropoffs, j, rides[j, 3:], pickups.along_m[j], math.inf)
    _locate_block(route, dropoffs, len(rides))
    for j in range(len(rides)):
        start, end = _located(pickups, j), _located(dropoffs, j)
        longest_m = _ROUNDABOUT * _apart_m(start, end, 4)
        if end[0] - start[0] > longest_m:
            start = locate(route, rides[j, :3], end[0] - longest_m, end[0])
            pickups.along_m[j], pickups.off_x[j], pickups.off_y[j], pickups.off_z[j] = start[:4]


@kernel
def _locate_block(route: Floats, places: Any, count: int) -> None:
    for j in range(count):
        places.least_m[j], places.along_m[j] = math.inf, 0.0
        places.off_x[j] = places.x[j] - route[0, 0]
        places.off_y[j] = places.y[j] - route[0, 1]
        places.off_z[j] = places.z[j] - route[0, 2]
    start_m = 0.0
    for i in range(len(route) - 1):
        x0, y0, z0 = route[i, 0], route[i, 1], route[i, 2]
        dx, dy, dz = route[i + 1, 0] - x0, route[i + 1, 1] - y0, route[i + 1, 2] - z0
        length_m2 = dx * dx + dy * dy + dz * dz
        if length_m2 == 0:
            continue
        length_m = math.sqrt(length_m2)
        for j in range(count):
            x, y, z = places.x[j] - x0, places.y[j] - y0, places.z[j] - z0
            share = min(max((x * dx + y * dy + z * dz) / length_m2, 0.0), 1.0)
            x, y, z = x - share * dx, y - share * dy, z - share * dz
            along_m = start_m + share * length_m
            outside_m = max(places.from_m[j] - along_m, along_m - places.until_m[j], 0.0)
            off_m = math.sqrt(x * x + y * y + z * z) + min(outside_m, SAME_DISTANCE_M)
            if off_m < places.least_m[j] - 0.01:
                places.least_m[j], places.along_m[j] = off_m, along_m
                places.off_x[j], places.off_y[j], places.off_z[j] = x, y, z
        start_m += length_m


@inlined_kernel
def _put(places: Any, j: int, place: Floats, from_m: float, until_m: float) -> None:
    places.x[j], places.y[j], places.z[j] = place[0], place[1], place[2]
    places.from_m[j], places.until_m[j] = from_m, until_m


@inlined_kernel
def _located(places: Any, j: int) -> Station:
    offset = places.off_x[j], places.off_y[j], places.off_z[j]
    return places.along_m[j], *offset, places.x[j], places.y[j], places.z[j]


@inlined_kernel
def _between_m(route: Floats, a: int, b: int) -> float:
    x, y, z = route[b, 0] - route[a, 0], route[b, 1] - route[a, 1], route[b, 2] - route[a, 2]
    return math.sqrt(x * x + y * y + z * z)


@inlined_kernel
def _station(rows: Floats, i: int) -> Station:
    return rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 4], rows[i, 5], rows[i, 6]


@kernel
def _apart_m(a: Station, b: Station, first: int) -> float:
    """Returns the distance between two stations' offsets (`first` is 1) or points (4)."""
    x, y, z = b[first] - a[first], b[first + 1] - a[first + 1], b[first + 2] - a[first + 2]
    return math.sqrt(x * x + y * y + z * z)
