"""Without a map, on a plain. A kilometre takes 100 s, and places are (east, north) in km."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.matching.items import Order, Progress, Route, Scene, Trip
from tests.matching.engine import NOW, Engine
from tests.matching.long_road import window
from tests.matching.random_towns import RandomTown
from tests.matching.test_against_reference import assert_plan_holds
from tests.towns import METRES_A_DEGREE_EAST, METRES_A_DEGREE_NORTH

SETTINGS = {"speed_kmh": 36, "off_route": 2, "cut_across": 1.25, "circuity": 1.5}
STRAIGHT = (0, 0), (10, 0)
CORNER = (0, 0), (8, 0), (8, 6)
OUT_AND_BACK = (0, 0), (10, 0), (0, 0)
LOOP = (0, 0), (4, 0), (4, 4), (0, 4), (0, 0)


def at(east_km, north_km):
    return Place(
        1000 * north_km / METRES_A_DEGREE_NORTH, 10 + 1000 * east_km / METRES_A_DEGREE_EAST
    )


def trip(corners, duration_s=None, **fields):
    # Short pieces, since a long straight one runs under the Earth's surface.
    places = [at(*km) for a, b in pairwise(corners) for km in np.linspace(a, b, 21).tolist()]
    route = Route(tuple((place.lat, place.lng) for place in places), duration_s)
    return Trip("trip", places[0], places[-1], window(0, 0), route=route, **fields)


def order(start, end, id="new"):
    return Order(id, at(*start), at(*end), window(0, 7200))


def engine(*items):
    return Engine(None, items, without_map=SETTINGS)


def about(value):
    return pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(
    ("corners", "start", "end", "detour_s", "approach_s"),
    [
        (STRAIGHT, (2, 0), (7, 0), 0, 200),
        (STRAIGHT, (7, 0), (2, 0), 1000, 700),  # 5 km against the direction, and forward again
        (STRAIGHT, (2, 0.1), (7, 0.1), 40, 220),  # 100 m out and 100 m back, at twice the length
        (STRAIGHT, (4, 3), (10, 0), 463.5, 625),  # across: 1.25 × (5 + √45) − 10 km
        (CORNER, (4, 0), (8, 3), 0, 400),
        # It winds 1.4 times, so 1.25 × 1.4 × 5 km across; then no less than the route's last 10.
        (CORNER, (4, 3), (8, 6), 475, 875),
        (OUT_AND_BACK, (2, 0), (7, 0), 0, 200),
        (OUT_AND_BACK, (7, 0), (2, 0), 0, 1300),  # on the way home
        (LOOP, (2, 4), (0, 0), 0, 1000),
        (LOOP, (0, 0), (4, 2), 0, 0),
        (LOOP, (2, 4), (4, 2), 800, 1000),
    ],
)
def test_detours_follow_the_route_and_its_direction(corners, start, end, detour_s, approach_s):
    driver, rider = trip(corners, max_detour_s=2000), order(start, end)
    book = engine(driver, rider)
    checked = book.check_pair(driver, rider)
    assert (checked.match.detour_s, checked.match.approach_s) == about((detour_s, approach_s))
    assert checked.plan.total_detour_s == about(detour_s)
    assert book.match_orders(driver).matches == {"new": checked.match}
    assert book.match_trips(rider).matches == {"trip": checked.match}


def test_an_order_the_other_way_does_not_fit_the_usual_budget():
    book = engine(order((2, 0), (7, 0), "with"), order((7, 0), (2, 0), "against"))
    assert list(book.match_orders(trip(STRAIGHT)).matches) == ["with"]
    assert list(book.match_orders(trip(STRAIGHT[::-1])).matches) == ["against"]


def test_the_providers_duration_sets_the_pace():
    match = engine().check_pair(trip(STRAIGHT, duration_s=3000), order((2, 0.1), (7, 0.1))).match
    assert (match.detour_s, match.pickup_time_s) == about((120, NOW + 660))


def test_a_round_trip_under_way_is_past_the_places_that_it_has_served():
    homeward = trip(OUT_AND_BACK, progress=Progress(at(6, 0), NOW, (at(9, 0),)))
    plan = engine().plan_trip(homeward)
    assert (plan.arrival_s, plan.total_detour_s) == about((NOW + 600, 0))


def test_a_nearby_car_drives_the_straight_line_times_the_circuity():
    waiting = Trip("trip", at(0, 0), None, window(0, 0), scene=Scene.NEARBY)
    book = engine(order((0, 3.9), (40, 0), "near"), order((0, 4.1), (0, 0), "far"))
    book.put(order((0, -3.9), (0, -9), "south"))
    found = book.match_orders(waiting)
    # The near one's ride is beyond the scene's 50 km.
    assert {id: match.approach_s for id, match in found.matches.items()} == about({"south": 585})


def test_a_route_of_no_length_still_matches():
    # Out and back across, at 1.25 times the kilometre.
    match = engine().check_pair(trip([(0, 0), (0, 0)]), order((1, 0), (0, 0))).match
    assert match.detour_s == about(250)


def test_a_trip_needs_its_route():
    with pytest.raises(InvalidInput, match=r"trip\.route\.polyline: is unset"):
        engine().match_orders(replace(trip(STRAIGHT), route=None))


@pytest.mark.parametrize("speed_kmh", [1, 22.5])
def test_the_other_side_of_the_earth_never_fits(speed_kmh):
    book = Engine(None, without_map={"speed_kmh": speed_kmh, "off_route": 10, "cut_across": 10})
    far = Order("new", Place(1, -170), Place(1, -170.01), window(0, 7200))
    assert book.check_pair(trip(STRAIGHT), far).reasons == ["NO_ROUTE"]
    with pytest.raises(InvalidInput, match="km from the place before it"):
        book.match_trips(replace(far, dropoff=at(0, 0)))


@pytest.mark.parametrize("seed", range(6))
def test_searches_lose_nothing_against_trying_every_pair(seed):
    town = RandomTown(3 * seed + 2)  # the widest ones
    rng = town.random

    def with_route(trip):
        """The routes wander at random, and some return to their origin."""
        if trip.destination is None:
            return trip
        vias = [town.place() for _ in range(rng.choice([0, 0, 0, 1, 3]))]
        route = Route(tuple((p.lat, p.lng) for p in vias), rng.choice([None, 600, 2000]))
        comes_home = vias and rng.random() < 0.3
        return replace(
            trip, route=route, destination=trip.origin if comes_home else trip.destination
        )

    orders = [town.order(f"order-{i}") for i in range(50)]
    trips = [with_route(town.trip(f"trip-{i}", max(i % 10 - 3, 0))) for i in range(20)]
    factors = {"off_route": (0.5, 1.75, 6)[seed % 3], "cut_across": (1.25, 4)[seed % 2]}
    book = Engine(None, orders + trips, without_map=factors | {"speed_kmh": 36}, **town.settings)
    by_order = {order.id: book.match_trips(order) for order in orders}
    feasible = outside = 0
    for driver in trips:
        found = book.match_orders(driver)
        assert len(found.matches) + sum(found.fallen.values()) == len(orders)
        feasible, outside = (
            feasible + len(found.matches),
            outside + found.fallen.get("OUTSIDE_AREA", 0),
        )
        for rider in orders:
            checked = book.check_pair(driver, rider)
            expected = checked.match and pytest.approx(checked.match, nan_ok=True, abs=0.01)
            assert found.matches.get(rider.id) == expected
            assert by_order[rider.id].matches.get(driver.id) == expected
            if checked.match:
                assert_plan_holds(book, checked, found.trip_obstacles)
    assert feasible > 0
    assert outside > 0


@pytest.mark.parametrize("corners", [STRAIGHT, CORNER, OUT_AND_BACK, LOOP])
@pytest.mark.parametrize("off_route", [0.5, 2])
def test_rectangles_hold_the_orders_at_the_very_edge_of_the_budget(corners, off_route):
    grid = [(east, north) for east in range(-60, 70, 3) for north in range(-60, 65, 3)]
    orders = [order(place, (place[0] + 0.1, place[1]), str(place)) for place in grid]
    book = Engine(None, orders, without_map=SETTINGS | {"off_route": off_route})
    driver = trip(corners, max_detour_s=2500)
    found = book.match_orders(driver)
    assert set(found.matches) == {o.id for o in orders if book.check_pair(driver, o).match}
    assert len(found.matches) > 10
    assert found.fallen["OUTSIDE_AREA"] > 10
