"""What the travel ranker reads about each candidate. The names are the columns, in order."""

import math
from typing import Any

import numpy as np

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel
from shunlu_kernels.travel_history import (
    DAY_S,
    INTEREST_HALF_LIFE_S,
    Point,
    Records,
    Rows,
    Singles,
    fading,
    km_apart,
    nearness_in_cycle,
    point_in,
)

# Sums over the user's actions on the candidate. Each comes with its share of the sum on all items.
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
_NEVER = 12.0  # Above the logarithm of any age in hours, or distance in tenths of a kilometre.
_HAUNTS = 128


@inlined_kernel
def _log_km(item: Any, point: Point) -> float:
    away_km = km_apart(item, point)
    return _NEVER if math.isnan(away_km) else math.log1p(10 * away_km)


@brief_kernel
def _history(deeds: Records, rows: Rows, found: Rows, now_s: float, out: Singles) -> None:
    slots = {-1: len(found)}
    for at in range(len(found)):
        slots[found[at]] = at
    # The last row takes the actions on all other items.
    sums = np.zeros((len(found) + 1, _COUNT))
    ages_s = np.zeros((len(found) + 1, 2))
    later = np.full(len(found) + 1, _NEVER)
    met = [i for i in range(len(deeds)) if deeds[i]["met"]]
    for i in range(len(deeds)):
        if not deeds[i]["met"] and rows[i] >= 0:
            shown = fading(now_s - deeds[i]["time_s"], 7 * DAY_S)
            sums[int(slots.get(rows[i], len(found))), 11] += shown
    for step, i in enumerate(met):
        deed, at = deeds[i], int(slots.get(rows[i], len(found)))
        age_s, own = max(now_s - deed["time_s"], 0.0), sums[at]
        ages_s[at, 0], ages_s[at, 1] = age_s, max(age_s, ages_s[at, 1])
        later[at] = math.log(len(met) - step)
        slow = 1 / (1 + age_s / (30 * DAY_S))
        own[0] += 1
        own[1] += fading(age_s, 2 * DAY_S)
        own[2] += fading(age_s, 10 * DAY_S)
        own[3] += fading(age_s, 45 * DAY_S)
        if age_s > DAY_S / 2:
            own[4] += slow * nearness_in_cycle(age_s, DAY_S)
            own[5] += slow * nearness_in_cycle(age_s, 7 * DAY_S)
            own[6] += slow * (int(age_s / DAY_S + 0.5) % 7 == 0)
        if step and rows[met[step - 1]] == rows[met[-1]]:
            own[7] += slow
            own[8] += slow * (deed["time_s"] - deeds[met[step - 1]]["time_s"] < DAY_S / 4)
        own[9] += slow * deed["saved"]
        own[10] += slow * deed["bought"]

    for column in range(_COUNT):
        total = 0.1 + sums[:, column].sum()
        for at in range(len(found)):
            if sums[at, column]:
                out[at, column] = math.log1p(5 * sums[at, column])
                out[at, _COUNT + column] = math.sqrt(sums[at, column] / total)
    for at in range(len(found)):
        times, since_s, first_s = sums[at, 0], ages_s[at, 0], ages_s[at, 1]
        out[at, 2 * _COUNT] = math.log1p(since_s / 3600) if times else _NEVER
        out[at, 2 * _COUNT + 1] = math.log1p(first_s / 3600) if times else _NEVER
        out[at, 2 * _COUNT + 2] = later[at]
        if times > 1:  # The wait so far, against the usual one.
            usual_s = (first_s - since_s) / (times - 1)
            out[at, _STATE_AT] = math.log1p((since_s + 3600) / (usual_s + 3600))


@brief_kernel
def _haunts(deeds: Records, items: Records, found: Rows, out: Singles) -> None:
    """How much of the user's recent life was within a walk, and within a ride."""
    placed = [
        point_in(deeds[i])
        for i in range(len(deeds))
        if (deeds[i]["met"] or deeds[i]["present"]) and not math.isnan(deeds[i]["x"])
    ][-_HAUNTS:]
    for at in range(len(found)):
        x, y, z = point_in(items[found[at]])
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
    deeds: Records,
    rows: Rows,
    items: Records,
    found: Rows,
    searched: Floats,
    now_s: float,
    out: Any,
) -> None:
    weights, total = {-1.0: 0.0}, 1.0
    for at in range(0, len(searched), 2):
        weights[searched[at]] = weights.get(searched[at], 0.0) + searched[at + 1]
        total += searched[at + 1]
    for i in range(len(deeds)):
        if rows[i] >= 0:
            item = items[rows[i]]
            weight = deeds[i]["strength"] * fading(now_s - deeds[i]["time_s"], INTEREST_HALF_LIFE_S)
            total += weight
            for topic in (item["category"], item["destination"], item["activity"]):
                if topic >= 0:
                    weights[topic] = weights.get(topic, 0.0) + weight
    for at in range(len(found)):
        item = items[found[at]]
        for facet, topic in enumerate((item["category"], item["destination"], item["activity"])):
            out[at, _STATE_AT + 6 + facet] = math.sqrt(weights.get(topic, 0.0) / total)


@brief_kernel
def describe(
    deeds: Records,
    rows: Rows,
    items: Records,
    found: Rows,
    vectors: Singles,
    taste: Singles,
    live: Floats,
    prior: Floats,
    shares: Floats,
    searched: Floats,
    focus: Point,
    home: Point,
    price_rank: float,
    context: Singles,
    now_s: float,
) -> Singles:
    """A row for each candidate: HISTORY, ITEMS, STATE, and then `context`. All are finite.

    `searched` is topics' codes and weights in turn.
    """
    out = np.zeros((len(found), _CONTEXT_AT + len(context)), np.float32)
    _history(deeds, rows, found, now_s, out)
    _haunts(deeds, items, found, out)
    _interests(deeds, rows, items, found, searched, now_s, out)
    best_score = -math.inf
    for at in range(len(found)):
        row, item, own = found[at], items[found[at]], out[at, _ITEMS_AT:]
        for kind in range(3):
            heat = shares[kind, 0] * live[kind, row] + shares[kind, 1] * prior[kind, row]
            own[kind] = math.log(0.1 + max(heat, 0.0))
        own[3], own[4] = own[0] - own[1], own[1] - own[2]
        own[5] = -1 if math.isnan(item["price_rank"]) else item["price_rank"]
        for axis in range(len(taste)):
            own[6] += taste[axis] * vectors[row, axis]
        best_score = max(best_score, own[6])
        gap = item["price_rank"] - price_rank
        out[at, _STATE_AT + 1] = _log_km(item, focus)
        out[at, _STATE_AT + 2] = _log_km(item, home)
        out[at, _STATE_AT + 5] = 0 if math.isnan(gap) else abs(gap)
        for column in range(len(context)):
            out[at, _CONTEXT_AT + column] = context[column]
    for at in range(len(found)):
        out[at, _ITEMS_AT + 7] = best_score - out[at, _ITEMS_AT + 6]
    return out
