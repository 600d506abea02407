"""Points are (metres east, metres north) of the door, and map to their walks."""

import pytest

from tests.roads.walks import FOOTWAY, PRIVATE_PATH, meeting_points
from tests.towns import draw


def test_each_road_gives_its_nearest_point_and_the_furthest_in_reach():
    town = draw(
        """
        a-----b-----c
              |
              1
              |
              d
        """,
        ways={"abc": {}, "bd": {}},
    )
    # The junction b is 100 m north, and stops keep 10 m clear of it. The dead end is 100 m south.
    assert meeting_points(town, "1", 150) == {
        (0, 0): 0,
        (0, 90): 90,
        (0, -100): 100,
        (-10, 100): 110,
        (10, 100): 110,
        (-50, 100): 150,
        (50, 100): 150,
    }


def path_to_road(road, path, node=None):
    return draw(
        """
        a--b--c
           |
           d
        """,
        ways={"abc": road, "bd": path},
        nodes={"b": node or {}},
    )


@pytest.mark.parametrize("path", [FOOTWAY, PRIVATE_PATH, {"highway": "steps"}], ids=str)
@pytest.mark.parametrize("road", [{}, {"highway": "primary", "foot": "no"}], ids=str)
def test_a_footpath_meets_the_road_at_a_meeting_point(road, path):
    assert meeting_points(path_to_road(road, path), "d", 101)[0, 100] == 100


@pytest.mark.parametrize("road", [{}, {"highway": "primary", "foot": "no"}], ids=str)
@pytest.mark.parametrize(
    ("path", "node"),
    [
        (FOOTWAY | {"footway": "crossing"}, {}),
        (FOOTWAY, {"highway": "crossing"}),
        (FOOTWAY, {"highway": "traffic_signals"}),
    ],
    ids=str,
)
def test_a_car_stops_beside_a_crossing_and_not_on_it(road, path, node):
    points = meeting_points(path_to_road(road, path, node), "d", 106)
    assert points == {(-5, 100): 105, (5, 100): 105}


@pytest.mark.parametrize(("from_junction_m", "is_crossing"), [(15, True), (30, False)])
def test_an_untagged_path_over_the_road_is_a_crossing_near_a_junction(from_junction_m, is_crossing):
    town = draw(
        """
        e  x
        |  |
        a--b--c
        |  |
        f  d
        """,
        ways={"abc": {}, "eaf": {}, "xbd": FOOTWAY},
        metres_per_edge=from_junction_m,
    )
    points = meeting_points(town, "d", from_junction_m + 6)
    assert ((0, from_junction_m) in points) != is_crossing
    assert ((5, from_junction_m) in points) or not is_crossing


@pytest.mark.parametrize(
    "road",
    [
        {"junction": "roundabout"},
        {"junction": "circular"},
        {"highway": "service", "service": "driveway"},
    ],
    ids=str,
)
def test_a_footpath_gives_no_meeting_point_where_a_waiting_car_blocks_the_road(road):
    town = draw(
        """
        a--b--c
           |  |
        d--e--f
        """,
        ways={"ab": {}, "bcfeb": road, "de": FOOTWAY},
    )
    # The path ends at e. The street starts at b, one edge north, and stops keep clear of that.
    points = meeting_points(town, "d", 250)
    assert points
    assert all(north == 100 and east < 100 for east, north in points)
    # The road still serves if the street is out of reach.
    assert meeting_points(town, "d", 150)


@pytest.mark.parametrize(
    "road",
    [{"bridge": "yes"}, {"tunnel": "yes"}, {"motor_vehicle": "private"}],
    ids=str,
)
def test_no_meeting_point_lies_where_a_car_may_not_stop(road):
    town = draw(
        """
        e--a--b--c--f
              |
              d
        """,
        ways={"ea": {}, "abc": road, "cf": {}, "ef": {"highway": "motorway"}, "bd": FOOTWAY},
    )
    assert meeting_points(town, "d", 190) == {}


def test_a_parking_aisle_serves_only_if_there_is_nothing_else():
    town = draw(
        """
        a--b--c
           |
           1
           |
           d
        """,
        ways={"abc": {}, "bd": {"highway": "service", "service": "parking_aisle"}},
    )
    assert (0, 0) in meeting_points(town, "1", 50)
    assert meeting_points(town, "1", 107) == {(-5, 100): 105, (5, 100): 105}


def test_no_meeting_point_lies_in_private_land_that_the_rider_is_not_in():
    town = draw(
        """
        a--b--c
           |
           d
        """,
        ways={"abc": {}, "bd": {"access": "private"}},
    )
    assert {north for _, north in meeting_points(town, "a", 300)} == {0}
    assert (0, 90) in meeting_points(town, "d", 300)


def test_the_baseline_has_a_stop_at_every_spacing():
    town = draw("a--1--b", ways={"ab": {}})
    # They lie 10, 30, 50 and so on from a, which is 100 m west.
    assert meeting_points(town, "1", 55, spacing_m=20) == {
        (east, 0): abs(east) for east in range(-50, 51, 20)
    }


@pytest.mark.parametrize(
    ("limit", "is_served"),
    [("destination @ (08:00-20:00)", True), ("no @ (08:00-20:00)", False)],
)
def test_a_road_with_a_timed_ban_serves_only_if_a_pickup_is_exempt(limit, is_served):
    town = path_to_road({}, {"motor_vehicle:conditional": limit})
    assert ((100, -10) in meeting_points(town, "a", 150)) == is_served


def grid_with_footpath(tags=None):
    """Streets of 13 by 13 junctions, 50 m apart, with the door in the middle.

    A footpath leads from the door's junction to the next one to the north-west.
    """
    rows = ["".join(chr(0x4E00 + 13 * row + column) for column in range(13)) for row in range(13)]
    streets = [*rows, *map("".join, zip(*rows, strict=True))]
    ways = dict.fromkeys(streets, tags or {}) | {rows[6][6] + rows[5][5]: FOOTWAY}
    return draw("\n\n".join(map("--".join, rows)), ways=ways, metres_per_edge=50), rows[6][6]


def test_many_spots_are_thinned_but_never_those_of_a_footpath():
    town, door = grid_with_footpath()
    points = meeting_points(town, door, 300)
    # The footpath's two ends, and the rounds' 15 and 6.
    assert len(points) == 23
    assert (points[0, 0], points[-50, 50]) == (0, 71)
    # The other door is to the east, and the furthest that a walk reaches that way is kept.
    assert max(east for east, _ in points) >= 290
    assert sum(east > 0 for east, _ in points) > 2 * sum(east < 0 for east, _ in points)
    assert len(meeting_points(town, door, 1000)) == 2 + 37 + 15


def test_after_thinning_nobody_walks_along_a_stretch_on_which_a_car_cannot_turn():
    town, door = grid_with_footpath({"highway": "secondary"})
    # Each lies 10 m from a junction, or on the footpath.
    assert {(east + north) % 50 for east, north in meeting_points(town, door, 280)} <= {0, 10, 40}
