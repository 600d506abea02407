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

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import kernel

Station = tuple[float, float, float, float, float, float, float]

# Where a route passes a place twice, the passes count as equally near within this.
SAME_DISTANCE_M = 30.0
# A ride that is this much longer than its straight line may do better from a later pass.
_ROUNDABOUT = 1.5


@kernel
def locate(route: Floats, place: Floats, from_m: float, until_m: float) -> Station:
    """Projects a place onto the route. Of equally near passes, it takes the first in that range."""
    best = (0.0, place[0] - route[0, 0], place[1] - route[0, 1], place[2] - route[0, 2])
    least_m, start_m = math.inf, 0.0
    for i in range(len(route) - 1):
        dx = route[i + 1, 0] - route[i, 0]
        dy = route[i + 1, 1] - route[i, 1]
        dz = route[i + 1, 2] - route[i, 2]
        length_m2 = dx * dx + dy * dy + dz * dz
        if length_m2 == 0:
            continue
        x, y, z = place[0] - route[i, 0], place[1] - route[i, 1], place[2] - route[i, 2]
        share = min(max((x * dx + y * dy + z * dz) / length_m2, 0.0), 1.0)
        x, y, z = x - share * dx, y - share * dy, z - share * dz
        length_m = math.sqrt(length_m2)
        along_m = start_m + share * length_m
        off_m = math.sqrt(x * x + y * y + z * z)
        off_m += min(max(from_m - along_m, along_m - until_m, 0.0), SAME_DISTANCE_M)
        if off_m < least_m - 0.01:
            best, least_m = (along_m, x, y, z), off_m
        start_m += length_m
    return best[0], best[1], best[2], best[3], place[0], place[1], place[2]


@kernel
def locate_ride(route: Floats, pickup: Floats, dropoff: Floats) -> tuple[Station, Station]:
    """Projects a ride onto the route. Other stops play no part, so booking changes nothing."""
    start = locate(route, pickup, 0.0, math.inf)
    end = locate(route, dropoff, start[0], math.inf)
    longest_m = _ROUNDABOUT * _apart_m(start, end, 4)
    if end[0] - start[0] > longest_m:
        start = locate(route, pickup, end[0] - longest_m, end[0])
    return start, end


@kernel
def length_m(route: Floats) -> float:
    return float(np.sqrt(((route[1:] - route[:-1]) ** 2).sum(axis=1)).sum())


@kernel
def weights(
    route: Floats, off_route: float, cut_across: float, circuity: float
) -> tuple[float, float]:
    """Returns the metres driven for a metre of offset, and for a metre of cutting across."""
    if len(route) == 1:  # A single point says nothing about the roads.
        return circuity, circuity
    straight_m = math.sqrt(((route[-1] - route[0]) ** 2).sum())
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
    row = 0
    # The first row of `trips` is all zeros.
    for trip in range(1, len(trips)):
        route = route_points[trips[trip - 1, 0] : trips[trip, 0]]
        stops = stations[trips[trip - 1, 1] : trips[trip, 1]]
        weight = weights(route, off_route, cut_across, circuity)
        for ride in rides[trips[trip - 1, 2] : trips[trip, 2]]:
            pickup, dropoff = locate_ride(route, ride[:3], ride[3:])
            for gap in range(trips[trip, 3]):
                start = _station(stops[gap])
                lengths_m[row, 0] = drive_m(start, pickup, weight)
                lengths_m[row, 2] = drive_m(pickup, dropoff, weight)
                lengths_m[row, 3] = drive_m(start, dropoff, weight)
                if gap + 1 < len(stops):
                    end = _station(stops[gap + 1])
                    lengths_m[row, 1] = drive_m(pickup, end, weight)
                    lengths_m[row, 4] = drive_m(dropoff, end, weight)
                row += 1
    return lengths_m


@kernel
def _station(row: Floats) -> Station:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6]


@kernel
def _apart_m(a: Station, b: Station, first: int) -> float:
    """Returns the distance between two stations' offsets (`first` is 1) or points (4)."""
    x, y, z = b[first] - a[first], b[first + 1] - a[first + 1], b[first + 2] - a[first + 2]
    return math.sqrt(x * x + y * y + z * z)
