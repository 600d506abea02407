"""Compares assignments in random towns with brute force, and with booking each order in turn."""

from functools import cache

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from tests.matching.assignment.brute_force import tiny_cases
from tests.matching.engine import NOW
from tests.matching.random_towns import LARGE, RandomTown
from tests.matching.walking_towns import WalkingTown

SEEDS = range(6)


@cache
def cases_of(seed):
    return list(tiny_cases(RandomTown(seed), 4))


@pytest.mark.parametrize("seed", SEEDS)
def test_tiny_cases_serve_as_many_as_brute_force(seed):
    for case in cases_of(seed):
        case.check_plans()
        solution, _ = case.solved
        proposed = sum(len(each.offers) for each in solution.proposals)
        assert proposed == case.most_riders() <= solution.upper_bound


def test_those_cases_pool_riders_and_often_beat_booking_in_turn():
    cases = [case for seed in SEEDS for case in cases_of(seed)]
    assert sum(case.served_count > case.solved[0].in_turn_count for case in cases) >= 3
    assert sum(len(each.riders) > 1 for case in cases for each in case.solved[1]) >= 10


def test_full_caches_change_no_tiny_case(monkeypatch):
    expected = [case.served_count for case in cases_of(3)]
    monkeypatch.setattr("shunlu.matching.assignment.solver._MAX_CACHE_BYTES", 2000)
    again = list(tiny_cases(RandomTown(3), 4))
    assert [case.served_count for case in again] == expected
    for case in again:
        case.check_plans()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_live", [False, True])
def test_the_reference_allows_every_plan_with_walks_and_live_speeds(seed, is_live):
    town = WalkingTown(seed)
    for case in tiny_cases(town, 3, town.live_speeds() if is_live else None):
        case.check_plans()


@pytest.mark.parametrize(
    "town", [lambda: RandomTown(9, LARGE), lambda: RandomTown(2), lambda: WalkingTown(1)]
)
def test_no_steps_is_what_a_backend_books_in_turn(town):
    town = town()
    orders = [town.order(f"order-{i:02}") for i in range(80)]
    engine = town.engine(orders)
    drawn = (town.trip(f"trip-{i:02}", stop_count=i % 3) for i in range(30))
    trips = {trip.id: engine.snapper.tracked(trip, None, NOW) for trip in drawn}
    solution, _ = engine.assign(list(trips.values()), orders, steps=0)

    engine.put(*trips.values())
    booked = {}
    for order in sorted(orders, key=lambda each: each.window.earliest_s):
        found = attempt(engine.match_trips, order)
        if isinstance(found, InvalidInput) or not found.matches:
            continue
        id = min(sorted(found.matches), key=lambda id: found.matches[id].detour_s)
        plan = engine.check_pair(trips[id], order).plan
        *others, rider = plan.trip.booked
        rider = replace(rider, promised_pickup_s=plan.pickup_s(order.id))
        trips[id] = replace(plan.trip, booked=(*others, rider))
        engine.put(trips[id])
        booked.setdefault(id, []).append(order.id)

    assert sum(map(len, booked.values())) == solution.in_turn_count >= 10
    assert booked == {p.day.trip.id: [o.order_id for o in p.offers] for p in solution.proposals}


def test_a_seed_and_steps_give_one_result_on_any_number_of_threads(monkeypatch):
    town = RandomTown(10, LARGE)
    orders = [town.order(f"order-{i}") for i in range(600)]
    # They are enough for several subproblems.
    trips, engine = [town.trip(f"trip-{i}", 0) for i in range(700)], town.engine(orders)

    def solved(threads, seed):
        monkeypatch.setattr("shunlu.matching.assignment.solver.core_count", lambda: threads)
        solution, _ = engine.assign(trips, orders, steps=3000, seed=seed)
        offers = {p.day.trip.id: [o.order_id for o in p.offers] for p in solution.proposals}
        assert solution.in_turn_count <= sum(map(len, offers.values())) <= solution.upper_bound
        return offers

    assert solved(1, seed=7) == solved(4, seed=7) != solved(4, seed=8)
