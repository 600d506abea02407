import pytest
from msgspec.structs import replace

from shunlu.matching.items import Order, Progress, Scene, Trip, Window
from shunlu.matching.match_routes import route_of
from shunlu.stopwatch import Stopwatch
from tests.matching.books import with_riders
from tests.matching.engine import NOW, Engine
from tests.towns import draw

# The driver's own route is the 5 km from a to f. The loop bghe is one-way.
TOWN = draw(
    """
       g--1--2--h
       |        |
    a--b--c--d--e--f
          |
          s
    """,
    ways={"abcdef": {}, "bghe": {"oneway": "yes"}, "cs": {}},
    metres_per_edge=1000,
)
DRIVER = Trip("t", TOWN.at("a"), TOWN.at("f"), Window(NOW), max_detour_s=900)


def order(start, end, id="o"):
    return Order(id, TOWN.at(start), TOWN.at(end), Window(NOW))


def route(trip, rider):
    """Returns the pair's route, after checking that both sides and the plan agree on it."""
    engine = Engine(TOWN.roads, [trip, rider])
    matcher = engine._matcher
    of_driver = route_of(matcher, engine.rank_orders(trip, 1)[0], 0)
    assert route_of(matcher, matcher.match_trips(rider, 1, NOW, Stopwatch()), 0) == of_driver
    return of_driver


@pytest.mark.parametrize(
    ("ride", "through", "overlap"),
    [
        ("bd", "abdf", 1),
        # The spur adds 2 km, but all of the driver's own route is still driven.
        ("sd", "acscdf", 1),
        # The loop adds 2 km too, and leaves only ab and ef.
        ("12", "abg12hef", 2 / 5),
    ],
)
def test_routes_and_overlaps_by_hand(ride, through, overlap):
    found = route(DRIVER, order(*ride))
    places = [TOWN.at(name) for name in through]
    assert list(found.line) == [pytest.approx((p.lat, p.lng), abs=1e-5) for p in places]
    assert found.route_overlap == pytest.approx(overlap, abs=0.001)


def test_booked_riders_count_against_the_own_route():
    booked = with_riders(DRIVER, order("1", "2", "booked"))
    assert route(booked, order("h", "f")).route_overlap == pytest.approx(2 / 5, abs=0.001)


def test_under_way_the_own_route_starts_at_the_car():
    moving = replace(DRIVER, progress=Progress(TOWN.at("a", east_m=500), NOW))
    assert route(moving, order("1", "2")).route_overlap == pytest.approx(1.5 / 4.5, abs=0.001)


def test_a_trip_with_no_destination_has_a_route_but_no_overlap():
    nearby = Trip("t", TOWN.at("a"), None, Window(NOW), scene=Scene.NEARBY)
    found = route(nearby, order("b", "d"))
    assert (len(found.line), found.route_overlap) == (3, None)


def test_under_a_closure_both_routes_go_round_it():
    rider = order("1", "2")
    engine = Engine(TOWN.roads, [DRIVER, rider])
    matcher = engine._matcher
    matcher.index.use_live_speeds(TOWN.live_speeds(ce=0), NOW)
    # The driver's own route now takes the loop too.
    of_driver, of_rider = (
        engine.rank_orders(DRIVER, 1)[0],
        matcher.match_trips(rider, 1, NOW, Stopwatch()),
    )
    for ranking in (of_driver, of_rider):
        assert route_of(matcher, ranking, 0).route_overlap == pytest.approx(1, abs=0.001)
