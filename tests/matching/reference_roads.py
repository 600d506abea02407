"""Plain Dijkstra on a roads folder's turn graph. Only the choice of road comes from the engine."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from shunlu._native import SnappedPoint

# A cost is milliseconds in its high bits and decimetres in its low ones, as in the folder. A float
# holds that exactly for drives of up to nine hours.
ONE_MS = 2**28
_TURN = np.dtype([("vertex", "u4"), ("delay_ms", "u4")])
_SEGMENT = np.dtype([("cost", "i8"), ("start_junction", "u4"), ("drivable", "u2"), ("_", "u2")])
_CLOSED = -1
_CACHED_COSTS = 30_000_000


def seconds(cost):
    return round(cost / ONE_MS) / 1000


def metres(cost):
    return (cost - round(cost / ONE_MS) * ONE_MS) / 10


@dataclass(frozen=True, eq=False, slots=True)
class RoadPosition:
    snapped: SnappedPoint
    point: tuple[float, float, float]
    has_heading: bool
    # Each is a vertex, which is the start of a segment, and the cost from there to the position.
    ways_out: list[tuple[int, int]]
    ways_in: list[tuple[int, int]]


class ReferenceRoads:
    def __init__(self, roads, speeds=None, hour_factor=1):
        """With live speeds, `roads` is the engine's on those, and serves only to snap."""

        def array(name, dtype):
            return roads.arrays[f"map.{name}"].reshape(-1).view(dtype)

        self._roads = roads
        self._segments = array("segments", _SEGMENT).copy()
        turn_scales = np.ones(len(self._segments))
        if speeds:
            self._apply(speeds, hour_factor, turn_scales)
        self._shapes = array("shapes", "f8").reshape(-1, 4)  # x, y, z, metres along
        self._shape_starts = array("shape_starts", "i8")
        self._vertices_of = defaultdict(list)
        for vertex, segment in enumerate(array("segment_of", "u4").tolist()):
            self._vertices_of[segment].append(vertex)
        self._leaving, self._entering = defaultdict(list), defaultdict(list)
        for segment in np.flatnonzero(self._segments["drivable"]).tolist():
            ends = self._shape(segment // 2)[[0, -1], :3].tolist()
            start, end = ends[::-1] if segment % 2 else ends
            self._leaving[tuple(start)].append(segment)
            self._entering[tuple(end)].append(segment)

        turns, starts = array("turns", _TURN), array("turn_starts", "i8")
        count = len(starts) - 1
        left = np.repeat(array("segment_of", "u4"), np.diff(starts))
        delays_ms = np.floor(turn_scales[left] * turns["delay_ms"] + 0.5)
        costs = self._segments["cost"][left] + ONE_MS * delays_ms
        costs[self._segments["cost"][left] == _CLOSED] = math.inf
        graph = csr_array(
            (costs, turns["vertex"].astype("i4"), starts.astype("i4")), (count, count)
        )
        self._graphs = graph, graph.T.tocsr()
        self._search = lru_cache(_CACHED_COSTS // count)(self._search)
        self.focus = set()
        """Marks positions at which many drives end. That changes only the search's direction."""

    def position(self, place):
        return self.position_at(self._roads.snap(place, "place"))

    def position_at(self, snapped):
        has_heading = snapped.has_heading
        # A drive that goes nowhere names the segment under it, unless it stands on a junction.
        under = self._roads.map.steps(snapped, snapped)[0].tolist()
        if under:
            both = [under[0], under[0] ^ 1]
            segments = under if has_heading else [s for s in both if self._segments[s]["drivable"]]
            ways_out = ways_in = [(s, self._cost_along(s, snapped.point)) for s in segments]
        else:
            ways_out = [(s, 0) for s in self._leaving[snapped.point]]
            ways_in = [(s, int(self._segments[s]["cost"])) for s in self._entering[snapped.point]]
        # Part-way through a restriction, a car is on another vertex of the same segment.
        ways_in = [(vertex, cost) for s, cost in ways_in for vertex in self._vertices_of[s]]
        return RoadPosition(snapped, snapped.point, has_heading, ways_out, ways_in)

    def moved(self, position, radius_m):
        """Returns a position of the map's own weights on these, or None if nothing near is open."""
        snapped = self._roads.map.reweighted(position.snapped, radius_m)
        return snapped and self.position_at(snapped)

    def anywhere_near(self, position, radius_m):
        snapped = self._roads.map.snap(*position.snapped.lat_lng, None, radius_m)
        return snapped and self.position_at(snapped)

    def drive(self, start, end):
        """Returns the cost of the fastest route, which is infinite if there is none."""
        if start.point == end.point and not (start.has_heading and end.has_heading):
            return 0
        backward = end in self.focus and start not in self.focus
        best = math.inf
        for first, behind in start.ways_out:
            for last, ahead in end.ways_in:
                if first == last and behind <= ahead:
                    between = 0
                elif backward:
                    between = self._search(last, True).item(first)
                else:
                    between = self._search(first, False).item(last)
                best = min(best, between - behind + ahead)
        return best

    def _apply(self, speeds, hour_factor, turn_scales):
        """The hour's factor will multiply every weight, but must not slow a live speed."""
        for segment, measured_s, share in zip(*vars(speeds).values(), strict=True):
            if measured_s == math.inf:
                self._segments[segment]["cost"], self._segments[segment]["drivable"] = _CLOSED, 0
                continue
            own = int(self._segments[segment]["cost"])
            duration_s = (1 - share) * seconds(own) + measured_s / hour_factor
            self._segments[segment]["cost"] = (
                round(1000 * duration_s) * ONE_MS + own - round(1000 * seconds(own)) * ONE_MS
            )
            free_flow = 1 / self._roads.traffic.turn_factor[segment]
            turn_scales[segment] = np.float32(1 - share + share * free_flow / hour_factor)

    def _search(self, vertex, backward):
        """Returns the cost to or from every vertex. A vertex reaches itself round the block."""
        costs = dijkstra(self._graphs[backward], indices=vertex)
        into = self._graphs[not backward]
        arcs = slice(into.indptr[vertex], into.indptr[vertex + 1])
        costs[vertex] = (costs[into.indices[arcs]] + into.data[arcs]).min(initial=math.inf)
        return costs

    def _shape(self, link):
        return self._shapes[self._shape_starts[link] : self._shape_starts[link + 1]]

    def _cost_along(self, segment, point):
        shape = self._shape(segment // 2)
        apart_m = np.linalg.norm(shape[:, :3] - point, axis=1)
        # On its own piece, a point's distances to the two ends add up to the piece's length.
        piece = (apart_m[:-1] + apart_m[1:] - np.diff(shape[:, 3])).argmin()
        share = (shape[piece, 3] + apart_m[piece]) / shape[-1, 3]
        share = 1 - share if segment % 2 else share
        whole = int(self._segments[segment]["cost"])
        ms, dm = 1000 * share * seconds(whole), 10 * share * metres(whole)
        return math.floor(ms + 0.5) * ONE_MS + math.floor(dm + 0.5)
