import numpy as np
import pandas as pd
import pytest

from shunlu.api.results import version_of
from shunlu.api.safety import (
    merge_labels,
    scan_trips,
    score_risk,
    train_deviation,
    train_responsibility,
    train_risk,
)
from shunlu.errors import InvalidInput
from shunlu.safety.conversation import Party
from shunlu.safety.disputes.evidence import Evidence
from shunlu.safety.disputes.responsibility import DisputeModel, judge
from shunlu.safety.settings import DisputeSettings, WatchSettings
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import DeviationModel
from shunlu.safety.watch.files import read_trips
from shunlu.simulator.risk_tables import write_risk_tables
from shunlu.tables import Frame, ReadOptions
from tests.cli.run import shunlu
from tests.real_data import real_data
from tests.safety.samples import COLUMNS, MODELS, bookings, trained_risk_model
from tests.safety.watch.rides import START_S, drive


@pytest.fixture(scope="module")
def model():
    return trained_risk_model()


def test_a_frame_trains_and_scores_as_its_file_does(model, tmp_path):
    bookings().to_csv(file := tmp_path / "b.csv")
    flags = [f"--column={ours}={theirs}" for ours, theirs in COLUMNS.items()]
    ran = shunlu("safety", "train", "risk", file, *flags, "--out", tmp_path / "m")
    assert ran.out.splitlines()[:-1] == model.notes
    assert not shunlu("safety", "score", file, "--model", tmp_path / "m", "--out", file).error
    scored = score_risk(bookings(), model).table
    assert list(scored["cancellation_chance"]) == list(pd.read_csv(file)["cancellation_chance"])
    assert scored["trip_id"][7] == "0007"


def test_importance_finds_what_drives_cancellations(model):
    assert set(model.importance["feature"][:2]) == {"channel", "fare"}
    assert model.figures["metrics"]["importance"] == dict(model.importance.to_numpy())
    assert "Feature importance" in model.report


def test_a_later_period_passes_whatever_its_clocks_and_histories(model):
    later = bookings(seed=1)[:200]
    later["made"] = pd.Timestamp("2031-05-04 03:00", tz="UTC")
    later["pickup_time"] = pd.Timestamp("2033-01-01 12:00")
    later["rider_trips"] += 100_000
    assert score_risk(later, model).notes == ["Added cancellation_chance for 200 bookings."]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda x: x.assign(fare=np.nan), "fare is blank"),
        (lambda x: x.assign(fare=x["fare"] * 100), r"fare is about \d+ times"),
        (lambda x: x.drop(columns="channel"), "no column channel"),
        (lambda x: x.rename(columns={"fare": "seats", "seats": "fare"}), "swapped with seats"),
        (lambda x: x.assign(y=x["y"] - 20), "pickup_lat is far out of range"),
        (lambda x: x.assign(y=0, pickup_lng=0), "pickup_lng is blank"),
        (lambda x: x.drop(columns="made"), "booked_time is blank"),
        (lambda x: x.drop(columns="rider_trips"), "rider_id or rider_trips is blank"),
        (lambda x: x.assign(made=x["pickup_time"], pickup_time=x["made"]), "Are they swapped"),
    ],
)
def test_a_faulty_column_stops_unless_told_to_go_on(model, tmp_path, spoil, said):
    rows, out = spoil(bookings(seed=1)), tmp_path / "out.csv"
    with pytest.raises(InvalidInput, match=said):
        score_risk(rows, model, out=out)
    assert not out.exists()
    result = score_risk(rows, model, out=out, skip_checks=True)
    assert pd.Series(result.notes).str.contains(said).any()
    assert result.table["cancellation_chance"].notna().all()


def test_an_old_model_is_checked_only_for_absent_columns(tmp_path):
    (file := tmp_path / "b.csv").write_text("trip_id,driver_id\n1,a\n")
    score = "safety", "score", file, "--model", MODELS / "risk/1", "--out", tmp_path / "out.csv"
    assert "no column channel" in shunlu(*score).error
    assert not shunlu(*score, "--skip-checks").error
    assert not score_risk(
        pd.DataFrame({"id": range(99), "channel": ""}), MODELS / "risk/1"
    ).table.empty


def test_real_bookings_of_a_later_period_pass():
    rows = pd.read_csv(real_data("yourcabs/bookings.csv.gz"))
    model = train_risk(rows[:3000], columns={"cancellation": "Car_Cancellation"})
    assert score_risk(rows[3000:], model).table["cancellation_chance"].notna().all()
    with pytest.raises(InvalidInput, match="dropoff_lat is about 100 times"):
        score_risk(rows[3000:].assign(to_lat=rows["to_lat"] * 100), model)


def test_responsibility_trains_on_frames_and_watches_its_inputs(tmp_path):
    write_risk_tables(tmp_path, 1500, seed=0)
    cases, positions = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("disputes", "positions"))
    renamed = cases.rename(columns={"responsible": "fault"})
    model = train_responsibility(renamed, positions=positions, columns={"responsible": "fault"})
    from_files = train_responsibility(
        tmp_path / "disputes.csv", positions=tmp_path / "positions.csv"
    )
    assert model.figures == from_files.figures
    assert model.importance["importance"].sum() == pytest.approx(1, abs=0.01)
    assert model.artifact.manifest.columns == {"responsible": "fault"}

    served = DisputeModel(version_of(model, "responsibility"))
    for _ in range(500):
        judge(Evidence(START_S, Party.DRIVER), served, DisputeSettings())
    assert served.monitor.drift()["driver_closest_m"].blank_share == 1


def test_a_deviation_model_remembers_its_tables():
    backs_s = [(100, 150, 400)[number % 3] for number in range(90)]
    rows = [
        (number, *point)
        for number, s in enumerate(backs_s)
        for way in [((0, 0), (210, 2100), (210 + s, 2100 - 10 * s), (500 + 2 * s, 5000))]
        for point in drive(*way, every_s=15, start_s=START_S + 15 * number)
    ]
    points = pd.DataFrame(rows, columns=["car", "time", "lat", "lng"])
    labels = pd.DataFrame({"trip_id": range(90), "outcome": "deviation"})
    labels["happened"] = np.array(backs_s) > 100
    chat = pd.DataFrame({"trip_id": [0.0], "time": START_S, "sender": "rider", "body": "hello"})
    columns = {"points.trip_id": "car", "chat.text": "body"}
    model = train_deviation(points, labels=labels, chat=chat, alert_rate=0.67, columns=columns)
    assert dict(model.importance.to_numpy())["chat_rider_distress"] == 0
    assert model.importance["importance"][0] > 0.2

    with pytest.raises(InvalidInput, match="trained with --chat, which is not given"):
        scan_trips(points, model)
    assert not scan_trips(points, model, skip_checks=True).table.empty
    result = scan_trips(points, model, chat=chat)
    alerted = result.table.query("kind == 'deviation'")["trip_id"]
    assert set(alerted) == {str(number) for number in range(90) if number % 3}
    assert result.notes[-1] == "Drew 60 flagged trips."
    assert 'data-trip="60"' in result.report

    served = DeviationModel(version_of(model, "deviation"))
    trips, _ = read_trips(Frame("points", points), None, ReadOptions(renames=columns))
    for trip in trips:
        AlertDetector(WatchSettings()).detect(trip, None, served, may_wait=False)
    drift = served.monitor.drift()
    assert drift["lost_s"].stability_index < 0.05
    assert drift["chat_rider_messages"].stability_index > 1


def test_tickets_merge_into_a_table():
    tickets = pd.DataFrame({"ride": [7, 7, np.nan], "category": "complaint"})
    result = merge_labels(tickets, columns={"trip_id": "ride"})
    assert result.table[["trip_id", "happened"]].to_numpy().tolist() == [["7", 1]]
    assert result.notes[0] == "Set aside 1 of 3 rows of tickets:"


@pytest.mark.parametrize(
    ("call", "flag"),
    [
        (lambda: train_risk("b.csv", test_share=25), "--test-share"),
        (lambda: train_responsibility("c.csv", test_share=0), "--test-share"),
        (lambda: train_deviation("p.csv", labels="l.csv", alert_rate=5), "--alert-rate"),
        (lambda: train_deviation("p.csv", labels="l.csv", generation="lstm"), "--generation"),
    ],
)
def test_a_flags_limits_hold_in_python(call, flag):
    with pytest.raises(InvalidInput) as refused:
        call()
    assert refused.value.field == flag
