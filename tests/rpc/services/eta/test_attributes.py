"""A model of the user's own columns, on a real server."""

import pytest

from shunlu.models.repository import Version
from shunlu.v1 import eta_pb2 as pb
from shunlu.v1.eta_pb2_grpc import EtaServiceStub
from tests.eta.own_columns import frame, train
from tests.rpc.services.eta.test_service import ORDER, body_with, post, predict, promote, started

VAN = {"Items": "9", "vehicle": "van", "unused": "x"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("eta"), frame()
    # The whole time is the wait, which is what POST /predict/ gives.
    rows = rows.rename(columns={"delivered_at": "picked_up_at"}).assign(arrived_at=rows.placed_at)
    promote(home / "models", Version("eta", 1, *train(rows).artifact))
    with started(home, "") as backend:
        backend.eta = EtaServiceStub(backend.channel)
        yield backend


def asked(*attributes):
    return [{"merchant_id": "a", "attributes": each} for each in attributes]


def test_bad_attributes_reject_their_order_alone(server):
    bad = {"items": "many"}, {"vehicle": "x" * 129}, {str(n): "" for n in range(201)}
    early = {"merchant_id": "a", "promised_at": {"seconds": 1}}
    *refused, found = predict(server, early, *asked(*bad, VAN)).estimates
    assert [(each.reason, each.message.split(":")[0]) for each in refused] == [
        ("BAD_TIME", "promised_at"),
        ("BAD_VALUE", "attributes[items]"),
        ("TOO_LARGE", "attributes[vehicle]"),
        ("TOO_LARGE", "attributes"),
    ]
    assert found.total_s == pytest.approx(600 + 9 * 120 + 900, abs=120)
    assert (found.fallbacks, found.contributions) == (["NO_REAL_TIME"], [])


def test_a_missing_or_wild_attribute_is_a_named_fallback(server):
    (found,) = predict(server, *asked({"items": "900"})).estimates
    assert found.fallbacks == ["NO_REAL_TIME", "MISSING_FEATURES", "OUT_OF_RANGE"]
    assert found.missing_features == ["order.vehicle"]
    assert found.out_of_range_features == ["order.items"]
    for reason in found.fallbacks:
        assert server.metric("shunlu_fallbacks_total", method="PredictDeliveries", reason=reason)


def test_contributions_sum_to_the_total(server):
    request = pb.PredictDeliveriesRequest(orders=asked(VAN), explain=True)
    (found,) = server.eta.PredictDeliveries(request).estimates
    largest = {(each.feature, each.value) for each in found.contributions[:2]}
    assert largest == {("order.items", "9"), ("order.vehicle", "van")}
    assert sum(e.contribution for e in found.contributions) == pytest.approx(found.total_s, 1e-5)


def test_the_json_api_takes_attributes(server):
    given = {"van": VAN | {"Items": 9}, "none": None, "text": {"items": "many"}, "list": [1]}
    orders = {id: ORDER | {"user_id": "a", "attributes": own} for id, own in given.items()}
    found = post(server, body_with(**orders))["ret"]
    assert [each["code"] for each in found.values()] == [200, 200, 301, 301]
    assert found["van"]["pickup_duration"] == pytest.approx(2580, abs=120)
    assert found["none"]["msg"].endswith("without order.items, without order.vehicle")
