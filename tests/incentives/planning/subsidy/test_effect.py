import numpy as np
import pytest
import scipy

from benchmarks.incentives.subsidy_control import measured
from shunlu.incentives.planning.subsidy.effect import ratio_effect


def test_equal_clusters_give_welchs_interval():
    real = np.random.default_rng(0).normal(np.repeat([10, 13], [8, 30]), 2)
    is_control = np.arange(38) < 8
    welch = scipy.stats.ttest_ind(real[8:], real[:8], equal_var=False).confidence_interval()
    effect = ratio_effect(real, np.full(38, 7.0), is_control)
    assert (effect.low, effect.high) == pytest.approx((30 * welch.low, 30 * welch.high))


def test_the_interval_covers_where_clusters_differ_in_size_and_share_their_luck():
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        sizes, is_control = random.lognormal(3, 1, 500).round() + 1, random.random(500) < 0.05
        rates = random.uniform(0.1, 0.5, 500) + 0.1 * ~is_control
        effect = ratio_effect(random.binomial(sizes.astype(int), rates), sizes, is_control)
        covered += effect.low <= 0.1 * sizes[~is_control].sum() <= effect.high
    assert 368 <= covered <= 396


def test_a_simulated_campaigns_added_revenue_is_found():
    runs = list(measured(seed=100, draws=4, days=3, queries_a_day=6000, holdout=0.3))
    assert sum(0 < each.low <= truth <= each.high for each, truth in runs) >= 3
