"""What a traveller's actions add up to. Points are kilometres from the Earth's centre."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel, inlined_kernel

Point = tuple[float, float, float]  # NaN where it is unknown.
Records = NDArray[np.void]
Rows = NDArray[np.int64]
Singles = NDArray[np.float32]


def numbers(*names: str) -> np.dtype[np.void]:
    """A record of doubles, so that Python can pack one and a kernel can name its fields."""
    return np.dtype([(name, np.float64) for name in names])


# An action. `met`: with an item, and more than its being shown. `present`: the user was there.
DEED = numbers("time_s", "strength", "met", "saved", "bought", "present", "x", "y", "z")
# Topics are codes in one range, or -1. `price_rank` is from 0 to 1, within the category.
ITEM = numbers(
    "x", "y", "z", "category", "destination", "activity", "price_rank", "from_s", "until_s"
)

DAY_S = 86_400.0
INTEREST_HALF_LIFE_S = 30 * DAY_S
LATEST = 32
LATEST_WIDTH = 6
SLICES = 8  # Each way through the grid, from the present one.
PER_SLICE = 5
SLICE_WIDTH = 3
_HOMES_TRIED = 16


@inlined_kernel
def km_apart(record: Any, point: Point) -> float:
    x, y, z = record["x"] - point[0], record["y"] - point[1], record["z"] - point[2]
    return math.sqrt(x * x + y * y + z * z)


@inlined_kernel
def point_in(record: Any) -> Point:
    return record["x"], record["y"], record["z"]


@inlined_kernel
def fading(age_s: float, half_life_s: float) -> float:
    return math.exp(-0.6931471805599453 * max(age_s, 0.0) / half_life_s)


@inlined_kernel
def nearness_in_cycle(age_s: float, cycle_s: float) -> float:
    """1 at the same moment of an earlier day or week, and a half at 90 minutes from it."""
    off_s = abs(age_s - cycle_s * math.floor(age_s / cycle_s + 0.5))
    return 1 / (1 + (off_s / 5400) ** 2)


@brief_kernel
def place_deeds(deeds: Records, rows: Rows, items: Records) -> None:
    """Gives an action that has no place that of its item."""
    for i in range(len(deeds)):
        deed = deeds[i]
        if rows[i] >= 0 and math.isnan(deed["x"]):
            deed["x"], deed["y"], deed["z"] = point_in(items[rows[i]])


@brief_kernel
def find_home(deeds: Records, trips_s: Floats, radius_km: float) -> Point:
    """The middle of the area in which most days were spent, outside trips. The first wins a tie."""
    seen, count = np.empty(len(deeds), np.int64), 0
    for i in range(len(deeds)):
        is_usable = deeds[i]["present"] > 0 and not math.isnan(deeds[i]["x"])
        for trip in range(0, len(trips_s), 2):
            is_usable &= not trips_s[trip] <= deeds[i]["time_s"] <= trips_s[trip + 1]
        seen[count] = i
        count += is_usable
    home, most_days = (math.nan, math.nan, math.nan), 0
    for tried in seen[: count : 1 + count // _HOMES_TRIED]:
        centre = point_in(deeds[tried])
        x = y = z = 0.0
        inside, days, last_day = 0, 0, -1
        for i in seen[:count]:
            deed = deeds[i]
            if km_apart(deed, centre) <= radius_km:
                day = int(deed["time_s"] / DAY_S)
                inside, days, last_day = inside + 1, days + (day != last_day), day
                x, y, z = x + deed["x"], y + deed["y"], z + deed["z"]
        if days > most_days:
            home, most_days = (x / inside, y / inside, z / inside), days
    return home


@brief_kernel
def add_up(deeds: Records, rows: Rows, items: Records, now_s: float) -> tuple[int, float, int, int]:
    """Actions on items, the liked price rank, and the indices of the last sighting
    and of the last action with any place (or -1).
    """
    met = 0
    sighting = placed = -1
    ranks = weights = 0.0
    for i in range(len(deeds)):
        deed = deeds[i]
        met += int(deed["met"])
        if not math.isnan(deed["x"]):
            sighting = i if deed["present"] else sighting
            placed = i if deed["met"] else placed
        if deed["met"] and rows[i] >= 0 and not math.isnan(items[rows[i]]["price_rank"]):
            weight = deed["strength"] / (1 + max(now_s - deed["time_s"], 0.0) / (90 * DAY_S))
            ranks, weights = ranks + weight * items[rows[i]]["price_rank"], weights + weight
    return met, ranks / weights if weights else math.nan, sighting, placed


@brief_kernel
def latest_actions(deeds: Records, rows: Rows, focus: Point, now_s: float) -> tuple[Rows, Singles]:
    """The items last met, newest first and padded with -1, and the circumstances of each."""
    latest = np.full((1, LATEST), -1, np.int64)
    marks = np.zeros((1, LATEST, LATEST_WIDTH), np.float32)
    count = 0
    for i in range(len(deeds) - 1, -1, -1):
        deed = deeds[i]
        if count < LATEST and deed["met"] and rows[i] >= 0:
            age_s, away_km = max(now_s - deed["time_s"], 0.0), km_apart(deed, focus)
            latest[0, count], mark = rows[i], marks[0, count]
            mark[0] = math.log1p(age_s / 3600) / 4
            mark[1] = 1 / (1 + count)
            mark[2] = deed["strength"] / 4
            mark[3] = nearness_in_cycle(age_s, DAY_S)
            mark[4] = nearness_in_cycle(age_s, 7 * DAY_S)
            mark[5] = 0 if math.isnan(away_km) else 1 / (1 + away_km)
            count += 1
    return latest, marks


@brief_kernel
def sliced_actions(
    deeds: Records, rows: Rows, ends_s: float, slice_s: float, per_period: int, now_s: float
) -> tuple[Rows, Singles]:
    """The last items met in each slice, as `latest_actions` gives them.

    The slices go back from the one that ends at `ends_s`: one by one, and then period by period.
    """
    sliced = np.full((1, 2 * SLICES, PER_SLICE), -1, np.int64)
    marks = np.zeros((1, 2 * SLICES, PER_SLICE, SLICE_WIDTH), np.float32)
    counts = np.zeros(2 * SLICES, np.int64)
    for i in range(len(deeds) - 1, -1, -1):
        deed = deeds[i]
        back = max(0, math.ceil((ends_s - deed["time_s"]) / slice_s) - 1)
        along = back if back < SLICES else -1
        is_across = back % per_period == 0 and back // per_period < SLICES
        for at in (along, SLICES + back // per_period if is_across else -1):
            if at >= 0 and deed["met"] and rows[i] >= 0 and counts[at] < PER_SLICE:
                sliced[0, at, counts[at]], mark = rows[i], marks[0, at, counts[at]]
                phase = 2 * math.pi * (now_s - deed["time_s"]) / slice_s
                mark[0] = deed["strength"] / 4
                mark[1] = nearness_in_cycle(now_s - deed["time_s"], DAY_S)
                mark[2] = math.sin(phase)
                counts[at] += 1
    return sliced, marks
