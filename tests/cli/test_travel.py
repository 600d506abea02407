import csv
import json
import random
import re
import shutil

import numpy as np
import pytest

from shunlu.api.travel import compare_travel
from shunlu.events.folder import LogFolder
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import Experiments
from shunlu.models.folder import open_model
from shunlu.models.repository import Repository
from shunlu.store.sqlite import SqliteStore
from shunlu.travel.model import load_model
from tests.cli.run import shunlu
from tests.travel.fixtures import DAY, NOW, SAMPLES, sample_model


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr("shunlu.learning.deep.find_spec", lambda _: None)


def written(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def weekly_rounds(weeks):
    """Each of 12 users visits the same 14 places in order, every week."""
    return [
        (f"u{user}", f"p{(7 * user + step) % 60}", NOW + (14 * week + step) * DAY / 2 + user)
        for user in range(12)
        for week in weeks
        for step in range(14)
    ]


def promote(tmp_path, rows, *flags, header="user_id,item_id,time"):
    """Returns the run, and the versions that have been promoted."""
    log, models = written(tmp_path / "log.csv", header, rows), tmp_path / "models"
    ran = shunlu("travel", "train", log, "--models", models, "--promote", *flags)
    return ran, Repository(models).state("travel").promoted


def evaluated(tmp_path, rows, *flags, header="user_id,item_id,time"):
    log = written(tmp_path / "log.csv", header, rows)
    ran = shunlu("travel", "evaluate", log, "--out", tmp_path / "out", *flags)
    assert not ran.error
    return ran.out, json.loads((tmp_path / "out/report.json").read_text())


@pytest.mark.usefixtures("without_torch")
def test_evaluate_finds_a_weekly_round_that_counting_cannot(tmp_path):
    # Each user goes round 14 places a week, so the ten most visited hold about 10 in 14.
    out, report = evaluated(tmp_path, weekly_rounds(range(6)))
    assert report["recall_at_10"] > 0.97
    assert report["overall"]["own most visited"]["value"] < 0.75
    assert (report["first_visits"], report["first_visit_recall_at_10"]) == (0, None)
    assert "there are no towers" in out
    assert "With no impressions" in out
    assert "The log lacks: impressions, clicks," in out
    assert '0.594 for "own most visited". It clearly beats "own' in out  # 120 of 202 test visits.
    page = (tmp_path / "out/report.html").read_text()
    assert re.search(r'class="verdict">[^<]*clearly beats [^<]*own most visited', page)


@pytest.mark.usefixtures("without_torch")
def test_evaluate_cannot_predict_noise_even_where_many_share_one_time(tmp_path):
    # Each day all go to one place, drawn from 200. Any leak from that moment would give it away.
    rng = random.Random(0)
    places = [rng.randrange(200) for _ in range(250)]
    rows = [(f"u{u}", f"p{p}", NOW + day * DAY) for day, p in enumerate(places) for u in range(3)]
    items = written(tmp_path / "items.csv", "item_id", [(f"p{p}",) for p in range(200)])
    _, report = evaluated(tmp_path, rows, "--items", items)
    assert report["predicted"] == 150
    assert max(each["value"] for each in report["overall"].values()) < 0.25
    assert report["first_visit_recall_at_10"] < 0.3


@pytest.mark.usefixtures("without_torch")
def test_evaluate_cannot_predict_a_click_from_the_page_that_it_was_on(tmp_path):
    # Each page is 5 items drawn from 200, and one gets a click. Ten guesses hit 5% of the time.
    rng, rows = random.Random(0), []
    for visit in range(750):
        user, time_s, page = f"u{visit % 50}", NOW + visit * DAY / 5, rng.sample(range(200), 5)
        rows += [(user, f"p{item}", time_s, "view") for item in page]
        rows.append((user, f"p{page[0]}", time_s + 60, "click"))
    _, report = evaluated(tmp_path, rows, header="user,item,time,action")
    assert report["predicted"] > 140
    assert report["recall_at_10"] < 0.15


def test_a_model_with_a_funnel_lists_what_users_go_on_to_choose(tmp_path):
    pytest.importorskip("torch")
    shunlu("travel", "simulate", "--users", 150, "--items", 240, "--out", tmp_path)
    tables = tmp_path / "actions.csv", "--items", tmp_path / "items.csv"
    ran = shunlu("travel", "evaluate", *tables, "--out", tmp_path / "out")
    assert "over the funnel" in ran.out
    # A user clicks only in the city just searched for, which overall popularity cannot know.
    first = json.loads((tmp_path / "out/report.json").read_text())["on_first_visits"]
    assert first["served pipeline"]["low"] > first["most popular"]["high"]


@pytest.mark.usefixtures("without_torch")
def test_a_sound_model_is_promoted_twice_on_one_log_and_again_on_a_longer_one(tmp_path):
    first, promoted = promote(tmp_path, weekly_rounds(range(6)))
    assert (first.error, promoted) == ("", (1,))
    assert "Training a second time" in first.out
    assert 'for the baseline "own most visited". The difference is +0.' in first.out
    period_s = Repository(tmp_path / "models").manifest("travel", 1).data["training_period_s"]
    assert period_s == [NOW, NOW + 83 * DAY / 2 + 11]

    again, promoted = promote(tmp_path, weekly_rounds(range(6)))
    assert (again.error, promoted) == ("", (1, 2))
    assert "not compared with travel/1, which may have trained on" in again.out

    # Of the test's 10 days, travel/2 has not seen the 7 whole days of the last week, for 12 users.
    longer, promoted = promote(tmp_path, weekly_rounds(range(7)))
    assert (longer.error, promoted) == ("", (1, 2, 3))
    assert re.search(r"on 84 test user-days: .* for travel/2\.", longer.out)


@pytest.mark.parametrize("kinds", [["buy"], ["view", "click", "buy"]])
@pytest.mark.usefixtures("without_torch")
def test_a_loser_to_the_baseline_is_saved_but_not_promoted(tmp_path, kinds):
    # Regulars buy the same goods every week, but the filter hides what they bought in 8 days.
    rows = [(*row, kind) for row in weekly_rounds(range(6)) for kind in kinds]
    rows += [(f"guest{n}", f"p{n % 60}", NOW + n * DAY / 4, "buy") for n in range(160)]
    (config := tmp_path / "shunlu.toml").write_text("[travel]\nundated_booking_days = 8\n")
    ran, promoted = promote(tmp_path, rows, "--config", config, header="user,item,time,action")
    assert (promoted, Repository(tmp_path / "models").numbers("travel")) == ((), [1])
    assert re.search(
        r': 0\.0\d\d, against 0\.5\d\d for the baseline "own most visited".*clearly worse',
        ran.error,
    )


@pytest.mark.usefixtures("without_torch")
def test_a_loser_to_the_promoted_version_is_saved_but_not_promoted(tmp_path):
    assert promote(tmp_path, weekly_rounds(range(6)))[1] == (1,)
    # In the second log, users visit their places at random until the last fifth. So its model can
    # learn which places they like, as the baseline does, but not the order.
    rng = random.Random(0)
    noise = [
        (user, f"p{(7 * int(user[1:]) + rng.randrange(14)) % 60}", time_s)
        for user, _, time_s in weekly_rounds(range(6, 22))
    ]
    ran, promoted = promote(tmp_path, noise + weekly_rounds(range(22, 26)))
    assert (promoted, Repository(tmp_path / "models").numbers("travel")) == ((1,), [1, 2])
    assert re.search(r"against 0\.\d+ for travel/1\..*clearly worse", ran.error)
    assert "for the baseline" in ran.out


@pytest.mark.usefixtures("without_torch")
def test_items_that_have_since_closed_do_not_count_against_a_model(tmp_path):
    items = [(f"p{n}", n % 2) for n in range(60)]
    listed = written(tmp_path / "items.csv", "item_id,available", items)
    ran, promoted = promote(tmp_path, weekly_rounds(range(6)), "--items", listed)
    assert (ran.error, promoted) == ("", (1,))


@pytest.mark.usefixtures("without_torch")
def test_a_log_too_short_to_test_is_promoted(tmp_path):
    ran, promoted = promote(tmp_path, weekly_rounds(range(1)))
    assert (ran.error, promoted) == ("", (1,))
    assert "too short to test" in ran.out


@pytest.mark.usefixtures("without_torch")
def test_only_promotion_trains_twice_and_a_new_catalogue_has_no_gate(tmp_path):
    log = written(tmp_path / "log.csv", "user_id,item_id,time", weekly_rounds(range(2)))
    models = tmp_path / "models"
    assert "second time" not in shunlu("travel", "train", log, "--models", models).out
    items = written(tmp_path / "items.csv", "item_id", [("new",)])
    flags = "--model", models / "travel/1", "--models", models, "--promote"
    assert "Wrote and promoted travel/2" in shunlu("travel", "catalogue", items, *flags).out
    period_s = Repository(models).manifest("travel", 2).data["training_period_s"]
    assert period_s == [NOW, NOW + 27 * DAY / 2 + 11]


def test_catalogue_names_a_model_that_lacks_an_array(tmp_path):
    model = shutil.copytree(SAMPLES / "model", tmp_path / "model")
    np.savez(model / "arrays.npz", popularity=np.zeros(1))
    items = written(tmp_path / "items.csv", "item_id", [("new",)])
    ran = shunlu("travel", "catalogue", items, "--model", model, "--out", tmp_path / "out")
    assert f"{model} has missing or wrong arrays: 'items'" in ran.error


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
    tokens = [
        f"category={like.category}",
        f"destination={like.destination}",
        f"activity={like.activity}",
    ]
    expected = sum(
        old.towers.token_vectors[1 + old.towers.vocabulary.tokens.index(w)] for w in tokens
    )
    assert vectors["new"] == pytest.approx(expected, abs=1e-6)
    assert expected.any()
    assert not vectors["odd"].any()
    assert new.prior[:, new.catalogue.rows[like.id]].tolist() == old.prior[:, 0].tolist()


# A count over its arm's mean has a variance of 1/9 * 40/39, so the log of the lift has a standard
# error of 0.0755. With 78 degrees of freedom, t is 1.991 at 95% and 2.285 at 97.5%. So the interval
# starts at 2 * exp(-0.0755 * t) - 1.
@pytest.mark.parametrize(("arms", "low"), [("old new", "70.7"), ("old new other", "66.7")])
def test_compare_gives_the_lift_of_an_arm_corrected_for_their_number(tmp_path, arms, low):
    store = SqliteStore(tmp_path / "state")
    experiments = Experiments(store, NOW)
    design = Experiment(name="trial", scene="travel", arms=tuple(map(Arm, arms.split())))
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
    # The pooled variance of the log lift is (0.25 + 1) / 2.25² / 39, and t is 1.991 or 2.286.
    assert re.search(rf"clicks per user +new +40 +3.000 +\+100.0% \(\+{low}%", ran.out)
    lifts = compare_travel(log, experiment="trial", logs=tmp_path / "logs").table
    clicks = lifts.query("metric == 'clicks per user' and arm == 'new'").iloc[0]
    assert (clicks["users"], clicks["mean"], clicks["lift"]) == (40, 3, pytest.approx(1))
    assert re.fullmatch(low, f"{100 * clicks['lift_low']:.1f}")


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("", "Give --out DIR, --models DIR, or both"),
        ("--out m --promote", "--promote needs --models"),
        ("--out m --step pay=buy", "pay is none of click, micro, deciding, buy"),
        ("--out m --step buy=view", "view is none of click"),
        ("--out m --action pay=4", "pay is none of view"),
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
