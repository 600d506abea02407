from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from shunlu.eta.orders import Courier
from shunlu.simulator.couriers import first_to_accept
from shunlu.simulator.deliveries import simulate_deliveries


def test_a_seed_determines_the_deliveries():
    one, same, other = (
        [d.times_s for d in simulate_deliveries(1, 40, s).deliveries] for s in (1, 1, 2)
    )
    assert one == same != other


def test_times_are_in_order_and_a_courier_is_in_one_place_at_a_time():
    by_courier = defaultdict(list)
    for each in simulate_deliveries(2, 100).deliveries:
        assert list(each.times_s) == sorted(each.times_s)
        by_courier[each.courier_id].append(each.times_s)
    in_turn = [pair for own in by_courier.values() for pair in pairwise(own)]
    assert len(in_turn) > 100
    assert all(earlier[-1] <= later[2] for earlier, later in in_turn)


def test_the_idle_courier_wins_the_race_as_often_as_the_rates_say():
    random, offered = np.random.default_rng(0), [(Courier(0, 0), "idle"), (Courier(0, 1), "busy")]
    wins = [first_to_accept(offered, random)[1] == "idle" for _ in range(2000)]
    # An order in hand slows a clock by exp(1.2) = 3.32, and 3.32 / 4.32 = 0.77.
    assert np.mean(wins) == pytest.approx(0.77, abs=0.03)
    assert first_to_accept([], random) is None
