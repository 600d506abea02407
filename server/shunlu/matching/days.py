"""Expands a regular route into its days. A one-off order or trip has a single day."""

import math
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from shunlu.matching.checks import MAX_REGULAR_WINDOW_S
from shunlu.matching.items import Order, Recurrence, Trip, Window
from shunlu.units import DAY_S
from shunlu.zones import time_zone

# Days are listed this far beyond those that are matched, so that the list need be renewed rarely.
SPARE_DAYS = 1
# Pickups this near in time are on one day of a route. It is half the least gap between two windows.
SAME_DAY_S = (DAY_S - MAX_REGULAR_WINDOW_S) / 2

AnyItem = TypeVar("AnyItem", Order, Trip)


class Day(NamedTuple):
    earliest_s: float
    latest_s: float
    opens_s: float = -math.inf
    id_suffix: str = ""
    """Booking this day of a regular route adds this suffix to the route's id."""

    def meets(self, time_s: float) -> bool:
        """Says whether the time is in the window, allowing for the rounding of planned times."""
        return self.earliest_s - 1e-3 <= time_s <= self.latest_s + 1e-3


def days_of(item: Order | Trip, window_s: float, days_ahead: int, now_s: float) -> list[Day]:
    """Returns the item's coming days. `window_s` is the length of a window with no end."""
    if item.window:
        earliest_s, latest_s = item.window.earliest_s, item.window.latest_s
        return [Day(earliest_s, earliest_s + window_s if latest_s is None else latest_s)]
    recurrence = item.recurrence
    assert recurrence
    dates = _coming_dates(recurrence, days_ahead, now_s)
    windows = {
        day: window_on(recurrence, day, window_s) for day in dates if _runs_on(recurrence, day)
    }
    return [
        Day(start_s, end_s, start_s - days_ahead * DAY_S, day_id("", day))
        for day, (start_s, end_s) in windows.items()
        if end_s >= now_s
    ]


def ends_s(recurrence: Recurrence, window_s: float) -> float:
    if recurrence.last_date is None:
        return math.inf
    return window_on(recurrence, recurrence.last_date, window_s)[1]


def window_on(recurrence: Recurrence, day: date, window_s: float) -> tuple[float, float]:
    """Returns that day's window.

    A time that daylight saving skips or repeats uses the old offset.
    """
    start_s = datetime.combine(
        day, recurrence.local_time, time_zone(recurrence.time_zone)
    ).timestamp()
    length_s = (
        min(window_s, MAX_REGULAR_WINDOW_S) if recurrence.window_s is None else recurrence.window_s
    )
    return start_s, start_s + length_s


def local_date(recurrence: Recurrence, time_s: float) -> date:
    return datetime.fromtimestamp(time_s, time_zone(recurrence.time_zone)).date()


def date_around(recurrence: Recurrence, time_s: float) -> date:
    """Returns the day whose window last opened by that time. A window may run past midnight."""
    day = local_date(recurrence, time_s + 1)
    return day if window_on(recurrence, day, 0)[0] <= time_s + 1 else day - timedelta(1)


def day_id(id: str, day: date) -> str:
    return f"{id}@{day}"


def one_day(item: AnyItem, time_s: float, window_s: float) -> AnyItem:
    """Returns the day of a regular item that contains that time, as a one-off item."""
    if item.recurrence is None:
        return item
    return on_date(item, date_around(item.recurrence, time_s), window_s)


def on_date(item: AnyItem, day: date, window_s: float) -> AnyItem:
    assert item.recurrence
    window = Window(*window_on(item.recurrence, day, window_s))
    return replace(item, id=item.id and day_id(item.id, day), window=window, recurrence=None)


def split_day_id(id: str) -> tuple[str, date | None]:
    """Splits `<id>@<date>` into its parts. Any other id comes back whole, with None."""
    regular_id, _, suffix = id.rpartition("@")
    if regular_id:
        with suppress(ValueError):
            if day_id(regular_id, day := date.fromisoformat(suffix)) == id:
                return regular_id, day
    return id, None


def day_ids(trip: Trip, days_ahead: int, now_s: float) -> list[str]:
    """Returns the ids under which a regular trip's booked days may be stored."""
    if not (trip.recurrence and trip.id):
        return []
    return [day_id(trip.id, day) for day in _coming_dates(trip.recurrence, days_ahead, now_s)]


def without_dates(item: AnyItem, dates: Collection[date]) -> AnyItem:
    if item.recurrence is None or not dates:
        return item
    return replace(item, recurrence=_except_on(item.recurrence, dates))


def without_day(item: AnyItem, day: date, now_s: float) -> AnyItem:
    """Returns the next version of a regular item, which leaves that day out."""
    assert item.recurrence is not None
    oldest = local_date(item.recurrence, now_s) - timedelta(2)
    rest = _except_on(item.recurrence, [day], oldest)
    return replace(item, recurrence=rest, version=item.version + 1)


def runs_around(recurrence: Recurrence, time_s: float) -> bool:
    return _runs_on(recurrence, date_around(recurrence, time_s))


def _except_on(
    recurrence: Recurrence, dates: Collection[date], oldest: date = date.min
) -> Recurrence:
    kept = (day for day in {*recurrence.except_dates, *dates} if day >= oldest)
    return replace(recurrence, except_dates=tuple(sorted(kept)))


def _coming_dates(recurrence: Recurrence, days_ahead: int, now_s: float) -> list[date]:
    today = local_date(recurrence, now_s)
    return [today + timedelta(n) for n in range(-1, days_ahead + SPARE_DAYS + 2)]


def _runs_on(recurrence: Recurrence, day: date) -> bool:
    return (
        day.isoweekday() in recurrence.weekdays
        and day not in recurrence.except_dates
        and day <= (recurrence.last_date or day)
    )
