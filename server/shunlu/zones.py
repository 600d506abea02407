"""Time zones from the tzdata package. `ZoneInfo(name)` would prefer the host's, of any age."""

import math
import reprlib
from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from itertools import pairwise
from zoneinfo import ZoneInfo

from shunlu.errors import InvalidInput
from shunlu.units import DAY_S

# No zone has changed its clocks twice within this time.
_SHORTEST_OFFSET_S = 3 * DAY_S


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[object, ...]:
        # A zone that was read from a file cannot be pickled otherwise.
        return time_zone, (self.key,)


def time_zone(name: str, field: str = "timezone") -> ZoneInfo:
    if name not in _names():
        raise InvalidInput(
            "BAD_TIMEZONE",
            f"{reprlib.repr(name)} is not a time zone. Give an IANA name, such as Europe/Berlin.",
            field,
        )
    return _read(name)


@cache
def utc_offsets(zone: ZoneInfo, from_s: int, until_s: int) -> tuple[tuple[int, int], ...]:
    """Returns each time from which the zone has a new UTC offset, and that offset in seconds."""

    def offset(time_s: int) -> timedelta:
        return datetime.fromtimestamp(time_s, zone).utcoffset() or timedelta()

    def change_s(start_s: int, end_s: int) -> int:
        before = offset(start_s)
        return start_s + bisect_left(range(start_s, end_s), True, key=lambda s: offset(s) != before)

    # ZoneInfo does not list its transitions.
    times_s = [*range(from_s, until_s - 1, _SHORTEST_OFFSET_S), until_s - 1]
    samples = pairwise((time_s, offset(time_s)) for time_s in times_s)
    changes_s = [change_s(a_s, b_s) for (a_s, a), (b_s, b) in samples if a != b]
    return tuple((time_s, int(offset(time_s).total_seconds())) for time_s in (from_s, *changes_s))


@cache
def _names() -> frozenset[str]:
    return frozenset((files("tzdata") / "zones").read_text(encoding="utf-8").split())


@cache
def _read(name: str) -> ZoneInfo:
    with (files("tzdata") / "zoneinfo" / name).open("rb") as file:
        return _PackagedZone.from_file(file, key=name)


def quarter_hour_s(time_s: float) -> float:
    """Rounds down, to a time with the same local date and hour in every zone of today."""
    return time_s - time_s % 900 if math.isfinite(time_s) else time_s
