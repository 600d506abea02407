"""Finds the pieces of road that OpenStreetMap ids name.

A *piece* joins two consecutive points of a link. Like a segment it is directed: 2 * point runs from
that point to the next, and 2 * point + 1 runs back.
"""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.spans import spans
from shunlu.roads.streets import Streets
from shunlu_kernels.earth import to_space

Ids = NDArray[np.int64]
_POINTS_AT_ONCE = 1 << 18


class FoundPieces(NamedTuple):
    """Lists each piece with the row that names it, in the order of the rows."""

    rows: Ids
    pieces: NDArray[np.uint32]


class _Positions:
    """Finds where an array holds some ids."""

    def __init__(self, ids: Ids) -> None:
        order = np.argsort(ids)
        self._ids, self._positions = ids[order], order.astype(np.uint32)

    def of(self, wanted: Ids) -> tuple[Ids, Ids]:
        """Returns the rows of `wanted`, and beside each a position that holds its id."""
        # Searches in ascending order find most of their path in the cache.
        ascending = np.argsort(wanted)
        first, end = np.empty((2, len(wanted)), np.int64)
        first[ascending] = np.searchsorted(self._ids, wanted[ascending], "left")
        end[ascending] = np.searchsorted(self._ids, wanted[ascending], "right")
        rows, ranks = _ranges(first, end)
        return rows, self._positions[ranks].astype(np.int64)


class PieceIndex:
    """Each of its tables is built when it is first needed. Threads may share it."""

    def __init__(self, streets: Streets) -> None:
        self._streets = streets
        self._starts = streets.shape_starts.view(np.int64)
        self._building = threading.Lock()

    @property
    def has_node_ids(self) -> bool:
        return len(self._streets.node_id) > 0

    def segments_of_ways(self, way_ids: Ids, is_backward: NDArray[Any]) -> tuple[Ids, Ids]:
        """Returns rows, and beside each a segment of its way that cars drive in its direction."""
        with self._building:
            links_by_way = self._links_by_way
        rows, links = links_by_way.of(way_ids)
        segments = 2 * links + is_backward[rows]
        is_driven = self._streets.speed_kmh[segments] > 0
        return rows[is_driven], segments[is_driven]

    def of_ways(self, way_ids: Ids, is_backward: NDArray[Any]) -> FoundPieces:
        rows, segments = self.segments_of_ways(way_ids, is_backward)
        links = segments // 2
        which, points = _ranges(self._starts[links], self._starts[links + 1] - 1)
        return FoundPieces(rows[which], (2 * points + segments[which] % 2).astype(np.uint32))

    def of_node_pairs(self, from_ids: Ids, to_ids: Ids) -> FoundPieces:
        """A pair names the stretch of one way that leads from its first node to its second."""
        rows, start, end = self._shortest_stretches(from_ids, to_ids)
        which, points = _ranges(np.minimum(start, end), np.maximum(start, end))
        # From a link's last point to the next link's first is no piece.
        is_piece = points + 1 < self._starts[self._link_of(points) + 1]
        pieces = 2 * points + (end < start)[which]
        return FoundPieces(rows[which][is_piece], pieces[is_piece].astype(np.uint32))

    def live_speeds(
        self, pieces: NDArray[np.uint32], speeds_kmh: NDArray[np.float32]
    ) -> LiveSpeeds | None:
        """Sums the pieces by segment. A piece's last speed wins, and NaN is no live speed."""
        # A sort of packed integers is several times as fast as a stable argsort.
        packed = np.sort(pieces.astype(np.uint64) << 32 | np.arange(len(pieces), dtype=np.uint32))
        is_last = np.ones(len(packed), np.bool_)
        is_last[:-1] = (packed[1:] ^ packed[:-1]) >> 32 > 0
        winners = packed[is_last].astype(np.uint32)
        winners = winners[~np.isnan(speeds_kmh[winners])]
        if not len(winners):
            return None
        points, is_backward = np.divmod(pieces[winners].astype(np.int64), 2)
        segments, segment_of = np.unique(
            2 * self._link_of(points) + is_backward, return_inverse=True
        )
        with self._building:
            piece_m, link_m = self._lengths_m
        length_m, speed_mps = piece_m[points], speeds_kmh[winners].astype(np.float64) / 3.6
        piece_s = np.divide(
            length_m, speed_mps, out=np.full(len(points), np.inf), where=speed_mps > 0
        )
        links = segments // 2
        is_part = np.bincount(segment_of) < self._starts[links + 1] - self._starts[links] - 1
        share = np.divide(
            np.bincount(segment_of, length_m),
            link_m[links],
            out=np.ones(len(links)),
            where=is_part & (link_m[links] > 0),
        )
        measured_s = np.bincount(segment_of, piece_s).astype(np.float64)
        return LiveSpeeds(segments.astype(np.uint32), measured_s, np.minimum(share, 1))

    def _shortest_stretches(self, from_ids: Ids, to_ids: Ids) -> tuple[Ids, Ids, Ids]:
        """Returns rows, each with its stretch's first and last point."""
        with self._building:
            points_by_node, chain = self._points_by_node, self._chain_of_link
        starts = self._starts
        # A junction is a point of several links, so each of one node's is tried with the other's.
        rows, start = points_by_node.of(from_ids)
        to_rows, to_points = points_by_node.of(to_ids)
        bounds = np.searchsorted(to_rows, np.arange(len(to_ids) + 1))
        of_start, of_end = _ranges(bounds[rows], bounds[rows + 1])
        first_link, last_link = self._link_of(start)[of_start], self._link_of(to_points)[of_end]
        rows, start, end = rows[of_start], start[of_start], to_points[of_end]

        is_backward = end < start
        low_link, high_link = np.minimum(first_link, last_link), np.maximum(first_link, last_link)
        count = np.abs(end - start) - (high_link - low_link)
        is_driven = self._streets.speed_kmh[2 * first_link + is_backward] > 0
        is_stretch = (
            (chain[first_link] == chain[last_link])
            & (from_ids != to_ids)[rows]
            & (np.minimum(start, end) < starts[low_link + 1] - 1)
            & (np.maximum(start, end) > starts[high_link])
            # Neighbours against a one-way street must not name a longer road between them.
            & (is_driven | (count == 1))
        )
        fewest = np.full(len(from_ids), starts[-1])
        np.minimum.at(fewest, rows[is_stretch], count[is_stretch])
        is_named = is_stretch & is_driven & (count == fewest[rows])
        return rows[is_named], start[is_named], end[is_named]

    def _link_of(self, points: Ids) -> Ids:
        with self._building:
            link_of_point = self._link_of_point
        return link_of_point[points].astype(np.int64)

    @cached_property
    def _link_of_point(self) -> NDArray[np.uint32]:
        return np.repeat(np.arange(len(self._starts) - 1, dtype=np.uint32), np.diff(self._starts))

    @cached_property
    def _links_by_way(self) -> _Positions:
        return _Positions(self._streets.way_id)

    @cached_property
    def _points_by_node(self) -> _Positions:
        return _Positions(self._streets.node_id)

    @cached_property
    def _chain_of_link(self) -> NDArray[np.uint32]:
        """Links share a number while each continues the one before it, along one way."""
        way_id, junction = self._streets.way_id, self._streets.start_junction
        continues = (way_id[1:] == way_id[:-1]) & (junction[2::2] == junction[1:-1:2])
        return np.cumsum(np.r_[False, ~continues], dtype=np.uint32)

    @cached_property
    def _lengths_m(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Holds the length of the piece after each point, and that of each link."""
        lat_lng = self._streets.lat_lng
        piece_m = np.zeros(len(lat_lng), np.float32)
        for first in range(0, len(lat_lng), _POINTS_AT_ONCE):
            steps = np.diff(to_space(lat_lng[first : first + _POINTS_AT_ONCE + 1].copy()), axis=0)
            piece_m[first : first + len(steps)] = np.linalg.norm(steps, axis=1)
        piece_m[self._starts[1:] - 1] = 0
        return piece_m, np.add.reduceat(piece_m, self._starts[:-1])


def _ranges(firsts: Ids, ends: Ids) -> tuple[Ids, Ids]:
    """Concatenates half-open ranges. Returns the range of each number, and the numbers."""
    sizes = ends - firsts
    return np.repeat(np.arange(len(sizes)), sizes), spans(firsts, sizes, np.int64)
