import math

import numpy as np
import pytest
from scipy import stats

from shunlu.experiments.analysis import findings, lift, sample_ratio_p
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.units import Units

TREATED = np.arange(4000) % 4 == 0


def margin(found):
    return (math.log1p(found.high) - math.log1p(found.low)) / 2


def test_a_lift_by_hand():
    # Ten units an arm, of 10 trials each: 2 or 6 succeed in one arm, 3 or 9 in the other.
    tops, treated = np.array([2.0, 6] * 5 + [3, 9] * 5), np.arange(20) >= 10
    found = lift(tops, np.full(20, 10.0), np.zeros(20), ~treated, treated)
    # Each lies half of its arm's mean from it, so the log of a rate has the variance 0.25 / 9.
    # Pooled, they lie 0.4 and 0.6 of the common mean from their arm's, which gives the larger
    # (0.16 + 0.36) / 9 for the two. With 18 degrees of freedom, t is 2.1009.
    width = math.exp(2.1009 * math.sqrt(0.52 / 9))
    expected = 0.5, 1.5 / width - 1, 1.5 * width - 1
    assert (found.value, found.low, found.high) == pytest.approx(expected, abs=1e-4)


def test_the_interval_agrees_with_a_bootstrap_of_whole_units():
    random = np.random.default_rng(0)
    bottoms = 1.0 + random.poisson(random.gamma(1, 20, 4000))
    tops = random.binomial(bottoms.astype(int), random.beta(1, 3, 4000)).astype(float)

    def log_ratio(control, treated):
        return np.diff([np.log(tops[s].sum() / bottoms[s].sum()) for s in (control, treated)])[0]

    treated = np.arange(4000) % 2 == 0
    sides = np.flatnonzero(~treated), np.flatnonzero(treated)
    draws = [log_ratio(*(random.choice(side, len(side)) for side in sides)) for _ in range(2000)]
    found = lift(tops, bottoms, np.zeros(4000), ~treated, treated)
    assert math.log1p(found.value) == pytest.approx(log_ratio(*sides))
    assert margin(found) == pytest.approx(1.96 * np.std(draws), rel=0.05)


def test_cuped_agrees_with_least_squares():
    random = np.random.default_rng(0)
    past = random.normal(0, 8, 4000)
    tops = 100 + past + random.normal(0, 6, 4000) + TREATED
    plain, cuped = (lift(tops, np.ones(4000), x, ~TREATED, TREATED) for x in (0 * past, past))
    (base, effect, _), *_ = np.linalg.lstsq(np.column_stack([np.ones(4000), TREATED, past]), tops)
    assert cuped.value == pytest.approx(effect / base, abs=5e-5)
    # Of a deviation of 10, the past leaves 6.
    assert margin(cuped) / margin(plain) == pytest.approx(0.6, abs=0.02)
    tests = (stats.ttest_ind(tops[TREATED], tops[~TREATED], equal_var=x) for x in (False, True))
    peer = max((test.confidence_interval() for test in tests), key=np.ptp)
    assert (plain.low, plain.high) == pytest.approx(np.array(peer) / 100, abs=2e-4)


@pytest.mark.parametrize("tops", [[1.0, 2] * 9, [0.0] * 20, [1.0] * 20])
def test_too_few_units_or_no_variation_give_no_interval(tops):
    treated = np.arange(len(tops)) < len(tops) / 2
    found = lift(np.array(tops), np.ones(len(tops)), np.zeros(len(tops)), ~treated, treated)
    assert math.isnan(found.low)
    assert not found.is_significant


# Against 100 and 300, chi-squared is 400 / 100 + 400 / 300 = 5.33, whose tail is 0.0209.
@pytest.mark.parametrize(("enrolled", "p"), [([120, 280], 0.0209), ([100, 300], 1), ([0, 0], 1)])
def test_the_sample_ratio(enrolled, p):
    experiment = Experiment(name="x", arms=(Arm("a"), Arm("b", 3)))
    units = Units([], np.zeros(0), {}, {}, np.array(enrolled))
    assert sample_ratio_p(experiment, units) == pytest.approx(p, abs=1e-4)


def test_more_arms_widen_an_interval_by_the_bonferroni_correction():
    tops, treated = np.array([2.0, 6] * 5 + [3, 9] * 5), np.arange(20) >= 10
    found = lift(tops, np.full(20, 10.0), np.zeros(20), ~treated, treated, arm_count=6)
    # Five comparisons get 1% each. With 18 degrees of freedom, t is then 2.8784.
    assert found.value == pytest.approx(0.5)
    assert margin(found) == pytest.approx(2.8784 * math.sqrt(0.52 / 9), abs=1e-4)


@pytest.mark.parametrize("arm_count", [2, 16])
def test_equal_arms_give_any_false_positive_in_at_most_5_percent_of_experiments(
    arm_count, monkeypatch
):
    monkeypatch.setattr("shunlu.experiments.analysis.METRICS", {"rate": ("completed", "posted")})
    random, size, draws = np.random.default_rng(0), 100 * arm_count, 400
    propensities, posted = random.beta(2, 4, size), 1 + random.poisson(4, (2, size))
    before, during = ({"posted": n, "completed": random.binomial(n, propensities)} for n in posted)
    false_positives = 0
    for _ in range(draws):
        arms = random.integers(arm_count, size=size)
        effects = findings(Units([], arms, during, before, np.bincount(arms)), arm_count)
        false_positives += any(effect.cuped.is_significant for effect in effects)
    # At 5%, 400 draws give 20 with a standard deviation of 4.4. A shared control makes the
    # correction a little conservative. Uncorrected, 16 arms give about 130.
    assert 6 <= false_positives <= 29


def test_a_small_arm_that_varies_more_keeps_its_own_variance():
    tops, treated = np.array([4.0] * 90 + [2, 6] * 5), np.arange(100) >= 90
    found = lift(tops, np.full(100, 10.0), np.zeros(100), ~treated, treated)
    # Only the ten treated units vary, so t has 9 degrees of freedom, and is 2.2622.
    assert margin(found) == pytest.approx(2.2622 * math.sqrt(0.25 / 9), abs=1e-4)


def test_many_small_arms_of_unequal_units_keep_to_5_percent_of_false_positives():
    random, size, draws = np.random.default_rng(0), 330, 500
    # As in a switchback, a few busy areas and hours hold much of the demand, at another rate.
    is_busy = np.arange(size) < size / 7
    shown = 1.0 + random.poisson(np.where(is_busy, 300, random.gamma(1.5, 30, size)))
    accepted = random.binomial(shown.astype(int), np.where(is_busy, 0.2, 0.3)).astype(float)
    false_positives = 0
    for _ in range(draws):
        arms = random.integers(16, size=size)
        lifts = (lift(accepted, shown, 0 * shown, arms == 0, arms == n, 16) for n in range(1, 16))
        false_positives += any(each.is_significant for each in lifts)
    # At 5%, 500 draws give 25 with a standard deviation of 4.9. Welch's variance alone gives 104.
    assert false_positives <= 35
