from itertools import permutations
from math import isnan

import pytest

from shunlu.eta.realtime import RealTimeFeatures
from tests.eta.known_deliveries import THERE
from tests.eta.recent_events import NOW_S, duty, placed, read, then


def after(*events):
    features = RealTimeFeatures()
    for event in events:
        features.apply([event])
    return features


def test_counts_and_means_of_a_small_hour():
    features = after(
        placed("a", 900),
        then("accepted", "a", 860, "ann"),
        then("arrived", "a", 600),
        then("picked_up", "a", 300),
        placed("b", 400),
        then("accepted", "b", 300, "ann"),
        placed("c", 100),
        placed("d", 90),
        then("cancelled", "d", 30),
        placed("far", 50, "other", THERE),
    )
    expected = {
        "area_backlog": 1,  # c
        "city_backlog": 2,  # and far
        "area_open_orders": 3,  # a, b and c
        "area_working_couriers": 1,
        "area_load": 3 / (1 + 1),
        "area_accept_s": (40 + 100) / 2,
        "merchant_orders_in": 4,
        "merchant_orders_out": 1,
        "merchant_queue": 2,  # b and c
        "merchant_recent_to_pickup_s": 260,
        "merchant_recent_wait_s": 300,
    }
    assert read(features).items() >= expected.items()
    assert isnan(read(features)["merchant_recent_ride_s"])
    # The pickup leaves its 30 minutes before the orders leave their 60.
    later = read(features, now_s=NOW_S + 1800)
    assert (later["merchant_orders_in"], later["merchant_orders_out"]) == (4, 0)


def test_an_order_looks_the_same_before_and_after_its_own_event():
    before, since = after(placed("a", 100)), after(placed("a", 100), placed("b", 0))
    assert read(since, "b") == pytest.approx(read(before, "b"), nan_ok=True)
    assert read(since, "b")["merchant_queue"] == 1


def test_an_orders_events_may_come_in_any_order():
    events = [placed("a", 900), then("accepted", "a", 860, "ann")]
    events += [then("arrived", "a", 600), then("picked_up", "a", 300)]
    for shuffled in permutations(events):
        assert read(after(*shuffled)) == pytest.approx(read(after(*events)), nan_ok=True)


def test_couriers_on_duty_move_leave_and_lapse():
    features = after(
        duty("on_duty", "lapsed", 700),
        *(duty("on_duty", name, 200) for name in ("stays", "moves", "leaves")),
        duty("on_duty", "moves", 100, THERE),
        duty("off_duty", "leaves", 190),
        duty("on_duty", "leaves", 195),  # Sent late.
    )
    found = read(features)
    assert (found["area_couriers_on_duty"], found["city_couriers_on_duty"]) == (1, 2)
    assert isnan(read(features, now_s=NOW_S + 600)["city_couriers_on_duty"])
