"""Plain Dijkstra on a roads folder's turn graph. Only the choice of road comes from the engine."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from shunlu._native import SnappedPoint, SnapTo
from shunlu.geo import Place
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M
from shunlu.roads.streets import ROAD_CLASSES
from shunlu_kernels.earth import ECCENTRICITY_SQUARED

# A cost is milliseconds in its high bits and decimetres in its low ones, as in the folder. A float
# holds that exactly for drives of up to nine hours.
ONE_MS = 2**28
_TURN = np.dtype([("vertex", "u4"), ("delay_ms", "u4")])
_SEGMENT = np.dtype([("cost", "i8"), ("start_junction", "u4"), ("drivable", "u2"), ("_", "u2")])
_CLOSED = -1
_UNMEASURED = np.zeros(2)
_CACHED_COSTS = 30_000_000
# This many hold the drives to and from all of one order's candidates.
_LEAST_CACHED_SEARCHES = 600
_MAIN_CLASSES = [ROAD_CLASSES.index(name) for name in ("trunk", "primary", "secondary")]
_BESIDE_JUNCTION_M = 0.5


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
    segments: list[int]
    """A car can stand on these. There are none on a junction, unless it has a heading."""


class _Ways(NamedTuple):
    """Holds the ways in or out of several positions, one position after another."""

    vertices: np.ndarray
    costs: np.ndarray
    firsts: np.ndarray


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
        self._search = lru_cache(max(_CACHED_COSTS // count, _LEAST_CACHED_SEARCHES))(self._search)
        self._ways = lru_cache(4096)(self._ways)
        self._is_main = np.isin(roads.streets.road_class, _MAIN_CLASSES)
        self._may_stop = roads.streets.may_stop
        self.focus = set()
        """Marks positions at which many drives end. That changes only the search's direction."""

    def position(self, place, radius_m=DEFAULT_SNAP_RADIUS_M, to=SnapTo.PREFER_STOP):
        """Returns None if no road is that near."""
        snapped = self._roads.map.snap(place.lat, place.lng, place.heading_deg, radius_m, to)
        return snapped and self.position_at(snapped)

    def position_at(self, snapped):
        has_heading = snapped.has_heading
        # A drive that goes nowhere names the segment under it, unless it stands on a junction.
        segments = self._roads.map.steps(snapped, snapped)[0].tolist()
        if segments and not has_heading:
            segments = self._open([segments[0], segments[0] ^ 1])
        return self._position(snapped, snapped.point, has_heading, segments)

    def _position(self, snapped, point, has_heading, segments):
        if segments:
            ways_out = ways_in = [(s, self._cost_along(s, point)) for s in segments]
        else:
            ways_out = [(s, 0) for s in self._leaving[point]]
            ways_in = [(s, self._cost_of_share(s, 1)) for s in self._entering[point]]
        # Part-way through a restriction, a car is on another vertex of the same segment.
        ways_in = [(vertex, cost) for s, cost in ways_in for vertex in self._vertices_of[s]]
        return RoadPosition(snapped, point, has_heading, ways_out, ways_in, segments)

    def _open(self, segments):
        return [segment for segment in segments if self._segments[segment]["drivable"]]

    def directions(self, stop):
        """Lists the ways in which a car may stand at a stop."""
        point = stop.point
        if stop.has_heading or len(stop.segments) == 1:
            return [stop]
        roads = stop.segments or [*self._entering[point], *self._leaving[point]]
        if not any(self._is_main[segment // 2] for segment in roads):
            return [stop]
        if stop.segments:
            return [self._position(stop.snapped, point, True, [each]) for each in stop.segments]
        arms = [(segment, True) for segment in self._entering[point]]
        arms += [(segment, False) for segment in self._leaving[point]]
        return [
            self._position(stop.snapped, self._beside_junction(segment, is_end), True, [segment])
            for segment, is_end in arms
            if self._may_stop[segment // 2]
            and self._shape(segment // 2)[-1, 3] >= 2 * _BESIDE_JUNCTION_M
        ] or [stop]

    def _beside_junction(self, segment, is_end):
        """A stop lies on a whole decimetre of its link."""
        shape = self._shape(segment // 2)
        is_links_end = is_end != segment % 2
        along_m = round(abs(is_links_end * shape[-1, 3] - _BESIDE_JUNCTION_M), 1)
        return tuple(float(np.interp(along_m, shape[:, 3], shape[:, axis])) for axis in range(3))

    def still_open(self, stop):
        """Returns a position of the map's own weights on these, or None if it is closed."""
        segments = self._open(stop.segments)
        is_junction = not stop.segments and self._entering[stop.point] and self._leaving[stop.point]
        if not (segments or is_junction):
            return None
        return self._position(stop.snapped, stop.point, stop.has_heading, segments)

    def place(self, position):
        """The place has a heading wherever a car can face only one way."""
        x, y, z = position.point
        lat, lng = math.atan2(z, (1 - ECCENTRICITY_SQUARED) * math.hypot(x, y)), math.atan2(y, x)
        place = Place(math.degrees(lat), math.degrees(lng))
        if len(position.segments) != 1:
            return place
        (segment,) = position.segments
        shape = self._shape(segment // 2)
        piece, _ = _piece_under(shape, position.point)
        dx, dy, dz = (shape[piece + 1, :3] - shape[piece, :3]) * (-1 if segment % 2 else 1)
        east = dy * math.cos(lng) - dx * math.sin(lng)
        north = dz * math.cos(lat) - math.sin(lat) * (dx * math.cos(lng) + dy * math.sin(lng))
        return Place(place.lat, place.lng, math.degrees(math.atan2(east, north)) % 360)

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

    def table(self, starts, ends):
        """Returns what `drive` does for each pair of two tuples, but not the measured parts."""
        out, into = self._ways(starts, True), self._ways(ends, False)
        if ends[0] in self.focus and starts[0] not in self.focus:
            rows = [self._search(last, True)[0][out.vertices] for last in into.vertices.tolist()]
            between = np.array(rows).T
        else:
            rows = [self._search(first, False)[0][into.vertices] for first in out.vertices.tolist()]
            between = np.array(rows)
        further = into.costs - out.costs[:, None]
        between[(out.vertices[:, None] == into.vertices) & (further >= 0)] = 0
        costs = np.minimum.reduceat(between + further, out.firsts)
        costs = np.minimum.reduceat(costs, into.firsts, axis=1)
        if shared := {start.point for start in starts} & {end.point for end in ends}:
            for i, start in enumerate(starts):
                if start.point in shared:
                    costs[i] = [self.drive(start, end) for end in ends]
        return costs

    def _ways(self, positions, is_out):
        ways = [each.ways_out if is_out else each.ways_in for each in positions]
        vertices, costs = zip(*(way for each in ways for way in each), strict=True)
        firsts = np.cumsum([0, *map(len, ways[:-1])])
        return _Ways(np.array(vertices), np.array(costs, float), firsts)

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
        share = _piece_under(shape, point)[1] / shape[-1, 3]
        share = 1 - share if segment % 2 else share
        return self._cost_of_share(segment, share)

    def _cost_of_share(self, segment, share):
        whole = int(self._segments[segment]["cost"])
        ms, dm = 1000 * share * seconds(whole), 10 * share * metres(whole)
        cost = math.floor(ms + 0.5) * ONE_MS + math.floor(dm + 0.5)
        if self._measured is None:
            return cost
        return self._live_cost(cost, share * self._measured[segment, 0])


def _piece_under(shape, point):
    """Returns the piece of a link's shape on which a point lies, and the metres along the link."""
    apart_m = np.linalg.norm(shape[:, :3] - point, axis=1)
    # On its own piece, a point's distances to the two ends add up to the piece's length.
    piece = (apart_m[:-1] + apart_m[1:] - np.diff(shape[:, 3])).argmin()
    return piece, shape[piece, 3] + apart_m[piece]
