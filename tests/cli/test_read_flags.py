"""The flags for reading files, on every command that has them."""

from pathlib import Path

import pytest
import typer.main

from shunlu.cli.main import app
from tests.cli.run import shunlu
from tests.cli.test_subsidy import save_model
from tests.towns import draw

TESTS = Path(__file__).parents[1]
UPLIFT = f"--model {TESTS}/incentives/uplift/format_1"
ARGUMENTS = {
    "match": "--roads roads --orders t.csv --trips t.csv --out o.csv",
    "assign": "--roads roads --orders t.csv --trips t.csv --out o.csv",
    "replay": "--roads roads --orders t.csv --trips t.csv --out o.csv",
    "load": "--roads roads --trips t.csv --out o",
    "simulate": "--roads roads --trips t.csv --out o",
    "roads route": "t.csv --roads roads --out o.csv",
    "roads calibrate": "t.csv --roads roads --out o",
    "roads traffic": "t.csv",
    "logs import": "t.csv --out o --timezone UTC",
    "profiles load": "t.csv --models m",
    "models import": f"{TESTS}/models/format_1/one_off/1/model.onnx --name one_off --out o",
    "rank compare": "t.csv",
    "uplift train": "t.csv --treatment a --control 0 --outcome b --features c --out o",
    "uplift score": f"t.csv {UPLIFT} --out o.csv",
    "coupons allocate": "t.csv --budget 1 --out o.csv",
    "coupons plan": f"t.csv {UPLIFT} --coupon small=1 --budget 1 --out o.csv",
    "coupons publish": "t.csv --models m",
    "coupons best": f"t.csv {UPLIFT} --count 1 --out o.csv",
    "campaign segments": "t.csv --out o.csv",
    "campaign design": f"t.csv {UPLIFT} --count 100 --out o",
    "campaign report": f"{TESTS}/incentives/campaign_format_1 --orders t.csv --send-cost 1",
    "subsidy features": "t.csv --out o.csv",
    "subsidy plan": "t.csv --model elasticity --models m --budget 1",
    "subsidy replan": f"t.csv --models {TESTS}/incentives/subsidy/format_1 --at 2024-01-01T08:00",
    "subsidy report": f"t.csv --models {TESTS}/incentives/subsidy/format_1 --out o",
    "subsidy backtest": "t.csv --model elasticity --out o.html",
    "safety scan": "t.csv --out o.csv",
    "safety score": f"t.csv --model {TESTS}/safety/format_1/models/risk/1 --out o.csv",
    "safety labels": "--tickets t.csv --out o.csv",
    "safety train risk": "t.csv --out o",
    "safety train responsibility": "t.csv --out o",
    "safety train deviation": "t.csv --labels t.csv --out o",
    "safety train chat": "t.csv --out o",
    "eta train": "t.csv --out o",
    "eta predict": f"t.csv --model {TESTS}/eta/format_1 --out o.csv",
    "travel train": "t.csv --out o",
    "travel evaluate": "t.csv --out o",
    "travel catalogue": f"t.csv --model {TESTS}/travel/format_1/model --out o",
    "travel compare": "t.csv --experiment e",
    "funnel train": "t.csv --features c --out o",
    "funnel score": f"t.csv --model {TESTS}/learning/funnel/format_1 --out o.csv",
}


def commands_with_column(command, words=()):
    for name, each in getattr(command, "commands", {}).items():
        yield from commands_with_column(each, (*words, name))
    if any(parameter.name == "column" for parameter in command.params):
        yield " ".join(words)


@pytest.mark.parametrize("command", list(commands_with_column(typer.main.get_command(app))))
def test_a_mistyped_column_is_refused(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("a,b,c\n0,1,2\n")
    if "roads" in ARGUMENTS[command]:
        town = draw("a--b", ways={"ab": {}}, metres_per_edge=1000)
        Path("roads").symlink_to(town.folder)
    if "elasticity" in ARGUMENTS[command]:
        save_model(Path("elasticity"))
    ran = shunlu(*command.split(), *ARGUMENTS[command].split(), "--column", "nosuch=a")
    # An imported model's features may take any name, so there it is theirs that is checked.
    said = "the model has no feature a" if command == "models import" else "nosuch is none of ours"
    assert said in ran.error


def test_a_command_names_the_encoding_once(tmp_path):
    (users := tmp_path / "users.csv").write_text("user_id,age\n张三,30\n", "utf-16")
    ran = shunlu("profiles", "load", users, "--models", tmp_path / "models")
    assert (ran.error, ran.out.count("It was read as utf-16")) == ("", 1)
