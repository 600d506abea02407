"""Compares every kind of search with the reference, on all pairs of a random town."""

from collections import Counter
from functools import cache

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Window
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE, SMALL, RandomTown
from tests.matching.reference_cases import (
    assert_plan_holds,
    compared,
    compared_on_live_speeds,
    is_same,
)

SEEDS, LARGE_SEEDS, LIVE_SEEDS = range(12), (*range(9, 12), *range(16, 19)), range(12, 19)
ORDERS, TRIPS = 80, 28

each_town = pytest.mark.parametrize("seed", [*SEEDS, *LIVE_SEEDS])


@cache
def case_of(seed):
    town = RandomTown(seed, LARGE if seed in LARGE_SEEDS else SMALL)
    orders = [town.order(f"order-{i}") for i in range(ORDERS)]
    trips = [town.trip(f"trip-{i}", stop_count=i % 7) for i in range(TRIPS)]
    return (compared_on_live_speeds if seed in LIVE_SEEDS else compared)(town, orders, trips)


@each_town
def test_the_drivers_side(seed):
    case_of(seed).check_the_drivers_side()


@each_town
def test_the_riders_side(seed):
    case_of(seed).check_the_riders_side()


@each_town
def test_single_pairs_and_their_plans(seed):
    case_of(seed).check_single_pairs_and_their_plans()


def test_live_speeds_change_many_pairs_and_cut_some_trips_off():
    changed = kept = cut_off = 0
    for case in map(case_of, LIVE_SEEDS):
        own = case.town.engine(case.orders)
        cut_off += len(case.cut_off_ids)
        for trip in case.trips:
            before = own.match_orders(trip).matches
            for order in case.orders:
                for fit in case.best[trip.id, order.id][:1]:
                    stays = order.id in before and is_same(before[order.id], fit)
                    changed, kept = changed + (not stays), kept + stays
    assert min(changed, 5 * kept, 30 * cut_off) > 300, (changed, kept, cut_off)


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
