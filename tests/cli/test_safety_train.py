"""The promotion gate of each trainer, and the recalibration of the risk model."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from shunlu.models.folder import open_model
from shunlu.models.repository import Repository
from shunlu.safety.risk.assessment import assess
from shunlu.safety.risk.booking import Booking
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.settings import RiskSettings
from tests.cli.run import shunlu
from tests.safety.watch.rides import START_S, drive

WEEK_S = 7 * 86_400
TRAIN, TEST = slice(600), slice(600, None)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def train(kind, *arguments):
    return shunlu("safety", "train", kind, *arguments, "--models", "models", "--promote")


def promoted(kind):
    return Repository(Path("models")).state(kind).promoted


def check_refused(ran, kind, rival, promoted_before=()):
    assert f"for {rival}. The difference is" in ran.error
    assert "clearly worse" in ran.error
    assert promoted(kind) == promoted_before
    assert Repository(Path("models")).numbers(kind)[-1] == len(promoted_before) + 1


def bookings(week=0, test_shift=0.0, **more):
    """Of 800 bookings, the web's have log odds of -0.5 of a cancellation, and the app's -3."""
    random = np.random.default_rng(week)
    is_web = random.random(800) < 0.3
    log_odds = np.where(is_web, -0.5, -3)
    log_odds[TEST] += test_shift
    return {
        # Every booking is at noon on a Friday, give or take seconds, so the time says nothing.
        "booked_time": START_S + week * WEEK_S + np.arange(800) / 100,
        "cancellation": (random.random(800) < expit(log_odds)).astype(int),
        "channel": np.where(is_web, "web", "app"),
        "seats": random.integers(1, 4, 800),
        **more,
    }


def test_a_sound_risk_model_is_promoted_twice_and_one_without_its_signal_is_not():
    first, later = write("a.csv", **bookings()), write("b.csv", **bookings(week=1))
    assert "beats the rules for cancellation" in train("risk", first).out
    # The promoted version's intercept was fitted on these very test rows.
    assert "may have trained on 200 of the 200" in train("risk", first).out
    assert promoted("risk") == (1, 2)
    check_refused(train("risk", later, "--features", "seats"), "risk", "risk/2", (1, 2))


def test_a_promoted_risk_model_is_not_run_on_a_table_that_lacks_its_columns():
    later = bookings(week=1)
    del later["seats"]
    train("risk", write("a.csv", **bookings()))
    ran = train("risk", write("b.csv", **later))
    assert "not compared with risk/1: b.csv has no column seats" in ran.out
    assert promoted("risk") == (1, 2)


def test_a_risk_model_that_loses_to_the_rules_is_not_promoted():
    table = bookings()
    # Only in the test period does a rider's record, which the rules read, give the outcome away.
    records = 9 * table["cancellation"]
    records[TRAIN] = 0
    file = write("a.csv", **table, rider_trips=[10] * 800, rider_cancellations=records)
    ran = train("risk", file)
    assert "loses to the rules for cancellation. Keep the rules." in ran.out
    check_refused(ran, "risk", "the rules")


def test_a_risk_model_with_a_leak_is_not_promoted():
    table = bookings()
    ran = train("risk", write("a.csv", **table, refund=table["cancellation"]))
    assert "mostly from refund" in ran.error
    assert (promoted("risk"), Repository(Path("models")).numbers("risk")) == ((), [1])


def test_the_saved_risk_model_has_the_latest_level_and_the_report_is_out_of_sample():
    table = bookings(test_shift=2)
    ran = shunlu("safety", "train", "risk", write("a.csv", **table), "--out", "m")
    assert "has drifted" in ran.out
    figures = json.loads(Path("m/report.json").read_text())["metrics"]["cancellation"]
    # The true rate rises from 0.3 × 38% + 0.7 × 5% = 15% to 0.3 × 82% + 0.7 × 27% = 43%.
    assert figures["predicted"]["value"] == pytest.approx(0.15, abs=0.04)
    assert figures["happened"]["value"] == pytest.approx(table["cancellation"][TEST].mean())

    later = write("b.csv", **bookings(week=1))
    assert not shunlu("safety", "score", later, "--model", "m", "--out", "s.csv").error
    rows = csv.DictReader(Path("s.csv").read_text().splitlines())
    predicted = [float(row["cancellation_chance"]) for row in rows]
    assert np.mean(predicted) == pytest.approx(0.43, abs=0.07)

    # The saved level that is reported is what the saved files give on the test rows.
    assert not shunlu("safety", "score", "a.csv", "--model", "m", "--out", "t.csv").error
    rows = [*csv.DictReader(Path("t.csv").read_text().splitlines())][TEST]
    as_saved = np.mean([float(row["cancellation_chance"]) for row in rows])
    assert figures["predicted_as_saved"]["value"] == pytest.approx(as_saved, abs=1e-4)
    assert f"The saved model predicts {as_saved:.1%} there" in ran.out
    assert "as saved (in sample)" in Path("m/report.html").read_text()

    # The base rate has moved too, so the web is still the high risk and the app is not.
    model, settings = RiskModel(open_model(Path("m"), "risk")), RiskSettings(high_odds_ratio=1.1)
    asked = (Booking(attributes={"channel": each, "seats": "1"}) for each in ("web", "app"))
    assert [assess(x, model, settings).risks["cancellation"].is_high for x in asked] == [
        True,
        False,
    ]
    assert model.config.usual["cancellation"] > 0.4


def test_latest_bookings_without_their_outcomes_yet_are_named_and_block_promotion():
    table = bookings()
    table["cancellation"][TEST] = 0
    ran = train("risk", write("a.csv", **table))
    assert "has drifted: the test set has 0.0%" in ran.out
    assert "only lack their outcomes so far" in ran.out
    assert "cannot be compared with the rules for cancellation. Keep the rules" in ran.out
    assert "both with and without cancellation" in ran.error
    assert promoted("risk") == ()


def test_one_risk_that_cannot_be_tested_does_not_block_the_others():
    table = bookings()
    complaints = table["cancellation"].copy()
    complaints[TEST] = 0
    ran = train("risk", write("a.csv", **table, complaint=complaints))
    assert "for cancellation; it cannot be compared with the rules for complaint" in ran.out
    assert promoted("risk") == (1,)


def disputes(name, week=0, swapped=slice(0)):
    """Whoever cancels is responsible, but in the `swapped` rows. The rules know it of drivers."""
    parties = np.array(["driver", "rider"])
    by = np.random.default_rng(week).integers(2, size=800)
    responsible = by.copy()
    responsible[swapped] = 1 - by[swapped]
    times_s = START_S + week * WEEK_S + np.arange(800)
    columns = {"cancelled_by": parties[by], "responsible": parties[responsible]}
    return write(name, trip_id=range(800), end_time=times_s, pickup_time=times_s, **columns)


def test_a_sound_responsibility_model_is_promoted_twice_and_a_loser_to_it_is_not():
    for _ in range(2):
        assert "beats the rules" in train("responsibility", disputes("a.csv")).out
    assert promoted("responsibility") == (1, 2)
    # With half of its training verdicts swapped, this one sends every case to review.
    unsure = disputes("b.csv", week=1, swapped=slice(0, 600, 2))
    check_refused(train("responsibility", unsure), "responsibility", "responsibility/2", (1, 2))


def test_a_responsibility_model_that_loses_to_the_rules_is_not_promoted():
    ran = train("responsibility", disputes("a.csv", swapped=TRAIN))
    # It is always wrong, where the rules are right of drivers and abstain on riders.
    rider_share = Path("a.csv").read_text().split("\n", 601)[-1].count("rider,rider") / 200
    assert f"200 test cases: 1.000, against {0.2 * rider_share:.3f}" in ran.error
    check_refused(ran, "responsibility", "the rules")


def test_a_responsibility_model_with_no_labelled_test_case_is_not_promoted():
    header, *lines = Path(disputes("a.csv")).read_text().splitlines()
    lines[TEST] = [line.rpartition(",")[0] + "," for line in lines[TEST]]
    Path("a.csv").write_text("\n".join([header, *lines]))
    assert "No case of the test set is labelled" in train("responsibility", "a.csv").error
    assert promoted("responsibility") == ()


def rides(week, deviates):
    """200 rides turn back for 100, 150 or 400 s in turn. The rules alert on the last kind alone.

    `deviates` gives a ride's label from its number and that time.
    """
    points, labels = [], []
    for number in range(200):
        back_s, start_s = (100, 150, 400)[number % 3], START_S + week * WEEK_S + 15 * number
        way = (0, 0), (210, 2100), (210 + back_s, 2100 - 10 * back_s), (500 + 2 * back_s, 5000)
        points += [(number, *point) for point in drive(*way, every_s=15, start_s=start_s)]
        labels.append(int(deviates(number, back_s)))
    columns = zip(("trip_id", "time", "lat", "lng"), zip(*points, strict=True), strict=True)
    write("labels.csv", trip_id=range(200), outcome=["deviation"] * 200, happened=labels)
    return write("points.csv", **dict(columns)), "--labels", "labels.csv"


def test_a_sound_deviation_model_is_promoted_twice_and_a_loser_to_it_is_not():
    files = rides(0, lambda _, back_s: back_s > 100)
    for _ in range(2):
        assert "beats the rules" in train("deviation", *files, "--alert-rate", 0.67).out
    assert promoted("deviation") == (1, 2)
    # At the rules' alert rate it finds half of the deviations, as they do.
    ran = train("deviation", *rides(1, lambda n, back_s: back_s > (150 if n < 150 else 100)))
    check_refused(ran, "deviation", "deviation/2", (1, 2))


def test_a_deviation_model_that_ties_on_a_handful_of_deviations_is_not_promoted():
    # The test set is rides 150 to 199, of which 152, 155 and 158 deviate.
    ran = train("deviation", *rides(0, lambda n, back_s: back_s == 400 and n < 160))
    assert "cannot be compared with the rules" in ran.out
    assert "needs 20 deviations, and has 3" in ran.error
    assert promoted("deviation") == ()


def test_a_deviation_model_that_loses_to_the_rules_is_not_promoted():
    ran = train("deviation", *rides(0, lambda _, back_s: back_s == 400), "--alert-rate", 1)
    assert "against 1.000 for the rules" in ran.error
    check_refused(ran, "deviation", "the rules")
