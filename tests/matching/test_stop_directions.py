"""A car leaves a stop on a main road as it arrived. An edge of 1,000 m takes 100 s."""

import random

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Order, Scene, Stop, Trip, Window
from tests.matching.engine import NOW, Engine
from tests.towns import draw

# A U-turn at the dead end.
TURN_S = 20 + 7.49


def town_with(highway):
    ways = {"ab": {}, "bc": {"highway": highway}, "bd": {}}
    return draw("a--b--c\n   |\n   d", ways=ways, metres_per_edge=1000)


def pair_in(town, pickup):
    trip = Trip("trip", town.at("a"), town.at("d"), Window(NOW), max_detour_s=900)
    return trip, Order("order", pickup, town.at("d"), Window(NOW), dwell_s=0)


@pytest.mark.parametrize(
    ("highway", "detour_s"),
    [
        *((main, 200 + TURN_S) for main in ("trunk", "primary", "secondary")),
        ("tertiary", 40),
        ("residential", 40),
    ],
)
def test_only_a_minor_road_lets_the_car_turn_at_a_stop(highway, detour_s):
    town = town_with(highway)
    trip, order = pair_in(town, town.at("b", east_m=200))
    engine = Engine(town.roads, [trip, order])
    found = engine.check_pair(trip, order)
    assert found.match.detour_s == pytest.approx(detour_s, abs=0.1)
    assert engine.match_orders(trip).matches == {"order": found.match}
    assert engine.match_trips(order).matches == {"trip": found.match}
    assert found.plan.total_detour_s == pytest.approx(detour_s, abs=0.1)
    assert (found.plan.trip.stops[0].place.heading_deg is None) == (detour_s == 40)
    # Either direction drives as far, and the first pass picks the rider up sooner.
    assert found.match.pickup_time_s - NOW == pytest.approx(120, abs=0.1)


MAIN = draw(
    "a--b--c\n   |\n   d",
    ways={"ab": {"highway": "primary"}, "bc": {"highway": "primary"}, "bd": {}},
    metres_per_edge=1000,
)


@pytest.mark.parametrize(("ends", "heading_deg"), [("ac", 90), ("ca", 270)])
@pytest.mark.parametrize("east_m", [0, 300])
def test_a_car_that_passes_the_door_stops_there_as_it_faces(ends, heading_deg, east_m):
    origin, destination = map(MAIN.at, ends)
    trip = Trip("", origin, destination, Window(NOW), max_detour_s=0)
    order = Order("order", MAIN.at("b", east_m=east_m), destination, Window(NOW))
    found = Engine(MAIN.roads).check_pair(trip, order)
    assert found.plan.trip.stops[0].place.heading_deg == pytest.approx(heading_deg, abs=0.1)
    assert (found.match.detour_s, found.plan.total_detour_s) == (0, 0)


def test_a_pickup_on_the_junction_where_the_trip_starts_costs_nothing():
    trip = Trip("", MAIN.at("b"), MAIN.at("c"), Window(NOW), max_detour_s=0)
    engine = Engine(MAIN.roads, [Order("order", MAIN.at("b"), MAIN.at("c"), Window(NOW))])
    assert engine.match_orders(trip).matches["order"].detour_s == 0


def test_a_stop_with_no_place_faces_the_fastest_way_and_a_booked_one_stays():
    order = Order("order", MAIN.at("b", east_m=300), MAIN.at("a"), Window(NOW), dwell_s=0)
    stops = Stop("order", True), Stop("order", False)
    trip = Trip("", MAIN.at("c"), MAIN.at("a"), Window(NOW), stops=stops, booked=(order,))
    engine = Engine(MAIN.roads)
    assert engine.plan_trip(trip).total_detour_s == 0

    eastward = replace(stops[0], place=MAIN.at("b", east_m=300, heading_deg=90))
    # On to b, back past the door to c, and round again: two edges and two U-turns more.
    plan = engine.plan_trip(replace(trip, stops=(eastward, stops[1])))
    assert plan.total_detour_s == pytest.approx(200 + 2 * TURN_S, abs=0.1)


def test_a_stop_follows_a_door_that_has_moved():
    trip = Trip("", MAIN.at("a"), MAIN.at("c"), Window(NOW))
    order = Order("order", MAIN.at("b", east_m=300), MAIN.at("c"), Window(NOW))
    engine = Engine(MAIN.roads)
    booked = engine.check_pair(trip, order).plan.trip
    door = MAIN.at("b", east_m=400)
    plan = engine.plan_trip(replace(booked, booked=(replace(order, pickup=door),)))
    assert plan.trip.stops[0].place.lng == pytest.approx(door.lng, abs=1e-6)


def test_a_match_fixes_the_direction_that_it_was_timed_with():
    # From the side road and back, the car is as fast either way round, but not with a second rider.
    engine = Engine(MAIN.roads)
    door = MAIN.at("b", east_m=300)
    booked = Order("booked", door, MAIN.at("d"), Window(NOW), dwell_s=0, max_extra_ride_s=900)
    stops = Stop("booked", True), Stop("booked", False)
    trip = Trip("", MAIN.at("d"), MAIN.at("d"), Window(NOW), stops=stops, booked=(booked,))
    trip = replace(trip, max_detour_s=2000)
    planned = engine.plan_trip(trip).trip.stops[0]
    for heading_deg in (90, 270):
        pickup = MAIN.at("b", east_m=100, heading_deg=heading_deg)
        order = replace(booked, id="order", pickup=pickup, dropoff=MAIN.at("c"))
        found = engine.check_pair(trip, order)
        assert planned in found.plan.trip.stops
        assert found.plan.arrival_s == pytest.approx(found.match.arrival_time_s, abs=0.01, rel=0)


@pytest.mark.parametrize("east_m", [-0.2, 0, 0.2])
def test_a_place_with_a_heading_on_a_junction_is_on_the_road_that_arrives(east_m):
    # So it may still turn off to d, with no drive to c and back.
    origin = MAIN.at("b", east_m=east_m, heading_deg=90)
    plan = Engine(MAIN.roads).plan_trip(Trip("", origin, MAIN.at("d"), Window(NOW)))
    assert plan.legs[0].distance_m == pytest.approx(1000, abs=1)


def test_a_car_that_may_set_off_either_way_goes_back_for_a_stop_behind_it():
    trip = Trip("", MAIN.at("b", east_m=300), MAIN.at("c"), Window(NOW))
    pickup = MAIN.at("b", east_m=200, heading_deg=90)
    engine = Engine(MAIN.roads, [Order("order", pickup, MAIN.at("b", east_m=900), Window(NOW))])
    # It drives 300 m to b, turns there, and is back where it began after 300 m more.
    assert engine.match_orders(trip).matches["order"].detour_s == pytest.approx(
        60 + TURN_S, abs=0.1
    )


@pytest.mark.parametrize("scene", [Scene.NEARBY, Scene.ONE_OFF])
def test_a_search_tries_the_other_direction_where_the_first_breaks_a_limit(scene):
    ways = {way: {} for way in ("abcde", "klmno", "afk", "bgl", "chm", "din", "ejo")}
    town = draw(
        """
        a--b--c--d--e
        |  |  |  |  |
        f--g--h--i--j
        |  |  |  |  |
        k--l--m--n--o
        """,
        metres_per_edge=300,
        ways={"fghij": {"highway": "primary"}, **ways},
    )
    rng = random.Random(0)

    def east_of(junctions="abcdfghiklmn"):
        return town.at(rng.choice(junctions), east_m=rng.uniform(20, 280))

    def trip(id):
        limit_s, window = rng.randrange(40, 120), Window(NOW, NOW)
        if scene is Scene.NEARBY:
            return Trip(id, east_of(), None, window, scene=scene, max_approach_s=limit_s)
        return Trip(id, east_of(), east_of(), window, max_detour_s=2 * limit_s)

    orders = [
        Order(f"order-{i}", east_of("fghi"), east_of(), Window(NOW, NOW + rng.randrange(60, 200)))
        for i in range(30)
    ]
    trips = [trip(f"trip-{i}") for i in range(30)]
    engine = Engine(town.roads, [*orders, *trips])
    # A single pair has no bounds, and tries every direction.
    feasible = {(t.id, o.id) for t in trips for o in orders if engine.check_pair(t, o).match}
    assert len(feasible) > 100
    assert {(t.id, id) for t in trips for id in engine.match_orders(t).matches} == feasible
    assert {(id, o.id) for o in orders for id in engine.match_trips(o).matches} == feasible
