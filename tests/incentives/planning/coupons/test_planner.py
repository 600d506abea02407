"""Plans from predictions whose errors are known, with no model in between."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from shunlu.errors import InvalidInput
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.planning.coupons import budgeting
from shunlu.incentives.planning.coupons.forecast import Forecast
from shunlu.incentives.planning.coupons.goal import Coded, Goal
from shunlu.incentives.planning.coupons.off_policy import Gain
from shunlu.incentives.planning.coupons.options import options_by_user
from shunlu.incentives.planning.coupons.planner import Planner
from shunlu.incentives.planning.coupons.spend import Spend

FACES = {"small": 2.0, "large": 3.0}
BASELINE = 0.2


class Users(NamedTuple):
    uplift: np.ndarray
    predicted: np.ndarray
    predicted_redemption: np.ndarray

    @property
    def costs(self):
        """Whoever orders with a coupon redeems it."""
        return ((BASELINE + self.uplift) * [*FACES.values()]).ravel()


def noisy(count, random):
    """The coupons add 0.1 and 0.15 for all, so every difference in the predictions is an error."""
    uplift = np.tile([0.1, 0.15], (count, 1))
    errors = random.normal(0, 0.04, (2, count, 2))
    return Users(uplift, uplift + errors[0], (BASELINE + uplift + errors[1]).clip(0.01))


def knowing(count, random):
    uplift = random.uniform(0, 0.4, (count, 1)) * [1, 1.2]
    return Users(uplift, uplift, BASELINE + uplift)


def backwards(count, random):
    users = knowing(count, random)
    return users._replace(predicted=(0.4 - users.uplift[:, :1]) * [1, 1.2])


def trial_rows(users, random):
    count = len(users.uplift)
    arms, own = random.integers(-1, 2, count), np.arange(count)
    ordered = random.random(count) < BASELINE + (arms >= 0) * users.uplift[own, arms]
    return OutOfFoldRows(
        uplift=users.predicted,
        redemption=users.predicted_redemption,
        expected_uplift=np.zeros((count, 2)),
        weights=3.0 * (arms[:, None] == [0, 1]) - 3.0 * (arms[:, None] < 0),
        residuals=ordered - BASELINE,
        variances=np.full(count, BASELINE * (1 - BASELINE)),
        arms=arms,
        own_redemption=users.predicted_redemption[own, arms],
        redeemed=1.0 * ordered,
    )


def planned(draw, goal, seed=0, count=4000, probability=0.95, held=0, cities=None, margin=None):
    random = np.random.default_rng(seed)
    rows, users = (
        trial_rows(draw(6000 if draw is noisy else 30_000, random), random),
        draw(count, random),
    )
    margins = None if margin is None else np.full(count, margin)
    options = options_by_user(*users[1:], FACES, None, margins, cities)
    planner = Planner(options, FACES, rows, np.zeros(2), probability)
    plan = planner.plan(goal, np.arange(count) < held)
    return plan, users, Forecast(options, goal, plan, "orders", probability, has_cautions=False)


def test_the_gain_is_the_prediction_plus_the_doubly_robust_errors():
    one = np.ones((3, 1))
    rows = OutOfFoldRows(
        uplift=0.3 * one,
        redemption=one,
        expected_uplift=0.2 * one,
        weights=np.array([[2], [-2], [2]]),
        residuals=np.array([0.5, 0.25, 9]),
        variances=np.zeros(3),
        arms=np.array([0, -1, 0]),
        own_redemption=one[:, 0],
        redeemed=one[:, 0],
    )
    estimate = Gain(rows, 30, np.array([[50], [50], [0]])).estimate()
    # The errors are 50 (0.2 + 1 − 0.3) = 45, 50 (0.2 − 0.5 − 0.3) = −30, and 0. Their mean is 5.
    assert estimate.value == pytest.approx(30 + 15)
    assert estimate.high - estimate.value == pytest.approx(1.96 * (40**2 + 35**2 + 5**2) ** 0.5)


def test_a_plan_that_picks_errors_keeps_its_budget_and_tells_its_gain():
    found = []
    for seed in range(60):
        plan, users, forecast = planned(noisy, Goal(800), seed)
        redeemed = np.random.default_rng(seed).random(len(plan.rows))
        redeemed = redeemed < (BASELINE + users.uplift).ravel()[plan.rows]
        spend, gain = redeemed @ plan.spend.face_values, users.uplift.ravel()[plan.rows].sum()
        covers = plan.gain.low <= gain <= plan.gain.high
        found.append((spend, gain, plan.gain.value, forecast.figures()["predicted_gain"], covers))
    spend, gain, printed, predicted, covers = np.array(found).T
    assert predicted.mean() > 1.3 * gain.mean()
    assert printed.mean() == pytest.approx(gain.mean(), rel=0.1)
    # At 95%, over 7 misses in 60 have a probability of 1%.
    assert covers.sum() >= 53
    assert (spend > 800).sum() <= 7
    assert spend.mean() > 0.85 * 800


def test_the_expected_spend_is_corrected_for_selection_too():
    plans = [planned(noisy, Goal(800), seed, probability=None) for seed in range(20)]
    true = np.mean([users.costs[plan.rows].sum() for plan, users, _ in plans])
    predicted = np.mean([f.options.cost[plan.rows].sum() for plan, _, f in plans])
    assert (true, predicted) == (pytest.approx(800, rel=0.03), pytest.approx(720, abs=40))


@pytest.mark.parametrize(
    ("draw", "opening"),
    [
        (knowing, "Targeting beats the best flat offer, small for a random"),
        (noisy, "The comparison with the best flat offer, small for a random"),
        (backwards, "A flat offer beats targeting, so the plan gives small at random."),
    ],
)
def test_the_verdict_opens_with_the_flat_offer(draw, opening):
    assert planned(draw, Goal(800))[2].verdict().startswith(opening)


def test_a_flat_offer_goes_to_a_random_sample_and_has_its_own_holdout():
    plan, users, _ = planned(backwards, Goal(800), held=1000)
    assert plan.is_flat
    assert set(plan.rows % 2) == {0}
    # Uplifts are uniform from 0 to 0.4, so the mean of 900 has a standard error of 0.004.
    assert users.uplift.ravel()[plan.rows].mean() == pytest.approx(0.2, abs=0.015)
    assert len(plan.held_out) == pytest.approx(len(plan.rows) / 3, rel=0.15)
    assert plan.gain.low < 0.2 * len(plan.rows) < plan.gain.high


def test_a_flat_offer_that_breaks_a_floor_is_not_planned():
    # The model expects 0.2 for a cost of 0.8 on average, and far more of its favourites.
    plan, _, forecast = planned(backwards, Goal(800, roi_floor=0.4))
    assert (plan.is_flat, plan.flat.is_better) == (False, True)
    assert "cannot meet the floors" in forecast.verdict()


def test_the_holdout_is_chosen_by_the_plans_own_rule():
    plan, users, _ = planned(knowing, Goal(800, stock={"large": 50}), held=2000)
    assert plan.rows.min() >= 4000 > plan.held_out.max()
    least = [np.quantile(users.uplift[rows // 2, 0], 0.02) for rows in (plan.rows, plan.held_out)]
    assert least[1] == pytest.approx(least[0], abs=0.005)
    assert len(plan.held_out) == pytest.approx(len(plan.rows), rel=0.12)


def test_users_with_equal_predictions_are_held_out_as_often_as_they_are_chosen():
    def equal(count, _):
        uplift = np.tile([0.1, 0.1], (count, 1))
        return Users(uplift, uplift, BASELINE + uplift)

    plan, _, _ = planned(equal, Goal(500), held=2000)
    assert 600 < len(plan.rows) < 833  # Each costs 0.6.
    assert len(plan.held_out) == pytest.approx(len(plan.rows), rel=0.12)


def test_each_citys_budget_holds_with_the_same_probability():
    cities = Coded(np.arange(4000, dtype=np.int32) % 2, ["Lima", "Oslo"])
    goal = Goal(9000, city_budgets={"lima": 100, "oslo": np.inf})
    plan, users, _ = planned(knowing, goal, cities=cities)
    in_lima = plan.rows[plan.rows // 2 % 2 == 0]
    rates = (BASELINE + users.uplift).ravel()[in_lima]
    redeemed = np.random.default_rng(0).random((4000, len(rates))) < rates
    assert 0.01 < (redeemed @ np.take([2, 3], in_lima % 2) > 100).mean() < 0.1
    assert len(plan.rows) - len(in_lima) == 2000


@pytest.mark.parametrize("budget", [3.9, 7.9, 19.9])
def test_a_city_budget_of_a_few_coupons_holds_too(budget):
    names = [f"city {n}" for n in range(20)]
    goal = Goal(9000, city_budgets=dict.fromkeys(names, budget), stock={"large": 0})
    cities = Coded(np.arange(4000, dtype=np.int32) % 20, names)
    plan, _, _ = planned(noisy, goal, cities=cities)
    # Each user redeems 2 with a probability of 0.3, so a city's redemptions are binomial.
    given = np.bincount(plan.rows // 2 % 20, minlength=20)
    assert stats.binom.sf(budget // 2, given, 0.3).mean() < 0.05
    assert stats.binom.sf(budget // 2, given + 4, 0.3).mean() > 0.05


def test_a_budget_holds_where_many_users_make_few_redemptions():
    rates, faces = np.full((3000, 1), 0.005, np.float32), {"only": 5.0}
    options = options_by_user(rates, rates, faces, None, None, None)
    plan = Planner(options, faces, None, np.zeros(1), 0.95).plan(Goal(49), np.zeros(3000, bool))
    # The tenth redemption passes the budget.
    assert 0.03 < stats.binom.sf(9, len(plan.rows), 0.005) < 0.05


def test_a_floor_that_only_the_predictions_meet_is_named():
    # The true gain is 1/6 per unit spent, whoever is chosen.
    assert "meet --roi-floor, but" in planned(noisy, Goal(800, roi_floor=0.25))[2].lines()[-1]
    assert "--roi-floor" not in str(planned(noisy, Goal(800, roi_floor=0.05))[2].lines())


def test_a_sample_of_a_large_audience_finds_the_same_limit(monkeypatch):
    whole = planned(noisy, Goal(4000), count=20_000)[0]
    monkeypatch.setattr(budgeting, "_SAMPLED_USERS", 4000)
    sampled = planned(noisy, Goal(4000), count=20_000)[0]
    assert sampled.spend.expected == pytest.approx(whole.spend.expected, rel=0.015)
    assert sampled.spend.quantiles([0.95])[0] <= 4000


def test_a_least_spend_that_the_budget_cannot_promise_is_named():
    with pytest.raises(InvalidInput, match=r"--least-spend: .* or give --expected-spend"):
        planned(noisy, Goal(800, least_spend=790))


def test_roi_is_the_added_margin_over_the_spend():
    plan, _, forecast = planned(knowing, Goal(800), margin=10)
    assert forecast.roi.value == pytest.approx(10 * plan.gain.value / plan.spend.expected)
    assert "ROI" not in str(planned(knowing, Goal(800))[2].estimate_rows())


def test_the_affordable_spend_has_the_budget_as_its_95th_percentile():
    like = Spend(np.full(1000, 4.0), np.full(1000, 0.25), error=0.05)
    (x,) = like.affordable(np.array([500.0]), 0.95)
    # A unit of expected spend has a variance of 4 × 0.75.
    assert x + 1.644854 * (3 * x + (0.05 * x) ** 2) ** 0.5 == pytest.approx(500)
