"""Coupons and campaigns. In the known model, the arm small adds x, and large adds 1.5 x."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from shunlu.api.campaigns import design_campaign, report_campaign, segment_users
from shunlu.api.coupons import allocate_coupons, best_users, plan_coupons, publish_coupons
from shunlu.errors import InvalidInput
from shunlu.models.repository import Repository
from tests.incentives.known_model import save_model

USERS = pd.DataFrame({"user_id": ["007", "8", "9"], "x": pd.array([0.5, 0.25, -0.5], "Float64")})
MANY = pd.DataFrame({"user_id": range(400), "x": np.linspace(0.01, 0.6, 400)})


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model")


def test_a_plan_is_a_table_with_a_report(model, tmp_path):
    # A coupon of 2 costs 2 x, so the two who gain cost 1 and 0.5.
    limits = {"coupon": {"small": 2}, "budget": 1.2, "expected_spend": True}
    plan = plan_coupons(USERS, model, **limits)
    assert plan.table.to_dict("records") == [
        {"user_id": "007", "coupon": "small", "gain": 0.5, "cost": 1.0, "redemption": 0.5}
    ]
    assert "Gain against budget" in plan.report
    assert "<iframe" in plan._repr_html_()
    assert not any("Wrote" in line for line in plan.notes)
    USERS.to_csv(tmp_path / "users.csv", index=False)
    of_file = plan_coupons(tmp_path / "users.csv", model, **limits)
    assert of_file.table.equals(plan.table)


def test_a_plan_is_published_between_datetimes(model, tmp_path):
    plan = plan_coupons(USERS, model, coupon={"small": 2}, budget=9)
    period = {"starts": date(2090, 1, 2), "ends": datetime(2090, 1, 3, tzinfo=UTC)}
    publish_coupons(plan.table, models=tmp_path / "models", timezone="Asia/Shanghai", **period)
    stored = Repository(tmp_path / "models").load("coupons", 1).manifest.parameters
    # Midnight in Shanghai is eight hours before midnight in UTC.
    assert stored["ends_s"] - stored["starts_s"] == 32 * 3600


def test_allocating_keeps_a_citys_budget_and_the_users_own_columns():
    offers = pd.DataFrame(
        {
            "user_id": [1, 2, 3],
            "coupon": pd.Categorical(["a", "a", "a"]),
            "gain": [3.0, 2.0, 1.0],
            "cost": [1, 1, 1],
            "city": ["Lima", "Lima", "Oslo"],
        }
    )
    budgets = pd.DataFrame({"city": ["Lima", "Oslo"], "budget": [1, np.nan]})
    chosen = allocate_coupons(offers, budget=3, city_budgets=budgets).table
    assert chosen["user_id"].tolist() == [1, 3]


def test_the_best_users_leave_out_those_who_opted_out(model):
    best = best_users(USERS, model, count=2, opt_out=pd.DataFrame({"user_id": ["007"]})).table
    assert best[["user_id", "arm", "uplift"]].to_numpy().tolist() == [["8", "large", 0.375]]


@pytest.mark.parametrize(
    ("wrong", "flag"),
    [
        ({"coupon": {}}, "--coupon"),
        ({"coupon": ["small=2"]}, "--coupon"),
        ({"coupon": {"small": -1}}, "--coupon"),
        ({"coupon": {"small": 1, "SMALL": 2}}, "--coupon"),
        ({"stock": {"small": float("nan")}}, "--stock"),
        ({"objective": "profit"}, "--objective"),
        ({"report": "plan.txt"}, "--report"),
        ({"promote": True}, "--models"),
    ],
)
def test_bad_settings_of_a_plan_are_refused(model, wrong, flag):
    with pytest.raises(InvalidInput, match=flag):
        plan_coupons(USERS, model, **{"coupon": {"small": 2}, "budget": 1} | wrong)


@pytest.mark.parametrize("wrong", [{"count": 0}, {"mode": "daily"}, {"holdout": 0}, {"seed": -1}])
def test_bad_settings_of_a_design_are_refused(model, wrong, tmp_path):
    with pytest.raises(InvalidInput, match=f"--{next(iter(wrong))}"):
        design_campaign(MANY, model, **{"count": 9, "out": tmp_path / "c"} | wrong)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_campaign_in_which_just_those_who_were_sent_to_order(model, tmp_path, zone):
    folder = tmp_path / "campaigns" / "first"
    sends = design_campaign(MANY, model, count=60, out=folder, send_time="2026-03-01", seed=0).table
    assert len(sends) == 60 + 6
    assert sends.equals(pd.read_csv(folder / "send.csv", dtype=str))
    orders = sends.assign(order_time=pd.Timestamp("2026-03-07 12:00", tz=zone))
    report = report_campaign(folder, orders=orders, send_cost=0.1)
    assert report.figures["model"]["sent_conversion"] == 1
    assert report.figures["model"]["held_conversion"] == 0
    assert (report.table["ordered"] == (report.table["arm"] != "none")).all()
    assert not (folder / "report.html").exists()


def test_segments():
    times = pd.to_datetime(["2026-01-01", "2026-05-25"])
    orders = pd.DataFrame({"user_id": ["a", "b"], "order_time": times})
    segments = segment_users(orders, as_of=pd.Timestamp("2026-06-01")).table
    assert dict(segments.to_numpy()) == {"a": "lapsed", "b": "new"}
