"""Tells which of a map's dated and seasonal bans are in force."""

import reprlib
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

# The library's stubs leave out its exceptions.
from opening_hours import OpeningHours, ParserError, State  # type: ignore[attr-defined]

from shunlu.zones import quarter_hour_s

_CACHED_PERIODS = 4096
_LAST_SECOND = time(23, 59, 59)


class DatedBans:
    """Holds schedules in OpenStreetMap's opening_hours syntax, such as `Nov 1-Apr 30`.

    A ban that is in force at any time of a date counts for the whole of that date.
    """

    def __init__(self, schedules: Sequence[str], zone: ZoneInfo) -> None:
        self._schedules = [parse_schedule(text) for text in schedules]
        self._zone = zone
        self._on_dates = lru_cache(_CACHED_PERIODS)(self._evaluate)
        # This cache saves each search the conversion of its two times to local dates.
        self._in_quarters = lru_cache(_CACHED_PERIODS)(self._in_period)

    def in_force(self, from_s: float, until_s: float) -> frozenset[int]:
        """Returns the numbers of the schedules in force on any local date that the period meets."""
        if not self._schedules:
            return frozenset()
        return self._in_quarters(quarter_hour_s(from_s), quarter_hour_s(until_s))

    def _in_period(self, from_s: float, until_s: float) -> frozenset[int]:
        return self._on_dates(self._local_date(from_s), self._local_date(until_s))

    def _local_date(self, time_s: float) -> date:
        try:
            return datetime.fromtimestamp(time_s, self._zone).date()
        except (OverflowError, ValueError, OSError):
            # East of Greenwich, the last hours of 9999 lie in the year 10000.
            return date.max if time_s > 0 else date.min

    def _evaluate(self, first: date, last: date) -> frozenset[int]:
        # Sorted, since a clock that goes back may cross midnight.
        first, last = sorted((first, last))
        return frozenset(
            number
            for number, schedule in enumerate(self._schedules)
            if applies_between(schedule, first, last)
        )


def parse_schedule(text: str) -> OpeningHours:
    try:
        return OpeningHours(text, auto_country=False, auto_timezone=False)
    except ParserError as error:
        raise ValueError(f"{reprlib.repr(text)} is not a schedule") from error


def applies_between(schedule: OpeningHours, first: date, last: date) -> bool:
    """Tells whether the schedule applies at any time from the first date to the last, inclusive."""
    period = datetime.combine(first, time.min), datetime.combine(last, _LAST_SECOND)
    return any(state != State.CLOSED for _, _, state, _ in schedule.intervals(*period))
