"""Local days, holidays, and the time slices into which a history is cut."""

from datetime import datetime
from functools import lru_cache
from math import cos, sin, tau
from typing import Literal

import msgspec
import numpy as np

from shunlu.units import DAY_S
from shunlu.zones import time_zone
from shunlu_kernels.travel_history import SLICES, Float32Array

Grid = Literal["weeks", "years"]
TIME_FEATURES = ("hour_sin", "hour_cos", "weekday_sin", "weekday_cos", "weekend", "holiday")
DAY_FEATURES = 2

# Each grid has a number of days in a slice, and of slices in a period.
_GRIDS = {"weeks": (1, 7), "years": (365.2425 / 12, 12)}


class Calendar(msgspec.Struct, frozen=True):
    timezone: str = "UTC"
    grid: Grid = "weeks"
    holidays: frozenset[int] = frozenset()
    """Holidays are counted in local days since 1970."""

    def local_s(self, time_s: float) -> float:
        offset = datetime.fromtimestamp(time_s, time_zone(self.timezone)).utcoffset()
        return time_s + (offset.total_seconds() if offset else 0)

    def day(self, time_s: float) -> int:
        return int(self.local_s(time_s) // DAY_S)

    def is_working_day(self, day: int) -> bool:
        return not _is_weekend(day) and day not in self.holidays

    def time_features(self, time_s: float) -> list[float]:
        days = self.local_s(time_s) / DAY_S
        day, hour, weekday = int(days // 1), tau * (days % 1), tau * (days % 7) / 7
        angles = [sin(hour), cos(hour), sin(weekday), cos(weekday)]
        return [*angles, _is_weekend(day), day in self.holidays]

    def slices(self, now_s: float) -> tuple[float, float, int, Float32Array]:
        """Returns the current slice's end, a slice's length, the number of slices in a period,
        and each slice's shares of weekend days and holidays.
        """
        days, per_period = _GRIDS[self.grid]
        slice_s = days * DAY_S
        number, into_s = divmod(self.local_s(now_s), slice_s)
        return now_s - into_s + slice_s, slice_s, per_period, _day_features(self, int(number))


def _is_weekend(day: int) -> bool:
    return day % 7 in (2, 3)  # 1970 began on a Thursday.


@lru_cache(maxsize=16)
def _day_features(calendar: Calendar, present: int) -> Float32Array:
    length, per_period = _GRIDS[calendar.grid]
    features = []
    for back in (*range(SLICES), *range(0, SLICES * per_period, per_period)):
        days = range(round((present - back) * length), round((present - back + 1) * length))
        features.append(np.mean([(_is_weekend(day), day in calendar.holidays) for day in days], 0))
    return np.array([features], np.float32)
