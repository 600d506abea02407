"""Attributes from a backend's write to a model's score, the logs and the metrics."""

import json

import lightgbm
import numpy as np
import pytest

from shunlu.learning.boosting import boost
from shunlu.learning.explaining import exact_explainer
from shunlu.learning.forest import read_forest
from shunlu.learning.trees import export_trees
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Artifact, Manifest
from shunlu.v1 import matching_pb2 as pb
from tests.events.serving import logged
from tests.high_street import TOWN
from tests.models.graphs import promote
from tests.rpc.backend import APPLIED, REJECTED, order, refusal, serving, trip, wait_until

NAMES = ["order.rating", "request.weather", "trip.stars"]
WEATHER = {"dry": 0, "rain": 1}


@pytest.fixture(scope="module")
def trees():
    random = np.random.default_rng(0)
    rows = np.c_[
        random.uniform(1, 5, 2000), random.integers(2, size=2000), random.uniform(1, 5, 2000)
    ]
    labels = rows @ [1, 2, 0.5] + random.logistic(size=2000) > 5.5
    booster = boost(lightgbm.Dataset(rows, labels, categorical_feature=[1]), 20, objective="binary")
    return booster, np.float32(rows)


@pytest.fixture(scope="module")
def served(tmp_path_factory, trees):
    home, (booster, rows) = tmp_path_factory.mktemp("attributes"), trees
    manifest = Manifest(
        features=NAMES,
        parameters={"codes": {"request.weather": WEATHER}},
        inputs=distributions_of(NAMES, rows, ["request.weather"]),
    )
    onnx = export_trees(booster, rows).SerializeToString()
    promote(home, Artifact(manifest, onnx, exact_explainer(read_forest(booster), "logit")))
    flags = "--roads", TOWN.folder, "--state", home / ".state", "--http-port", 0, "--models", home
    with serving(*flags) as backend:
        backend.logs = home / ".state/logs"
        yield backend


@pytest.fixture
def backend(served):
    served.clear()
    return served


def driver():
    return trip(attributes={"stars": "3"})


def test_the_score_and_its_contributions_are_lightgbms(backend, trees):
    backend.stored(order(attributes={"rating": "4.5", "note": "早"}))
    reply = backend.match(driver(), attributes={"weather": "Rain"}, explain=True)
    (match,), row = reply.matches, [[4.5, 1, 3]]
    assert match.score == pytest.approx(trees[0].predict(row)[0], abs=1e-6)
    expected = dict(
        zip([*NAMES, "(base)"], trees[0].predict(row, pred_contrib=True)[0], strict=True)
    )
    found = {each.feature: each.contribution for each in match.contributions}
    assert found == pytest.approx(expected, abs=1e-5)
    assert {each.value for each in match.contributions} == {"4.5", "rain", "3", ""}
    sizes = [abs(each.contribution) for each in match.contributions[:3]]
    assert sizes == sorted(sizes, reverse=True)
    assert [*reply.missing_features, *reply.out_of_range_features] == []
    assert not backend.match(driver()).matches[0].contributions


def test_attributes_are_stored_logged_and_kept_through_a_booking(backend):
    rider = backend.stored(order(attributes={"rating": "2", "note": 'a "b"'}))
    stored = backend.stored(driver())
    assert backend.get(rider).attributes == rider.attributes
    request = pb.MatchOrdersRequest(trip_id=stored.trip_id, attributes={"weather": "dry"})
    reply = backend.matching.MatchOrders(request)
    assert not reply.missing_features
    (booked,) = backend.book(stored, rider).plan.trip.booked
    assert booked.attributes == rider.attributes
    assert backend.get(stored).attributes == {"stars": "3"}

    def rows():
        columns = "request_id, order_attributes, trip_attributes, request_attributes"
        found = any(backend.logs.glob("responses/*/*.parquet"))
        return [
            r[1:]
            for r in (found and logged(backend.logs, "responses", columns)) or ()
            if r[0] == reply.request_id
        ]

    wait_until(rows)
    assert [list(map(json.loads, row)) for row in rows()] == [
        [dict(rider.attributes), {"stars": "3"}, {"weather": "dry"}]
    ]


def test_the_same_attributes_again_are_the_same_write(backend):
    attributes = {f"key{i}": str(i) for i in range(30)}
    first = backend.stored(order(version=1, attributes=attributes))
    again = order(order_id=first.order_id, version=1, attributes=dict(reversed(attributes.items())))
    assert backend.put(again)[0].outcome == APPLIED


def test_bad_attributes_reject_only_their_item(backend):
    faults = {
        "attributes: has 201 entries; the limit is 200.": {f"k{i}": "" for i in range(201)},
        "attributes[note]: has 129 bytes; the limit is 128.": {"note": "早" * 43},
        "attributes: has 129 bytes in one key; the limit is 128.": {"k" * 129: ""},
        "attributes: 'A_b' and 'ab' are the same key.": {"ab": "", "A_b": ""},
        "attributes[Rating]: 'high' is not a number, and the model learnt a number.": {
            "Rating": "high"
        },
    }
    *bad, good = backend.put(*(order(attributes=each) for each in (*faults.values(), {"a": "b"})))
    assert [(each.outcome, each.message) for each in bad] == [(REJECTED, why) for why in faults]
    assert good.outcome == APPLIED
    assert backend.put(trip(attributes={"stars": "many"}))[0].reason == "BAD_VALUE"


def test_text_for_a_number_fails_only_its_search(backend):
    wrong = trip(attributes={"stars": "many"})
    assert refusal(backend.match, wrong).field == "trip.attributes[stars]"
    requests = [pb.MatchOrdersRequest(trip=each) for each in (wrong, driver())]
    reply = backend.matching.BatchMatchOrders(pb.BatchMatchOrdersRequest(requests=requests))
    assert [each.reason for each in reply.results] == ["BAD_VALUE", ""]


def test_missing_and_wild_features_show_in_the_reply_and_in_the_metrics(backend):
    def count(reason):
        return backend.metric("shunlu_fallbacks_total", method="MatchOrders", reason=reason)

    before = count("MISSING_FEATURES"), count("OUT_OF_RANGE")
    rider = backend.stored(order(attributes={"rating": "450"}))
    for reply in (backend.match(driver()), backend.check(driver(), rider)):
        assert reply.missing_features == ["request.weather"]
        assert reply.out_of_range_features == ["order.rating"]
    assert (count("MISSING_FEATURES"), count("OUT_OF_RANGE")) == (before[0] + 1, before[1] + 1)


def test_drift_is_exported_by_feature(backend):
    backend.put(*(order(attributes={"rating": str(1 + i / 25)}) for i in range(100)))

    def drift(feature, metric="shunlu_feature_drift"):
        return backend.metric(metric, model="one_off/1", feature=feature)

    def has_drift():
        backend.match(driver(), limit=100)
        return drift("trip.stars")

    wait_until(has_drift)
    # The ratings are spread as in training, and the stars are all in one bin of twenty.
    assert drift("order.rating") < 0.25 < 2 < drift("trip.stars")
    assert drift("request.weather", "shunlu_feature_blank_share") > 0.9
