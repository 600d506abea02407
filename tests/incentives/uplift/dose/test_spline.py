import numpy as np
import pytest

from shunlu.incentives.uplift.dose.spline import Spline, dose_name
from shunlu.incentives.uplift.dose.weights import balancing_weights, stratum_effects
from shunlu.incentives.uplift.strata import ranks_within


def test_steps_are_integrals_of_hats_after_a_straight_jump():
    steps = Spline((0, 1, 3, 7), has_jump=True).steps([0, 0.5, 1, 2, 3, 7])
    # The hat at 1 has area 1, of which 3/4 lies before 2. The hat at 3 has 1 + 2, and 1/4 before 2.
    expected = [[0, 0, 0, 0], [0.5, 0, 0, 0], [1, 0, 0, 0], [1, 3 / 4, 1 / 12, 0], [1, 1, 1 / 3, 0]]
    assert steps == pytest.approx(np.array([*expected, [1, 1, 1, 1]]))


def test_a_power_of_one_is_a_straight_line():
    spline, doses = Spline((2, 3, 7, 12)), np.linspace(2, 12, 21)
    assert spline.steps(doses) @ spline.shape(1) == pytest.approx((doses - 2) / 10)


def test_each_of_a_few_levels_is_a_knot_and_many_get_few():
    assert Spline.of(np.repeat([0.0, 2, 5], 30)) == Spline((0, 2, 5), has_jump=True)
    assert Spline.of(np.arange(1025.0)).knots == pytest.approx((0, 341, 683, 1024), abs=1)


def test_a_dose_is_named_without_noise_or_exponent():
    names = [dose_name(dose) for dose in (0.1 + 0.2, 5.0, 2e7, -0.0)]
    assert names == ["0.3", "5", "20000000", "0"]


def test_weights_at_knots_are_inverse_propensities():
    doses, ramps = np.repeat([0.0, 2, 5], [50, 30, 20]), Spline((0, 2, 5)).ramps
    weights = balancing_weights(ramps(doses), np.zeros(100, int), ramps([5]) - ramps([0]))
    assert weights[:, 0] == pytest.approx(np.repeat([-1 / 0.5, 0, 1 / 0.2], [50, 30, 20]))


def test_weights_cancel_the_strata_though_one_lacks_the_high_doses():
    strata, ramps = np.repeat([0, 1, 2], [300, 300, 8]), Spline((0, 4, 10)).ramps
    doses = np.random.default_rng(0).uniform(0, np.array([10, 3, 10])[strata])
    outcomes = 100 * strata + np.minimum(doses, 4) + doses
    weights = balancing_weights(ramps(doses), strata, ramps([9]) - ramps([1]))[:, 0]
    assert (weights * outcomes).mean() == pytest.approx((4 + 9) - (1 + 1))


def test_a_stratums_effect_leaves_out_the_row_itself():
    # The mean is 0, and each row has one other, beside ten rows of prior.
    effects = stratum_effects(
        np.array([11.0, 22, -33, 0]), np.array([0, 0, 1, 1]), np.ones(4, bool)
    )
    assert effects == pytest.approx([2, 1, 0, -3])


def test_ranks_are_within_the_stratum_and_ties_share_one():
    ranks = ranks_within(np.array([9.0, 1, 5, 5, 7, 0]), np.array([2, 2, 0, 0, 0, 0]))
    assert ranks == pytest.approx([3 / 4, 1 / 4, 4 / 8, 4 / 8, 7 / 8, 1 / 8])
