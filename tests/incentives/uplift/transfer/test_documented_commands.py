"""The manual's commands, from a simulated market to a plan."""

import csv
import json
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from shunlu.incentives.uplift.transfer import LEARNERS
from tests.cli.run import shunlu

PAGE = (Path(__file__).parents[4] / "docs" / "transfer.md").read_text("utf-8")
SCRIPT = PAGE.split("```sh\n")[1].split("```")[0].replace("\\\n", "")
SMALLER = SCRIPT.replace("--queries-a-day 2000", "--queries-a-day 150 --randomised 300")
COMMANDS = [shlex.split(line)[1:] for line in SMALLER.splitlines()]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    pytest.importorskip("torch")
    with chdir(home := tmp_path_factory.mktemp("transfer")):
        for command in COMMANDS:
            assert not shunlu(*command).error
    return home


def test_scores_never_fall_with_the_subsidy(home):
    rows = csv.DictReader((home / "scored.csv").read_text().splitlines())
    uplifts = np.array([[float(row[f"uplift_{level}"]) for level in range(1, 6)] for row in rows])
    assert uplifts.shape == (300, 5)
    assert np.diff(uplifts, prepend=0).min() >= 0
    assert uplifts.max() > 0


def test_the_model_has_both_tree_models_and_the_report_names_the_bias(home):
    parameters = json.loads((home / "elasticity" / "manifest.json").read_text())["parameters"]
    assert (parameters["learner"], parameters["settings"]["trees"]) == ("transfer", [35, 51])
    assert "seems to add -0." in (home / "elasticity" / "report.html").read_text("utf-8")


def test_a_plan_is_published(home):
    assert len(list((home / "models").glob("*/1/manifest.json"))) == 1


def test_transfer_asks_for_a_log(home):
    train = [word for word in COMMANDS[3] if word not in ("--observational", "log.csv")]
    with chdir(home):
        assert "Give --observational FILE" in shunlu(*train).error


def test_the_help_and_the_manual_list_every_learner():
    help = shunlu("uplift", "train", "--help").out
    assert [name for name in LEARNERS if name not in help or f"`{name}`" not in PAGE] == []
