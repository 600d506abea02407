"""Encodes orders and trips as records of the store, and decodes them."""

import math

from msgspec.structs import replace

from shunlu.errors import NotFound
from shunlu.matching.items import Ending, Fix, Item, Order, Progress, Trip
from shunlu.store.collection import Collection
from shunlu.store.records import REMOVAL_MEMORY_S, Record
from shunlu.units import DAY_S

ORDERS, TRIPS = Collection(Order.KIND, Order), Collection(Trip.KIND, Trip)
# The number is the version of the payload.
FIXES, ENDINGS = Collection("trip.fix.1", Fix), Collection("trip.ending.1", Ending)
# A regular route may never end, but the memory of its removal must.
_ENDLESS_MEMORY_S = 30 * DAY_S


def to_record(item: Item, expires_s: float, now_s: float, *, wins_ties: bool = False) -> Record:
    remembered_s = expires_s if math.isfinite(expires_s) else now_s + _ENDLESS_MEMORY_S
    payload = ORDERS.encode(item) if isinstance(item, Order) else TRIPS.encode(item)
    return Record(item.KIND, item.id, item.version, payload, expires_s, remembered_s, wins_ties)


def item_of(record: Record) -> Item:
    return (ORDERS if record.kind == Order.KIND else TRIPS).decode(record)


def not_stored(kind: str, id: str) -> NotFound:
    return NotFound("NOT_FOUND", f"no {kind} {id!r} is stored. It may have expired.", f"{kind}_id")


def fix_id(trip: Trip) -> str:
    return f"{trip.journey} {trip.id}"


def fix_record(trip: Trip, expires_s: float) -> Record:
    """Encodes the trip's fix. The version is the fix's time, so the store ignores an older one."""
    fix = Fix.of(trip)
    return Record(
        FIXES.kind, fix_id(trip), round(fix.time_s * 1e6), FIXES.encode(fix), expires_s, 0
    )


def with_fix(trip: Trip, fix: Fix | None) -> Trip:
    """Returns the trip with that fix, or unchanged if the trip's own fix is no older."""
    progress = trip.progress
    if fix is None or (progress and progress.time_s >= fix.time_s):
        return trip
    served = progress.served if progress else ()
    return replace(trip, progress=Progress(fix.place, fix.time_s, served, fix.track))


def ending_record(trip_id: str, version: int, ending: Ending, now_s: float) -> Record:
    expires_s = now_s + REMOVAL_MEMORY_S
    return Record(ENDINGS.kind, trip_id, version, ENDINGS.encode(ending), expires_s, 0)
