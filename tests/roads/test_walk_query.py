"""Compares walks with Floyd-Warshall, on random paths inside a ring of streets."""

import random
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.sparse.csgraph import floyd_warshall

from shunlu.geo import Place, distance_m
from tests.roads.walks import FOOTWAY, PRIVATE_PATH, walk_m
from tests.towns import draw

ROWS = ["abcde", "fghij", "klmno", "pqrst", "uvwxy"]
NODES, RING = "".join(ROWS), "abcdejotyxwvupkfa"
STREETS = [a + b for a, b in pairwise(RING)]
PATHS = [
    a + b for line in [*ROWS[1:-1], *list(zip(*ROWS, strict=True))[1:-1]] for a, b in pairwise(line)
]


def distances_m(edges):
    graph = np.zeros((len(NODES), len(NODES)))
    for a, b in edges:
        graph[NODES.index(a), NODES.index(b)] = 100
    return floyd_warshall(graph, directed=False)


@pytest.mark.parametrize("seed", range(8))
def test_a_walk_is_the_shortest_that_leaves_private_land_for_good(seed):
    rng = random.Random(seed)
    paths = {edge: rng.choice([FOOTWAY, PRIVATE_PATH]) for edge in PATHS}
    town = draw("\n\n".join(map("--".join, ROWS)), ways={RING: {}} | paths)
    public_m = distances_m([*STREETS, *(edge for edge in PATHS if paths[edge] == FOOTWAY)])
    # A path that only private ones join to the streets is private too.
    is_cut_off = dict(zip(NODES, np.isinf(public_m[0]), strict=True))
    private = [edge for edge in PATHS if paths[edge] == PRIVATE_PATH or is_cut_off[edge[0]]]
    from_private_m = (distances_m(private)[:, :, None] + public_m).min(axis=1)

    for edge, stop in product(PATHS, "aeuyckow"):
        a, b = map(town.at, edge)
        door = Place((a.lat + b.lat) / 2, (a.lng + b.lng) / 2)
        table_m = from_private_m if edge in private else public_m
        expected_m = 50 + min(table_m[NODES.index(end), NODES.index(stop)] for end in edge)
        assert walk_m(town, door, stop) == pytest.approx(expected_m, abs=0.5)
        line = [Place(*point) for point in town.roads.walk_line(door, town.at(stop))]
        assert sum(map(distance_m, line, line[1:])) == pytest.approx(expected_m, rel=0.01)
