"""Measures each window on the map: its road time to the next stop, and distance off route."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from shunlu._native import SnappedPoint, SnapTo, Tracker
from shunlu.geo import Place
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M, Roads
from shunlu.roads.streets import ROAD_CLASSES
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.trip import CachedRoute, WatchedTrip
from shunlu_kernels.compression import compress
from shunlu_kernels.earth import Floats
from shunlu_kernels.trace_points import Rows, from_line_m
from shunlu_kernels.trace_scores import ASK_RULES

STOP_SNAP_RADIUS_M = 500.0
_ROUTE_TOLERANCE_M = 20.0


class _Slowdowns(NamedTuple):
    overall: float
    by_class: Floats


_SLOWDOWNS: WeakKeyDictionary[Roads, _Slowdowns] = WeakKeyDictionary()


def measure(trip: WatchedTrip, windows: Rows, first: int, roads: Roads | None) -> bool:
    """Fills in the trip's measures from `first` on, and says if the map had every road time."""
    centre, stops = centre_of(trip.plans), trip.stops
    leg_start, has_every = -1, True
    for k in range(first, len(windows)):
        window = windows[k]
        if window["leg_start"] != leg_start:
            leg_start, stop = window["leg_start"], stops[window["stop"]].place
            origin = place_of(windows[leg_start])
            route = _route(trip, origin, stop, roads)
        road_s, heading_deg = math.nan, window["heading_deg"]
        # The score skips a window in which the car stood.
        if k == leg_start or window["is_restart"] or not math.isnan(heading_deg):
            if roads and (goal := route.stop):
                fix, factor = Point(0, window["lat"], window["lng"]), route.slowdown
                nearest = roads.map.snap(fix.lat, fix.lng, None, DEFAULT_SNAP_RADIUS_M)
                road_s = _road_s(roads, nearest, goal) / factor
                # The nearest road may be the wrong one, so no time is lost by that alone.
                has_gained = k and road_s <= trip.measures[k - 1]["road_s"]
                if nearest and not (has_gained or math.isnan(heading_deg)):
                    # Told the planned route, the matcher would hold to it a car that leaves.
                    start = _road_point(origin, roads) or nearest
                    car = _placed(roads, [fix], start, None, heading_deg)
                    road_s = np.fmin(road_s, _road_s(roads, car, goal) / factor)
            has_every &= not math.isnan(road_s)
        off_route_m = from_line_m(window["x"], window["y"], route.line, centre)
        trip.measures[k] = road_s, off_route_m, ASK_RULES
    return has_every


def place_of(window: np.void) -> Place:
    return Place(float(window["lat"]), float(window["lng"]))


def _road_s(roads: Roads, car: SnappedPoint | None, goal: SnappedPoint) -> float:
    cost = car and roads.map.cost(car, goal)
    return cost.duration_s if cost and cost.reachable else math.nan


def map_matched(
    roads: Roads, fixes: Sequence[Point], start: Place, stop: Place
) -> tuple[SnappedPoint, SnappedPoint] | None:
    """Returns the car at its last fix, and the stop that it is bound for."""
    leg = _connected(start, stop, roads) or _connected(Place(*fixes[0][1:]), stop, roads)
    car = leg and _placed(roads, fixes, *leg)
    return (car, leg[1]) if car and leg else None


def _placed(
    roads: Roads,
    fixes: Sequence[Point],
    start: SnappedPoint,
    end: SnappedPoint | None,
    heading_deg: float | None = None,
) -> SnappedPoint | None:
    """Places a car on the road with the map matcher of `ReportProgress`."""
    tracker, track = Tracker(roads.map, DEFAULT_SNAP_RADIUS_M), None
    for time_s, lat, lng in fixes:
        track = tracker.match(start, end, lat, lng, heading_deg, time_s, track)
    is_off_road = not track or track[-1]
    position = track and not is_off_road and tracker.position(start, end, track)
    return position[0] if position else None


def slowdown(roads: Roads) -> float:
    """Returns the map's traffic factor over free flow, so that one threshold suits every map."""
    return _slowdowns(roads).overall


def local_slowdown(roads: Roads, start: SnappedPoint, end: SnappedPoint) -> float:
    """Returns how much slower a route is than the map's average roads of the same classes.

    It keeps a drive in town from counting for more on a map that is mostly open country.
    """
    segments, spent_s = roads.map.steps(start, end)
    factors = roads.streets.speed_kmh[segments] / roads.traffic.speed_kmh[segments]
    average = _slowdowns(roads).by_class[roads.streets.road_class[segments // 2]]
    average_s = spent_s @ (average / factors)
    return float(spent_s.sum() / average_s) if average_s else 1.0


def _slowdowns(roads: Roads) -> _Slowdowns:
    if roads not in _SLOWDOWNS:
        used = roads.map.drivable()
        factors = roads.streets.speed_kmh[used] / roads.traffic.speed_kmh[used]
        classes = np.repeat(roads.streets.road_class, 2)[used]
        counts = np.bincount(classes, minlength=len(ROAD_CLASSES))
        by_class = np.bincount(classes, factors, len(ROAD_CLASSES)) / np.maximum(counts, 1)
        # Each class counts alike: side streets are the most, but trips keep to the main roads.
        streets = by_class[(counts > 0) & ~np.isin(ROAD_CLASSES, ("service", "ferry"))]
        _SLOWDOWNS[roads] = _Slowdowns(float(streets.mean()) if len(streets) else 1.0, by_class)
    return _SLOWDOWNS[roads]


def _route(trip: WatchedTrip, start: Place, stop: Place, roads: Roads | None) -> CachedRoute:
    ends = start.lat, start.lng, stop.lat, stop.lng
    known = ref(roads) if roads else None
    if trip.route is None or trip.route.ends != ends or trip.route.roads is not known:
        snapped = _connected(start, stop, roads) if roads else None
        local = local_slowdown(roads, *snapped) if roads and snapped else 1.0
        factor, goal = (local * slowdown(roads), _stop_point(stop, roads)) if roads else (1.0, None)
        trip.route = CachedRoute(ends, planned_line(start, stop, roads), factor, goal, known)
    return trip.route


def planned_line(start: Place, stop: Place, roads: Roads | None) -> Floats:
    """Returns the fastest route, or else the straight line."""
    if roads and (snapped := _connected(start, stop, roads)):
        shape = roads.shape(*snapped)
        return shape[compress(shape, _ROUTE_TOLERANCE_M)]
    return np.array([(start.lat, start.lng), (stop.lat, stop.lng)])


def _connected(start: Place, stop: Place, roads: Roads) -> tuple[SnappedPoint, SnappedPoint] | None:
    a, b = _road_point(start, roads), _stop_point(stop, roads)
    return (a, b) if a and b and roads.map.cost(a, b).reachable else None


def _road_point(car: Place, roads: Roads) -> SnappedPoint | None:
    return roads.map.snap(car.lat, car.lng, None, STOP_SNAP_RADIUS_M)


def _stop_point(stop: Place, roads: Roads) -> SnappedPoint | None:
    """The car may be on any road, but it drives to one where it may stop."""
    return roads.map.snap(stop.lat, stop.lng, None, STOP_SNAP_RADIUS_M, SnapTo.PREFER_STOP)
