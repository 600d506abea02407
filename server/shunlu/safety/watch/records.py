"""Stores watched trips, and the traces of those that are over."""

import threading
from collections import defaultdict
from enum import StrEnum

import msgspec
import numpy as np

from shunlu.safety.conversation import Conversation
from shunlu.safety.settings import WatchSettings
from shunlu.safety.stored import version_at
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.deadlines import Timers
from shunlu.safety.watch.feed import AlertEvent
from shunlu.safety.watch.plans import StopPlan
from shunlu.safety.watch.points import Point, loaded_points, stored_points
from shunlu.safety.watch.trip import Clock, CompressedTrack, EarlierRides, WatchedTrip
from shunlu.store.collection import Collection
from shunlu.store.records import Change, Record, Removal, Store
from shunlu.units import DAY_S
from shunlu_kernels.trace_points import DRIVER
from shunlu_kernels.trace_scores import MEASURE


class StoredWatch(msgspec.Struct, frozen=True, gc=False):
    """The measures are stored too, so that a new map or model does not change the past."""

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
    accuracies: bytes = b""
    clocks: tuple[Clock, ...] = ()
    grace_s: float = 0.0
    tunnel_drives_s: dict[tuple[int, ...], float] | None = None


class WatchState(StrEnum):
    WATCHED = "watched"
    ENDED = "ended"
    EXPIRED = "expired"


class Trace(msgspec.Struct, frozen=True, gc=False):
    state: WatchState
    zero_s: float
    riders: tuple[str, ...]
    points: bytes
    alerts: tuple[Alert, ...]
    expires_s: float | None
    earlier: tuple[CompressedTrack, ...] = ()
    """These tracks are from before the trip's last pause."""
    raised: int = 0
    told_ids: tuple[str, ...] | None = None
    """Replies have delivered these alerts. None stands for all."""
    over_s: float = 0.0

    @property
    def tracks(self) -> tuple[CompressedTrack, ...]:
        return *self.earlier, CompressedTrack(self.zero_s, self.riders, self.points)

    @property
    def told(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.alerts) if self.told_ids is None else self.told_ids

    def driver_points(self) -> list[Point]:
        return [point for track in self.tracks for point in track.of_phone(DRIVER)]

    def rider_points(self) -> dict[str, list[Point]]:
        by_rider: dict[str, list[Point]] = defaultdict(list)
        for track in self.tracks:
            for phone, id in enumerate(track.riders, 1):
                by_rider[id] += track.of_phone(phone)
        return {id: points for id, points in by_rider.items() if points}


WATCHES, TRACES = Collection("safety.watch.1", StoredWatch), Collection("safety.trace.1", Trace)
# These are small, since every process that shares a store reads them all.
TIMERS, EVENTS = Collection("safety.clocks.1", Timers), Collection("safety.notice.1", AlertEvent)


class Watch(msgspec.Struct, gc=False):
    """A watch is a trip with the server's own state of it. `Timers` explains the times."""

    trip: WatchedTrip
    active_s: float
    heard_s: float
    waiting_s: float | None = None
    told_ids: tuple[str, ...] = ()
    """Replies have delivered these alerts."""
    version: int = 0
    grace_s: float = 0.0
    state: WatchState = WatchState.WATCHED
    lock: threading.Lock = msgspec.field(default_factory=threading.Lock)

    @classmethod
    def of(cls, record: Record) -> "Watch":
        saved = WATCHES.decode(record)
        trip = WatchedTrip(record.id, saved.plans, saved.riders, history=saved.history)
        trip.points, trip.clocks = loaded_points(saved.points, saved.accuracies), saved.clocks
        # The array is copied, since a kernel would be compiled again for a read-only one.
        trip.measures = np.frombuffer(saved.measures, MEASURE).copy()
        trip.conversation, trip.alerts, trip.raised = saved.conversation, saved.alerts, saved.raised
        trip.newest_s, trip.is_silent = saved.newest_s, saved.is_silent
        trip.tunnel_drives_s = saved.tunnel_drives_s
        times_s = saved.active_s, saved.heard_s, saved.waiting_s
        return cls(trip, *times_s, saved.told_ids, record.version, saved.grace_s)

    @property
    def is_over(self) -> bool:
        return self.state is not WatchState.WATCHED

    def timers(self) -> Timers:
        is_awaited = not (self.trip.is_silent or self.trip.paused_s)
        heard_s = self.heard_s if is_awaited else None
        return Timers(self.active_s, heard_s, self.waiting_s, self.grace_s)

    def trace(self, settings: WatchSettings, expires_s: float | None, over_s: float = 0) -> Trace:
        trip = self.trip
        return Trace(
            self.state,
            trip.zero_s,
            trip.riders,
            trip.track(settings.trace_tolerance_m).points,
            trip.all_alerts,
            expires_s,
            trip.history.tracks if trip.history else (),
            trip.raised,
            self.told_ids,
            over_s,
        )

    def next_changes(self, settings: WatchSettings, now_s: float) -> list[Change]:
        """Returns the writes that store the watch under a higher version, WATCHES first."""
        self.version = version = max(self.version + 1, version_at(now_s))
        id, over_s = self.trip.id, now_s if self.state is WatchState.ENDED else self.active_s
        until_s = over_s + settings.keep_traces_days * DAY_S
        if not self.is_over:
            # The record outlives the watch, so one that expires in an outage still leaves a trace.
            until_s = max(self.active_s + settings.expire_after_s, until_s)
            stored = WATCHES.record(id, self._stored(), until_s, version=version)
            return [stored, TIMERS.record(id, self.timers(), until_s, version=version)]
        changes: list[Change] = [Removal(each.kind, id, version) for each in (WATCHES, TIMERS)]
        if until_s > now_s:
            changes.append(
                TRACES.record(id, self.trace(settings, until_s, over_s), until_s, version=version)
            )
        return changes

    def _stored(self) -> StoredWatch:
        trip = self.trip
        points, accuracies = stored_points(trip.points)
        return StoredWatch(
            trip.plans,
            trip.riders,
            points,
            trip.conversation,
            trip.newest_s,
            trip.is_silent,
            trip.measures.tobytes(),
            trip.alerts,
            trip.raised,
            self.told_ids,
            self.active_s,
            self.heard_s,
            self.waiting_s,
            trip.history,
            accuracies,
            trip.clocks,
            self.grace_s,
            trip.tunnel_drives_s,
        )


def stored_trace(store: Store, id: str, now_s: float) -> Trace | None:
    return trace_in(store.read(TRACES.kind, [id], now_s).get(id), now_s)


def trace_in(record: Record | None, now_s: float) -> Trace | None:
    return TRACES.decode(record) if record and record.is_live(now_s) else None
