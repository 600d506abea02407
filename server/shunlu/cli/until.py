"""Reads `--until`, a time to come as people type it."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from shunlu.errors import InvalidInput
from shunlu.live_traffic.checks import MAX_EXPIRY_DAYS
from shunlu.tables.times import DateOrder, parse_time
from shunlu.units import DAY_S

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)"
_DURATION = re.compile(rf"(?:in\s+|\+)?(?:{_AMOUNT}\s*)+")
_CLOCK = re.compile(
    r"(?:(today|tomorrow)\s+(?:at\s+)?)?(\d\d?(?:[:.]\d\d(?![-/.]).*|\s*[ap]\.?m.*))"
)


def until_s(text: str, zone: ZoneInfo, date_order: DateOrder | None, now_s: float) -> float:
    """Takes a duration, a time of day, which means the next such, or any time that a table may."""
    typed = text.strip().lower()
    if _DURATION.fullmatch(typed):
        duration_s = sum(float(n) * _UNITS_S[unit[0]] for n, unit in re.findall(_AMOUNT, typed))
        if duration_s > MAX_EXPIRY_DAYS * DAY_S:
            raise InvalidInput("TOO_LARGE", f"is more than {MAX_EXPIRY_DAYS} days.", "--until")
        return now_s + duration_s
    try:
        if not (clock := _CLOCK.fullmatch(typed)):
            return parse_time(text.strip(), zone, date_order)

        def in_days(days: int) -> float:
            day = datetime.fromtimestamp(now_s, zone).date() + timedelta(days)
            return parse_time(f"{day} {clock[2]}", zone, None)

        if clock[1]:
            return in_days(1 if clock[1] == "tomorrow" else 0)
        return in_days(0) if in_days(0) > now_s else in_days(1)
    except ValueError as error:
        message = f"{text!r} {error}. A time of day such as 18:00, or 90m from now, works too."
        raise InvalidInput("BAD_TIME", message, "--until") from None
