"""Writes values whose version is their timestamp, so that the latest wins."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from shunlu.errors import InvalidInput, ShunluError, attempt, map_valid
from shunlu.store.records import Change, Receipt, Store, write_each

_CLOCK_SLACK_S = 3600

Value = TypeVar("Value")


def version_at(time_s: float) -> int:
    return round(time_s * 1e6)


def check_not_ahead(time_s: float, now_s: float) -> None:
    """Refuses a future time, which would block every correction until then."""
    if time_s > now_s + _CLOCK_SLACK_S:
        raise InvalidInput("BAD_TIME", "is in the future.", "time")


def write_valid(
    store: Store,
    values: Sequence[Value | ShunluError],
    change_of: Callable[[Value], Change],
    now_s: float,
) -> list[Receipt | ShunluError]:
    changes = [v if isinstance(v, ShunluError) else attempt(change_of, v) for v in values]
    return map_valid(changes, lambda valid: write_each(store, valid, now_s) if valid else [])
