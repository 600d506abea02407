"""Keeps one process's watched trips in memory, and saves them in the background."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shunlu.errors import NotFound, ShunluError
from shunlu.safety.settings import WatchSettings
from shunlu.safety.stored import version_at
from shunlu.safety.watch.deadlines import DeadlineQueue
from shunlu.safety.watch.feed import AlertEvent, AlertFeed, events_between
from shunlu.safety.watch.records import (
    TRACES,
    WATCHES,
    Trace,
    Watch,
    WatchState,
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
from shunlu.store.change_feed import live_records
from shunlu.store.records import Change, Store

SAVED_PER_ROUND = 1000
# A small batch does not hold up the store's other writers.
_WRITTEN_AT_ONCE = 200


class LocalTripStore:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self._trips = {each.id: Watch.of(each) for each in live_records(store, WATCHES.kind, now_s)}
        # These are queues, in which a trip keeps its first position.
        self._unsaved, self._with_alert_events = OrderedDict[str, None](), OrderedDict[str, None]()
        self.deadlines = DeadlineQueue(settings, now_s)
        # The cursor starts from the clock, so that those of an earlier run are all lower.
        self.feed = AlertFeed(version_at(now_s))
        for watch in sorted(self._trips.values(), key=lambda each: each.active_s):
            self.deadlines.put(watch.trip.id, watch.timers())
            self.feed.publish([AlertEvent(alert, False) for alert in watch.trip.all_alerts])

    def add(self, new: Watch, now_s: float) -> bool:
        id = new.trip.id
        if not (known := self._trips.get(id)) or known.is_over:
            if known or stored_trace(self._store, id, now_s):
                raise trip_over()
            check_room(self._settings, len(self._trips))
        watch = self._trips.setdefault(id, new)
        try:
            self._save([watch], now_s)
        except ShunluError:
            if watch is new:
                self._forget(id)
            raise
        with watch.lock:
            if not watch.is_over:
                self.deadlines.put(id, watch.timers())
        return watch is new

    def change(self, id: str, step: Step[Result], now_s: float, *, is_durable: bool) -> Result:
        watch = self._find(id)
        told_ids, result = watch.told_ids, self._run(watch, step)
        if is_durable:
            try:
                self._save([watch], now_s)
            except ShunluError:
                # The caller never gets the reply, and will retry.
                watch.told_ids, watch.state = told_ids, WatchState.WATCHED
                self.deadlines.put(id, watch.timers())
                raise
        return result

    def change_all(
        self, ids: Sequence[str], step: Step[None], now_s: float, *, may_use_reserve: bool = False
    ) -> None:
        """The store's reserve is not needed: an ended trip that cannot be saved waits in memory."""
        over = []
        for id in ids:
            with suppress(NotFound):
                self._run(watch := self._find(id), step)
                if watch.is_over:
                    over.append(watch)
        self._save(over, now_s)

    def start_or_change(
        self, ids: Sequence[str], starts: Mapping[str, Start], step: Step[Result], now_s: float
    ) -> list[Result | ShunluError]:
        """New trips and new stops are saved at once. If that fails they wait, as points do."""
        started = self._start_all({k: v for k, v in starts.items() if k not in self._trips}, now_s)
        outcomes: list[Result | ShunluError] = []
        urgent = []
        for id in ids:
            watch = started.get(id) or self._trips.get(id) or not_watched()
            if isinstance(watch, ShunluError):
                outcomes.append(watch)
                continue
            plans = watch.trip.plans
            try:
                outcomes.append(self._run(watch, step))
            except ShunluError as error:
                outcomes.append(error.with_traceback(None))
            if id in started or watch.trip.plans is not plans:
                urgent.append(watch)
        with suppress(ShunluError):
            self._save(urgent, now_s)
        return outcomes

    def trace(self, id: str, now_s: float) -> Trace | None:
        if watch := self._trips.get(id):
            with watch.lock:
                return watch.trace(self._settings, None)
        return stored_trace(self._store, id, now_s)

    def save_some(self, now_s: float) -> None:
        """Saves the trips with an alert event, and then those that have waited longest."""
        for queue in (self._with_alert_events, self._unsaved):
            ids = []
            with suppress(KeyError):
                for _ in range(SAVED_PER_ROUND):
                    ids.append(queue.popitem(last=False)[0])
            self._save([each for id in ids if (each := self._trips.get(id))], now_s)

    def catch_up(self, now_s: float) -> None:
        """There is nothing to apply, since no other process writes."""

    def unsaved_count(self) -> int:
        return len(self._unsaved)

    def _find(self, id: str) -> Watch:
        if watch := self._trips.get(id):
            return watch
        raise not_watched()

    def _start_all(
        self, starts: Mapping[str, Start], now_s: float
    ) -> dict[str, Watch | ShunluError]:
        try:
            traces = self._store.read(TRACES.kind, list(starts), now_s) if starts else {}
        except ShunluError as error:
            return dict.fromkeys(starts, error)
        started: dict[str, Watch | ShunluError] = {}
        for id, start in starts.items():
            try:
                new = start(trace_in(traces.get(id), now_s))
                check_room(self._settings, len(self._trips))
                started[id] = self._trips.setdefault(id, new)
            except ShunluError as error:
                started[id] = error.with_traceback(None)
        return started

    def _run(self, watch: Watch, step: Step[Result]) -> Result:
        with watch.lock:
            if watch.is_over:
                raise not_watched()
            id, before = watch.trip.id, watch.trip.all_alerts
            result = step(watch)
            self._unsaved[id] = None
            if watch.is_over:
                self.deadlines.drop(id)
            else:
                self.deadlines.put(id, watch.timers())
            if events := events_between(before, watch.trip.all_alerts):
                self.feed.count(events)
                self.feed.publish(events)
                self._with_alert_events[id] = None
        return result

    def _save(self, trips: Sequence[Watch], now_s: float) -> None:
        for first in range(0, len(trips), _WRITTEN_AT_ONCE):
            changes: list[Change] = []
            over_ids = []
            for watch in trips[first : first + _WRITTEN_AT_ONCE]:
                with watch.lock:
                    changes += watch.next_changes(self._settings, now_s)
                    if watch.is_over:
                        over_ids.append(watch.trip.id)
            try:
                self._store.write(changes, now_s)
            except ShunluError:
                for watch in trips[first:]:
                    self._unsaved[watch.trip.id] = None
                raise
            for id in over_ids:
                self._forget(id)

    def _forget(self, id: str) -> None:
        self._trips.pop(id, None)
        self._unsaved.pop(id, None)
        self.deadlines.drop(id)
