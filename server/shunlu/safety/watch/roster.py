"""The trips under watch: in memory, and saved to the store behind the calls' backs."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from shunlu.errors import Exhausted, NotFound, ShunluError, Unsupported
from shunlu.safety.stored import DAY_S, stored_values, version_at
from shunlu.safety.watch.agenda import Agenda
from shunlu.safety.watch.records import TRACE, WATCH, Saved, State, Trace
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip import Trip
from shunlu.store.records import Change, Record, Removal, Store

SAVED_A_ROUND = 1000
# Few enough that the store's other writers do not notice.
_WRITTEN_AT_ONCE = 200


class Watched(msgspec.Struct, gc=False):
    trip: Trip
    active_s: float
    """When a call last brought anything new."""
    version: int = 0
    told_ids: tuple[str, ...] = ()
    """The alerts that replies have carried."""
    is_over: bool = False
    lock: threading.Lock = msgspec.field(default_factory=threading.Lock)


class Roster:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self.trips = {
            record.id: Watched(
                saved.trip(record.id), saved.active_s, record.version, saved.told_ids
            )
            for record, saved in stored_values(store, WATCH, Saved, now_s)
        }
        self.unsaved, self.with_news = Agenda(-math.inf), Agenda(-math.inf)

    def add(self, trip: Trip, now_s: float) -> bool:
        """False if it was there already. Either way it is durable on return."""
        new, known = Watched(trip, now_s), self.trips.get(trip.id)
        if known.is_over if known else self.stored_trace(trip.id, now_s):
            raise Unsupported(
                "TRIP_OVER", "this trip is over. A new one needs a new id.", "trip_id"
            )
        if not known and len(self.trips) >= self._settings.max_trips:
            message = f"{self._settings.max_trips:,} trips are under watch, which is the limit."
            raise Exhausted("WATCH_FULL", message)
        is_new = self.trips.setdefault(trip.id, new) is new
        try:
            self.save([trip.id], now_s)
        except ShunluError:
            if is_new:
                self.trips.pop(trip.id, None)
            raise
        return is_new

    @contextmanager
    def holding(self, id: str) -> Iterator[Watched]:
        if watched := self.trips.get(id):
            with watched.lock:
                if not watched.is_over:
                    yield watched
                    return
        raise NotFound("NOT_WATCHED", "no such trip is under watch.", "trip_id")

    def save_some(self, now_s: float) -> None:
        """Those with news of an alert, and then those that have waited longest."""
        for agenda in (self.with_news, self.unsaved):
            self.save(agenda.take_due(now_s, SAVED_A_ROUND), now_s)

    def save(self, ids: Sequence[str], now_s: float) -> None:
        for first in range(0, len(ids), _WRITTEN_AT_ONCE):
            some = filter(None, map(self.trips.get, ids[first : first + _WRITTEN_AT_ONCE]))
            records = [record for each in some if (record := self._record(each, now_s))]
            try:
                self._store.write(records, now_s)
            except ShunluError:
                for id in ids[first:]:
                    self.unsaved.note(id, now_s)
                raise

    def close(self, trips: Sequence[Watched], state: State, now_s: float) -> None:
        """Their traces take their place. If the store fails, they stay under watch."""
        changes: list[Change] = []
        for watched in trips:
            with watched.lock:
                watched.is_over = True
                id, version = watched.trip.id, _next_version(watched, now_s)
                until_s = self._kept_until_s(now_s if state is State.ENDED else watched.active_s)
                changes.append(Removal(WATCH, id, version))
                if until_s > now_s:
                    trace = Trace.of(watched.trip, state, self._settings.trace_tolerance_m, until_s)
                    payload = msgspec.msgpack.encode(trace)
                    changes.append(Record(TRACE, id, version, payload, until_s, until_s))
        try:
            self._store.write(changes, now_s)
        except ShunluError:
            for watched in trips:
                watched.is_over = False
                self.unsaved.note(watched.trip.id, now_s)
            raise
        for watched in trips:
            self.trips.pop(watched.trip.id, None)

    def stored_trace(self, id: str, now_s: float) -> Trace | None:
        record = self._store.read(TRACE, [id], now_s).get(id)
        return msgspec.msgpack.decode(record.payload or b"", type=Trace) if record else None

    def _record(self, watched: Watched, now_s: float) -> Record | None:
        with watched.lock:
            if watched.is_over:
                return None
            trip, active_s = watched.trip, watched.active_s
            payload = msgspec.msgpack.encode(Saved.of(trip, watched.told_ids, active_s))
            # Longer than the watch, so that one which expires during an outage leaves its trace.
            until_s = max(active_s + self._settings.expire_after_s, self._kept_until_s(active_s))
            return Record(WATCH, trip.id, _next_version(watched, now_s), payload, until_s, until_s)

    def _kept_until_s(self, over_s: float) -> float:
        return over_s + self._settings.keep_traces_days * DAY_S


def _next_version(watched: Watched, now_s: float) -> int:
    """Whichever write reaches the store first, the later state wins."""
    watched.version = max(watched.version + 1, version_at(now_s))
    return watched.version
