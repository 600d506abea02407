"""Orders and trips as records of the store."""

import math

import msgspec

from shunlu.matching.items import Item, Order, Trip
from shunlu.store.records import Record
from shunlu.units import DAY_S

# A regular route may never end, but the memory of its removal must.
_ENDLESS_MEMORY_S = 30 * DAY_S

_ENCODER = msgspec.msgpack.Encoder()
_ORDERS = msgspec.msgpack.Decoder(Order)
_TRIPS = msgspec.msgpack.Decoder(Trip)


def to_record(item: Item, expires_s: float, now_s: float, *, wins_ties: bool = False) -> Record:
    remembered_s = expires_s if math.isfinite(expires_s) else now_s + _ENDLESS_MEMORY_S
    payload = _ENCODER.encode(item)
    return Record(item.KIND, item.id, item.version, payload, expires_s, remembered_s, wins_ties)


def order_of(record: Record) -> Order:
    assert record.payload is not None
    return _ORDERS.decode(record.payload)


def trip_of(record: Record) -> Trip:
    assert record.payload is not None
    return _TRIPS.decode(record.payload)


def item_of(record: Record) -> Item:
    return order_of(record) if record.kind == Order.KIND else trip_of(record)
