"""Monitors the trips that are under way. This is what the RPC layer calls."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput, NotFound, ShunluError
from shunlu.geo import Place
from shunlu.limits import check_at_most, check_id
from shunlu.platform import Domain, Platform
from shunlu.safety.conversation import Conversation
from shunlu.safety.explanations import RULES
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.clocks import MAX_OFFSET_S, TOLERANCE_S, Batch, ahead_s, corrected
from shunlu.safety.watch.detector import MODEL_FAILED, AlertDetector
from shunlu.safety.watch.deviation import DEVIATION, DeviationModel, feature_rows
from shunlu.safety.watch.distress import distress_alerts
from shunlu.safety.watch.local_trip_store import LocalTripStore
from shunlu.safety.watch.measuring import STOP_SNAP_RADIUS_M
from shunlu.safety.watch.plans import MAX_PLANS, MAX_STOPS, PlannedStop, StopPlan, checked_plan
from shunlu.safety.watch.points import Point, ReportedPoint
from shunlu.safety.watch.records import Trace, Watch, WatchState
from shunlu.safety.watch.shared_trip_store import SharedTripStore
from shunlu.safety.watch.trip import CLOCK_SLACK_S, MAX_TRIP_S, EarlierRides, WatchedTrip
from shunlu.safety.watch.trip_store import Start, TripStore, trip_over
from shunlu_kernels.trace_points import DRIVER, UNCHANGED, project
from shunlu_kernels.trace_sampling import frozen_since
from shunlu_kernels.trace_scores import score
from shunlu_kernels.trace_stands import is_planned

_DUE_PER_ROUND = 2000


class PointReport(NamedTuple):
    """An error among the points keeps its position, so that it can be named."""

    driver_points: Sequence[ReportedPoint | InvalidInput] = ()
    rider_points: Sequence[ReportedPoint | InvalidInput] = ()
    rider_id: str = ""
    conversation: Conversation | None = None


class TripUpdate(NamedTuple):
    """An update carries what matching knows of a watched trip."""

    trip_id: str
    stops: Sequence[PlannedStop]
    """These stops are still to be made, destination last. With none, the watch is paused."""
    time_s: float
    """Changed stops hold from this time."""
    points: Sequence[ReportedPoint] = ()
    """These are the driver's points."""
    journey_s: float = 0.0
    """Matching first stored this journey at this time. Its id may have been an earlier one's."""


class AlertChanges(NamedTuple):
    """This holds the alert changes since the last reply about a trip, and its current alerts."""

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
        """With a shared store, a report waits for its write."""
        store_type = SharedTripStore if self.is_shared else LocalTripStore
        self.trip_store: TripStore = store_type(settings, platform.store, now_s)
        self.feed = self.trip_store.feed

    def start(self, id: str, stops: Sequence[PlannedStop], start_s: float, now_s: float) -> bool:
        """Returns False, and changes nothing, if the trip was already under watch."""
        check_id(id, "trip_id")
        trip = WatchedTrip.starting(id, start_s, stops)
        trip.check_time(start_s, now_s, "start_time")
        self._check_on_map(stops)
        return self.trip_store.add(Watch(trip, now_s, now_s), now_s)

    def report(self, id: str, report: PointReport, now_s: float) -> AlertChanges:
        def step(watch: Watch) -> AlertChanges:
            trip = watch.trip
            batch = corrected(trip, DRIVER, report.driver_points, now_s)
            driver, rejected = trip.in_time(batch, now_s, "driver_points")
            if report.rider_points:
                rejected += _add_rider_points(trip, report, now_s)
            if report.conversation:
                trip.add_conversation(report.conversation)
            return self._reply(watch, self._ingest(watch, driver, now_s), rejected)

        return self.trip_store.change(id, step, now_s, is_durable=False)

    def update_stops(
        self, id: str, stops: Sequence[PlannedStop], from_s: float, now_s: float
    ) -> AlertChanges:
        def step(watch: Watch) -> AlertChanges:
            watch.trip.check_time(from_s, now_s, "time")
            if (paused_s := watch.trip.paused_s) and from_s >= paused_s:
                self._resume(watch, checked_plan(from_s, stops), now_s)
            else:
                watch.trip.change_stops(from_s, stops)
            return self._reply(watch, self._detect(watch, now_s, may_wait=True))

        self._check_on_map(stops)
        return self.trip_store.change(id, step, now_s, is_durable=True)

    def follow(
        self, updates: Sequence[TripUpdate], now_s: float
    ) -> list[AlertChanges | ShunluError]:
        """Applies matching's updates, one per trip. An error takes its own update's position.

        Only an update with points starts a watch, or is given the alert changes.
        """
        by_id = {update.trip_id: update for update in updates}
        starts: dict[str, Start] = {
            id: partial(_started, update, now_s) for id, update in by_id.items() if update.points
        }

        def step(watch: Watch) -> AlertChanges:
            return self._follow(watch, by_id[watch.trip.id], now_s)

        outcomes = self.trip_store.start_or_change(
            [x.trip_id for x in updates], starts, step, now_s
        )
        for i, outcome in enumerate(outcomes):
            if isinstance(outcome, NotFound):
                outcomes[i] = trip_over() if updates[i].points else AlertChanges([], [], ())
        return outcomes

    def end_all(self, ids: Sequence[str], now_s: float) -> None:
        """Skips the trips that are not under watch. A later `end` still delivers their alerts."""

        def step(watch: Watch) -> None:
            self._detect(watch, now_s, may_wait=False)
            watch.state = WatchState.ENDED

        self.trip_store.change_all(ids, step, now_s, may_use_reserve=True)

    def end(self, id: str, now_s: float) -> AlertChanges:
        """A retry gets the same alerts, for as long as the trace is kept."""

        def step(watch: Watch) -> AlertChanges:
            reply = self._reply(watch, self._detect(watch, now_s, may_wait=False))
            watch.state = WatchState.ENDED
            return reply

        try:
            return self.trip_store.change(id, step, now_s, is_durable=True)
        except NotFound:
            trace = self.trace(id, now_s)
            raised, withdrawn_ids = _undelivered(trace.alerts, trace.told)
            return AlertChanges(raised, withdrawn_ids, trace.alerts)

    def trace(self, id: str, now_s: float) -> Trace:
        if trace := self.trip_store.trace(id, now_s):
            return trace
        raise NotFound("NO_TRACE", "no such trip is under watch, and no trace is kept.", "trip_id")

    def catch_up(self, now_s: float) -> None:
        """Passes the alert events of other processes to this one's subscribers."""
        self.trip_store.catch_up(now_s)

    def maintain(self, now_s: float) -> None:
        """Handles the deadlines: lost signals, alerts that were held back, and expiry."""
        deadlines = self.trip_store.deadlines

        def step(watch: Watch) -> None:
            timers = watch.timers()
            # A report, or another process, may have come first.
            if deadlines.due_s(timers) <= now_s:
                if deadlines.silent_at_s(timers) <= now_s:
                    # Few trips get this far, so no report pays for the search for a tunnel.
                    limit_s = self._detector.silence_limit_s(watch.trip, self._roads())
                    watch.grace_s = limit_s - self._settings.lost_signal_s
                    watch.trip.is_silent |= deadlines.silent_at_s(watch.timers()) <= now_s
                self._detect(watch, now_s, may_wait=False)
                if deadlines.expires_at_s(timers) <= now_s:
                    watch.state = WatchState.EXPIRED

        self.catch_up(now_s)
        self.trip_store.change_all(deadlines.due(now_s, _DUE_PER_ROUND), step, now_s)
        self.trip_store.save_some(now_s)

    def flush(self, now_s: float) -> None:
        while self.trip_store.unsaved_count():
            self.trip_store.save_some(now_s)

    def warm_up(self, now_s: float) -> None:
        """Takes a dummy trip through every kernel, so that no call waits for the compiler."""
        roads = self._roads()
        start, end = roads.some_piece() if roads else (Place(1.0, 1.0), Place(1.0, 1.001))
        trip = WatchedTrip.starting("", now_s, [PlannedStop(end)])
        trip.add_points(DRIVER, [Point(now_s + 15 * i, start.lat, start.lng) for i in range(2)])
        trip.phone_of("")
        windows = self._detector.detect(trip, roads, None, may_wait=False).windows
        scores = score(windows, trip.measures)
        scores["start"] = 0
        feature_rows(trip, windows, scores, [1])
        trip.track(tolerance_m=1)
        self._detector.silence_limit_s(trip, roads)
        frozen_since(trip.points, 0)
        is_planned(windows, trip.stop_rows(), *project(0.0, 0.0, (0.0, 0.0, 1.0)), 0.0)

    def _check_on_map(self, stops: Sequence[PlannedStop]) -> None:
        if roads := self._roads():
            for i, stop in enumerate(stops):
                roads.snap(stop.place, f"stops[{i}].place", STOP_SNAP_RADIUS_M)

    def _follow(self, watch: Watch, update: TripUpdate, now_s: float) -> AlertChanges:
        batch = corrected(watch.trip, DRIVER, update.points, now_s)
        self._replan(watch, update, batch, now_s)
        points, rejected = watch.trip.in_time(batch, now_s, "points")
        if points and watch.trip.paused_s:
            watch.active_s = now_s
        fallbacks = self._ingest(watch, points, now_s)
        if update.points:
            return self._reply(watch, fallbacks, rejected)
        return AlertChanges([], [], watch.trip.all_alerts, fallbacks=fallbacks)

    def _ingest(
        self, watch: Watch, driver_points: Sequence[ReportedPoint], now_s: float
    ) -> list[str]:
        """Adds the points, updates the alerts if the trip changed, and returns the fallbacks."""
        trip, newest_s = watch.trip, watch.trip.newest_s
        trip.add_points(DRIVER, driver_points)
        if trip.newest_s > newest_s:
            watch.heard_s, watch.grace_s = now_s, 0.0
        return self._detect(watch, now_s, may_wait=True) if trip.changed_ms != UNCHANGED else []

    def _replan(self, watch: Watch, update: TripUpdate, batch: Batch, now_s: float) -> None:
        """A trip that is at one of its limits pauses and resumes at once, which resets them."""
        trip, stops = watch.trip, tuple(update.stops)
        latest = trip.plans[-1]
        is_old = now_s + CLOCK_SLACK_S > trip.start_s + MAX_TRIP_S
        if stops != latest.stops:
            _check_plan(update, now_s)
            behind_s = _behind_s(watch) if update.time_s == now_s else 0
            from_s = max(update.time_s - behind_s, latest.from_s)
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
            trip.add_points(DRIVER, trip.in_time(batch, now_s, "points")[0])
            self._resume(watch, StopPlan(from_s, stops), now_s)

    def _resume(self, watch: Watch, plan: StopPlan, now_s: float) -> None:
        self._detect(watch, now_s, may_wait=False)
        watch.trip = watch.trip.resumed(plan, self._settings.trace_tolerance_m)
        watch.active_s = watch.heard_s = now_s

    def _detect(self, watch: Watch, now_s: float, *, may_wait: bool) -> list[str]:
        """Updates the trip's alerts, and returns the fallbacks."""
        trip, loaded = watch.trip, self._models()
        if not trip.plans[0].stops:
            trip.alerts = tuple(distress_alerts(trip, None))
            return []
        if trip.changed_ms != UNCHANGED:
            watch.active_s = now_s
        model = loaded.find(DEVIATION, DeviationModel)
        may_wait = may_wait and self._settings.patience_s > 0
        detection = self._detector.detect(trip, self._roads(), model, may_wait=may_wait)
        watch.waiting_s = (watch.waiting_s or now_s) if detection.is_waiting else None
        if not model and DEVIATION in loaded.failures:
            return [*detection.fallbacks, MODEL_FAILED]
        return detection.fallbacks

    def _reply(
        self, watch: Watch, fallbacks: list[str], rejected: Sequence[InvalidInput] = ()
    ) -> AlertChanges:
        alerts, told_ids = watch.trip.all_alerts, watch.told_ids
        watch.told_ids = tuple(alert.id for alert in alerts)
        model = self._models().find(DEVIATION, DeviationModel)
        source = model.name if model and MODEL_FAILED not in fallbacks else RULES
        raised, withdrawn_ids = _undelivered(alerts, told_ids)
        return AlertChanges(raised, withdrawn_ids, alerts, source, fallbacks, rejected)


def _add_rider_points(trip: WatchedTrip, report: PointReport, now_s: float) -> list[InvalidInput]:
    """Returns the errors of the points that are rejected."""
    phone = trip.phone_of(report.rider_id)
    batch = corrected(trip, phone, report.rider_points, now_s)
    points, rejected = trip.in_time(batch, now_s, "rider_points")
    trip.add_points(phone, points)
    return rejected


def _behind_s(watch: Watch) -> float:
    """Matching gives no start time, so a slow clock stays as it is, and the plans follow it."""
    behind_s = watch.heard_s - watch.trip.newest_s
    is_slow = TOLERANCE_S < behind_s <= MAX_OFFSET_S and not watch.trip.clock(DRIVER).is_live
    return behind_s if is_slow else 0


def _undelivered(alerts: Sequence[Alert], told_ids: Sequence[str]) -> tuple[list[Alert], list[str]]:
    """Returns the alerts that are new, and the ids of those that are withdrawn."""
    if not (alerts or told_ids):
        return [], []
    ids = {alert.id for alert in alerts}
    return [x for x in alerts if x.id not in told_ids], [id for id in told_ids if id not in ids]


def _check_plan(update: TripUpdate, now_s: float) -> None:
    check_at_most(len(update.stops), MAX_STOPS, "stops", "stops")
    if (ahead_s := update.time_s - now_s) > CLOCK_SLACK_S:
        raise InvalidInput("BAD_TIME", f"is {ahead_s:,.0f} s ahead of the server's clock.", "time")


def _started(update: TripUpdate, now_s: float, trace: Trace | None) -> Watch:
    """Starts a watch. After a long break, or an earlier journey, it resumes from the trace."""
    if trace and trace.state is WatchState.ENDED and update.journey_s <= trace.over_s:
        raise trip_over()
    check_id(update.trip_id, "trip_id")
    _check_plan(update, now_s)
    times_s = sorted(x.time_s for x in update.points)
    times_s = [time_s for time_s in times_s if -MAX_TRIP_S < time_s - now_s <= MAX_OFFSET_S]
    if not times_s:
        raise InvalidInput("BAD_TIME", "are all far from the server's clock.", "points")
    start_s = times_s[0] - ahead_s(times_s, now_s)
    trip = WatchedTrip(update.trip_id, (StopPlan(start_s, tuple(update.stops)),))
    if not trace:
        return Watch(trip, now_s, now_s)
    ended = tuple(replace(each, end_s=each.end_s or trip.start_s) for each in trace.alerts)
    trip.history = EarlierRides(trace.tracks, ended).since(trip.start_s - MAX_TRIP_S)
    trip.raised = max(trace.raised, len(ended))
    return Watch(trip, now_s, now_s, told_ids=trace.told)
