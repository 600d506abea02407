import tracemalloc

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate, bootstrap_mean, rounded


def test_a_fair_coin():
    # The standard error is 0.5 / sqrt(2,500) = 0.01, and 95% is 1.96 of those either way.
    estimate = bootstrap_mean(np.arange(2_500) % 2 == 0)
    assert estimate.value == 0.5
    assert (estimate.low, estimate.high) == pytest.approx((0.4804, 0.5196), abs=0.002)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 3, 100])
def test_constant_values_give_no_width(count):
    assert bootstrap_mean(np.full(count, 0.1)) == Estimate(0.1, 0.1, 0.1)


def test_the_seed_decides_the_interval():
    values = np.sqrt(np.arange(50))
    assert bootstrap_mean(values) == bootstrap_mean(values) != bootstrap_mean(values, seed=1)


def test_memory_is_bounded():
    tracemalloc.start()
    bootstrap_mean(np.arange(20_000))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # All 2,000 resamples at once would take 320 MB, and their indices as much again.
    assert peak_bytes < 50e6


@pytest.mark.parametrize("values", [[], [1, np.nan], [1, np.inf], [[1, 2], [3, 4]]])
def test_values_without_a_mean_are_refused(values):
    with pytest.raises(InvalidInput, match="finite values"):
        bootstrap_mean(np.array(values))


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(3434.84, 2483.9, 4385.8), "3,430 (2,480 to 4,390)"),
        (Estimate(0.012345, -0.0001, 0.0248), "0.012 (0.000 to 0.025)"),
        (Estimate(393.1234, np.nan, np.nan), "about 390"),
        (Estimate(12, 12, 12), "12.00"),
    ],
)
def test_only_the_digits_that_are_known_are_printed(estimate, text):
    assert rounded(estimate) == text
