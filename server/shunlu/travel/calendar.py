"""Local days, holidays, and the grid on which a history is cut into slices."""

from datetime import datetime
from functools import lru_cache
from math import cos, sin, tau
from typing import Literal

import msgspec
import numpy as np

from shunlu.units import DAY_S
from shunlu.zones import time_zone
from shunlu_kernels.travel_history import SLICES, Singles

Grid = Literal["weeks", "years"]
CLOCK = ("hour_sin", "hour_cos", "weekday_sin", "weekday_cos", "weekend", "holiday")
SLICE_MARKS = 2

# The days in a slice, and the slices in a period.
_GRIDS = {"weeks": (1, 7), "years": (365.2425 / 12, 12)}


class Calendar(msgspec.Struct, frozen=True):
    timezone: str = "UTC"
    grid: Grid = "weeks"
    holidays: frozenset[int] = frozenset()
    """As local days since 1970."""

    @property
    def slice_s(self) -> float:
        return _GRIDS[self.grid][0] * DAY_S

    @property
    def per_period(self) -> int:
        return _GRIDS[self.grid][1]

    def local_s(self, time_s: float) -> float:
        offset = datetime.fromtimestamp(time_s, time_zone(self.timezone)).utcoffset()
        return time_s + (offset.total_seconds() if offset else 0)

    def day(self, time_s: float) -> int:
        return int(self.local_s(time_s) // DAY_S)

    def is_working_day(self, day: int) -> bool:
        return not _is_weekend(day) and day not in self.holidays

    def clock(self, time_s: float) -> list[float]:
        days = self.local_s(time_s) / DAY_S
        day, hour, weekday = int(days // 1), tau * (days % 1), tau * (days % 7) / 7
        angles = [sin(hour), cos(hour), sin(weekday), cos(weekday)]
        return [*angles, _is_weekend(day), day in self.holidays]

    def slices(self, now_s: float) -> tuple[float, Singles]:
        """When the present slice ends, and each slice's shares of weekend days and holidays."""
        number, into_s = divmod(self.local_s(now_s), self.slice_s)
        return now_s - into_s + self.slice_s, _marks(self, int(number))


def _is_weekend(day: int) -> bool:
    return day % 7 in (2, 3)  # 1970 began on a Thursday.


@lru_cache(maxsize=16)
def _marks(calendar: Calendar, present: int) -> Singles:
    length = calendar.slice_s / DAY_S
    marks = []
    for back in (*range(SLICES), *range(0, SLICES * calendar.per_period, calendar.per_period)):
        days = range(round((present - back) * length), round((present - back + 1) * length))
        marks.append(np.mean([(_is_weekend(day), day in calendar.holidays) for day in days], 0))
    return np.array([marks], np.float32)
