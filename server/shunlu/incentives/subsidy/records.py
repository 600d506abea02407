"""How subsidies keep their state in the store."""

from typing import TypeVar

import msgspec

from shunlu.store.records import Record, decoded

MAX_CAMPAIGN_DAYS = 92
# Whatever is known of a campaign must outlast it.
KEPT_S = (MAX_CAMPAIGN_DAYS + 8) * 86_400

Value = TypeVar("Value")


def kind_of(what: str) -> str:
    """The kind carries the version of the payload's format."""
    return f"subsidy_{what}_1"


def record_of(kind: str, id: str, value: object, from_s: float) -> Record:
    until_s = from_s + KEPT_S
    return Record(kind, id, 0, msgspec.msgpack.encode(value), until_s, until_s)


def value_in(record: Record, kind: type[Value]) -> Value:
    return decoded(record, lambda payload: msgspec.msgpack.decode(payload, type=kind))
