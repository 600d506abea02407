"""Builds the events for postings and ride outcomes. A posting counts even if it is never shown."""

from typing import Any

from shunlu.events.event import Event, Kind
from shunlu.matching.items import Item, Order
from shunlu.matching.snapping import Snapped
from shunlu.store.records import Record

# From the last moment of a pickup to the end of all but the longest rides.
_RIDE_S = 2 * 3600


def posted(item: Item, snapped: Snapped[Any], now_s: float) -> Event:
    person = item.rider if isinstance(item, Order) else item.driver
    due_s = snapped.expires_s + _RIDE_S
    return Event(
        Kind.POSTED,
        now_s,
        item.id,
        item.KIND,
        "",
        person.id,
        snapped.cells[0],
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
