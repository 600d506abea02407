"""Calibration on simulated trips, whose true factors are known."""

from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.roads.calibration import FinishedTrip, calibrate, predict_s, train_test_split
from shunlu.roads.network import Roads
from shunlu.roads.traffic import OPEN_ROAD_FACTOR, TYPICAL_WEEK
from tests.towns import draw

HOUR_S = 3600
MONDAY_S = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
LETTERS = "abcdefghijklm"


def road(ways):
    """Draws a town whose edges are 1 km long, and take 100 s at free flow."""
    return draw("--".join(LETTERS), ways=ways, metres_per_edge=1000)


@pytest.fixture(scope="module")
def town():
    return road({LETTERS[n : n + 2]: {} for n in range(12)})


def trips(town, count, hour, edge_s, noise=0.05):
    """`edge_s` is the true time on each edge, or on all. The trips leave as the hour begins."""
    random = np.random.default_rng(hour)
    edge_s = np.broadcast_to(edge_s, 12)
    return [
        FinishedTrip(
            town.at(LETTERS[a]),
            town.at(LETTERS[b]),
            MONDAY_S + HOUR_S * hour,
            edge_s[min(a, b) : max(a, b)].sum() * random.lognormal(0, noise),
        )
        for a, b in (random.choice(13, 2, replace=False) for _ in range(count))
    ]


def time_s(town, roads, ends, hour=8):
    trip = FinishedTrip(town.at(ends[0]), town.at(ends[1]), MONDAY_S + HOUR_S * hour, 0)
    return predict_s(roads, [trip])[0]


def test_hours_are_learned_and_those_without_trips_follow_the_typical_week(town):
    result = calibrate(town.roads, trips(town, 500, 8, 300) + trips(town, 500, 22, 200))
    by_hour = [time_s(town, result.roads, "af", hour) / 500 for hour in range(168)]
    assert (by_hour.pop(22), by_hour.pop(8)) == pytest.approx((2, 3), rel=0.03)
    scale = (2 / TYPICAL_WEEK[22] * 3 / TYPICAL_WEEK[8]) ** 0.5
    assert by_hour == pytest.approx(scale * np.delete(TYPICAL_WEEK, [8, 22]), rel=0.03)
    assert result.hours_with_trips == 2


def test_an_hour_with_two_odd_trips_is_not_believed(town):
    usual = [trip for hour in range(8, 14) for trip in trips(town, 150, hour, 200, noise=0.2)]
    result = calibrate(town.roads, usual + trips(town, 2, 3, 600))
    assert result.hours_with_trips == 7
    assert time_s(town, result.roads, "am", 3) / 1200 == pytest.approx(2 * TYPICAL_WEEK[3], rel=0.2)


def test_a_slow_area_goes_into_the_graph(town):
    result = calibrate(town.roads, trips(town, 1000, 8, [400] * 6 + [150] * 6))
    times_s = [time_s(town, result.roads, ends) for ends in ("ae", "im")]
    assert times_s == pytest.approx([1600, 600], rel=0.05)
    errors_s = {method: errors.mean() for method, errors in result.errors_s.items()}
    assert errors_s["calibrated"] < errors_s["one factor"] / 3 < errors_s["before"] / 3


def test_a_slow_class_is_learned_for_roads_that_no_trip_used():
    kinds = [{"highway": "motorway", "oneway": "no"}, {}] * 6
    town = road({LETTERS[n : n + 2]: kind for n, kind in enumerate(kinds)})
    # On an open road, the typical factors make these two classes alike.
    western = [t for t in trips(town, 3000, 8, [100, 300] * 6) if max(t[0].lng, t[1].lng) < 10.08]
    roads = calibrate(town.roads, western).roads
    assert time_s(town, roads, "lm") > 2 * time_s(town, roads, "kl")


def test_a_trip_that_ends_on_a_motorway_is_not_moved_to_a_far_street():
    town = road({"ab": {"highway": "motorway", "oneway": "no"}, LETTERS[1:]: {}})
    assert time_s(town, town.roads, "ac") == pytest.approx(200, abs=0.1)


def test_meters_left_running_do_not_move_the_fit(town):
    forgotten = [trip._replace(duration_s=7000) for trip in trips(town, 50, 8, 200)]
    roads = calibrate(town.roads, trips(town, 950, 8, 200) + forgotten).roads
    assert time_s(town, roads, "am") == pytest.approx(2400, rel=0.03)
    assert time_s(town, roads, "am", 9) == pytest.approx(
        2400 * TYPICAL_WEEK[9] / TYPICAL_WEEK[8], rel=0.03
    )


def test_the_test_set_does_not_leak_into_the_fit(town):
    honest = trips(town, 300, 8, 200)
    test = train_test_split(honest)[1]
    spoiled = [t._replace(duration_s=t.duration_s + 5000) if t in test else t for t in honest]
    first, second = (calibrate(town.roads, each) for each in (honest, spoiled))
    assert np.array_equal(first.roads.traffic.speed_kmh, second.roads.traffic.speed_kmh)
    assert (second.train_trips, len(second.errors_s["calibrated"])) == (240, 60)
    assert second.errors_s["calibrated"].mean() == pytest.approx(5000, rel=0.01)


def test_calibrating_twice_does_not_slow_the_roads_twice(town):
    finished = trips(town, 300, 8, 250)
    again = calibrate(calibrate(town.roads, finished).roads, finished).roads
    assert time_s(town, again, "am") == pytest.approx(3000, rel=0.03)


def test_the_country_far_from_the_trips_keeps_its_typical_times():
    town = draw(
        "--".join(LETTERS) + " " * 60 + "y--z",
        ways={LETTERS[n : n + 2]: {} for n in range(12)} | {"my": {}, "yz": {}},
        metres_per_edge=1000,
    )
    roads = calibrate(town.roads, trips(town, 500, 9, 250)).roads
    assert time_s(town, roads, "ab", 9) == pytest.approx(250, rel=0.03)
    far_s = [time_s(town, roads, "yz", hour) for hour in (3, 9)]
    assert far_s == pytest.approx([100, 100 * OPEN_ROAD_FACTOR * TYPICAL_WEEK[9]], rel=0.01)


def test_a_ferry_keeps_its_time_among_slow_roads():
    ferry = {"highway": None, "route": "ferry", "motorcar": "yes", "duration": "00:10"}
    town = road({LETTERS[n : n + 2]: ferry if n == 5 else {} for n in range(12)})
    roads = calibrate(town.roads, trips(town, 500, 12, [200] * 5 + [1500] + [200] * 6)).roads
    # Way 6 is the ferry, whose kilometre takes 10 minutes.
    is_ferry = np.repeat(roads.streets.way_id == 6, 2)
    assert roads.traffic.speed_kmh[is_ferry] == pytest.approx([6, 6], rel=0.01)
    assert roads.traffic.turn_factor[is_ferry].tolist() == [1, 1]
    assert time_s(town, roads, "ac", 12) == pytest.approx(400, rel=0.05)


def test_roads_that_flow_freely_by_day_are_no_faster_at_night(town):
    roads = calibrate(town.roads, trips(town, 500, 9, 100)).roads
    assert time_s(town, roads, "ab", 3) == pytest.approx(100, rel=0.03)


@pytest.mark.parametrize(("zone", "offset_s"), [("UTC", 0), ("Asia/Kolkata", 19_800)])
def test_a_trip_counts_in_each_hour_that_it_spans(town, zone, offset_s):
    # An edge takes 200 s until 08:00 and 400 s after, and no trip leaves after 08:00.
    eight_s, finished = MONDAY_S + 8 * HOUR_S - offset_s, []
    for early_s in range(10, HOUR_S, 10):
        duration_s = min(early_s, 1600) + 2 * max(1600 - early_s, 0)
        finished.append(FinishedTrip(town.at("a"), town.at("i"), eight_s - early_s, duration_s))
    local = Roads(replace(town.roads.manifest, timezone=zone), town.roads.arrays)
    result = calibrate(local, finished)
    factors = result.roads.manifest.hour_factors
    assert factors[8] / factors[7] == pytest.approx(2, rel=0.02)
