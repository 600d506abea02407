"""Writes a simulated country: shifted copies of four real maps on a grid, joined by motorways.

A copy has every node, way and turn restriction of its map, apart from those that stray far from the
city. A motorway ends on a city's main road, so a longer drive crosses the cities on its way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import osmium
from osmium.osm import mutable
from scipy.spatial import KDTree

from benchmarks.workload import free_flow_roads
from shunlu.roads.network import Roads
from shunlu.roads.streets import ROAD_CLASSES

METRES_A_DEGREE = 111_195
# This many copies have about 10,500,000 drivable directed segments.
CITIES = 192
# The whole grid lies in China, which has one time zone.
COUNTRY_CENTRE = (31.0, 112.0)
SPACING_M, JITTER_M, CLIP_M = 80_000, 7000, 25_000
# An extract's ids are sparse, and dense ones would flatter the import's index of nodes.
ID_STEP = 251
SHAPE_STEP_M, POINTS_A_WAY, BEND_M, CARRIAGEWAY_OFFSET_M = 200, 15, 2000, 15
MOTORWAY_TAGS = {"highway": "motorway", "oneway": "yes", "maxspeed": "120"}
NORTH, SOUTH, EAST, WEST = SIDES = (1, 0), (-1, 0), (0, 1), (0, -1)


class RealMap(NamedTuple):
    name: str
    centre: tuple[float, float]
    half_size_m: tuple[float, float]

    def offsets_m(self, lat_lng: np.ndarray) -> np.ndarray:
        """Returns the metres north and east of the centre."""
        return (lat_lng - self.centre) * _metres_a_degree(lat_lng[..., 0])


PORTO = RealMap("porto", (41.186, -8.581), (23_000, 17_000))
REAL_MAPS = (
    PORTO,
    RealMap("manhattan", (40.770, -73.970), (8000, 4000)),
    RealMap("heidelberg", (49.409, 8.683), (7000, 7000)),
    RealMap("harbin", (45.745, 126.634), (9000, 9000)),
)


class City(NamedTuple):
    real_map: RealMap
    centre: tuple[float, float]


def lat_lng_at(centres: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    """Inverts `RealMap.offsets_m` around other centres, which keeps a shape in metres."""
    lats = centres[..., 0] + offsets_m[..., 0] / METRES_A_DEGREE
    return centres + offsets_m / _metres_a_degree(lats)


def _metres_a_degree(lats: np.ndarray) -> np.ndarray:
    return METRES_A_DEGREE * np.stack([np.ones_like(lats), np.cos(np.radians(lats))], axis=-1)


def lay_out(share: float) -> list[City]:
    """Returns that share of the country's cities, in rows from the south-west."""
    size = round(share * CITIES)
    cells = np.column_stack(np.divmod(np.arange(size), _columns(size)))
    jitters_m = np.random.default_rng(0).uniform(-JITTER_M, JITTER_M, (size, 2))
    offsets_m = SPACING_M * (cells - cells.mean(axis=0)) + jitters_m
    centres = lat_lng_at(np.array(COUNTRY_CENTRE), offsets_m)
    return list(map(City, cycle(REAL_MAPS), map(tuple, centres.tolist())))


def _columns(cities: int) -> int:
    return math.ceil(math.sqrt(cities))


class Gateway(NamedTuple):
    """A node of a city's main road, at which a motorway ends."""

    node_id: int
    lat_lng: np.ndarray


class Template:
    """Holds a real map, clipped and renumbered from 0, and writes copies of it."""

    def __init__(self, data: Path, real_map: RealMap) -> None:
        nodes, ways, restrictions = {}, {}, []
        for each in osmium.FileProcessor(data / "maps" / f"{real_map.name}.osm.pbf"):
            tags = dict(each.tags)
            if each.is_node():
                nodes[each.id] = (each.lat, each.lon), tags
            elif each.is_way():
                ways[each.id] = [node.ref for node in each.nodes], tags
            elif tags.get("type", "").startswith("restriction"):
                restrictions.append(([(m.type, m.ref, m.role) for m in each.members], tags))

        # Missing nodes and members get numbers too, and so they stay missing.
        ids = {*nodes, *ways, *(ref for refs, _ in ways.values() for ref in refs)}
        ids |= {ref for members, _ in restrictions for _, ref, _ in members}
        number = dict(zip(sorted(ids), count(0, ID_STEP)))
        self.id_span = ID_STEP * len(ids)

        node_ids = np.array(sorted(nodes))
        offsets_m = real_map.offsets_m(np.array([nodes[id][0] for id in node_ids.tolist()]))
        is_near = np.abs(offsets_m).max(axis=1) <= CLIP_M
        strays = set(node_ids[~is_near].tolist())
        self._offsets_m = offsets_m[is_near]
        self._nodes = [(number[id], nodes[id][1]) for id in node_ids[is_near].tolist()]
        self._ways = [
            (number[id], [number[ref] for ref in refs], tags)
            for id, (refs, tags) in sorted(ways.items())
            if strays.isdisjoint(refs)
        ]
        self._restrictions = [
            ([(kind, number[ref], role) for kind, ref, role in members], tags)
            for members, tags in restrictions
        ]
        roads, tree = Roads.load(free_flow_roads(data, real_map.name)), KDTree(self._offsets_m)
        self._gateways = {s: tree.query(_gateway_m(roads, real_map, s))[1] for s in SIDES}

    def gateway(self, city: City, first_id: int, side: tuple[int, int]) -> Gateway:
        node = self._gateways[side]
        lat_lng = lat_lng_at(np.array(city.centre), self._offsets_m[node])
        return Gateway(first_id + self._nodes[node][0], lat_lng)

    def write_nodes(self, writer: osmium.SimpleWriter, city: City, first_id: int) -> None:
        lng_lat = lat_lng_at(np.array(city.centre), self._offsets_m)[:, ::-1].tolist()
        for (id, tags), at in zip(self._nodes, lng_lat, strict=True):
            writer.add_node(mutable.Node(id=first_id + id, location=at, tags=tags or None))

    def write_ways(self, writer: osmium.SimpleWriter, first_id: int) -> None:
        for id, refs, tags in self._ways:
            nodes = [first_id + ref for ref in refs]
            writer.add_way(mutable.Way(id=first_id + id, nodes=nodes, tags=tags))

    def write_restrictions(self, writer: osmium.SimpleWriter, first_id: int) -> None:
        for id, (members, tags) in enumerate(self._restrictions, first_id):
            shifted = [(kind, first_id + ref, role) for kind, ref, role in members]
            writer.add_relation(mutable.Relation(id=id, members=shifted, tags=tags))


def _gateway_m(roads: Roads, real_map: RealMap, side: tuple[int, int]) -> np.ndarray:
    """Returns the main road's point nearest to that side, with drives to and from the centre."""
    streets, middles = roads.streets, roads.streets.middles()
    is_main = streets.road_class <= ROAD_CLASSES.index("primary")
    is_through = (roads.map.drivable() & ~streets.ends_only).reshape(-1, 2).any(axis=1)
    # A point inside a link has no barrier, and no turn restriction applies at it.
    points = middles[is_main & is_through & (np.diff(streets.shape_starts) > 2)]
    offsets_m = real_map.offsets_m(points)
    centre = roads.map.snap(*real_map.centre, None, math.inf)

    def stays_inside(start: object, end: object) -> bool:
        if not roads.map.cost(start, end).reachable:
            return False
        return np.abs(real_map.offsets_m(roads.shape(start, end))).max() < CLIP_M

    from_side_m = np.linalg.norm(offsets_m - np.multiply(side, real_map.half_size_m), axis=1)
    for point in np.argsort(from_side_m):
        snapped = roads.map.snap(*points[point], None, math.inf)
        if stays_inside(centre, snapped) and stays_inside(snapped, centre):
            return offsets_m[point]
    raise ValueError(f"No main road of {real_map.name} is connected to its centre.")


@dataclass(frozen=True)
class Carriageway:
    start: Gateway
    end: Gateway
    first_id: int
    lat_lng: np.ndarray
    """These are the shape points between the gateways."""

    @classmethod
    def between(cls, start: Gateway, end: Gateway, first_id: int) -> "Carriageway":
        """Draws an S-bend, which is the same from either end, and keeps to the right of it."""
        scale = _metres_a_degree((start.lat_lng[0] + end.lat_lng[0]) / 2)
        ahead_m = (end.lat_lng - start.lat_lng) * scale
        length_m = np.linalg.norm(ahead_m)
        right = np.array([-ahead_m[1], ahead_m[0]]) / length_m
        shares = np.linspace(0, 1, round(length_m / SHAPE_STEP_M))[1:-1, None]
        aside_m = BEND_M * np.sin(math.tau * shares) + CARRIAGEWAY_OFFSET_M
        lat_lng = start.lat_lng + (shares * ahead_m + aside_m * right) / scale
        return cls(start, end, first_id, lat_lng)

    def write_nodes(self, writer: osmium.SimpleWriter) -> None:
        for id, (lat, lng) in enumerate(self.lat_lng.tolist(), self.first_id):
            writer.add_node(mutable.Node(id=id, location=(lng, lat)))

    def write_ways(self, writer: osmium.SimpleWriter) -> None:
        inner = range(self.first_id, self.first_id + len(self.lat_lng))
        nodes = [self.start.node_id, *inner, self.end.node_id]
        cuts = [*range(0, len(nodes) - 1, POINTS_A_WAY), len(nodes) - 1]
        for id, (first, last) in enumerate(pairwise(cuts), self.first_id):
            writer.add_way(mutable.Way(id=id, nodes=nodes[first : last + 1], tags=MOTORWAY_TAGS))


def _neighbours(cities: int) -> Iterator[tuple[int, tuple[int, int], int, tuple[int, int]]]:
    """Yields each city and side, with the city and side that face it."""
    columns = _columns(cities)
    for city in range(cities):
        if (city + 1) % columns and city + 1 < cities:
            yield from ((city, EAST, city + 1, WEST), (city + 1, WEST, city, EAST))
        if (above := city + columns) < cities:
            yield from ((city, NORTH, above, SOUTH), (above, SOUTH, city, NORTH))


def write_country(data: Path, cities: list[City], path: Path) -> None:
    by_map = {each: Template(data, each) for each in {city.real_map for city in cities}}
    templates = [by_map[city.real_map] for city in cities]
    *first_ids, next_id = np.cumsum([1, *(each.id_span for each in templates)]).tolist()
    carriageways = []
    for a, a_side, b, b_side in _neighbours(len(cities)):
        start = templates[a].gateway(cities[a], first_ids[a], a_side)
        end = templates[b].gateway(cities[b], first_ids[b], b_side)
        carriageways.append(Carriageway.between(start, end, next_id))
        next_id += len(carriageways[-1].lat_lng)

    # A run that is interrupted must leave nothing that the next one takes for the map.
    unfinished = path.with_name(f"unfinished-{path.name}")
    with osmium.SimpleWriter(unfinished, overwrite=True) as writer:
        for template, city, first_id in zip(templates, cities, first_ids, strict=True):
            template.write_nodes(writer, city, first_id)
        for carriageway in carriageways:
            carriageway.write_nodes(writer)
        for template, first_id in zip(templates, first_ids, strict=True):
            template.write_ways(writer, first_id)
        for carriageway in carriageways:
            carriageway.write_ways(writer)
        for template, first_id in zip(templates, first_ids, strict=True):
            template.write_restrictions(writer, first_id)
    unfinished.replace(path)
