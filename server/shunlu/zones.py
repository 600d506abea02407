"""Time zones from the tzdata package. `ZoneInfo(name)` would prefer the host's, of any age."""

import reprlib
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from shunlu.errors import InvalidInput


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
def _names() -> frozenset[str]:
    return frozenset((files("tzdata") / "zones").read_text(encoding="utf-8").split())


@cache
def _read(name: str) -> ZoneInfo:
    with (files("tzdata") / "zoneinfo" / name).open("rb") as file:
        return _PackagedZone.from_file(file, key=name)
