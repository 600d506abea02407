"""However the points are batched, repeated and reordered, the alerts are those of a scan."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.geo import Place
from shunlu.models.live import ModelSnapshot
from shunlu.safety.conversation import Conversation
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.watches import PointReport
from shunlu.simulator.trace_driving import reported
from shunlu.simulator.traces import simulate_rides
from tests.safety.watch.rides import (
    START_S,
    TURNING_BACK,
    drive,
    heard,
    judged,
    stop,
    two_processes,
    watching,
)
from tests.safety.watch.samples import city, sample_model

NOW_S = START_S + 4 * 3600


@cache
def simulated():
    rides = simulate_rides(city(), 80, START_S, seed=5)
    return [each for each in rides if {"detour", "stop"} & {*each.events}]


def eventful_rides(random):
    """With points every 2 s or more, a hole, a rider who is left behind, and a stop on the way."""
    for ride in simulated():
        path = ride.path
        driver = reported(path, random, random.choice([2, 5, 15]), 10, jump_probability=0.02)
        hole_s = random.uniform(path.start_s, path.end_s)
        driver = [p for p in driver if not 0 < p.time_s - hole_s < random.choice([100, 400])]
        rider = reported(
            path.with_stand(random.uniform(path.start_s, path.end_s), 400), random, 7, 10
        )
        stops = [
            PlannedStop(Place(*path.place(path.start_s + 60))),
            PlannedStop(Place(*ride.destination)),
        ]
        yield ride, driver, rider, stops


def jumbled(random, driver, rider, said):
    reports = []
    for field, points in (("driver_points", driver), ("rider_points", rider)):
        if random.random() < 0.5:
            points = [points[i] for i in random.permutation(len(points))]
        cuts = [0, *np.sort(random.integers(len(points), size=25)), len(points)]
        reports += [PointReport(**{field: points[a:b]}) for a, b in pairwise(cuts)]
    reports += [PointReport(conversation=Conversation(messages=(m,))) for m in said.messages or ()]
    reports += [*reports[::4], PointReport(conversation=said)]
    return [reports[i] for i in random.permutation(len(reports))]


def without_ids(alerts):
    return [replace(alert, id="", trip_id="") for alert in alerts]


@pytest.mark.parametrize(
    ("opened", "generation"),
    [(watching, None), (watching, "network"), (two_processes, "trees")],
)
def test_any_delivery_gives_the_same_verdict(tmp_path, opened, generation):
    random, model, seen = np.random.default_rng(0), generation and sample_model(generation), set()
    loaded = ModelSnapshot({"deviation": model} if model else {})
    with opened(tmp_path, NOW_S, city(), lambda: loaded) as watches:
        for ride, driver, rider, stops in eventful_rides(random):
            said, told = ride.talk.conversation(), set()
            expected = judged(driver, stops, {"": rider}, city(), model, said)
            watches.start(ride.id, stops, START_S, NOW_S)
            replies = [
                watches.report(ride.id, r, NOW_S) for r in jumbled(random, driver, rider, said)
            ]
            replies.append(watches.end(ride.id, NOW_S))
            for news in replies:
                assert not told & {alert.id for alert in news.raised}
                told = told - {*news.withdrawn_ids} | {alert.id for alert in news.raised}
            assert without_ids(replies[-1].alerts) == without_ids(expected)
            assert told == {alert.id for alert in replies[-1].alerts}
            seen |= {alert.kind for alert in expected}
    assert len(seen) == 4


def test_points_in_order_one_by_one_raise_the_alert_at_once_and_only_once(tmp_path):
    with watching(tmp_path) as watches:
        watches.start("t", [stop(5000)], START_S, START_S)
        replies = {
            p.time_s: watches.report("t", PointReport([p]), p.time_s) for p in drive(*TURNING_BACK)
        }
    assert [t - START_S for t, news in replies.items() if news.raised] == [450]
    assert not any(news.withdrawn_ids for news in replies.values())


def test_a_batch_that_overtakes_another_raises_no_passing_alert(tmp_path):
    points = drive((0, 0), (900, 5000))
    with watching(tmp_path, NOW_S) as watches:
        watches.start("t", [stop(5000)], START_S, NOW_S)
        for batch in (points[120:], points[:60], points[60:120]):
            assert not watches.report("t", PointReport(batch), NOW_S).raised
        watches.maintain(NOW_S + 60)
        assert not heard(watches)


@pytest.mark.parametrize("opened", [watching, two_processes])
def test_a_hole_that_stays_is_raised_after_the_patience(tmp_path, opened):
    points = drive((0, 0), (900, 5000))
    with opened(tmp_path, NOW_S) as watches:
        watches.start("t", [stop(5000)], START_S, NOW_S)
        watches.report("t", PointReport(points[:60] + points[120:]), NOW_S)
        watches.maintain(NOW_S + 9)
        assert not heard(watches)
        watches.maintain(NOW_S + 10)
        assert heard(watches) == ["+lost_signal"]
