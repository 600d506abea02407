"""The watch over trips that are under way."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound, ShunluError
from shunlu.limits import check_at_most, check_id
from shunlu.platform import Domain, Platform
from shunlu.safety.conversation import Conversation
from shunlu.safety.watch.alerts import RULES, Alert
from shunlu.safety.watch.detector import MODEL_FAILED, AlertDetector
from shunlu.safety.watch.deviation import DEVIATION, DeviationModel
from shunlu.safety.watch.earlier_rides import EarlierRides
from shunlu.safety.watch.local_trip_store import LocalTripStore
from shunlu.safety.watch.measuring import STOP_SNAP_RADIUS_M
from shunlu.safety.watch.plans import MAX_PLANS, MAX_STOPS, Stop, StopPlan, checked_plan
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.records import State, Trace, Watch
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.shared_trip_store import SharedTripStore
from shunlu.safety.watch.trip import CLOCK_SLACK_S, MAX_TRIP_S, WatchedTrip
from shunlu.safety.watch.trip_store import Start, TripStore, trip_over
from shunlu.safety.watch.warm_up import warm_up
from shunlu_kernels.trace_points import DRIVER, UNCHANGED

_DUE_PER_ROUND = 2000


class PointReport(NamedTuple):
    """An error among the points, as from parsing, keeps its place."""

    driver_points: Sequence[Point | InvalidInput] = ()
    rider_points: Sequence[Point | InvalidInput] = ()
    rider_id: str = ""
    conversation: Conversation | None = None


class Update(NamedTuple):
    """What matching knows of a watched trip."""

    trip_id: str
    stops: Sequence[Stop]
    """Those still to be made, with the destination last. With none, the watch is paused."""
    time_s: float
    """From when the stops hold, if they have changed."""
    points: Sequence[Point] = ()
    """The driver's."""


class News(NamedTuple):
    """What has changed since the last reply about the trip, and all its alerts that stand."""

    raised: list[Alert]
    withdrawn_ids: list[str]
    alerts: tuple[Alert, ...]
    source: str = RULES
    fallbacks: Sequence[str] = ()
    rejected: Sequence[InvalidInput] = ()


class Watches(Domain):
    def __init__(self, settings: WatchSettings, platform: Platform, now_s: float) -> None:
        self._settings = settings
        self._models = platform.models
        self._roads = platform.roads
        self._detector = AlertDetector(settings)
        self.is_shared = platform.store.is_shared
        """If so, a report waits for the store."""
        self.roster: TripStore = (SharedTripStore if platform.store.is_shared else LocalTripStore)(
            settings, platform.store, now_s
        )
        self.feed = self.roster.feed

    def start(self, id: str, stops: Sequence[Stop], start_s: float, now_s: float) -> bool:
        """False if the trip was under watch already, which changes nothing."""
        check_id(id, "trip_id")
        trip = WatchedTrip.starting(id, start_s, stops)
        trip.check_time(start_s, now_s, "start_time")
        self._check_on_map(stops)
        return self.roster.add(Watch(trip, now_s, now_s), now_s)

    def report(self, id: str, report: PointReport, now_s: float) -> News:
        def step(watch: Watch) -> News:
            trip, newest_s = watch.trip, watch.trip.newest_s
            driver, rejected = trip.in_time(report.driver_points, now_s, "driver_points")
            rider, rejected_too = trip.in_time(report.rider_points, now_s, "rider_points")
            if rider:
                trip.add_points(trip.phone_of(report.rider_id), rider)
            trip.add_points(DRIVER, driver)
            if report.conversation:
                trip.add_conversation(report.conversation)
            if trip.newest_s > newest_s:
                watch.heard_s = now_s
            is_changed = trip.changed_ms != UNCHANGED
            fallbacks = self._detect(watch, now_s, may_wait=True) if is_changed else []
            return self._reply(watch, fallbacks, rejected + rejected_too)

        return self.roster.change(id, step, now_s, is_durable=False)

    def update_stops(self, id: str, stops: Sequence[Stop], from_s: float, now_s: float) -> News:
        def step(watch: Watch) -> News:
            watch.trip.check_time(from_s, now_s, "time")
            if (paused_s := watch.trip.paused_s) and from_s >= paused_s:
                self._resume(watch, checked_plan(from_s, stops), now_s)
            else:
                watch.trip.change_stops(from_s, stops)
            return self._reply(watch, self._detect(watch, now_s, may_wait=True))

        self._check_on_map(stops)
        return self.roster.change(id, step, now_s, is_durable=True)

    def follow(self, updates: Sequence[Update], now_s: float) -> list[News | ShunluError]:
        """Each id comes once. Only an update with points starts a watch, or is told the news.

        An error, even one of the store, takes its own update's place.
        """
        by_id = {update.trip_id: update for update in updates}
        starts: dict[str, Start] = {
            id: partial(_started, update, now_s) for id, update in by_id.items() if update.points
        }

        def step(watch: Watch) -> News:
            return self._follow(watch, by_id[watch.trip.id], now_s)

        outcomes = self.roster.start_or_change([x.trip_id for x in updates], starts, step, now_s)
        for i, outcome in enumerate(outcomes):
            if isinstance(outcome, NotFound):
                outcomes[i] = trip_over() if updates[i].points else News([], [], ())
        return outcomes

    def end_all(self, ids: Sequence[str], now_s: float) -> None:
        """Passes over those that are not under watch. A later `end` still tells their news."""

        def step(watch: Watch) -> None:
            self._detect(watch, now_s, may_wait=False)
            watch.state = State.ENDED

        self.roster.change_all(ids, step, now_s, may_use_reserve=True)

    def end(self, id: str, now_s: float) -> News:
        """A retry gets the same alerts, for as long as the trace is kept."""

        def step(watch: Watch) -> News:
            news = self._reply(watch, self._detect(watch, now_s, may_wait=False))
            watch.state = State.ENDED
            return news

        try:
            return self.roster.change(id, step, now_s, is_durable=True)
        except NotFound:
            trace = self.trace(id, now_s)
            return News(*_undelivered(trace.alerts, trace.told), trace.alerts)

    def trace(self, id: str, now_s: float) -> Trace:
        if trace := self.roster.trace(id, now_s):
            return trace
        raise NotFound("NO_TRACE", "no such trip is under watch, and no trace is kept.", "trip_id")

    def catch_up(self, now_s: float) -> None:
        """Hands this process's subscribers the news of the others."""
        self.roster.catch_up(now_s)

    def maintain(self, now_s: float) -> None:
        """Acts on silence, on patience that has run out, and on trips that are never ended."""
        deadlines = self.roster.deadlines

        def step(watch: Watch) -> None:
            timers = watch.timers()
            # A report, or another process, may have come first.
            if deadlines.due_s(timers) <= now_s:
                watch.trip.is_silent |= deadlines.silent_at_s(timers) <= now_s
                self._detect(watch, now_s, may_wait=False)
                if deadlines.expires_at_s(timers) <= now_s:
                    watch.state = State.EXPIRED

        self.catch_up(now_s)
        self.roster.change_all(deadlines.due(now_s, _DUE_PER_ROUND), step, now_s)
        self.roster.save_some(now_s)

    def flush(self, now_s: float) -> None:
        while self.roster.unsaved_count():
            self.roster.save_some(now_s)

    def warm_up(self, now_s: float) -> None:
        warm_up(self._detector, self._roads(), now_s)

    def _check_on_map(self, stops: Sequence[Stop]) -> None:
        if roads := self._roads():
            for i, stop in enumerate(stops):
                roads.snap(stop.place, f"stops[{i}].place", STOP_SNAP_RADIUS_M)

    def _follow(self, watch: Watch, update: Update, now_s: float) -> News:
        self._replan(watch, update, now_s)
        trip, newest_s = watch.trip, watch.trip.newest_s
        points, rejected = trip.in_time(update.points, now_s, "points")
        trip.add_points(DRIVER, points)
        if trip.newest_s > newest_s:
            watch.heard_s = now_s
        if points and trip.paused_s:
            watch.active_s = now_s
        is_changed = trip.changed_ms != UNCHANGED
        fallbacks = self._detect(watch, now_s, may_wait=True) if is_changed else []
        if update.points:
            return self._reply(watch, fallbacks, rejected)
        return News([], [], trip.all_alerts, fallbacks=fallbacks)

    def _replan(self, watch: Watch, update: Update, now_s: float) -> None:
        """A trip that is at one of its limits pauses and resumes at once, which resets them."""
        trip, stops = watch.trip, tuple(update.stops)
        latest = trip.plans[-1]
        is_old = now_s + CLOCK_SLACK_S > trip.start_s + MAX_TRIP_S
        if stops != latest.stops:
            _check_plan(update, now_s)
            from_s = max(update.time_s, latest.from_s)
        elif is_old:
            from_s = max(trip.newest_s, latest.from_s)
        else:
            return
        if is_old:
            from_s = max(from_s, now_s - CLOCK_SLACK_S)
        elif stops and latest.stops and len(trip.plans) < MAX_PLANS:
            trip.change_stops(from_s, stops)
            return
        if latest.stops:
            trip.pause(min(from_s, trip.start_s + MAX_TRIP_S + CLOCK_SLACK_S))
        if stops or is_old:
            trip.add_points(DRIVER, trip.in_time(update.points, now_s, "points")[0])
            self._resume(watch, StopPlan(from_s, stops), now_s)

    def _resume(self, watch: Watch, plan: StopPlan, now_s: float) -> None:
        self._detect(watch, now_s, may_wait=False)
        watch.trip = watch.trip.resumed(plan, self._settings.trace_tolerance_m)
        watch.active_s = watch.heard_s = now_s

    def _detect(self, watch: Watch, now_s: float, *, may_wait: bool) -> list[str]:
        """Returns the fallbacks."""
        trip, loaded = watch.trip, self._models()
        if not trip.plans[0].stops:
            return []
        if trip.changed_ms != UNCHANGED:
            watch.active_s = now_s
        model = loaded.find(DEVIATION, DeviationModel)
        may_wait = may_wait and self._settings.patience_s > 0
        review = self._detector.detect(trip, self._roads(), model, may_wait=may_wait)
        watch.waiting_s = (watch.waiting_s or now_s) if review.is_waiting else None
        is_broken = not model and DEVIATION in loaded.failures
        return review.fallbacks + [MODEL_FAILED] * is_broken

    def _reply(
        self, watch: Watch, fallbacks: list[str], rejected: Sequence[InvalidInput] = ()
    ) -> News:
        alerts, told_ids = watch.trip.all_alerts, watch.told_ids
        watch.told_ids = tuple(alert.id for alert in alerts)
        model = self._models().find(DEVIATION, DeviationModel)
        return News(
            *_undelivered(alerts, told_ids),
            alerts,
            model.name if model and MODEL_FAILED not in fallbacks else RULES,
            fallbacks,
            rejected,
        )


def _undelivered(alerts: Sequence[Alert], told_ids: Sequence[str]) -> tuple[list[Alert], list[str]]:
    """The alerts that are new, and the ids of those that are withdrawn."""
    if not (alerts or told_ids):
        return [], []
    ids = {alert.id for alert in alerts}
    return [x for x in alerts if x.id not in told_ids], [id for id in told_ids if id not in ids]


def _check_plan(update: Update, now_s: float) -> None:
    check_at_most(len(update.stops), MAX_STOPS, "stops", "stops")
    if (ahead_s := update.time_s - now_s) > CLOCK_SLACK_S:
        raise InvalidInput("BAD_TIME", f"is {ahead_s:,.0f} s ahead of the server's clock.", "time")


def _started(update: Update, now_s: float, trace: Trace | None) -> Watch:
    """A watch that has only expired, as over a long break, goes on with its trace as history."""
    if trace and trace.state is State.ENDED:
        raise trip_over()
    check_id(update.trip_id, "trip_id")
    _check_plan(update, now_s)
    times_s = [x.time_s for x in update.points if -MAX_TRIP_S < x.time_s - now_s <= CLOCK_SLACK_S]
    if not times_s:
        raise InvalidInput("BAD_TIME", "are all far from the server's clock.", "points")
    trip = WatchedTrip(update.trip_id, (StopPlan(min(times_s), tuple(update.stops)),))
    if not trace:
        return Watch(trip, now_s, now_s)
    ended = tuple(replace(each, end_s=each.end_s or trip.start_s) for each in trace.alerts)
    trip.history = EarlierRides(trace.tracks, ended).since(trip.start_s - MAX_TRIP_S)
    trip.raised = max(trace.raised, len(ended))
    return Watch(trip, now_s, now_s, told_ids=trace.told)
