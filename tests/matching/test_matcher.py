"""Feasibility is worked out by hand here, on the long road. A stop takes 60 s."""

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Order, Scene, Trip
from tests.matching.engine import NOW, Engine
from tests.matching.long_road import (
    at,
    carrying,
    engine,
    order,
    progress,
    trip,
    verdict,
    window,
    with_traffic,
)
from tests.towns import draw


def about(value):
    return pytest.approx(value, abs=0.05)


def figures(obstacles):
    return [(o.reason, o.figure, o.limit, o.order_id) for o in obstacles]


def test_a_match_and_its_plan_have_every_figure():
    checked = verdict(trip(), order(9, 19))
    # 1 km back and 1 km forward again: 20 km in place of 18, and 10 of them with the rider.
    assert checked.match._asdict() == {
        "detour_s": about(200),
        "detour_m": pytest.approx(2000, abs=0.5),
        "overlap": pytest.approx(0.9, abs=1e-4),
        "shared_fraction": pytest.approx(0.5, abs=1e-4),
        "approach_s": about(100),
        "departure_time_s": NOW,
        "pickup_time_s": about(NOW + 100),
        "dropoff_time_s": about(NOW + 100 + 60 + 1000),
        "arrival_time_s": about(NOW + 1160 + 60 + 900),
        "pickup_index": 0,
        "dropoff_index": 1,
        **{
            f"{end}_{name}": value
            for end, door in (("pickup", at(9)), ("dropoff", at(19)))
            for name, value in (
                ("walk_m", 0),
                ("point_lat", pytest.approx(door.lat, abs=1e-6)),
                ("point_lng", pytest.approx(door.lng, abs=1e-6)),
                ("point_heading_deg", None),
            )
        },
    }
    plan = checked.plan
    assert plan.stop_times_s == about([NOW + 100, NOW + 1160])
    assert (plan.arrival_s, plan.total_detour_s) == about((NOW + 1160 + 60 + 900, 200))
    assert [lng for _, lng in plan.line] == pytest.approx([at(km).lng for km in (10, 9, 19, 28)])


def test_a_pickup_100_m_behind_the_driver_fits():
    assert verdict(trip(), order(9.9, 20)).match.detour_s == about(20)


def test_a_heading_makes_the_car_drive_on_before_it_turns():
    east = Trip("trip", at(49, heading_deg=90), at(40), window(0, 0))
    # To the road's end and back to km 48, which is 3 km, with a U-turn of 20 + 7.5 s.
    assert verdict(east, order(48, 41)).match.approach_s == about(327.5)


def test_the_budget_is_against_the_solo_drive():
    # Solo 30 min, budget 15. Fetching a from 3.6 km back makes it 42.
    pooled = carrying(trip(max_detour_s=900), "Aa", order(6.4, 20, "a"))
    # 2.4 km beyond the destination and back makes it 50; 0.85 km makes it 44:50.
    assert figures(verdict(pooled, order(22, 30.4)).obstacles) == [
        ("DETOUR_TOO_LONG", about(1200), 900, "")
    ]
    checked = verdict(pooled, order(22, 28.85))
    assert (checked.match.detour_s, checked.plan.total_detour_s) == about((170, 890))


def test_setting_off_does_not_renew_the_budget():
    # Budget 10 min. A stop 2.7 km back has spent 9.
    under_way = trip(max_detour_s=600, progress=progress(12, 7.3))
    assert figures(verdict(under_way, order(22, 28.6)).obstacles) == [
        ("DETOUR_TOO_LONG", about(660), 600, "")
    ]
    assert verdict(under_way, order(22, 28.25)).match.pickup_time_s == about(NOW + 1000)


def test_a_budget_of_zero_or_overspent_takes_only_what_lies_on_the_way():
    for spent in (trip(max_detour_s=0), trip(max_detour_s=100, progress=progress(12, 7))):
        assert verdict(spent, order(13, 20)).match.detour_s == about(0)
        assert verdict(spent, order(13, 28.01)).reasons == ["DETOUR_TOO_LONG"]


def test_a_late_pickup_may_get_no_later():
    # The car reaches a in 300 s, 200 s after the window.
    late = carrying(trip(progress=progress(12)), "Aa", order(15, 25, "a", window=window(-800, 100)))
    assert verdict(late, order(16, 20)).match.pickup_index == 1
    assert figures(engine().match_orders(late).trip_obstacles) == [
        ("PICKUP_TOO_LATE", about(NOW + 300), NOW + 100, "a")
    ]
    # On the way to a, but the stop would take a minute, and coming back later is too late.
    hurried = order(13, 20, window=window(0, 200))
    assert figures(verdict(late, hurried).obstacles) == [
        ("PICKUP_TOO_LATE", about(NOW + 360), about(NOW + 300), "a")
    ]


def test_arrive_by_binds_the_dropoff_not_the_drivers_arrival():
    # 200 + 60 + 300 s.
    checked = verdict(trip(), order(12, 15, arrive_by_s=NOW + 561))
    assert checked.plan.arrival_s == about(NOW + 1920)


@pytest.mark.parametrize(
    ("leaves_s", "ready_s", "departure_s", "pickup_s"),
    [
        # The pickup is 200 s from the origin.
        ((0, 900), (0, 900), 0, 200),
        ((0, 900), (700, 900), 500, 700),  # later, so as not to wait
        ((0, 300), (700, 900), 300, 700),  # as late as it may, and waits 200 s
        ((0, 0), (499, 900), 0, 499),  # waits 299 s
        ((-600, 900), (-600, 900), 0, 200),  # not in the past
        ((0, 900), (650, 650), 450, 650),  # a window of one moment
    ],
)
def test_the_car_leaves_at_the_first_time_that_waits_least(
    leaves_s, ready_s, departure_s, pickup_s
):
    match = verdict(trip(window=window(*leaves_s)), order(12, 20, window=window(*ready_s))).match
    assert (match.departure_time_s, match.pickup_time_s) == about(
        (NOW + departure_s, NOW + pickup_s)
    )


def test_a_booked_riders_window_holds_the_departure_back():
    # Leaving at 100 s meets a at the last moment, and reaches km 15 at 660 s: a wait of 140 s.
    pooled = carrying(trip(window=window(0, 900)), "Aa", order(12, 25, "a", window=window(0, 300)))
    match = verdict(pooled, order(15, 20, window=window(800, 900))).match
    assert (match.departure_time_s, match.pickup_time_s) == about((NOW + 100, NOW + 800))


@pytest.mark.parametrize(
    ("seats", "ride_km", "indices"),
    [
        (1, (15, 18), (1, 2)),
        (1, (11, 25), (0, 3)),
        (1, (21, 25), (2, 3)),
        # With no seat beside a, it goes back for the rider afterwards.
        (3, (19, 25), (2, 3)),
    ],
)
def test_new_stops_go_where_they_add_least(seats, ride_km, indices):
    pooled = carrying(trip(), "Aa", order(12, 20, "a"))
    match = verdict(pooled, order(*ride_km, seats=seats)).match
    assert (match.pickup_index, match.dropoff_index) == indices


def test_time_on_board_counts_from_the_real_pickup():
    # The limit is 800 + 200 s. With 400 s gone and 500 s to go, one stop fits and two do not.
    rider = order(12, 20, "a", picked_up_s=NOW - 400, max_extra_ride_s=200)
    under_way = carrying(trip(max_detour_s=0, progress=progress(15)), "a", rider)
    assert verdict(under_way, order(16, 22)).match.dropoff_index == 2
    assert figures(verdict(under_way, order(16, 17)).obstacles) == [
        ("RIDE_TOO_LONG", about(1020), about(1000), "a")
    ]


EIGHT_RIDERS = [order(11 + i, 11.5 + i, id) for i, id in enumerate("abcdefgh")]
# A budget of zero leaves one place for the new stops.
WITH_A = carrying(trip(max_detour_s=0), "Aa", order(12, 20, "a", seats=2))
LATE = "at 2027-01-04T08:{}Z, {} s after the limit of 2027-01-04T08:{}Z."


@pytest.mark.parametrize(
    ("driver", "rider", "expected", "message"),
    [
        (
            trip(),
            order(6, 20),
            ("DETOUR_TOO_LONG", 800, 600, ""),
            "Riders add driving of 800 s; the limit is 600 s.",
        ),
        (
            trip(to_km=None),
            order(17, 20),
            ("PICKUP_TOO_FAR", 700, 600, ""),
            "The drive to the pickup takes 700 s; the limit is 600 s.",
        ),
        (
            trip(),  # It would pass 20 minutes before the rider is ready.
            order(12, 20, window=window(1400, 2000)),
            ("WAIT_TOO_LONG", 1200, 300, ""),
            "The car waits for 1200 s; the limit is 300 s.",
        ),
        (
            trip(),
            order(12, 20, window=window(0, 120)),
            ("PICKUP_TOO_LATE", NOW + 200, NOW + 120, "new"),
            "The pickup of order new is " + LATE.format("03:20", 80, "02:00"),
        ),
        (
            trip(),
            order(12, 15, arrive_by_s=NOW + 540),
            ("ARRIVAL_TOO_LATE", NOW + 560, NOW + 540, "new"),
            "The drop-off of order new is " + LATE.format("09:20", 20, "09:00"),
        ),
        (
            WITH_A,  # Two stops of 400 s in a ride of 800, which may take 1.7 × 800 + 120.
            order(14, 16, dwell_s=400),
            ("RIDE_TOO_LONG", 1600, 1480, "a"),
            "The time on board for order a is 1600 s; the limit is 1480 s.",
        ),
        (
            WITH_A,
            order(14, 16, seats=2),
            ("NO_SEAT", 4, 3, ""),
            "Riders need 4 seats at once; the car has 3.",
        ),
        (
            trip(scene=Scene.CROSS_CITY),
            order(12, 20),
            ("RIDE_OUT_OF_BAND", 8000, 20_000, "new"),
            "The ride is 8000 m; this scene takes at least 20000 m.",
        ),
        (
            carrying(trip(), "AaBbCcDdEeFfGgHh", *EIGHT_RIDERS),
            order(22, 25),
            ("TOO_MANY_STOPS", 18, 16, ""),
            "The trip would have 18 stops; the limit is 16.",
        ),
        (
            WITH_A,
            order(22, 25, "a"),
            ("ALREADY_BOOKED", None, None, "a"),
            "The trip already holds order a.",
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_each_obstacle_has_its_figure_and_limit(driver, rider, expected, message):
    (obstacle,) = verdict(driver, rider).obstacles
    assert figures([obstacle]) == [about(expected)]
    assert obstacle.message == message


def test_every_obstacle_is_named_at_once():
    hopeless = order(6, 20, seats=4, window=window(0, 60), required_car_tags=("luggage",))
    assert sorted(verdict(trip(), hopeless).reasons) == [
        "DETOUR_TOO_LONG",
        "MISSING_TAG",
        "NO_SEAT",
        "PICKUP_TOO_LATE",
    ]


def test_no_road_joins_two_islands():
    islands = draw("a--b\n\nc--d", ways={"ab": {}, "cd": {}}, metres_per_edge=1000)
    driver = Trip("trip", islands.at("a"), islands.at("b"), window(0, 0))
    rider = Order("new", islands.at("c"), islands.at("d"), window(0, 900))
    book = Engine(islands.roads, [rider])
    assert book.check_pair(driver, rider).reasons == ["NO_ROUTE"]
    assert book.match_orders(driver).matches == {}


def test_a_plan_lists_all_that_the_trip_breaks():
    riders = order(6, 20, "a", seats=2), order(12, 18, "b", seats=2, window=window(0, 900))
    # Back 4 km for a, and then 6 km to b: 400 + 60 + 600 s.
    assert figures(engine().plan_trip(carrying(trip(), "ABba", *riders)).obstacles) == [
        ("DETOUR_TOO_LONG", about(800), about(600), ""),
        ("PICKUP_TOO_LATE", about(NOW + 1060), NOW + 900, "b"),
        ("NO_SEAT", 4, 3, ""),
    ]


@pytest.mark.parametrize(
    ("scene", "to_km", "budget_s", "wait_s"),
    [
        (Scene.ONE_OFF, 40, 1000, 300),  # a third of 3,000 s
        (Scene.ONE_OFF, 13, 300, 300),  # at least 300 s
        (Scene.REGULAR, 40, 750, 180),  # a quarter
        (Scene.CROSS_CITY, 40, 900, 900),  # a fifth, but at least 900 s
    ],
)
def test_a_pair_is_judged_by_its_trips_scene(scene, to_km, budget_s, wait_s):
    beyond_limits = order(4, 40, window=window(2000, 3000))
    obstacles = verdict(trip(to_km=to_km, scene=scene), beyond_limits).obstacles
    assert [o.limit for o in obstacles] == about([budget_s, wait_s])


@pytest.mark.parametrize(("scene", "length_s"), [(Scene.ONE_OFF, 900), (Scene.CROSS_CITY, 7200)])
def test_a_window_with_no_end_has_its_scenes_length(scene, length_s):
    open_ended = trip(to_km=40, scene=scene, window=replace(window(0, 0), latest_s=None))
    rider = order(10, 35, window=window(length_s + 100, 9000))
    assert verdict(open_ended, rider).match.departure_time_s == NOW + length_s


def test_nearby_orders_go_by_the_drive_to_the_pickup_wherever_they_lead():
    book = engine(order(15, 2, "east"), order(8, 45, "west"), order(16.5, 17, "far"))
    found = book.match_orders(trip(to_km=None)).matches
    assert {id: m.approach_s for id, m in found.items()} == about({"east": 500, "west": 200})
    assert set(book.match_orders(trip(to_km=None, max_approach_s=300)).matches) == {"west"}


def test_a_nearby_car_with_a_rider_approaches_from_the_dropoff():
    busy = carrying(trip(to_km=None), "Aa", order(11, 30, "a"))
    checked = verdict(busy, order(33, 35))
    # 2,500 s of driving and three stops; the plan ends at the last one.
    assert (checked.match.approach_s, checked.plan.arrival_s) == about((300, NOW + 2680))


def test_the_distance_band_is_a_setting_of_the_scene():
    band = {"one_off": {"min_ride_m": 2000, "max_ride_m": 5000}}
    assert verdict(trip(), order(12, 15), **band).match
    assert verdict(trip(), order(12, 13), **band).reasons == ["RIDE_OUT_OF_BAND"]
    (too_long,) = verdict(trip(), order(12, 20), **band).obstacles
    assert too_long.message == "The ride is 8000 m; this scene takes at most 5000 m."


@pytest.mark.parametrize("factor", [0.5, 1, 2])
def test_a_pickup_at_the_very_edge_of_the_budget_is_found(factor):
    # All of the road has the map's top speed, so no bound by area has any slack.
    roads = with_traffic([factor] * 168)
    rider = order(49.9, 40, window=window(0, 20_000))
    for driver in (
        trip(10, 10.1, max_detour_s=8000 * factor),  # 39.9 km out and 39.8 back
        trip(10, None, max_approach_s=4000 * factor),
    ):
        book = Engine(roads, [driver, rider])
        assert list(book.match_orders(driver).matches) == ["new"]
        assert list(book.match_trips(rider).matches) == ["trip"]


def test_a_car_at_a_stop_leaves_as_late_as_saves_waiting():
    on_board = order(5, 10, "a", picked_up_s=NOW - 500, dwell_s=20)
    car = trip(5, 28, progress=progress(10, 5), dwell_ends_s=NOW + 60)
    # The stop's own dwell is over in 20 s. The next pickup is 100 s away, and opens in 150 s.
    car = carrying(car, "aBb", on_board, order(11, 12, "b", window=window(150, 900)))
    assert engine().plan_trip(car).departure_s == pytest.approx(NOW + 50, abs=0.01, rel=0)
