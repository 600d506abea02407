"""The hierarchy, against a plain Dijkstra that reads the drawing, not the folder."""

import heapq
import math
import random
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from shunlu.geo import Place, distance_m
from tests.roads import grids
from tests.towns import draw

SIZE = 7


class RandomTown:
    """A grid with gaps, one-ways, limits, signals, private roads and restrictions."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.edge_s, self.way_of, self.private = {}, {}, set()
        self.neighbours = defaultdict(list)
        ways = {}
        for a, b in grids.edges(range(SIZE), range(SIZE)):
            if rng.random() < 0.15:
                continue
            # Few speeds, so that many routes tie.
            limit = rng.choice([30, 45, 45, 90])
            oneway = rng.choice(["no", "no", "no", "no", "yes", "-1"])
            access = "destination" if rng.random() < 0.08 else None
            ways[grids.name(a, b)] = {"maxspeed": str(limit), "oneway": oneway, "access": access}
            for edge, closed_by in (((a, b), "-1"), ((b, a), "yes")):
                self.neighbours[edge[0]].append(edge[1])
                self.way_of[edge] = grids.name(a, b)
                self.private.update([edge] if access else [])
                if oneway != closed_by:
                    self.edge_s[edge] = 360 / (0.8 * limit)
        self.signals = set(rng.sample(sorted(self.neighbours), 8))
        self.banned, self.forced = set(), {}
        self.town = draw(
            grids.picture(SIZE, SIZE),
            ways=ways,
            nodes={grids.name(node): {"highway": "traffic_signals"} for node in self.signals},
            restrictions=[r for e in rng.sample([*self.edge_s], 30) if (r := self._restrict(e))],
        )
        self.private |= self._enclosed()

    def _enclosed(self):
        """Lists the streets that the import closes to through traffic, as behind private ones."""
        streets = self.town.roads.streets
        node_of = {ord(grids.name(node)): node for node in self.neighbours}
        links = [[node_of[id] for id in ids] for ids in streets.node_id.reshape(-1, 2).tolist()]
        edges = [edge for a, b in links for edge in ((a, b), (b, a))]
        return {edges[segment] for segment in np.flatnonzero(streets.ends_only)}

    def _restrict(self, path):
        for _ in range(self.random.choice([1, 1, 2, 3])):
            ahead = [n for n in self._exits(path[-1]) if n not in path]
            if not ahead or (len(path) == 4 and math.dist(path[0], path[-1]) == 1):
                return None
            path += (self.random.choice(ahead),)
        is_only = len(path) < 5 and self.random.random() < 0.25
        if is_only:
            self.forced |= {path[:n]: path[n] for n in range(2, len(path))}
        else:
            self.banned.add(path)
        first, *via, last = (self.way_of[edge] for edge in pairwise(path))
        kind = "only_straight_on" if is_only else "no_straight_on"
        return first, via or grids.name(path[1]), last, {"restriction": kind}

    def _exits(self, node):
        return [other for other in self.neighbours[node] if (node, other) in self.edge_s]

    def _turn_s(self, a, b, c):
        signal_s, around = 2 * (b in self.signals), self.neighbours[b]
        if a == c:
            is_plain_road = (
                len(around) == 2
                and all((b, n) in self.edge_s and (n, b) in self.edge_s for n in around)
                and len({edge in self.private for edge in [(a, b), *((b, n) for n in around)]}) == 1
            )
            return math.inf if is_plain_road else signal_s + 27.489
        is_straight = a[0] == c[0] or a[1] == c[1]
        return signal_s + (0 if len(around) == 2 else 0.011 if is_straight else 3.75)

    def times_s(self, start):
        """Returns the times from the middle of one directed edge to the middle of each."""
        best_s, seen, queue = {}, set(), [(0.0, start, False)]
        while queue:
            time_s, path, is_arriving = heapq.heappop(queue)
            if (path, is_arriving) in seen or math.isinf(time_s):
                continue
            seen.add((path, is_arriving))
            edge = path[-2:]
            best_s.setdefault(edge, time_s)
            for node in self._exits(path[-1]):
                onward, tails = (path[-1], node), [path[n:] for n in range(len(path) - 1)]
                if any(
                    (*t, node) in self.banned or self.forced.get(t, node) != node for t in tails
                ):
                    continue
                if is_arriving and onward not in self.private:
                    continue
                enters = onward in self.private and edge not in self.private
                step_s = (self.edge_s[edge] + self.edge_s[onward]) / 2 + self._turn_s(*edge, node)
                heapq.heappush(queue, (time_s + step_s, (*path, node)[-4:], is_arriving or enters))
        return best_s

    def middle(self, edge, *, has_heading):
        """Snaps the edge's middle, or returns None if that side of the road is cut off."""
        (row, column), (next_row, next_column) = edge
        north, east = row - next_row, next_column - column
        heading_deg = math.degrees(math.atan2(east, north)) % 360 if has_heading else None
        place = self.town.at(grids.letter(row, column), north_m=50 * north, east_m=50 * east)
        return self.town.roads.map.snap(place.lat, place.lng, heading_deg, 1)


@pytest.fixture(scope="module", params=range(20))
def random_town(request):
    return RandomTown(request.param)


def test_times_equal_dijkstras(random_town):
    roads = random_town.town.roads.map
    headed = {
        e: point for e in random_town.edge_s if (point := random_town.middle(e, has_heading=True))
    }
    assert len(headed) > 8
    for start in random_town.random.sample([*headed], 8):
        sides = {side: random_town.times_s(side) for side in (start, start[::-1]) if side in headed}
        found_s = [roads.cost(headed[start], end).duration_s for end in headed.values()]
        assert found_s == pytest.approx([sides[start][end] for end in headed], abs=0.05)

        # With no heading, a place is on both sides of its road.
        ends = {edge: random_town.middle(edge, has_heading=False) for edge in headed}
        expected_s = [
            min(times_s[e] for times_s in sides.values() for e in (end, end[::-1]) if e in headed)
            for end in ends
        ]
        found_s = [roads.cost(ends[start], end).duration_s for end in ends.values()]
        assert found_s == pytest.approx(expected_s, abs=0.05)


def some_points(random_town):
    """Picks points on junctions and between them, some with headings, and several on one link."""
    rng, town = random_town.random, random_town.town
    places = [
        town.at(name, east_m=east_m, heading_deg=rng.choice([None, None, 90, 270, 0]))
        for name in rng.sample([*town.places], 8)
        for east_m in (0, 0, 30, 60)
    ]
    return [town.roads.snap(place, "place", math.inf) for place in places]


def test_a_table_equals_its_pairs(random_town):
    roads, points = random_town.town.roads.map, some_points(random_town)
    for starts, ends in [(points, points), (points[:1], points), (points, points[:2])]:
        costs = [roads.cost(start, end) for start in starts for end in ends]
        assert roads.table(starts, ends)[:, :2].tolist() == [
            [c.duration_s, c.distance_m] for c in costs
        ]


def test_a_routes_shape_and_steps_add_up_to_its_cost(random_town):
    roads, points = random_town.town.roads.map, some_points(random_town)
    for start in points[::3]:
        for end in points:
            cost, shape = roads.cost(start, end), roads.shape(start, end)
            length_m = sum(distance_m(Place(*a), Place(*b)) for a, b in pairwise(shape.tolist()))
            assert length_m == pytest.approx(cost.distance_m, abs=0.5)
            assert (tuple(shape[0]), tuple(shape[-1])) == (start.lat_lng, end.lat_lng)
            assert roads.steps(start, end)[1].sum() == pytest.approx(cost.duration_s, abs=0.001)


def line(town, names, tolerance_m):
    points = [town.roads.snap(town.at(name), "place") for name in names]
    return np.array(town.roads.line(points, tolerance_m))


def points(town, names):
    # A stop lies on a whole decimetre of its road.
    return pytest.approx(
        np.array([(town.at(name).lat, town.at(name).lng) for name in names]), abs=6e-7
    )


def test_a_line_keeps_corners_and_stops_and_nothing_else():
    picture = """
        a1-b--c
              |
           e2-d
    """
    town = draw(picture, ways={"abcde": {}})
    assert line(town, "12", 1) == points(town, "1cd2")
    assert line(town, "21", 1) == points(town, "2dc1")
    assert line(town, "1b21", 1) == points(town, "1bcd2dc1")
    assert line(town, "1b2", 150) == points(town, "1b2")


def test_a_road_across_the_180th_meridian():
    town = draw("a--b--c\n      |\n      d", ways={"abcd": {}}, lng=179.9995)
    assert town.at("a").lng > 0 > town.at("b").lng
    assert town.route("a", "d") == pytest.approx((30, 300), abs=0.02)
    assert line(town, "ad", 1) == points(town, "acd")
    # 0.0005 degrees east of a.
    for lng in (180, -180):
        assert town.route("a", Place(0.0101, lng)).distance_m == pytest.approx(55.7, abs=0.1)
