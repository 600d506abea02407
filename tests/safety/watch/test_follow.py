"""Matching feeds these watches through `Watches.follow`, on both kinds of trip store."""

from unittest.mock import patch

import pytest

from shunlu.errors import NotFound, Unavailable
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.watches import AlertChanges, TripUpdate
from shunlu.store.sqlite_database import Database
from tests.safety.watch.rides import (
    START_S,
    TURNING_BACK,
    drive,
    heard,
    stop,
    stored_trip,
    timeline,
    two_processes,
    watching,
)

POINTS = drive(*TURNING_BACK)
EAST, HOUR_S = [stop(5000)], 3600


@pytest.fixture(params=[watching, two_processes])
def opened(request):
    return request.param


@pytest.fixture
def watches(tmp_path, opened):
    with opened(tmp_path) as watches:
        yield watches


def follow(watches, stops, at_s, points=(), now_s=None):
    (news,) = watches.follow(
        [TripUpdate("t", stops, START_S + at_s, points)], START_S + (now_s or at_s)
    )
    return news


def test_the_first_points_start_the_watch_and_stops_alone_do_not(watches, tmp_path):
    assert follow(watches, EAST, 0) == AlertChanges([], [], ())
    with pytest.raises(NotFound):
        watches.trace("t", START_S)
    news = follow(watches, EAST, 500, POINTS[6:101])
    assert [each[:2] for each in timeline(news.raised)] == [("deviation", 210)]
    assert stored_trip(tmp_path, "t", START_S).start_s == START_S + 30


def test_new_stops_hold_from_their_time_and_never_from_before_the_latest_plan(watches, tmp_path):
    follow(watches, EAST, 210, POINTS[:43])
    follow(watches, [stop(0), *EAST], 210)
    follow(watches, [stop(-900), *EAST], 100, now_s=215)
    assert follow(watches, [stop(-900), *EAST], 1100, POINTS[43:]).alerts == ()
    plans = stored_trip(tmp_path, "t", START_S).plans
    assert [(x.from_s - START_S, x.stops[0]) for x in plans] == [(0, *EAST), (210, stop(-900))]


def test_an_update_without_points_and_the_end_of_many_use_up_no_news(watches):
    follow(watches, EAST, 100, POINTS[:21])
    watches.maintain(START_S + 280)
    assert not follow(watches, [stop(4000), *EAST], 290).raised
    news = follow(watches, [stop(4000), *EAST], 300, drive((300, 3000)))
    assert timeline(news.raised) == [("lost_signal", 100, 280, 300)]
    watches.maintain(START_S + 480)
    watches.end_all(["unknown", "t"], START_S + 490)
    assert watches.trace("t", START_S + 490).state == "ended"
    assert timeline(watches.end("t", START_S + 490).raised) == [("lost_signal", 300, 480, None)]
    assert follow(watches, EAST, 500, POINTS[100:101]).reason == "TRIP_OVER"


def test_a_later_journey_under_the_same_id_is_watched(watches):
    follow(watches, EAST, 100, POINTS[:21])
    watches.end_all(["t"], START_S + 100)
    points = drive(*TURNING_BACK, start_s=START_S + HOUR_S)[:101]
    update = TripUpdate("t", EAST, START_S + HOUR_S, points, journey_s=START_S + 200)
    (news,) = watches.follow([update], START_S + HOUR_S + 500)
    assert timeline(news.raised) == [("deviation", HOUR_S + 210, HOUR_S + 450, None)]


@pytest.mark.parametrize("offset_s", [-600, 240, 600])
def test_a_new_stop_holds_from_where_the_car_was_whatever_its_clock(watches, offset_s):
    for point in drive(*TURNING_BACK, every_s=15):
        at_s = point.time_s - START_S
        stops = EAST if at_s < 210 else [stop(-900), *EAST]
        news = follow(watches, stops, at_s, [point._replace(time_s=point.time_s + offset_s)])
        assert (news.alerts, news.rejected) == ((), [])


def test_a_bad_update_fails_alone(tmp_path, opened):
    some, ahead = POINTS[:2], [Point(START_S + HOUR_S, 0, 10)]
    sent = [(EAST, some), (EAST * 65, some), (EAST, ahead), (EAST, some + ahead), (EAST, some)]
    with opened(tmp_path, max_trips=2) as watches:
        updates = [
            TripUpdate(str(i), stops, START_S, points) for i, (stops, points) in enumerate(sent)
        ]
        found = watches.follow(updates, START_S + 5)
    reasons = [getattr(each, "reason", None) for each in found]
    assert reasons == [None, "TOO_LARGE", "BAD_TIME", None, "WATCH_FULL"]
    assert [error.field for error in found[3].rejected] == ["points[2].time"]


def test_a_thousand_starts_take_a_few_commits(watches, tmp_path):
    updates = [TripUpdate(str(i), EAST, START_S, POINTS[:1]) for i in range(1000)]
    with patch.object(Database, "write", autospec=True, side_effect=Database.write) as spy:
        watches.follow(updates, START_S)
    assert spy.call_count <= 5
    assert len(stored_trip(tmp_path, "999", START_S).points) == 1


def test_a_failing_store_is_each_updates_error_only_where_it_is_shared(watches):
    with patch.object(Database, "write", side_effect=Unavailable("STORE_FAILED", "no.")):
        news = follow(watches, EAST, 500, POINTS[:101])
    assert isinstance(news, Unavailable if watches.is_shared else AlertChanges)


def test_nothing_is_judged_between_rides(watches):
    follow(watches, [], 0, drive((0, 0)))
    watches.maintain(START_S + 600)
    follow(watches, [stop(2100)], 600)
    follow(watches, [stop(2100)], 810, drive((600, 0), (810, 2100)))
    follow(watches, [], 810)
    # It drives away from its last stop, stands for 20 minutes, and falls silent.
    follow(watches, [], 2400, drive((815, 2100), (1200, -2000), (2400, -2000)))
    watches.maintain(START_S + 3000)
    # Its next batch begins with five minutes in the wrong direction, from before the booking.
    news = follow(watches, EAST, 3600, drive((3000, 2000), (3600, -4000), (3700, -3000)), 3700)
    watches.maintain(START_S + 3701)
    assert (news.alerts, news.rejected, heard(watches)) == ((), [], [])
    points = watches.trace("t", START_S + 3701).driver_points()
    assert [point.time_s - START_S for point in points] == [600, 810, 3600, 3700]
    watches.maintain(START_S + 3880)
    assert heard(watches) == ["+lost_signal"]


def test_a_pause_ends_an_episode_and_the_next_ride_has_its_own(watches):
    (first,) = follow(watches, EAST, 500, POINTS[:101]).raised
    follow(watches, [], 500)
    follow(watches, EAST, 1500)
    news = follow(watches, EAST, 2000, drive(*TURNING_BACK, start_s=START_S + 1500)[:101])
    assert timeline(news.alerts) == [("deviation", 210, 450, 500), ("deviation", 1710, 1950, None)]
    assert (news.raised, news.withdrawn_ids) == ([news.alerts[1]], [])
    assert first.id == news.alerts[0].id != news.alerts[1].id


@pytest.mark.parametrize(("paused_s", "kept"), [(200, []), (290, [("lost_signal", 100, 280, 290)])])
def test_a_late_pause_keeps_only_the_silence_that_came_before_it(watches, paused_s, kept):
    follow(watches, EAST, 100, POINTS[:21])
    watches.maintain(START_S + 280)
    follow(watches, EAST, 300, drive((300, 3000)))
    assert timeline(follow(watches, [], paused_s, now_s=310).alerts) == kept


def test_a_car_that_is_never_empty_is_watched_past_200_plans(watches):
    for i in range(230):
        points = drive((10 * i, 100 * i), (10 * i + 5, 100 * i + 50))
        news = follow(watches, [stop(30_000 + i)], 10 * i, points, 10 * i + 5)
        assert (news.alerts, news.rejected) == ((), [])
    news = follow(watches, [stop(30_229)], 2700, drive((2300, 23_000), (2700, 19_000)))
    assert [alert.kind for alert in news.raised] == ["deviation"]


def test_it_is_watched_past_24_hours(tmp_path, opened):
    with opened(tmp_path, lost_signal_s=2 * HOUR_S) as watches:
        for hour in range(26):
            news = follow(watches, [stop(0)], hour * HOUR_S, drive((hour * HOUR_S, 0)))
            assert (news.alerts, news.rejected) == ((), [])
        last = watches.trace("t", START_S + 25 * HOUR_S).driver_points()[-1]
    assert last.time_s == START_S + 25 * HOUR_S


def test_a_watch_that_expired_over_a_break_resumes_with_its_alerts(watches):
    (first,) = follow(watches, EAST, 500, POINTS[:101]).raised
    follow(watches, [], 500)
    watches.maintain(START_S + 3 * HOUR_S)
    assert watches.trace("t", START_S + 3 * HOUR_S).state == "expired"
    again = drive(*TURNING_BACK, start_s=START_S + 3 * HOUR_S)[:101]
    news = follow(watches, EAST, 3 * HOUR_S + 500, again)
    watches.maintain(START_S + 3 * HOUR_S + 500)
    assert [alert.id for alert in news.alerts] == [first.id, "t/2-deviation"]
    assert (news.raised, heard(watches)) == ([news.alerts[1]], ["+deviation"] * 2)
