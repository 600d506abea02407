"""The watch over trips that are under way. A report touches only memory; `tidy` does the rest."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from shunlu.errors import InvalidInput, NotFound, ShunluError
from shunlu.limits import check_id
from shunlu.models.live import Loaded
from shunlu.roads.network import Roads
from shunlu.safety.conversation import Conversation
from shunlu.safety.watch.agenda import Agenda
from shunlu.safety.watch.alerts import RULES, Alert
from shunlu.safety.watch.deviation import DEVIATION, DeviationModel
from shunlu.safety.watch.deviation import WATCH_PREPARERS as WATCH_PREPARERS
from shunlu.safety.watch.feed import Feed
from shunlu.safety.watch.judge import MODEL_FAILED, Judge
from shunlu.safety.watch.measuring import STOP_SNAP_RADIUS_M
from shunlu.safety.watch.plans import Stop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.records import State, Trace
from shunlu.safety.watch.roster import Roster, Watched
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip import Trip
from shunlu.safety.watch.warm_up import warm_up
from shunlu.store.records import Store
from shunlu_kernels.trace_points import DRIVER, UNCHANGED

_REVIEWED_A_ROUND, _EXPIRED_A_ROUND = 2000, 500


class Report(NamedTuple):
    """An error among the points, as from parsing, keeps its place."""

    driver_points: Sequence[Point | InvalidInput] = ()
    rider_points: Sequence[Point | InvalidInput] = ()
    rider_id: str = ""
    conversation: Conversation | None = None


class News(NamedTuple):
    """What has changed since the last reply about the trip, and all its alerts that stand."""

    raised: list[Alert]
    withdrawn_ids: list[str]
    alerts: tuple[Alert, ...]
    source: str = RULES
    fallbacks: Sequence[str] = ()
    rejected: Sequence[InvalidInput] = ()


class Watches:
    def __init__(
        self,
        settings: WatchSettings,
        store: Store,
        models: Callable[[], Loaded],
        roads: Callable[[], Roads | None],
        now_s: float,
    ) -> None:
        self._settings = settings
        self._models = models
        self._roads = roads
        self._judge = Judge(settings)
        self.roster = Roster(settings, store, now_s)
        restored = sorted(self.roster.trips.values(), key=lambda each: each.active_s)
        self.feed = Feed((alert for each in restored for alert in each.trip.alerts), now_s)
        self._to_hear = Agenda(settings.lost_signal_s)
        self._to_decide = Agenda(settings.patience_s)
        self._to_expire = Agenda(settings.expire_after_s)
        for watched in restored:
            # From now, since the server's own absence is no phone's fault.
            self._to_hear.note(watched.trip.id, now_s)
            self._to_expire.note(watched.trip.id, watched.active_s)

    def start(self, id: str, stops: Sequence[Stop], start_s: float, now_s: float) -> bool:
        """False if the trip was under watch already, which changes nothing."""
        check_id(id, "trip_id")
        trip = Trip.starting(id, start_s, stops)
        trip.check_time(start_s, now_s, "start_time")
        self._check_on_map(stops)
        is_new = self.roster.add(trip, now_s)
        if is_new:
            self._to_hear.put_off(id, now_s)
            self._to_expire.put_off(id, now_s)
        return is_new

    def report(self, id: str, report: Report, now_s: float) -> News:
        with self.roster.holding(id) as watched:
            trip, newest_s = watched.trip, watched.trip.newest_s
            driver, rejected = trip.in_time(report.driver_points, now_s, "driver_points")
            rider, rejected_too = trip.in_time(report.rider_points, now_s, "rider_points")
            if rider:
                trip.add_points(trip.phone_of(report.rider_id), rider)
            trip.add_points(DRIVER, driver)
            if report.conversation:
                trip.add_conversation(report.conversation)
            if trip.newest_s > newest_s:
                self._to_hear.put_off(id, now_s)
            is_changed = trip.changed_ms != UNCHANGED
            fallbacks = self._review(watched, now_s, may_wait=True) if is_changed else []
            return self._tell(watched, fallbacks, rejected + rejected_too)

    def update_stops(self, id: str, stops: Sequence[Stop], from_s: float, now_s: float) -> News:
        self._check_on_map(stops)
        with self.roster.holding(id) as watched:
            watched.trip.check_time(from_s, now_s, "time")
            watched.trip.change_stops(from_s, stops)
            fallbacks = self._review(watched, now_s, may_wait=True)
        # Before the news counts as told, since a failure here leaves the caller without it.
        self.roster.save([id], now_s)
        with watched.lock:
            return self._tell(watched, fallbacks)

    def end(self, id: str, now_s: float) -> News:
        """A retry gets the same alerts, for as long as the trace is kept."""
        if not (watched := self.roster.trips.get(id)):
            return News([], [], self.trace(id, now_s).alerts)
        fallbacks = self._finish([watched], State.ENDED, now_s)
        with watched.lock:
            return self._tell(watched, fallbacks)

    def trace(self, id: str, now_s: float) -> Trace:
        if watched := self.roster.trips.get(id):
            with watched.lock:
                return Trace.of(watched.trip, State.WATCHED, self._settings.trace_tolerance_m, None)
        if trace := self.roster.stored_trace(id, now_s):
            return trace
        raise NotFound("NO_TRACE", "no such trip is under watch, and no trace is kept.", "trip_id")

    def tidy(self, now_s: float) -> None:
        for id in self._to_hear.take_due(now_s, _REVIEWED_A_ROUND):
            with suppress(NotFound), self.roster.holding(id) as watched:
                # Unless a point has come in this very moment.
                if id not in self._to_hear and not watched.trip.is_silent:
                    watched.trip.is_silent = True
                    self._review(watched, now_s, may_wait=False)
        for id in self._to_decide.take_due(now_s, _REVIEWED_A_ROUND):
            with suppress(NotFound), self.roster.holding(id) as watched:
                self._review(watched, now_s, may_wait=False)
        self.roster.save_some(now_s)
        self._expire(now_s)

    def flush(self, now_s: float) -> None:
        for agenda in (self.roster.with_news, self.roster.unsaved):
            self.roster.save(agenda.take_due(now_s, len(agenda)), now_s)

    def warm_up(self, now_s: float) -> None:
        warm_up(self._judge, self._roads(), now_s)

    def _check_on_map(self, stops: Sequence[Stop]) -> None:
        if roads := self._roads():
            for i, stop in enumerate(stops):
                roads.snap(stop.place, f"stops[{i}].place", STOP_SNAP_RADIUS_M)

    def _review(self, watched: Watched, now_s: float, *, may_wait: bool) -> list[str]:
        """Publishes what is new, and returns the fallbacks."""
        trip, before, loaded = watched.trip, watched.trip.alerts, self._models()
        if trip.changed_ms != UNCHANGED:
            watched.active_s = now_s
            self._to_expire.put_off(trip.id, now_s)
        model = loaded.find(DEVIATION, DeviationModel)
        may_wait = may_wait and self._settings.patience_s > 0
        review = self._judge.review(trip, self._roads(), model, may_wait=may_wait)
        self.roster.unsaved.note(trip.id, now_s)
        if review.is_waiting:
            self._to_decide.note(trip.id, now_s)
        else:
            self._to_decide.drop(trip.id)
        if before or trip.alerts:
            raised, withdrawn = _beyond(trip.alerts, before), _beyond(before, trip.alerts)
            if raised or withdrawn:
                self.feed.publish(raised, withdrawn)
                self.roster.with_news.note(trip.id, now_s)
        is_broken = not model and DEVIATION in loaded.failures
        return review.fallbacks + [MODEL_FAILED] * is_broken

    def _tell(
        self, watched: Watched, fallbacks: list[str], rejected: Sequence[InvalidInput] = ()
    ) -> News:
        alerts, told_ids = watched.trip.alerts, watched.told_ids
        watched.told_ids = tuple(alert.id for alert in alerts)
        model = self._models().find(DEVIATION, DeviationModel)
        return News(
            [alert for alert in alerts if alert.id not in told_ids],
            [id for id in told_ids if id not in watched.told_ids],
            alerts,
            model.name if model and MODEL_FAILED not in fallbacks else RULES,
            fallbacks,
            rejected,
        )

    def _finish(self, trips: Sequence[Watched], state: State, now_s: float) -> list[str]:
        fallbacks = []
        for watched in trips:
            with watched.lock:
                fallbacks += self._review(watched, now_s, may_wait=False)
        self.roster.close(trips, state, now_s)
        for watched in trips:
            self._to_hear.drop(watched.trip.id)
            self._to_expire.drop(watched.trip.id)
        return fallbacks

    def _expire(self, now_s: float) -> None:
        ids = self._to_expire.take_due(now_s, _EXPIRED_A_ROUND)
        if trips := [each for id in ids if (each := self.roster.trips.get(id))]:
            try:
                self._finish(trips, State.EXPIRED, now_s)
            except ShunluError:
                for id in ids:
                    self._to_expire.note(id, now_s)
                raise


def _beyond(alerts: Sequence[Alert], others: Sequence[Alert]) -> list[Alert]:
    ids = {alert.id for alert in others}
    return [alert for alert in alerts if alert.id not in ids]
