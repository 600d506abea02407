"""The trips under watch by one process: in memory, and saved to the store in the background."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from shunlu.errors import NotFound, ShunluError
from shunlu.safety.stored import version_at
from shunlu.safety.watch.feed import Feed, Notice, notices_between
from shunlu.safety.watch.records import TRACE, WATCH, State, Trace, Watched, stored_trace, trace_in
from shunlu.safety.watch.roster import Result, Start, check_room, not_watched, trip_over
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.timetable import Timetable
from shunlu.store.following import live_records
from shunlu.store.records import Change, Store

SAVED_A_ROUND = 1000
# Few enough that the store's other writers do not notice.
_WRITTEN_AT_ONCE = 200


class LocalRoster:
    def __init__(self, settings: WatchSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self._trips = {each.id: Watched.of(each) for each in live_records(store, WATCH, now_s)}
        # Queues, in which a trip keeps its first place.
        self._unsaved, self._with_news = OrderedDict[str, None](), OrderedDict[str, None]()
        self.timetable = Timetable(settings, now_s)
        # From the clock, so that the cursors of an earlier run are lower than any of this one.
        self.feed = Feed(version_at(now_s))
        for watched in sorted(self._trips.values(), key=lambda each: each.active_s):
            self.timetable.put(watched.trip.id, watched.clocks())
            self.feed.publish([Notice(alert, False) for alert in watched.trip.all_alerts])

    def add(self, new: Watched, now_s: float) -> bool:
        id = new.trip.id
        if not (known := self._trips.get(id)) or known.is_over:
            if known or stored_trace(self._store, id, now_s):
                raise trip_over()
            check_room(self._settings, len(self._trips))
        watched = self._trips.setdefault(id, new)
        try:
            self._save([watched], now_s)
        except ShunluError:
            if watched is new:
                self._forget(id)
            raise
        with watched.lock:
            if not watched.is_over:
                self.timetable.put(id, watched.clocks())
        return watched is new

    def change(
        self, id: str, step: Callable[[Watched], Result], now_s: float, *, is_durable: bool
    ) -> Result:
        watched = self._find(id)
        told_ids, result = watched.told_ids, self._run(watched, step)
        if is_durable:
            try:
                self._save([watched], now_s)
            except ShunluError:
                # The caller is left without the news, and will try again.
                watched.told_ids, watched.state = told_ids, State.WATCHED
                self.timetable.put(id, watched.clocks())
                raise
        return result

    def change_all(
        self,
        ids: Sequence[str],
        step: Callable[[Watched], None],
        now_s: float,
        *,
        may_use_reserve: bool = False,
    ) -> None:
        """It needs no reserve: a trip that is over and cannot be saved waits in memory."""
        over = []
        for id in ids:
            with suppress(NotFound):
                self._run(watched := self._find(id), step)
                over += [watched] * watched.is_over
        self._save(over, now_s)

    def start_or_change(
        self,
        ids: Sequence[str],
        starts: Mapping[str, Start],
        step: Callable[[Watched], Result],
        now_s: float,
    ) -> list[Result | ShunluError]:
        """New trips and new stops are saved at once. If that fails they wait, as points do."""
        started = self._start_all({k: v for k, v in starts.items() if k not in self._trips}, now_s)
        outcomes: list[Result | ShunluError] = []
        urgent = []
        for id in ids:
            watched = started.get(id) or self._trips.get(id) or not_watched()
            if isinstance(watched, ShunluError):
                outcomes.append(watched)
                continue
            plans = watched.trip.plans
            try:
                outcomes.append(self._run(watched, step))
            except ShunluError as error:
                outcomes.append(error.with_traceback(None))
            if id in started or watched.trip.plans is not plans:
                urgent.append(watched)
        with suppress(ShunluError):
            self._save(urgent, now_s)
        return outcomes

    def trace(self, id: str, now_s: float) -> Trace | None:
        if watched := self._trips.get(id):
            with watched.lock:
                return watched.trace(self._settings, None)
        return stored_trace(self._store, id, now_s)

    def save_some(self, now_s: float) -> None:
        """Those with news of an alert, and then those that have waited longest."""
        for queue in (self._with_news, self._unsaved):
            ids = []
            with suppress(KeyError):
                for _ in range(SAVED_A_ROUND):
                    ids.append(queue.popitem(last=False)[0])
            self._save([each for id in ids if (each := self._trips.get(id))], now_s)

    def catch_up(self, now_s: float) -> None:
        """No one else writes."""

    def unsaved_count(self) -> int:
        return len(self._unsaved)

    def _find(self, id: str) -> Watched:
        if watched := self._trips.get(id):
            return watched
        raise not_watched()

    def _start_all(
        self, starts: Mapping[str, Start], now_s: float
    ) -> dict[str, Watched | ShunluError]:
        try:
            traces = self._store.read(TRACE, list(starts), now_s) if starts else {}
        except ShunluError as error:
            return dict.fromkeys(starts, error)
        started: dict[str, Watched | ShunluError] = {}
        for id, start in starts.items():
            try:
                new = start(trace_in(traces.get(id), now_s))
                check_room(self._settings, len(self._trips))
                started[id] = self._trips.setdefault(id, new)
            except ShunluError as error:
                started[id] = error.with_traceback(None)
        return started

    def _run(self, watched: Watched, step: Callable[[Watched], Result]) -> Result:
        with watched.lock:
            if watched.is_over:
                raise not_watched()
            id, before = watched.trip.id, watched.trip.all_alerts
            result = step(watched)
            self._unsaved[id] = None
            if watched.is_over:
                self.timetable.drop(id)
            else:
                self.timetable.put(id, watched.clocks())
            if notices := notices_between(before, watched.trip.all_alerts):
                self.feed.count(notices)
                self.feed.publish(notices)
                self._with_news[id] = None
        return result

    def _save(self, trips: Sequence[Watched], now_s: float) -> None:
        for first in range(0, len(trips), _WRITTEN_AT_ONCE):
            changes: list[Change] = []
            over_ids = []
            for watched in trips[first : first + _WRITTEN_AT_ONCE]:
                with watched.lock:
                    changes += watched.next_changes(self._settings, now_s)
                    over_ids += [watched.trip.id] * watched.is_over
            try:
                self._store.write(changes, now_s)
            except ShunluError:
                for watched in trips[first:]:
                    self._unsaved[watched.trip.id] = None
                raise
            for id in over_ids:
                self._forget(id)

    def _forget(self, id: str) -> None:
        self._trips.pop(id, None)
        self._unsaved.pop(id, None)
        self.timetable.drop(id)
