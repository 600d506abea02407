"""Measures each window on the map: its road time to the next stop, and distance off route."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from shunlu._native import SnappedPoint
from shunlu.geo import Place
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M, Roads
from shunlu.roads.streets import ROAD_CLASSES
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.trip import CachedRoute, WatchedTrip
from shunlu_kernels.compression import compress
from shunlu_kernels.earth import Floats
from shunlu_kernels.trace_points import Rows, from_line_m
from shunlu_kernels.trace_scores import ASK_RULES

STOP_SNAP_RADIUS_M = 500.0
_HEADED_SNAP_RADIUS_M = 40.0
_ROUTE_TOLERANCE_M = 20.0

_SLOWDOWNS: WeakKeyDictionary[Roads, float] = WeakKeyDictionary()


def measure(trip: WatchedTrip, windows: Rows, first: int, roads: Roads | None) -> bool:
    """Fills in the trip's measures from `first` on, and says if the map had every road time."""
    centre, stops = centre_of(trip.plans), trip.stops
    leg_start, goal, has_every = -1, None, True
    for k in range(first, len(windows)):
        window = windows[k]
        if window["leg_start"] != leg_start:
            leg_start, stop = window["leg_start"], stops[window["stop"]].place
            goal = roads.map.snap(stop.lat, stop.lng, None, STOP_SNAP_RADIUS_M) if roads else None
            line = _route(trip, place_of(windows[leg_start]), stop, roads)
        road_s, heading_deg = math.nan, window["heading_deg"]
        # The score skips a window in which the car stood.
        if k == leg_start or window["is_restart"] or not math.isnan(heading_deg):
            if roads and goal:
                road_s = _road_s(roads, window["lat"], window["lng"], heading_deg, goal)
            has_every &= not math.isnan(road_s)
        trip.measures[k] = road_s, from_line_m(window["x"], window["y"], line, centre), ASK_RULES
    return has_every


def place_of(window: np.void) -> Place:
    return Place(float(window["lat"]), float(window["lng"]))


def _road_s(roads: Roads, lat: float, lng: float, heading_deg: float, goal: SnappedPoint) -> float:
    """Routes from the nearest road, or from one with the car's heading if that is quicker."""
    snap = roads.map.snap
    starts = [snap(lat, lng, None, DEFAULT_SNAP_RADIUS_M)]
    if not math.isnan(heading_deg):
        starts.append(snap(lat, lng, heading_deg, _HEADED_SNAP_RADIUS_M))
    costs = [roads.map.cost(start, goal) for start in starts if start]
    quickest_s = min([cost.duration_s for cost in costs if cost.reachable], default=math.nan)
    return quickest_s / slowdown(roads)


def slowdown(roads: Roads) -> float:
    """Returns the map's traffic factor over free flow, so that one threshold suits every map."""
    if roads not in _SLOWDOWNS:
        is_street = np.repeat(roads.streets.road_class, 2) < ROAD_CLASSES.index("service")
        used = roads.map.drivable() & is_street
        factors = roads.streets.speed_kmh[used] / roads.traffic.speed_kmh[used]
        # Each class counts alike: side streets are the most, but trips keep to the main roads.
        classes = np.repeat(roads.streets.road_class, 2)[used]
        by_class = [factors[classes == each].mean() for each in np.unique(classes)]
        _SLOWDOWNS[roads] = float(np.mean(by_class or 1))
    return _SLOWDOWNS[roads]


def _route(trip: WatchedTrip, start: Place, stop: Place, roads: Roads | None) -> Floats:
    ends = start.lat, start.lng, stop.lat, stop.lng
    if trip.route is None or trip.route.ends != ends:
        trip.route = CachedRoute(ends, planned_line(start, stop, roads))
    return trip.route.line


def planned_line(start: Place, stop: Place, roads: Roads | None) -> Floats:
    """Returns the fastest route, or else the straight line."""
    if roads:
        a, b = (roads.map.snap(at.lat, at.lng, None, STOP_SNAP_RADIUS_M) for at in (start, stop))
        if a and b and roads.map.cost(a, b).reachable:
            shape = roads.shape(a, b)
            return shape[compress(shape, _ROUTE_TOLERANCE_M)]
    return np.array([(start.lat, start.lng), (stop.lat, stop.lng)])
