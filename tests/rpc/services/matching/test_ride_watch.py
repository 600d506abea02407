"""Watched trips, on the test's own clock, since the watch takes no points from the future."""

from itertools import pairwise

import pytest

from shunlu.errors import NotFound
from shunlu.geo import distance_m
from shunlu.rpc.runtime.dispatch import Call
from shunlu.rpc.services.matching.rides import RideCalls
from shunlu.rpc.services.matching.service import MatchingService
from shunlu.safety.watch.records import WatchState
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.safety_watch_pb2 import Alert
from tests.events.serving import opened_app
from tests.high_street import TOWN
from tests.rpc.backend import START_S, fix, order, trip
from tests.walking_town import walking_town


class Dispatch:
    """One watched trip, by default from a to e, which has just left."""

    def __init__(self, app, start="a", end="e"):
        self.app, self.time_s = app, 0
        self.matching, self.rides = MatchingService(app), RideCalls(app)
        self.trip = trip(start, end, trip_id="t", watched=True, max_detour_s=3600)
        self.put(self.trip)
        self.report(fix(self.trip, start, 0))

    def call(self):
        self.last_call = Call(now_s=START_S + self.time_s)
        return self.last_call

    def put(self, item):
        self.matching.upsert_trips(pb.UpsertTripsRequest(trips=[item]), self.call())

    def book(self, rider):
        call = self.call()
        self.matching.upsert_orders(
            [(pb.UpsertOrdersRequest(orders=[rider]), call)], call.stopwatch
        )
        request = pb.BookRequest(trip_id="t", order_id=rider.order_id)
        assert self.rides.book(request, self.call()).booked

    def report(self, *fixes):
        raw = self.rides.report_progress(pb.ReportProgressRequest(reports=fixes), self.call())
        return pb.ReportProgressResponse.FromString(raw).results

    def drive(self, names):
        """A fix every 10 s, at the town's 100 s an edge. This gives the kinds of new alerts."""
        kinds = []
        for a, b in pairwise(map(TOWN.at, names)):
            for step in range(1, 11):
                self.time_s += 10
                where = a.lat + (b.lat - a.lat) * step / 10, a.lng + (b.lng - a.lng) * step / 10
                (result,) = self.report(fix(self.trip, where, self.time_s))
                kinds += [alert.kind for alert in result.new_alerts]
        return kinds

    def trace(self, id="t"):
        return self.app.watches.trace(id, START_S + self.time_s)

    def watched_stops(self):
        stops = self.app.watches.trip_store.change(
            "t", lambda watched: watched.trip.plans[-1].stops, START_S, is_durable=False
        )
        return [stop.place for stop in stops]


@pytest.fixture
def dispatch(tmp_path):
    with opened_app(tmp_path, START_S) as app:
        yield Dispatch(app)


def test_only_a_watched_trips_fixes_reach_the_watch_and_late_ones_too(dispatch):
    dispatch.put(other := trip(trip_id="other"))
    dispatch.time_s = 200
    dispatch.report(fix(dispatch.trip, "b", 200), fix(other, "b", 100))
    (late,) = dispatch.report(fix(dispatch.trip, "a", 100))
    assert (late.reason, late.watch_fallbacks) == ("OLDER_FIX", [])
    assert [time_s - START_S for time_s, _, _ in dispatch.trace().driver_points()] == [0, 100, 200]
    with pytest.raises(NotFound):
        dispatch.trace("other")


@pytest.mark.parametrize(("is_booked", "expected"), [(False, [Alert.KIND_DEVIATION]), (True, [])])
def test_turning_back_is_one_alert_unless_a_booking_calls_for_it(dispatch, is_booked, expected):
    assert dispatch.drive("abcd") == []
    if is_booked:
        dispatch.book(order("d", "a"))
    assert dispatch.drive("dcba") == expected


def test_the_watch_expects_a_walker_at_the_meeting_points(tmp_path):
    town = walking_town()
    a, d, e, g = ((town.at(name).lat, town.at(name).lng) for name in "adeg")
    with opened_app(tmp_path, START_S, roads=town.folder) as app:
        dispatch = Dispatch(app, a, d)
        dispatch.book(order(e, g, max_walk_m=250))
        stops = zip(dispatch.watched_stops(), "chd", strict=True)
        assert all(distance_m(place, town.at(name)) < 0.1 for place, name in stops)


def test_each_change_of_the_stops_reaches_the_watch(dispatch):
    def places(names):
        return [TOWN.at(name) for name in names]

    dispatch.book(order("b", "d", order_id="rides"))
    dispatch.book(order("c", "d", order_id="cancels"))
    assert dispatch.watched_stops() == places("bcdde")
    request = pb.CancelBookingRequest(trip_id="t", order_id="cancels")
    dispatch.rides.cancel_booking(request, dispatch.call())
    assert dispatch.watched_stops() == places("bde")
    dispatch.drive("ab")
    request = pb.CompleteStopRequest(trip_id="t", order_id="rides", kind="KIND_PICKUP")
    dispatch.rides.complete_stop(request, dispatch.call())
    assert dispatch.watched_stops() == places("de")


def test_the_watch_pauses_while_the_trip_is_not_watched(dispatch):
    dispatch.put(trip(trip_id="t"))
    assert dispatch.watched_stops() == []
    dispatch.put(dispatch.trip)
    dispatch.drive("ab")
    assert dispatch.watched_stops() == [TOWN.at("e")]


@pytest.mark.parametrize(
    "end",
    [
        lambda d: d.rides.cancel_trip(pb.CancelTripRequest(trip_id="t"), d.call()),
        lambda d: d.matching.remove_trips(pb.RemoveTripsRequest(removals=[{"id": "t"}]), d.call()),
    ],
)
def test_the_watch_ends_with_the_trip(dispatch, end):
    assert dispatch.trace().state is not WatchState.ENDED
    end(dispatch)
    assert dispatch.trace().state is WatchState.ENDED


def test_a_fix_that_the_watch_cannot_take_still_moves_the_car(dispatch):
    dispatch.app.watches.end("t", START_S)
    (result,) = dispatch.report(fix(dispatch.trip, "b", 100))
    assert result.reason == ""
    assert result.watch_fallbacks == dispatch.last_call.fallbacks == ["TRIP_OVER"]
    assert dispatch.app.book.view.live_trip("t", START_S).trip.progress.place == TOWN.at("b")
