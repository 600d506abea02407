from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from shunlu.api.subsidies import (
    backtest_subsidies,
    plan_subsidies,
    replan_subsidies,
    report_subsidies,
    subsidy_features,
)
from shunlu.api.uplift import train_uplift
from shunlu.errors import InvalidInput, NotFound
from shunlu.geo import Place
from shunlu.incentives.subsidy.dictionary import Dictionary
from shunlu.models.repository import Repository
from shunlu.simulator import subsidy_market as market
from tests.cli.run import shunlu

PLAN = {"budget": 300, "start": "2024-01-16", "days": 1, "slot_minutes": 240, "quiet": True}


@pytest.fixture(scope="module")
def logs():
    drawn = market.draw_logs(0, pd.Timestamp("2024-01-01").date(), [500] * 15, 2500)
    frames = (pd.DataFrame(each.columns()) for each in (drawn.observational, drawn.randomised))
    return [
        rows.assign(time=rows["time"].dt.tz_localize("UTC"), rain=np.arange(len(rows)) % 7 / 2)
        for rows in frames
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("subsidies") / "model"


@pytest.fixture(scope="module")
def model(logs, folder):
    log, trial = (
        subsidy_features(rows, history=logs[0]).table.rename(columns={"rain": "mm"})
        for rows in logs
    )
    return train_uplift(
        trial,
        observational=log,
        treatment="subsidy",
        control=0,
        outcome="ordered",
        features=["price", "hour", "origin_order_rate", "rain"],
        columns={"rain": "mm"},
        out=folder,
    )


def test_a_transfer_model_knows_its_inputs(model, logs):
    manifest = model.artifact.manifest
    assert manifest.columns == {"rain": "mm"}
    assert manifest.inputs["price"].high == pytest.approx(pd.concat(logs)["price"].max())
    assert model.importance["importance"].sum() == pytest.approx(1, abs=0.001)


def test_a_plans_table_adds_up_to_its_report(model, logs, tmp_path):
    plan = plan_subsidies(logs[0].rename(columns={"rain": "mm"}), model, **PLAN)
    assert 0 < plan.table["forecast_spend"].sum() <= 300
    assert plan.table["forecast_spend"].sum() == pytest.approx(plan.figures["expected_spend"])
    assert plan.table["slot_start"].nunique() == 6
    assert plan.table["slot_start"].min() == pd.Timestamp("2024-01-16", tz=market.ZONE)
    assert (plan.table["origin_cell"] == "any").sum() == 6
    logs[0].to_csv(tmp_path / "queries.csv", index=False)
    assert plan_subsidies(tmp_path / "queries.csv", model, **PLAN).table.equals(plan.table)


def test_replanning_with_the_budget_spent_gives_nothing_more(model, logs, tmp_path):
    first = plan_subsidies(logs[0], model, models=tmp_path, promote=True, **PLAN).table
    again = replan_subsidies(logs[0], models=tmp_path, spent=300, at="2024-01-16 05:00").table
    is_ahead = first["slot_start"] >= pd.Timestamp("2024-01-16 08:00", tz=market.ZONE)
    assert first["subsidy"][is_ahead].any()
    assert not again["subsidy"][is_ahead].any()


def test_fares_in_another_unit_stop_a_plan_and_a_backtest(model, folder, logs, tmp_path):
    logs[0].assign(price=logs[0]["price"] * 100).to_csv(fen := tmp_path / "fen.csv", index=False)
    flags = fen, "--model", folder, "--budget", 300, "--days", 1, "--slot-minutes", 240
    plan = "subsidy", "plan", *flags, "--models", tmp_path / "models"
    backtest = "subsidy", "backtest", *flags, "--out", tmp_path / "backtest"
    for command in plan, backtest:
        assert "price is about 100 times" in shunlu(*command).error
    assert list(tmp_path.iterdir()) == [fen]
    for command in plan, backtest:
        ran = shunlu(*command, "--skip-checks")
        assert not ran.error
        assert "price is about 100 times" in ran.out


def test_an_absent_column_counts_as_missing_with_skip_checks(model, logs):
    queries = logs[0].drop(columns="rain")
    with pytest.raises(InvalidInput, match="no column rain"):
        plan_subsidies(queries, model, **PLAN)
    notes = plan_subsidies(queries, model, skip_checks=True, **PLAN).notes
    assert "queries has no column rain, so it counts as missing." in notes


def test_a_backtest_has_a_row_for_each_policy(model, logs):
    result = backtest_subsidies(logs[0], model, budget=300, days=1, slot_minutes=240)
    spends = result.table.set_index("policy")["spend"]
    assert (len(spends), spends["none"]) == (6, 0)
    assert spends["hindsight"] == pytest.approx(300, rel=0.05)
    assert "Spend over time" in result.report


@pytest.mark.parametrize("wrong", [{"resolution": 11}, {"period": 0}, {"bias": 3}, {"shock": 1}])
def test_bad_settings_are_refused(wrong):
    with pytest.raises(InvalidInput, match=f"--{next(iter(wrong))}"):
        backtest_subsidies(**wrong)


def test_a_control_group_survives_a_replan_and_measures_the_campaign(model, logs, tmp_path):
    settings = PLAN | {"budget": 2000, "slot_minutes": 60, "min_queries": 3, "holdout": 0.3}
    first = plan_subsidies(logs[0], model, models=tmp_path, promote=True, **settings).table
    again = replan_subsidies(logs[0], models=tmp_path, at="2024-01-16 05:00", promote=True).table
    assert first["control"].mean() == pytest.approx(0.3, abs=0.05)
    assert again["control"].equals(first["control"])
    assert not again["subsidy"][again["control"]].any()

    # The log is as a server would answer. A rider orders only with a subsidy.
    served = Dictionary.of(Repository(tmp_path).load("subsidy", 2))
    asked = market.draw_queries(np.random.default_rng(1), pd.Timestamp("2024-01-16").date(), [3000])
    slots = map(served.terms.slots.index, asked.time_s)
    found = (
        served.table(slot).subsidy(Place(*a), Place(*b))
        for slot, a, b in zip(slots, asked.origins, asked.destinations, strict=True)
    )
    subsidy = np.array([each.amount if each else 0 for each in found])
    log = pd.DataFrame(replace(asked, subsidy=subsidy, ordered=subsidy > 0).columns())
    log["time"] = log["time"].dt.tz_localize("UTC")
    report = report_subsidies(log, models=tmp_path, margin=0.5, out=tmp_path / "report")
    values, revenue = report.table.set_index("measure")["value"], asked.price @ (subsidy > 0)
    assert values["added_orders"] == pytest.approx((subsidy > 0).sum())
    assert values["added_revenue"] == pytest.approx(revenue)
    assert values["roi"] == pytest.approx(0.5 * revenue / subsidy.sum())
    assert "paid for itself" in (tmp_path / "report/report.html").read_text()
    assert (
        "control queries had a subsidy"
        in report_subsidies(log.assign(subsidy=1), models=tmp_path).report
    )

    plan_subsidies(logs[0], model, models=tmp_path, **settings | {"holdout": 0})
    with pytest.raises(InvalidInput, match="has no control group"):
        report_subsidies(log, models=tmp_path, version=3)
    with pytest.raises(NotFound, match="subsidy has no version 9; its newest is 3"):
        report_subsidies(log, models=tmp_path, version=9)
    with pytest.raises(InvalidInput, match="No query is from the campaign's dates"):
        report_subsidies(logs[0], models=tmp_path)
