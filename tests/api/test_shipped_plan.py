"""A plan's holdout, its exclusions, and the report that measures it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import InvalidInput
from tests.cli.run import shunlu
from tests.incentives.known_model import save_model

USERS = pd.DataFrame({"user_id": [f"u{n}" for n in range(3000)], "x": np.linspace(0.01, 0.6, 3000)})
DATES = {"starts": "2090-03-01", "ends": "2090-03-04"}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = save_model(tmp_path / "model")

    def planned(users=USERS, **keywords):
        settings = {"coupon": {"small": 2}, "budget": 1e6, **DATES} | keywords
        return api.plan_coupons(users, model, **settings)

    return planned


def ids(result):
    return set(result.table["user_id"])


def test_a_tenth_is_held_out_by_default_and_again_in_a_new_plan_of_that_campaign(plan):
    first = ids(plan(campaign="spring"))
    assert len(first) == pytest.approx(2700, abs=50)
    assert ids(plan(USERS[::-1], campaign="spring")) == first != ids(plan(campaign="summer"))
    assert len(ids(plan(holdout=0))) == 3000
    assert len(ids(plan(USERS[:999]))) == 999


def test_unnamed_campaigns_of_different_days_hold_out_different_users(plan):
    everyone = set(USERS["user_id"])
    first, again, other = (
        everyone - ids(plan(starts=starts))
        for starts in ("2090-03-01 08:00", "2090-03-01 09:00", "2090-03-02 08:00")
    )
    assert first == again
    # Two independent tenths of 3,000 share 30, with a standard deviation of 5.4.
    assert len(first & other) == pytest.approx(30, abs=20)


def test_users_who_opted_out_or_are_cooling_off_get_nothing(plan):
    opt_out = pd.DataFrame({"user_id": ["u1"]})
    contacted = pd.DataFrame({"user_id": ["u2", "u3"], "sent_at": ["2090-02-20", "2090-01-01"]})
    given = ids(plan(USERS[:5], opt_out=opt_out, contacted=contacted, design="all/first"))
    assert given == {"u0", "u3", "u4"}
    assert ids(plan(USERS[:5], design="all/second")) == {"u1", "u2"}
    with pytest.raises(InvalidInput, match="No user remains"):
        plan(USERS[:5], design="all/third")
    with pytest.raises(InvalidInput, match=r"--design: .* never overwritten"):
        plan(design="all/first")


def test_trying_two_budgets_excludes_nobody(plan):
    assert ids(plan(out="a.csv")) == ids(plan(out="b.csv")) == ids(plan(out="a.csv"))
    assert ids(plan(design="real")) == ids(plan())


@pytest.mark.parametrize("again", [{"holdout": 0}, {"design": "all/first"}])
def test_the_record_beside_a_file_is_never_that_of_an_earlier_plan(plan, again):
    plan(out="plan.csv")
    given = ids(plan(out="plan.csv", budget=50, **again))
    assert set(pd.read_csv("plan.csv.campaign/send.csv")["user_id"]) == given


@pytest.mark.parametrize(("keyword", "name"), [("out", "plan.csv"), ("report", "plan.html")])
def test_a_file_that_the_design_would_replace_is_refused(plan, keyword, name):
    with pytest.raises(InvalidInput, match=f"--{keyword}: .* is inside --design"):
        plan(design="week", **{keyword: f"week/{name}"})


def test_an_audience_whose_order_values_are_all_blank_is_refused(plan):
    with pytest.raises(InvalidInput, match="order_value"):
        plan(USERS.assign(order_value=np.nan), objective="gmv")


@pytest.mark.parametrize("record", ["plan.csv.campaign", "models/coupons/1"])
def test_the_report_measures_the_plan_that_was_shipped(plan, record):
    shipped = plan(budget=1000, holdout=0.3, out="plan.csv", models="models")
    sent = shipped.table["user_id"]
    # Every second user with a coupon orders, and another orders after the campaign's end.
    orders = pd.DataFrame({"user_id": sent[::2], "order_time": "2090-03-03 12:00", "discount": 2})
    late = pd.DataFrame({"user_id": sent[1:2], "order_time": "2090-03-05 12:00"})
    report = api.report_campaign(record, orders=pd.concat([orders, late]), order_margin=5)
    found = report.figures["model"]
    assert (found["sent"], found["held"]) == (len(sent), shipped.figures["users_held_out"])
    assert found["added_conversions"]["value"] == pytest.approx(len(orders))
    assert found["incremental_roi"]["value"] == pytest.approx(5 / 2)
    assert "more users order. It worked" in report.report
    assert "The plan was forecast to add about" in report.report
    assert report.table["ordered"].sum() == len(orders)


def test_a_plan_has_no_roi_if_the_orders_do_not_say_what_its_coupons_cost(plan):
    orders = plan(design="week").table[["user_id"]].assign(order_time="2090-03-03 23:00")
    report = api.report_campaign("week", orders=orders, order_margin=1, send_cost=0.05)
    # Each order brings 1 and its coupon costs 2, but the sends alone would give an ROI of 20.
    assert report.figures["model"]["incremental_roi"] is None
    assert "ROI is unknown" in "".join(report.notes)


def test_a_plan_without_a_holdout_is_reported_without_an_empty_plot(plan):
    orders = plan(holdout=0, design="week").table.assign(order_time="2090-03-02 12:00")
    page = api.report_campaign("week", orders=orders).report
    assert "too small a holdout" in page
    assert "<svg" not in page


def test_a_published_table_cannot_be_measured(plan):
    api.publish_coupons(plan().table, models="models")
    with pytest.raises(InvalidInput, match="has no holdout"):
        api.report_campaign("models/coupons/1", orders=USERS)


def test_a_released_model_plans_and_says_that_its_gain_is_uncorrected(tmp_path):
    model = Path(__file__).parents[1] / "incentives/uplift/format_1"
    parameters = json.loads((model / "manifest.json").read_text())["parameters"]
    users = pd.DataFrame(dict.fromkeys(parameters["schema"]["names"], np.linspace(0, 1, 400)))
    users.to_csv(tmp_path / "users.csv", index=False)
    flags = f"--coupon {parameters['arms'][0]}=2 --budget 100 --out {tmp_path}/plan.csv"
    page = tmp_path / "plan.html"
    ran = shunlu(
        "coupons",
        "plan",
        tmp_path / "users.csv",
        "--model",
        model,
        *flags.split(),
        "--report",
        page,
    )
    assert "The gain is uncorrected" in ran.out
    figures = json.loads(page.with_suffix(".json").read_text())
    assert (figures["gain_low"], figures["gain_high"]) == (None, None)
    assert figures["gain"] == pytest.approx(pd.read_csv(tmp_path / "plan.csv")["gain"].sum())
    assert 50 < figures["expected_spend"] < 100
