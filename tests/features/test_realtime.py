import math
import random
from statistics import fmean

import numpy as np
import pytest

from shunlu.features.realtime import RealTime, WindowedAggregate

MINUTES = 5
AGGREGATE = WindowedAggregate(MINUTES, lambda observation: observation)


def read(real_time, keys, now_s):
    matrix = np.zeros((len(keys), 3), np.float32)
    real_time.fill(matrix, 0, [(AGGREGATE, keys, 3)], now_s)
    return matrix


def oracle(arrivals, key, now_s):
    latest = {}
    for arrived_s, (its_key, member, time_s, figures) in arrivals:
        minute = min(time_s, arrived_s) // 60
        if its_key == key and minute > latest.get(member, [-1])[0]:
            latest[member] = minute, figures or (math.nan, math.nan)
    inside = [figures for minute, figures in latest.values() if minute > now_s // 60 - MINUTES]
    known = ([each[i] for each in inside if not math.isnan(each[i])] for i in (0, 1))
    return [len(inside), *(fmean(values) if values else math.nan for values in known)]


@pytest.mark.parametrize("keys", [[f"order-{n}" for n in range(40)], np.arange(40) << 40])
def test_windows_agree_with_plain_python_for_late_early_and_repeated_events(keys):
    rng, real_time, arrivals, now_s = random.Random(0), RealTime([AGGREGATE]), [], 10_000.0
    plain_keys = np.array(keys).tolist()
    for sequence in range(1, 120):
        now_s += rng.choice([0, 1, 20, 60, 200])
        batch = [
            (
                rng.choice(plain_keys[: rng.choice([3, 40])]),
                rng.choice("abcdefg"),
                now_s + rng.choice([0, 0, -59, -250, -2000, 500]),
                rng.choice([None, (rng.random(), math.nan), (0.5, rng.uniform(-9, 900))]),
            )
            for _ in range(rng.randrange(20))
        ]
        real_time.apply(batch, arrived_s=now_s, sequence=sequence)
        real_time.forget(now_s)
        arrivals += ((now_s, each) for each in batch)
        expected = [oracle(arrivals, key, now_s) for key in plain_keys]
        # Figures are kept to a thousandth.
        np.testing.assert_allclose(read(real_time, keys, now_s), expected, atol=6e-4)


def test_the_window_is_whole_minutes_counting_the_present_one():
    real_time = RealTime([AGGREGATE])
    real_time.apply([("order", "driver", 659, None)], arrived_s=659, sequence=1)
    # Minute 10 is among the last five until minute 15 begins.
    assert [read(real_time, ["order"], now_s)[0, 0] for now_s in (899.9, 900)] == [1, 0]
