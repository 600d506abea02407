"""On a plane, in metres."""

from itertools import pairwise

import numpy as np
import pytest

from shunlu_kernels.earth import to_space
from shunlu_kernels.route_overlap import route_overlap
from tests.kernels.test_overlap import points

OWN = points((0, 0), (600, 0), (600, 400))


@pytest.mark.parametrize(
    ("other", "share"),
    [
        ([(0, 0), (600, 0), (600, 400)], 1),
        # Stops cut the pieces, and repeat their points.
        ([(0, 0), (250, 0), (250, 0), (600, 0), (600, 100), (600, 100), (600, 400)], 1),
        # Down a side street and back.
        ([(0, 0), (300, 0), (300, -200), (300, 0), (600, 0), (600, 400)], 1),
        # It turns off after 200 m, and joins the last 100 m.
        ([(0, 0), (200, 0), (200, 300), (600, 300), (600, 400)], 0.3),
        # The other two sides of the rectangle are as long, but share nothing.
        ([(0, 0), (0, 400), (600, 400)], 0),
        ([(600, 400), (600, 0), (0, 0)], 0),
        # A service road, 5 m to the side.
        ([(0, 5), (595, 5), (595, 400)], 0),
        # The stretch from 100 m to 400 m is driven twice.
        ([(0, 0), (400, 0), (100, 0), (500, 0)], 0.5),
        ([(0, 0)], 0),
    ],
)
def test_shares_by_hand(other, share):
    assert route_overlap(OWN, points(*other)) == pytest.approx(share)


def test_a_route_with_no_length_is_wholly_driven():
    assert route_overlap(points((5, 5), (5, 5)), OWN) == 1


def test_a_stop_on_a_long_straight_road_lies_on_it_though_the_earth_curves():
    # Over 22 km, the ground rises 10 m above the straight line.
    road = to_space(np.array([[0, 0], [0, 0.1], [0, 0.2]]))
    assert route_overlap(road[::2].copy(), road) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_walks_on_a_grid_share_the_edges_that_both_take(seed):
    steps = np.array([(100, 0), (0, 100), (-100, 0), (0, -100)])
    chosen = np.random.default_rng(seed).integers(4, size=(2, 300))
    own, other = ([(0, 0), *map(tuple, steps[each].cumsum(axis=0))] for each in chosen)
    driven = set(pairwise(other))
    share = np.mean([edge in driven for edge in pairwise(own)])
    assert 0 < share < 1
    assert route_overlap(points(*own), points(*other)) == pytest.approx(share)
