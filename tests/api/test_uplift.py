"""In this trial, price moves the outcome, and only the tier decides who the coupon moves."""

import numpy as np
import pandas as pd
import pytest

from shunlu.api.campaigns import design_campaign
from shunlu.api.coupons import best_users, plan_coupons
from shunlu.api.uplift import score_uplift, train_uplift
from shunlu.errors import InvalidInput
from shunlu.tables import chunks
from tests.cli.run import shunlu

FEATURES = ["price", "tier", "days"]
ROLES = {"treatment": "arm", "control": "none", "outcome": "ordered", "features": FEATURES}
RENAMED = {"columns": {"data.price": "Basket"}, "learner": ["t"], "quiet": True}


def trial_of(count, seed):
    random = np.random.default_rng(seed)
    price, is_gold = random.lognormal(3, 0.5, count).round(2), random.random(count) < 0.4
    is_treated = random.random(count) < 0.5
    probability = 0.1 + 0.4 * (price > 20) + 0.4 * is_gold * is_treated
    days = pd.array(random.integers(0, 365, count), "Int64")
    days[random.random(count) < 0.05] = pd.NA
    return pd.DataFrame(
        {
            "user_id": [f"{n:05}" for n in range(count)],
            "Basket": price,
            "tier": pd.Categorical(np.where(is_gold, "gold", "basic")),
            "days": days,
            "sent": pd.date_range("2026-01-01", periods=count, freq="min", tz="Asia/Shanghai"),
            "arm": np.where(is_treated, "off5", "none"),
            "ordered": random.random(count) < probability,
        }
    )


TRIAL = trial_of(3000, 0)
USERS = trial_of(600, 1)[["user_id", "Basket", "tier", "days"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("uplift") / "model"


@pytest.fixture(scope="module")
def model(folder):
    return train_uplift(TRIAL, **ROLES, **RENAMED, time="sent", out=folder)


def test_a_dataframe_trains_the_model_that_its_file_does(model, tmp_path):
    TRIAL.to_csv(tmp_path / "trial.csv", index=False)
    of_file = train_uplift(tmp_path / "trial.csv", **ROLES, **RENAMED, time="sent")
    assert of_file.artifact.onnx == model.artifact.onnx
    assert of_file.artifact.manifest.inputs == model.artifact.manifest.inputs
    assert [file.name for file in tmp_path.iterdir()] == ["trial.csv"]


def test_importance_tells_what_moves_the_uplift_from_what_moves_the_outcome(model):
    assert model.importance["feature"][0] == "tier"
    assert next(iter(model.figures["baseline_importance"])) == "price"
    assert "Feature importance for the uplift" in model.report
    assert any(line.startswith("Feature importance: tier") for line in model.notes)


def test_scores_find_the_true_uplift_by_the_remembered_column(model, folder, capsys):
    scored = score_uplift(USERS, model, quiet=True)
    by_tier = scored.table.groupby("tier")["uplift_off5"].mean()
    assert by_tier.to_dict() == pytest.approx({"basic": 0, "gold": 0.4}, abs=0.07)
    assert scored.notes == ["Scored 600 rows, with uplift_off5, baseline_ordered."]
    assert not capsys.readouterr().out
    by_our_name = score_uplift(USERS.rename(columns={"Basket": "price"}), folder).table
    assert by_our_name["uplift_off5"].equals(scored.table["uplift_off5"])


FAULTS = {
    "price is blank or not a number in 100%": USERS.assign(Basket=np.nan),
    "price is blank or not a number": USERS.assign(Basket="cheap"),
    "price is about .* times": USERS.assign(Basket=USERS["Basket"] * 100),
    "price looks swapped with days": USERS.assign(Basket=USERS["days"], days=USERS["Basket"]),
    "tier is blank or new to the model": USERS.assign(tier="silver"),
    "has no column days": USERS.drop(columns="days"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_every_function_stops_on_a_fault_unless_told_to_go_on(model, message, tmp_path):
    calls = [
        (score_uplift, {"out": tmp_path / "scored.csv"}),
        (plan_coupons, {"coupon": {"off5": 5}, "budget": 99, "models": tmp_path / "models"}),
        (best_users, {"count": 9, "out": tmp_path / "best.csv"}),
        (design_campaign, {"count": 20, "out": tmp_path / "campaign"}),
    ]
    for function, keywords in calls:
        with pytest.raises(InvalidInput, match=message):
            function(FAULTS[message], model, **keywords)
    assert not list(tmp_path.iterdir())
    for function, keywords in calls:
        result = function(FAULTS[message], model, skip_checks=True, **keywords)
        assert pd.Series(result.notes).str.contains(message).any()


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    "command",
    [
        "uplift score --out out.csv",
        "coupons plan --coupon off5=5 --budget 99 --out out.csv",
        "coupons best --count 9 --out out.csv",
        "campaign design --count 20 --out out",
    ],
)
def test_commands_stop_unless_skip_checks(command, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    USERS.assign(Basket=USERS["Basket"] * 100).to_csv("users.csv", index=False)
    arguments = *command.split(), "users.csv", "--model", folder
    assert "another unit" in shunlu(*arguments).error
    ran = shunlu(*arguments, "--skip-checks")
    assert not ran.error
    assert "another unit" in ran.out


def test_the_check_samples_every_chunk(model, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_IN_A_CHUNK", 4 * 150)
    monkeypatch.setattr("shunlu.incentives.uplift.scoring.SAMPLE_ROWS", 100)
    row = np.arange(600)
    first_chunk_blank = USERS.assign(Basket=USERS["Basket"].mask(row < 150))
    assert len(score_uplift(first_chunk_blank, model).table) == 600
    # Every eighth row is kept, and 19 of those 75 are in the first chunk.
    with pytest.raises(InvalidInput, match="in 75% of the rows"):
        score_uplift(USERS.assign(Basket=USERS["Basket"].mask(row >= 150)), model)


@pytest.mark.parametrize("wrong", [{"seed": -1}, {"compare_rows": 10}, {"observational": TRIAL}])
def test_bad_settings_are_refused(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong)).replace("_", "-")):
        train_uplift(TRIAL, **ROLES, **RENAMED, **wrong)
