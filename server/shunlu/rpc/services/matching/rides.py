"""Serves the calls of MatchingService that take a ride from its booking to its drop-off."""

from shunlu.app import App
from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.limits import MAX_BATCH, check_at_most, check_id
from shunlu.matching import life_cycle
from shunlu.matching.booking import BookingRequest, book_order
from shunlu.matching.future_fixes import replace_future_fixes
from shunlu.matching.items import Trip
from shunlu.matching.obstacles import Obstacle, Refused
from shunlu.matching.plans import TripPlan
from shunlu.matching.progress import FixReport, report_progress
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.services.converters import parse_place, seconds
from shunlu.rpc.services.matching.formatting import Formatter, obstacles
from shunlu.rpc.services.matching.parsing import Parser, stop_of
from shunlu.rpc.services.matching.ride_watch import RideWatch
from shunlu.rpc.services.matching.trip_status import plan_obstacles, progress_results
from shunlu.v1 import matching_pb2 as pb

Versioned = pb.BookRequest | pb.CancelBookingRequest | pb.CancelTripRequest | pb.CompleteStopRequest


class RideCalls:
    def __init__(self, app: App) -> None:
        self._book = app.book
        self._watch = RideWatch(app)
        self._parse = Parser(app.settings.datum, app.settings.matching.route_tolerance_m)
        self._format = Formatter(app.settings.datum, estimated=app.settings.no_map)

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "Book": Method(self.book, executors.writes),
            "CancelBooking": Method(self.cancel_booking, executors.writes),
            "CancelTrip": Method(self.cancel_trip, executors.writes),
            "CompleteStop": Method(self.complete_stop, executors.writes),
            "ReportProgress": Method(self.report_progress, executors.writes),
        }

    def book(self, request: pb.BookRequest, call: Call) -> pb.BookResponse:
        has, datum = request.HasField, self._parse.datum
        pickup_point, dropoff_point = (
            parse_place(getattr(request, name), datum, name) if has(name) else None
            for name in ("pickup_point", "dropoff_point")
        )
        booking = BookingRequest(
            request.trip_id,
            request.order_id,
            _trip_version(request),
            seconds(request.pickup_time, "pickup_time") if has("pickup_time") else None,
            request.order_version if has("order_version") else None,
            request.request_id,
            (pickup_point, dropoff_point),
        )
        plan = book_order(self._book, booking, call.now_s)
        call.estimated = self._format.estimated
        if not isinstance(plan, TripPlan):
            return pb.BookResponse(obstacles=_refusal(plan, call))
        self._tell_watch(plan.trip, call.now_s, call)
        return pb.BookResponse(booked=True, plan=self._format.plan(plan))

    def cancel_booking(
        self, request: pb.CancelBookingRequest, call: Call
    ) -> pb.CancelBookingResponse:
        try:
            trip, is_reopened = life_cycle.cancel_booking(
                self._book,
                request.trip_id,
                request.order_id,
                _trip_version(request),
                call.now_s,
                reopen=request.reopen,
            )
        except Refused as refused:
            plan, _ = self._planned(self._stored(request.trip_id, call), call)
            return pb.CancelBookingResponse(plan=plan, obstacles=_refusal(refused.obstacles, call))
        self._tell_watch(trip, call.now_s, call)
        plan, broken = self._planned(trip, call)
        return pb.CancelBookingResponse(
            cancelled=True, reopened=is_reopened, plan=plan, obstacles=broken
        )

    def cancel_trip(self, request: pb.CancelTripRequest, call: Call) -> pb.CancelTripResponse:
        try:
            ending = life_cycle.cancel_trip(
                self._book, request.trip_id, _trip_version(request), call.now_s
            )
        except Refused as refused:
            return pb.CancelTripResponse(obstacles=_refusal(refused.obstacles, call))
        if ending.was_watched:
            self._watch.end([request.trip_id], call)
        return pb.CancelTripResponse(
            cancelled=True,
            reopened_order_ids=ending.reopened_ids,
            unserved_order_ids=ending.unserved_ids,
        )

    def complete_stop(self, request: pb.CompleteStopRequest, call: Call) -> pb.CompleteStopResponse:
        stop = stop_of(request, "kind")
        time_s = seconds(request.time, "time") if request.HasField("time") else None
        try:
            trip = life_cycle.complete_stop(
                self._book, request.trip_id, stop, time_s, _trip_version(request), call.now_s
            )
        except Refused as refused:
            plan, _ = self._planned(self._stored(request.trip_id, call), call)
            return pb.CompleteStopResponse(plan=plan, obstacles=_refusal(refused.obstacles, call))
        self._tell_watch(trip, min(time_s or call.now_s, call.now_s), call)
        plan, broken = self._planned(trip, call)
        return pb.CompleteStopResponse(completed=True, plan=plan, obstacles=broken)

    def report_progress(self, request: pb.ReportProgressRequest, call: Call) -> bytes:
        check_at_most(len(request.reports), MAX_BATCH, "items", "reports")
        reports = [attempt(self._report, each) for each in request.reports]
        call.stopwatch.lap("parse")
        errors = report_progress(self._book, reports, call.now_s)
        errors = replace_future_fixes(self._book, reports, errors, call.now_s)
        call.stopwatch.lap("place")
        news = self._watch.report(reports, call)
        call.stopwatch.lap("watch")
        call.estimated = self._format.estimated
        call.rejections += [error.reason for error in errors if error]
        ids = [each.trip_id for each in request.reports]
        results = progress_results(self._book.view, ids, errors, news, call.now_s)
        return self._format.progress(results)

    def _report(self, report: pb.ProgressReport) -> FixReport:
        check_id(id := report.trip_id, "trip_id")
        if not report.HasField("time"):
            raise InvalidInput("BAD_TIME", "is unset.", "time")
        return FixReport(
            id, parse_place(report.place, self._parse.datum, "place"), seconds(report.time, "time")
        )

    def _tell_watch(self, trip: Trip, from_s: float, call: Call) -> None:
        if trip.watched:
            self._watch.update_stops([trip.id], from_s, call)

    def _stored(self, trip_id: str, call: Call) -> Trip | None:
        stored = self._book.view.live_trip(trip_id, call.now_s)
        return stored.trip if stored else None

    def _planned(self, trip: Trip | None, call: Call) -> tuple[pb.Plan | None, list[pb.Obstacle]]:
        """Returns the plan and the limits that it breaks, or why there is no plan."""
        if trip is None:
            return None, []
        call.estimated = self._format.estimated
        plan = attempt(self._book.matcher.plan_trip, trip, call.now_s)
        if isinstance(plan, ShunluError):
            return None, obstacles([Obstacle(plan.reason, str(plan))])
        return self._format.plan(plan), plan_obstacles(plan.obstacles, call)


def _trip_version(request: Versioned) -> int | None:
    return request.trip_version if request.HasField("trip_version") else None


def _refusal(found: list[Obstacle], call: Call) -> list[pb.Obstacle]:
    call.rejections.append(found[0].reason)
    return obstacles(found)
