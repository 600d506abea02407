import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests.cli.run import shunlu
from tests.incentives.known_model import rows_of, save_model, write

FORMAT_1 = Path(__file__).parents[1] / "incentives/campaign_format_1"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    """User 0000 has a negative uplift, and uplift rises with the user's number."""
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / "model")
    write(tmp_path / "users.csv", "user_id,x", *(f"{n:04},{(n - 1) / 4000}" for n in range(2000)))


def design(out, flags="", day="2027-03-01"):
    usual = f"users.csv --model model --count 100 --seed 1 --send-time {day} --out {out}"
    return shunlu("campaign", "design", *usual.split(), *flags.split())


def groups(folder):
    found = {}
    for row in rows_of(Path(folder, "groups.csv")):
        found.setdefault(row["group"], []).append(row["user_id"])
    return found


def members(folder):
    return {id for ids in groups(folder).values() for id in ids}


def test_a_trial_sends_to_half_at_random_and_half_by_the_model():
    design("one")
    found = groups("one")
    sizes = {"A1": 50, "A2": 50, "B1": 50, "B2": 50, "slice_sent": 10, "slice_held": 10}
    assert {group: len(ids) for group, ids in found.items()} == sizes
    assert len(members("one")) == 220
    sent = {row["user_id"]: row["arm"] for row in rows_of(Path("one/send.csv"))}
    assert set(sent) == {*found["A1"], *found["B1"], *found["slice_sent"]}
    # The best 50 of a quarter are about the best 200 of all.
    assert min(found["B1"] + found["B2"]) > "1700"
    assert 800 < np.mean(np.array(found["A1"] + found["A2"], int)) < 1200
    assert {sent[id] for id in found["B1"]} == {"large"}
    assert {sent[id] for id in found["A1"]} == {"small", "large"}


def test_weekly_sends_to_the_best_and_holds_a_few_of_them_out():
    design("one", "--mode weekly --arm small")
    found = groups("one")
    rest = sorted({f"{n:04}" for n in range(2000)} - {*found["slice_sent"], *found["slice_held"]})
    assert (sorted(found["B1"] + found["B2"]), len(found["B2"])) == (rest[-110:], 10)
    assert found["B2"] not in (rest[-10:], rest[-110:-100])
    assert {row["arm"] for row in rows_of(Path("one/send.csv"))} == {"small"}


@pytest.mark.parametrize("mode", ["trial", "weekly"])
def test_no_one_is_in_a_campaign_who_opted_out_or_is_cooling_off(tmp_path, mode):
    write(tmp_path / "out.csv", "User ID", *(f"{n:04}" for n in range(1950, 2000)))
    contacts = ["1949,2027-02-20", "1948,soon", "1947,2027-01-01"]
    write(tmp_path / "sms.csv", "user_id,sent_at", *contacts)
    flags = f"--mode {mode} --opt-out out.csv --contacted sms.csv"
    assert "Left out 2 users who are cooling off" in design("one", flags).out
    assert max(members("one")) <= "1947"
    design("two", flags, day="2027-03-14")
    assert not members("one") & members("two")
    design("three", flags, day="2027-03-15")
    assert members("one") & members("three")


def test_an_opt_out_that_is_a_users_exact_id_leaves_out_no_other(tmp_path):
    write(
        tmp_path / "users.csv", "user_id,x", *(f"{z}{n},0.1" for n in range(200) for z in ("", 0))
    )
    write(tmp_path / "out.csv", "user_id", "7", "8.0")
    out = design("one", "--opt-out out.csv").out
    assert "of an audience of 397" in out  # Less 7, 8 and 08, but not 07.


def test_a_history_that_does_not_fit_the_users_is_named(tmp_path):
    write(tmp_path / "orders.csv", "user_id,order_time", "1,2027-02-01")
    assert "Are the ids written alike?" in design("one", "--orders orders.csv --segments new").error
    ran = shunlu("campaign", "segments", "orders.csv", "--as-of", "2027-03-01", "--out", "s.csv")
    assert "The last order in orders.csv is 28 days old" in ran.out


def test_segments_come_from_the_orders_before_the_day(tmp_path):
    orders = ["0001,2027-02-20", "0002,2026-01-01", "0002,2027-02-20", "0003,2027-01-01"]
    orders += ["0004,2026-10-01", "0004,2027-03-02"]
    write(tmp_path / "orders.csv", "user_id,order_time", *orders)
    shunlu("campaign", "segments", "orders.csv", "--as-of", "2027-03-01", "--out", "s.csv")
    assert [r["segment"] for r in rows_of(Path("s.csv"))] == ["new", "active", "at_risk", "lapsed"]
    write(
        tmp_path / "orders.csv", "user_id,order_time", *(f"{n:04},2026-01-01" for n in range(500))
    )
    design("one", "--orders orders.csv --segments Lapsed,at-risk")
    assert max(members("one")) < "0500"


@pytest.mark.parametrize(
    ("out", "flags", "complaint"),
    [
        ("model", "", "never overwritten"),
        ("one", "--count 1000", "needs an audience of 2,200"),
        ("one", "--arm huge", "not one of the model's arms: small, large"),
        ("one", "--segments lapsed", "go together"),
        ("one", "--send-time 03/04/2027", "not a clear time"),
    ],
)
def test_a_design_that_cannot_be_is_refused(out, flags, complaint):
    assert complaint in design(out, flags).error


def test_the_report_counts_what_was_added_within_the_window(tmp_path):
    shutil.copytree(FORMAT_1, "one")
    found = groups("one")
    buyers = {"B1": 30, "B2": 10, "A1": 12, "A2": 12, "slice_sent": 3}
    orders = [
        f"{id},{id},2027-03-02 09:00,10,{2 * (group == 'B1')}"
        for group, count in buyers.items()
        for id in found[group][:count]
    ]
    outside = [
        f"{id},{id}{day},{day},10,0" for id in found["B2"] for day in ("2027-02-28", "2027-03-08")
    ]
    write(
        tmp_path / "o.csv",
        "user_id,order_id,order_time,margin,discount",
        *orders,
        *outside,
        orders[0],
    )
    ran = shunlu("campaign", "report", "one", "--orders", "o.csv", "--send-cost", 0.4)
    figures = json.loads(Path("one/report.json").read_text())

    # 30 of 50 against 10 of 50: 20 orders of 10, for 50 sends of 0.4 and 30 discounts of 2.
    model = figures["model"]
    assert (model["added_margin"]["value"], model["cost"]) == pytest.approx((200, 80))
    assert model["incremental_roi"]["value"] == pytest.approx(2.5)
    margin = stats.norm.ppf(0.975) * np.sqrt((0.6 * 0.4 + 0.2 * 0.8) / 50)
    wald = {"value": 0.4, "low": 0.4 - margin, "high": 0.4 + margin}
    assert model["incremental_conversion"] == pytest.approx(wald, abs=0.02)
    # At random, 15 of 60 against 12 of 60.
    assert figures["conversion_over_random"]["value"] == pytest.approx(0.35)
    assert "The model beats random targeting: +35.00 (" in ran.out
    assert "Keep targeting with the model" in Path("one/report.html").read_text()
    assert "provisional" not in ran.out
    training = Counter(
        (r["arm"] != "none", r["ordered"]) for r in rows_of(Path("one/training.csv"))
    )
    assert training == {(True, "1"): 3, (True, "0"): 7, (False, "0"): 10}
    # Sends of 20 make the cost 1,060, for the same 200.
    ran = shunlu("campaign", "report", "one", "--orders", "o.csv", "--send-cost", 20)
    assert "The model's group cost more than it added" in ran.out


def test_the_window_starts_when_it_was_really_sent(tmp_path):
    found = groups(FORMAT_1)
    orders = [f"{id},2027-03-05" for id in found["B1"][:20]] + [f"{found['B1'][20]},2027-03-11"]
    write(tmp_path / "o.csv", "user_id,order_time", *orders)
    flags = ["campaign", "report", FORMAT_1, "--orders", "o.csv", "--send-cost", 1, "--out", "out"]
    for time, buyers in (("2027-03-05", 21), ("2027-03-05T10:00", 1)):
        ran = shunlu(*flags, "--send-time", time)
        figures = json.loads(Path("out/report.json").read_text())
        assert figures["model"]["sent_conversion"] == buyers / 50
        assert ("dates but no times" in ran.out) == (buyers == 1)


def test_a_report_says_what_it_lacks(tmp_path):
    write(tmp_path / "o.csv", "user_id,order_time", f"{groups(FORMAT_1)['B1'][0]},2027-03-02")
    flags = ["campaign", "report", FORMAT_1, "--orders", "o.csv", "--send-cost", 1, "--out", "out"]
    out = shunlu(*flags).out
    assert all(
        words in out for words in ("provisional", "not differ significantly", "--order-margin")
    )
    write(tmp_path / "o.csv", "user_id,order_time", "7,2027-03-02")
    assert "Are the ids written alike?" in shunlu(*flags).error
