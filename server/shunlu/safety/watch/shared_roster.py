"""The trips under watch by several processes. Each step reads its trip and writes it back.

A trip's news is written in the same transaction, so only the step that won is heard of. Memory
follows that news and the trips' clocks, and holds no points.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from shunlu.errors import NotFound, Unavailable
from shunlu.safety.watch.feed import Feed, Notice, notices_between
from shunlu.safety.watch.records import CLOCKS, NOTICE, TRACE, WATCH, Trace, Watched, stored_trace
from shunlu.safety.watch.roster import Result, check_may_start, not_watched
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.timetable import Clocks, Timetable
from shunlu.store.following import Follower, until_unchanged
from shunlu.store.records import Change, Record, Store
from shunlu.units import DAY_S

_CHANGED_AT_ONCE = 50
_decode_clocks = msgspec.msgpack.Decoder(Clocks).decode


class _Draft(msgspec.Struct, frozen=True):
    read: Record | None
    watched: Watched
    notices: Sequence[Notice] = ()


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
        id = new.trip.id

        def attempt() -> bool | None:
            read = self._store.read(WATCH, [id], now_s).get(id)
            if read and read.is_live(now_s):
                return False
            is_over = stored_trace(self._store, id, now_s) is not None
            check_may_start(self._settings, len(self.timetable), is_over=is_over)
            new.version = read.version if read else 0
            return self._commit([_Draft(read, new)], now_s) or None

        self.catch_up(now_s)
        return until_unchanged(attempt)

    def change(
        self, id: str, step: Callable[[Watched], Result], now_s: float, *, is_durable: bool = True
    ) -> Result:
        def attempt() -> tuple[Result] | None:
            if not (records := self._live([id], now_s)):
                raise not_watched()
            draft, result = _drafted(records[0], step)
            return (result,) if self._commit([draft], now_s) else None

        return until_unchanged(attempt)[0]

    def change_all(self, ids: Sequence[str], step: Callable[[Watched], None], now_s: float) -> None:
        for first in range(0, len(ids), _CHANGED_AT_ONCE):
            some = ids[first : first + _CHANGED_AT_ONCE]
            records = self._live(some, now_s)
            # The expiry of a record is not in the feed.
            for id in {*some} - {record.id for record in records}:
                self.timetable.drop(id)
            if not self._commit([_drafted(record, step)[0] for record in records], now_s):
                for record in records:
                    with suppress(NotFound):
                        self.change(record.id, step, now_s)

    def trace(self, id: str, now_s: float) -> Trace | None:
        if records := self._live([id], now_s):
            return Watched.of(records[0]).trace(self._settings, None)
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

    def _live(self, ids: Sequence[str], now_s: float) -> list[Record]:
        return [x for x in self._store.read(WATCH, ids, now_s).values() if x.is_live(now_s)]

    def _commit(self, drafts: Sequence[_Draft], now_s: float) -> bool:
        """False if another writer has changed one of the trips."""
        changes = [change for draft in drafts for change in self._changes(draft, now_s)]
        if not changes:
            return True
        read = {(WATCH, draft.watched.trip.id): draft.read for draft in drafts}
        for kind in (CLOCKS, TRACE):
            if ids := [change.id for change in changes if change.kind == kind]:
                read |= {(kind, id): x for id, x in self._store.read(kind, ids, now_s).items()}
        if not self._store.write_if_unchanged(
            [(read.get((x.kind, x.id)), x) for x in changes], now_s
        ):
            return False
        if notices := [notice for draft in drafts for notice in draft.notices]:
            self.feed.count(notices)
            # This process's subscribers need not wait. If it fails, the write still stands.
            with suppress(Unavailable):
                self.catch_up(now_s)
        return True

    def _changes(self, draft: _Draft, now_s: float) -> list[Change]:
        watched, until_s = draft.watched, now_s + DAY_S
        changes = watched.next_changes(self._settings, now_s)
        if (
            draft.read
            and isinstance(new := changes[0], Record)
            and new.payload == draft.read.payload
        ):
            return []
        for i, notice in enumerate(draft.notices):
            id, payload = f"{watched.version} {i} {watched.trip.id}", msgspec.msgpack.encode(notice)
            changes.append(Record(NOTICE, id, watched.version, payload, until_s, until_s))
        return changes

    def _apply(self, record: Record, now_s: float) -> None:
        payload = record.payload if record.is_live(now_s) else None
        if record.kind == NOTICE:
            if payload:
                self.feed.put(record.sequence, msgspec.msgpack.decode(payload, type=Notice))
        elif payload:
            self.timetable.put(record.id, _decode_clocks(payload))
        else:
            self.timetable.drop(record.id)


def _drafted(read: Record, step: Callable[[Watched], Result]) -> tuple[_Draft, Result]:
    watched = Watched.of(read)
    before = watched.trip.alerts
    result = step(watched)
    return _Draft(read, watched, notices_between(before, watched.trip.alerts)), result
