"""Builds the walking network, the `walk.*` arrays. cpp/walking/network.h explains them."""

from enum import IntFlag
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu import _native
from shunlu.roads.links import Indices, Mask, components, either, link_ends, where
from shunlu.roads.network import Roads
from shunlu.roads.osm import WalkingExtract
from shunlu.roads.spans import spans
from shunlu.roads.streets import ROAD_CLASSES
from shunlu_kernels.earth import to_space

# The mouth of a service road counts as a crossing.
CLEAR_OF_JUNCTION_DM, CLEAR_OF_CROSSING_DM = 100, 50
# A way over the road is taken for a crossing this near a junction, whatever its tags.
_CROSSING_FROM_JUNCTION_M = 20
# A door is snapped by reading whole links, so none is long.
_MAX_PIECES_A_LINK = 32
_NO_ROAD = -1


class _Flag(IntFlag):
    """Mirrors WalkLink::Flag."""

    FOOTPATH_AT_START = 1
    FOOTPATH_AT_END = 2
    PRIVATE = 4
    NO_DOORS = 8
    SIDEWALK = 16
    LAST_RESORT = 32
    PRIVATE_ROAD = 64
    MOTORWAY = 128


class _Rows(NamedTuple):
    """Holds links by column. Points and junctions are pairs: the first and the last."""

    points: Indices
    junctions: Indices
    road: Indices
    is_private: Mask


def walking_arrays(
    extract: WalkingExtract, first_road_point: Indices, roads: Roads
) -> dict[str, NDArray[Any]]:
    """`first_road_point` is the extract's point at which each link of the streets starts."""
    links, clear_dm = _WalkLinks(extract, first_road_point, roads).records()
    arrays = _native.build_walking_network(
        map=roads.map,
        links=links.view(np.uint32),
        node_of_point=extract.node_of_point,
        lat_lng=extract.lat_lng,
        clear_dm=clear_dm,
    )
    return {f"walk.{name}": array for name, array in arrays.items()}


class _WalkLinks:
    """Cuts the walked ways into links, and relates those to the roads."""

    def __init__(self, extract: WalkingExtract, first_road_point: Indices, roads: Roads) -> None:
        self._extract, streets = extract, roads.streets
        nodes = extract.node_of_point
        # By link of the streets.
        self._first_road_point = first_road_point
        self._road_starts = streets.shape_starts[:-1].astype(np.int32)
        self._road_sizes = np.diff(streets.shape_starts).astype(np.int32)
        self._may_stop = roads.stopping_links()
        drivable = roads.map.drivable()
        self._is_through = either(drivable & ~streets.ends_only)
        road_ends = np.column_stack([first_road_point, first_road_point + self._road_sizes - 1])
        is_street = either(drivable) & (streets.road_class != ROAD_CLASSES.index("service"))
        self._road_end_nodes = nodes[road_ends]
        # By node.
        self._is_street_junction = self._count_by_node(self._road_end_nodes[is_street]) > 2
        self._is_road_junction = self._count_by_node(self._road_end_nodes[either(drivable)]) > 2
        self._is_crossing = self._of_nodes("is_marked_crossing")
        self._is_wall, self._is_gate = self._of_nodes("is_wall"), self._of_nodes("is_private_gate")

        is_cut = self._is_wall | self._is_gate | self._is_crossing
        is_cut[self._road_end_nodes] = True
        is_cut[nodes[::_MAX_PIECES_A_LINK]] = True
        is_walked = self._of_ways("is_walked", extract.way_of_point)
        is_located = ~np.isnan(extract.lat_lng[:, 0])[nodes]
        is_cut |= self._count_by_node(nodes) > 1
        is_motorway = self._of_ways("is_motorway", extract.way_of_point)
        self._motorway_points = np.column_stack(
            link_ends(extract.way_of_point, is_motorway & is_located, is_cut[nodes])
        )
        # By link.
        self._points = np.column_stack(
            link_ends(extract.way_of_point, is_walked & is_located, is_cut[nodes])
        )
        self._way = extract.way_of_point[self._points[:, 0]]
        self._road = self._road_after(self._points[:, 0])
        # The nodes at which links end are numbered afresh, as junctions.
        is_end = np.zeros(len(is_cut), np.bool_)
        is_end[nodes[self._points]] = True
        self._node_of_junction = where(is_end)
        self._junction_of_node = np.where(is_end, np.cumsum(is_end, dtype=np.int32) - 1, -1)

    def records(self) -> tuple[Indices, NDArray[np.uint8]]:
        """Returns rows of ImportedWalkLink, and how far a stop must be from each junction."""
        at_nodes = self._junction_of_node[self._extract.node_of_point[self._points]]
        junctions, is_private, is_kept = self._connect(at_nodes)
        links = _Rows(
            self._points[is_kept], junctions[is_kept], self._road[is_kept], is_private[is_kept]
        )
        count = max(int(junctions.max(initial=0)) + 1, len(self._node_of_junction))
        node_of_junction = np.zeros(count, np.int32)
        node_of_junction[junctions] = self._node_of_junction[at_nodes]
        del at_nodes, junctions, is_private
        met = self._on_closed_roads(links, count)
        links = _Rows._make(map(np.concatenate, zip(links, met, strict=True)))

        is_crossing = self._crossings(links, node_of_junction)
        flags = self._flags(links, is_crossing)
        is_crossing[links.junctions[flags & _Flag.SIDEWALK.value > 0]] = True
        clear_dm = np.zeros(count, np.uint8)
        clear_dm[is_crossing | self._is_road_junction[node_of_junction]] = CLEAR_OF_CROSSING_DM
        clear_dm[self._is_street_junction[node_of_junction]] = CLEAR_OF_JUNCTION_DM
        road_point = (self._road_starts - self._first_road_point)[links.road] + links.points[:, 0]
        columns = [links.points, links.junctions, links.road, road_point, flags]
        records = np.concatenate([np.column_stack(columns), self._motorways(junction=count)])
        return records, np.append(clear_dm, np.uint8(0))

    def _motorways(self, junction: int) -> Indices:
        """Returns their records. All end at a junction of their own, which no walk reaches."""
        rest = [junction, junction, _NO_ROAD, 0, _Flag.MOTORWAY | _Flag.NO_DOORS]
        points = self._motorway_points
        return np.column_stack([points, np.tile(np.array(rest, np.int32), (len(points), 1))])

    def _on_closed_roads(self, links: _Rows, junction_count: int) -> _Rows:
        """Makes a link of no length wherever a link meets a road that is not walked."""
        nodes, roads = self._extract.node_of_point, where(self._may_stop)
        ways = self._extract.way_of_point[self._first_road_point[roads]]
        roads = roads[~self._of_ways("is_walked", ways)]
        points = spans(self._first_road_point[roads], self._road_sizes[roads], np.int32)
        junction_of_node = np.full(len(self._is_wall), -1, np.int32)
        junction_of_node[nodes[links.points]] = links.junctions
        junctions = junction_of_node[nodes[points]]
        is_met = junctions >= 0
        is_public = _marked(junction_count, links.junctions[~links.is_private])
        return _Rows(
            points=np.repeat(points[is_met, None], 2, axis=1),
            junctions=np.repeat(junctions[is_met, None], 2, axis=1),
            road=np.repeat(roads, self._road_sizes[roads])[is_met],
            is_private=~is_public[junctions[is_met]],
        )

    def _crossings(self, links: _Rows, node_of_junction: Indices) -> Mask:
        """Finds the junctions at which walkers cross a road. Many are not tagged as crossings."""
        is_road = links.road != _NO_ROAD
        arms = np.bincount(links.junctions[~is_road].ravel(), minlength=len(node_of_junction))
        has_signals = self._of_nodes("has_signals")[node_of_junction]
        is_crossing: Mask = self._is_crossing[node_of_junction] | (has_signals & (arms > 0))

        rows, ends = np.nonzero(is_road[:, None] & (arms >= 2)[links.junctions])
        crossed = links.junctions[rows, ends]
        places = to_space(self._extract.lat_lng[node_of_junction[crossed]])
        for end_nodes in self._road_end_nodes[links.road[rows]].T:
            gaps_m = np.linalg.norm(to_space(self._extract.lat_lng[end_nodes]) - places, axis=1)
            is_near = self._is_street_junction[end_nodes] & (gaps_m <= _CROSSING_FROM_JUNCTION_M)
            is_crossing[crossed[is_near]] = True
        return is_crossing

    def _flags(self, links: _Rows, is_crossing: Mask) -> Indices:
        of_ways = partial(self._of_ways, ways=self._extract.way_of_point[links.points[:, 0]])
        is_footpath = of_ways("is_footpath") & (links.road == _NO_ROAD)
        has_footpath = _marked(len(is_crossing), links.junctions[is_footpath]) & ~is_crossing
        is_open = self._is_through[links.road] | links.is_private | of_ways("is_for_destinations")
        is_blocked = of_ways("is_blocked_by_a_stop")
        flags = np.zeros(len(links.road), np.int32)
        for flag, holds in {
            _Flag.FOOTPATH_AT_START: has_footpath[links.junctions[:, 0]] & ~is_blocked,
            _Flag.FOOTPATH_AT_END: has_footpath[links.junctions[:, 1]] & ~is_blocked,
            _Flag.PRIVATE: links.is_private,
            _Flag.NO_DOORS: ~of_ways("has_doors"),
            _Flag.SIDEWALK: of_ways("is_sidewalk"),
            _Flag.LAST_RESORT: of_ways("is_last_resort") | is_blocked | ~is_open,
            _Flag.PRIVATE_ROAD: of_ways("is_private_for_cars") & ~links.is_private,
        }.items():
            flags[holds] |= flag.value
        return flags

    def _connect(self, at_nodes: Indices) -> tuple[Indices, Mask, Mask]:
        """Returns each link's junctions, whether it is private, and whether it leads to a stop."""
        node = self._node_of_junction
        # Where a side way leaves a road, a barrier on the junction itself belongs to the side way.
        is_through = (self._road != _NO_ROAD) & self._is_through[self._road]
        arms = np.bincount(at_nodes[is_through].ravel(), minlength=len(node))
        goes_past = is_through[:, None] & (arms >= 2)[at_nodes]
        goes_past &= (np.bincount(at_nodes.ravel(), minlength=len(node)) > arms)[at_nodes]

        def split_at(is_barrier: Mask) -> Indices:
            """Gives every link that ends at a barrier a junction of its own there."""
            is_split = is_barrier[at_nodes] & ~goes_past
            junctions = at_nodes.copy()
            junctions[is_split] = len(node) + np.arange(is_split.sum())
            return junctions

        def leads_to(roads: Mask, junctions: Indices, is_used: Mask) -> Mask:
            """Finds the links that the used ones join to one of those links of the streets."""
            points = spans(self._first_road_point[roads], self._road_sizes[roads], np.int32)
            is_on_road = _marked(len(self._is_wall), self._extract.node_of_point[points])[node]
            count = max(int(junctions.max(initial=0)) + 1, len(node))
            part = components(junctions[is_used, 0], junctions[is_used, 1], count, "weak")
            is_reached = _marked(count, part[: len(node)][is_on_road])
            is_road = is_used & (self._road != _NO_ROAD) & roads[self._road]
            is_reached[part[junctions[is_road]]] = True
            joined: Mask = is_used & is_reached[part[junctions[:, 0]]]
            return joined

        is_wall, is_gate = self._is_wall[node], self._is_gate[node]
        is_open = ~self._of_ways("is_private", self._way)
        # Whatever only private land or a private gate joins to the public roads is private too.
        is_private = ~leads_to(self._is_through, split_at(is_wall | is_gate), is_open)
        # A gate between two public ways lets nobody through.
        junctions = split_at(is_wall | (is_gate & ~_marked(len(node), at_nodes[is_private])))
        return junctions, is_private, leads_to(self._may_stop, junctions, np.ones_like(is_open))

    def _road_after(self, points: Indices) -> Indices:
        """Returns the link of the streets that runs from each point to the next."""
        road = np.searchsorted(self._first_road_point, points, "right").astype(np.int32) - 1
        is_on_road = points < (self._first_road_point + self._road_sizes - 1)[road]
        return np.where(is_on_road, road, np.int32(_NO_ROAD))

    def _of_ways(self, field: str, ways: Indices) -> Mask:
        values = np.array([getattr(rules, field) for rules in self._extract.way_rules], np.bool_)
        return values[self._extract.rules_of_way][ways]

    def _of_nodes(self, field: str) -> Mask:
        values = np.array([getattr(rules, field) for rules in self._extract.node_rules], np.bool_)
        return values[self._extract.rules_of_node]

    def _count_by_node(self, nodes: Indices) -> NDArray[np.intp]:
        return np.bincount(nodes.ravel(), minlength=len(self._extract.lat_lng))


def _marked(count: int, indices: Indices) -> Mask:
    mask = np.zeros(count, np.bool_)
    mask[indices] = True
    return mask
