"""The travel ranker's features. Their names are stored in models, in the order of the columns."""

import math
from typing import Any

import numpy as np

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel
from shunlu_kernels.travel_history import (
    DAY_S,
    INTEREST_HALF_LIFE_S,
    Float32Array,
    Indices,
    Point,
    StructArray,
    cycle_similarity,
    decay,
    distance_km,
    point_in,
)

# These are sums over the user's actions on the candidate. "met" counts interactions, and "days",
# "weeks" and "months" decay that count. Each sum also comes as a share of the sum on all items.
_SUMS: tuple[str, ...] = ("met", "days", "weeks", "months", "same_hour", "same_hour_of_week")
_SUMS += ("same_weekday", "after_last_item", "just_after_last_item", "saved", "bought", "shown")
HISTORY = (*_SUMS, *(f"{name}_share" for name in _SUMS), "since_last", "since_first", "items_since")
ITEMS: tuple[str, ...] = ("recent_popularity", "popularity", "newcomers", "trend", "loyalty")
ITEMS += ("price_rank", "tower_score", "tower_gap")
STATE: tuple[str, ...] = ("due", "from_focus", "from_home", "haunts_near", "haunts_around")
STATE += ("price_gap", "category_interest", "destination_interest", "activity_interest")

_COUNT = len(_SUMS)
_ITEMS_AT = len(HISTORY)
_STATE_AT = _ITEMS_AT + len(ITEMS)
_CONTEXT_AT = _STATE_AT + len(STATE)
_NEVER = 12.0  # This exceeds the log of any age in hours, or distance in units of 100 m.
_RECENT_PLACES = 128


@inlined_kernel
def _log_km(item: Any, point: Point) -> float:
    away_km = distance_km(item, point)
    return _NEVER if math.isnan(away_km) else math.log1p(10 * away_km)


@brief_kernel
def _history(
    actions: StructArray, rows: Indices, candidates: Indices, now_s: float, out: Float32Array
) -> None:
    slots = {-1: len(candidates)}
    for at in range(len(candidates)):
        slots[candidates[at]] = at
    # The last row takes the actions on all other items.
    sums = np.zeros((len(candidates) + 1, _COUNT))
    ages_s = np.zeros((len(candidates) + 1, 2))
    later = np.full(len(candidates) + 1, _NEVER)
    interactions = [i for i in range(len(actions)) if actions[i]["interaction"]]
    for i in range(len(actions)):
        if not actions[i]["interaction"] and rows[i] >= 0:
            shown = decay(now_s - actions[i]["time_s"], 7 * DAY_S)
            sums[int(slots.get(rows[i], len(candidates))), 11] += shown
    for step, i in enumerate(interactions):
        action, at = actions[i], int(slots.get(rows[i], len(candidates)))
        age_s, own = max(now_s - action["time_s"], 0.0), sums[at]
        ages_s[at, 0], ages_s[at, 1] = age_s, max(age_s, ages_s[at, 1])
        later[at] = math.log(len(interactions) - step)
        slow = 1 / (1 + age_s / (30 * DAY_S))
        own[0] += 1
        own[1] += decay(age_s, 2 * DAY_S)
        own[2] += decay(age_s, 10 * DAY_S)
        own[3] += decay(age_s, 45 * DAY_S)
        if age_s > DAY_S / 2:
            own[4] += slow * cycle_similarity(age_s, DAY_S)
            own[5] += slow * cycle_similarity(age_s, 7 * DAY_S)
            own[6] += slow * (int(age_s / DAY_S + 0.5) % 7 == 0)
        if step and rows[interactions[step - 1]] == rows[interactions[-1]]:
            own[7] += slow
            own[8] += slow * (
                action["time_s"] - actions[interactions[step - 1]]["time_s"] < DAY_S / 4
            )
        own[9] += slow * action["saved"]
        own[10] += slow * action["bought"]

    for column in range(_COUNT):
        total = 0.1 + sums[:, column].sum()
        for at in range(len(candidates)):
            if sums[at, column]:
                out[at, column] = math.log1p(5 * sums[at, column])
                out[at, _COUNT + column] = math.sqrt(sums[at, column] / total)
    for at in range(len(candidates)):
        times, since_s, first_s = sums[at, 0], ages_s[at, 0], ages_s[at, 1]
        out[at, 2 * _COUNT] = math.log1p(since_s / 3600) if times else _NEVER
        out[at, 2 * _COUNT + 1] = math.log1p(first_s / 3600) if times else _NEVER
        out[at, 2 * _COUNT + 2] = later[at]
        if times > 1:  # "due" compares the time since the last interaction with the mean gap.
            usual_s = (first_s - since_s) / (times - 1)
            out[at, _STATE_AT] = math.log1p((since_s + 3600) / (usual_s + 3600))


@brief_kernel
def _activity_density(
    actions: StructArray, items: StructArray, candidates: Indices, out: Float32Array
) -> None:
    """Fills "haunts_near" and "haunts_around": the user's activity density at 200 m and 2 km."""
    placed = [
        point_in(actions[i])
        for i in range(len(actions))
        if (actions[i]["interaction"] or actions[i]["present"]) and not math.isnan(actions[i]["x"])
    ][-_RECENT_PLACES:]
    for at in range(len(candidates)):
        x, y, z = point_in(items[candidates[at]])
        if placed and not math.isnan(x):
            near = around = 0.0
            for point in placed:
                squared = (x - point[0]) ** 2 + (y - point[1]) ** 2 + (z - point[2]) ** 2
                near += 0.04 / (0.04 + squared)
                around += 4 / (4 + squared)
            out[at, _STATE_AT + 3] = math.log1p(1000 * near / len(placed))
            out[at, _STATE_AT + 4] = math.log1p(1000 * around / len(placed))


@brief_kernel
def _interests(
    actions: StructArray,
    rows: Indices,
    items: StructArray,
    candidates: Indices,
    searched: Floats,
    now_s: float,
    out: Any,
) -> None:
    weights, total = {-1.0: 0.0}, 1.0
    for at in range(0, len(searched), 2):
        weights[searched[at]] = weights.get(searched[at], 0.0) + searched[at + 1]
        total += searched[at + 1]
    for i in range(len(actions)):
        if rows[i] >= 0:
            item = items[rows[i]]
            weight = actions[i]["strength"] * decay(
                now_s - actions[i]["time_s"], INTEREST_HALF_LIFE_S
            )
            total += weight
            for topic in (item["category"], item["destination"], item["activity"]):
                if topic >= 0:
                    weights[topic] = weights.get(topic, 0.0) + weight
    for at in range(len(candidates)):
        item = items[candidates[at]]
        for facet, topic in enumerate((item["category"], item["destination"], item["activity"])):
            out[at, _STATE_AT + 6 + facet] = math.sqrt(weights.get(topic, 0.0) / total)


@brief_kernel
def candidate_features(
    actions: StructArray,
    rows: Indices,
    items: StructArray,
    candidates: Indices,
    vectors: Float32Array,
    user_embedding: Float32Array,
    live: Floats,
    prior: Floats,
    blend_weights: Floats,
    searched: Floats,
    focus: Point,
    home: Point,
    price_rank: float,
    context: Float32Array,
    now_s: float,
) -> Float32Array:
    """Returns a finite row for each candidate: HISTORY, ITEMS, STATE, and then `context`.

    `searched` alternates the code of a searched topic with its weight.
    """
    out = np.zeros((len(candidates), _CONTEXT_AT + len(context)), np.float32)
    _history(actions, rows, candidates, now_s, out)
    _activity_density(actions, items, candidates, out)
    _interests(actions, rows, items, candidates, searched, now_s, out)
    best_score = -math.inf
    for at in range(len(candidates)):
        row, item, own = candidates[at], items[candidates[at]], out[at, _ITEMS_AT:]
        for kind in range(3):
            popularity = (
                blend_weights[kind, 0] * live[kind, row] + blend_weights[kind, 1] * prior[kind, row]
            )
            own[kind] = math.log(0.1 + max(popularity, 0.0))
        own[3], own[4] = own[0] - own[1], own[1] - own[2]
        own[5] = -1 if math.isnan(item["price_rank"]) else item["price_rank"]
        for axis in range(len(user_embedding)):
            own[6] += user_embedding[axis] * vectors[row, axis]
        best_score = max(best_score, own[6])
        gap = item["price_rank"] - price_rank
        out[at, _STATE_AT + 1] = _log_km(item, focus)
        out[at, _STATE_AT + 2] = _log_km(item, home)
        out[at, _STATE_AT + 5] = 0 if math.isnan(gap) else abs(gap)
        for column in range(len(context)):
            out[at, _CONTEXT_AT + column] = context[column]
    for at in range(len(candidates)):
        out[at, _ITEMS_AT + 7] = best_score - out[at, _ITEMS_AT + 6]
    return out
