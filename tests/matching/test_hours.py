"""Plans across a change of hour, on the long road. Times count from 08:00, so 09:00 is 3,600."""

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Progress, Stop
from shunlu.matching.life_cycle import complete_stop
from shunlu.matching.progress import FixReport, report_progress
from shunlu.roads.folder import write_folder
from tests.matching.books import opened_book, put, read_trip
from tests.matching.engine import NOW, Engine
from tests.matching.long_road import at, carrying, order, trip, verdict, window, with_traffic
from tests.matching.reference_cases import is_same


def rush_at(hour):
    """Driving takes twice as long in that hour of Monday."""
    return with_traffic([2.0 if each == hour else 1.0 for each in range(168)])


def about(expected):
    return pytest.approx(expected, abs=0.5, rel=0)


def times_s(match):
    fields = "departure_time_s", "pickup_time_s", "dropoff_time_s", "arrival_time_s"
    return [getattr(match, field) - NOW for field in fields]


def test_two_windows_that_give_one_departure_give_one_answer():
    rider = order(9, 20, window=window(4000, 4500))
    wide, narrow = (
        verdict(trip(window=window(opens_s, 7200)), rider, roads=rush_at(9)).match
        for opens_s in (0, 3600)
    )
    # 1 km and 11 km take 200 s and 2,200 s. Of the last 8 km, 880 s cover 4.4 before 10:00.
    assert times_s(wide) == about([3800, 4000, 6260, 7200 + 360])
    assert wide.detour_s == about(2 * 200)
    assert is_same(wide, narrow)
    assert times_s(wide) == pytest.approx(times_s(narrow), abs=1e-4, rel=0)


def test_a_leg_is_timed_by_the_hours_in_which_it_is_driven():
    rider = order(12, 20, max_extra_ride_s=0)
    match = verdict(trip(window=window(3300, 3300)), rider, roads=rush_at(9)).match
    # The dwell ends 40 s before the rush, which leaves 7.6 km of the ride at 200 s each.
    assert times_s(match) == about([3300, 3500, 3600 + 1520, 5120 + 60 + 1600])


def test_the_car_leaves_in_time_for_a_pickup_in_the_rush():
    rider = order(14, 20, window=window(3800, 4500))
    match = verdict(trip(window=window(0, 7200)), rider, roads=rush_at(9)).match
    # The 200 s after 09:00 cover 1 km, and the other 3 km take 300 s.
    assert (*times_s(match)[:2], match.approach_s) == about((3300, 3800, 500))


def test_the_default_budget_takes_the_factor_of_the_departure():
    # A third of 1,800 s, doubled, is 6 km there and back.
    driver = trip(window=window(0, 4000))
    assert verdict(driver, order(7.1, 20, window=window(4200, 4200)), roads=rush_at(9)).match
    late = trip(window=window(3600, 3600))
    (obstacle,) = verdict(late, order(6.9, 20), roads=rush_at(9)).obstacles
    assert (obstacle.figure, obstacle.limit) == about((1240, 1200))


def test_the_car_leaves_after_the_rush_if_only_then_the_detour_is_within_its_budget():
    def checked(latest_s):
        driver = trip(window=window(3000, latest_s), max_detour_s=300)
        return verdict(driver, order(9, 20), roads=rush_at(8))

    match, plan = checked(3600).match, checked(3600).plan
    assert (match.departure_time_s - NOW, match.detour_s) == about((3600, 200))
    assert (plan.departure_s - NOW, plan.total_detour_s) == about((3600, 200))
    assert checked(3599).reasons == ["DETOUR_TOO_LONG"]


def test_the_car_leaves_before_the_rush_and_waits_if_only_then_it_is():
    driver = trip(window=window(3000, 4000), max_detour_s=300)
    match = verdict(driver, order(9, 20, window=window(3900, 4500)), roads=rush_at(9)).match
    assert (match.departure_time_s - NOW, match.detour_s) == about((3600, 200))
    assert match.departure_time_s < NOW + 3600
    # From there the wait would be 301 s.
    too_late = order(9, 20, window=window(4101, 4500))
    assert verdict(driver, too_late, roads=rush_at(9)).reasons == ["DETOUR_TOO_LONG"]


def test_the_car_leaves_late_enough_to_keep_a_ride_within_its_limit():
    booked = order(12, 20, "a", max_extra_ride_s=300)
    driver = carrying(trip(window=window(0, 3000), max_detour_s=1000), "Aa", booked)
    checked = verdict(driver, order(15, 14), roads=rush_at(8), dwell_s=0)
    # The ride grows by 2 km, which take 300 s if the second comes after 09:00. The 11 km before
    # that take 2,200 s.
    assert (checked.plan.departure_s - NOW, checked.plan.stop_times_s[-1] - NOW) == about(
        (1400, 3700)
    )
    assert checked.match.departure_time_s - NOW == about(1400)


def test_a_nearby_driver_leaves_late_enough_to_keep_the_approach_within_its_limit():
    checked = verdict(trip(10, None, window=window(3000, 3500)), order(15, 20), roads=rush_at(8))
    # 5 km take 600 s if only the first is in the rush.
    assert (checked.match.approach_s, checked.plan.departure_s - NOW) == about((600, 3400))


def test_a_pickup_that_the_rush_puts_hours_after_the_departure_is_found():
    roads = with_traffic([1.0 if hour == 8 else 10.0 for hour in range(168)])
    # 1 km before 09:00, and 16 km at 1,000 s each.
    rider = order(27, 28, window=window(19_590, 19_610))
    assert verdict(trip(window=window(3500, 3500)), rider, roads=roads).match


def test_the_bounds_of_recall_ignore_the_hours_that_a_trip_cannot_meet():
    roads = with_traffic([{3: 0.1, 17: 10.0}.get(hour, 1.0) for hour in range(168)])
    (day,) = Engine(roads).snapper.trip(trip(max_detour_s=600), NOW).days
    assert (day.spare_map_s, day.expires_s - NOW) == about((600, 1800 + 600 + 300))


# This car uses all of its budget. It picks up at 3,100 and drives on at 3,160. At 09:00 it is at
# 13.4 km, at 4,000 at 15.4 km, and at 4,920 at the drop-off. It arrives 60 + 1,600 s later.
RIDER = order(9, 20, "a", max_extra_ride_s=0)
TIGHT = carrying(trip(window=window(3000, 3000), max_detour_s=200), "Aa", RIDER)


def sent_whole(time_s, km):
    on_board = replace(RIDER, picked_up_s=NOW + 3160, max_extra_ride_s=7200)
    progress = Progress(at(km), NOW + time_s, (at(9),))
    driver = carrying(trip(progress=progress, max_detour_s=200), "a", on_board)
    return driver, Engine(rush_at(9), now_s=progress.time_s)


def assert_on_plan(plan):
    assert plan.obstacles == []
    assert (plan.total_detour_s, plan.arrival_s - NOW) == about((200, 6580))


def test_a_stored_car_that_follows_its_plan_into_the_rush_stays_on_plan(tmp_path):
    roads = rush_at(9)
    write_folder(tmp_path / "roads", roads.manifest, roads.arrays)
    with opened_book(tmp_path / "state", NOW, tmp_path / "roads") as book:

        def check(time_s):
            assert_on_plan(book.matcher.plan_trip(read_trip(book, "trip", time_s), time_s))

        put(book, TIGHT, now_s=NOW)
        check(NOW)
        complete_stop(book, "trip", Stop("a", True), NOW + 3160, None, NOW + 3160)
        for time_s, km in ((NOW + 3500, 12.4), (NOW + 4000, 15.4), (NOW + 4800, 19.4)):
            assert report_progress(book, [FixReport("trip", at(km), time_s)], time_s) == [None]
            check(time_s)
        complete_stop(book, "trip", Stop("a", False), NOW + 4980, None, NOW + 4980)
        check(NOW + 4980)


def test_a_car_that_is_sent_whole_with_no_window_stays_on_plan():
    driver, engine = sent_whole(4000, 15.4)
    assert_on_plan(engine.plan_trip(driver))
    # A new order's detour counts in today's traffic, where nothing is left of the budget.
    assert engine.check_pair(driver, order(16, 18)).match
    assert engine.check_pair(driver, order(17, 16.9)).reasons == ["DETOUR_TOO_LONG"]


def test_a_car_that_set_off_in_the_rush_has_its_detour_timed_by_it():
    driver, engine = sent_whole(7000, 15.4)
    (obstacle,) = engine.plan_trip(driver).obstacles
    assert (obstacle.reason, obstacle.figure) == ("DETOUR_TOO_LONG", about(400))


def test_a_rider_who_gets_in_before_the_dwell_ends_is_still_on_a_direct_ride():
    # A direct ride from 3,300 would be 3 km ahead of the car at 09:00, and end 600 s before it.
    on_board = replace(RIDER, picked_up_s=NOW + 3300, dwell_s=300)
    driver = carrying(trip(progress=Progress(at(11), NOW + 4000, (at(9),))), "a", on_board)
    assert Engine(rush_at(9), now_s=NOW + 4000).plan_trip(driver).obstacles == []
