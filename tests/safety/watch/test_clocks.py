"""A phone's wrong clock changes no alert."""

import pytest

from shunlu.safety.watch.files import read_trips
from shunlu.safety.watch.watches import PointReport, TripUpdate
from shunlu.tables import ReadOptions
from tests.safety.watch.rides import (
    START_S,
    TURNING_BACK,
    drive,
    heard,
    judged,
    stop,
    timeline,
    two_processes,
    watching,
)

STRAIGHT = drive((0, 0), (500, 5000))
LEFT_BEHIND = drive((0, 0), (102, 1020), (500, 1020))


def skewed(points, offset_s):
    return [point._replace(time_s=point.time_s + offset_s) for point in points]


@pytest.fixture(params=[watching, two_processes])
def watches(tmp_path, request):
    with request.param(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        yield watches


def report_live(watches, driver, rider=(), driver_s=lambda _: 0, rider_s=lambda _: 0):
    """Sends each 15 s as they end. The functions give each clock's offset at a time."""
    for at_s in range(0, int(driver[-1].time_s - START_S) + 1, 15):
        batches = [
            skewed([p for p in points if at_s - 15 < p.time_s - START_S <= at_s], offset_s(at_s))
            for points, offset_s in ((driver, driver_s), (rider, rider_s))
        ]
        news = watches.report("t", PointReport(*batches), START_S + at_s)
        watches.maintain(START_S + at_s)
        assert not news.rejected
    return news.alerts


@pytest.mark.parametrize(("driver_s", "rider_s"), [(240, 0), (0, -240), (-600, 600), (600, -600)])
def test_live_alerts_have_the_servers_times(watches, driver_s, rider_s):
    alerts = report_live(watches, STRAIGHT, LEFT_BEHIND, lambda _: driver_s, lambda _: rider_s)
    # The gap passes 300 m at 132 s. In the window at 465 s the car is near the destination.
    assert timeline(alerts) == [("phones_apart", 135, 195, 465)]
    assert heard(watches) == ["+phones_apart"]


@pytest.mark.parametrize(
    "offset_s",
    [
        pytest.param(lambda at_s: 400 * (at_s < 150), id="a fast clock is put right"),
        pytest.param(lambda at_s: -400 * (at_s < 150), id="a slow clock is put right"),
        pytest.param(lambda at_s: 400 * (at_s >= 150), id="a clock is set forward"),
        pytest.param(lambda at_s: 400 * (at_s == 150), id="one batch is from the future"),
    ],
)
def test_a_clock_that_changes_on_the_way(watches, offset_s):
    alerts = report_live(watches, drive(*TURNING_BACK)[:101], driver_s=offset_s)
    assert timeline(alerts) == [("deviation", 210, 450, None)]
    assert heard(watches) == ["+deviation"]


@pytest.mark.parametrize("offset_s", [-60, 60])
def test_a_small_error_that_is_put_right_moves_no_earlier_point(watches, offset_s):
    alerts = report_live(watches, STRAIGHT, LEFT_BEHIND, lambda at_s: offset_s * (at_s < 300))
    assert timeline(alerts) == [("phones_apart", 135, 195, 465)]


@pytest.mark.parametrize("driver", [STRAIGHT, LEFT_BEHIND], ids=["moving", "standing"])
def test_a_retry_that_is_as_late_as_the_clock_is_fast_moves_no_point(watches, driver):
    fast = skewed(driver[:80], 60)
    for i, point in enumerate(fast):
        watches.report("t", PointReport([point], [driver[i]]), START_S + 5 * i)
        if i == 50:
            watches.report("t", PointReport([fast[i - 12]]), START_S + 5 * i)
    track = watches.trace("t", START_S).driver_points()
    assert [track[i].time_s - START_S for i in (0, -1)] == [0, 395]
    assert not heard(watches)


def test_a_riders_late_first_batch_from_before_the_start_is_no_slow_clock(watches):
    stops = [stop(1000, is_pickup=True), stop(5000)]
    watches.update_stops("t", stops, START_S, START_S)
    watches.report("t", PointReport(STRAIGHT[:81]), START_S + 400)
    rider = drive((-60, 1000), (100, 1000), (250, 2500))
    assert watches.report("t", PointReport((), rider), START_S + 400).alerts == ()


def test_a_clock_that_is_put_right_between_rides(watches):
    def follow(at_s, stops, offset_s):
        points = skewed([STRAIGHT[at_s // 5]], offset_s)
        watches.follow([TripUpdate("u", stops, START_S + at_s, points)], START_S + at_s)

    follow(0, [stop(5000)], 240)
    follow(5, [], 240)
    for at_s in range(400, 450, 5):
        follow(at_s, [stop(5000)], 0)
    assert watches.trace("u", START_S).driver_points()[-1].time_s == START_S + 445


def test_a_late_first_batch_understates_a_fast_clock_only_until_the_next(watches):
    points = skewed(drive(*TURNING_BACK), 240)
    watches.report("t", PointReport(points[:10]), START_S + 145)
    news = watches.report("t", PointReport(points[10:101]), START_S + 500)
    assert timeline(news.alerts) == [("deviation", 210, 450, None)]


def test_a_simulation_that_runs_ahead_of_the_server_keeps_its_intervals(watches):
    for point in drive(*TURNING_BACK, every_s=30)[:18]:
        news = watches.report("t", PointReport([point]), START_S)
    assert [(x.kind, x.time_s - x.start_s) for x in news.alerts] == [("deviation", 240)]


def test_a_stray_time_in_a_batch_moves_no_other(watches):
    news = watches.report("t", PointReport(STRAIGHT[:3] + skewed(STRAIGHT[:1], 700)), START_S + 10)
    assert [error.field for error in news.rejected] == ["driver_points[3].time"]
    assert watches.trace("t", START_S).driver_points()[0].time_s == START_S


def test_a_silent_start_that_the_server_saw_stays_an_alert(watches):
    watches.maintain(START_S + 180)
    news = watches.report("t", PointReport(STRAIGHT[48:50]), START_S + 245)
    assert timeline(news.alerts) == [("lost_signal", 0, 180, 240)]


def test_a_slow_clock_that_joins_late_is_found_by_its_track(watches):
    driver = drive((0, 0), (990, 4950))
    assert report_live(watches, driver, driver[60:], rider_s=lambda _: -240) == ()
    assert watches.trace("t", START_S).rider_points()[""][0].time_s == START_S + 300


def test_a_rider_in_the_car_behind_is_apart_when_both_clocks_are_known(watches):
    following = drive((0, 0), (120, 0), (500, 3800))
    assert [x.kind for x in report_live(watches, STRAIGHT, following)] == ["phones_apart"]


@pytest.mark.parametrize("offset_s", [-1200, -240, -40, 40, 240, 1200])
def test_tracks_alone_give_the_offset(offset_s):
    assert judged(STRAIGHT, riders={"": skewed(STRAIGHT, offset_s)}) == ()
    alerts = judged(STRAIGHT, riders={"": skewed(LEFT_BEHIND, offset_s)})
    assert timeline(alerts) == [("phones_apart", 135, 195, 465)]


def read(tmp_path, **phones):
    lines = [
        f"t,{name},{p.time_s},{p.lat},{p.lng}" for name, points in phones.items() for p in points
    ]
    (tmp_path / "points.csv").write_text("\n".join(["trip_id,phone,time,lat,lng", *lines]))
    (trip,), notes = read_trips(tmp_path / "points.csv", None, ReadOptions())
    return trip, notes


def test_in_a_table_a_rider_who_never_moves_is_aligned_by_the_ends(tmp_path):
    trip, _ = read(tmp_path, driver=STRAIGHT, rider=skewed(drive((0, 0), (500, 0)), -240))
    assert (trip.start_s, trip.clock(1).offset_s) == (START_S, -240)


def test_a_week_rollover_sets_the_riders_points_aside_however_many_they_are(tmp_path):
    rolled = skewed(drive((0, 0), (500, 5000), every_s=1), -1024 * 7 * 86_400)
    trip, notes = read(tmp_path, driver=STRAIGHT, rider=rolled)
    assert (trip.start_s, trip.riders, len(trip.points)) == (START_S, (), len(STRAIGHT))
    assert "501" in " ".join(notes)
