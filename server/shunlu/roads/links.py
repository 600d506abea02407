"""Cuts ways into links. cpp/roads/streets.h explains links and segments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from shunlu.roads.osm import Extract
from shunlu.roads.spans import spans

Mask = NDArray[np.bool_]
Indices = NDArray[np.int32]


class Links:
    """Holds the links of an extract's kept ways, cut at junctions and at the nodes `also_at`."""

    def __init__(self, extract: Extract, is_kept: Mask, also_at: Indices) -> None:
        self.extract = extract
        ways, nodes = extract.way_of_point, extract.node_of_point
        # A way is broken wherever the file lacks a node, so that no road is drawn across the gap.
        is_used = is_kept[ways] & ~np.isnan(extract.lat_lng[:, 0])[nodes]
        has_effect = np.array(
            [any((*r.delays_s, r.ends_only, r.ban_schedules)) for r in extract.node_rules]
        )
        is_junction = np.bincount(nodes[is_used], minlength=len(extract.node_id)) > 1
        is_junction |= has_effect[extract.rules_of_node]
        is_junction[also_at] = True
        firsts, lasts = link_ends(ways, is_used, is_junction[nodes])

        # By link.
        self.way: Indices = ways[firsts]
        self.first_point = firsts
        self.shape_starts = np.r_[0, np.cumsum(lasts - firsts + 1)]
        # By shape point.
        self.shape_node: Indices = nodes[spans(firsts, lasts - firsts + 1, np.int32)]
        # By segment.
        self.start_node: Indices = nodes[np.column_stack([firsts, lasts]).ravel()]
        self.end_node: Indices = nodes[np.column_stack([lasts, firsts]).ravel()]
        self.is_open: Mask = self.of_segments("speed_kmh", np.float32) > 0

    def of_links(self, field: str, dtype: type) -> NDArray[Any]:
        """Returns a field of each link's `WayRules`."""
        return self._by_link([getattr(rules, field) for rules in self.extract.way_rules], dtype)

    def of_segments(self, field: str, dtype: type) -> NDArray[Any]:
        """Returns a field of each segment's `Direction`."""
        pairs = [[getattr(each, field) for each in r.directions] for r in self.extract.way_rules]
        return self._by_link(pairs, dtype).ravel()

    def of_end_nodes(self, field: str, dtype: type) -> NDArray[Any]:
        """Returns a field of the `NodeRules` at each segment's end."""
        values: NDArray[Any] = np.array([getattr(r, field) for r in self.extract.node_rules], dtype)
        return values[self.extract.rules_of_node[self.end_node]]

    def of_shape_points(self, by_link: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_link, np.diff(self.shape_starts))

    def end_delays_s(self) -> NDArray[np.float32]:
        both = self.of_end_nodes("delays_s", np.float32)
        return np.column_stack([both[0::2, 0], both[1::2, 1]]).ravel()

    def exits(self, segment: int) -> list[int]:
        """Returns the open segments that start where this one ends."""
        starts, exits = self._exits
        node = self.end_node[segment]
        found: list[int] = exits[starts[node] : starts[node + 1]].tolist()
        return found

    def turns(self, segments: Indices) -> tuple[Indices, Indices]:
        """Returns every pair of one of the segments and an open segment that follows it."""
        starts, exits = self._exits
        nodes = self.end_node[segments]
        counts = starts[nodes + 1] - starts[nodes]
        return np.repeat(segments, counts), exits[spans(starts[nodes], counts, np.int32)]

    @cached_property
    def _exits(self) -> tuple[Indices, Indices]:
        segments = where(self.is_open)
        nodes = self.start_node[segments]
        starts = np.r_[0, np.cumsum(np.bincount(nodes, minlength=len(self.extract.node_id)))]
        return starts.astype(np.int32), segments[np.argsort(nodes, kind="stable")]

    def _by_link(self, by_rules: Sequence[Any], dtype: type) -> NDArray[Any]:
        values: NDArray[Any] = np.array(by_rules, dtype)
        return values[self.extract.rules_of_way[self.way]]


def link_ends(way_of_point: Indices, is_used: Mask, is_junction: Mask) -> tuple[Indices, Indices]:
    """Cuts the runs of used points at junctions. Returns each link's first and last point."""
    joins_next = np.zeros(len(is_used), np.bool_)
    joins_next[:-1] = is_used[:-1] & is_used[1:] & (way_of_point[:-1] == way_of_point[1:])
    joins_last = np.roll(joins_next, 1)
    is_cut = is_junction | ~(joins_next & joins_last)
    return where(is_cut & joins_next), where(is_cut & joins_last)


def components(tails: Indices, heads: Indices, count: int, connection: str) -> Indices:
    graph = csr_array((np.ones(len(tails), np.bool_), (tails, heads)), shape=(count, count))
    labels: Indices = connected_components(graph, connection=connection)[1]
    return labels


def either(by_segment: Mask) -> Mask:
    """Tells for each link whether either of its segments is marked."""
    return by_segment[0::2] | by_segment[1::2]


def where(mask: Mask) -> Indices:
    return np.flatnonzero(mask).astype(np.int32)
