from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.learning.deep import has_torch
from shunlu.models.repository import Version
from shunlu.safety.classifier import sigmoid
from shunlu.safety.labels import Label, LabelSource
from shunlu.safety.settings import WatchSettings
from shunlu.safety.training.deviation.evaluation import compare
from shunlu.safety.training.deviation.examples import (
    MODALITIES,
    TripExample,
    example_of,
    with_labels,
)
from shunlu.safety.training.deviation.trainer import fit_detector, train_deviation
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import ROW_WIDTH, DeviationModel
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.simulator.traces import simulate_rides
from tests.safety.watch.rides import START_S
from tests.safety.watch.samples import city

DETECTOR = AlertDetector(WatchSettings())
NETWORK = pytest.param("network", marks=pytest.mark.skipif(not has_torch(), reason="needs torch"))


def trip_of(ride):
    trip = WatchedTrip.starting(ride.id, ride.path.start_s, [PlannedStop(Place(*ride.destination))])
    trip.add_points(0, ride.points)
    trip.add_conversation(ride.talk.conversation())
    return trip


@cache
def simulated():
    rides = list(simulate_rides(city(), 600, START_S))
    cases = [
        replace(
            example_of(trip_of(ride), DETECTOR, city()),
            deviated="detour" in ride.events,
            has_ticket=ride.has_ticket,
        )
        for ride in rides
    ]
    return rides, cases


def test_simulated_jams_are_rarely_taken_for_stops_and_stops_mostly_are():
    def stop_rate(wanted):
        trips = [trip_of(ride) for ride in simulated()[0] if wanted({*ride.events})]
        for trip in trips:
            DETECTOR.detect(trip, None, None, may_wait=False)
        return np.mean([any(a.kind == "abnormal_stop" for a in trip.alerts) for trip in trips])

    # In some jams the car goes from full speed to minutes of standing, as it does in a stop.
    assert stop_rate(lambda had: "jam" in had and "stop" not in had) < 0.15
    assert stop_rate(lambda had: "stop" in had) > 0.7


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_the_served_model_alerts_on_the_trips_that_the_trainer_counted(generation):
    rides, cases = simulated()
    result = train_deviation(cases, generation, self_training=False, alert_rate=0.1)
    model = DeviationModel(Version("deviation", 1, *result.artifact))
    flagged = []
    for trip in map(trip_of, rides):
        DETECTOR.detect(trip, city(), model, may_wait=False)
        flagged.append(any(alert.source == "deviation/1" for alert in trip.alerts))
    # Of 600 trips, the first 450 train.
    assert sum(flagged[:450]) == pytest.approx(45, abs=2)
    caught = [f for f, case in zip(flagged[450:], cases[450:], strict=True) if case.deviated]
    assert np.mean(caught) == pytest.approx(
        result.artifact.manifest.metrics["model"]["recall"]["value"]
    )
    assert np.mean(caught) > 0.5


def test_the_labels_of_the_test_do_not_shape_the_model():
    _, cases = simulated()
    flipped = cases[:450] + [replace(c, deviated=not c.deviated) for c in cases[450:]]
    ours, theirs = (
        train_deviation(c, "trees", self_training=True, alert_rate=None).artifact
        for c in (cases, flipped)
    )
    assert ours.onnx == theirs.onnx


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_self_training_adds_labels_where_the_model_is_sure(generation):
    # The rules' own verdict is easy to learn. Every third trip has a label.
    cases = [
        replace(c, deviated=None if i % 3 else c.rules_alert, has_ticket=c.rules_alert)
        for i, c in enumerate(simulated()[1])
    ]
    added = fit_detector(cases, generation, self_training=True)[0].parameters["pseudo_labels"]
    # A model that has seen a third of the trips may be wrong about a few.
    assert 0 < added <= 1.25 * sum(c.rules_alert and c.deviated is None for c in cases)


@pytest.mark.parametrize("generation", ["trees", NETWORK])
def test_a_model_that_always_had_chat_does_not_take_its_absence_for_silence(generation):
    # Only silence goes with a deviation, in one trip of four.
    chat = MODALITIES[0]
    rows = np.zeros((400, 1, ROW_WIDTH), np.float32)
    rows[:, 0, chat[0]] = np.arange(len(rows)) % 4
    cases = [TripExample("", row, np.ones(1), True, deviated=not row.any()) for row in rows]
    learned = fit_detector(cases, generation, self_training=False)[0]
    asked = np.zeros((2, ROW_WIDTH), np.float32)
    asked[1, chat] = np.nan
    silent, unknown = map(sigmoid, learned.predict(asked))
    assert silent > 0.9
    assert unknown == pytest.approx(0.25, abs=0.2)


def test_too_few_labels_are_refused():
    cases = [replace(case, deviated=case.deviated or None) for case in simulated()[1]]
    with pytest.raises(InvalidInput, match="and 0 as none"):
        train_deviation(cases, "trees", self_training=False, alert_rate=None)


def case(id="", rules_alert=False, **fields):
    return TripExample(id, np.empty((0, 0), np.float32), np.empty(0), rules_alert, **fields)


def test_pseudo_labels_are_no_labels_and_a_rejected_complaint_is_still_a_ticket():
    labels = [
        Label("a", "deviation", True, LabelSource.SELF_TRAINING),
        Label("b", "deviation", False, LabelSource.SURVEY, weight=7),
        Label("b", "complaint", False, LabelSource.TICKET),
    ]
    found = with_labels(map(case, "ab"), labels)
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
