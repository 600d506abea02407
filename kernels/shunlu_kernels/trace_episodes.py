"""Finds the episodes of a trip that deserve an alert, with hysteresis so that none flickers."""

import math
from typing import NamedTuple

import numpy as np

from shunlu_kernels.jit import brief_kernel
from shunlu_kernels.trace_points import DRIVER, MAX_PHONES, Rows, between_m
from shunlu_kernels.trace_scores import ASK_RULES, FLAGGED, score
from shunlu_kernels.trace_stands import ONGOING_STAND, stands

DEVIATION, ABNORMAL_STOP, PHONES_APART, LOST_SIGNAL = range(4)
ONGOING = 2**31

# The fields are kind, phone, start time, alert time, end time, and the window of the alert.
Episode = tuple[int, int, int, int, int, int]

_RECOVERED_SHARE = 0.25
# Phones give the radius that holds 68% of their errors. Twice that holds 99%.
_ACCURACY_RADII = 2
_COMPARABLE_MS = 30_000


class Limits(NamedTuple):
    deviation_s: float
    stand_s: float
    stand_in_jam_s: float
    stand_radius_m: float
    stop_radius_m: float
    apart_m: float
    apart_s: float
    lost_signal_s: float


@brief_kernel
def episodes(
    points: Rows, fixes: Rows, windows: Rows, measures: Rows, stops: Rows, values: tuple[float, ...]
) -> list[Episode]:
    """`values` are the fields of Limits, since a plain tuple is much quicker to pass."""
    limits = Limits(*values)
    found = _deviations(windows, measures, limits.deviation_s)
    found.extend(_stands(windows, stops, limits))
    found.extend(_separations(points, fixes, windows, limits))
    found.extend(_silences(points, windows, int(1000 * limits.lost_signal_s)))
    return found


@brief_kernel
def _no_episodes() -> list[Episode]:
    # Numba learns a list's type from its items.
    return [(0, 0, 0, 0, 0, 0) for _ in range(0)]


@brief_kernel
def _end(found: list[Episode], index: int, end_ms: int) -> None:
    kind, phone, start_ms, alert_ms, _, window = found[index]
    found[index] = kind, phone, start_ms, alert_ms, end_ms, window


@brief_kernel
def _deviations(windows: Rows, measures: Rows, limit_s: float) -> list[Episode]:
    found, scores = _no_episodes(), score(windows, measures)
    ends_below_s, ended_ms = -1.0, -ONGOING
    for k in range(len(windows)):
        ms, score_s, verdict = windows[k]["ms"], scores[k]["score_s"], measures[k]["verdict"]
        if ends_below_s >= 0:
            if score_s <= ends_below_s:
                _end(found, -1, ms)
                ends_below_s, ended_ms = -1.0, ms
        elif verdict == FLAGGED or (verdict == ASK_RULES and score_s >= limit_s):
            start_ms = max(windows[scores[k]["start"]]["ms"], ended_ms)
            found.append((DEVIATION, DRIVER, start_ms, ms, ONGOING, k))
            ends_below_s = _RECOVERED_SHARE * min(score_s, limit_s)
    return found


@brief_kernel
def _stands(windows: Rows, stops: Rows, limits: Limits) -> list[Episode]:
    found = _no_episodes()
    times_s = limits.stand_s, limits.stand_in_jam_s
    for start, k, end in stands(
        windows, stops, *times_s, limits.stand_radius_m, limits.stop_radius_m
    ):
        end_ms = ONGOING if end == ONGOING_STAND else windows[end]["ms"]
        found.append((ABNORMAL_STOP, DRIVER, windows[start]["ms"], windows[k]["ms"], end_ms, k))
    return found


@brief_kernel
def _separations(points: Rows, fixes: Rows, windows: Rows, limits: Limits) -> list[Episode]:
    found = _no_episodes()
    since_ms, open_at = np.full(MAX_PHONES, ONGOING), np.full(MAX_PHONES, -1)
    # Phones move apart only once they have met, or should have at a pickup.
    has_met = np.zeros(MAX_PHONES, np.bool_)
    k, driver = 0, -1
    # Coarse fixes alone may have made no window yet.
    for i in range(len(points) if len(windows) else 0):
        ms, phone = int(points[i]["ms"]), int(points[i]["phone"])
        if fixes[i]["is_jump"]:
            continue
        if phone == DRIVER:
            driver = i
        if phone == DRIVER or driver < 0 or ms - points[driver]["ms"] > _COMPARABLE_MS:
            continue
        while k + 1 < len(windows) and windows[k + 1]["ms"] <= ms:
            k += 1
        # The car has moved on since the driver's fix.
        speed_mps = 1000 * windows[k]["moved_m"] / max(windows[k]["ms"] - windows[k - 1]["ms"], 1)
        gap_m = between_m(fixes[i], fixes[driver]) - speed_mps * (ms - points[driver]["ms"]) / 1000
        is_aboard = windows[k]["aboard"] >> phone & 1
        is_together = gap_m <= limits.apart_m / (2 if open_at[phone] >= 0 else 1)
        has_met[phone] |= is_together or not is_aboard
        doubt_m = _ACCURACY_RADII * math.hypot(
            points[i]["accuracy_m"], points[driver]["accuracy_m"]
        )
        # A gap that the fixes' errors could explain neither begins an episode nor ends one.
        if is_aboard and not is_together and gap_m <= doubt_m:
            continue
        if is_together or not is_aboard or not has_met[phone]:
            if open_at[phone] >= 0:
                _end(found, open_at[phone], ms)
            since_ms[phone], open_at[phone] = ONGOING, -1
            continue
        since_ms[phone] = min(since_ms[phone], ms)
        if open_at[phone] < 0 and ms - since_ms[phone] >= 1000 * limits.apart_s:
            open_at[phone] = len(found)
            found.append((PHONES_APART, phone, since_ms[phone], ms, ONGOING, k))
    return found


@brief_kernel
def _silences(points: Rows, windows: Rows, limit_ms: int) -> list[Episode]:
    """Finds the gaps in the driver's points, from the start of the trip on."""
    found, heard_ms, k = _no_episodes(), 0, -1
    for i in range(len(points)):
        ms, is_driver = int(points[i]["ms"]), points[i]["phone"] == DRIVER
        if ms - heard_ms > limit_ms and (is_driver or i == len(points) - 1):
            while k + 1 < len(windows) and windows[k + 1]["ms"] <= heard_ms:
                k += 1
            end_ms = ms if is_driver else ONGOING
            found.append((LOST_SIGNAL, DRIVER, heard_ms, heard_ms + limit_ms, end_ms, k))
        if is_driver:
            heard_ms = max(heard_ms, ms)
    return found
