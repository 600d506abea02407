"""Scores route deviation by a CUSUM: a running sum over windows, floored at zero.

The unit is one second of free-flow driving. The weights were tuned on Porto's taxis; see
benchmarks/safety/porto.py.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import Rows

# A measure caches the map's and the model's results for a window. `road_s` is NaN off the map.
MEASURE = np.dtype([("road_s", "<f4"), ("off_route_m", "<f4"), ("verdict", "u1")])
ASK_RULES, CLEARED, FLAGGED = 0, 1, 2

# The sums run from the window `start`, when the score was last zero.
SCORE = np.dtype(
    [
        ("score_s", "f8"),
        ("lost_s", "f8"),
        ("strayed_m", "f8"),
        ("away_s", "f8"),
        ("driven_m", "f8"),
        ("biggest_leap_s", "f8"),
        ("peak_s", "f8"),
        ("step_s", "f8"),  # The road time lost in this window alone.
        ("start", "i8"),
        ("is_peak", "?"),
    ],
    align=True,
)

RECENT_WINDOWS, CHANNELS = 32, 5
RECENT_VALUES = RECENT_WINDOWS * CHANNELS

_ROUTE_S_A_METRE, _HEADING_WEIGHT = 0.01, 0.5
_TOWN_SPEED_MPS = 10.0
# A missed turn or a fix on the wrong carriageway costs minutes at once, and proves little.
_LEAP_S, _LEAP_WEIGHT = 40.0, 0.5
# Without a road time, the straight line counts as if driven at this speed.
_STRAIGHT_SPEED_MPS = 14.0


@brief_kernel
def still_valid(measures: Rows, windows: Rows, changed_ms: int) -> tuple[Rows, int]:
    """Resizes the measures to the windows, and counts those still valid after the change."""
    valid = min(len(measures), len(windows))
    while valid and windows[valid - 1]["ms"] >= changed_ms:
        valid -= 1
    renewed = np.zeros(len(windows), MEASURE)
    for k in range(valid):
        renewed[k] = measures[k]
    return renewed, valid


@brief_kernel
def score(windows: Rows, measures: Rows) -> Rows:
    scores = np.zeros(len(windows), SCORE)
    known = 0  # The last window in which it moved. A standing car's fixes only wander.
    for k in range(len(windows)):
        window, now = windows[k], scores[k]
        if window["leg_start"] != k:
            scores[k] = scores[k - 1]
            now["step_s"], now["is_peak"] = 0.0, False
        if window["leg_start"] == k or window["is_restart"]:
            known = k
        elif not math.isnan(window["heading_deg"]):
            _add_step(now, windows, measures, known, k)
            known = k
        if now["score_s"] <= 0:
            now["score_s"] = now["lost_s"] = now["strayed_m"] = now["away_s"] = 0.0
            now["driven_m"] = now["biggest_leap_s"] = now["peak_s"] = 0.0
            now["start"] = k
        elif now["score_s"] > now["peak_s"]:
            now["peak_s"], now["is_peak"] = now["score_s"], True
    return scores


@brief_kernel
def _add_step(now: np.void, windows: Rows, measures: Rows, before: int, k: int) -> None:
    window = windows[k]
    step_s = measures[k]["road_s"] - measures[before]["road_s"]
    if math.isnan(step_s):
        step_s = (window["to_stop_m"] - windows[before]["to_stop_m"]) / _STRAIGHT_SPEED_MPS
    strayed_m = measures[k]["off_route_m"] - measures[before]["off_route_m"]
    elapsed_s = (window["ms"] - windows[k - 1]["ms"]) / 1000
    moving_s = min(window["moved_m"] / _TOWN_SPEED_MPS, elapsed_s)
    away_s = -math.cos(math.radians(window["astray_deg"])) * moving_s
    leap_s = max(abs(step_s) - _LEAP_S, 0.0)
    now["score_s"] += (
        step_s
        - math.copysign((1 - _LEAP_WEIGHT) * leap_s, step_s)
        + _ROUTE_S_A_METRE * strayed_m
        + _HEADING_WEIGHT * away_s
    )
    now["step_s"] = step_s
    now["lost_s"] += step_s
    now["strayed_m"] += strayed_m
    now["away_s"] += away_s
    now["driven_m"] += window["moved_m"]
    now["biggest_leap_s"] = max(now["biggest_leap_s"], step_s)


@brief_kernel
def recent_steps(
    windows: Rows, measures: Rows, scores: Rows, last: int, values: NDArray[np.float32]
) -> None:
    """Fills `values` with the windows up to `last`, each as CHANNELS numbers of about 1 in size."""
    values[:] = 0
    for k in range(max(last - RECENT_WINDOWS, windows[last]["leg_start"]) + 1, last + 1):
        at, astray_deg = CHANNELS * (RECENT_WINDOWS - 1 - last + k), windows[k]["astray_deg"]
        values[at] = 1
        values[at + 1] = math.asinh(scores[k]["step_s"] / 15)
        values[at + 2] = math.asinh(
            (measures[k]["off_route_m"] - measures[k - 1]["off_route_m"]) / 100
        )
        values[at + 3] = 0 if math.isnan(astray_deg) else math.cos(math.radians(astray_deg))
        values[at + 4] = math.asinh(windows[k]["moved_m"] / 100)
