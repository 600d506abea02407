"""Promised times, shared stops and silent cars, by hand on the long road. A stop takes 60 s."""

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Progress
from tests.matching.engine import NOW
from tests.matching.long_road import at, carrying, engine, order, progress, trip, verdict, window
from tests.matching.test_matcher import about, figures


def promised(rider, offset_s):
    return replace(rider, promised_pickup_s=NOW + offset_s)


@pytest.mark.parametrize(("late_s", "is_feasible"), [(0, True), (1, False)])
def test_the_driver_arrives_in_time(late_s, is_feasible):
    # 1,800 s of driving and two stops.
    checked = verdict(trip(arrive_by_s=NOW + 1920.02 - late_s), order(12, 20))
    assert figures(checked.obstacles) == (
        [] if is_feasible else [("ARRIVAL_TOO_LATE", about(NOW + 1920), about(NOW + 1919.02), "")]
    )
    assert is_feasible or checked.obstacles[0].message.startswith("The driver's arrival is at")


def test_a_car_with_no_destination_arrives_at_its_last_stop():
    match = verdict(trip(10, None, arrive_by_s=NOW + 1061), order(12, 20)).match
    assert match.arrival_time_s == about(NOW + 200 + 60 + 800)


def test_later_bookings_together_delay_a_promised_pickup_by_300_s_at_most():
    # Alone, the car is at km 20 after 1,000 s.
    car = carrying(trip(max_detour_s=9000), "Aa", promised(order(20, 27, "a"), 1000))
    hurried = {"window": window(0, 900), "max_extra_ride_s": 0}
    # Half a kilometre back and forth, and two stops: 220 s.
    once = verdict(car, order(9.5, 12, "b", **hurried)).plan
    assert once.stop_times_s[2] == about(NOW + 1220)
    # Two more stops make 340 s.
    refused = verdict(once.trip, order(13, 14, "c", **hurried))
    assert figures(refused.obstacles) == [("PROMISE_BROKEN", about(NOW + 1340), NOW + 1300, "a")]
    assert verdict(once.trip, order(13, 14, "c", **hurried), max_pickup_shift_s=341).match


def test_a_later_booking_brings_a_promised_pickup_forward_by_300_s_at_most():
    car = carrying(trip(window=window(0, 900)), "Aa", promised(order(20, 27, "a"), 1500))
    # For this rider the car leaves at once, and is at km 20 after 1,120 s. It waits for 80.
    plan = verdict(car, order(11, 12, "b", window=window(0, 100))).plan
    assert plan.stop_times_s[:3] == about([NOW + 100, NOW + 260, NOW + 1200])


def test_three_riders_at_one_corner_take_one_dwell():
    # 10 m and 1 s apart.
    car = carrying(trip(), "ABab", order(12, 20, "a"), order(12.01, 20, "b"))
    plan = verdict(car, order(12.01, 20, "c", dwell_s=90)).plan
    # The longest dwell counts: 90 s at each end.
    assert plan.stop_times_s == about([NOW + s for s in (200, 201, 201, 1090, 1090, 1090)])
    assert plan.arrival_s == about(NOW + 1800 + 2 * 90)


def test_riders_too_far_apart_for_the_car_to_be_at_both_take_two_stops():
    # 28 m and 2.8 s apart.
    plan = verdict(carrying(trip(), "Aa", order(12, 20, "a")), order(12.028, 20, "b")).plan
    assert plan.arrival_s == about(NOW + 1800 + 3 * 60)


def test_the_ends_of_a_ride_of_ten_metres_are_two_stops():
    plan = engine().plan_trip(carrying(trip(), "Aa", order(12, 12.01, "a")))
    assert plan.arrival_s == about(NOW + 1800 + 2 * 60)


@pytest.mark.parametrize(("silent_s", "is_feasible"), [(300, True), (301, False), (900, False)])
def test_a_car_that_has_gone_silent_is_not_offered(silent_s, is_feasible):
    car, rider = trip(10, 14, progress=Progress(at(12), NOW - silent_s)), order(12.5, 13.5)
    checked, book = verdict(car, rider), engine(car, rider)
    assert figures(checked.obstacles) == (
        [] if is_feasible else [("CAR_SILENT", silent_s, 300, "")]
    )
    assert book.match_trips(rider).fallen == ({} if is_feasible else {"CAR_SILENT": 1})
    assert book.match_orders(car).trip_obstacles == checked.obstacles


@pytest.mark.parametrize(("late_s", "reasons"), [(29, []), (31, ["PICKUP_TOO_LATE"])])
def test_under_way_a_limit_is_reported_once_gps_noise_cannot_explain_it(late_s, reasons):
    rider = order(20, 27, "a", window=window(0, 800 - late_s))
    plan = engine().plan_trip(carrying(trip(progress=progress(12)), "Aa", rider))
    assert [obstacle.reason for obstacle in plan.obstacles] == reasons
