"""Delivery events in the store, from which a restart rebuilds the real-time features."""

from collections.abc import Sequence

import msgspec

from shunlu.errors import Exhausted, InvalidInput, Unavailable, attempt
from shunlu.eta.activity import DUTIES, DUTY_MINUTES, MEMORY_S, Activity, Event
from shunlu.eta.stages import MOMENTS, PLACED
from shunlu.limits import MAX_ID_BYTES, check_at_most, check_id
from shunlu.store.records import Record, Store

KIND = "delivery_event"
FORMAT_VERSION = 1
MAX_AHEAD_S = 300
_PAGE = 5000


class EventLog:
    def __init__(self, store: Store, max_tracked: int, now_s: float) -> None:
        self._store = store
        self._max_tracked = max_tracked
        self.activity = Activity()
        records: list[Record] = []
        while page := store.page(KIND, records[-1].id if records else "", _PAGE, now_s):
            records += page
        self.activity.apply(map(_event, sorted(records, key=lambda record: record.sequence)))

    def record(
        self, sent: Sequence[Event | InvalidInput], now_s: float
    ) -> list[bool | InvalidInput]:
        """Whether each is news. Only what is durable joins the features."""
        fresh: dict[str, Event] = {}

        def admit(event: Event) -> bool:
            event = _checked(event, now_s)
            if _id(event) in fresh or self.activity.knows(event) or _expiry_s(event) < now_s:
                return False
            fresh[_id(event)] = event
            return True

        outcomes = [attempt(admit, each) if isinstance(each, Event) else each for each in sent]
        if fresh:
            if len(self.activity) >= self._max_tracked:
                message = (
                    f"{self._max_tracked:,} orders and couriers are tracked (eta.max_tracked)."
                )
                raise Exhausted("TOO_MANY_TRACKED", message)
            self._store.write([_record(id, event) for id, event in fresh.items()], now_s)
            self.activity.apply(fresh.values())
        return outcomes


def _checked(event: Event, now_s: float) -> Event:
    required = ["courier_id"] if event.kind in DUTIES else ["order_id"]
    for name in required + ["merchant_id"] * (event.kind == MOMENTS[PLACED]):
        check_id(getattr(event, name), name)
    for name in ("order_id", "courier_id", "merchant_id", "city_id"):
        check_at_most(len(getattr(event, name).encode()), MAX_ID_BYTES, "bytes", name)
    if (ahead_s := event.time_s - now_s) > MAX_AHEAD_S:
        message = f"is {ahead_s:,.0f} s in the future. Is it a local time, sent as UTC?"
        raise InvalidInput("BAD_TIME", message, "time")
    return msgspec.structs.replace(event, time_s=now_s) if ahead_s > 0 else event


def _id(event: Event) -> str:
    if event.kind in DUTIES:
        return f"{event.kind} {event.time_s} {event.courier_id}"
    return f"{event.kind} {event.order_id}"


def _expiry_s(event: Event) -> float:
    return event.time_s + (60 * (DUTY_MINUTES + 2) if event.kind in DUTIES else MEMORY_S)


def _record(id: str, event: Event) -> Record:
    payload = bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(event)
    return Record(KIND, id, 0, payload, _expiry_s(event), _expiry_s(event))


def _event(record: Record) -> Event:
    assert record.payload
    if record.payload[0] > FORMAT_VERSION:
        raise Unavailable("STORE_FAILED", "the store's delivery events need a newer shunlu.")
    return msgspec.msgpack.decode(record.payload[1:], type=Event)
