"""Values in the store, of which the one with the latest time counts."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.store.following import live_records
from shunlu.store.records import Change, Receipt, Record, Store, decoded, write_each

_CLOCK_SLACK_S = 3600

Value = TypeVar("Value")


def version_at(time_s: float) -> int:
    return round(time_s * 1e6)


def dated_record(kind: str, id: str, value: object, time_s: float, expires_s: float) -> Record:
    return Record(kind, id, version_at(time_s), msgspec.msgpack.encode(value), expires_s, expires_s)


def check_not_ahead(time_s: float, now_s: float) -> None:
    """It would keep every correction out until then."""
    if time_s > now_s + _CLOCK_SLACK_S:
        raise InvalidInput("BAD_TIME", "is in the future.", "time")


def write_sound(
    store: Store,
    values: Sequence[Value | ShunluError],
    change_of: Callable[[Value], Change],
    now_s: float,
) -> list[Receipt | ShunluError]:
    changes = [v if isinstance(v, ShunluError) else attempt(change_of, v) for v in values]
    sound = [change for change in changes if not isinstance(change, ShunluError)]
    receipts = iter(write_each(store, sound, now_s) if sound else [])
    return [change if isinstance(change, ShunluError) else next(receipts) for change in changes]


def stored_values(store: Store, kind: str, of: type[Value], now_s: float) -> list[Value]:
    decode = msgspec.msgpack.Decoder(of).decode
    return [decoded(record, decode) for record in live_records(store, kind, now_s)]
