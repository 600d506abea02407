"""Streets given in metres, for maps too dense to draw."""

from types import SimpleNamespace

import numpy as np

from shunlu.roads.streets import ROAD_CLASSES
from tests.towns import METRES_A_DEGREE_EAST


def lattice(block_m, blocks):
    """Returns the two ends, east and north of the middle, of each link of a square town."""
    lines = block_m * (np.arange(blocks + 1) - blocks / 2)
    eastward = np.array([[(x, y), (x + block_m, y)] for x in lines[:-1] for y in lines])
    return np.concatenate([eastward, eastward[..., ::-1]])


def straight_links(ends_m, lat=0.0, lng=0.0, classes="local"):
    """Returns as much of `Streets` as densities and typical factors need."""
    east, north = np.reshape(ends_m, (-1, 2)).T / METRES_A_DEGREE_EAST
    lngs = (lng + east / np.cos(np.radians(lat + north)) + 180) % 360 - 180
    names = np.broadcast_to(classes, len(ends_m))
    return SimpleNamespace(
        lat_lng=np.column_stack([lat + north, lngs]),
        shape_starts=2 * np.arange(len(ends_m) + 1, dtype=np.uint64),
        road_class=np.array([ROAD_CLASSES.index(name) for name in names], np.uint8),
    )
