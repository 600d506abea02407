"""On a plane, in metres. tests/matching/test_polyline_costs.py has whole detours."""

import math

import numpy as np
import pytest
import shapely

from shunlu_kernels.overlap import drive_m, locate, locate_ride, reroute_lengths_m, weights


def points(*xy):
    return np.array([(x, y, 0) for x, y in xy], float)


def station(route, x, y):
    return locate(route, *points((x, y)), 0.0, math.inf)


def test_a_place_is_located_as_shapely_projects_it():
    rng = np.random.default_rng(0)
    route = points(*rng.normal(0, 300, (30, 2)).cumsum(axis=0))
    line = shapely.LineString(route[:, :2])
    for x, y in rng.normal(0, 1500, (200, 2)):
        along_m, *offset = station(route, x, y)[:4]
        assert math.hypot(*offset) == pytest.approx(line.distance(shapely.Point(x, y)), abs=0.02)
        foot = line.interpolate(along_m)
        assert (foot.x + offset[0], foot.y + offset[1]) == pytest.approx((x, y), abs=1e-6)


def test_repeated_points_make_no_nan():
    route = points((0, 0), (0, 0), (100, 0), (100, 0))
    assert station(route, 40, 30) == (40, 0, 30, 0, 40, 30, 0)
    assert station(route[:2], 40, 30) == (0, 40, 30, 0, 40, 30, 0)


@pytest.mark.parametrize(
    ("from_x", "to_x", "expected_m"), [(200, 700, (200, 700)), (700, 200, (1320, 1820))]
)
def test_a_ride_takes_the_carriageway_that_runs_its_way(from_x, to_x, expected_m):
    # Out, and back 20 m further north. The places lie nearer the way out.
    route = points((0, 0), (1000, 0), (1000, 20), (0, 20))
    pickup, dropoff = locate_ride(route, *points((from_x, 5), (to_x, 5)))
    assert (pickup[0], dropoff[0]) == pytest.approx(expected_m)


def test_cutting_across_never_beats_the_route():
    # The route winds 3,000 / 1,000 times as a whole, and 2,100 / 100 round its hairpin.
    route = points((0, 0), (0, 1000), (100, 1000), (100, 0), (1000, 0))
    weight = weights(route, 2.0, 1.25, 1.5)
    assert weight == (2, 3.75)
    assert drive_m(station(route, 0, 0), station(route, 100, 0), weight) == pytest.approx(2100)


def test_each_gap_of_each_ride_has_its_row():
    road, rank = points((0, 0), (1000, 0)), points((0, 0))
    stations = [*(station(road, x, 0) for x in (0, 500, 1000)), station(rank, 0, 0)]
    trips = np.array([(0, 0, 0, 0), (2, 3, 1, 2), (3, 4, 2, 1)])
    rides = points((100, 0), (800, 0), (300, 400), (300, 0)).reshape(2, 6)
    lengths_m = reroute_lengths_m(
        np.vstack([road, rank]), np.array(stations), trips, rides, 2.0, 1.25, 1.5
    )
    assert lengths_m.tolist() == [
        [100, 400, 700, 800, 300],
        [400, 900, 700, 300, 200],
        # With no route and no end: 1.5 times the straight lines, and nothing to rejoin.
        [750, 0, 600, 450, 0],
    ]


def test_many_rides_each_get_their_own_row():
    road, ends_m = points((0, 0), (400, 0), (1000, 0)), np.arange(1, 1000)
    stations = np.array([station(road, x, 0) for x in (0, 1000)])
    trips = np.array([(0, 0, 0, 0), (3, 2, len(ends_m), 1)])
    rides = np.array([(x / 2, 0, 0, x, 0, 0) for x in ends_m])
    lengths_m = reroute_lengths_m(road, stations, trips, rides, 2.0, 1.25, 1.5)
    # Each ride lies on the road, from x / 2 to x.
    expected_m = [(x / 2, 1000 - x / 2, x / 2, x, 1000 - x) for x in ends_m]
    assert lengths_m == pytest.approx(np.array(expected_m), abs=0.02)
