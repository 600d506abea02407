"""Where places land, and which roads count. An edge is 100 m and 10 s."""

import math

import numpy as np
import pytest

from shunlu._native import SnapTo
from shunlu.errors import InvalidInput
from shunlu.geo import Place, distance_m
from shunlu.matching.items import Order, Trip, Window
from tests.matching.engine import NOW, Engine
from tests.roads import grids
from tests.towns import draw

ONE_WAY = {"oneway": "yes"}


def moved_m(town, place, expected):
    return distance_m(Place(*town.roads.snap(place, "place").lat_lng), expected)


def refusal(town, place):
    with pytest.raises(InvalidInput) as caught:
        town.roads.snap(place, "pickup")
    assert (caught.value.reason, caught.value.field) == ("OFF_ROAD", "pickup")
    return str(caught.value)


@pytest.fixture(scope="module")
def street():
    return draw("a--b--c", ways={"abc": {}})


def test_a_place_lands_on_the_nearest_point_and_the_walk_is_free(street):
    place = street.at("a", east_m=30, north_m=40)
    assert street.roads.snap(place, "place").off_road_m == pytest.approx(40, abs=0.02)
    assert street.route(place, "c") == pytest.approx((17, 170), abs=0.02)
    assert street.route(street.at("a", east_m=-50), "c") == pytest.approx((20, 200), abs=0.02)


def test_the_radius(street):
    assert moved_m(street, street.at("b", north_m=199), street.at("b")) < 0.02
    assert "201 m from the nearest" in refusal(street, street.at("b", north_m=201))
    assert street.roads.snap(street.at("b", north_m=201), "place", 250).off_road_m > 200


def test_swapped_coordinates_are_named(street):
    assert "swapped" in refusal(street, Place(10.0, 0.01))


def test_a_place_on_the_far_side_of_the_world(street):
    # A quarter of the way round: 6,371 km × π / 2.
    message = refusal(street, Place(0.01, 100.0))
    assert "10,0" in message
    assert "km from the map" in message
    assert "swapped" not in message


@pytest.mark.parametrize(
    ("heading_deg", "side"), [(None, "d"), (90, "a"), (35, "a"), (145, "a"), (270, "d")]
)
def test_a_heading_picks_the_side_of_a_dual_carriageway(heading_deg, side):
    picture = """
        d-----------------------------c
        |                             |
        a-----------------------------b
    """
    town = draw(picture, ways={"abcda": ONE_WAY}, metres_per_edge=20)
    # 11.5 m from the eastbound side, and 8.5 m from the westbound.
    fix = town.at("a", east_m=100, north_m=11.5, heading_deg=heading_deg)
    assert moved_m(town, fix, town.at(side, east_m=100)) < 0.02


@pytest.mark.parametrize("heading_deg", [0, 25, 180, 360])
def test_a_heading_across_every_road_is_an_error(street, heading_deg):
    assert "heading" in refusal(street, street.at("b", heading_deg=heading_deg))


def test_a_car_turns_round_for_free_unless_it_has_a_heading(street):
    assert street.route("b", "a") == pytest.approx((10, 100), abs=0.02)
    # On to c, a U-turn of 27.489 s, and back.
    assert street.route(street.at("b", heading_deg=90), "a") == pytest.approx(
        (57.489, 300), abs=0.02
    )
    assert street.route("c", street.at("b", heading_deg=90)) == pytest.approx(
        (57.489, 300), abs=0.02
    )


@pytest.mark.parametrize(
    "aisle",
    [
        pytest.param({"pq": {"highway": "service"}}, id="joined to nothing"),
        pytest.param({"apq": {"highway": "service"} | ONE_WAY}, id="no way out"),
        pytest.param({"qpa": {"highway": "service"} | ONE_WAY}, id="no way in"),
    ],
)
def test_a_cut_off_aisle_is_passed_over_for_the_street(aisle):
    picture = """
           p-----q

        a-----b-----c
              |
              d
    """
    town = draw(picture, ways={"abc": {}, "bd": {}} | aisle, metres_per_edge=30)
    assert moved_m(town, town.at("b", north_m=30), town.at("b")) < 0.02


@pytest.mark.parametrize(("start_m", "end_m", "distance_m"), [(20, 70, 50), (70, 20, 350)])
@pytest.mark.parametrize("ways", [["abcda"], ["ab", "bc", "cd", "da"]], ids=["ring", "block"])
def test_two_places_on_one_segment_of_a_one_way_street(ways, start_m, end_m, distance_m):
    town = draw("a--b\n|  |\nd--c", ways=dict.fromkeys(ways, ONE_WAY))
    drive = town.route(town.at("a", east_m=start_m), town.at("a", east_m=end_m))
    assert drive == pytest.approx((distance_m / 10, distance_m), abs=0.02)


def test_a_ring_with_no_junction_is_driven_both_ways():
    town = draw("a--b\n|  |\nd--c", ways={"abcda": {}})
    assert [town.route(*ends).distance_m for ends in ("ab", "ba")] == pytest.approx(
        [100, 100], abs=1
    )


@pytest.mark.parametrize(("oneway", "back_m"), [("yes", 100), ("-1", 300)])
def test_a_place_where_the_drivable_road_ends_can_be_reached_and_left(oneway, back_m):
    # A route may end on the private bc or begin there, but cd can then be only left or reached.
    ways = {"ab": {}, "ad": {}, "bc": {"access": "private"}, "cd": {}}
    for name in ("bc", "cd"):
        ways[name] |= {"oneway": oneway}
    town = draw("a--b\n|  |\nd--c", ways=ways)
    assert town.route("b", "c").distance_m == pytest.approx(back_m, abs=1)
    assert town.route("c", "b").distance_m == pytest.approx(400 - back_m, abs=1)


@pytest.mark.parametrize(("width", "is_kept"), [(16, False), (17, True)])
def test_an_island_counts_from_1000_segments(width, is_kept):
    # 16 × 16 nodes have 960 directed segments, and 16 × 17 have 1,022.
    mainland, island = range(20), range(25, 25 + width)
    edges = [edge for part in (mainland, island) for edge in grids.edges(range(16), part)]
    town = draw(grids.picture(16, 42), ways={grids.name(*edge): {} for edge in edges})
    ashore, here, there = (grids.letter(0, column) for column in (0, 25, 30))
    if is_kept:
        assert town.route(here, there).distance_m == pytest.approx(500, abs=1)
        ends = [town.roads.snap(town.at(name), "place") for name in (ashore, here)]
        assert np.isnan(town.roads.map.table(ends[:1], ends[1:])[:, :2]).all()
    with pytest.raises(InvalidInput) as caught:
        town.route(ashore, here)
    assert caught.value.reason == ("NO_ROUTE" if is_kept else "OFF_ROAD")


def test_the_search_tree_finds_what_a_look_at_every_road_finds():
    random = np.random.default_rng(0)
    edges = grids.edges(range(12), range(12))
    # Every row, joined down the left side, and a few other streets.
    edges = [(a, b) for a, b in edges if a[0] == b[0] or a[1] == 0 or random.random() < 0.3]
    town = draw(grids.picture(12, 12), ways={grids.name(*edge): {} for edge in edges})
    low_m, high_m = 100 * np.array(edges).transpose(1, 0, 2)
    for at_m in random.uniform(-100, 1200, (300, 2)):
        nearest_m = np.hypot(*(np.clip(at_m, low_m, high_m) - at_m).T).min()
        place = town.at(grids.letter(0, 0), north_m=-at_m[0], east_m=at_m[1])
        assert town.roads.snap(place, "place", math.inf).off_road_m == pytest.approx(
            nearest_m, abs=0.02
        )


OVER_A_TUNNEL = draw(
    """
    a--b--c--d--e--f--g--h--i
    |                       |
    j--k--------------------l
    """,
    ways={"abcdefghi": {"tunnel": "yes"}, "aj": {}, "jk": {}, "kli": {"highway": "trunk_link"}},
)


@pytest.mark.parametrize(
    ("to", "off_road_m"), [(SnapTo.ANY_ROAD, 10), (SnapTo.STOP, 90), (SnapTo.PREFER_STOP, 90)]
)
def test_a_stop_passes_over_a_nearer_tunnel(to, off_road_m):
    snapped = OVER_A_TUNNEL.roads.snap(OVER_A_TUNNEL.at("b", north_m=-10), "pickup", to=to)
    assert snapped.off_road_m == pytest.approx(off_road_m, abs=0.1)


def test_with_nowhere_to_stop_a_trip_takes_any_road_and_an_order_is_refused():
    far, near = OVER_A_TUNNEL.at("g"), OVER_A_TUNNEL.at("j")
    engine = Engine(OVER_A_TUNNEL.roads, [Trip("trip", far, near, Window(NOW))])
    for ends, field in (((far, near), "pickup"), ((near, far), "dropoff")):
        with pytest.raises(InvalidInput, match="a car may stop on no road within 200 m") as caught:
            engine.put(Order("order", *ends, Window(NOW)))
        assert (caught.value.reason, caught.value.field) == ("OFF_ROAD", field)


def test_a_private_estate_larger_than_the_public_roads_leaves_them_drivable():
    private = {"access": "destination"}
    ways = {"ab": {}} | dict.fromkeys(["bc", "cd", "ce", "df", "ef"], private)
    town = draw("a--b--c--d\n\n      e--f", ways=ways, metres_per_edge=1000)
    assert town.route("a", "d").distance_m == pytest.approx(3000, abs=1)
