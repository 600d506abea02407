"""The trips under watch by several processes. Each step reads its trip and writes it back.

A trip's news is written in the same transaction, so only the step that won is heard of. Memory
follows that news and the trips' clocks, and holds no points.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from shunlu.errors import NotFound, ShunluError, Unavailable
from shunlu.safety.watch.feed import Feed, Notice, notices_between
from shunlu.safety.watch.records import (
    CLOCKS,
    NOTICE,
    TRACE,
    WATCH,
    Trace,
    Watched,
    stored_trace,
    trace_in,
)
from shunlu.safety.watch.roster import Result, Start, check_room, not_watched, trip_over
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.timetable import Clocks, Timetable
from shunlu.store.following import Follower
from shunlu.store.records import Record, Store, settle
from shunlu.store.transactions import Batch, Snapshot, Transaction
from shunlu.units import DAY_S

# Few enough that the store's other writers do not notice.
_COMMITTED_AT_ONCE = 250
_decode_clocks = msgspec.msgpack.Decoder(Clocks).decode


class SharedRoster:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self.timetable = Timetable(settings, now_s)
        # A cursor is a place in the store's feed, and so means the same to every process.
        self.feed = Feed(1)
        self._follower = Follower(store, (CLOCKS, NOTICE), self._apply)
        self.catch_up(now_s)

    def add(self, new: Watched, now_s: float) -> bool:
        def start(trace: Trace | None) -> Watched:
            if trace:
                raise trip_over()
            return new

        id = new.trip.id
        return _only(self.start_or_change([id], {id: start}, lambda each: each is new, now_s))

    def change(
        self, id: str, step: Callable[[Watched], Result], now_s: float, *, is_durable: bool = True
    ) -> Result:
        return _only(self.start_or_change([id], {}, step, now_s))

    def change_all(
        self,
        ids: Sequence[str],
        step: Callable[[Watched], None],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> None:
        outcomes = self.start_or_change(ids, {}, step, now_s, may_use_reserve=may_use_reserve)
        for id, outcome in zip(ids, outcomes, strict=True):
            if isinstance(outcome, NotFound):
                self.timetable.drop(id)  # The expiry of a record is not in the feed.
            elif outcome:
                raise outcome

    def start_or_change(
        self,
        ids: Sequence[str],
        starts: Mapping[str, Start],
        step: Callable[[Watched], Result],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> list[Result | ShunluError]:
        batch = self._batch(starts, step, now_s)
        outcomes: list[Result | ShunluError] = []
        notices: list[Notice] = []
        try:
            for first in range(0, len(ids), _COMMITTED_AT_ONCE):
                some = ids[first : first + _COMMITTED_AT_ONCE]
                for each in batch.run(some, now_s, may_use_reserve=may_use_reserve):
                    result, its_notices = (each, ()) if isinstance(each, ShunluError) else each
                    outcomes.append(result)
                    notices += its_notices
        except ShunluError as error:
            # It is not raised, since the news of the earlier commits would be lost.
            outcomes += [error] * (len(ids) - len(outcomes))
        if notices:
            self.feed.count(notices)
            # This process's subscribers need not wait. If it fails, the write still stands.
            with suppress(Unavailable):
                self.catch_up(now_s)
        return outcomes

    def trace(self, id: str, now_s: float) -> Trace | None:
        record = self._store.read(WATCH, [id], now_s).get(id)
        if record and record.is_live(now_s):
            return Watched.of(record).trace(self._settings, None)
        return stored_trace(self._store, id, now_s)

    def save_some(self, now_s: float) -> None:
        """Every change is durable."""

    def catch_up(self, now_s: float) -> None:
        try:
            self._follower.catch_up(now_s)
        except Unavailable:
            # Reports are being refused too.
            self.timetable.listening_since_s = now_s
            raise

    def unsaved_count(self) -> int:
        return 0

    def _batch(
        self, starts: Mapping[str, Start], step: Callable[[Watched], Result], now_s: float
    ) -> Batch[str, tuple[Result, list[Notice]]]:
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

        def decide(id: str, transaction: Transaction) -> tuple[Result, list[Notice]]:
            read = transaction.get(WATCH, id)
            if read and read.is_live(now_s):
                watched = Watched.of(read)
            elif id in starts:
                watched = starts[id](trace_in(transaction.get(TRACE, id), now_s))
                check_room(self._settings, len(self.timetable) + len(uncommitted_ids))
                uncommitted_ids.add(id)
                watched.version = read.version if read else 0
            else:
                raise not_watched()
            before = watched.trip.all_alerts
            result = step(watched)
            notices = notices_between(before, watched.trip.all_alerts)
            # Whoever writes a trip's other records writes WATCH too, so that one guards them all.
            for record in self._records(read, watched, notices, now_s):
                transaction.put(record)
            return result, notices

        return Batch(self._store, decide, prefetch)

    def _records(
        self, read: Record | None, watched: Watched, notices: Sequence[Notice], now_s: float
    ) -> list[Record]:
        changes = watched.next_changes(self._settings, now_s)
        records = [record for change in changes if (record := settle(None, change, now_s))]
        if read and read.is_live(now_s) and records[0].payload == read.payload:
            return []
        until_s = now_s + DAY_S
        for i, notice in enumerate(notices):
            id, payload = f"{watched.version} {i} {watched.trip.id}", msgspec.msgpack.encode(notice)
            records.append(Record(NOTICE, id, watched.version, payload, until_s, until_s))
        return records

    def _apply(self, record: Record, now_s: float) -> None:
        payload = record.payload if record.is_live(now_s) else None
        if record.kind == NOTICE:
            if payload:
                self.feed.put(record.sequence, msgspec.msgpack.decode(payload, type=Notice))
        elif payload:
            self.timetable.put(record.id, _decode_clocks(payload))
        else:
            self.timetable.drop(record.id)


def _only(outcomes: Sequence[Result | ShunluError]) -> Result:
    (outcome,) = outcomes
    if isinstance(outcome, ShunluError):
        raise outcome
    return outcome
