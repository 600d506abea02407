"""Finds the tunnel that a car was about to enter, and how long the drive through it takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from shunlu._native import SnappedPoint
from shunlu.geo import Place
from shunlu.roads.network import Roads
from shunlu.safety.watch.measuring import map_matched
from shunlu.safety.watch.points import Point
from shunlu_kernels.earth import Floats
from shunlu_kernels.trace_points import METRES_A_DEGREE

# A phone may take this long to find the sky again, so tunnels this near each other count as one.
_OPEN_SKY_S = 30
_NEAR_PORTAL_M = 300
_MOST_PORTALS = 8


class _Tunnels(NamedTuple):
    """This has a row for each drivable segment that lies in a tunnel."""

    starts: Floats
    ends: Floats
    start_junctions: NDArray[np.uint32]
    end_junctions: NDArray[np.uint32]


_TUNNELS: WeakKeyDictionary[Roads, _Tunnels] = WeakKeyDictionary()


def tunnel_drive_s(
    roads: Roads, fixes: Sequence[Point], leg: tuple[Place, Place], within_s: float
) -> float:
    """Returns the drive from the last fix to the far end of a tunnel that begins `within_s` ahead.

    Drivers choose their own way, so the tunnel need not lie on the fastest route to the next stop.
    """
    if not len(_tunnels(roads).starts) or not (matched := map_matched(roads, fixes, *leg)):
        return 0
    car, stop = matched
    goals = [stop, *_far_ends(roads, fixes[-1])]
    map_s = max(_through_s(roads, car, goal, within_s) for goal in goals)
    return roads.drive_s(fixes[-1].time_s, map_s)


def _through_s(roads: Roads, car: SnappedPoint, goal: SnappedPoint, within_s: float) -> float:
    if not roads.map.cost(car, goal).reachable:
        return 0
    segments, spent_s = roads.map.steps(car, goal)
    ends_s, through_s = spent_s.cumsum(), 0.0
    for i in np.flatnonzero(roads.streets.is_tunnel[segments // 2]):
        if ends_s[i] - spent_s[i] - through_s > (_OPEN_SKY_S if through_s else within_s):
            break
        through_s = float(ends_s[i])
    return through_s


def _far_ends(roads: Roads, fix: Point) -> Iterator[SnappedPoint]:
    """Follows each tunnel segment that starts nearby to the furthest point that it leads to."""
    tunnels = _tunnels(roads)
    near_m = _away_m(tunnels.starts, fix)
    nearby = np.flatnonzero(near_m <= _NEAR_PORTAL_M)
    for first in nearby[near_m[nearby].argsort()[:_MOST_PORTALS]]:
        reached = latest = np.array([first])
        while len(latest):
            follows = np.isin(tunnels.start_junctions, tunnels.end_junctions[latest])
            latest = np.setdiff1d(np.flatnonzero(follows), reached)
            reached = np.union1d(reached, latest)
        ends = tunnels.ends[reached]
        lat, lng = ends[_away_m(ends, fix).argmax()].tolist()
        if end := roads.map.snap(lat, lng, None, _NEAR_PORTAL_M):
            yield end


def _away_m(places: Floats, fix: Point) -> Floats:
    north_deg, east_deg = (places - (fix.lat, fix.lng)).T
    return np.asarray(METRES_A_DEGREE * np.hypot(north_deg, east_deg * np.cos(np.radians(fix.lat))))


def _tunnels(roads: Roads) -> _Tunnels:
    if roads not in _TUNNELS:
        streets = roads.streets
        segments = np.flatnonzero(streets.is_tunnel.repeat(2) & roads.map.drivable())
        # A link's second segment runs against its shape, and starts where the first one ends.
        first, last = (
            streets.shape_starts[segments // 2],
            streets.shape_starts[segments // 2 + 1] - 1,
        )
        starts, ends = np.where(segments % 2, (last, first), (first, last))
        _TUNNELS[roads] = _Tunnels(
            streets.lat_lng[starts],
            streets.lat_lng[ends],
            streets.start_junction[segments],
            streets.start_junction[segments ^ 1],
        )
    return _TUNNELS[roads]
