from dataclasses import replace

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.incentives.uplift.balance import measure_balance, suspects
from shunlu.incentives.uplift.comparison import LearnerResult, choose
from shunlu.incentives.uplift.findings import average_uplift, findings, persuadables, verdict
from shunlu.incentives.uplift.reading import TrialColumns, read_data
from tests.incentives.uplift.simulated_trials import (
    baseline,
    campaign,
    model_of,
    no_effect,
    records,
    study_of,
    uplift,
    users,
    write,
)

NEW_USERS = users(3_000, seed=9)


def said(study):
    return "\n".join(findings(study))


def with_feature(trial, name, values):
    schema = Schema((*trial.schema.names, name), trial.schema.codes)
    return replace(trial, schema=schema, features=np.c_[trial.features, values].astype(np.float32))


def test_an_uplift_learner_is_chosen_and_holds_later():
    study = study_of(campaign(6_000), "response", "t", later=campaign(3_000, seed=1))
    assert study.chosen == "t"
    assert "Arm 'small': the T-learner beats" in said(study)
    assert "'big', in the later period: the T-learner beats random targeting" in said(study)
    assert "Treatment looks random" in said(study)
    assert "Warning" not in said(study)
    assert "beats random targeting for the arms 'small', 'big'. Target the arms" in verdict(study)
    model = model_of(study)
    assert not model.cautions
    predicted = model.predict(NEW_USERS)
    assert np.abs(predicted.baseline - baseline(NEW_USERS)).mean() < 0.03
    assert np.abs(predicted.uplift - uplift(NEW_USERS)).mean() < 0.07
    treated = predicted.baseline[:, None] + predicted.uplift
    assert treated.min() >= 0
    assert treated.max() <= 1


@pytest.fixture(scope="module")
def by_default():
    """Those who order with a coupon redeem it if they are loyal, and else half the time."""
    trial = campaign(6_000)
    redeems = np.random.default_rng(5).random(6_000) < redeeming(trial.features)
    return study_of(
        replace(trial, redeemed=(trial.arms > 0) * trial.outcomes * redeems), "ensemble"
    )


def redeeming(features):
    return np.where(features[:, 0] > 0.5, 1, 0.5)


def test_the_ensemble_keeps_each_coupons_own_effect_and_cost(by_default):
    predicted = model_of(by_default).predict(NEW_USERS)
    assert np.abs(predicted.uplift - uplift(NEW_USERS)).mean() < 0.05
    orders = baseline(NEW_USERS)[:, None] + uplift(NEW_USERS)
    assert np.abs(predicted.redemption - orders * redeeming(NEW_USERS)[:, None]).mean() < 0.05
    assert (predicted.redemption <= predicted.baseline[:, None] + predicted.uplift + 1e-6).all()


def test_the_persuadable_users_are_described_with_their_observed_uplift(by_default):
    thrifty, in_porto = (persuadables(by_default, arm) for arm in (1, 2))
    assert thrifty.differences[0][0] == "thrift, the middle half"
    assert in_porto.differences[0][:2] == ["city is porto", "100%"]
    assert in_porto.uplift.low < 0.4 < in_porto.uplift.high
    # A sixth of the others are in Porto too: 0.45 / 6 - 0.05.
    assert in_porto.others_uplift.low < 0.025 < in_porto.others_uplift.high


def test_one_huge_amount_is_named_and_does_not_decide_the_uplifts(tmp_path):
    trial = campaign(3_000, money=True)
    trial.outcomes[row := trial.rows_of(1)[0]] = 1e12
    roles = TrialColumns(
        treatment="coupon", control="none", outcome="ordered", features=["thrift", "city"]
    )
    data = read_data(write(tmp_path / "trial.csv", records(trial)), roles)
    assert f"Outliers: row {row + 2} (1,000,000,000,000)." in "".join(data.notes)
    study = study_of(data.whole, "t")
    assert study.manifest.parameters["outcome_cap"]["capped_rows"] == 1
    assert study.out_of_fold.uplift[:, 1].mean() == pytest.approx(0.2e5, rel=0.15)


def test_the_simpler_learner_wins_within_noise_only():
    noise = np.resize([1.0, -1.0], 10_000)  # The standard error of its mean is 0.01.
    plain = LearnerResult(None, np.zeros(10_000), [])
    assert choose({"s": plain, "grf": LearnerResult(None, noise + 0.009, [])}) == "s"
    assert choose({"s": plain, "grf": LearnerResult(None, noise + 0.011, [])}) == "grf"


def test_with_no_effect_nothing_is_claimed_or_promised():
    study = study_of(campaign(6_000, effect=no_effect), "t", "tree")
    assert said(study).count("no learner significantly beats random targeting") == 2
    assert verdict(study).endswith("so do not spend on it.")
    assert persuadables(study, 1) is None
    model = model_of(study)
    assert np.abs(model.predict(NEW_USERS).uplift).mean() < 0.025
    assert ["no significant gain" in caution for caution in model.cautions] == [True, True]


@pytest.mark.parametrize(("best", "advice"), [(-5_000, "do not send"), (10_000, "Target")])
def test_an_arm_with_a_negative_average_is_advised_only_if_it_helps_someone(best, advice):
    def effect(users):
        return np.where(users[:, [1, 1]] > 0.5, best / 1e5, -0.4)

    study = study_of(campaign(4_000, effect=effect, money=True), "tree")
    assert "beats random targeting for the arms 'small', 'big'." in verdict(study)
    assert f"{advice} the arms 'small', 'big'" in verdict(study)
    assert ["a loss" in each for each in model_of(study).cautions] == (
        [] if best > 0 else [True] * 2
    )


def test_a_response_model_is_saved_as_an_uplift():
    # Responses run from 0.2 to 0.6 with loyalty, but each coupon adds 0.1 for everyone.
    study = study_of(campaign(9_000, effect=lambda users: no_effect(users) + 0.1), "response")
    assert model_of(study).predict(NEW_USERS).uplift == pytest.approx(
        np.full((3_000, 2), 0.1), abs=0.06
    )


def test_where_the_responsive_are_sure_things_the_response_model_is_beaten():
    trial = campaign(
        6_000, effect=lambda users: 0.35 - 0.7 * np.c_[baseline(users), baseline(users)]
    )
    assert said(study_of(trial, "t")).count("T-learner beats both random targeting and the") == 2


def test_where_the_responsive_are_the_moved_the_report_says_so():
    trial = campaign(9_000, effect=lambda users: np.c_[baseline(users), baseline(users)])
    assert said(study_of(trial, "t")).count("No uplift learner beats the response model") == 2


def test_confounded_treatment_is_noticed_and_corrected():
    trial = campaign(6_000, effect=no_effect, money=True, confounded=True)
    assert trial.outcomes[trial.arms == 1].mean() - trial.outcomes[trial.arms == 0].mean() > 9_000
    study = study_of(trial, "tree")
    assert "Treatment does not look random" in said(study)
    assert "Before you use it, confirm the effects in a randomised trial" in verdict(study)
    assert "The arms differ in loyalty." in said(study)
    assert average_uplift(study.task, 1).value == pytest.approx(0, abs=2_000)
    assert study.comparison.results["tree"].curves[0].uplift[-1].value == pytest.approx(
        0, abs=2_500
    )
    assert model_of(study).predict(NEW_USERS).uplift.mean() == pytest.approx(0, abs=2_000)


def test_a_collapse_in_the_later_period_is_named():
    later = campaign(5_000, seed=1, effect=lambda users: no_effect(users) + 0.1)
    study = study_of(campaign(5_000), "tree", later=later)
    assert said(study).count("'tree' collapses") == 2
    assert model_of(study).cautions[1].startswith("For the arm 'big', the model's Qini collapsed")
    assert "does not reliably beat random targeting for any arm. Use only the" in verdict(study)


def test_consequences_of_the_treatment_are_named():
    trial, random = campaign(4_000), np.random.default_rng(5)
    trial = with_feature(trial, "opened", (trial.arms > 0) * (random.random(4_000) < 0.2))
    trial = with_feature(trial, "paid", trial.outcomes * random.random(4_000))
    trial = with_feature(trial, "visits", random.poisson(1 + 4 * trial.outcomes))
    assert list(suspects(measure_balance(trial))) == ["opened", "paid", "visits"]


def test_a_feature_that_gives_the_arm_away_is_refused():
    trial = campaign(600)
    with pytest.raises(InvalidInput, match="almost perfectly, face_value most of all"):
        study_of(with_feature(trial, "face_value", 5 * trial.arms), "t")


def test_redemption_is_calibrated_even_for_an_arm_that_has_none():
    trial = campaign(9_000)
    redeemed = (trial.arms == 1) * (np.random.default_rng(5).random(9_000) < trial.features[:, 1])
    model = model_of(study_of(replace(trial, redeemed=1.0 * redeemed), "tree"))
    small, big = model.predict(NEW_USERS).redemption.T
    assert np.abs(small - NEW_USERS[:, 1]).mean() < 0.05
    assert big.mean() < 3 / 3_000  # The rule of three bounds a rate that was never seen.
    # About 1,500 of 3,000 redeemed: √(0.5 × 0.5 / 3,000) / 0.5.
    assert model.redemption_errors[0] == pytest.approx(0.018, abs=0.001)


def test_redemption_is_learnt_from_as_few_as_two_orders():
    trial = campaign(300)
    first, second = trial.rows_of(1)[:2]
    ordered = np.isin(np.arange(300), [first, second, *trial.rows_of(0)[:20]])
    trial = replace(trial, outcomes=1.0 * ordered, redeemed=1.0 * (np.arange(300) == first))
    assert model_of(study_of(trial, "t")).predict(NEW_USERS).redemption.mean() < 0.05


def test_a_large_file_is_compared_on_a_sample_and_says_so():
    study = study_of(campaign(12_000), "tree", compared_rows=3_000)
    assert len(study.comparison.task.trial) == pytest.approx(3_000, abs=3)
    assert "of the 12,000 rows, and then fitted to all 12,000" in said(study)


def test_a_sample_keeps_a_small_arm():
    trial = campaign(30_000)
    trial = trial.take(np.r_[trial.rows_of(0)[:60], trial.rows_of(1, 2)])
    assert trial.capped(1_000, 0).arm_sizes[0] == 60
