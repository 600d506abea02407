"""A search has the same answer in any batch, and fails alone."""

import math
import random
import threading
import time

import pytest
from msgspec.structs import replace

from shunlu._native import Deadline, DeadlineExceeded, MatchFilter, SortBy, check_deadline
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.matching.batches import SearchPool, for_each
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.matcher import Found, Matcher, SearchRequest
from shunlu.matching.ranking.options import SearchOptions
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.model_kinds import model_registry
from shunlu.stopwatch import Stopwatch
from tests.matching.books import NOW_S, trip
from tests.matching.engine import NOW
from tests.matching.ranking.high_street_searches import matcher_of, order_from
from tests.matching.walking_towns import WalkingTown
from tests.models.graphs import add, graph


def answer_of(outcome):
    if not isinstance(outcome, Found):
        return type(outcome), str(outcome)
    ranking = outcome.ranking
    # NaN equals NaN as text.
    arrays = ranking.rows, ranking.features, ranking.shortlist.sample()
    figures = [str(array.tolist()) for array in arrays]
    return ranking.ids, figures, ranking.fallen, ranking.ranker, ranking.fallback, outcome.obstacles


def alone(matcher, requests):
    return [answer_of(*matcher.search([request], Stopwatch())) for request in requests]


@pytest.mark.parametrize("seed", range(3))
def test_a_search_has_the_same_answer_in_any_batch(seed):
    town, rng = WalkingTown(seed, (8, 9)), random.Random(seed)
    orders = [town.order(f"order-{i}", is_patient=True) for i in range(60)]
    trips = [town.trip(f"trip-{i}", stop_count=i % 4) for i in range(30)]
    settings = MatchingSettings(**town.settings)
    matcher = Matcher.empty(RoadCosts(town.roads, settings), settings, Rankers(settings.ranking()))
    for item in (*orders, *trips):
        matcher.add(item, NOW)
    options = [
        SearchOptions(None, None),
        SearchOptions(MatchFilter(max_detour_s=60), None),
        SearchOptions(None, SortBy.PICKUP_TIME),
    ]
    requesters = [*trips, *orders[:20], "not stored", replace(trips[0], origin=Place(50, 50))]
    requests = [
        SearchRequest(each, rng.choice([1, 3, 20]), NOW + rng.choice([0, 70]), rng.choice(options))
        for each in rng.sample(requesters, len(requesters))
    ]
    expected = alone(matcher, requests)
    assert sum(len(each) > 2 and bool(each[0]) for each in expected) >= 15
    assert sum(len(each) == 2 for each in expected) >= 2

    assert list(map(answer_of, matcher.search(requests, Stopwatch()))) == expected
    parts = SearchPool(3).map(lambda part: matcher.search(part, Stopwatch()), requests)
    assert [answer_of(each) for part in parts for each in part] == expected


def test_only_the_search_on_which_a_model_fails_falls_back(tmp_path):
    # It fails on an order with no price, and only a trip with three seats can take that one.
    add(tmp_path, graph("score = Log(x)"))
    model_registry(tmp_path).promote("one_off", 1)
    orders = [order_from("paid", 1000, price_minor=100), order_from("free", 1500, seats=3)]
    matcher = matcher_of(orders, model_registry(tmp_path).repository)
    requests = [SearchRequest(trip("trip", seats=seats), 20, NOW_S) for seats in (1, 3, 0, 2)]

    found = matcher.search(requests, Stopwatch())

    assert [each.ranking.ranker for each in found] == ["one_off/1", "rule", *["one_off/1"] * 2]
    assert found[3].ranking.rows["score"] == pytest.approx([math.log(100)])
    assert list(map(answer_of, found)) == alone(matcher, requests)


def work_for(duration_s):
    until_s = time.thread_time() + duration_s
    while time.thread_time() < until_s:
        check_deadline(0)
    return duration_s


def test_each_search_of_a_batch_has_the_whole_budget():
    refused = InvalidInput("BAD_VALUE", "")
    endless, *others = Deadline(budget_s=0.5).run(
        lambda: for_each(work_for, [math.inf, refused, 1e-4])
    )
    assert isinstance(endless, DeadlineExceeded)
    assert others == [refused, 1e-4]


def test_waiting_for_a_core_uses_none_of_a_later_searchs_budget():
    def step(waits):
        time.sleep(0.06) if waits else work_for(0.02)
        check_deadline(ahead_s=0)
        return waits

    steps = [False, False, False, True]
    assert Deadline(budget_s=0.05).run(lambda: for_each(step, steps)) == steps


def test_a_cancelled_search_gets_no_shortlist():
    matcher, cancelled = matcher_of([order_from("o", 1000)]), Deadline(math.inf)
    cancelled.cancel()
    requests = [SearchRequest(trip("trip"), 20, NOW_S)] * 2
    outcomes = cancelled.run(lambda: matcher.search(requests, Stopwatch()))
    assert list(map(type, outcomes)) == [DeadlineExceeded] * 2


def test_a_pool_uses_every_thread_and_keeps_the_order():
    both = threading.Barrier(2, timeout=60)
    parts = SearchPool(2).map(lambda part: (both.wait(), list(part))[1], range(64))
    assert list(parts) == [list(range(first, first + 16)) for first in range(0, 64, 16)]


def test_a_pool_stops_with_its_caller():
    pool, caller, started = SearchPool(1), Deadline(math.inf), []

    def endless(part):
        started.append(part[0])
        caller.cancel()
        work_for(math.inf)

    with pytest.raises(DeadlineExceeded):
        caller.run(lambda: list(pool.map(endless, range(1000))))
    assert list(pool.map(len, "free")) == [4]
    assert started[0] == 0
    assert len(started) <= 3
