"""Describes how a phone takes its fixes: how often, by time or by distance, or not at all."""

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import Rows, between_m

_NEIGHBOURS, _FEWEST_STEPS = 40, 2
_STANDING_M = 5.0
_SLOW_FACTOR, _SAME_STEP_FACTOR = 2.0, 1.5
_LONGEST_STEP_FACTOR = 3.0
_FROZEN_MS = 30_000


@brief_kernel
def sampling_around(
    points: Rows, fixes: Rows, own: NDArray[np.int64], last: int
) -> tuple[float, bool]:
    """Returns the phone's median interval in seconds, and whether it reports by distance.

    `own` indexes the phone's points. The step after `last` is the one in question, so it is no
    evidence. A phone that reports by distance does not explain it if it is far the longest.
    """
    at = np.searchsorted(own, last)
    own = own[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
    steps_m = np.array([between_m(fixes[own[i - 1]], fixes[own[i]]) for i in range(1, len(own))])
    is_other = own[:-1] != last
    intervals_s = np.diff(np.array([points[i]["ms"] / 1000 for i in own]))[is_other]
    if len(intervals_s) < _FEWEST_STEPS:
        return 0.0, False
    others_m = steps_m[is_other]
    every_s, step_m = float(np.median(intervals_s)), np.median(others_m)
    is_slow = intervals_s >= _SLOW_FACTOR * every_s
    return every_s, bool(
        others_m.min() > _STANDING_M
        and (is_slow & (others_m <= _SAME_STEP_FACTOR * step_m)).any()
        and (steps_m[~is_other] <= _LONGEST_STEP_FACTOR * step_m).all()
    )


@brief_kernel
def frozen_since(points: Rows, last: int) -> int:
    """Returns the first point of the exact repeats that end at `last`, or -1 if they are brief."""
    if last < 0:
        return -1
    first, latest = last, points[last]
    for i in range(last - 1, -1, -1):
        if points[i]["phone"] == latest["phone"]:
            if (points[i]["lat_e6"], points[i]["lng_e6"]) != (latest["lat_e6"], latest["lng_e6"]):
                break
            first = i
    return first if latest["ms"] - points[first]["ms"] >= _FROZEN_MS else -1
