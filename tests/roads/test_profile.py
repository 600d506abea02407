"""What tags mean for a car, seen in the routes of drawn towns. An edge is 100 m and 10 s."""

import pytest

from tests.towns import draw

BLOCK = """
    a--b--c--d--e
       |     |
       f-----g
"""
# From a to e along the top, or round by f and g.
DIRECT_M, ROUND_M = 400, 600


def block(way=None, node=None):
    """The way bcd and the node c have the tags. The way round is slow, so it is a last resort."""
    ways = {"ab": {}, "bcd": way or {}, "de": {}, "bfgd": {"maxspeed": "5"}}
    return draw(BLOCK, ways=ways, nodes={"c": node or {}})


def passes(town):
    """Tells whether the direct road is used eastwards, and westwards."""
    distances_m = [round(town.route(*ends).distance_m) for ends in ("ae", "ea")]
    assert {*distances_m} <= {DIRECT_M, ROUND_M}
    return tuple(distance_m == DIRECT_M for distance_m in distances_m)


BOTH, FORWARD, BACKWARD, NEITHER = (True, True), (True, False), (False, True), (False, False)


@pytest.mark.parametrize(
    ("tags", "directions"),
    [
        ({}, BOTH),
        ({"oneway": "yes"}, FORWARD),
        ({"oneway": "1"}, FORWARD),
        ({"oneway": "-1"}, BACKWARD),
        ({"oneway": "alternating"}, BOTH),
        ({"oneway": "reversible"}, NEITHER),
        ({"highway": "motorway"}, FORWARD),
        ({"highway": "motorway", "oneway": "no"}, BOTH),
        ({"highway": "motorway", "oneway": "-1"}, BACKWARD),
        ({"highway": "motorway_link"}, BOTH),
        ({"junction": "roundabout"}, FORWARD),
        ({"junction": "circular"}, FORWARD),
        ({"oneway": "yes", "oneway:bicycle": "no"}, FORWARD),
        ({"oneway": "no", "oneway:motor_vehicle": "yes"}, FORWARD),
    ],
    ids=str,
)
def test_one_ways(tags, directions):
    assert passes(block(way=tags)) == directions


@pytest.mark.parametrize(
    ("tags", "directions"),
    [
        ({"access": "no"}, NEITHER),
        ({"access": "no", "vehicle": "yes"}, BOTH),
        ({"vehicle": "yes", "motor_vehicle": "no"}, NEITHER),
        ({"motor_vehicle": "no", "motorcar": "yes"}, BOTH),
        ({"access": "yes", "motorcar": "no"}, NEITHER),
        ({"access": "no", "bus": "yes"}, NEITHER),
        ({"motor_vehicle": "agricultural;forestry"}, NEITHER),
        ({"motor_vehicle": "agricultural; permissive"}, BOTH),
        ({"motor_vehicle:backward": "no"}, FORWARD),
        ({"access": "private"}, NEITHER),
        ({"motor_vehicle": "destination"}, NEITHER),
        ({"motor_vehicle:conditional": "no @ (07:00-09:00)"}, BOTH),
        ({"highway": "footway"}, NEITHER),
        ({"highway": "footway", "access": "yes"}, NEITHER),
        ({"highway": "track", "motor_vehicle": "yes"}, BOTH),
        ({"highway": "construction", "motor_vehicle": "yes"}, NEITHER),
        ({"area": "yes"}, NEITHER),
        ({"highway": None, "route": "ferry", "motorcar": "yes"}, NEITHER),
    ],
    ids=str,
)
def test_access_for_a_car_that_passes_through(tags, directions):
    assert passes(block(way=tags)) == directions


@pytest.mark.parametrize("access", ["private", "destination", "customers"])
def test_a_restricted_road_serves_the_ends_of_a_route(access):
    town = block(way={"access": access})
    assert town.route("a", "c").distance_m == pytest.approx(200, abs=1)
    assert town.route("c", "e").distance_m == pytest.approx(200, abs=1)


def test_a_private_drive_is_no_road():
    town = block(way={"highway": "service", "access": "private"})
    # The nearest roads to c are then at b, at d and on fg.
    assert town.roads.snap(town.at("c"), "place").off_road_m == pytest.approx(100, abs=0.1)


@pytest.mark.parametrize(
    "tags",
    [
        {"barrier": "bollard"},
        {"barrier": "bollard", "highway": "crossing"},
        {"barrier": "block"},
        {"barrier": "kerb"},
        {"barrier": "gate", "access": "no"},
        {"barrier": "gate", "access": "yes", "motorcar": "no"},
    ],
    ids=str,
)
def test_a_barrier_stops_a_car_but_the_road_up_to_it_stays(tags):
    town = block(node=tags)
    assert passes(town) == NEITHER
    assert town.route("a", town.at("c", east_m=-10)).distance_m == pytest.approx(190, abs=1)


@pytest.mark.parametrize(
    ("tags", "east_s", "west_s"),
    [
        ({"highway": "traffic_signals"}, 2, 2),
        ({"highway": "traffic_signals", "traffic_signals:direction": "forward"}, 2, 0),
        ({"highway": "stop", "direction": "backward"}, 0, 2),
        ({"highway": "give_way"}, 1, 1),
        ({"highway": "crossing"}, 0, 0),
        ({"barrier": "toll_booth"}, 0, 0),
        ({"barrier": "bollard", "bollard": "rising"}, 0, 0),
        ({"barrier": "kerb", "kerb": "lowered"}, 0, 0),
        ({"barrier": "bollard", "access": "no", "motorcar": "yes"}, 0, 0),
        ({"barrier": "gate"}, 60, 60),
        ({"barrier": "gate", "access": "yes"}, 0, 0),
        ({"barrier": "lift_gate", "access": "private"}, 60, 60),
        ({"barrier": "bollard", "motor_vehicle": "destination"}, 60, 60),
    ],
    ids=str,
)
def test_delays_at_a_node(tags, east_s, west_s):
    town = draw("a--b--c", ways={"abc": {}}, nodes={"b": tags})
    assert town.route("a", "c").duration_s == pytest.approx(20 + east_s, abs=0.01)
    assert town.route("c", "a").duration_s == pytest.approx(20 + west_s, abs=0.01)


def speed_kmh(tags, ends="ab"):
    town = draw("a--b", ways={"ab": {"oneway": "no"} | tags}, metres_per_edge=1000)
    return 3600 / town.route(*ends).duration_s


@pytest.mark.parametrize(
    ("highway", "kmh"),
    [
        *[("motorway", 90), ("trunk", 85), ("primary", 65), ("secondary", 55), ("tertiary", 40)],
        *[("residential", 25), ("unclassified", 25), ("service", 15), ("living_street", 10)],
        *[("motorway_link", 45), ("trunk_link", 40), ("primary_link", 30)],
        *[("secondary_link", 25), ("tertiary_link", 20)],
    ],
)
def test_speed_without_a_limit(highway, kmh):
    assert speed_kmh({"highway": highway, "maxspeed": None}) == pytest.approx(kmh, abs=0.01)


@pytest.mark.parametrize(
    ("tags", "kmh"),
    [
        ({"maxspeed": "50"}, 40),
        ({"maxspeed": "50 km/h"}, 40),
        ({"maxspeed": "25 mph"}, 32.19),  # 0.8 × 25 × 1.609
        ({"maxspeed": "25mph"}, 32.19),
        ({"maxspeed": "50;30"}, 40),
        ({"maxspeed": "DE:rural"}, 80),
        ({"maxspeed": "PT:urban"}, 40),
        ({"maxspeed": "none"}, 112),  # 0.8 × 140
        ({"maxspeed": "100", "surface": "cobblestone"}, 30),
        ({"maxspeed": "30", "surface": "gravel"}, 24),
        # What cannot be read leaves a residential road's own speed.
        *[({"maxspeed": value}, 25) for value in ("signals", "0", "-30", "5000", "nan", "")],
    ],
    ids=str,
)
def test_speed_with_a_limit(tags, kmh):
    assert speed_kmh(tags) == pytest.approx(kmh, abs=0.01)


def test_a_limit_for_one_direction():
    tags = {"maxspeed": "50", "maxspeed:backward": "30"}
    assert (speed_kmh(tags, "ab"), speed_kmh(tags, "ba")) == pytest.approx((40, 24), abs=0.01)
