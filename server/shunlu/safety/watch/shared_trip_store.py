"""Keeps watched trips in a shared store, with optimistic concurrency control.

Each step reads its trip and writes it back. Its alert events are in the same transaction, so
subscribers see only the step that won. Memory holds the events and the timers, but no points.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from shunlu.errors import NotFound, ShunluError, Unavailable
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.deadlines import DeadlineQueue
from shunlu.safety.watch.feed import AlertEvent, AlertFeed, events_between
from shunlu.safety.watch.records import (
    EVENTS,
    TIMERS,
    TRACES,
    WATCHES,
    Trace,
    Watch,
    stored_trace,
    trace_in,
)
from shunlu.safety.watch.trip_store import (
    Result,
    Start,
    Step,
    check_room,
    not_watched,
    trip_over,
)
from shunlu.store.change_feed import Follower
from shunlu.store.records import Record, Store, resolve
from shunlu.store.transactions import Batch, Snapshot, Transaction
from shunlu.units import DAY_S

# A small batch does not hold up the store's other writers.
_COMMITTED_AT_ONCE = 250


class SharedTripStore:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self.deadlines = DeadlineQueue(settings, now_s)
        # A cursor is a position in the store's change feed, so every process agrees on it.
        self.feed = AlertFeed(1)
        self._follower = Follower(store, (TIMERS.kind, EVENTS.kind), self._apply)
        self.catch_up(now_s)

    def add(self, new: Watch, now_s: float) -> bool:
        def start(trace: Trace | None) -> Watch:
            if trace:
                raise trip_over()
            return new

        id = new.trip.id
        return _only(self.start_or_change([id], {id: start}, lambda each: each is new, now_s))

    def change(
        self, id: str, step: Step[Result], now_s: float, *, is_durable: bool = True
    ) -> Result:
        return _only(self.start_or_change([id], {}, step, now_s))

    def change_all(
        self, ids: Sequence[str], step: Step[None], now_s: float, *, may_use_reserve: bool = False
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
        step: Step[Result],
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
            # The error is not raised, since the results of the earlier commits would be lost.
            outcomes += [error] * (len(ids) - len(outcomes))
        if events:
            self.feed.count(events)
            # This process's subscribers need not wait. If it fails, the write still stands.
            with suppress(Unavailable):
                self.catch_up(now_s)
        return outcomes

    def trace(self, id: str, now_s: float) -> Trace | None:
        record = self._store.read(WATCHES.kind, [id], now_s).get(id)
        if record and record.is_live(now_s):
            return Watch.of(record).trace(self._settings, None)
        return stored_trace(self._store, id, now_s)

    def catch_up(self, now_s: float) -> None:
        try:
            self._follower.catch_up(now_s)
        except Unavailable:
            # Reports are being refused too, so this time must not count as a lost signal.
            self.deadlines.listening_since_s = now_s
            raise

    def save_some(self, now_s: float) -> None:
        """There is nothing to save, since every change is durable."""

    def unsaved_count(self) -> int:
        return 0

    def _batch(
        self, starts: Mapping[str, Start], step: Step[Result], now_s: float
    ) -> Batch[str, tuple[Result, list[AlertEvent]]]:
        uncommitted_ids: set[str] = set()

        def prefetch(ids: Sequence[str], snapshot: Snapshot) -> None:
            def is_watched(id: str) -> bool:
                record = snapshot.records[WATCHES.kind, id]
                return bool(record and record.is_live(now_s))

            snapshot.load(WATCHES.kind, ids)
            uncommitted_ids.clear()
            if new_ids := [id for id in ids if id in starts and not is_watched(id)]:
                snapshot.load(TRACES.kind, new_ids)
                self.catch_up(now_s)

        def decide(id: str, transaction: Transaction) -> tuple[Result, list[AlertEvent]]:
            read = transaction.get(WATCHES.kind, id)
            if read and read.is_live(now_s):
                watch = Watch.of(read)
            elif id in starts:
                watch = starts[id](trace_in(transaction.get(TRACES.kind, id), now_s))
                check_room(self._settings, len(self.deadlines) + len(uncommitted_ids))
                uncommitted_ids.add(id)
                watch.version = read.version if read else 0
            else:
                raise not_watched()
            before = watch.trip.all_alerts
            result = step(watch)
            events = events_between(before, watch.trip.all_alerts)
            # Whoever writes a trip's other records writes WATCHES too, so that one guards them all.
            for record in self._records(read, watch, events, now_s):
                transaction.put(record)
            return result, events

        return Batch(self._store, decide, prefetch)

    def _records(
        self, read: Record | None, watch: Watch, events: Sequence[AlertEvent], now_s: float
    ) -> list[Record]:
        changes = watch.next_changes(self._settings, now_s)
        records = [record for change in changes if (record := resolve(None, change, now_s))]
        if read and read.is_live(now_s) and records[0].payload == read.payload:
            return []
        for i, event in enumerate(events):
            id = f"{watch.version} {i} {watch.trip.id}"
            records.append(EVENTS.record(id, event, now_s + DAY_S, version=watch.version))
        return records

    def _apply(self, record: Record, now_s: float) -> None:
        is_live = record.payload and record.is_live(now_s)
        if record.kind == EVENTS.kind:
            if is_live:
                self.feed.put(record.sequence, EVENTS.decode(record))
        elif is_live:
            self.deadlines.put(record.id, TIMERS.decode(record))
        else:
            self.deadlines.drop(record.id)


def _only(outcomes: Sequence[Result | ShunluError]) -> Result:
    (outcome,) = outcomes
    if isinstance(outcome, ShunluError):
        raise outcome
    return outcome
