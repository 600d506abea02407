"""Finds the car's position and next stop in each fixed window of GPS time.

A window depends on no later point, so a point that arrives late changes only what follows it.
"""

import math

import numpy as np

from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import (
    COARSE_M,
    DRIVER,
    MAX_PHONES,
    Rows,
    between_m,
    from_segment_m,
    locate,
)

WINDOW_MS = 15_000

# The rows hold the stops of every plan that the trip has had, each from `first` to `last`.
STOP = np.dtype(
    [
        ("from_ms", "i8"),
        ("x", "f8"),
        ("y", "f8"),
        ("first", "i2"),
        ("last", "i2"),
        ("aboard", "u2"),  # A bit for each phone that should be in the car on the way here.
    ],
    align=True,
)
WINDOW = np.dtype(
    [
        ("ms", "i8"),
        ("lat", "f8"),
        ("lng", "f8"),
        ("x", "f8"),
        ("y", "f8"),
        ("accuracy_m", "f8"),
        ("moved_m", "f8"),  # Since the window before.
        ("heading_deg", "f8"),  # NaN while it hardly moves.
        ("astray_deg", "f8"),  # Between the heading and the bearing of the next stop.
        ("to_stop_m", "f8"),
        ("stop", "i8"),
        ("leg_start", "i8"),  # The window in which it set off for that stop.
        ("aboard", "i8"),
        ("phone", "i8"),
        ("is_restart", "?"),  # The step from the window before is not one that the car made.
    ],
    align=True,
)

# A rider's phone shows where the car is once the driver's has been silent for this long.
_STAND_IN_AFTER_MS = 60_000
_WITH_CAR_M = 1000.0
_MOVING_M = 20.0
# A coarse fix shows where the car is once no other has for this long.
_COARSE_AFTER_MS = 120_000
# A pin is often a street or two from the kerb: to come this near and leave again is to serve it.
_NEAR_RADII = 3


@brief_kernel
def build_windows(
    points: Rows, stops: Rows, centre: tuple[float, float, float], stop_radius_m: float
) -> tuple[Rows, Rows]:
    """Returns the points' fixes, and a row for each window from its first valid fix."""
    fixes = locate(points, centre)
    span_ms = points[-1]["ms"] - points[0]["ms"] if len(points) else 0
    windows = np.zeros(min(len(points), span_ms // WINDOW_MS + 2), WINDOW)
    has_left = np.zeros(MAX_PHONES, np.bool_)
    count, stop, car, driver = 0, 0, -1, -1
    was_near = is_restart = False
    for i in range(len(points)):
        ms, phone, fix = points[i]["ms"], points[i]["phone"], fixes[i]
        is_needed = ms - (points[car]["ms"] if car >= 0 else 0) >= _COARSE_AFTER_MS
        if fix["is_jump"] or (points[i]["accuracy_m"] > COARSE_M and not is_needed):
            continue
        while stops[stop]["last"] + 1 < len(stops):
            if ms < stops[stops[stop]["last"] + 1]["from_ms"]:
                break
            stop, was_near = stops[stop]["last"] + 1, False
        aboard = 0 if was_near and stop == stops[stop]["last"] else stops[stop]["aboard"]
        if phone == DRIVER:
            driver = i
        elif ms - (points[driver]["ms"] if driver >= 0 else 0) < _STAND_IN_AFTER_MS:
            has_left[phone] = driver >= 0 and between_m(fix, fixes[driver]) > _WITH_CAR_M
            continue
        elif has_left[phone] or not aboard >> phone & 1:
            continue

        is_break = (
            car < 0
            or fix["is_restart"]
            or (phone != points[car]["phone"] and between_m(fix, fixes[car]) > _WITH_CAR_M)
        )
        before = fix if is_break else fixes[car]
        stop, was_near = _next_stop(stops, stop, was_near, before, fix, stop_radius_m)
        car, is_restart = i, is_restart or is_break
        if count and ms // WINDOW_MS == windows[count - 1]["ms"] // WINDOW_MS:
            continue
        window = windows[count]
        window["ms"], window["x"], window["y"] = ms, fix["x"], fix["y"]
        window["lat"], window["lng"] = points[i]["lat_e6"] / 1e6, points[i]["lng_e6"] / 1e6
        window["stop"], window["aboard"], window["is_restart"] = stop, aboard, is_restart
        window["accuracy_m"], window["phone"] = points[i]["accuracy_m"], phone
        _describe(windows, count, stops)
        count, is_restart = count + 1, False
    return fixes, windows[:count]


@brief_kernel
def _next_stop(
    stops: Rows, stop: int, was_near: bool, before: np.void, fix: np.void, radius_m: float
) -> tuple[int, bool]:
    """Advances past served stops. The last stop stays next, so driving past it is a deviation."""
    start, end = (before["x"], before["y"]), (fix["x"], fix["y"])
    while True:
        passed_m = from_segment_m(stops[stop]["x"], stops[stop]["y"], start, end)
        was_near = was_near or passed_m <= _NEAR_RADII * radius_m
        has_left = was_near and between_m(fix, stops[stop]) > _NEAR_RADII * radius_m
        if stop == stops[stop]["last"] or not (passed_m <= radius_m or has_left):
            return stop, was_near
        stop, was_near = stop + 1, False


@brief_kernel
def _describe(windows: Rows, k: int, stops: Rows) -> None:
    window, before = windows[k], windows[max(k - 1, 0)]
    stop = stops[window["stop"]]
    is_same_leg = k > 0 and between_m(stop, stops[before["stop"]]) < 1
    window["leg_start"] = before["leg_start"] if is_same_leg else k
    window["to_stop_m"] = between_m(window, stop)
    window["moved_m"] = 0.0 if window["is_restart"] else between_m(window, before)
    window["heading_deg"] = window["astray_deg"] = np.nan
    if window["moved_m"] >= max(_MOVING_M, window["accuracy_m"], before["accuracy_m"]):
        window["heading_deg"] = _bearing_deg(before, window)
        turn_deg = abs(window["heading_deg"] - _bearing_deg(before, stop))
        window["astray_deg"] = min(turn_deg, 360 - turn_deg)


@brief_kernel
def _bearing_deg(start: np.void, end: np.void) -> float:
    return math.degrees(math.atan2(end["x"] - start["x"], end["y"] - start["y"])) % 360
