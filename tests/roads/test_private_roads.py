"""Gates, private roads and what lies behind them. An edge is 100 m and 10 s."""

import numpy as np
import pytest

from tests.roads.blocks import NEITHER, block, passes
from tests.towns import draw

PRIVATE_GATE = {"barrier": "gate", "access": "private"}
DRIVE = {"highway": "service", "access": "private"}


@pytest.mark.parametrize(
    "gate",
    [
        PRIVATE_GATE,
        {"barrier": "gate", "locked": "yes"},
        {"barrier": "swing_gate", "access": "permissive", "locked": "yes"},
        {"barrier": "lift_gate", "motor_vehicle": "destination"},
        {"barrier": "gate", "access:conditional": "no @ (22:00-06:00)"},
        {"barrier": "gate", "locked:conditional": "yes @ (sunset-sunrise)"},
        {"barrier": "gate", "opening_hours": "08:00-20:00"},
    ],
    ids=str,
)
def test_a_private_gate_serves_only_to_start_or_end_behind_it(gate):
    town = block(node=gate)
    assert passes(town) == NEITHER
    behind = town.at("c", east_m=50)
    assert town.route("a", behind) == pytest.approx((25 + 60, 250), abs=0.1)
    assert town.route(behind, "a") == pytest.approx((25 + 60, 250), abs=0.1)


def test_a_private_gate_closes_a_main_road_too():
    assert passes(block(way={"highway": "primary"}, node=PRIVATE_GATE)) == NEITHER


@pytest.mark.parametrize("side_road", [{}, DRIVE])
def test_a_gate_on_a_main_roads_junction_belongs_to_the_side_road(side_road):
    ways = {"abc": {"highway": "primary"}, "bd": side_road}
    streets = draw("a--b--c\n   |\n   d", ways=ways, nodes={"b": PRIVATE_GATE}).roads.streets
    assert streets.ends_only.tolist() == (np.repeat(streets.way_id, 2) == 2).tolist()


ESTATE = """
    p--q--r--s
    |  |  |  |
    a--b--c--d
       |
       e
       |
       f
       |
       g
       |
       h--i
"""
STREETS = {"abcd": {}, "apqrsd": {}, "bq": {}, "cr": {}}


def estate(ways, nodes=None, restrictions=()):
    # An edge is 90 m and 9 s, so f is 180 m from the street, and g is 270 m.
    ways = STREETS | ways
    return draw(ESTATE, ways=ways, nodes=nodes, restrictions=restrictions, metres_per_edge=90)


@pytest.mark.parametrize(
    ("ways", "nodes"),
    [
        pytest.param({"be": DRIVE, "efg": {}, "ghi": {}}, {}, id="a private service road"),
        pytest.param({"befg": DRIVE, "ghi": DRIVE}, {}, id="all private"),
        pytest.param({"befg": {}, "ghi": {}}, {"e": PRIVATE_GATE}, id="a gate"),
        pytest.param({"be": {"access": "destination"}, "efghi": {}}, {}, id="access only"),
        pytest.param({"be": {"access:conditional": "no @ Su"}, "efghi": {}}, {}, id="a weekly ban"),
        pytest.param({"be": {"vehicle:forward": "private"}, "efghi": {}}, {}, id="on the way in"),
        pytest.param({"be": {"vehicle:backward": "private"}, "efghi": {}}, {}, id="on the way out"),
    ],
)
def test_a_resident_drives_in_and_out(ways, nodes):
    town = estate(ways, nodes)
    assert town.route("i", "d").distance_m == pytest.approx(7 * 90, abs=1)
    assert town.route("d", "i").distance_m == pytest.approx(7 * 90, abs=1)
    # The street that passes the entrance is as before.
    assert town.route("a", "d") == pytest.approx((27, 270), abs=0.1)


def test_a_street_whose_only_legal_exit_is_restricted_can_be_left():
    ways = {"be": {"oneway": "yes"}, "ec": {"oneway": "yes"}, "ea": {"access": "destination"}}
    town = estate(ways, restrictions=[("be", "e", "ec", {"restriction": "no_left_turn"})])
    # 45 m to e, 127 m across to a, and 90 m to p.
    assert town.route(town.at("e", north_m=45), "p").distance_m == pytest.approx(262, abs=1)


@pytest.mark.parametrize("ways", [{"bef": DRIVE}, {"be": DRIVE, "ef": {"highway": "service"}}])
def test_a_driveway_leaves_its_door_to_the_street(ways):
    town = estate(ways)
    assert town.roads.snap(town.at("f"), "place").off_road_m == pytest.approx(180, abs=0.1)


def test_a_long_private_drive_is_a_place_to_stop_only_away_from_the_street():
    streets = estate({"befghi": DRIVE}).roads.streets
    firsts = [chr(id) for id in streets.node_id[streets.shape_starts[:-1]][-2:]]
    assert (firsts, streets.may_stop[-2:].tolist()) == (["b", "f"], [False, True])
    assert streets.may_stop[:-2].all()


LANE = {"highway": "service"}


@pytest.mark.parametrize(
    ("lane", "gate", "crossing", "distance_m"),
    [
        (LANE | {"access": "customers"}, {}, "ferry", 600),
        (LANE, {"barrier": "lift_gate", "access": "customers"}, "ferry", 600),
        (LANE, {"barrier": "lift_gate", "access": "customers", "locked": "yes"}, "ferry", 800),
        (LANE, {"barrier": "lift_gate", "access": "private"}, "ferry", 800),
        (LANE | {"access": "customers", "access:conditional": "no @ Su"}, {}, "ferry", 800),
        (LANE | {"access": "customers"}, {}, "road", 800),
    ],
    ids=str,
)
def test_a_ferry_is_reached_through_a_terminal_for_customers(lane, gate, crossing, distance_m):
    picture = """
        a--b--c--d--e--f--g
           |           |
           h-----------i
    """
    ferry = {"highway": None, "route": "ferry", "motorcar": "yes"}
    # The way round is 200 m longer, and its 600 m at 0.8 km/h take 45 minutes.
    ways = {"ab": {}, "bcd": lane, "ef": lane, "fg": {}, "bhif": {"maxspeed": "1"}}
    ways["de"] = ferry if crossing == "ferry" else {}
    town = draw(picture, ways=ways, nodes={"c": gate})
    for ends in ("ag", "ga"):
        assert town.route(*ends).distance_m == pytest.approx(distance_m, abs=1)
