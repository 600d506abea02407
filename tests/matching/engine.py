"""Wraps the matcher for these tests. Its searches list every feasible match."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from shunlu.geo import Place
from shunlu.matching.assignment.files import assign_all
from shunlu.matching.assignment.problem import MAX_TIME_LIMIT_S, AssignOptions
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.matcher import FeasiblePair, Matcher
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.plans import TripPlan
from shunlu.matching.polyline_costs import PolylineCosts
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.stopwatch import Stopwatch

# Monday 4 January 2027, 08:00 UTC.
NOW = 1_799_049_600.0
_ALL = 10**7


class Match(NamedTuple):
    detour_s: float
    detour_m: float
    pickup_index: int
    dropoff_index: int
    departure_time_s: float
    pickup_time_s: float
    dropoff_time_s: float
    approach_s: float
    overlap: float
    shared_fraction: float
    arrival_time_s: float
    pickup_walk_m: float
    pickup_point_lat: float
    pickup_point_lng: float
    pickup_point_heading_deg: float | None
    dropoff_walk_m: float
    dropoff_point_lat: float
    dropoff_point_lng: float
    dropoff_point_heading_deg: float | None

    @property
    def points(self):
        return Place(*self[-7:-4]), Place(*self[-3:])

    @property
    def walks_m(self):
        return self.pickup_walk_m, self.dropoff_walk_m


@dataclass(frozen=True)
class Found:
    matches: dict[str, Match]
    fallen: dict[str, int]
    trip_obstacles: list[Obstacle]


@dataclass(frozen=True)
class Checked:
    match: Match | None
    plan: TripPlan | None
    obstacles: list[Obstacle]

    @property
    def reasons(self):
        return [obstacle.reason for obstacle in self.obstacles]


class Engine:
    def __init__(self, roads, items=(), *, now_s=NOW, **settings):
        """If `roads` is None, the engine has no map."""
        self.now_s = now_s
        self.settings = MatchingSettings(**settings)
        cost_model = (
            RoadCosts(roads, self.settings) if roads else PolylineCosts(self.settings.without_map)
        )
        self._matcher = Matcher.empty(cost_model, self.settings, Rankers(self.settings.ranking()))
        self.index, self.snapper, self.cost_model = (
            self._matcher.index,
            self._matcher.snapper,
            cost_model,
        )
        self.put(*items)

    def put(self, *items):
        for item in items:
            self._matcher.add(item, self.now_s)

    def remove(self, item):
        self.index.remove(item.KIND, item.id)

    def expire(self, now_s):
        self.index.expire(now_s)

    def count(self, kind):
        return len(self.index.books[kind])

    def rank_orders(self, trip, limit):
        """Makes the same call as the server, for timing."""
        return self._matcher.match_orders(trip, limit, self.now_s, Stopwatch())

    def match_orders(self, trip):
        return _found(*self.rank_orders(trip, _ALL))

    def match_trips(self, order):
        return _found(self._matcher.match_trips(order, _ALL, self.now_s, Stopwatch()), [])

    def check_pair(self, trip, order, **options):
        outcome = self._matcher.check_pair(trip, order, self.now_s, **options)
        if not isinstance(outcome, FeasiblePair):
            return Checked(None, None, outcome)
        return Checked(*_matches(outcome.ranking), outcome.plan, [])

    def plan_trip(self, trip):
        return self._matcher.plan_trip(trip, self.now_s)

    def assign(self, trips, orders, **options):
        """The engine holds the orders. Returns the solution, and each trip's plan."""
        snapped = [(trip, self.snapper.trip(trip, self.now_s)) for trip in trips]
        chosen = AssignOptions(**{"time_limit_s": MAX_TIME_LIMIT_S} | options)
        return assign_all(self._matcher, snapped, orders, chosen, self.now_s)

    def raw_matches(self, item):
        """Returns the native result, which points into the book. Its ids are not yet read."""
        days = self.snapper.item(item, self.now_s).days
        if item.KIND == "order":
            return self.index.feasible_trips(days, self.now_s).run()
        weighted = self.cost_model.weighted(days, self.now_s)
        return self.index.feasible_orders(weighted, self.now_s).run()


def _found(ranking, obstacles):
    matches = dict(zip(ranking.ids, _matches(ranking), strict=True))
    assert len(matches) == len(ranking.ids) == ranking.feasible_count
    return Found(matches, ranking.fallen, obstacles)


def _matches(ranking):
    return [
        Match(*map(_or_none, Match._fields, row))
        for row in ranking.rows[list(Match._fields)].tolist()
    ]


def _or_none(name, value):
    return None if name.endswith("heading_deg") and math.isnan(value) else value
