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
_UNMEASURED = np.zeros(2)
_CACHED_COSTS = 30_000_000


class LiveCost(float):
    """A cost that knows how much of it is measured: in the map's seconds, and in real ones."""

    def __new__(cls, cost, measured_s):
        self = super().__new__(cls, cost)
        self.measured_s = measured_s
        return self

    def __add__(self, other):
        return LiveCost(float(self) + float(other), self.measured_s + _measured_s(other))

    def __neg__(self):
        return LiveCost(-float(self), -self.measured_s)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    __radd__ = __add__


def _measured_s(cost):
    return getattr(cost, "measured_s", _UNMEASURED)


def seconds(cost, factor=None):
    """Gives the duration on the weights, or under an hour's factor, which spares live speeds."""
    whole_s = round(cost / ONE_MS) / 1000
    if factor is None or not isinstance(cost, LiveCost):
        return whole_s * (factor or 1)
    on_map_s, real_s = cost.measured_s.tolist()
    return factor * (whole_s - on_map_s) + real_s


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
        self._live_factor = hour_factor
        # By segment: its measured seconds, and the measured part of the scale of its turns.
        self._measured = np.zeros((len(self._segments), 2)) if speeds else None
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
        if speeds:
            whole_s, scales = self._measured[left].T
            arcs_s = whole_s + np.floor(scales * turns["delay_ms"] + 0.5) / 1000
            self._measured_arcs_s = arcs_s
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
            ways_in = [(s, self._cost_of_share(s, 1)) for s in self._entering[snapped.point]]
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
                    between = self._between(last, first, True)
                else:
                    between = self._between(first, last, False)
                best = min(best, between - behind + ahead)
        return best

    def _between(self, source, target, backward):
        costs, previous = self._search(source, backward)
        cost = costs.item(target)
        if self._measured is None or cost == math.inf:
            return cost
        graph, measured_s = self._graphs[0], 0
        while True:
            tail, head = (target, previous[target])[:: 1 if backward else -1]
            first = graph.indptr[tail]
            measured_s += self._measured_arcs_s[
                first + graph.indices[first : graph.indptr[tail + 1]].tolist().index(head)
            ]
            if (target := previous[target]) == source:
                return self._live_cost(cost, measured_s)

    def _live_cost(self, cost, measured_s):
        return LiveCost(cost, np.array([measured_s, measured_s * self._live_factor]))

    def _apply(self, speeds, hour_factor, turn_scales):
        """The hour's factor will multiply every weight, but must not slow a live speed."""
        for segment, measured_s, share in zip(
            speeds.segments, speeds.measured_s, speeds.measured_share, strict=True
        ):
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
            self._measured[segment] = (
                round(measured_s / hour_factor, 3),
                share * free_flow / hour_factor,
            )

    def _search(self, vertex, backward):
        """Returns the cost to or from every vertex. A vertex reaches itself round the block."""
        costs, previous = dijkstra(self._graphs[backward], indices=vertex, return_predecessors=True)
        into = self._graphs[not backward]
        arcs = slice(into.indptr[vertex], into.indptr[vertex + 1])
        loops = zip(costs[into.indices[arcs]] + into.data[arcs], into.indices[arcs], strict=True)
        costs[vertex], previous[vertex] = min(loops, default=(math.inf, -1))
        return costs, previous

    def _shape(self, link):
        return self._shapes[self._shape_starts[link] : self._shape_starts[link + 1]]

    def _cost_along(self, segment, point):
        shape = self._shape(segment // 2)
        apart_m = np.linalg.norm(shape[:, :3] - point, axis=1)
        # On its own piece, a point's distances to the two ends add up to the piece's length.
        piece = (apart_m[:-1] + apart_m[1:] - np.diff(shape[:, 3])).argmin()
        share = (shape[piece, 3] + apart_m[piece]) / shape[-1, 3]
        share = 1 - share if segment % 2 else share
        return self._cost_of_share(segment, share)

    def _cost_of_share(self, segment, share):
        whole = int(self._segments[segment]["cost"])
        ms, dm = 1000 * share * seconds(whole), 10 * share * metres(whole)
        cost = math.floor(ms + 0.5) * ONE_MS + math.floor(dm + 0.5)
        if self._measured is None:
            return cost
        return self._live_cost(cost, share * self._measured[segment, 0])
