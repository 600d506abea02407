"""Summaries of a traveller's actions. Points are in kilometres from the Earth's centre.

`rows` gives each action's item as a row of the catalogue, or -1.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel

Point = tuple[float, float, float]  # NaN where it is unknown.
StructArray = NDArray[np.void]
Indices = NDArray[np.int64]
Float32Array = NDArray[np.float32]


def record_dtype(*names: str) -> np.dtype[np.void]:
    """Makes a record of doubles, which Python can pack and a kernel can read by field."""
    return np.dtype([(name, np.float64) for name in names])


# `interaction` excludes impressions and searches. `present` means that the user was at the point.
ACTION = record_dtype(
    "time_s", "strength", "interaction", "saved", "bought", "present", "x", "y", "z"
)
# Topics are codes in one range, or -1. `price_rank` is from 0 to 1, within the category.
ITEM = record_dtype(
    "x", "y", "z", "category", "destination", "activity", "price_rank", "from_s", "until_s"
)

DAY_S = 86_400.0
INTEREST_HALF_LIFE_S = 30 * DAY_S
LATEST = 32
LATEST_FEATURES = 6
SLICES = 8  # The history has this many consecutive slices, and as many a period apart.
PER_SLICE = 5
SLICE_FEATURES = 3
_HOME_CANDIDATES = 16


@inlined_kernel
def distance_km(record: Any, point: Point) -> float:
    x, y, z = record["x"] - point[0], record["y"] - point[1], record["z"] - point[2]
    return math.sqrt(x * x + y * y + z * z)


@inlined_kernel
def point_in(record: Any) -> Point:
    return record["x"], record["y"], record["z"]


@inlined_kernel
def decay(age_s: float, half_life_s: float) -> float:
    return math.exp(-0.6931471805599453 * max(age_s, 0.0) / half_life_s)


@inlined_kernel
def cycle_similarity(age_s: float, cycle_s: float) -> float:
    """Returns 1 at the same time of an earlier cycle, and a half at 90 minutes from it."""
    off_s = abs(age_s - cycle_s * math.floor(age_s / cycle_s + 0.5))
    return 1 / (1 + (off_s / 5400) ** 2)


@brief_kernel
def fill_item_places(actions: StructArray, rows: Indices, items: StructArray) -> None:
    """Gives an action that has no place that of its item."""
    for i in range(len(actions)):
        action = actions[i]
        if rows[i] >= 0 and math.isnan(action["x"]):
            action["x"], action["y"], action["z"] = point_in(items[rows[i]])


@brief_kernel
def find_home(actions: StructArray, trips_s: Floats, radius_km: float) -> Point:
    """Returns the centre of the area with the most days outside trips. The first wins a tie."""
    seen, count = np.empty(len(actions), np.int64), 0
    for i in range(len(actions)):
        is_usable = actions[i]["present"] > 0 and not math.isnan(actions[i]["x"])
        for trip in range(0, len(trips_s), 2):
            is_usable &= not trips_s[trip] <= actions[i]["time_s"] <= trips_s[trip + 1]
        seen[count] = i
        count += is_usable
    home, most_days = (math.nan, math.nan, math.nan), 0
    for tried in seen[: count : 1 + count // _HOME_CANDIDATES]:
        centre = point_in(actions[tried])
        x = y = z = 0.0
        inside, days, last_day = 0, 0, -1
        for i in seen[:count]:
            action = actions[i]
            if distance_km(action, centre) <= radius_km:
                day = int(action["time_s"] / DAY_S)
                inside, days, last_day = inside + 1, days + (day != last_day), day
                x, y, z = x + action["x"], y + action["y"], z + action["z"]
        if days > most_days:
            home, most_days = (x / inside, y / inside, z / inside), days
    return home


@brief_kernel
def summarise_actions(
    actions: StructArray, rows: Indices, items: StructArray, now_s: float
) -> tuple[int, float, int, int]:
    """Returns the number of interactions and their weighted mean price rank, and then the indices
    of the last observed location and of the last interaction with a place, or -1.
    """
    interactions = 0
    last_location = placed = -1
    ranks = weights = 0.0
    for i in range(len(actions)):
        action = actions[i]
        interactions += int(action["interaction"])
        if not math.isnan(action["x"]):
            last_location = i if action["present"] else last_location
            placed = i if action["interaction"] else placed
        if action["interaction"] and rows[i] >= 0 and not math.isnan(items[rows[i]]["price_rank"]):
            weight = action["strength"] / (1 + max(now_s - action["time_s"], 0.0) / (90 * DAY_S))
            ranks, weights = ranks + weight * items[rows[i]]["price_rank"], weights + weight
    return interactions, ranks / weights if weights else math.nan, last_location, placed


@brief_kernel
def latest_actions(
    actions: StructArray, rows: Indices, focus: Point, now_s: float
) -> tuple[Indices, Float32Array]:
    """Returns the latest interactions' items, newest first and padded with -1, and features."""
    latest = np.full((1, LATEST), -1, np.int64)
    action_features = np.zeros((1, LATEST, LATEST_FEATURES), np.float32)
    count = 0
    for i in range(len(actions) - 1, -1, -1):
        action = actions[i]
        if count < LATEST and action["interaction"] and rows[i] >= 0:
            age_s, away_km = max(now_s - action["time_s"], 0.0), distance_km(action, focus)
            latest[0, count], features = rows[i], action_features[0, count]
            features[0] = math.log1p(age_s / 3600) / 4
            features[1] = 1 / (1 + count)
            features[2] = action["strength"] / 4
            features[3] = cycle_similarity(age_s, DAY_S)
            features[4] = cycle_similarity(age_s, 7 * DAY_S)
            features[5] = 0 if math.isnan(away_km) else 1 / (1 + away_km)
            count += 1
    return latest, action_features


@brief_kernel
def sliced_actions(
    actions: StructArray,
    rows: Indices,
    ends_s: float,
    slice_s: float,
    per_period: int,
    now_s: float,
) -> tuple[Indices, Float32Array]:
    """Returns each time slice's latest items and their features, like `latest_actions`.

    The slices go back from the one that ends at `ends_s`: one by one, and then period by period.
    """
    sliced = np.full((1, 2 * SLICES, PER_SLICE), -1, np.int64)
    action_features = np.zeros((1, 2 * SLICES, PER_SLICE, SLICE_FEATURES), np.float32)
    counts = np.zeros(2 * SLICES, np.int64)
    for i in range(len(actions) - 1, -1, -1):
        action = actions[i]
        back = max(0, math.ceil((ends_s - action["time_s"]) / slice_s) - 1)
        along = back if back < SLICES else -1
        is_across = back % per_period == 0 and back // per_period < SLICES
        for at in (along, SLICES + back // per_period if is_across else -1):
            if at >= 0 and action["interaction"] and rows[i] >= 0 and counts[at] < PER_SLICE:
                sliced[0, at, counts[at]], features = rows[i], action_features[0, at, counts[at]]
                phase = 2 * math.pi * (now_s - action["time_s"]) / slice_s
                features[0] = action["strength"] / 4
                features[1] = cycle_similarity(now_s - action["time_s"], DAY_S)
                features[2] = math.sin(phase)
                counts[at] += 1
    return sliced, action_features
