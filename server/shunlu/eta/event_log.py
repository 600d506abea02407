"""Stores delivery events, from which every process builds its real-time features."""

from collections.abc import Sequence

import msgspec

from shunlu.errors import Exhausted, InvalidInput, ShunluError, Unavailable, attempt, map_valid
from shunlu.eta.realtime import DUTIES, DUTY_MINUTES, MEMORY_S, DeliveryEvent, RealTimeFeatures
from shunlu.eta.stages import MILESTONES, PLACED
from shunlu.limits import MAX_ID_BYTES, check_at_most, check_id
from shunlu.store.change_feed import Follower
from shunlu.store.collection import Collection
from shunlu.store.records import Record, Store
from shunlu.store.transactions import Batch, Snapshot, Transaction

KIND = "delivery_event"
FORMAT_VERSION = 1
MAX_AHEAD_S = 300
_EVENTS = Collection(KIND, DeliveryEvent, prefix=bytes([FORMAT_VERSION]))


class EventLog:
    def __init__(self, store: Store, max_tracked: int, now_s: float) -> None:
        self._store = store
        self._max_tracked = max_tracked
        self.features = RealTimeFeatures()
        self._unapplied: list[DeliveryEvent] = []
        self._follower = Follower(store, [KIND], self._enqueue)
        self.catch_up(now_s)

    def catch_up(self, now_s: float) -> None:
        with self._follower.lock:
            self._follower.catch_up(now_s)
            if self._unapplied:
                # A batch is several times as fast as its events one by one.
                self.features.apply(self._unapplied)
                self._unapplied.clear()

    def record(self, sent: Sequence[DeliveryEvent], now_s: float) -> list[bool | ShunluError]:
        """Returns whether each event is new. An event joins the features only once it is stored."""
        events = [attempt(_checked, event, now_s) for event in sent]
        return map_valid(events, lambda valid: self._write(valid, now_s))

    def _write(self, events: list[DeliveryEvent], now_s: float) -> list[bool | ShunluError]:
        """A record is never replaced, so every process aggregates the same events."""
        fresh: dict[str, DeliveryEvent] = {}
        for event in events:
            if _expiry_s(event) >= now_s:
                fresh.setdefault(_id(event), event)

        def prefetch(ids: Sequence[str], snapshot: Snapshot) -> None:
            snapshot.load(KIND, ids)
            if len(self.features) >= self._max_tracked and not all(snapshot.records.values()):
                message = f"{self._max_tracked:,} orders and couriers are tracked"
                raise Exhausted("TOO_MANY_TRACKED", f"{message} (eta.max_tracked).")

        def decide(id: str, transaction: Transaction) -> bool:
            if is_new := transaction.get(KIND, id) is None:
                transaction.put(_EVENTS.record(id, fresh[id], _expiry_s(fresh[id])))
            return is_new

        unknown = [id for id, event in fresh.items() if not self.features.is_redundant(event)]
        written = Batch(self._store, decide, prefetch).run(unknown, now_s)
        outcomes = dict(zip(unknown, written, strict=True))
        self.catch_up(now_s)
        results = []
        for id in map(_id, events):
            results.append(outcome := outcomes.get(id, False))
            if outcome is True:
                outcomes[id] = False  # Its repeats in this batch are not new.
        return results

    def _enqueue(self, record: Record, now_s: float) -> None:
        if not record.is_live(now_s):
            return
        if record.payload and record.payload[0] > FORMAT_VERSION:
            message = f"the stored {KIND} {record.id!r} is damaged, or needs a newer shunlu."
            raise Unavailable("STORE_FAILED", message)
        self._unapplied.append(_EVENTS.decode(record))


def _checked(event: DeliveryEvent, now_s: float) -> DeliveryEvent:
    owner = "courier_id" if event.kind in DUTIES else "order_id"
    check_id(getattr(event, owner), owner)
    if event.kind == MILESTONES[PLACED]:
        check_id(event.merchant_id, "merchant_id")
    for name in ("order_id", "courier_id", "merchant_id", "city_id"):
        check_at_most(len(getattr(event, name).encode()), MAX_ID_BYTES, "bytes", name)
    if (ahead_s := event.time_s - now_s) > MAX_AHEAD_S:
        message = f"is {ahead_s:,.0f} s in the future. Is it a local time, sent as UTC?"
        raise InvalidInput("BAD_TIME", message, "time")
    return msgspec.structs.replace(event, time_s=now_s) if ahead_s > 0 else event


def _id(event: DeliveryEvent) -> str:
    if event.kind in DUTIES:
        return f"{event.kind} {event.time_s} {event.courier_id}"
    return f"{event.kind} {event.order_id}"


def _expiry_s(event: DeliveryEvent) -> float:
    return event.time_s + (60 * (DUTY_MINUTES + 2) if event.kind in DUTIES else MEMORY_S)
