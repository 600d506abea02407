import numpy as np
import pytest

from shunlu.geo import Place, distance_m
from shunlu.roads.calibration import with_speeds
from shunlu.roads.network import Roads
from tests.roads.walks import FOOTWAY, MOTORWAY, PRIVATE_PATH, walk_m, walk_to_m
from tests.towns import draw

SHORT_CUT_M, WAY_ROUND_M = 200, 600


def two_streets(short_cut, node=None):
    """From a to e it is two edges through m, and six round by the streets."""
    return draw(
        """
        a--b--c
        |     |
        m     |
        |     |
        e--f--g
        """,
        ways={"abcgfe": {}, "ame": short_cut},
        nodes={"m": node or {}},
    )


def door_and_stop(town):
    """Both lie 10 m along their streets, which adds 20 m to the short cut and saves it round."""
    return town.at("a", east_m=10), town.at("e", east_m=10)


def takes_short_cut(town):
    found_m = walk_m(town, *door_and_stop(town))
    assert found_m in (
        pytest.approx(SHORT_CUT_M + 20, abs=0.3),
        pytest.approx(WAY_ROUND_M - 20, abs=0.3),
    )
    return found_m < 400


@pytest.mark.parametrize(
    "tags",
    [
        FOOTWAY,
        {"highway": "steps"},
        {"highway": "cycleway"},
        {"highway": "track", "access": "agricultural"},
        {"highway": "pedestrian", "area": "yes"},
        {"highway": "trunk"},
        {"highway": "primary", "oneway": "-1", "bridge": "yes"},
        {"highway": "trunk", "motorroad": "yes", "sidewalk": "right"},
        {"highway": "busway", "foot": "designated"},
        {"access": "destination"},
        {"access": "no", "foot": "yes"},
        {"motor_vehicle": "private"},
        FOOTWAY | {"tunnel": "yes"},
    ],
    ids=str,
)
def test_ways_that_are_walked(tags):
    assert takes_short_cut(two_streets(tags))


@pytest.mark.parametrize(
    "tags",
    [
        MOTORWAY,
        MOTORWAY | {"foot": "yes"},
        {"highway": "trunk", "motorroad": "yes"},
        {"highway": "primary", "foot": "no"},
        {"highway": "primary", "foot": "use_sidepath"},
        {"highway": "busway", "access": "yes"},
        {"highway": "construction", "construction": "footway"},
        {"highway": None, "route": "ferry", "foot": "yes", "motorcar": "yes"},
        {"access": "private"},
        {"access": "no"},
        PRIVATE_PATH,
        FOOTWAY | {"foot": "customers"},
        FOOTWAY | {"indoor": "yes"},
        FOOTWAY | {"opening_hours": "08:00-20:00"},
        FOOTWAY | {"foot:conditional": "no @ (22:00-06:00)"},
    ],
    ids=str,
)
def test_ways_that_are_not_walked_through(tags):
    assert not takes_short_cut(two_streets(tags))


@pytest.mark.parametrize(
    ("tags", "is_passed"),
    [
        ({"barrier": "gate"}, True),
        ({"barrier": "stile"}, True),
        ({"barrier": "bollard", "access": "no"}, True),
        ({"barrier": "gate", "access": "private", "foot": "yes"}, True),
        ({"barrier": "fence", "foot": "yes"}, True),
        ({"barrier": "gate", "locked": "yes"}, False),
        ({"barrier": "gate", "access": "private"}, False),
        ({"barrier": "gate", "opening_hours": "08:00-20:00"}, False),
        ({"barrier": "gate", "foot": "no"}, False),
        ({"barrier": "wall"}, False),
    ],
    ids=str,
)
def test_barriers(tags, is_passed):
    assert takes_short_cut(two_streets(FOOTWAY, tags)) == is_passed


@pytest.mark.parametrize(
    ("gate", "path"), [({}, PRIVATE_PATH), ({"barrier": "gate", "access": "private"}, FOOTWAY)]
)
def test_private_land_is_walked_only_by_a_rider_whose_door_is_in_it(gate, path):
    town = draw(
        """
        a--b--c--d
           g     |
           h     |
           i     |
        j--k--l--m
        """,
        ways={"abcdmlkj": {}, "bg": path, "ghi": FOOTWAY, "ik": path},
        nodes={"g": gate, "i": gate},
    )
    # From h it is one edge to either street, and one along it.
    assert walk_m(town, "h", "a") == walk_m(town, "h", "j") == pytest.approx(200, abs=0.3)
    # From a it is three edges east, two south and three west.
    assert walk_m(town, "a", "j") == pytest.approx(800, abs=0.5)


def test_a_gate_on_a_streets_own_node_closes_only_the_side_way():
    town = draw(
        """
        a--b--c
           |  |
           d--e
        """,
        ways={"abced": {}, "bd": FOOTWAY},
        nodes={"b": {"barrier": "gate", "foot": "no"}},
    )
    assert walk_m(town, "a", "c") == pytest.approx(200, abs=0.3)
    assert walk_m(town, "a", "d") == pytest.approx(400, abs=0.3)


def test_nobody_crosses_a_river_that_only_a_motorway_bridges():
    town = draw(
        """
        a--b--c
        ~~~~~~|
        d--e--f
        """,
        ways={"abc": {}, "def": {}, "cf": MOTORWAY | {"bridge": "yes"}},
    )
    assert walk_m(town, "a", "d") is None
    assert walk_m(town, "a", "c") == pytest.approx(200, abs=0.3)


@pytest.mark.parametrize(
    ("between", "expected_m"),
    [
        # 150 m south to e, two edges east, two and a half north, and two west.
        (MOTORWAY, 800),
        ({"highway": "trunk", "motorroad": "yes"}, 800),
        # Straight north to b.
        (MOTORWAY | {"bridge": "yes"}, 100),
        (MOTORWAY | {"tunnel": "yes"}, 100),
    ],
    ids=str,
)
def test_a_door_joins_no_way_beyond_a_motorway(between, expected_m):
    town = draw(
        """
        a--------b-----c
        m-----------n  |
                 1     |
                       |
                       |
              d--e-----f
        """,
        ways={"abcfed": {}, "amn": between},
    )
    assert walk_m(town, "1", "b") == pytest.approx(expected_m, abs=0.5)


@pytest.mark.parametrize(
    "ways",
    [
        {"xy": FOOTWAY},
        {"axy": FOOTWAY | {"tunnel": "yes"}},
        {"axy": FOOTWAY | {"bridge": "yes"}},
    ],
    ids=str,
)
def test_a_door_passes_over_a_scrap_a_tunnel_and_a_bridge(ways):
    town = draw(
        """
        a--------b--------c
        x--------1--------y
        """,
        ways={"abc": {}} | ways,
        metres_per_edge=40,
    )
    # Straight to the street, half an edge away.
    assert walk_m(town, "1", "b") == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize(
    ("tags", "south_m", "expected_m"),
    [
        # 8 m to the path, three edges of 20 m to x, 10 m to a, and three edges back.
        (FOOTWAY, 8, 138),
        (FOOTWAY, 4, 14),
        (FOOTWAY | {"footway": "sidewalk"}, 8, 18),
    ],
    ids=str,
)
def test_a_door_near_a_street_joins_it_and_not_the_path_beside_it(tags, south_m, expected_m):
    town = draw(
        """
        a--------b--------c
        x--------1--------y
        """,
        ways={"abc": {}, "axy": tags},
        metres_per_edge=20,
    )
    door = town.at("1", north_m=-south_m)
    assert walk_m(town, door, "b") == pytest.approx(expected_m, abs=0.3)


def test_a_road_that_is_closed_to_walkers_is_reached_only_beside_a_way_that_meets_it():
    town = draw(
        """
        a--b--c
           |
           d
        """,
        ways={"abc": {"highway": "primary", "foot": "no"}, "bd": FOOTWAY},
    )
    assert walk_m(town, "d", "b") == pytest.approx(100, abs=0.2)
    assert walk_m(town, "d", town.at("b", east_m=12)) == pytest.approx(112, abs=0.2)
    assert walk_m(town, "d", town.at("b", east_m=20)) is None


def test_a_walk_counts_the_line_to_the_door_and_ends_at_its_limit():
    town = two_streets(FOOTWAY)
    door = town.at("b", north_m=30)
    assert walk_m(town, door, "c", within_m=131) == pytest.approx(130, abs=0.2)
    assert walk_m(town, door, "c", within_m=129) is None


def test_the_drawn_walk_follows_the_ways():
    town = two_streets(PRIVATE_PATH)
    door, stop = town.at("b", north_m=30), town.at("e", east_m=10)
    line = [Place(*point) for point in town.roads.walk_line(door, stop)]
    assert (line[0], line[-1]) == (door, stop)
    # 30 m to b, one edge east, two south, and two west less 10 m.
    assert sum(map(distance_m, line, line[1:])) == pytest.approx(520, rel=0.01)


def test_calibration_keeps_the_walking_network():
    town = two_streets(FOOTWAY)
    roads = with_speeds(town.roads, np.full(len(town.roads.streets.speed_kmh), 20, np.float32))
    door, stop = door_and_stop(town)
    assert walk_to_m(roads, door, roads.snap(stop, "stop"), 300) == pytest.approx(220, abs=0.3)


def test_roads_without_a_walking_network_have_no_walks():
    town = two_streets(FOOTWAY)
    arrays = {name: a for name, a in town.roads.arrays.items() if not name.startswith("walk.")}
    roads, (door, stop) = Roads(town.roads.manifest, arrays), door_and_stop(town)
    assert town.roads.has_walking_network
    assert not roads.has_walking_network
    assert walk_to_m(roads, door, roads.snap(stop, "stop"), 2000) is None
    assert roads.walk_line(door, stop) == ((door.lat, door.lng), (stop.lat, stop.lng))


def test_a_map_on_which_nobody_may_walk_still_builds():
    town = draw("a--b", ways={"ab": MOTORWAY})
    assert walk_m(town, "a", "b") is None
