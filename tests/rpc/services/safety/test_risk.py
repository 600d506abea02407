import shutil
import time
from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import pytest

from shunlu.model_kinds import model_registry
from shunlu.models.repository import Repository
from shunlu.v1 import safety_risk_pb2 as pb
from shunlu.v1 import safety_watch_pb2 as watch_pb
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, REJECTED, order, place, refusal, serving, trip, wait_until
from tests.safety.samples import MODELS, trained_risk_model
from tests.test_docs import ADDRESS, example

SECRET = "meet me at the zebra, cash 13800138000"
NOW = {"seconds": int(time.time())}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("risk")


@pytest.fixture(scope="module")
def backend(home):
    (home / "models").mkdir()
    (home / "shunlu.toml").write_text("log_level = 'debug'\n[safety.labels]\nask_quiet = 1")
    flags = (
        "--config",
        "shunlu.toml",
        "--roads",
        TOWN.folder,
        "--models",
        "models",
        "--state",
        "state",
    )
    with serving(*flags, "--http-port", 0, cwd=home) as running:
        yield running


@pytest.fixture(scope="module")
def safety(backend):
    return SafetyServiceStub(backend.channel)


def chat(**fields):
    return {
        "chat": {"messages": [{"sender": "PARTY_DRIVER", "time": NOW, "text": SECRET} | fields]}
    }


def test_the_pages_example_prints_what_it_shows(backend):
    code, shown = example("docs/safety.md", "python")
    with redirect_stdout(StringIO()) as out:
        exec(code.replace(ADDRESS, backend.server.address), {})
    assert out.getvalue() == shown
    assert backend.metric("shunlu_verdicts_total", verdict="rider") >= 1


def test_recorded_histories_reach_the_risks_and_the_matches(backend, safety):
    bad = {"trips": 20, "complaints": 6}
    histories = [
        {"user_id": "poor", "role": "PARTY_DRIVER", "history": bad},
        {"user_id": "odd", "role": "PARTY_RIDER", "history": {"trips": 1, "incidents": 2}},
        {"user_id": "fussy", "role": "PARTY_RIDER", "history": bad},
    ]
    results = safety.RecordLabels(pb.RecordLabelsRequest(histories=histories)).history_results
    assert [each.outcome for each in results] == [APPLIED, REJECTED, APPLIED]
    assert results[1].message == "history.incidents: is above the 1 trips."

    backend.stored(order(rider_id="fussy"))
    assert backend.match(trip(driver_id="poor")).matches[0].demotions == ["risky_pair"]
    assert backend.match(trip(driver_id="other")).matches[0].demotions == []
    pair = {"driver_id": "poor", "rider_id": "fussy"}
    assert safety.AssessRisk(pb.AssessRiskRequest(**pair)).keep_apart
    assert not safety.AssessRisk(pb.AssessRiskRequest(**pair, rider_history={})).keep_apart


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"conversation": chat(sender=None)}, "conversation.chat.messages[0].sender"),
        ({"conversation": chat(time=None)}, "conversation.chat.messages[0].time"),
        ({"conversation": chat(text=SECRET * 1000)}, "conversation.chat.messages[0].text"),
        ({"language": SECRET}, "language"),
        ({"pickup": {"lat": 120, "lng": 30}}, "pickup"),
    ],
)
def test_a_refusal_names_the_field_and_quotes_no_text(safety, fields, field):
    refused = refusal(safety.AssessRisk, pb.AssessRiskRequest(**fields))
    assert (refused.code, refused.field) == ("INVALID_ARGUMENT", field)
    assert "zebra" not in refused.message


def test_text_reaches_neither_the_log_nor_the_disk(backend, home, safety):
    reply = safety.AssessRisk(pb.AssessRiskRequest(conversation=chat(), language="zh-CN"))
    assert reply.guidance[0].text.startswith("请在平台内")
    dispute = pb.JudgeDisputeRequest(end_time=NOW, conversation=chat())
    assert safety.JudgeDispute(dispute).reasons[0].code == "DRIVER_ASKED_FOR_PAYMENT"
    wait_until(lambda: "JudgeDispute" in backend.server.log[-1])
    assert "zebra" not in "".join(backend.server.log)
    assert not [
        file for file in home.rglob("*") if file.is_file() and b"zebra" in file.read_bytes()
    ]


def test_a_watched_trip_gives_evidence_and_a_survey(home, safety):
    start_s, stops = NOW["seconds"] - 600, [{"place": place("b"), "kind": "KIND_PICKUP"}]
    safety.StartWatch(
        watch_pb.StartWatchRequest(trip_id="t", stops=stops, start_time={"seconds": start_s})
    )
    at_b = {"lat": place("b").lat, "lng": place("b").lng}
    points = [at_b | {"time": {"seconds": start_s + s}} for s in range(0, 600, 30)]
    safety.ReportPoints(watch_pb.ReportPointsRequest(trip_id="t", driver_points=points))
    assert safety.EndWatch(watch_pb.EndWatchRequest(trip_id="t")).ask_rider

    times = {"pickup_time": {"seconds": start_s}, "end_time": {"seconds": start_s + 420}}
    request = pb.JudgeDisputeRequest(
        trip_id="t", cancelled_by="PARTY_DRIVER", pickup=place("b"), **times
    )
    reply = safety.JudgeDispute(request)
    assert reply.used_stored_trace
    assert reply.reasons[-1].sentence.startswith("The driver waited 7 minutes")

    answer = {"trip_id": "t", "outcome": "deviation", "source": "SOURCE_SURVEY"}
    labels = [
        answer | {"happened": False},
        answer,
        answer | {"trip_id": "u", "source": "SOURCE_TICKET"},
    ]
    results = safety.RecordLabels(pb.RecordLabelsRequest(labels=labels)).label_results
    assert [each.reason for each in results] == ["", "MISSING_VALUE", ""]
    ran = shunlu("safety", "labels", "--state", home / "state", "--out", home / "labels.csv")
    assert "trips; 100% replied." in ran.out
    lines = (home / "labels.csv").read_text().splitlines()
    assert [line.split(",")[:4] for line in lines[1:]] == [
        ["t", "deviation", "0", "survey"],
        ["u", "deviation", "1", "ticket"],
    ]


def test_promoted_models_take_over_and_a_broken_one_shows(backend, home, safety):
    """It goes last, since it changes who answers."""
    request = pb.AssessRiskRequest(
        driver_id="driver-1", attributes={"channel": "web"}, explain=True
    )
    shutil.copytree(
        MODELS, home / "models", ignore=shutil.ignore_patterns("*.npz"), dirs_exist_ok=True
    )
    wait_until(lambda: "arrays.npz is missing" in safety.AssessRisk(request).fallback)
    wait_until(
        lambda: backend.metric("shunlu_fallbacks_total", method="AssessRisk", reason="SAFETY_RULES")
    )

    shutil.copytree(MODELS, home / "models", dirs_exist_ok=True)
    dispute = pb.JudgeDisputeRequest(cancelled_by="PARTY_RIDER", end_time=NOW)
    wait_until(lambda: safety.JudgeDispute(dispute).source == "responsibility/1")
    wait_until(lambda: safety.AssessRisk(request).cancellation.source == "risk/1")
    reply = safety.AssessRisk(request)
    risk = reply.cancellation
    assert sum(each.contribution for each in risk.reasons) == pytest.approx(
        risk.raw_score, abs=1e-5
    )
    # The model's own dictionary knows this driver.
    assert "DRIVER_COMPLAINTS" in [each.code for each in reply.complaint.reasons]
    assert safety.JudgeDispute(dispute).verdict == pb.JudgeDisputeResponse.VERDICT_NEEDS_REVIEW

    model_registry(home / "models").promote(
        "risk", Repository(home / "models").add("risk", trained_risk_model().artifact)
    )
    wait_until(lambda: safety.AssessRisk(request).cancellation.source == "risk/2")
    request.attributes.update(fare="5000", seats="2")
    request.pickup_time.FromSeconds(NOW["seconds"] + 3600)
    reply = safety.AssessRisk(request)
    assert reply.missing_features == ["pickup_lat", "pickup_lng", "rider_history"]
    assert reply.out_of_range_features == ["fare"]
    for reason in ("MISSING_FEATURES", "OUT_OF_RANGE"):
        wait_until(
            partial(backend.metric, "shunlu_fallbacks_total", method="AssessRisk", reason=reason)
        )
