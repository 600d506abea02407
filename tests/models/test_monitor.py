import math

import numpy as np
import pytest

from shunlu.models.distribution import Distribution
from shunlu.models.monitor import MIN_ROWS, NO_FAULTS, InputMonitor

# Half of the prices were at most 15. Coupons were mostly blank.
TRAINED = {
    "price": Distribution(low=10, high=20, blank_share=0, edges=(15,), shares=(0.5, 0.5)),
    "coupon": Distribution(low=1, high=2, blank_share=0.9, edges=(1,), shares=(0.5, 0.5)),
}


@pytest.fixture
def monitor():
    return InputMonitor("m/1", ["ours", "price", "coupon"], TRAINED, {"price", "coupon"})


def observe(monitor, prices):
    rows = np.ones((len(prices), 3), np.float32)
    rows[:, 1] = prices
    for batch in np.array_split(rows, -(-len(rows) // 100)):
        monitor.observe(batch)


def test_faults_name_only_what_callers_supply_and_the_model_expects(monitor):
    assert monitor.faults([math.nan, 21, math.nan]) == NO_FAULTS
    found = monitor.faults([1e9, math.nan, 1e9])
    assert found == (("price",), ("coupon",))
    assert found.reasons == ("MISSING_FEATURES", "OUT_OF_RANGE")
    assert monitor.faults([0, -1e9, 1]).reasons == ("OUT_OF_RANGE",)


def test_drift_is_the_population_stability_index(monitor):
    observe(monitor, [12] * 800 + [18] * 200)
    drift = monitor.drift()
    assert list(drift) == ["price", "coupon"]
    index = (0.8 - 0.5) * math.log(0.8 / 0.5) + (0.2 - 0.5) * math.log(0.2 / 0.5)
    assert drift["price"] == pytest.approx((index, 0))
    assert monitor.drift() == drift


def test_few_rows_give_no_drift_until_more_arrive(monitor):
    observe(monitor, [math.nan] * (MIN_ROWS // 2))
    assert monitor.drift() == {}
    observe(monitor, [12] * MIN_ROWS)
    assert monitor.drift()["price"].blank_share == pytest.approx(1 / 3, abs=0.02)


def test_old_rows_fade(monitor):
    observe(monitor, [math.nan] * 5000)
    assert monitor.drift()["price"].blank_share == 1
    for _ in range(6):
        observe(monitor, [12, 18] * 2500)
        found = monitor.drift()["price"].blank_share
    # Each 5,000 rows weigh e^-0.5 of the next, and the blanks are the first of seven lots.
    weights = np.exp(-0.5 * np.arange(7))
    assert found == pytest.approx(weights[-1] / weights.sum())


def test_one_large_batch_does_not_swamp_the_others(monitor):
    monitor.observe(np.full((100_000, 3), np.nan, np.float32))
    observe(monitor, [12] * 900)
    assert monitor.drift()["price"].blank_share == pytest.approx(0.1)
