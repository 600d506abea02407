"""Cells as Unix seconds. A ValueError's text continues a sentence about the cell."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

DateOrder = Literal["dmy", "mdy"]

# 1990 to 2100. Other bare numbers are more likely a spreadsheet's days, or seconds from midnight.
_UNIX_FROM_S, _UNIX_UNTIL_S = 631_152_000, 4_102_444_800
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d")
_SPELLED = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,\s]+)?
    (?P<first>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)? [-/.,\s年]+
    (?P<second>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)? [-/.,\s月]+
    (?P<third>\d{4}|\d\d?)日?
    (?: (?:t|[,\s]+(?:at\s)?) (?P<hour>\d\d?)
        (?:[:.](?P<minute>\d\d) (?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?)?
        (?:\s*(?P<half>[ap])\.?m\.?)?
        (?:\s*(?P<utc>z|utc|gmt))? (?:\s*(?P<offset>[-+]\d\d(?::?\d\d)?))?
    )?""",
    re.VERBOSE,
)
_NOT_A_TIME = "is not a date and time. Write it like 2024-01-31 08:30"


class AmbiguousDate(ValueError):
    def __init__(self) -> None:
        super().__init__("could be day first or month first. Give --date-order dmy or mdy")


def settle_order(cells: Iterable[str]) -> DateOrder | None:
    """Returns the order that dates such as 31/01/2024 show, if hardly any show the other."""
    votes: Counter[DateOrder] = Counter()
    for date in filter(None, map(_YEAR_LAST.match, cells)):
        first, second = int(date[1]), int(date[2])
        votes["dmy"] += second <= 12 < first <= 31
        votes["mdy"] += first <= 12 < second <= 31
    if votes["dmy"] > 10 * votes["mdy"]:
        return "dmy"
    return "mdy" if votes["mdy"] > 10 * votes["dmy"] else None


def parse_time(cell: str, zone: ZoneInfo, order: DateOrder | None) -> float:
    if _NUMBER.fullmatch(cell):
        return _unix_seconds(float(cell.replace(",", ".")))
    time = _datetime(cell, order)
    if not 1900 <= time.year <= 2100:  # Databases write year 1 or 9999 for a time that they lack.
        raise ValueError("is not from 1900 to 2100")
    if time.tzinfo:
        return time.timestamp()
    earlier = time.replace(tzinfo=zone).timestamp()
    later = time.replace(tzinfo=zone, fold=1).timestamp()
    if earlier != later:
        fate = "repeats" if earlier < later else "skips"
        raise ValueError(f"is a time that the clock change in {zone} {fate}. Add its UTC offset")
    return earlier


def _unix_seconds(number: float) -> float:
    for seconds in (number, number / 1000):
        if _UNIX_FROM_S <= seconds < _UNIX_UNTIL_S:
            return seconds
    raise ValueError(
        "is not Unix seconds or milliseconds from 1990 to 2100. Write it like 2024-01-31 08:30"
    )


def _datetime(cell: str, order: DateOrder | None) -> datetime:
    # Python would take the 8.30 of "2024-01-31 08.30" for a fraction of a second past 8.
    if "." not in cell[:17]:
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    if not (parts := _SPELLED.fullmatch(cell.lower())):
        raise ValueError(_NOT_A_TIME)
    date = _iso_date(parts["first"], parts["second"], parts["third"], order)
    try:
        return datetime.fromisoformat(f"{date}T{_iso_clock(parts)}")
    except ValueError:
        raise ValueError("is not on the calendar or the clock") from None


def _iso_date(first: str, second: str, third: str, order: DateOrder | None) -> str:
    if first.isalpha():
        month, day, year = first, second, third
    elif len(first) == 4:
        year, month, day = first, second, third
    elif second.isalpha() or _is_day_first(int(first), int(second), order):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if month[:3] in _MONTHS:
        month = str(_MONTHS.index(month[:3]) + 1)
    if month.isalpha() or len(year) == 1:
        raise ValueError(_NOT_A_TIME)
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    return f"{year}-{month:0>2}-{day:0>2}"


def _is_day_first(first: int, second: int, order: DateOrder | None) -> bool:
    if order is None and first != second and first <= 12 and second <= 12:
        raise AmbiguousDate
    day_first = order == "dmy" if order else first > 12
    if order and (second if day_first else first) > 12:
        raise ValueError(f"is not a date in the column's order, {order}")
    return day_first


def _iso_clock(parts: re.Match[str]) -> str:
    hour = int(parts["hour"] or 0)
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    offset = parts["offset"] or ("Z" if parts["utc"] else "")
    return f"{hour:02}:{parts['minute'] or '00'}:{parts['seconds'] or '00'}{offset}"
