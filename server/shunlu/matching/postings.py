"""Postings and expiries as events, so that what was never shown still counts."""

from typing import Any

from shunlu.events.event import Event, Kind
from shunlu.matching.items import Item, Order
from shunlu.matching.placing import Placed
from shunlu.store.records import Record

# From the last moment of a pickup to the end of all but the longest rides.
_RIDE_S = 2 * 3600


def posted(item: Item, placed: Placed[Any], now_s: float) -> Event:
    person = item.rider if isinstance(item, Order) else item.driver
    due_s = placed.expires_s + _RIDE_S
    return Event(
        Kind.POSTED,
        now_s,
        item.id,
        item.KIND,
        "",
        person.id,
        placed.cells[0],
        starts_s=placed.starts_s,
        due_s=due_s,
    )


def expired(record: Record) -> Event:
    return Event(Kind.EXPIRED, record.expires_s, record.id, record.kind)
