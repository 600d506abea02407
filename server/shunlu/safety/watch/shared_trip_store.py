"""The trips under watch by several processes. Each step reads its trip and writes it back.

A trip's news is written in the same transaction, so only the step that won is heard of. Memory
follows that news and the trips' clocks, and holds no points.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from shunlu.errors import NotFound, ShunluError, Unavailable
from shunlu.safety.watch.deadlines import DeadlineQueue, Timers
from shunlu.safety.watch.feed import AlertEvent, AlertFeed, events_between
from shunlu.safety.watch.records import (
    NOTICE,
    TIMERS,
    TRACE,
    WATCH,
    Trace,
    Watch,
    stored_trace,
    trace_in,
)
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip_store import Result, Start, check_room, not_watched, trip_over
from shunlu.store.following import Follower
from shunlu.store.records import Record, Store, settle
from shunlu.store.transactions import Batch, Snapshot, Transaction
from shunlu.units import DAY_S

# Few enough that the store's other writers do not notice.
_COMMITTED_AT_ONCE = 250
_decode_clocks = msgspec.msgpack.Decoder(Timers).decode


class SharedTripStore:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self.deadlines = DeadlineQueue(settings, now_s)
        # A cursor is a place in the store's feed, and so means the same to every process.
        self.feed = AlertFeed(1)
        self._follower = Follower(store, (TIMERS, NOTICE), self._apply)
        self.catch_up(now_s)

    def add(self, new: Watch, now_s: float) -> bool:
        def start(trace: Trace | None) -> Watch:
            if trace:
                raise trip_over()
            return new

        id = new.trip.id
        return _only(self.start_or_change([id], {id: start}, lambda each: each is new, now_s))

    def change(
        self, id: str, step: Callable[[Watch], Result], now_s: float, *, is_durable: bool = True
    ) -> Result:
        return _only(self.start_or_change([id], {}, step, now_s))

    def change_all(
        self,
        ids: Sequence[str],
        step: Callable[[Watch], None],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> None:
        outcomes = self.start_or_change(ids, {}, step, now_s, may_use_reserve=may_use_reserve)
        for id, outcome in zip(ids, outcomes, strict=True):
            if isinstance(outcome, NotFound):
                self.deadlines.drop(id)  # The expiry of a record is not in the feed.
            elif outcome:
                raise outcome

    def start_or_change(
        self,
        ids: Sequence[str],
        starts: Mapping[str, Start],
        step: Callable[[Watch], Result],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> list[Result | ShunluError]:
        batch = self._batch(starts, step, now_s)
        outcomes: list[Result | ShunluError] = []
        events: list[AlertEvent] = []
        try:
            for first in range(0, len(ids), _COMMITTED_AT_ONCE):
                some = ids[first : first + _COMMITTED_AT_ONCE]
                for each in batch.run(some, now_s, may_use_reserve=may_use_reserve):
                    result, trip_events = (each, ()) if isinstance(each, ShunluError) else each
                    outcomes.append(result)
                    events += trip_events
        except ShunluError as error:
            # It is not raised, since the news of the earlier commits would be lost.
            outcomes += [error] * (len(ids) - len(outcomes))
        if events:
            self.feed.count(events)
            # This process's subscribers need not wait. If it fails, the write still stands.
            with suppress(Unavailable):
                self.catch_up(now_s)
        return outcomes

    def trace(self, id: str, now_s: float) -> Trace | None:
        record = self._store.read(WATCH, [id], now_s).get(id)
        if record and record.is_live(now_s):
            return Watch.of(record).trace(self._settings, None)
        return stored_trace(self._store, id, now_s)

    def save_some(self, now_s: float) -> None:
        """Every change is durable."""

    def catch_up(self, now_s: float) -> None:
        try:
            self._follower.catch_up(now_s)
        except Unavailable:
            # Reports are being refused too.
            self.deadlines.listening_since_s = now_s
            raise

    def unsaved_count(self) -> int:
        return 0

    def _batch(
        self, starts: Mapping[str, Start], step: Callable[[Watch], Result], now_s: float
    ) -> Batch[str, tuple[Result, list[AlertEvent]]]:
        uncommitted_ids: set[str] = set()

        def prefetch(ids: Sequence[str], snapshot: Snapshot) -> None:
            def is_watched(id: str) -> bool:
                record = snapshot.records[WATCH, id]
                return bool(record and record.is_live(now_s))

            snapshot.load(WATCH, ids)
            uncommitted_ids.clear()
            if new_ids := [id for id in ids if id in starts and not is_watched(id)]:
                snapshot.load(TRACE, new_ids)
                self.catch_up(now_s)

        def decide(id: str, transaction: Transaction) -> tuple[Result, list[AlertEvent]]:
            read = transaction.get(WATCH, id)
            if read and read.is_live(now_s):
                watch = Watch.of(read)
            elif id in starts:
                watch = starts[id](trace_in(transaction.get(TRACE, id), now_s))
                check_room(self._settings, len(self.deadlines) + len(uncommitted_ids))
                uncommitted_ids.add(id)
                watch.version = read.version if read else 0
            else:
                raise not_watched()
            before = watch.trip.all_alerts
            result = step(watch)
            events = events_between(before, watch.trip.all_alerts)
            # Whoever writes a trip's other records writes WATCH too, so that one guards them all.
            for record in self._records(read, watch, events, now_s):
                transaction.put(record)
            return result, events

        return Batch(self._store, decide, prefetch)

    def _records(
        self, read: Record | None, watch: Watch, events: Sequence[AlertEvent], now_s: float
    ) -> list[Record]:
        changes = watch.next_changes(self._settings, now_s)
        records = [record for change in changes if (record := settle(None, change, now_s))]
        if read and read.is_live(now_s) and records[0].payload == read.payload:
            return []
        until_s = now_s + DAY_S
        for i, event in enumerate(events):
            id, payload = f"{watch.version} {i} {watch.trip.id}", msgspec.msgpack.encode(event)
            records.append(Record(NOTICE, id, watch.version, payload, until_s, until_s))
        return records

    def _apply(self, record: Record, now_s: float) -> None:
        payload = record.payload if record.is_live(now_s) else None
        if record.kind == NOTICE:
            if payload:
                self.feed.put(record.sequence, msgspec.msgpack.decode(payload, type=AlertEvent))
        elif payload:
            self.deadlines.put(record.id, _decode_clocks(payload))
        else:
            self.deadlines.drop(record.id)


def _only(outcomes: Sequence[Result | ShunluError]) -> Result:
    (outcome,) = outcomes
    if isinstance(outcome, ShunluError):
        raise outcome
    return outcome
