"""Builds the events of postings and outcomes, and the request ids that join them to searches."""

import random
from typing import Any

from shunlu.events.event import Event, Kind
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.snapped import Snapped
from shunlu.store.records import Record

# All but the longest rides end this long after their pickup window.
_RIDE_S = 2 * 3600
_DIGITS = {Order.KIND: "0", Trip.KIND: "1"}
# The system seeds it once. A system call for each id would let another thread take the GIL.
_RANDOM = random.Random()


def new_request_id(kind: str) -> str:
    """Makes an id whose first digit tells any process whether orders or trips were listed."""
    return f"{_DIGITS[kind]}{_RANDOM.getrandbits(124):031x}"


def listed_kind(request_id: str) -> str:
    return Trip.KIND if request_id.startswith(_DIGITS[Trip.KIND]) else Order.KIND


def posted(item: Item, snapped: Snapped[Any], now_s: float) -> Event:
    person = item.rider if isinstance(item, Order) else item.driver
    due_s = snapped.expires_s + _RIDE_S
    return Event(
        Kind.POSTED,
        now_s,
        item.id,
        topic=item.KIND,
        user_id=person.id,
        cell=snapped.cells[0],
        starts_s=snapped.starts_s,
        due_s=due_s,
    )


def outcome_of(rider: Order, kind: Kind, time_s: float) -> list[Event]:
    """Returns the outcome's event, or nothing if the booking did not name its search."""
    if not rider.listed_by:
        return []
    return [Event(kind, time_s, rider.listed_by.item_id, request_id=rider.listed_by.request_id)]


def expired(record: Record) -> Event:
    return Event(Kind.EXPIRED, record.expires_s, record.id, record.kind)
