from dataclasses import replace
from functools import cache
from unittest.mock import patch

import msgspec
import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.learning.deep import has_torch
from shunlu.models.folder import open_model
from shunlu.models.live import ModelSnapshot
from shunlu.models.repository import Version
from shunlu.safety.classifier import chance_of
from shunlu.safety.conversation import Conversation, Party, message
from shunlu.safety.labels import Label, Source
from shunlu.safety.training.deviation.cases import MODALITIES, Case, case_of, labelled
from shunlu.safety.training.deviation.evaluation import compare
from shunlu.safety.training.deviation.trainer import fit_detector, train
from shunlu.safety.watch.deviation import FEATURES, ROW_WIDTH, DeviationModel
from shunlu.safety.watch.judge import Judge
from shunlu.safety.watch.plans import Stop
from shunlu.safety.watch.settings import WatchSettings
from shunlu.safety.watch.trip import Trip
from shunlu.safety.watch.watches import Report
from shunlu.simulator.traces import simulate_rides
from tests.safety.watch.rides import START_S, TURNING_BACK, drive, judged, stop, watching
from tests.safety.watch.samples import FORMAT_1, city, sample_model

JUDGE = Judge(WatchSettings())
NETWORK = pytest.param("network", marks=pytest.mark.skipif(not has_torch(), reason="needs torch"))
FAR_BACK = drive((0, 0), (210, 2100), (810, -3900))


def trip_of(ride):
    trip = Trip.starting(ride.id, ride.path.start_s, [Stop(Place(*ride.destination))])
    trip.add_points(0, ride.points)
    trip.add_conversation(ride.talk.conversation())
    return trip


@cache
def simulated():
    rides = list(simulate_rides(city(), 600, START_S))
    cases = [
        replace(
            case_of(trip_of(ride), JUDGE, city()),
            deviated="detour" in ride.happenings,
            has_ticket=ride.has_ticket,
        )
        for ride in rides
    ]
    return rides, cases


def test_simulated_jams_are_rarely_taken_for_stops_and_stops_mostly_are():
    def stop_rate(wanted):
        trips = [trip_of(ride) for ride in simulated()[0] if wanted({*ride.happenings})]
        for trip in trips:
            JUDGE.review(trip, None, None, may_wait=False)
        return np.mean([any(a.kind == "abnormal_stop" for a in trip.alerts) for trip in trips])

    # In some jams the car goes from full speed to minutes of standing, as it does in a stop.
    assert stop_rate(lambda had: "jam" in had and "stop" not in had) < 0.15
    assert stop_rate(lambda had: "stop" in had) > 0.7


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_the_served_model_alerts_on_the_trips_that_the_trainer_counted(generation):
    rides, cases = simulated()
    files, comparison = train(cases, generation, self_training=False, alert_rate=0.1)
    model = DeviationModel(Version("deviation", 1, *files))
    flagged = []
    for trip in map(trip_of, rides):
        JUDGE.review(trip, city(), model, may_wait=False)
        flagged.append(any(alert.source == "deviation/1" for alert in trip.alerts))
    # Of 600 trips, the first 450 are fitted.
    assert sum(flagged[:450]) == pytest.approx(45, abs=2)
    caught = [f for f, case in zip(flagged[450:], cases[450:], strict=True) if case.deviated]
    assert np.mean(caught) == pytest.approx(comparison.model.recall.value)
    assert np.mean(caught) > 0.5


def test_the_labels_of_the_test_do_not_shape_the_model():
    _, cases = simulated()
    flipped = cases[:450] + [replace(c, deviated=not c.deviated) for c in cases[450:]]
    ours, theirs = (
        train(c, "trees", self_training=True, alert_rate=None)[0] for c in (cases, flipped)
    )
    assert ours.onnx == theirs.onnx


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_self_training_guesses_where_the_model_is_sure(generation):
    # The rules' own verdict is easy to learn. Every third trip has a label.
    cases = [
        replace(c, deviated=None if i % 3 else c.rules_alert, has_ticket=c.rules_alert)
        for i, c in enumerate(simulated()[1])
    ]
    guessed = fit_detector(cases, generation, self_training=True).learned.guessed
    assert 0 < guessed <= sum(c.rules_alert and c.deviated is None for c in cases)


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_a_model_that_always_had_chat_does_not_take_its_absence_for_silence(generation):
    # Only silence goes with a deviation, in one trip of four.
    chat = MODALITIES[0]
    rows = np.zeros((400, 1, ROW_WIDTH), np.float32)
    rows[:, 0, chat[0]] = np.arange(len(rows)) % 4
    cases = [Case("", row, np.ones(1), True, deviated=not row.any()) for row in rows]
    learned = fit_detector(cases, generation, self_training=False).learned
    asked = np.zeros((2, ROW_WIDTH), np.float32)
    asked[1, chat] = np.nan
    silent, unknown = map(chance_of, learned.log_odds(asked))
    assert silent > 0.9
    assert unknown == pytest.approx(0.25, abs=0.2)


def test_too_few_labels_are_refused():
    cases = [replace(case, deviated=case.deviated or None) for case in simulated()[1]]
    with pytest.raises(InvalidInput, match="and 0 as none"):
        train(cases, "trees", self_training=False, alert_rate=None)


def case(id="", rules_alert=False, **fields):
    return Case(id, np.empty((0, 0), np.float32), np.empty(0), rules_alert, **fields)


def test_guesses_are_no_labels_and_a_rejected_complaint_is_still_a_ticket():
    labels = [
        Label("a", "deviation", True, Source.SELF_TRAINING),
        Label("b", "deviation", False, Source.SURVEY, weight=7),
        Label("b", "complaint", False, Source.TICKET),
    ]
    found = labelled(map(case, "ab"), labels)
    assert [(c.deviated, c.weight, c.has_ticket) for c in found] == [
        (None, 1, False),
        (False, 7, True),
    ]


def test_precision_and_recall_go_by_the_weights():
    cases = [
        case(deviated=True, weight=1),
        case(deviated=False, weight=3),
        case(deviated=True, weight=4),
    ]
    found = compare(cases, np.array([True, True, False])).model
    assert (found.precision.value, found.recall.value) == (1 / (1 + 3), 1 / (1 + 4))


def test_the_contributions_of_a_tree_alert_sum_to_its_log_odds():
    (alert,) = judged(FAR_BACK, model=sample_model("trees"))
    assert chance_of(sum(r.contribution for r in alert.reasons)) == pytest.approx(
        alert.chance, 1e-4
    )


def test_a_networks_alert_gives_the_rules_figures():
    (alert,) = judged(FAR_BACK, model=sample_model("network"))
    assert (alert.reasons[0].code, alert.source) == ("LOST_S", sample_model("network").name)


def test_a_row_knows_only_what_had_been_said_by_its_window():
    trip = Trip.starting("t", START_S, [stop(5000)])
    trip.add_points(0, drive(*TURNING_BACK))
    trip.add_conversation(Conversation((message(Party.RIDER, START_S + 400, "你怎么绕路"),)))
    rows = case_of(trip, JUDGE, None).rows
    # At 18.2 a window from 210 s, the score passes 60 at 270 s. Nine windows come before 400 s.
    assert rows[:, FEATURES.index("chat_rider_route_doubt")].tolist() == [0] * 9 + [1] * 8
    assert np.isnan(rows[:, FEATURES.index("calls_total_s")]).all()


def test_the_rules_stand_in_visibly_for_a_model_that_fails_or_does_not_load(tmp_path):
    model, failure = sample_model("trees"), InvalidInput("BAD_MODEL", "it failed.")
    for i, loaded in enumerate(
        [ModelSnapshot({"deviation": model}), ModelSnapshot(failures={"deviation": "?"})]
    ):
        with (
            watching(tmp_path / str(i), models=lambda loaded=loaded: loaded) as watches,
            patch.object(model, "log_odds", side_effect=failure),
        ):
            watches.start("t", [stop(5000)], START_S, START_S)
            news = watches.report("t", Report(FAR_BACK), START_S + 810)
        assert (news.source, news.fallbacks) == ("rules", ["MODEL_FAILED"])
        assert [alert.source for alert in news.raised] == ["rules"]


def test_a_model_of_other_features_is_refused():
    version = open_model(FORMAT_1 / "network", "deviation")
    manifest = msgspec.structs.replace(version.manifest, features=list(FEATURES[::-1]))
    with pytest.raises(InvalidInput, match="other features"):
        DeviationModel(replace(version, manifest=manifest))
