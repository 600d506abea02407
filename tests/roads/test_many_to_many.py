"""Cost tables, which route eight places at once, against single routes."""

import math

import numpy as np
import pytest

from tests.matching.random_towns import LARGE, RandomTown


@pytest.fixture(scope="module", params=[(seed, live) for seed in (1, 2) for live in (False, True)])
def town_and_map(request):
    seed, is_live = request.param
    town = RandomTown(seed, LARGE)
    if not is_live:
        return town, town.roads.map
    speeds = town.live_speeds()
    measurements = [speeds.measured_share, speeds.measured_s, np.ones(len(speeds.segments))]
    return town, town.roads.map.with_changes(
        segments=speeds.segments,
        measurements=np.column_stack(measurements),
        closed_turns=np.empty((0, 2), np.uint32),
        live_factor=1.5,
    )


def cell_of(cost):
    if not cost.reachable:
        return [math.nan, math.nan, 0]
    return [cost.duration_s, cost.distance_m, cost.measured_share]


# Up to two places are routed alone. So these are some lanes, all, and all with one place left over.
@pytest.mark.parametrize("count", [3, 8, 9, 17])
def test_a_table_equals_single_routes(town_and_map, count):
    town, map = town_and_map

    def some_points(count):
        points = (town.roads.snap(town.place(), "place", math.inf) for _ in range(count))
        return [map.reweighted(point, math.inf) for point in points]

    few = some_points(count)
    many = [*few, *some_points(20)]
    for starts, ends in [(few, many), (many, few), (few, few)]:
        table = map.table(starts, ends)
        expected = [cell_of(map.cost(start, end)) for start in starts for end in ends]
        np.testing.assert_array_equal(table, expected)
    assert map.table(few, many)[:, 2].any() == (map is not town.roads.map)
