from itertools import permutations

import numpy as np
import pytest

from shunlu.matching.items import Order, Trip, Window
from shunlu.matching.ranking.features import CONTEXT
from shunlu.matching.ranking.rules import RULES
from tests.matching.engine import NOW, Engine
from tests.towns import draw

# The fast road, acdf, is 8 km and takes 400 s. The lane, af, is 4 km and takes 800 s.
TOWN = draw(
    """
    c--1-----2--d
    |           |
    |           |
    |           |
    a---3---4---f
    """,
    ways={"acdf": {"maxspeed": "90"}, "af": {"maxspeed": "22.5"}},
    metres_per_edge=1000,
)
DRIVER = Trip("", TOWN.at("a"), TOWN.at("f"), Window(NOW), max_detour_s=3000)


def test_an_order_on_a_shorter_but_slower_road_ranks_below_one_that_adds_no_time():
    slow = Order("slow", TOWN.at("3"), TOWN.at("4"), Window(NOW))
    free = Order("free", TOWN.at("1"), TOWN.at("2"), Window(NOW))
    ranking, _ = Engine(TOWN.roads, [slow, free]).rank_orders(DRIVER, 2)
    assert ranking.ids == ["free", "slow"]
    assert ranking.rows["overlap"].tolist() == pytest.approx([1, 1])
    assert ranking.rows["time_overlap"].tolist() == pytest.approx([1, 0.5], abs=0.01)
    # One shares 2 km of 8, and the other 1.33 km of 4.
    by_hand = [0.8 + 0.2 * 2 / 8, 0.8 * 0.5 + 0.2 * 1.33 / 4]
    assert ranking.rows["score"].tolist() == pytest.approx(by_hand, abs=0.01)


@pytest.mark.parametrize("limit", [10, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_no_order_ranks_above_one_that_is_better_in_both_time_and_shared_distance(seed, limit):
    random = np.random.default_rng(seed)
    ends = [TOWN.at("ac"[i % 2], east_m=x) for i, x in enumerate(random.uniform(0, 4000, 24))]
    orders = [
        Order(f"o{i}", pickup, dropoff, Window(NOW, NOW + 3000))
        for i, (pickup, dropoff) in enumerate(permutations(ends, 2))
    ]
    engine = Engine(TOWN.roads, orders, one_off={"alike_keep": 1})
    everything, listed = engine.match_orders(DRIVER).matches, engine.rank_orders(DRIVER, limit)[0]
    assert len(everything) > 300
    for id in listed.ids:
        above = everything.pop(id)
        assert not any(
            below.detour_s < above.detour_s - 0.01 and below.shared_fraction > above.shared_fraction
            for below in everything.values()
        )


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rules_slopes_order_matches_as_its_score_does(rule):
    features = np.random.default_rng(0).random((50, len(CONTEXT)), np.float32)
    sums = sum(slope * features[:, CONTEXT.index(name)] for name, slope in rule.slopes.items())
    assert np.argsort(rule.score(features)).tolist() == np.argsort(sums).tolist()
