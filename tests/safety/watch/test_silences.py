"""Tunnels, and a phone's own rate, explain silence."""

import numpy as np
import pytest

from shunlu._native import SnapTo
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.watches import PointReport
from tests.safety.watch.rides import (
    START_S,
    drive,
    heard,
    judged,
    stop,
    timeline,
    two_processes,
    watching,
)
from tests.towns import draw

ROAD = {"highway": "primary"}


@pytest.fixture(scope="module")
def town():
    """The tunnel from b to c is 6 km long. The way to f passes its mouth."""
    ways = {"ab": ROAD, "bc": ROAD | {"tunnel": "yes"}, "cd": ROAD, "bf": ROAD, "dgf": ROAD}
    return draw(
        "a--b--------c--d\n   |           |\n   f-----------g", ways=ways, metres_per_edge=2000
    )


@pytest.fixture(scope="module")
def limit_s(town):
    portals = (town.roads.snap(town.at(name), name, to=SnapTo.ANY_ROAD) for name in "bc")
    return 1.5 * town.roads.map.cost(*portals).duration_s + 180


def through(town, inside_s, *, is_frozen=False):
    """The car reaches the tunnel at 200 s, at 10 m/s, and leaves it `inside_s` later."""
    points = []
    for t in range(0, 400 + inside_s, 5):
        if t <= 200 or t >= 200 + inside_s or is_frozen:
            east_m = min(10 * t, 2000) if t < 200 + inside_s else 6000 + 10 * (t - inside_s)
            at = town.at("a", east_m=east_m)
            points.append(Point(START_S + t, at.lat, at.lng))
    return points


def alerts(town, driver, goal="d", **keywords):
    return timeline(judged(driver, [PlannedStop(town.at(goal))], roads=town.roads, **keywords))


def test_silence_in_a_tunnel_is_lost_only_once_the_car_is_overdue(town, limit_s):
    assert alerts(town, through(town, 5 * int(limit_s / 5) - 10)) == []
    ((kind, *times_s),) = alerts(town, through(town, 1500))
    assert (kind, times_s) == ("lost_signal", pytest.approx([200, 200 + limit_s, 1700], abs=8))


def test_a_tunnel_off_the_planned_route_counts_too(town):
    assert "lost_signal" not in [kind for kind, *_ in alerts(town, through(town, 400), goal="f")]


def test_a_tunnel_that_is_still_far_explains_nothing(town):
    points = [p for p in through(town, 400) if not 50 < p.time_s - START_S < 600]
    assert alerts(town, points) == [("lost_signal", 50, 230, 600)]


def test_frozen_phones_in_a_tunnel_are_neither_apart_nor_standing(town):
    frozen = through(town, 500, is_frozen=True)
    places = [town.at("a", east_m=np.interp(t, (0, 200, 700), (0, 2000, 8000))) for t in range(700)]
    moving = [Point(START_S + t, at.lat, at.lng) for t, at in enumerate(places)]
    assert alerts(town, moving, riders={"": frozen[:140]}) == []
    assert alerts(town, frozen, riders={"": moving}) == []
    assert alerts(town, through(town, 500), riders={"": frozen}) == []


def test_the_leap_out_of_a_short_tunnel_is_not_apart():
    town = draw(
        "a--b--c--d",
        ways={"ab": ROAD, "bc": ROAD | {"tunnel": "yes"}, "cd": ROAD},
        metres_per_edge=900,
    )
    places = {t: town.at("a", east_m=10 * t) for t in range(0, 270, 5)}
    moving = [Point(START_S + t, at.lat, at.lng) for t, at in places.items()]
    # The gap passes 300 m at 125 s. At 185 s the driver's phone has thawed, but seems to jump.
    frozen = [moving[18]._replace(time_s=p.time_s) for p in moving[18:36]]
    assert alerts(town, moving[:18] + frozen + moving[36:], riders={"": moving}) == []


def test_a_phone_that_stays_frozen_is_a_stop(town, limit_s):
    ((kind, _, raised_s, _),) = alerts(town, through(town, 1500, is_frozen=True))
    assert (kind, raised_s) == ("abnormal_stop", pytest.approx(200 + limit_s, abs=8))


@pytest.mark.parametrize("opened", [watching, two_processes])
def test_the_timer_waits_for_the_far_end(tmp_path, opened, town, limit_s):
    with opened(tmp_path, roads=town.roads) as watches:
        watches.start("t", [PlannedStop(town.at("d"))], START_S, START_S)
        watches.report("t", PointReport(through(town, 500)[:41]), START_S + 200)
        for now_s in (380, 200 + limit_s - 10):
            watches.maintain(START_S + now_s)
        assert not heard(watches)
        watches.maintain(START_S + 200 + limit_s + 10)
        assert heard(watches) == ["+lost_signal"]


def test_a_tunnel_is_looked_up_once_with_a_shared_store(tmp_path, town, monkeypatch):
    points = through(town, 400)
    with two_processes(tmp_path, roads=town.roads) as watches:
        watches.start("t", [PlannedStop(town.at("d"))], START_S, START_S)
        watches.report("t", PointReport(points[:-1]), START_S + 800)
        monkeypatch.delattr("shunlu.safety.watch.silences.tunnel_drive_s")
        assert watches.report("t", PointReport(points[-1:]), START_S + 800).alerts == ()


def by_distance(*waypoints):
    """The phone reports each 50 m."""
    times_s, easts = np.array(waypoints, float).T
    points = drive(*waypoints, every_s=1)
    counts = np.interp(np.arange(len(points)), times_s, easts) // 50
    return [points[i] for i in np.unique(counts, return_index=True)[1]]


TO_A_HALT = (0, 0), (100, 1000), (130, 1050), (230, 2050)


@pytest.mark.parametrize(("stood_s", "expected"), [(300, []), (900, ["abnormal_stop"])])
def test_a_phone_that_reports_by_distance_is_silent_while_it_stands(stood_s, expected):
    points = by_distance(*TO_A_HALT, (230 + stood_s, 2050), (525 + stood_s, 5000))
    assert [alert.kind for alert in judged(points)] == expected


@pytest.mark.parametrize(("stops", "expected"), [([], ["abnormal_stop"]), ([stop(3350)], [])])
def test_its_stand_counts_after_a_halt_from_full_speed(stops, expected):
    # The last window begins at 180 s, 350 m before the stand.
    waypoints = (0, 0), (40, 1000), (100, 1050), (194, 3410), (1994, 3410), (2058, 5000)
    assert [x.kind for x in judged(by_distance(*waypoints), [*stops, stop(5000)])] == expected


def test_a_phone_that_once_missed_a_fix_in_a_queue_is_still_lost_after_a_gap():
    before = drive((0, 0), (60, 900), (90, 960), (150, 1860), every_s=15)
    del before[5]
    points = before + drive((1950, 2310), (2130, 5000), every_s=15)
    assert [alert.kind for alert in judged(points)] == ["lost_signal"]


def test_such_a_phone_is_lost_if_it_turns_up_far_away():
    points = [p for p in by_distance(*TO_A_HALT, (525, 5000)) if not 230 < p.time_s - START_S < 500]
    assert timeline(judged(points)) == [("lost_signal", 230, 410, 500)]


def test_the_timer_gives_such_a_phone_as_long_as_a_stand(tmp_path):
    with watching(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        watches.report("t", PointReport(by_distance(*TO_A_HALT)), START_S + 230)
        watches.maintain(START_S + 649)
        assert not heard(watches)
        watches.maintain(START_S + 650)
        assert heard(watches) == ["+lost_signal"]


def test_a_slow_phone_is_lost_after_three_of_its_intervals():
    points = drive((0, 0), (3000, 5000), every_s=200)
    assert judged(points) == ()
    assert timeline(judged(points[:6] + points[9:])) == [("lost_signal", 1000, 1600, 1800)]
