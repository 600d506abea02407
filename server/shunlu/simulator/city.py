"""Writes a synthetic OpenStreetMap city: a grid, a river with bridges, one-ways, a ring road."""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import osmium
from osmium.osm import mutable

CENTRE = (30.25, 120.15)
BLOCK_M = 220
# The grid runs from minus to plus these, in blocks.
COLUMNS, ROWS = 20, 15
AVENUE_EVERY = 5
BRIDGE_COLUMNS = (-10, 0, 15)
DOWNTOWN_BLOCKS = 9

Corner = tuple[int, int]
Way = tuple[list[Corner], dict[str, str]]


def write_city(path: Path) -> None:
    ways = [*_ring_road(), *_streets()]
    corners = sorted({corner for line, _ in ways for corner in line})
    ids = {corner: id for id, corner in enumerate(corners, 1)}
    jitters = np.random.default_rng(0).normal(0, 0.05, (len(corners), 2)).tolist()
    path.parent.mkdir(parents=True, exist_ok=True)
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for corner, jitter in zip(corners, jitters, strict=True):
            has_signal = corner[0] % AVENUE_EVERY == corner[1] % AVENUE_EVERY == 0
            tags = {"highway": "traffic_signals"} if has_signal else {}
            writer.add_node(
                mutable.Node(id=ids[corner], location=_lng_lat(corner, jitter), tags=tags)
            )
        for id, (line, tags) in enumerate(ways, 1):
            writer.add_way(mutable.Way(id=id, nodes=[ids[corner] for corner in line], tags=tags))


def _ring_road() -> Iterator[Way]:
    x, y = COLUMNS + 1, ROWS + 1
    south = [(column, -y) for column in range(-x + 1, x)]
    east = [(x, row) for row in range(-y + 1, y)]
    ring = south + east + [(-column, -row) for column, row in south + east]
    yield [*ring, ring[0]], {"highway": "trunk", "maxspeed": "80", "name": "Ring Road"}


def _streets() -> Iterator[Way]:
    for row in range(-ROWS, ROWS + 1):
        # Only avenues go on to meet the ring road.
        extent = COLUMNS + (row % AVENUE_EVERY == 0)
        yield from _street(row, [(column, row) for column in range(-extent, extent + 1)], False)
    for column in range(-COLUMNS, COLUMNS + 1):
        extent = ROWS + (column % AVENUE_EVERY == 0)
        line = [(column, row) for row in range(-extent, extent + 1)]
        yield from _street(column, line, column in BRIDGE_COLUMNS)


def _street(number: int, line: list[Corner], has_bridge: bool) -> Iterator[Way]:
    def tags_of(block: tuple[Corner, Corner]) -> dict[str, str]:
        north, south = sorted(map(_north_of_river, block), reverse=True)
        if north > -1 and south < 1:
            return {"highway": "primary", "bridge": "yes", "maxspeed": "50"} if has_bridge else {}
        if number % AVENUE_EVERY == 0:
            return {"highway": "primary" if has_bridge else "secondary", "maxspeed": "50"}
        if max(abs(value) for corner in block for value in corner) <= DOWNTOWN_BLOCKS:
            return {"highway": "residential", "oneway": "yes" if number % 2 else "-1"}
        return {"highway": "residential"}

    for tags, group in groupby(pairwise(line), tags_of):
        blocks = list(group)
        if tags:
            yield [blocks[0][0], *(end for _, end in blocks)], tags


def _north_of_river(corner: Corner) -> float:
    """Returns how many blocks north of the middle of the river a corner lies."""
    return corner[1] + 2.5 - 3 * math.sin(corner[0] / 7)


def _lng_lat(corner: Corner, jitter: list[float]) -> tuple[float, float]:
    east, north = corner[0] + jitter[0], corner[1] + jitter[1] + 0.6 * math.sin(corner[0] / 9)
    degrees_a_block = BLOCK_M / 111_195
    return (
        CENTRE[1] + east * degrees_a_block / math.cos(math.radians(CENTRE[0])),
        CENTRE[0] + north * degrees_a_block,
    )
