"""Trips under watch, and the traces of those that are over, as records of the store."""

import threading
from enum import StrEnum

import msgspec
import numpy as np

from shunlu.safety.conversation import Conversation
from shunlu.safety.stored import version_at
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.deadlines import Timers
from shunlu.safety.watch.earlier_rides import (
    CompressedTrack,
    EarlierRides,
    driver_points,
    rider_points,
)
from shunlu.safety.watch.plans import StopPlan
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.store.records import Change, Record, Removal, Store, decoded
from shunlu.units import DAY_S
from shunlu_kernels.trace_points import POINT
from shunlu_kernels.trace_scores import MEASURE

# The number is the version of the payload.
WATCH, TRACE = "safety.watch.1", "safety.trace.1"
# Small, since every process that shares a store reads them all.
TIMERS, NOTICE = "safety.clocks.1", "safety.notice.1"


class StoredWatch(msgspec.Struct, frozen=True, gc=False):
    """With its measures, so that a new map or model does not judge the past again."""

    plans: tuple[StopPlan, ...]
    riders: tuple[str, ...]
    points: bytes
    conversation: Conversation
    newest_s: float
    is_silent: bool
    measures: bytes
    alerts: tuple[Alert, ...]
    raised: int
    told_ids: tuple[str, ...]
    active_s: float
    heard_s: float = 0.0
    waiting_s: float | None = None
    history: EarlierRides | None = None

    @classmethod
    def of(cls, watch: "Watch") -> "StoredWatch":
        trip = watch.trip
        return cls(
            trip.plans,
            trip.riders,
            trip.points.tobytes(),
            trip.conversation,
            trip.newest_s,
            trip.is_silent,
            trip.measures.tobytes(),
            trip.alerts,
            trip.raised,
            watch.told_ids,
            watch.active_s,
            watch.heard_s,
            watch.waiting_s,
            trip.history,
        )

    def trip(self, id: str) -> WatchedTrip:
        # Copies, since a kernel would be compiled again for arrays that are read-only.
        return WatchedTrip(
            id,
            self.plans,
            self.riders,
            np.frombuffer(self.points, POINT).copy(),
            self.conversation,
            self.newest_s,
            self.is_silent,
            np.frombuffer(self.measures, MEASURE).copy(),
            self.alerts,
            self.raised,
            self.history,
        )


class State(StrEnum):
    WATCHED = "watched"
    ENDED = "ended"
    EXPIRED = "expired"


class Trace(msgspec.Struct, frozen=True, gc=False):
    state: State
    zero_s: float
    riders: tuple[str, ...]
    points: bytes
    alerts: tuple[Alert, ...]
    expires_s: float | None
    earlier: tuple[CompressedTrack, ...] = ()
    """From before its last pause."""
    raised: int = 0
    told_ids: tuple[str, ...] | None = None
    """The alerts that replies have carried. None stands for all."""

    @classmethod
    def of(
        cls, trip: WatchedTrip, state: State, tolerance_m: float, expires_s: float | None
    ) -> "Trace":
        points, alerts = trip.track(tolerance_m).points, trip.all_alerts
        earlier = trip.history.tracks if trip.history else ()
        return cls(state, trip.zero_s, trip.riders, points, alerts, expires_s, earlier, trip.raised)

    @property
    def tracks(self) -> tuple[CompressedTrack, ...]:
        return *self.earlier, CompressedTrack(self.zero_s, self.riders, self.points)

    @property
    def told(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.alerts) if self.told_ids is None else self.told_ids

    def driver_points(self) -> list[Point]:
        return driver_points(self.tracks)

    def rider_points(self) -> dict[str, list[Point]]:
        return rider_points(self.tracks)


class Watch(msgspec.Struct, gc=False):
    """A trip, with what the server knows of it beside. Clocks explains the times."""

    trip: WatchedTrip
    active_s: float
    heard_s: float
    waiting_s: float | None = None
    told_ids: tuple[str, ...] = ()
    """The alerts that replies have carried."""
    version: int = 0
    state: State = State.WATCHED
    lock: threading.Lock = msgspec.field(default_factory=threading.Lock)

    @classmethod
    def of(cls, record: Record) -> "Watch":
        saved = decoded(record, lambda payload: msgspec.msgpack.decode(payload, type=StoredWatch))
        times_s = saved.active_s, saved.heard_s, saved.waiting_s
        return cls(saved.trip(record.id), *times_s, saved.told_ids, record.version)

    @property
    def is_over(self) -> bool:
        return self.state is not State.WATCHED

    def timers(self) -> Timers:
        is_awaited = not (self.trip.is_silent or self.trip.paused_s)
        return Timers(self.active_s, self.heard_s if is_awaited else None, self.waiting_s)

    def trace(self, settings: WatchSettings, expires_s: float | None) -> Trace:
        trace = Trace.of(self.trip, self.state, settings.trace_tolerance_m, expires_s)
        return msgspec.structs.replace(trace, told_ids=self.told_ids)

    def next_changes(self, settings: WatchSettings, now_s: float) -> list[Change]:
        """What stores it, WATCH first. Whichever write arrives first, the later state wins."""
        self.version = max(self.version + 1, version_at(now_s))
        over_s = now_s if self.state is State.ENDED else self.active_s
        kept_until_s = over_s + settings.keep_traces_days * DAY_S

        def record(kind: str, value: object, until_s: float) -> Record:
            payload = msgspec.msgpack.encode(value)
            return Record(kind, self.trip.id, self.version, payload, until_s, until_s)

        if not self.is_over:
            # Longer than the watch, so that one which expires during an outage leaves its trace.
            until_s = max(self.active_s + settings.expire_after_s, kept_until_s)
            return [
                record(WATCH, StoredWatch.of(self), until_s),
                record(TIMERS, self.timers(), until_s),
            ]
        changes: list[Change] = [Removal(x, self.trip.id, self.version) for x in (WATCH, TIMERS)]
        if kept_until_s > now_s:
            changes.append(record(TRACE, self.trace(settings, kept_until_s), kept_until_s))
        return changes


def stored_trace(store: Store, id: str, now_s: float) -> Trace | None:
    return trace_in(store.read(TRACE, [id], now_s).get(id), now_s)


def trace_in(record: Record | None, now_s: float) -> Trace | None:
    if record and record.is_live(now_s):
        return decoded(record, lambda payload: msgspec.msgpack.decode(payload, type=Trace))
    return None
