"""Compares every kind of search with the reference, on all pairs of a random town."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import distance_m
from shunlu.matching.items import Window
from shunlu.roads.live_speeds import LiveSpeeds
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE, SMALL, RandomTown
from tests.matching.reference_matcher import AT_STOP_M, ReferenceMatcher

SEEDS, LARGE_SEEDS, LIVE_SEEDS = range(12), (*range(9, 12), *range(16, 19)), range(12, 19)
ORDERS, TRIPS = 80, 28

each_town = pytest.mark.parametrize("seed", [*SEEDS, *LIVE_SEEDS])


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
            assert match in [pytest.approx(each, abs=0.01, nan_ok=True) for each in best], (
                trip,
                order,
            )


@cache
def case_of(seed):
    town = RandomTown(seed, LARGE if seed in LARGE_SEEDS else SMALL)
    orders = [town.order(f"order-{i}") for i in range(ORDERS)]
    trips = [town.trip(f"trip-{i}", stop_count=i % 7) for i in range(TRIPS)]
    if seed not in LIVE_SEEDS:
        return compared(town, orders, trips)
    # Windows open up to 600 s from now, so some trips keep the map's own weights.
    town.settings["live_horizon_s"] = 400
    speeds, engine = town.live_speeds(), town.engine()
    engine.index.use_live_speeds(speeds, NOW)
    # Both sides then start from one map-matched position.
    return compared(town, orders, [engine.snapper.tracked(t, None, NOW) for t in trips], speeds)


def compared(town, orders, trips, live_speeds=None):
    reference = ReferenceMatcher(town.roads, town.engine().settings, live_speeds)
    cars, riders = [reference.car(trip, NOW) for trip in trips], list(map(reference.rider, orders))
    best = {(car.trip.id, rider.order.id): car.best(rider) for car in cars for rider in riders}
    cut_off_ids = {car.trip.id for car in cars if car.is_cut_off}
    return Case(town, orders, trips, best, live_speeds, cut_off_ids)


@each_town
def test_the_drivers_side(seed):
    case = case_of(seed)
    engine = case.engine(case.orders)
    for trip in case.trips:
        found = attempt(engine.match_orders, trip)
        if isinstance(found, InvalidInput):
            assert (found.reason, trip.id in case.cut_off_ids) == ("NO_ROUTE", True)
            continue
        assert ("NO_ROUTE" in [o.reason for o in found.trip_obstacles]) == (
            trip.id in case.cut_off_ids
        )
        for order in case.orders:
            case.check(trip, order, found.matches.get(order.id))
        assert len(found.matches) + sum(found.fallen.values()) == len(case.orders)


@each_town
def test_the_riders_side(seed):
    case = case_of(seed)
    engine = case.engine(case.trips)
    for order in case.orders:
        found = attempt(engine.match_trips, order)
        if isinstance(found, InvalidInput):
            assert found.reason == "NO_ROUTE"
            assert not any(case.best[trip.id, order.id] for trip in case.trips)
            continue
        for trip in case.trips:
            case.check(trip, order, found.matches.get(trip.id))
        assert len(found.matches) + sum(found.fallen.values()) == len(case.trips)


@each_town
def test_single_pairs_and_their_plans(seed):
    case = case_of(seed)
    engine = case.engine()
    for trip in case.trips:
        broken = [] if trip.id in case.cut_off_ids else engine.plan_trip(trip).obstacles
        for order in case.orders:
            checked = engine.check_pair(trip, order)
            case.check(trip, order, checked.match)
            if checked.match:
                assert_plan_holds(engine, checked, broken)
            else:
                assert checked.reasons not in ([], ["NO_DAY"])


def test_live_speeds_change_many_pairs_and_cut_some_trips_off():
    changed = kept = cut_off = 0
    for case in map(case_of, LIVE_SEEDS):
        own = case.town.engine(case.orders)
        cut_off += len(case.cut_off_ids)
        for trip in case.trips:
            before = own.match_orders(trip).matches
            for order in case.orders:
                for fit in case.best[trip.id, order.id][:1]:
                    is_same = before.get(order.id) == pytest.approx(fit, abs=0.01, nan_ok=True)
                    changed, kept = changed + (not is_same), kept + is_same
    assert min(changed, 5 * kept, 30 * cut_off) > 300, (changed, kept, cut_off)


def assert_plan_holds(engine, checked, broken):
    """A plan that is sent back keeps the match's times, and breaks no limit any further."""
    match, plan = checked.match, engine.plan_trip(checked.plan.trip)
    times_s = [plan.stop_times_s[i] for i in (match.pickup_index, match.dropoff_index)]
    matched_s = [match.departure_time_s, match.pickup_time_s, match.dropoff_time_s]
    progress, pickup = plan.trip.progress, plan.trip.booked[-1].pickup
    if progress and match.pickup_index == 0 and distance_m(progress.place, pickup) <= AT_STOP_M:
        # Once that is its next stop, the car may count as being there.
        assert times_s[0] <= match.pickup_time_s + 0.01
    else:
        assert [plan.departure_s, *times_s] == pytest.approx(matched_s, abs=0.01, rel=0)
    before = {(o.reason, o.order_id): o.figure or 0 for o in broken}
    for obstacle in plan.obstacles:
        assert (obstacle.figure or 0) <= before[obstacle.reason, obstacle.order_id] + 0.01


def around_a_change_of_hour(seed):
    """Patient riders and wide windows leave the departure to the limits that depend on the hour."""
    town = RandomTown(seed)

    def patient(order, id):
        extra_s = town.random.choice([None, 200, 400, 800])
        fields = {"arrive_by_s": None, "promised_pickup_s": None, "max_extra_ride_s": extra_s}
        return replace(order, id=id, window=Window(order.window.earliest_s, NOW + 9000), **fields)

    orders = [patient(town.order(""), f"order-{i}") for i in range(40)]
    trips = [town.trip(f"trip-{i}", stop_count=2 * (i % 3)) for i in range(24)]
    wide = {"window": Window(NOW, NOW + 1500), "arrive_by_s": None}
    trips = [
        replace(trip, booked=tuple(patient(each, each.id) for each in trip.booked), **wide)
        for trip in trips
        if not trip.progress
    ]
    return compared(town, orders, trips)


def test_departures_that_only_another_hours_traffic_makes_feasible():
    moved = 0
    for case in map(around_a_change_of_hour, (1, 3, 5, 9, 13, 19, 147)):
        engine = case.town.engine([*case.orders, *case.trips])
        of_order = {order.id: engine.match_trips(order).matches for order in case.orders}
        for trip in case.trips:
            found, broken = engine.match_orders(trip), engine.plan_trip(trip).obstacles
            for order in case.orders:
                case.check(trip, order, match := found.matches.get(order.id))
                case.check(trip, order, of_order[order.id].get(trip.id))
                if match:
                    assert_plan_holds(engine, engine.check_pair(trip, order), broken)
                    # With no booked rider, only a limit makes a car leave later than it need.
                    is_late = match.pickup_time_s > order.window.earliest_s + 1
                    moved += not trip.stops and is_late and match.departure_time_s > NOW
    assert moved >= 20


def test_the_towns_hold_fits_of_every_kind():
    kinds = Counter()
    for case in map(case_of, SEEDS):
        for trip in case.trips:
            is_broken = bool(case.town.engine().plan_trip(trip).obstacles)
            for order in case.orders:
                for fit in case.best[trip.id, order.id][:1]:
                    kinds.update([trip.scene, len(trip.stops), ("under way", bool(trip.progress))])
                    kinds["already broken"] += is_broken
                    kinds["heading"] += order.pickup.heading_deg is not None
                    kinds["shares a leg"] += fit.dropoff_index > fit.pickup_index + 1
                    kinds["waits or leaves later"] += fit.pickup_time_s == order.window.earliest_s
    # Four scenes, 0 to 6 stops, under way or not, and the last four.
    assert len(kinds) == 4 + 7 + 2 + 4
    assert min(kinds.values()) >= 40, kinds
