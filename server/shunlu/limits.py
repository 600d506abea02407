"""Limits that every service holds its callers to."""

from shunlu.errors import InvalidInput

MAX_ID_BYTES = 128
MAX_BATCH = 10_000


def check_id(id: str, field: str, max_bytes: int = MAX_ID_BYTES) -> None:
    if not id or id.isspace():
        raise InvalidInput("MISSING_ID", "is empty.", field)
    check_at_most(len(id.encode()), max_bytes, "bytes", field)


def check_at_most(count: float, limit: float, unit: str, field: str) -> None:
    if count > limit:
        raise InvalidInput("TOO_LARGE", f"has {count:,.0f} {unit}; the limit is {limit:,}.", field)
