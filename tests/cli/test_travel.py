import csv
import json
import random
import re

import pytest

from shunlu.events.folder import LogFolder
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import Experiments
from shunlu.models.folder import open_model
from shunlu.store.sqlite import SqliteStore
from shunlu.travel.model import load_model
from tests.cli.run import shunlu
from tests.travel.world import DAY, NOW, SAMPLES, sample_model


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr("shunlu.learning.deep.find_spec", lambda _: None)


def written(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def evaluated(tmp_path, rows, *flags):
    log = written(tmp_path / "log.csv", "user_id,item_id,time", rows)
    ran = shunlu("travel", "evaluate", log, "--out", tmp_path / "out", *flags)
    assert not ran.error
    return ran.out, json.loads((tmp_path / "out/report.json").read_text())


@pytest.mark.usefixtures("without_torch")
def test_evaluate_finds_a_weekly_round_that_counting_cannot(tmp_path):
    # Each user goes round 14 places a week, so the ten most visited hold about 10 in 14.
    rows = [
        (f"u{user}", f"p{(7 * user + step % 14) % 60}", NOW + step * DAY / 2 + user)
        for user in range(12)
        for step in range(14 * 6)
    ]
    out, report = evaluated(tmp_path, rows)
    assert report["recall_at_10"] > 0.97
    assert report["overall"]["own most visited"]["value"] < 0.75
    assert (report["first_visits"], report["first_visit_recall_at_10"]) == (0, None)
    assert "there are no towers" in out
    assert "With no impressions" in out
    assert "The log lacks: impressions, clicks," in out
    assert "own most visited" in (tmp_path / "out/report.html").read_text()


@pytest.mark.usefixtures("without_torch")
def test_evaluate_cannot_predict_noise_even_where_many_share_one_time(tmp_path):
    # Each day all go to one place, drawn from 200. Any leak from that moment would give it away.
    dice = random.Random(0)
    places = [dice.randrange(200) for _ in range(250)]
    rows = [(f"u{u}", f"p{p}", NOW + day * DAY) for day, p in enumerate(places) for u in range(3)]
    items = written(tmp_path / "items.csv", "item_id", [(f"p{p}",) for p in range(200)])
    _, report = evaluated(tmp_path, rows, "--items", items)
    assert report["predicted"] == 150
    assert max(each["value"] for each in report["overall"].values()) < 0.25
    assert report["first_visit_recall_at_10"] < 0.3


def test_catalogue_gives_a_new_item_the_vector_of_its_attributes(tmp_path):
    old = sample_model().recall
    like = old.catalogue.items[0]
    rows = [(id, *like.topics) for id in (like.id, "new", "twin")] + [("odd", "x", "y", "z")]
    items = written(tmp_path / "items.csv", "id,Category,city,activity", rows)
    ran = shunlu(
        "travel", "catalogue", items, "--model", SAMPLES / "model", "--out", tmp_path / "m"
    )
    assert f"4 items: 3 are new, and {len(old.catalogue) - 1} have gone." in ran.out
    new = load_model(open_model(tmp_path / "m", "travel")).recall
    vectors = {id: new.towers.index.vectors[row] for id, row in new.catalogue.rows.items()}
    words = [
        f"category={like.category}",
        f"destination={like.destination}",
        f"activity={like.activity}",
    ]
    expected = sum(old.towers.word_vectors[1 + old.towers.vocabulary.words.index(w)] for w in words)
    assert vectors["new"] == pytest.approx(expected, abs=1e-6)
    assert expected.any()
    assert not vectors["odd"].any()
    assert new.prior[:, new.catalogue.rows[like.id]].tolist() == old.prior[:, 0].tolist()


def test_compare_gives_the_lift_of_an_arm(tmp_path):
    store = SqliteStore(tmp_path / "state")
    experiments = Experiments(store, NOW)
    design = Experiment(name="trial", scene="travel", arms=(Arm("old"), Arm("new")))
    experiments.start(design, lambda _: None, NOW)
    experiments.copy_to(LogFolder(tmp_path / "logs"))
    store.close()
    # In each arm users click 1 or 2 times in turn, and in the new one twice as often.
    rows = []
    for arm, factor in (("old", 1), ("new", 2)):
        users = [f"u{n}" for n in range(200) if design.arm_of(f"u{n}").name == arm][:40]
        for n, user in enumerate(users):
            rows += [(user, "a", NOW + 1 + k, "click") for k in range(factor * (1 + n % 2))]
    log = written(tmp_path / "log.csv", "user_id,item_id,time,action", rows)
    ran = shunlu("travel", "compare", log, "--experiment", "trial", "--logs", tmp_path / "logs")
    report = shunlu("experiment", "report", "trial", "--logs", tmp_path / "logs")
    assert "shunlu travel compare" in report.error
    assert re.search(r"clicks a user +new +40 +3.000 +\+100.0% \(\+7", ran.out)


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("", "Give --out DIR or --models DIR"),
        ("--out m --promote", "--promote needs --models"),
        ("--out m --step pay=buy", "must start with one of click, micro, deciding, buy"),
        ("--out m --step buy=view", "view is none of click"),
        ("--out m --action pay=4", "must start with one of view"),
        ("--out m --timezone Mars", "is not a time zone"),
        ("--out m --ranker network", "needs torch"),
        ("--out m --holidays log.csv", "has no column date"),
        ("--out m", "lists to learn to rank from"),
    ],
)
@pytest.mark.usefixtures("without_torch")
def test_train_says_what_is_wrong(tmp_path, monkeypatch, flags, why):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "log.csv", "user_id,item_id,time", [("u", n, NOW + n) for n in range(9)])
    assert why in shunlu("travel", "train", "log.csv", *flags.split()).error
