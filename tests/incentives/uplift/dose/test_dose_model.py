import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit

from shunlu import api
from shunlu.api.results import version_of
from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.elasticity import Elasticity
from shunlu.incentives.uplift_model import KIND, LAYOUT_VERSION, UpliftModel, UpliftModelConfig
from shunlu.models.config import config_of
from tests.incentives.uplift.dose.dose_trials import LEVELS, orders, train, trial, uplifts, users

AUDIENCE = users(2_000)


@pytest.fixture(scope="module")
def trained():
    table = trial(6_000)
    return train(table.assign(used=table.ordered * (table.user_id % 2)), redeemed="used")


@pytest.fixture
def model(trained):
    return UpliftModel(version_of(trained, KIND))


def true_uplifts(doses, truth=orders):
    return np.column_stack([truth(AUDIENCE, dose) - truth(AUDIENCE, 0.0) for dose in doses])


def test_each_users_curve_is_monotone_and_near_the_truth(trained):
    predicted, true = uplifts(trained, AUDIENCE, LEVELS), true_uplifts(LEVELS)
    assert (np.diff(predicted) >= 0).all()
    assert predicted.mean(axis=0) == pytest.approx(true.mean(axis=0), abs=0.04)
    assert np.abs(predicted - true).mean() < np.abs(true.mean(axis=0) - true).mean() / 2


def test_a_dose_below_the_least_offer_gets_only_a_part_of_the_jump(trained):
    tiny, least = uplifts(trained, AUDIENCE, [0.01, 0.5]).mean(axis=0)
    assert 0 < tiny < least / 40


def test_a_large_trial_overrules_the_prior_shape():
    def late(table, doses):
        return expit(0 * table.thrift - 2 + (doses > 0) + 2 * (doses / 13.5) ** 4).to_numpy()

    doses = [0.5, 6, 11, 13.5]
    predicted = uplifts(train(trial(15_000, late)), AUDIENCE, doses).mean(axis=0)
    assert predicted == pytest.approx(true_uplifts(doses, late).mean(axis=0), abs=0.04)


def test_a_small_trial_of_like_users_gives_nearly_one_curve():
    model = train(trial(400, lambda table, doses: 0.2 + 0.03 * doses))
    uplift = uplifts(model, AUDIENCE, [13.5])
    assert uplift.std() < 0.1 * uplift.mean()


def test_a_continuous_price_lowers_a_money_outcome_whose_outlier_is_capped():
    table, random = users(1_500), np.random.default_rng(2)
    table["amount"] = random.uniform(10, 20, len(table))
    table["ordered"] = (
        9_000 + 500 * table.loyalty - 200 * table.amount + random.normal(0, 400, 1500)
    )
    table.loc[7, "ordered"] = 1e9
    model = train(table, control=15)
    assert uplifts(model, AUDIENCE, [11, 15, 19]).mean(axis=0) == pytest.approx(
        [800, 0, -800], abs=90
    )
    assert model.figures["verdict"].startswith("The outcome ordered falls with amount: against 15")
    assert "1,000,000,000" in model.report
    plan = api.plan_coupons(AUDIENCE, model, coupon={"12": 3}, budget=90, quiet=True)
    assert "Training capped the outliers of ordered" in plan.report
    assert all(len(arm) <= 5 for arm in model.figures["average_uplift"])


@pytest.mark.parametrize("strata", [3, 500])
def test_strata_that_set_both_dose_and_outcome_do_not_leak_into_the_curve(strata):
    table, random = users(5_000), np.random.default_rng(3)
    table["region"] = random.integers(strata, size=len(table))
    table["amount"] = 3 * (table.region % 3) + random.integers(5, size=len(table))

    def truth(regions, doses):
        return expit(1.5 - 2 * (regions % 3) + 0.2 * doses)

    table["ordered"] = 1 * (random.random(len(table)) < truth(table.region, table.amount))
    assert table.ordered.corr(table.amount) < -0.15
    model = train(table, strata="region")
    scored = api.score_uplift(AUDIENCE, model, doses=[10], quiet=True).table
    at_none, at_most = (truth(np.arange(3), dose).mean() for dose in (0, 10))
    assert scored.baseline_ordered.mean() == pytest.approx(at_none, abs=0.05)
    assert scored.uplift_10.mean() == pytest.approx(at_most - at_none, abs=0.08)
    assert model.figures["treatment_was_random"]
    assert strata > 3 or "region '2' has only 6 to 10" in repr(model)


def test_redemption_is_of_all_users_though_one_stratum_was_mostly_control():
    table, random = trial(4_000), np.random.default_rng(4)
    table["region"] = table.user_id % 2
    table["amount"] *= (table.region == 0) | (random.random(len(table)) < 0.25)
    table["used"] = 1 * (random.random(len(table)) < 0.2 + 0.6 * table.region)
    model = UpliftModel(version_of(train(table, strata="region", redeemed="used"), KIND))
    rows = model.out_of_fold_rows()
    # The treated rows' own rate is 0.32.
    assert rows.redemption.mean() == pytest.approx(0.5, abs=0.04)
    assert (rows.redeemed - rows.own_redemption)[rows.arms >= 0].mean() == pytest.approx(
        0, abs=0.01
    )


def test_a_dose_that_goes_with_a_feature_is_called_unrandomised_unless_that_is_a_stratum():
    table = trial(1_500).assign(thrift=lambda rows: 1 * (rows.thrift > 0))
    table["amount"] += 4 * table.thrift
    assert "name its --strata" in train(table).figures["verdict"]
    assert train(table, strata="thrift").figures["treatment_was_random"]


def test_no_effect_is_reported_and_remembered():
    model = train(trial(1_500, lambda table, doses: 0.3))
    assert model.figures["verdict"].startswith("The trial shows no significant trend")
    assert "no significant trend" in UpliftModel(version_of(model, KIND)).cautions[0]


def test_a_response_that_ends_collapses_in_the_later_period():
    earlier, later = trial(4_000), trial(1_000, lambda table, doses: 0.4, seed=2)
    assert "collapses" in train(earlier, later=later).figures["verdict"]
    both = pd.concat([earlier.assign(sent="2027-03-01"), later.assign(sent="2027-04-01")])
    figures = train(both, time="sent").figures
    assert figures["later"]["trend"]["low"] < 0 < figures["later"]["trend"]["high"]


def test_the_report_says_who_is_persuadable_and_shows_the_raw_means(trained):
    assert "target with it" in trained.figures["verdict"]
    assert "thrift, the middle half" in trained.report
    observed = [each["mean"]["value"] for each in trained.figures["observed_means"]]
    assert observed == pytest.approx(trial(6_000).groupby("amount").ordered.mean().tolist())


def test_offering_takes_a_dose_from_a_numeric_name_and_else_from_the_face_value(model):
    offered = model.offering({"small": 2.25, "2.25": 99, "9": 1})
    features = AUDIENCE[["loyalty", "thrift"]].to_numpy("f")
    _, uplift, redemption = offered.predict(features)
    assert offered.arms == ("small", "2.25", "9")
    assert (uplift[:, 0] == uplift[:, 1]).all()
    assert redemption[:, 2].mean() == pytest.approx(orders(AUDIENCE, 9.0).mean() / 2, abs=0.03)
    assert offered.redemption_errors.shape == (3,)
    assert model.predict(features).uplift.shape[1] == len(model.arms) == 5


def test_the_kept_rows_estimate_the_uplift_of_an_amount_that_was_never_tried(model):
    rows = model.offering({"a": 2.25, "b": 2.3, "c": 12.75}).out_of_fold_rows()
    scores = rows.expected_uplift + rows.weights * rows.residuals[:, None]
    errors = scores.std(axis=0) / len(scores) ** 0.5
    true = true_uplifts([2.25, 2.3, 12.75]).mean(axis=0)
    assert (np.abs(scores.mean(axis=0) - true) < 2.5 * errors).all()
    # The 170 rows of one amount would have an error of 0.04.
    assert errors.max() < 0.025
    assert np.bincount(rows.arms + 1).min() > 200


def test_a_plan_over_all_the_amounts_keeps_its_budget_and_knows_its_gain(trained):
    coupons = {f"off_{dose}": dose for dose in LEVELS[1:]}
    plan = api.plan_coupons(AUDIENCE, trained, coupon=coupons, budget=1_500, holdout=0, quiet=True)
    given, doses = AUDIENCE.iloc[plan.table.user_id.astype(int)], plan.table.coupon.map(coupons)
    probabilities = orders(given, doses.to_numpy())
    assert 1_100 < probabilities @ doses / 2 < 1_500
    gain = (probabilities - orders(given, 0.0)).sum()
    assert plan.figures["gain_low"] < gain < plan.figures["gain_high"]


def test_other_commands_use_the_default_arms(trained, model, tmp_path):
    best = api.best_users(AUDIENCE, trained, count=50, quiet=True).table
    sends = api.design_campaign(AUDIENCE, trained, count=50, out=tmp_path / "c", quiet=True).table
    assert set(best.arm.astype(float)) == {13.5}
    assert set(sends.arm.astype(float)) <= set(LEVELS)
    assert Elasticity.of(version_of(trained, KIND)).amounts == (0, *map(float, model.arms))


def test_the_graph_needs_only_features_and_an_older_shunlu_refuses_it(trained, model):
    version, features = version_of(trained, KIND), np.ones((3, 2), "f")
    (uplift,) = onnxruntime.InferenceSession(version.onnx).run(["uplift"], {"features": features})
    assert (uplift == model.predict(features).uplift).all()
    with pytest.raises(InvalidInput, match="needs a newer shunlu"):
        config_of(version, UpliftModelConfig, LAYOUT_VERSION)


def test_a_stray_dose_and_rows_outside_the_trial_are_set_aside():
    table = trial(600).astype(float)
    table.loc[3, "amount"], table.loc[500:, ["amount", "ordered"]] = 5_000, np.nan
    model = train(table)
    assert "far from the other doses" in repr(model)
    assert model.artifact.manifest.parameters["arms"][-1] == "13.5"
    assert model.artifact.manifest.data["rows"] == 499


def test_a_word_for_control_is_a_dose_of_nothing_and_few_doses_are_all_arms():
    table = trial(600).assign(amount=lambda rows: np.ceil(rows.amount / 5).replace(0, "None"))
    model = UpliftModel(version_of(train(table.astype({"amount": str}), control="none"), KIND))
    assert (model.control, model.arms) == ("0", ("1", "2", "3"))


@pytest.mark.parametrize(
    ("doses", "message"),
    [([14], "14 is outside the trial's range of amount, 0 to 13.5"), ("big", "not a number")],
)
def test_scoring_refuses_a_dose_that_the_trial_cannot_speak_of(trained, doses, message):
    with pytest.raises(InvalidInput, match=message):
        uplifts(trained, AUDIENCE, doses)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"treatment": "amount"}, "either --treatment"),
        ({}, {"dose": None}, "either --treatment"),
        ({}, {"dose": None, "treatment": "amount"}, "needed with --treatment"),
        ({}, {"learner": "t"}, "does not go with --dose"),
        ({}, {"control": 20}, "outside the range of amount"),
        ({}, {"strata": "ordered"}, "has another role"),
        ({}, {"strata": "absent"}, "no column absent"),
        ({}, {"strata": "user_id"}, "too little variation"),
        ({"amount": 3}, {}, "too little variation"),
        ({"amount": ["none", "2", "4"] * 100}, {}, "give --control 'none'"),
    ],
)
def test_training_names_what_is_wrong(changes, settings, message):
    with pytest.raises(InvalidInput, match=message):
        train(trial(300).assign(**changes), **settings)
