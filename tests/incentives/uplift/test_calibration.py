import numpy as np
import pytest

from shunlu.incentives.uplift.calibration import (
    Gaussian,
    SlopePrior,
    fit_intercepts,
    fit_slopes,
    posterior_mean,
    shrunk_effects,
)
from shunlu.incentives.uplift.task import Assignment, UpliftTask
from shunlu.incentives.uplift.trial import Trial
from tests.incentives.uplift.simulated_trials import SCHEMA

ROWS = 20_000
SHARED, *OWN = np.random.default_rng(0).normal(0, 0.3, (4, ROWS, 1))
NOISE = np.random.default_rng(1).normal(0, 0.3, (ROWS, 3))
COUPONS = "off_2", "off_4", "off_8", "off_16"


def error_of(scores, truth, weights=(1.0,)):
    """Calibrates on a trial of three treatments, and returns the uplifts' root squared error."""
    random, truth = np.random.default_rng(2), np.broadcast_to(truth, (ROWS, 3))
    arms = random.integers(4, size=ROWS)
    outcomes = random.normal(np.insert(truth, 0, 0, axis=1)[np.arange(ROWS), arms])
    trial = Trial(SCHEMA, ("none", *"abc"), "y", True, np.zeros((ROWS, 3)), arms, outcomes)
    shares = np.full((ROWS, 4), 0.25)
    task = UpliftTask(trial, shares, 0 * shares, Assignment([0.5], [], True), 0)
    slopes = fit_slopes(task, scores, SlopePrior(1, weights))
    return np.mean((fit_intercepts(task, scores, slopes).uplifts(scores) - truth) ** 2) ** 0.5


def test_the_posterior_mean_of_a_spike_and_a_slab():
    # 2 is seen with variance 1. Its density is e^-2 under the spike, and e^-1 / √2 under the
    # slab N(0, 1), whose posterior mean is 1.
    spike, slab = (Gaussian(np.zeros(1), np.full((1, 1), variance)) for variance in (0.0, 1.0))
    odds = np.e / 2**0.5
    mean = posterior_mean(np.eye(1), np.array([2.0]), [spike, slab])
    assert mean == pytest.approx([odds / (1 + odds)])


def test_scores_of_pure_noise_give_everyone_the_same():
    assert error_of(NOISE, 0.1) < 0.03


def test_the_arms_noise_is_averaged_away_where_they_share_their_effect():
    # A slope for each arm would leave 0.3 / √2 = 0.21, and the best for their mean leaves 0.15.
    assert error_of(SHARED + NOISE, SHARED) < 0.16


def test_effects_that_differ_by_arm_are_kept():
    truth = np.hstack(OWN)
    assert error_of(truth, truth) < 0.05


def test_an_ensemble_leans_on_the_member_that_is_right():
    # Equal weights, at their best slope, would leave 0.3 / √2 = 0.21.
    assert error_of(np.hstack([NOISE, np.tile(SHARED, 3)]), SHARED, (0.5, 0.5)) < 0.06


def shrunk(effects, error, names):
    return shrunk_effects(Gaussian(np.array(effects), error**2 * np.eye(4)), names)


def test_average_effects_within_their_noise_are_drawn_together():
    assert np.ptp(shrunk([9.0, 11, 10.5, 9.5], 1, "abcd")) < 1


@pytest.mark.parametrize("error", [0.2, 1e-15])
def test_average_effects_far_from_any_trend_are_kept(error):
    effects = [5.0, -3, 20, 1]
    assert shrunk(effects, error, COUPONS) == pytest.approx(effects, abs=0.05)


def test_average_effects_are_drawn_to_the_trend_of_the_amounts_in_their_names():
    truth, noise = np.array([2.0, 4, 8, 16]), np.array([1, -1, 1, -0.5])
    by_amount, by_label = (shrunk(truth + noise, 1, n) - truth for n in (COUPONS, "abcd"))
    assert by_amount @ by_amount < 0.6 * by_label @ by_label
