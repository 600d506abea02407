"""Travel's recall: three channels fill one shortlist, with only what passes the filters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel
from shunlu_kernels.travel_history import (
    DAY_S,
    Indices,
    Point,
    StructArray,
    distance_km,
    point_in,
    record_dtype,
)

REPEATS, TOWERS, NEARBY = 1, 2, 4
# An item passes if it is within `reach_km` of the point, and available at some time in the range.
FILTER = record_dtype("x", "y", "z", "reach_km", "from_s", "until_s", "category", "only_new")

_EXCLUDED = 128
_NEAR_KM = 2.0
# This floor lets distance order the items that have no interactions.
_MIN_POPULARITY = 0.01


@inlined_kernel
def _passes(item: Any, criteria: Any) -> bool:
    is_far = distance_km(item, point_in(criteria)) > criteria["reach_km"]  # NaN is never far.
    is_off = item["from_s"] > criteria["until_s"] or item["until_s"] < criteria["from_s"]
    is_other = criteria["category"] >= 0 and item["category"] != criteria["category"]
    return not (is_far or is_off or is_other)


@brief_kernel
def _insert_sorted(best: Indices, scores: Floats, row: int, score: float) -> None:
    """Inserts a row into a list in descending order of score, and drops the last."""
    at = len(best) - 1
    while at > 0 and scores[at - 1] < score:
        best[at], scores[at] = best[at - 1], scores[at - 1]
        at -= 1
    best[at], scores[at] = row, score


@brief_kernel
def _repeats(
    actions: StructArray,
    rows: Indices,
    items: StructArray,
    flags: Any,
    criteria: Any,
    count: int,
    now_s: float,
) -> Indices:
    affinity = {-1: 0.0}
    for i in range(len(actions)):
        action, row = actions[i], rows[i]
        if action["interaction"] and row >= 0:
            weight = action["strength"] / (1 + max(now_s - action["time_s"], 0.0) / (14 * DAY_S))
            affinity[row] = affinity.get(row, 0.0) + weight
    best, scores = np.full(count, -1, np.int64), np.zeros(count)
    for row, score in affinity.items():
        if (
            count
            and score > scores[-1]
            and flags[row] != _EXCLUDED
            and _passes(items[row], criteria)
        ):
            _insert_sorted(best, scores, row, score)
    return best


@brief_kernel
def _nearby(
    items: StructArray,
    live: Floats,
    prior: Floats,
    blend_weights: tuple[float, float],
    flags: Any,
    criteria: Any,
    focus: Point,
    count: int,
) -> Indices:
    best, scores = np.full(count, -1, np.int64), np.zeros(count)
    for row in range(len(items)):
        score = _MIN_POPULARITY + blend_weights[0] * live[row] + blend_weights[1] * prior[row]
        # Distance can only lower the score, so most items are never read.
        if score > scores[-1] and flags[row] != _EXCLUDED:
            away_km = distance_km(items[row], focus)
            if not math.isnan(focus[0]):
                score /= 1 + (10 if math.isnan(away_km) else away_km / _NEAR_KM)
            if score > scores[-1] and _passes(items[row], criteria):
                _insert_sorted(best, scores, row, score)
    return best


@brief_kernel
def shortlist(
    actions: StructArray,
    rows: Indices,
    items: StructArray,
    closed: NDArray[np.bool_],
    booked: Indices,
    similar: Indices,
    live: Floats,
    prior: Floats,
    blend_weights: tuple[float, float],
    filters: StructArray,
    focus: Point,
    quotas: tuple[int, int, int],
    now_s: float,
) -> tuple[Indices, Indices]:
    """Returns the candidates, and a bit mask of the channels that found each.

    `quotas` holds the limits of the repeats channel, of the towers channel and of the whole.
    """
    criteria = filters[0]
    flags = np.zeros(len(items), np.uint8)
    for row in range(len(items)):
        flags[row] = _EXCLUDED * closed[row]
    for row in booked:
        flags[row] = _EXCLUDED
    for i in range(len(actions)):
        if criteria["only_new"] and actions[i]["interaction"] and rows[i] >= 0:
            flags[rows[i]] = _EXCLUDED

    size = quotas[2]
    repeats = _repeats(actions, rows, items, flags, criteria, min(quotas[0], size), now_s)
    nearby = _nearby(items, live, prior, blend_weights, flags, criteria, focus, size)
    candidates, count = np.empty(size, np.int64), 0
    for channel, offered, quota in (
        (REPEATS, repeats, quotas[0]),
        (TOWERS, similar, quotas[1]),
        (NEARBY, nearby, size),
    ):
        end = min(count + quota, size)
        for row in offered:
            if row < 0 or flags[row] == _EXCLUDED:
                continue
            if flags[row]:
                flags[row] |= channel
            elif count < end and _passes(items[row], criteria):
                flags[row], candidates[count] = channel, row
                count += 1
    channels = np.empty(count, np.int64)
    for at in range(count):
        channels[at] = flags[candidates[at]]
    return candidates[:count], channels
