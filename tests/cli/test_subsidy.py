import json
import shlex
from pathlib import Path

import msgspec
import pytest
from onnx import parser

from shunlu.features.schema import Schema
from shunlu.incentives.subsidy.dictionary import Dictionary
from shunlu.incentives.uplift_model import KIND, UpliftModelConfig
from shunlu.models.folder import saving_model
from shunlu.models.repository import Artifact, Manifest, Repository
from tests.cli.run import shunlu
from tests.incentives.known_model import rows_of, write
from tests.incentives.subsidy.four_hour_campaign import HOME, WORK
from tests.test_docs import examples

HEADER = "time,origin_lat,origin_lng,destination_lat,destination_lng,price,subsidy,ordered"
THERE, BACK = "30.25,120.15,30.27,120.17", "30.27,120.17,30.25,120.15"
PLAN = "plan past.csv --model model --models models --start 2024-01-03 --days 3 --slot-minutes 1440"
_GRAPH = """<ir_version: 10, opset_import: ["" : 21]>
known (float[N, 1] features) => (float[N] baseline, float[N, 2] uplift) {
    axes = Constant <value_ints = [1]> ()
    x = Squeeze(features, axes)
    baseline = Sub(x, x)
    factors = Constant <value_floats = [0.02, 0.01]> ()
    uplift = Mul(features, factors)
}"""


def save_model(folder, arms=("5", "2"), feature="price", is_money=False, cautions=()):
    """No one orders unprompted. 2 off gives a probability of price / 100, and 5 off twice that."""
    layout = UpliftModelConfig(
        control="0",
        arms=arms,
        outcome="ordered",
        is_money=is_money,
        knows_redemption=False,
        schema=Schema((feature,), {}),
        cautions=cautions,
    )
    manifest = Manifest(kind=KIND, features=[feature], parameters=msgspec.to_builtins(layout))
    with saving_model(
        Path(folder), Artifact(manifest, parser.parse_model(_GRAPH).SerializeToString())
    ):
        pass


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    """Each day, 1,000 ask to go there for 40, and 1,000 to go back for 10."""
    monkeypatch.chdir(tmp_path)
    rides = f"{THERE},40", f"{BACK},10"
    rows = [f"2024-01-0{day} 08:00,{ride},,no" for day in (1, 2) for ride in rides]
    write(tmp_path / "past.csv", HEADER, *rows * 1000)
    save_model("model")


def subsidy(command):
    return shunlu("subsidy", *shlex.split(command))


def amounts(number, day):
    table = Dictionary.of(Repository(Path("models")).load("subsidy", number)).table(day)
    return table.subsidy(HOME, WORK).amount, table.subsidy(WORK, HOME).amount


def test_a_campaign_is_planned_and_then_corrected():
    ran = subsidy(f"{PLAN} --budget 99999 --promote")
    # A day brings 800 orders of 40 and 200 of 10, each with 5 off.
    assert "spend 15,000 of 99,999, which is 14.71% of revenue 102,000" in ran.out
    assert "The rest would add no revenue" in ran.out
    assert amounts(1, day=2) == (5, 5)

    rows = [f"2024-01-03 23:59,{THERE},40,5,{int(n < 500)}" for n in range(2000)]
    write(Path("so_far.csv"), HEADER, *rows, f"2024-01-03 23:59,{THERE},40,-5,1")
    replan = "replan so_far.csv --models models --at '2024-01-04 00:01'"
    ran = subsidy(replan)
    assert "2,000 queries of the campaign, and a spend of 2,500.00" in ran.out
    assert "row 2002" in ran.out.replace("2,002", "2002")
    # Half of the 5,000 that was due, drawn to 1 by 100 queries: (1,000 + 100) / (2,000 + 100).
    assert "demand ×1.00, spend per query ×0.52" in ran.out
    assert "The budget can no longer be met" in subsidy(f"{replan} --spent 100000 --promote").out
    assert [amounts(3, day) for day in range(3)] == [(5, 5), (5, 5), (0, 0)]
    assert "no slot after 2024-01-05 00:00" in subsidy(f"{replan} --at 2024-01-05").error


def test_a_plan_repeats_the_cautions_of_its_model():
    save_model("model", cautions=("It was not randomised.",))
    assert "Caution: It was not randomised." in subsidy(f"{PLAN} --budget 100").out


def test_a_later_campaign_does_not_cut_the_promoted_one_short():
    subsidy(f"{PLAN} --budget 99999 --start 2090-01-01 --promote")
    ran = subsidy(f"{PLAN} --budget 99999 --start 2090-01-04 --promote")
    assert "subsidy/1 has slots to serve" in ran.out
    assert Repository(Path("models")).state("subsidy").promoted == (1,)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{PLAN} --budget -5", "--budget: -5 is negative"),
        (f"{PLAN} --budget nan", "--budget: nan is not from 0"),
        (f"{PLAN} --rate 5", "--rate: 5 cannot be met"),
        (f"{PLAN} --rate -0.1", "--rate: -0.1 cannot be met"),
        (f"{PLAN} --rate 0.2", "20.00% cannot be met: with every class at its best level"),
        (PLAN, "Give --budget or --rate"),
        (f"{PLAN} --rate 0.1 --budget 1", "not both"),
        (f"{PLAN} --budget 1 --slot-minutes 7", "7 does not divide a day"),
        (f"{PLAN} --budget 1 --days 93", "--days: must be from 1 to 92"),
        (f"{PLAN} --budget 1 --reserve 0.5", "--reserve: must be from 1"),
        (f"{PLAN} --budget 1 --start soon", "--start: 'soon'"),
        (f"{PLAN} --budget 1 --start 2023-01-01", "no query is from before 2023-01-01"),
        ("replan past.csv --models models", "no promoted subsidies"),
        ("backtest --out out --budget -1", "--budget: -1 is negative"),
        ("backtest --out out --model model", "has the levels 0, 2, 5, and the simulated market"),
        ("backtest past.csv --out out", "need --model"),
        ("backtest past.csv --out out --model model", "cover 2 whole days"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, message):
    assert message in subsidy(command).error
    assert not Path("models").exists()
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"arms": ("small", "2")}, "has the arm 'small'"),
        ({"is_money": True}, "must predict an order"),
        ({"feature": "rain"}, "no column rain"),
        ({"feature": "origin_pois"}, "Give --pois FILE"),
    ],
)
def test_a_model_that_cannot_plan_is_named(fault, message):
    save_model("other", **fault)
    assert message in subsidy(f"{PLAN} --budget 1 --model other").error


def test_features_keep_every_row_in_order():
    rows = [f"2024-01-03T00:30Z,{THERE},40,,", "2024-01-03T01:00Z,91,0,0,0,40,,"]
    write(Path("new.csv"), HEADER, *rows, f"2024-01-03T02:00Z,{BACK},10,,")
    assert not subsidy("features new.csv --history past.csv --out out.csv").error
    found = [(row["hour"], row["origin_daily_queries"]) for row in rows_of(Path("out.csv"))]
    # Hangzhou is 8 hours ahead.
    assert [tuple(float(cell) for cell in row if cell) for row in found] == [
        (8.5, 1000),
        (),
        (10, 1000),
    ]


def test_the_pages_commands_run():
    write(Path("so_far.csv"), HEADER)
    smaller = {
        "simulate": "--queries-a-day 100 --randomised 600",
        "backtest": "--queries-a-day 200 --slot-minutes 720 --days 2",
    }
    for language, code, _ in examples("docs/subsidies.md"):
        for command in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            words = shlex.split(command)[1:]
            assert not shunlu(*words, *smaller.get(words[1], "").split()).error, command
    assert Repository(Path("models")).state("subsidy").promoted == (1, 2)
    simulated, mine = (
        json.loads(Path(f, "report.json").read_text()) for f in ("simulated", "mine")
    )
    assert (simulated["simulated"], mine["simulated"], mine["rate"]) == (True, False, 0.03)
    policies = simulated["policies"]
    assert list(policies) == ["none", "flat", "open_loop", "mpc", "hindsight", "oracle"]
    assert 0 < policies["mpc"]["spend"] <= simulated["budget"]
    assert policies["oracle"]["added_revenue"] >= policies["hindsight"]["added_revenue"] > 0
    page = Path("simulated/report.html").read_text(encoding="utf-8")
    assert "Subsidy backtest (simulated)" in page
    assert f"replanning (mpc) added {policies['mpc']['added_revenue']:,.0f} of revenue" in page
    assert page.count("<figure") == 3
