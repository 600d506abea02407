"""Holds the state of one watched trip, which does not depend on the order of arrival."""

import math
from collections.abc import Sequence
from weakref import ref

import msgspec
import numpy as np
from msgspec.structs import replace

from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput
from shunlu.limits import check_at_most
from shunlu.roads.network import Roads
from shunlu.safety.conversation import Conversation
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.plans import (
    PlannedStop,
    StopPlan,
    centre_of,
    checked_plan,
    stop_rows,
    with_plan,
)
from shunlu.safety.watch.points import Point, ReportedPoint, packed, stored_points, unpacked
from shunlu_kernels.earth import Floats
from shunlu_kernels.trace_points import (
    DRIVER,
    MAX_PHONES,
    POINT,
    STORED_POINT,
    UNCHANGED,
    Rows,
    compress_in_time,
    locate,
    merge,
)
from shunlu_kernels.trace_scores import MEASURE
from shunlu_kernels.trace_windows import WINDOW_MS

MAX_TRIP_S = 24 * 3600
CLOCK_SLACK_S = 300

_NO_POINTS, _NO_MEASURES = np.empty(0, POINT), np.empty(0, MEASURE)


class CompressedTrack(msgspec.Struct, frozen=True, gc=False):
    """A track holds the compressed points of every phone."""

    zero_s: float
    riders: tuple[str, ...]
    points: bytes

    def of_phone(self, phone: int) -> list[Point]:
        return unpacked(self._rows(), phone, self.zero_s)

    @property
    def end_s(self) -> float:
        return self.zero_s + int(self._rows()["ms"].max(initial=0)) / 1000

    def _rows(self) -> Rows:
        return np.frombuffer(self.points, STORED_POINT)


class EarlierRides(msgspec.Struct, frozen=True, gc=False):
    """A trip keeps the tracks and alerts of its earlier rides, which no longer change."""

    tracks: tuple[CompressedTrack, ...]
    alerts: tuple[Alert, ...]

    def since(self, time_s: float) -> "EarlierRides":
        """Drops old tracks. Every alert stays, since one that vanished would count as withdrawn."""
        recent = (track for track in self.tracks if track.points and track.end_s >= time_s)
        return EarlierRides(tuple(recent), self.alerts)


class CachedRoute(msgspec.Struct, frozen=True, gc=False):
    ends: tuple[float, float, float, float]
    line: Floats
    slowdown: float
    """The route's road times are this many times those at free flow."""
    stop: SnappedPoint | None
    roads: ref[Roads] | None
    """The stop was snapped to these roads, and is of no use on others."""


class Clock(msgspec.Struct, frozen=True, array_like=True, gc=False):
    offset_s: float = 0.0
    """The phone is this far ahead. Its points are kept with their corrected times."""
    is_live: bool = False
    """A point has arrived at its corrected time, which confirms the offset."""
    lag_s: float = 0.0
    """This part of a rider's offset was found by aligning their track with the driver's."""
    was_set_back: bool = False
    """A late batch may have looked like that, so the next offset moves no earlier point."""


_UNKNOWN_CLOCK = Clock()


class WatchedTrip(msgspec.Struct, gc=False):
    id: str
    plans: tuple[StopPlan, ...]
    riders: tuple[str, ...] = ()
    points: Rows = _NO_POINTS
    conversation: Conversation = Conversation()
    newest_s: float = 0.0
    """This is the time of the driver's newest point."""
    is_silent: bool = False
    """The server's clock says that the driver's next point is overdue."""
    clocks: tuple[Clock, ...] = ()
    """These are by phone. Nothing is known of a phone beyond their end."""

    # The detector writes these. They are out of date from `changed_ms` on.
    measures: Rows = _NO_MEASURES
    alerts: tuple[Alert, ...] = ()
    raised: int = 0
    history: EarlierRides | None = None
    """A trip that resumed after a pause has this. Its plans and points are those since then."""
    changed_ms: int = UNCHANGED
    is_aligned: bool = False
    """The riders' clocks have been checked against the driver's since they last reported."""
    route: CachedRoute | None = None
    tunnel_drives_s: dict[tuple[int, ...], float] | None = None
    """This caches the map's answers for the trip's silences."""
    _stop_rows: Rows | None = None

    @classmethod
    def starting(cls, id: str, start_s: float, stops: Sequence[PlannedStop]) -> "WatchedTrip":
        return cls(id, (checked_plan(start_s, stops),))

    @property
    def start_s(self) -> float:
        return self.plans[0].from_s

    @property
    def zero_s(self) -> float:
        """Windows are aligned to the clock, so they are the same whenever the watch began."""
        return self.start_s - self.start_s % (WINDOW_MS // 1000)

    @property
    def paused_s(self) -> float | None:
        """Gives the time since which the trip has had no stops. No later point is kept."""
        latest = self.plans[-1]
        return None if latest.stops else latest.from_s

    @property
    def all_alerts(self) -> tuple[Alert, ...]:
        """Includes the alerts of earlier rides. A pause ends every episode."""
        alerts = self.alerts
        if alerts and (paused_s := self.paused_s):
            alerts = tuple(replace(x, end_s=x.end_s or max(paused_s, x.time_s)) for x in alerts)
        return self.history.alerts + alerts if self.history else alerts

    @property
    def stops(self) -> list[PlannedStop]:
        """Lists the stops of every plan, as the kernels number them."""
        return [stop for plan in self.plans for stop in plan.stops]

    def stop_rows(self) -> Rows:
        if self._stop_rows is None:
            self._stop_rows = stop_rows(self.plans, self.riders, self.zero_s)
        return self._stop_rows

    def ms(self, time_s: float) -> int:
        return round(1000 * (time_s - self.zero_s))

    def time_s(self, ms: int) -> float:
        return self.zero_s + ms / 1000

    def check_time(self, time_s: float, now_s: float, field: str) -> None:
        if fault := self._time_error(time_s, now_s):
            raise InvalidInput("BAD_TIME", fault, field)

    def in_time(
        self, points: Sequence[ReportedPoint | InvalidInput], now_s: float, field: str
    ) -> tuple[list[ReportedPoint], list[InvalidInput]]:
        """Returns the points whose times are acceptable, and the errors of the others."""
        valid, rejected = [], []
        from_s, to_s = self.start_s, min(now_s, self.start_s + MAX_TRIP_S)
        for i, point in enumerate(points):
            if isinstance(point, InvalidInput):
                rejected.append(point)
            elif from_s <= point.time_s <= to_s:
                valid.append(point)
            elif fault := self._time_error(point.time_s, now_s):
                rejected.append(InvalidInput("BAD_TIME", fault, f"{field}[{i}].time"))
            else:
                valid.append(point)
        return valid, rejected

    def valid_points(self) -> Rows:
        """Returns the points without the GPS jumps."""
        return self.points.compress(~locate(self.points, centre_of(self.plans))["is_jump"])

    def phone_of(self, rider_id: str) -> int:
        if rider_id not in self.riders:
            check_at_most(len(self.riders) + 1, MAX_PHONES - 1, "riders' phones", "rider_id")
            self.riders, self._stop_rows = (*self.riders, rider_id), None
        return self.riders.index(rider_id) + 1

    def add_points(self, phone: int, points: Sequence[ReportedPoint]) -> None:
        if paused_s := self.paused_s:
            points = [point for point in points if point.time_s <= paused_s and self.plans[0].stops]
        if points and phone == DRIVER and (newest_s := max(points).time_s) > self.newest_s:
            self.newest_s, self.is_silent = newest_s, False
        if self.history:
            points = [point for point in points if point.time_s >= self.start_s]
        if points:
            self.points, changed_ms = merge(self.points, packed(points, phone, self.zero_s))
            self.changed_ms = min(self.changed_ms, changed_ms)
            self.is_aligned &= phone == DRIVER

    def next_alert_id(self, kind: AlertKind) -> str:
        self.raised += 1
        return f"{self.id}/{self.raised}-{kind}"

    def clock(self, phone: int) -> Clock:
        return self.clocks[phone] if phone < len(self.clocks) else _UNKNOWN_CLOCK

    def set_clock(self, phone: int, clock: Clock, *, moves_points: bool) -> None:
        """`moves_points` says that the old offset was a wrong estimate, and not a changed clock."""
        earlier_s = clock.offset_s - self.clock(phone).offset_s
        count = max(len(self.clocks), phone + 1)
        self.clocks = tuple(clock if i == phone else self.clock(i) for i in range(count))
        if moves_points and earlier_s and (is_moved := self.points["phone"] == phone).any():
            moved = self.points[is_moved]
            moved["ms"] -= round(1000 * earlier_s)
            self.points, _ = merge(self.points[~is_moved], moved)
            if phone == DRIVER:
                self.newest_s -= earlier_s
            self.is_aligned = False
            self._note_change(-math.inf)

    def add_conversation(self, said: Conversation) -> None:
        before, self.conversation = self.conversation, self.conversation.merged(said)
        after = self.conversation
        for was, now in ((before.messages, after.messages), (before.calls, after.calls)):
            if was is None and now is not None:  # Silence is now known of the whole trip.
                self._note_change(-math.inf)
            elif differences := {*(was or ())} ^ {*(now or ())}:
                self._note_change(min(differences).time_s)

    def change_stops(self, from_s: float, stops: Sequence[PlannedStop]) -> None:
        """Stops from the trip's start or earlier replace the first plan."""
        plans = with_plan(self.plans, checked_plan(max(from_s, self.start_s), stops))
        if plans is not self.plans:
            self.plans, self._stop_rows = plans, None
            self._note_change(from_s if from_s > self.start_s else -math.inf)

    def pause(self, from_s: float) -> None:
        """`from_s` must not be before the latest plan's time."""
        self.plans = (*self.plans, StopPlan(from_s, ()))
        self.points = self.points[self.points["ms"] <= self.ms(from_s)]
        # A gap that one of the dropped points closed now runs up to the pause.
        self.is_silent |= self.newest_s > from_s
        self._note_change(from_s)

    def resumed(self, plan: StopPlan, tolerance_m: float) -> "WatchedTrip":
        """Starts afresh, so that the limits and the cost of a report are those of one ride."""
        earlier = self.history.tracks if self.history else ()
        history = EarlierRides((*earlier, self.track(tolerance_m)), self.all_alerts)
        history = history.since(plan.from_s - MAX_TRIP_S)
        clocks = self.clocks[: DRIVER + 1]
        return WatchedTrip(self.id, (plan,), clocks=clocks, raised=self.raised, history=history)

    def track(self, tolerance_m: float) -> CompressedTrack:
        phones = (self.points[self.points["phone"] == i] for i in range(len(self.riders) + 1))
        kept = [each[compress_in_time(each, float(tolerance_m))] for each in phones]
        return CompressedTrack(self.zero_s, self.riders, stored_points(np.concatenate(kept))[0])

    def _time_error(self, time_s: float, now_s: float) -> str:
        since_start_s = time_s - self.plans[0].from_s
        if time_s > now_s + CLOCK_SLACK_S:
            return f"is {time_s - now_s:,.0f} s ahead of the server's clock."
        if since_start_s < -CLOCK_SLACK_S and not self.history:
            return f"is {-since_start_s:,.0f} s before the trip's start_time."
        if since_start_s > MAX_TRIP_S:
            return f"is more than {MAX_TRIP_S // 3600} hours after the trip's start_time."
        return ""

    def _note_change(self, time_s: float) -> None:
        ms = self.ms(max(time_s, self.zero_s - MAX_TRIP_S))
        self.changed_ms = min(self.changed_ms, ms, UNCHANGED - 1)
