"""Compares every kind of search with the reference, on all pairs of some orders and trips."""

from dataclasses import dataclass

import pytest

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import distance_m
from shunlu.roads.live_speeds import LiveSpeeds
from tests.matching.engine import NOW
from tests.matching.random_towns import RandomTown
from tests.matching.reference_car import AT_STOP_M, SAME_PLACE_S
from tests.matching.reference_matcher import ReferenceMatcher
from tests.matching.reference_stops import apart_m

SAME_POINT_M = 0.01


@dataclass(frozen=True)
class Case:
    town: RandomTown
    orders: list
    trips: list
    best: dict
    """Returns the reference's insertions, by the ids of trip and order."""
    live_speeds: LiveSpeeds | None
    cut_off_ids: set

    def engine(self, items=()):
        """With live speeds, half the items are there before them, and half come after."""
        engine = self.town.engine(items[::2])
        engine.index.use_live_speeds(self.live_speeds, NOW)
        engine.put(*items[1::2])
        return engine

    def check(self, trip, order, match):
        best = self.best[trip.id, order.id]
        if match is None or not best:
            assert (match, best) == (None, []), (trip, order)
        else:
            assert any(is_same(match, each) for each in best), (match, best, trip, order)

    def check_the_drivers_side(self):
        engine = self.engine(self.orders)
        for trip in self.trips:
            found = attempt(engine.match_orders, trip)
            if isinstance(found, InvalidInput):
                assert (found.reason, trip.id in self.cut_off_ids) == ("NO_ROUTE", True)
                continue
            assert ("NO_ROUTE" in [o.reason for o in found.trip_obstacles]) == (
                trip.id in self.cut_off_ids
            )
            for order in self.orders:
                self.check(trip, order, found.matches.get(order.id))
            assert len(found.matches) + sum(found.fallen.values()) == len(self.orders)

    def check_the_riders_side(self):
        engine = self.engine(self.trips)
        for order in self.orders:
            found = attempt(engine.match_trips, order)
            if isinstance(found, InvalidInput):
                assert found.reason == "NO_ROUTE"
                assert not any(self.best[trip.id, order.id] for trip in self.trips)
                continue
            for trip in self.trips:
                self.check(trip, order, found.matches.get(trip.id))
            assert len(found.matches) + sum(found.fallen.values()) == len(self.trips)

    def check_single_pairs_and_their_plans(self):
        engine = self.engine()
        for trip in self.trips:
            broken = [] if trip.id in self.cut_off_ids else engine.plan_trip(trip).obstacles
            for order in self.orders:
                checked = engine.check_pair(trip, order)
                self.check(trip, order, checked.match)
                if checked.match:
                    assert_plan_holds(engine, checked, broken)
                else:
                    assert checked.reasons not in ([], ["NO_DAY"])


def is_same(a, b):
    figures = [(*match[: match._fields.index("pickup_walk_m")], *match.walks_m) for match in (a, b)]
    return figures[0] == pytest.approx(figures[1], abs=0.01, nan_ok=True) and are_same_points(
        a.points, b.points
    )


def are_same_points(some, others):
    return all(
        apart_m(a, b) <= SAME_POINT_M and (a.heading_deg is None) == (b.heading_deg is None)
        for a, b in zip(some, others, strict=True)
    )


def compared_on_live_speeds(town, orders, trips):
    # Windows open up to 600 s from now, so some trips keep the map's own weights.
    town.settings["live_horizon_s"] = 400
    speeds, engine = town.live_speeds(), town.engine()
    engine.index.use_live_speeds(speeds, NOW)
    # Both sides then start from one map-matched position.
    return compared(town, orders, [engine.snapper.tracked(t, None, NOW) for t in trips], speeds)


def compared(town, orders, trips, live_speeds=None):
    reference = ReferenceMatcher(town.roads, town.engine().settings, live_speeds)
    cars, riders = [reference.car(trip, NOW) for trip in trips], list(map(reference.rider, orders))
    best = {
        (car.trip.id, rider.order.id): reference.best(car, rider)
        for car in cars
        for rider in riders
    }
    cut_off_ids = {car.trip.id for car in cars if car.is_cut_off}
    return Case(town, orders, trips, best, live_speeds, cut_off_ids)


def assert_plan_holds(engine, checked, broken):
    """A plan that is sent back keeps the match's times and stops, and breaks no limit further."""
    match, plan = checked.match, engine.plan_trip(checked.plan.trip)
    times_s = [plan.stop_times_s[i] for i in (match.pickup_index, match.dropoff_index)]
    matched_s = [match.departure_time_s, match.pickup_time_s, match.dropoff_time_s]
    progress, pickup = plan.trip.progress, match.points[0]
    legs = plan.legs[: match.pickup_index + 1]
    costs = engine.cost_model
    same_place_s = SAME_PLACE_S * (costs.roads.traffic_factor(NOW) if costs.map else 1)
    if progress and (
        distance_m(progress.place, pickup) <= AT_STOP_M
        if match.pickup_index == 0
        else legs[0].distance_m == 0 and all(leg.duration_s <= same_place_s for leg in legs)
    ):
        # Once the pickup is booked, the car may count as being there, and as having driven there.
        assert times_s[0] <= match.pickup_time_s + 0.01
        return
    assert [plan.departure_s, *times_s] == pytest.approx(matched_s, abs=0.01, rel=0)
    stops = [plan.trip.stops[i] for i in (match.pickup_index, match.dropoff_index)]
    assert are_same_points([stop.place for stop in stops], match.points)
    assert [stop.walk_m for stop in stops] == pytest.approx(match.walks_m, abs=0.01)
    before = {(o.reason, o.order_id): o.figure or 0 for o in broken}
    for obstacle in plan.obstacles:
        assert (obstacle.figure or 0) <= before[obstacle.reason, obstacle.order_id] + 0.01
