"""Builds a synthetic region and its demand: eight cities of 20 by 20 km on a motorway ring.

Each city is a wobbly grid with an avenue every 6 blocks and an expressway every 36. A fifth of the
small streets' blocks are missing, which leaves the dead ends and T-junctions of real towns.
"""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import osmium
from osmium.osm import mutable

from shunlu.geo import Place, distance_m
from shunlu.matching.items import Order, Scene, Trip, Window
from shunlu.simulator.demand import fare_minor

CITIES, RING_RADIUS_M, CENTRE = 8, 65_000, (33.0, 115.0)
# A grid runs from minus to plus HALF, in blocks.
HALF, BLOCK_M, AVENUE_EVERY, EXPRESSWAY_EVERY, DOWNTOWN = 108, 93, 6, 36, 24
MISSING_SHARE, CROSS_CITY_SHARE = 0.2, 0.05
SPREAD_M, MORNING_S = 3500, 4 * 3600

Way = tuple[list[int], dict[str, str]]
_SIDE = 2 * HALF + 1


def write_region(path: Path) -> None:
    random = np.random.default_rng(0)
    blocks = np.stack(np.meshgrid(*2 * [np.arange(-HALF, HALF + 1)], indexing="ij"), -1)
    corners_m = _centres_m()[:, None] + BLOCK_M * blocks.reshape(-1, 2)
    corners = _lat_lng(corners_m.reshape(-1, 2) + random.normal(0, 10, (CITIES * _SIDE**2, 2)))
    ways = [*_motorways(), *(way for city in range(CITIES) for way in _streets(city, random))]
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for id, (lat, lng) in enumerate(corners.tolist(), 1):
            writer.add_node(mutable.Node(id=id, location=(lng, lat)))
        for id, (nodes, tags) in enumerate(ways, 1):
            writer.add_way(mutable.Way(id=id, nodes=nodes, tags=tags))


def _node(city: int, east: int, north: int) -> int:
    return 1 + (city * _SIDE + east + HALF) * _SIDE + north + HALF


def _streets(city: int, random: np.random.Generator) -> Iterator[Way]:
    along = range(-HALF, HALF + 1)
    for number in along:
        for line in ([(number, i) for i in along], [(i, number) for i in along]):
            tags = [_tags(number, start, random) for start in line[:-1]]
            for same, run in groupby(zip(tags, pairwise(line), strict=True), lambda pair: pair[0]):
                blocks = [block for _, block in run]
                if same:
                    yield [_node(city, *at) for at in (blocks[0][0], *(b for _, b in blocks))], same


def _tags(number: int, corner: tuple[int, int], random: np.random.Generator) -> dict[str, str]:
    if number % EXPRESSWAY_EVERY == 0:
        return {"highway": "trunk", "maxspeed": "80"}
    if number % AVENUE_EVERY == 0:
        return {"highway": "secondary", "maxspeed": "50"}
    if max(map(abs, corner)) < DOWNTOWN:
        return {"highway": "residential", "oneway": "yes" if number % 2 else "-1"}
    return {"highway": "residential"} if random.random() > MISSING_SHARE else {}


def _motorways() -> Iterator[Way]:
    """Motorways join neighbours and cross the ring, each from the nearest end of an expressway."""
    centres_m = _centres_m()
    gates = [(HALF, 0), (-HALF, 0), (0, HALF), (0, -HALF)]
    pairs = [(city, (city + 1) % CITIES) for city in range(CITIES)] + [(0, 4), (2, 6)]
    for a, b in pairs:
        east, north = max(gates, key=lambda gate: (centres_m[b] - centres_m[a]) @ gate)
        ends = [_node(a, east, north), _node(b, -east, -north)]
        for nodes in (ends, ends[::-1]):
            yield nodes, {"highway": "motorway", "maxspeed": "120", "oneway": "yes"}


def _centres_m() -> np.ndarray:
    angles = math.tau * np.arange(CITIES) / CITIES
    return RING_RADIUS_M * np.c_[np.cos(angles), np.sin(angles)]


def _lat_lng(east_north_m: np.ndarray) -> np.ndarray:
    degrees = east_north_m[:, ::-1] / 111_195
    return np.array(CENTRE) + degrees / (1, math.cos(math.radians(CENTRE[0])))


class RegionDemand:
    """Ends thin out from each city's centre. One journey in twenty goes to a neighbouring city."""

    def __init__(self, from_s: float) -> None:
        self._from_s = from_s
        self._random = np.random.default_rng(1)

    def orders(self, count: int, prefix: str = "order") -> list[Order]:
        return [
            Order(f"{prefix}-{i}", a, b, Window(at_s), price_minor=fare_minor(distance_m(a, b)))
            for i, (a, b, at_s, _) in enumerate(self._journeys(count, 300))
        ]

    def trips(self, count: int) -> list[Trip]:
        return [
            Trip(f"trip-{i}", a, b, Window(at_s, at_s + 600), scene=scene)
            for i, (a, b, at_s, scene) in enumerate(self._journeys(count, 2000))
        ]

    def _journeys(self, count: int, least_m: float) -> list[tuple[Place, Place, float, Scene]]:
        random, drawn = self._random, 2 * count
        cities, crosses = (
            random.integers(CITIES, size=drawn),
            random.random(drawn) < CROSS_CITY_SHARE,
        )
        ends = cities, (cities + crosses * random.choice([-1, 1], drawn)) % CITIES
        offsets_m = random.normal(0, SPREAD_M, (2, drawn, 2))
        starts_m, ends_m = _centres_m()[np.array(ends)] + offsets_m
        is_usable = (np.abs(offsets_m).max(axis=(0, 2)) < HALF * BLOCK_M) & (
            np.linalg.norm(starts_m - ends_m, axis=1) >= least_m
        )
        kept = np.flatnonzero(is_usable)[:count]
        times_s = self._from_s + random.integers(MORNING_S, size=count)
        return [
            (Place(*a), Place(*b), float(at_s), Scene.CROSS_CITY if is_far else Scene.ONE_OFF)
            for a, b, at_s, is_far in zip(
                _lat_lng(starts_m[kept]).tolist(),
                _lat_lng(ends_m[kept]).tolist(),
                times_s.tolist(),
                crosses[kept].tolist(),
                strict=True,
            )
        ]
