"""Estimates how far each phone's clock is off, from arrival times and from the other phones.

No fix arrives before it is taken, so a clock that is ahead shows at once. One that is behind looks
like a late batch, unless its fixes also come from before the trip began.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.points import ReportedPoint
from shunlu.safety.watch.trip import Clock, WatchedTrip
from shunlu_kernels.trace_clocks import lag_ms
from shunlu_kernels.trace_points import DRIVER, SLOT_MS, Rows, project

MAX_OFFSET_S = 900
TOLERANCE_S = 15
# A phone that reports this soon after the start is live. Later, the trip may be a replay.
_PROMPT_S = 180
_LEAP_S = 120
_RECENT_POINTS = 10
_SLOT_S = SLOT_MS // 1000

Batch = Sequence[ReportedPoint | InvalidInput]


def corrected(trip: WatchedTrip, phone: int, batch: Batch, now_s: float) -> Batch:
    """Updates the phone's clock by this batch, and returns the batch in the server's time."""
    times_s = [each.time_s for each in batch if not isinstance(each, InvalidInput)]
    if not times_s:
        return batch
    clock, lead_s = trip.clock(phone), max(times_s) - now_s
    is_as_known = clock.is_live and abs(lead_s - clock.offset_s) <= TOLERANCE_S
    if not is_as_known and lead_s >= -MAX_OFFSET_S - _SLOT_S:
        _update(trip, phone, batch, sorted(times_s), now_s)
    if not (offset_s := trip.clock(phone).offset_s):
        return batch
    return [
        each if isinstance(each, InvalidInput) else each._replace(time_s=each.time_s - offset_s)
        for each in batch
    ]


def ahead_s(times_s: Sequence[float], now_s: float) -> float:
    """Returns how far ahead these sorted times prove a clock to be, or else 0."""
    return max(_rounded(_newest_s(times_s, now_s) - now_s), 0)


def align_riders(trip: WatchedTrip) -> None:
    """Moves a rider's track onto the driver's, if it is the same track at other times."""
    centre, is_aligned = centre_of(trip.plans), True
    for phone in range(1, len(trip.riders) + 1):
        driver, rider = trip.clock(DRIVER), trip.clock(phone)
        limit_s = 2 * (TOLERANCE_S if driver.is_live and rider.is_live else MAX_OFFSET_S)
        applied_ms = round(1000 * rider.lag_s)
        found_ms, is_settled = lag_ms(trip.points, phone, centre, applied_ms, 1000 * limit_s)
        lag_s, is_aligned = found_ms / 1000, is_aligned and is_settled
        if not (change_s := lag_s - rider.lag_s):
            continue
        if rider.is_live and not driver.is_live:
            clock = replace(driver, offset_s=driver.offset_s - change_s)
            trip.set_clock(DRIVER, clock, moves_points=True)
        else:
            clock = replace(rider, offset_s=rider.offset_s + change_s, lag_s=lag_s)
            trip.set_clock(phone, clock, moves_points=True)
    trip.is_aligned = is_aligned


def align_spans(trip: WatchedTrip) -> None:
    """In a finished trip, a phone that starts and ends equally late has a clock that is off.

    It is only a first guess, but it also serves for a rider who hardly moved.
    """
    ms, phones = trip.points["ms"], trip.points["phone"]
    for phone in range(1, len(trip.riders) + 1 if DRIVER in phones else 0):
        first_s, last_s = (ms[phones == phone][[0, -1]] - ms[phones == DRIVER][[0, -1]]) / 1000
        if abs(last_s - first_s) <= 2 * TOLERANCE_S and abs(first_s) <= 2 * MAX_OFFSET_S:
            trip.set_clock(phone, Clock(_rounded(first_s)), moves_points=True)


def _update(
    trip: WatchedTrip, phone: int, batch: Batch, times_s: Sequence[float], now_s: float
) -> None:
    clock = trip.clock(phone)
    offset_s = clock.offset_s
    newest_s = _newest_s(times_s, now_s + offset_s)
    lead_s, seen = newest_s - offset_s - now_s, Clock(_rounded(newest_s - now_s), is_live=True)
    if abs(lead_s) <= TOLERANCE_S:
        trip.set_clock(phone, replace(clock, is_live=True, lag_s=0), moves_points=False)
        return
    # A batch that is merely late changes no clock, unless it is the phone's first.
    is_right = bool(offset_s) and not seen.offset_s
    is_late = lead_s < 0 and not is_right and times_s[0] >= trip.start_s - TOLERANCE_S
    if is_late or abs(seen.offset_s) > MAX_OFFSET_S:
        return
    first = min(each for each in batch if not isinstance(each, InvalidInput))
    kept, first_ms = trip.points[trip.points["phone"] == phone], trip.ms(first.time_s - offset_s)
    if not len(kept):
        if lead_s > 0 or is_right or _is_behind(trip, first.time_s, seen.offset_s):
            # An old batch may yet prove to have been late, so it confirms nothing.
            trip.set_clock(phone, replace(seen, is_live=lead_s > 0), moves_points=False)
    elif lead_s > 0:
        has_changed = clock.was_set_back or _was_set_forward(kept, first_ms, lead_s)
        trip.set_clock(phone, seen, moves_points=not has_changed)
    elif is_right and _was_set_back(kept, first, first_ms):
        trip.set_clock(phone, replace(seen, was_set_back=True), moves_points=False)


def _was_set_forward(kept: Rows, first_ms: int, lead_s: float) -> bool:
    """Such a clock leaves a gap as long as its lead. With none, the earlier batches were late."""
    gap_s = (first_ms - int(kept["ms"][-1])) / 1000
    intervals_s = np.diff(kept["ms"][-_RECENT_POINTS:]) / 1000
    # A short gap may also be a batch that was overtaken, so it must match the lead.
    matches = len(intervals_s) and abs(gap_s - np.median(intervals_s) - lead_s) <= 2 * _SLOT_S
    return bool(matches) or gap_s >= max(lead_s - _SLOT_S, _LEAP_S)


def _was_set_back(kept: Rows, first: ReportedPoint, first_ms: int) -> bool:
    """Such a fix lies at the track's end. A late or repeated one lies where the track then was."""
    centre = first.lat, first.lng, math.cos(math.radians(first.lat))
    then_m, latest_m = (
        math.hypot(*project(each["lat_e6"] / 1e6, each["lng_e6"] / 1e6, centre))
        for each in (kept[np.abs(kept["ms"] - first_ms).argmin()], kept[-1])
    )
    return bool(first_ms < kept["ms"][-1]) and latest_m <= then_m


def _is_behind(trip: WatchedTrip, first_s: float, offset_s: float) -> bool:
    """Says if a phone's first batch is old because of its clock."""
    is_prompt = first_s - offset_s - trip.start_s <= _PROMPT_S or trip.clock(DRIVER).is_live
    return is_prompt and first_s < trip.start_s - TOLERANCE_S and not trip.history


def _newest_s(times_s: Sequence[float], now_s: float) -> float:
    """Passes over stray times in the future, which the rest of their batch does not lead up to."""
    for time_s, next_s in pairwise(times_s):
        if next_s > now_s + TOLERANCE_S and next_s - time_s > _LEAP_S:
            return time_s
    return times_s[-1]


def _rounded(offset_s: float) -> float:
    """Whole slots keep the same points, whether the offset is known before they come or after."""
    return 0 if abs(offset_s) <= TOLERANCE_S else _SLOT_S * round(offset_s / _SLOT_S)
