import csv
import json
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from shunlu.incentives.uplift.balance import measure_balance, suspects
from shunlu.incentives.uplift.learners import LEARNERS
from shunlu.incentives.uplift.reading import TrialColumns, read_data
from tests.cli.run import shunlu
from tests.incentives.uplift.simulated_trials import (
    campaign,
    no_effect,
    records,
    single_validation_fold,
    uplift,
    write,
)
from tests.real_data import real_data

PAGE = (Path(__file__).parents[2] / "docs" / "uplift.md").read_text("utf-8")
USERS = campaign(300, seed=1)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """After the manual's commands, with three of the learners."""
    home = tmp_path_factory.mktemp("uplift")
    marked_up = [
        row | {"coupon": row["coupon"].replace("big", "<b>$5$")} for row in records(campaign(6_500))
    ]
    write(home / "campaign.csv", marked_up)
    write(home / "users.csv", records(USERS))
    commands = PAGE.split("```sh\n")[1].split("```")[0].replace("\\\n", "").splitlines()
    train, score = (shlex.split(command)[1:] for command in commands)
    with chdir(home), single_validation_fold():
        assert not shunlu(*train, "--learner", "response,t", "--learner", "tree").error
        assert not shunlu(*score).error
    return home


def test_scores_are_added_to_every_row(home):
    rows = rows_of(home / "scored.csv")
    assert [row["user_id"] for row in rows] == [f"{row:05}" for row in range(300)]
    assert list(rows[0])[8:] == [
        "uplift_<b>$5$",
        "uplift_small",
        "baseline_ordered",
        "redemption_<b>$5$",
        "redemption_small",
    ]
    scores = np.array([[float(row["uplift_small"]), float(row["uplift_<b>$5$"])] for row in rows])
    assert np.abs(scores - uplift(USERS.features)).mean() < 0.1


def test_the_report_has_its_parts_and_keeps_text_as_text(home):
    page = (home / "uplift" / "report.html").read_text("utf-8")
    for part in ("Q(k) = Yt − Yc·Nt/Nc", "AUUC", "decile", "Persuadables", "in the later period"):
        assert part in page
    assert "Arm &#x27;&lt;b&gt;$5$&#x27; against control" in page
    assert "<b>" not in page
    assert '<p class="verdict">The saved model, ' in page
    figures = json.loads((home / "uplift" / "report.json").read_text())
    assert list(figures["learners"]) == list(figures["later"]) == ["response", "t", "tree"]
    assert figures["average_uplift"]["small"]["value"] == pytest.approx(0.2, abs=0.04)


def test_odd_users_are_scored_or_left_blank(home, tmp_path):
    (tmp_path / "odd.csv").write_text(
        "id,Loyalty,stinginess,city\n007,,0.9,Lima\n9007199254740993123,0.5,0.9,oslo,extra\n"
    )
    flags = ["score", tmp_path / "odd.csv", "--model", home / "uplift", "--out", tmp_path / "o.csv"]
    assert "no column thrift, which the model needs" in shunlu("uplift", *flags).error
    ran = shunlu("uplift", *flags, "--column", "thrift=stinginess")
    assert "new to the model, such as 'Lima'" in ran.out
    assert "1 EXTRA_FIELDS" in ran.out
    first, second = rows_of(tmp_path / "o.csv")
    assert (first["id"], second["id"]) == ("007", "9007199254740993123")
    assert float(first["uplift_small"]) == pytest.approx(0.4, abs=0.15)
    assert second["uplift_small"] == ""


def test_choosing_users_repeats_what_training_doubted(tmp_path):
    rows = records(campaign(5_000, effect=no_effect))
    write(tmp_path / "a.csv", [row | {"opened": int(row["used"] == "yes")} for row in rows])
    train = "--treatment coupon --control none --outcome ordered --features thrift,opened"
    with chdir(tmp_path), single_validation_fold():
        ran = shunlu("uplift", "train", "a.csv", *train.split(), "--learner", "tree", "--out", "m")
        assert "Warning: opened looks like a consequence of the treatment" in ran.out
        ran = shunlu("coupons", "best", "a.csv", "--model", "m", "--count", 9, "--out", "k.csv")
    assert "Caution: The model's feature opened looks like a consequence" in ran.out


def test_the_help_and_the_manual_list_every_learner():
    help = shunlu("uplift", "train", "--help").out
    assert [name for name in LEARNERS if name not in help or f"`{name}`" not in PAGE] == []


def test_on_hillstrom_a_visit_is_named_as_a_consequence():
    features = ["recency", "history", "channel", "visit"]
    roles = TrialColumns(
        treatment="segment", control="No E-Mail", outcome="spend", features=features
    )
    trial = read_data(real_data("uplift/hillstrom.csv.gz"), roles).whole
    assert list(suspects(measure_balance(trial))) == ["visit"]
