"""Travel's recall: three channels fill one shortlist, with only what passes the filters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel
from shunlu_kernels.travel_history import DAY_S, Point, Records, Rows, km_apart, numbers, point_in

REPEATS, TOWERS, NEARBY = 1, 2, 4
# Within `reach_km` of the point, and to be had at some time from `from_s` to `until_s`.
FILTER = numbers("x", "y", "z", "reach_km", "from_s", "until_s", "category", "only_new")

_BARRED = 128
_NEAR_KM = 2.0
# So that distance still orders the items that no one has met.
_LEAST_POPULARITY = 0.01


@inlined_kernel
def _passes(item: Any, wanted: Any) -> bool:
    is_far = km_apart(item, point_in(wanted)) > wanted["reach_km"]  # Not if either has no place.
    is_off = item["from_s"] > wanted["until_s"] or item["until_s"] < wanted["from_s"]
    is_other = wanted["category"] >= 0 and item["category"] != wanted["category"]
    return not (is_far or is_off or is_other)


@brief_kernel
def _offer(best: Rows, scores: Floats, row: int, score: float) -> None:
    """Into a list in falling order, whose last it beats."""
    at = len(best) - 1
    while at > 0 and scores[at - 1] < score:
        best[at], scores[at] = best[at - 1], scores[at - 1]
        at -= 1
    best[at], scores[at] = row, score


@brief_kernel
def _repeats(
    deeds: Records, rows: Rows, items: Records, marks: Any, wanted: Any, count: int, now_s: float
) -> Rows:
    liking = {-1: 0.0}
    for i in range(len(deeds)):
        deed, row = deeds[i], rows[i]
        if deed["met"] and row >= 0:
            weight = deed["strength"] / (1 + max(now_s - deed["time_s"], 0.0) / (14 * DAY_S))
            liking[row] = liking.get(row, 0.0) + weight
    best, scores = np.full(count, -1, np.int64), np.zeros(count)
    for row, score in liking.items():
        if count and score > scores[-1] and marks[row] != _BARRED and _passes(items[row], wanted):
            _offer(best, scores, row, score)
    return best


@brief_kernel
def _nearby(
    items: Records,
    live: Floats,
    prior: Floats,
    shares: tuple[float, float],
    marks: Any,
    wanted: Any,
    focus: Point,
    count: int,
) -> Rows:
    best, scores = np.full(count, -1, np.int64), np.zeros(count)
    for row in range(len(items)):
        score = _LEAST_POPULARITY + shares[0] * live[row] + shares[1] * prior[row]
        # Distance only lowers it, so most items are never read.
        if score > scores[-1] and marks[row] != _BARRED:
            away_km = km_apart(items[row], focus)
            if not math.isnan(focus[0]):
                score /= 1 + (10 if math.isnan(away_km) else away_km / _NEAR_KM)
            if score > scores[-1] and _passes(items[row], wanted):
                _offer(best, scores, row, score)
    return best


@brief_kernel
def shortlist(
    deeds: Records,
    rows: Rows,
    items: Records,
    closed: NDArray[np.bool_],
    booked: Rows,
    similar: Rows,
    live: Floats,
    prior: Floats,
    shares: tuple[float, float],
    filters: Records,
    focus: Point,
    quotas: tuple[int, int, int],
    now_s: float,
) -> tuple[Rows, Rows]:
    """Items, and the bits of the channels that found each.

    `quotas` is how many the repeats may add, how many the towers, and the size of the whole.
    """
    wanted = filters[0]
    marks = np.zeros(len(items), np.uint8)
    for row in range(len(items)):
        marks[row] = _BARRED * closed[row]
    for row in booked:
        marks[row] = _BARRED
    for i in range(len(deeds)):
        if wanted["only_new"] and deeds[i]["met"] and rows[i] >= 0:
            marks[rows[i]] = _BARRED

    size = quotas[2]
    repeats = _repeats(deeds, rows, items, marks, wanted, min(quotas[0], size), now_s)
    nearby = _nearby(items, live, prior, shares, marks, wanted, focus, size)
    found, count = np.empty(size, np.int64), 0
    for channel, offered, quota in (
        (REPEATS, repeats, quotas[0]),
        (TOWERS, similar, quotas[1]),
        (NEARBY, nearby, size),
    ):
        end = min(count + quota, size)
        for row in offered:
            if row < 0 or marks[row] == _BARRED:
                continue
            if marks[row]:
                marks[row] |= channel
            elif count < end and _passes(items[row], wanted):
                marks[row], found[count] = channel, row
                count += 1
    channels = np.empty(count, np.int64)
    for at in range(count):
        channels[at] = marks[found[at]]
    return found[:count], channels
