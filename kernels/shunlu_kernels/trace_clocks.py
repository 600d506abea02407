"""Estimates how far a rider's clock is from the driver's, by aligning their tracks in time."""

import math

import numpy as np

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import COARSE_M, DRIVER, SLOT_MS, Rows, project

_MOVING_MPS, _SPACING_M = 3.0, 120.0
_LONGEST_STEP_MS = 90_000
_SAMPLES, _FEWEST_SAMPLES = 32, 3
_TOGETHER_M = 100.0
_AGREEING_SHARE, _CLEARLY_CLOSER = 0.8, 1.2
# Phones that have been together have nearly one time. One that trails by more is in another car.
_MET_LAG_MS = 60_000


@brief_kernel
def lag_ms(
    points: Rows, phone: int, centre: tuple[float, float, float], applied_ms: int, limit_ms: int
) -> tuple[int, bool]:
    """Returns how much later than the driver's phone this one passes the same places, or 0.

    It also says if that is settled, so that only this phone's next points can change it.
    Its points have been moved by an earlier answer, `applied_ms`, which later points may overturn.
    Only fixes in motion say anything, so a rider who waits or is left behind has no lag.
    """
    moving = _in_motion(_track(points, phone, centre))
    if len(moving) < _FEWEST_SAMPLES:
        return 0, True
    moving[:, 0] += applied_ms
    car = _track(points, DRIVER, centre)
    if _agreement(car, moving, 0)[1] >= _FEWEST_SAMPLES:
        limit_ms = min(limit_ms, _MET_LAG_MS)
    # The samples come from all along the track, and the latest is the first of them.
    samples = moving[:: -(len(moving) // _SAMPLES + 1)].copy()
    compared, together, _ = _agreement(car, samples, applied_ms)
    is_apart_now = _agreement(car, samples[:1], applied_ms)[:2] == (1, 0)
    is_agreed = together >= max(_AGREEING_SHARE * compared, _FEWEST_SAMPLES) and not is_apart_now
    if is_agreed and abs(applied_ms) <= limit_ms:
        return applied_ms, True
    best_ms, best = 0, _CLEARLY_CLOSER * _agreement(car, samples, 0)[2]
    for tried_ms in range(-limit_ms, limit_ms + 1, SLOT_MS):
        _, together, closeness = _agreement(car, samples, tried_ms)
        if together >= _FEWEST_SAMPLES and closeness > best:
            best_ms, best = tried_ms, closeness
    return best_ms, False


@brief_kernel
def _track(points: Rows, phone: int, centre: tuple[float, float, float]) -> Floats:
    """Returns rows of (ms, x, y)."""
    track, count = np.empty((len(points), 3)), 0
    for point in points:
        if point["phone"] == phone and point["accuracy_m"] <= COARSE_M:
            x, y = project(point["lat_e6"] / 1e6, point["lng_e6"] / 1e6, centre)
            track[count, 0], track[count, 1], track[count, 2] = point["ms"], x, y
            count += 1
    return track[:count]


@brief_kernel
def _in_motion(track: Floats) -> Floats:
    moving, count, last = np.empty(len(track), np.int64), 0, 0
    for i in range(1, len(track)):
        moved_m = math.hypot(track[i, 1] - track[last, 1], track[i, 2] - track[last, 2])
        if moved_m >= _SPACING_M:
            moving[count] = i
            count += 1000 * moved_m >= _MOVING_MPS * (track[i, 0] - track[last, 0])
            last = i
    return track[moving[:count]]


@brief_kernel
def _agreement(car: Floats, samples: Floats, lag_ms: int) -> tuple[int, int, float]:
    """Counts the samples that can be compared and those near the car, and sums their closeness."""
    compared, together, closeness = 0, 0, 0.0
    for sample in samples:
        ms = sample[0] - lag_ms
        i = np.searchsorted(car[:, 0], ms)
        if not 0 < i < len(car) or car[i, 0] - car[i - 1, 0] > _LONGEST_STEP_MS:
            continue
        share = (ms - car[i - 1, 0]) / (car[i, 0] - car[i - 1, 0])
        east_m = car[i - 1, 1] + share * (car[i, 1] - car[i - 1, 1]) - sample[1]
        north_m = car[i - 1, 2] + share * (car[i, 2] - car[i - 1, 2]) - sample[2]
        nearness = 1 - (east_m**2 + north_m**2) / _TOGETHER_M**2
        compared += 1
        together += nearness > 0
        closeness += max(nearness, 0)
    return compared, together, closeness
