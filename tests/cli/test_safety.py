import csv
import json
import shlex
from contextlib import chdir

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.cli.run import shunlu
from tests.real_data import real_data
from tests.safety.samples import MODELS
from tests.test_docs import example


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The folder in which the page's commands have run, and what each printed."""
    home, printed = tmp_path_factory.mktemp("safety"), []
    with chdir(home):
        for line in example("docs/safety.md", "sh")[0].splitlines():
            ran = shunlu(*shlex.split(line)[1:])
            assert not ran.error
            printed.append(ran.out)
    return home, printed


def test_training_finds_the_signal_and_leaves_rare_risks_to_the_rules(manual):
    home, printed = manual
    assert report_in(home / "risk")["metrics"]["cancellation"]["auc"]["low"] > 0.5
    assert "The rules keep incident: it happened" in printed[1]
    assert "<svg" in (home / "risk/report.html").read_text(encoding="utf-8")
    assert "chat_driver_others is above 0" in printed[3]


def test_responsibility_beats_always_blaming_the_driver(manual):
    home, _ = manual
    drivers = [row["responsible"] == "driver" for row in rows_of(home / "made-up/disputes.csv")]
    assert report_in(home / "blame")["metrics"]["model"]["right"]["value"] > np.mean(drivers) + 0.2


def test_scoring_keeps_every_row_and_predicts_cancellations(manual):
    home, _ = manual
    scored = rows_of(home / "scored.csv")
    assert [row["trip_id"] for row in scored] == [f"trip-{i}" for i in range(1, 3001)]
    happened, probabilities = (
        [float(r[n]) for r in scored] for n in ("cancellation", "cancellation_chance")
    )
    assert roc_auc_score(happened, probabilities) > 0.65


def test_tickets_alone_train_once_they_are_said_to_be_complete(tmp_path):
    bookings, tickets = tmp_path / "b.csv", tmp_path / "t.csv"
    bookings.write_text("trip_id,refund\n" + "".join(f"{i},{i % 5 // 4}\n" for i in range(400)))
    tickets.write_text("ride,category\n" + "".join(f"{i},complaint\n" for i in range(4, 400, 5)))
    ran = shunlu(
        "safety", "labels", "--tickets", tickets, "--column", "trip_id=ride", "--out", tickets
    )
    assert ran.out.endswith("; 80 from tickets.\n")
    train = "safety", "train", "risk", bookings, "--labels", tickets, "--out", tmp_path / "m"
    assert "add --complete" in shunlu(*train).error
    assert "almost perfectly (AUC 1.000), mostly from refund" in shunlu(*train, "--complete").out
    assert report_in(tmp_path / "m")["data"] == {
        "labels": {"complaint": {"ticket": 80, "table": 320}}
    }


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "Give --out DIR"),
        ("--out m --promote", "needs --models"),
        ("--out m", "as in --column cancellation=NAME"),
        ("--out m --column cancellation=gone", "it happened 1 times"),
        ("--out m --column cancellation=gone --features colour", "own columns: seats."),
        ("--out m --column canceled=gone", "canceled is none of ours"),
    ],
)
def test_mistakes_are_named(tmp_path, flags, said):
    with chdir(tmp_path):
        (tmp_path / "b.csv").write_text("gone,seats\n1,1\n0,2\n0,1\n0,1\n")
        assert said in shunlu("safety", "train", "risk", "b.csv", *flags.split()).error


def test_rules_read_a_version_in_a_repository():
    assert (
        "\nrider_responsible:\n"
        in shunlu("safety", "rules", "--model", MODELS / "responsibility/1").out
    )


def test_real_bookings_train_with_their_own_columns(tmp_path):
    file, rename = real_data("yourcabs/bookings.csv.gz"), "cancellation=Car_Cancellation"
    ran = shunlu(
        "safety", "train", "risk", file, "--column", rename, "--out", tmp_path, "--test-share", 0.7
    )
    assert "Times are in Asia/Kolkata" in ran.out
    assert "Left out row#" in ran.out
    assert "AssessRisk needs the attributes vehicle_model_id, package_id," in ran.out
