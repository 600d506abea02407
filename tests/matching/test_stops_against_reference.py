"""Compares searches over candidate stops with the reference, in towns where riders walk.

`FUZZ_SCALE` multiplies the number of towns.
"""

import math
from collections import Counter
from functools import cache

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import distance_m
from shunlu.matching.items import Window
from tests.fuzz.damage import SCALE
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE
from tests.matching.reference_cases import (
    are_same_points,
    compared,
    compared_on_live_speeds,
    is_same,
)
from tests.matching.walking_towns import WalkingTown

USUAL_SEEDS = range(4, 24)
# In the first two, a nearby trip's best drop-off would be a poor one for a car that drove on. In
# the third, a booked stop with a heading lies on the junction of a road with no stopping. In the
# next two, a new stop saves time for a trip that is late. In the last, a closure moves both of
# a walker's doors to one point.
RARE_SEEDS = 300, 322, 351, 360, 366, 83
MIDDLING = 8, 9
ORDERS, TRIPS = 30, 14

each_town = pytest.mark.parametrize(
    "seed",
    sorted({*RARE_SEEDS, *(USUAL_SEEDS.start + i for i in range(round(SCALE * len(USUAL_SEEDS))))}),
)


@cache
def case_of(seed):
    town = WalkingTown(seed, LARGE if seed % 5 == 4 else MIDDLING)
    orders = [town.order(f"order-{i}", is_patient=i % 5 == 0) for i in range(ORDERS)]
    trips = [town.trip(f"trip-{i}", stop_count=i % 7) for i in range(TRIPS)]
    return (compared_on_live_speeds if seed % 7 >= 4 else compared)(town, orders, trips)


def fits_of(case):
    """Lists each feasible pair, with one of its best insertions."""
    return [
        (trip, order, fit)
        for trip in case.trips
        for order in case.orders
        for fit in case.best[trip.id, order.id][:1]
    ]


@each_town
def test_the_drivers_side(seed):
    case_of(seed).check_the_drivers_side()


@each_town
def test_the_riders_side(seed):
    case_of(seed).check_the_riders_side()


@each_town
def test_single_pairs_and_their_plans(seed):
    case_of(seed).check_single_pairs_and_their_plans()


@each_town
def test_walking_loses_no_match_that_fits_at_the_door(seed):
    case = case_of(seed)
    walking, at_door = case.engine(case.orders), case.engine()
    for order in case.orders:
        # A door in the park is refused.
        attempt(at_door.put, replace(order, max_walk_m=0))
    for trip in case.trips:
        if trip.id not in case.cut_off_ids:
            found = at_door.match_orders(trip).matches
            assert found.keys() <= walking.match_orders(trip).matches.keys()


@each_town
def test_the_points_of_a_match_can_be_booked(seed):
    case = case_of(seed)
    engine = case.engine()
    for trip, order, _ in fits_of(case):
        points = engine.check_pair(trip, order).match.points
        booked = engine.check_pair(trip, order, offered=points).match
        case.check(trip, order, booked)
        assert are_same_points(booked.points, points)


@each_town
def test_no_lower_bound_drops_a_match_that_only_just_fits(seed):
    """A single check uses no bounds. Alone in its book, an order has only its own slack."""
    case = case_of(seed)
    engine = case.engine()
    for trip, order, fit in fits_of(case):
        if trip.destination:
            detour_s = engine.check_pair(trip, order).plan.total_detour_s
            tight = replace(trip, max_detour_s=math.ceil(detour_s))
        else:
            tight = replace(trip, max_approach_s=math.ceil(fit.approach_s))
        leaves_s = fit.pickup_time_s - fit.pickup_walk_m / engine.settings.walk_speed_mps
        punctual = replace(order, window=Window(leaves_s - 0.01, leaves_s + 0.01))
        alone = case.engine([tight, punctual])
        expected = alone.check_pair(tight, punctual).match
        for found in (alone.match_orders(tight), alone.match_trips(punctual)):
            assert len(found.matches) == bool(expected), (tight, punctual)
            assert all(is_same(match, expected) for match in found.matches.values())


def test_the_towns_hold_fits_of_every_kind():
    kinds = Counter()
    for case in map(case_of, USUAL_SEEDS):
        engine = case.engine()
        for trip, order, fit in fits_of(case):
            kinds.update([trip.scene, len(trip.stops)])
            kinds.update(_kinds(case, engine, trip, order, fit))
    # Four scenes, 0 to 6 stops, and the others.
    assert len(kinds) == 4 + 7 + 16
    assert min(kinds.values()) >= 10, kinds


def _kinds(case, engine, trip, order, fit):
    at_door = attempt(engine.check_pair, trip, replace(order, max_walk_m=0))
    has_no_road = isinstance(at_door, InvalidInput)
    stops = engine.plan_trip(trip).trip.stops
    before, after = stops[: fit.pickup_index][-1:], stops[fit.dropoff_index - 1 :][:1]
    shares = [
        walk_m > 0 and any(distance_m(stop.place, point) < 0.01 for stop in beside)
        for walk_m, point, beside in zip(fit.walks_m, fit.points, (before, after), strict=True)
    ]
    is_directed = fit.pickup_point_heading_deg is not None and order.pickup.heading_deg is None
    half_m = distance_m(order.pickup, order.dropoff) / 2
    return {
        "under way": bool(trip.progress),
        "live speeds": bool(case.live_speeds),
        "hour factors": len(set(case.town.roads.manifest.hour_factors)) > 1,
        "walks at both ends": min(fit.walks_m) > 0,
        "could walk, and does not": order.max_walk_m > 0 == sum(fit.walks_m),
        "fits only by walking": not (has_no_road or at_door.match),
        "a door with no road": has_no_road,
        "walks nearly half the way": sum(fit.walks_m) > 0.9 * half_m,
        "sets off now": fit.pickup_walk_m > 0 and order.window.earliest_s < NOW,
        "shares a pickup": shares[0],
        "shares a drop-off": shares[1],
        "a direction at the door": is_directed and fit.pickup_walk_m == 0,
        "a direction at a meeting point": is_directed and fit.pickup_walk_m > 0,
        "beside a junction": abs(distance_m(order.pickup, fit.points[0]) - 0.5) < 0.06,
        "a booked walk": any(stop.walk_m for stop in stops),
        "a booked stop with a direction to choose": any(
            not given.place and stop.place.heading_deg is not None
            for given, stop in zip(trip.stops, stops, strict=True)
        ),
    }
