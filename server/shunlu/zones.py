import reprlib
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shunlu.errors import InvalidInput


def time_zone(name: str, field: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InvalidInput(
            "BAD_TIMEZONE",
            f"{reprlib.repr(name)} is not a time zone. Give an IANA name, such as Europe/Berlin.",
            field,
        ) from error
