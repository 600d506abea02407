import sqlite3
import tracemalloc
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest

from shunlu.errors import Exhausted, InvalidInput, NotFound, Unavailable, Unsupported
from shunlu.safety.conversation import Conversation, Party, message
from shunlu.safety.watch import feed
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.watches import PointReport
from shunlu.store.sqlite import SqliteStore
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
from tests.safety.watch.samples import FORMAT_1

DAY_S = 86_400
POINTS = drive(*TURNING_BACK)
FULL_DISK = Unavailable("STORE_FAILED", "no room.")


@pytest.fixture(params=[watching, two_processes])
def opened(request):
    return request.param


@pytest.fixture
def watches(tmp_path, opened):
    with opened(tmp_path) as watches:
        assert watches.start("t", [stop(5000)], START_S, START_S)
        yield watches


def send(watches, from_s, to_s, now_s=None):
    batch = [point for point in POINTS if from_s <= point.time_s - START_S <= to_s]
    return watches.report("t", PointReport(batch), START_S + (now_s or to_s))


def test_silence_alerts_with_no_call_and_is_the_same_episode_when_points_resume(watches):
    send(watches, 0, 100)
    watches.maintain(START_S + 279)
    assert not heard(watches)
    for now_s in (280, 290):
        watches.maintain(START_S + now_s)
    news = send(watches, 300, 320)
    assert timeline(news.raised) == [("lost_signal", 100, 280, 300)]
    assert heard(watches) == ["+lost_signal"]


def test_a_trip_that_never_reports_has_a_lost_signal_with_no_place(watches):
    watches.maintain(START_S + 180)
    (alert,) = watches.end("t", START_S + 200).raised
    assert (timeline([alert]), alert.place) == ([("lost_signal", 0, 180, None)], None)


def test_resending_old_points_is_no_sign_of_life(watches):
    send(watches, 0, 100)
    send(watches, 0, 100, now_s=250)
    watches.maintain(START_S + 280)
    assert heard(watches) == ["+lost_signal"]


def test_points_from_a_tunnel_withdraw_the_alert(watches):
    send(watches, 0, 100)
    watches.maintain(START_S + 280)
    (alert,) = watches.report("t", PointReport(), START_S + 281).raised
    news = send(watches, 100, 300)
    assert (news.withdrawn_ids, news.alerts) == ([alert.id], ())
    watches.maintain(START_S + 300)
    assert heard(watches) == ["+lost_signal", "-lost_signal"]


def test_a_rider_who_joins_makes_the_way_to_them_no_deviation(watches, tmp_path):
    send(watches, 0, 210)
    stops = [stop(-900, is_pickup=True), stop(5000)]
    for now_s in (210, 215):
        watches.update_stops("t", stops, START_S + now_s, START_S + now_s)
    assert send(watches, 210, 1100).alerts == ()
    assert len(stored_trip(tmp_path, "t", START_S).plans) == 2


def test_a_rider_who_cancels_makes_it_one(watches):
    watches.update_stops("t", [stop(2100), stop(-900), stop(5000)], START_S, START_S)
    send(watches, 0, 210)
    watches.update_stops("t", [stop(5000)], START_S + 210, START_S + 210)
    assert [alert.kind for alert in send(watches, 210, 1100).raised] == ["deviation"]


def test_a_late_update_withdraws_the_alert_that_it_explains(watches):
    (alert,) = send(watches, 0, 500).raised
    news = watches.update_stops("t", [stop(-900), stop(5000)], START_S + 210, START_S + 500)
    assert news.withdrawn_ids == [alert.id]


def test_points_at_impossible_times_are_rejected_one_by_one(watches):
    points = [Point(START_S + offset_s, 0, 10) for offset_s in (-400, 5, 8 * 3600)]
    news = watches.report("t", PointReport(points), START_S + 10)
    assert [str(error) for error in news.rejected] == [
        "driver_points[0].time: is 400 s before the trip's start_time.",
        "driver_points[2].time: is 28,790 s ahead of the server's clock.",
    ]
    assert watches.trace("t", START_S).driver_points() == [points[1]]


def test_retries_change_nothing_and_an_ended_trip_stays_ended(watches):
    send(watches, 0, 500)
    assert not watches.start("t", [stop(0)], START_S, START_S + 500)
    first, again = (watches.end("t", START_S + 500) for _ in range(2))
    assert len(first.alerts) == 1
    assert again.alerts == first.alerts
    with pytest.raises(NotFound):
        send(watches, 500, 600)
    with pytest.raises(Unsupported, match="is over"):
        watches.start("t", [stop(5000)], START_S, START_S + 600)


def test_limits(tmp_path, opened):
    with opened(tmp_path, max_trips=1) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        with pytest.raises(Exhausted):
            watches.start("u", [stop(5000)], START_S, START_S)
        for rider in range(15):
            watches.report("t", PointReport((), POINTS[:1], str(rider)), START_S)
        with pytest.raises(InvalidInput, match="the limit is 15"):
            watches.report("t", PointReport((), POINTS[:1], "one more"), START_S)


@pytest.mark.parametrize("saved_by", ["maintain", "flush"])
@pytest.mark.parametrize("stopped_s", [400, 480])
def test_a_restart_neither_loses_an_episode_nor_raises_it_twice(
    tmp_path, opened, saved_by, stopped_s
):
    with watching(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        before = send(watches, 0, stopped_s).raised
        getattr(watches, saved_by)(START_S + stopped_s)
    with opened(tmp_path, START_S + 1000) as watches:
        # The server was away, so the phones were not silent.
        watches.maintain(START_S + 1001)
        after = send(watches, stopped_s, 1100).raised
    assert [each[:3] for each in timeline(before + after)] == [("deviation", 210, 450)]


def test_a_report_does_not_touch_the_store_and_a_failed_save_is_tried_again(tmp_path):
    with watching(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        with patch.object(SqliteStore, "write", side_effect=FULL_DISK):
            assert send(watches, 0, 500).raised
            for failing in (watches.maintain, lambda now_s: watches.end("t", now_s)):
                with pytest.raises(Unavailable):
                    failing(START_S + 500)
        watches.maintain(START_S + 501)
    with watching(tmp_path, START_S + 502) as watches:
        trace = watches.trace("t", START_S + 502)
    assert (trace.state, len(trace.alerts)) == ("watched", 1)


@pytest.mark.parametrize("is_down", [False, True])
def test_a_trip_that_is_never_ended_expires_and_its_trace_goes_after_30_days(
    tmp_path, opened, is_down
):
    with opened(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        send(watches, 0, 100)
        watches.maintain(START_S + 7299)
        assert watches.trace("t", START_S + 7299).state == "watched"
        if not is_down:
            watches.maintain(START_S + 7300)
            assert watches.trace("t", START_S + 7300).state == "expired"
    with opened(tmp_path, START_S + DAY_S) as watches:
        watches.maintain(START_S + DAY_S)
        assert watches.trace("t", START_S + 30 * DAY_S + 100).state == "expired"
        with pytest.raises(NotFound):
            watches.trace("t", START_S + 30 * DAY_S + 101)


def test_with_no_days_to_keep_it_no_point_stays_in_the_store(tmp_path, opened):
    with opened(tmp_path, keep_traces_days=0) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        send(watches, 0, 100)
        watches.end("t", START_S + 100)
    with closing(SqliteStore(tmp_path)) as store:
        assert [record.payload for record in store.changes(0, 9)] == [None, None]


def test_a_compressed_trace_keeps_the_times_of_a_stand(watches):
    points = drive((0, 0), (200, 2000), (500, 2000), (800, 5000))
    watches.report("t", PointReport(points, points[:3], "ann"), START_S + 800)
    watches.end("t", START_S + 800)
    trace = watches.trace("t", START_S + 800)
    assert [point.time_s - START_S for point in trace.driver_points()] == [0, 200, 500, 800]
    assert np.allclose(trace.rider_points()["ann"], points[0:3:2], rtol=0, atol=1e-6)


def test_no_text_reaches_the_disk(watches, tmp_path):
    said = Conversation(messages=(message(Party.RIDER, START_S, "wrong way, Mr Zebulon"),))
    watches.report("t", PointReport(conversation=said), START_S)
    watches.flush(START_S)
    assert stored_trip(tmp_path, "t", START_S).conversation.messages[0].cues
    assert not any(b"Zebulon" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("opened", [watching])
def test_half_an_hour_from_two_phones_at_a_point_a_second_takes_under_20_kb(watches):
    points = drive((0, 0), (1800, 5000), every_s=1)
    watches.report("t", PointReport(points, points), START_S + 1800)
    tracemalloc.start()
    for number in range(10):
        watches.start(str(number), [stop(5000)], START_S, START_S)
        watches.report(str(number), PointReport(points, points), START_S + 1800)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # At the least, 2 × 360 points of 13 bytes.
    assert 9360 < held_bytes / 10 < 20_000


@pytest.mark.parametrize("opened", [watching])
def test_a_reader_who_falls_behind_the_backlog_can_tell(watches, monkeypatch):
    monkeypatch.setattr(feed, "BACKLOG", 3)
    (alert,) = send(watches, 0, 500).raised
    news = feed.AlertFeed(10)
    news.publish([feed.AlertEvent(alert, False)] * 5)
    assert [(at, len(read)) for at, read in map(news.after, (10, 12, 14, 16))] == [
        (12, 3),
        (12, 3),
        (14, 1),
        (12, 3),
    ]


def test_the_first_format_opens(tmp_path, opened):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.executescript((FORMAT_1 / "store.sql").read_text())
    with opened(tmp_path, START_S + 500) as watches:
        news, ended = send(watches, 500, 1100), watches.trace("ended", START_S + 500)
    assert (news.raised, timeline(news.alerts)[0][:3]) == ([], ("deviation", 210, 450))
    assert [point.time_s - START_S for point in ended.driver_points()] == [0, 210, 500]
    assert [alert.kind for alert in ended.alerts] == ["deviation"]
