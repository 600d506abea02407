"""Encodes orders and trips as records of the store, and decodes them."""

import math

import msgspec
from msgspec.structs import replace

from shunlu.errors import NotFound
from shunlu.matching.items import Ending, Fix, Item, Order, Progress, Trip
from shunlu.store.records import REMOVAL_MEMORY_S, Record, decoded
from shunlu.units import DAY_S

# The number is the version of the payload.
FIX, ENDING = "trip.fix.1", "trip.ending.1"
# A regular route may never end, but the memory of its removal must.
_ENDLESS_MEMORY_S = 30 * DAY_S

_ENCODER = msgspec.msgpack.Encoder()
_ORDERS = msgspec.msgpack.Decoder(Order)
_TRIPS = msgspec.msgpack.Decoder(Trip)
_FIXES = msgspec.msgpack.Decoder(Fix)
_ENDINGS = msgspec.msgpack.Decoder(Ending)


def to_record(item: Item, expires_s: float, now_s: float, *, wins_ties: bool = False) -> Record:
    remembered_s = expires_s if math.isfinite(expires_s) else now_s + _ENDLESS_MEMORY_S
    payload = _ENCODER.encode(item)
    return Record(item.KIND, item.id, item.version, payload, expires_s, remembered_s, wins_ties)


def order_of(record: Record) -> Order:
    return decoded(record, _ORDERS.decode)


def trip_of(record: Record) -> Trip:
    return decoded(record, _TRIPS.decode)


def item_of(record: Record) -> Item:
    return order_of(record) if record.kind == Order.KIND else trip_of(record)


def not_stored(kind: str, id: str) -> NotFound:
    return NotFound("NOT_FOUND", f"no {kind} {id!r} is stored. It may have expired.", f"{kind}_id")


def fix_id(trip: Trip) -> str:
    return f"{trip.journey} {trip.id}"


def fix_record(trip: Trip, expires_s: float) -> Record:
    """Encodes the trip's fix. The version is the fix's time, so the store ignores an older one."""
    fix = Fix.of(trip)
    return Record(FIX, fix_id(trip), round(fix.time_s * 1e6), _ENCODER.encode(fix), expires_s, 0)


def fix_of(record: Record) -> Fix:
    return decoded(record, _FIXES.decode)


def with_fix(trip: Trip, fix: Fix | None) -> Trip:
    """Returns the trip with that fix, or unchanged if the trip's own fix is no older."""
    progress = trip.progress
    if fix is None or (progress and progress.time_s >= fix.time_s):
        return trip
    served = progress.served if progress else ()
    return replace(trip, progress=Progress(fix.place, fix.time_s, served, fix.track))


def ending_record(trip_id: str, version: int, ending: Ending, now_s: float) -> Record:
    return Record(ENDING, trip_id, version, _ENCODER.encode(ending), now_s + REMOVAL_MEMORY_S, 0)


def ending_of(record: Record) -> Ending:
    return decoded(record, _ENDINGS.decode)
