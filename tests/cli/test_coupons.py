import re
import shlex
from pathlib import Path

import duckdb
import numpy as np
import pytest

from shunlu.simulator.customers import draw_customers, run_trial
from shunlu.tables import write_table
from tests.cli.run import shunlu
from tests.incentives.known_model import rows_of, save_model, write
from tests.test_docs import examples

HEADER = "user_id,coupon,gain,cost,city,order_value"
OPTIONS = (
    "007,small,3,1,Hangzhou,1",
    "9223372036854775809,small,2,1,Ningbo,10",
    "007,large,5,3,Hangzhou,1",
    "7,small,1,1,HANGZHOU,1",
    "7,large,-1,0,Hangzhou,1",
)
BOND, BIG = "007", "9223372036854775809"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "options.csv", HEADER, *OPTIONS)
    write(tmp_path / "cities.csv", "City;Budget", "hangzhou;2", "Ningbo;")


def allocate(flags, options="options.csv"):
    return shunlu("coupons", "allocate", options, "--out", "plan.csv", *flags.split())


def chosen(tmp_path):
    return [(row["user_id"], row["coupon"]) for row in rows_of(tmp_path / "plan.csv")]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        # 5 + 2 beats the three small ones, 3 + 2 + 1.
        ("--budget 4", [(BIG, "small"), (BOND, "large")]),
        ("--budget 0", []),
        # Money is left, but a coupon that puts someone off is never given.
        ("--budget 99 --stock SMALL=0", [(BOND, "large")]),
        (
            "--budget 99 --city-budgets cities.csv",
            [(BOND, "small"), (BIG, "small"), ("7", "small")],
        ),
        # 2 orders of 10 beat 3 of 1.
        ("--budget 1 --objective gmv", [(BIG, "small")]),
        # (3 + 20) / 2 is the best that spends 2, and no larger plan reaches 9.
        ("--budget 9 --objective roi --least-spend 2", [(BOND, "small"), (BIG, "small")]),
        ("--budget 9 --roi-floor 9", [(BOND, "small"), (BIG, "small")]),
    ],
)
def test_the_plan_is_the_best_within_its_limits(tmp_path, flags, expected):
    assert not allocate(flags).error
    assert chosen(tmp_path) == expected


def test_bad_rows_are_named_and_the_rest_are_planned(tmp_path):
    bad = ["a,x,9,inf", "b,x,9,-1", "c,x,9,1", "c,x,8,1", "d,x,1,1", "d,x,1,1", ",x,9,1", "e,x,9,"]
    write(tmp_path / "bad.csv", "user_id,coupon,gain,cost", *bad)
    duckdb.sql("COPY (FROM read_csv('bad.csv', types = {cost: 'DOUBLE'})) TO 'bad.parquet'")
    for name in ("bad.csv", "bad.parquet"):
        out = allocate("--budget 9", name).out
        assert chosen(tmp_path) == [("d", "x")]
        assert "Set aside 7 of 8 rows" in out
        for reason in (
            "1 BAD_VALUE",
            "1 NEGATIVE_VALUE",
            "2 CONFLICTING",
            "1 DUPLICATE",
            "2 MISSING",
        ):
            assert reason in out


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--budget -1", "--budget: -1 is not an amount"),
        ("--budget nan", "--budget: nan is not an amount"),
        ("--budget 5 --least-spend 6", "--least-spend: must not exceed --budget"),
        ("--budget 9 --least-spend 6", "No plan keeps to the least spend."),
        ("--budget 9 --least-spend 4 --stock large=0", "the least spend"),
        ("--budget 9 --least-spend 3 --roi-floor 9", "the least spend and the floor on ROI"),
        ("--budget 2.5 --least-spend 2.5", "the least spend together. The limits leave almost no"),
        ("--budget 9 --objective roi", "needs --least-spend"),
        ("--budget 9 --stock huge=1", "'huge' is not one of the coupons: small, large"),
        ("--budget 9 --stock small", "not NAME=AMOUNT"),
    ],
)
def test_what_cannot_be_planned_is_named(tmp_path, flags, complaint):
    assert complaint in allocate(flags).error
    assert not (tmp_path / "plan.csv").exists()


@pytest.mark.parametrize(
    ("budget", "verdict"),
    [
        (0, "No coupon with a positive gain fits the limits."),
        # Both are chosen for an expected 5 each, and a quarter of the time both redeem 10.
        (10, "a gain of 3 for a spend of 10.00. The actual spend may reach 20.00"),
        (20, "a gain of 3 for a spend of 10.00. The gain is a forecast"),
    ],
)
def test_the_verdict_follows_the_figures(tmp_path, budget, verdict):
    header = "user_id,coupon,gain,face_value,redemption"
    write(tmp_path / "options.csv", header, "a,x,1,10,0.5", "b,x,2,10,0.5")
    assert verdict in allocate(f"--budget {budget} --report plan.html").out
    assert verdict in re.findall('class="verdict">(.*)', (tmp_path / "plan.html").read_text())[0]


def test_the_page_sets_each_citys_spend_beside_its_budget(tmp_path):
    allocate("--budget 99 --city-budgets cities.csv --report plan.html")
    cells = re.findall("<td[^>]*>(.*?)</td>", (tmp_path / "plan.html").read_text())
    assert " ".join(cells[-10:]) == "Hangzhou 2 4 2.00 2.00 Ningbo 1 2 1.00 none"


@pytest.mark.parametrize(("objective", "users"), [("orders", ["new", "old"]), ("gmv", ["old"])])
def test_a_user_with_no_order_value_is_left_out_only_for_money(tmp_path, objective, users):
    write(tmp_path / "options.csv", HEADER, "new,small,1,1,Ningbo,", "old,small,1,1,Ningbo,5")
    allocate(f"--budget 9 --objective {objective}")
    assert [user for user, _ in chosen(tmp_path)] == users


def test_a_misspelt_city_does_not_lift_its_budget(tmp_path):
    write(tmp_path / "cities.csv", "city,budget", "Hangzou,2", "Ningbo,2")
    assert "'Hangzhou' has no row" in allocate("--budget 9 --city-budgets cities.csv").error


@pytest.mark.parametrize(
    ("users", "line"),
    [
        # Of the binomial (4, 0.5), none and all each have a probability of 1/16, more than 2.5%.
        (4, "Actual spend: 0.00 to 40.00"),
        # 10 × (5,000 ± 1.959964 × 50)
        (10_000, "Actual spend: 49,020.02 to 50,979.98"),
    ],
)
def test_the_actual_spend_has_a_range(tmp_path, users, line):
    rows = (f"{user},<b>,1,10,0.5" for user in range(users))
    write(tmp_path / "options.csv", "user_id,coupon,gain,face_value,redemption", *rows)
    assert line in allocate("--budget 1e6 --report plan.html").out
    page = (tmp_path / "plan.html").read_text()
    assert [line in page, "<svg" in page, "<b>" in page] == [True, True, False]


@pytest.fixture
def _users(tmp_path):
    save_model(tmp_path / "model")
    write(
        tmp_path / "users.csv",
        "Customer ID,X",
        "a,0.125",
        "007,0.5",
        "b,-0.25",
        "007,0.25",
        "c,0.25",
    )


@pytest.mark.usefixtures("_users")
def test_a_plan_costs_each_coupon_by_its_redemption_rate(tmp_path):
    flags = "--model model --coupon small=4 --coupon Large=8 --budget 3.2 --out plan.csv"
    ran = shunlu("coupons", "plan", "users.csv", *flags.split(), "--expected-spend")
    assert "1 DUPLICATE_USER" in ran.out
    assert "counts as redeemed whenever the outcome 'ordered' occurs" in ran.out
    # A small coupon gains x for 4 x, and a large one 1.5 x for 12 x.
    plan = [(row["user_id"], row["coupon"], row["cost"]) for row in rows_of(tmp_path / "plan.csv")]
    assert plan == [("007", "small", "2.0"), ("c", "small", "1.0")]


@pytest.mark.usefixtures("_users")
@pytest.mark.parametrize(("count", "ids"), [(2, ["007", "c"]), (9, ["007", "c", "a"])])
def test_the_best_k_leaves_out_negative_uplifts(tmp_path, count, ids):
    shunlu("coupons", "best", "users.csv", "--model", "model", "--count", count, "--out", "k.csv")
    rows = sorted(rows_of(tmp_path / "k.csv"), key=lambda row: row["rank"])
    assert [row["Customer ID"] for row in rows] == ids
    assert (rows[0]["arm"], rows[0]["uplift"]) == ("large", "0.75")


@pytest.mark.usefixtures("_users")
def test_the_best_k_leaves_out_those_who_opted_out(tmp_path):
    write(tmp_path / "out.csv", "user_id", "7", "c")  # A spreadsheet has dropped the zeros.
    flags = "users.csv --model model --count 1 --opt-out out.csv --out k.csv"
    assert "out.csv has '7' for '007'" in shunlu("coupons", "best", *flags.split()).out
    assert [row["Customer ID"] for row in rows_of(tmp_path / "k.csv")] == ["a"]


@pytest.mark.parametrize("users", [200, 10_000])
def test_the_actual_spend_allows_for_the_trials_error(tmp_path, users):
    save_model(tmp_path / "model", redemption_errors=(0.1, 0.5))
    write(tmp_path / "users.csv", "user_id,x", *(f"{user},0.5" for user in range(users)))
    flags = "users.csv --model model --coupon small=2 --budget 1e6 --holdout 0 --out plan.csv"
    out = shunlu("coupons", "plan", *flags.split()).out
    low, high = map(float, re.findall(r"Spend +\S* \((\S*) to (\S*)\)", out.replace(",", ""))[0])
    # Each spends 0 or 2, with a variance of 1. All together are off by a tenth for the trial's
    # error, and by a twentieth for selection.
    margin = 1.96 * (users + (0.1 * users) ** 2 + (0.05 * users) ** 2) ** 0.5
    assert (users - low, high - users) == pytest.approx((margin, margin), rel=0.1)


def test_the_pages_commands_run_and_print_what_it_shows():
    random = np.random.default_rng(0)
    write_table(Path("trial.csv"), run_trial(draw_customers(4_000, random), random))
    users = draw_customers(4_000, random).columns
    write_table(Path("users.csv"), users)
    write_table(Path("opt_out.csv"), {"user_id": users["user_id"][:10]})
    orders = {"user_id": users["user_id"][::3], "order_time": ["2027-03-07"] * 1334}
    write_table(Path("orders.csv"), orders)
    for language, code, shown in examples("docs/coupons.md"):
        if language == "csv":
            Path("options.csv").write_text(code)
        for command in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            ran = shunlu(*shlex.split(command)[1:])
            assert (ran.error, ran.out if shown else "") == ("", shown)
    assert "The plan made" in Path("measured/report.html").read_text()
    assert Path("campaigns/week-9/training.csv").exists()
