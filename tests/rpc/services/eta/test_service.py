"""EtaService and POST /predict/, on real servers."""

import json
import ssl
import time
from contextlib import closing, redirect_stdout
from datetime import datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from io import StringIO
from math import inf, nan
from types import SimpleNamespace

import pytest

from shunlu.eta.model import KIND
from shunlu.eta.training.examples import EtaSource
from shunlu.eta.training.pipeline import train
from shunlu.model_kinds import model_registry
from shunlu.rpc_settings import MAX_MESSAGE_BYTES
from shunlu.v1 import eta_pb2 as pb
from shunlu.v1.eta_pb2_grpc import EtaServiceStub
from tests.eta.known_deliveries import HERE, ZONE, deliveries, lacking, trained
from tests.rpc.backend import APPLIED, REJECTED, STALE, refusal, serving, wait_until
from tests.rpc.runtime.test_auth import AUTHORITY, BACKEND_TOKEN, caller, refusals
from tests.test_docs import ADDRESS, examples

MAX_ORDERS = 30
ORDER = {
    "user_id": 4,
    "city_id": 1,
    "publish_time": "2026-03-02 12:05:00",
    "goods_type": "美食",
    "distance": 850,
}


def promote(models, version):
    registry = model_registry(models)
    registry.promote(KIND, registry.repository.add(KIND, version.artifact))


def started(home, settings):
    (home / "shunlu.toml").write_text(f"drain_s = 0\n{settings}")
    (home / "models").mkdir(exist_ok=True)
    flags = "--config shunlu.toml --no-map --models models --state state --http-port 0"
    return serving(*flags.split(), cwd=home)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("eta")
    promote(home / "models", trained().version)
    with started(home, f"[eta]\nmax_orders = {MAX_ORDERS}") as backend:
        backend.eta = EtaServiceStub(backend.channel)
        yield backend


def predict(server, *orders):
    return server.eta.PredictDeliveries(pb.PredictDeliveriesRequest(orders=orders))


def record(server, *events):
    return server.eta.RecordDeliveryEvents(pb.RecordDeliveryEventsRequest(events=events)).results


def exchange(connection, body, **headers):
    with closing(connection):
        raw = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        connection.request("POST", "/predict/", raw, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def post(server, body, **headers):
    status, reply = exchange(HTTPConnection(server.server.metrics_address), body, **headers)
    assert status == 200
    return reply


def body_with(**orders):
    return {"orders": orders, "default_value": 300.0}


def test_the_manuals_examples_give_what_it_shows(server):
    page = examples("docs/eta.md")
    ((code, shown),) = (each[1:] for each in page if each[0] == "python")
    with redirect_stdout(StringIO()) as printed:
        exec(code.replace(ADDRESS, server.server.address), {})
    assert printed.getvalue() == shown
    request, reply = (json.loads(code) for language, code, _ in page if language == "json")
    assert post(server, request) == reply


def test_a_bad_order_does_not_fail_its_batch(server):
    bad = {
        "merchant_id": {"merchant_id": ""},
        "distance_m": {"distance_m": inf},
        "floor": {"floor": 301},
        "pickup": {"pickup": {"lat": 120, "lng": 30}},
        "placed_at": {"placed_at": {"seconds": 1}},
        "weather": {"weather": "x" * 129},
        "couriers": {"couriers": [{}] * 201},
        "couriers.distance_m": {"couriers": [{"distance_m": nan}]},
    }
    good = {"order_id": "good", "merchant_id": "4", "goods_type": "美食", "distance_m": 4000}
    reply = predict(server, *(good | each for each in bad.values()), good, {"merchant_id": "new"})
    *refused, found, new = reply.estimates
    assert [each.message.split(":")[0] for each in refused] == list(bad)
    assert all(each.reason and not each.stage_s for each in refused)
    assert (reply.model, found.order_id, found.reason) == ("eta/1", "good", "")
    assert found.stage_s[:] == pytest.approx([60, 240, 600, 800, 90], abs=60)
    assert (found.new_merchant, new.new_merchant) == (False, True)
    assert server.metric(
        "shunlu_fallbacks_total", method="PredictDeliveries", reason="NEW_MERCHANT"
    )


def test_limits_on_a_call(server):
    orders = [{"merchant_id": "4"}] * MAX_ORDERS
    assert len(predict(server, *orders).estimates) == MAX_ORDERS
    assert refusal(predict, server, *orders, {})[:3] == ("INVALID_ARGUMENT", "TOO_LARGE", "orders")
    assert refusal(record, server, *[{}] * 10_001)[1:3] == ("TOO_LARGE", "events")
    most = {str(n): ORDER for n in range(MAX_ORDERS)}
    assert len(post(server, body_with(**most))["ret"]) == MAX_ORDERS
    assert post(server, body_with(**most, more=ORDER))["code"] == 303
    assert "commas" in post(server, b'{"orders": {%s"": 0}}' % (b'"": 0,' * 640_001))["msg"]
    assert post(server, b"", **{"Content-Length": str(MAX_MESSAGE_BYTES + 1)})["code"] == 303


def test_events_bring_real_time_features_to_orders_of_the_present(server):
    order = {"merchant_id": "0", "goods_type": "tea", "distance_m": 1000}
    assert predict(server, order).estimates[0].fallbacks == ["NO_REAL_TIME"]
    common = {"order_id": "a", "merchant_id": "0", "place": {"lat": HERE.lat, "lng": HERE.lng}}
    events = [{"kind": kind, **common} for kind in range(1, 7)]
    results = record(server, *events, events[0], common)
    assert [each.outcome for each in results] == [APPLIED] * 6 + [STALE, REJECTED]
    old = order | {"placed_at": {"seconds": int(time.time()) - 700}}
    assert [e.fallbacks for e in predict(server, order, old).estimates] == [[], ["NO_REAL_TIME"]]
    now = ORDER | {"publish_time": f"{datetime.now(ZONE):%Y-%m-%d %H:%M:%S}"}
    answers = post(server, body_with(now=now, old=ORDER))["ret"].values()
    assert [each["msg"] for each in answers] == ["ok", "ok, without real-time features"]


def test_json_gives_the_wait_that_grpc_does(server):
    # 12:05 in Shanghai.
    placed_at = {"seconds": int(datetime.fromisoformat("2026-03-02T04:05Z").timestamp())}
    same = {"merchant_id": "4", "city_id": "1", "goods_type": "美食", "courier_distance_m": 850}
    wait_s = predict(server, same | {"placed_at": placed_at}).estimates[0].stage_s[2]
    spellings = [{}, {"user_id": "4"}, {"user_id": 4.0}, {"distance": "850"}, {"more": [1]}]
    spellings += [{"publish_time": "2026-03-02T04:05:00Z"}]
    reply = post(server, body_with(**{str(n): ORDER | each for n, each in enumerate(spellings)}))
    assert [each["pickup_duration"] for each in reply["ret"].values()] == pytest.approx(
        [wait_s] * 6, abs=0.1
    )
    assert wait_s == pytest.approx(600, abs=60)


def test_each_order_has_its_own_code(server):
    bad = [("user_id", value) for value in ("", True, [4], 4.5, "x" * 129)]
    bad += [("publish_time", value) for value in ("noon", "2026-02-30 12:00:00", "2026-03-02")]
    bad += [("distance", value) for value in (-1, "far", "nan", 10**400, 6e6)]
    bad += [("city_id", {}), ("goods_type", False)]
    orders = {
        **{f"301 {name} {n}": ORDER | {name: value} for n, (name, value) in enumerate(bad)},
        **{f"300 {name} absent": {k: v for k, v in ORDER.items() if k != name} for name in ORDER},
        "300 distance null": ORDER | {"distance": None},
        "301 object": 7,
        "201 unknown": ORDER | {"user_id": 77},
    }
    reply = post(server, body_with(**orders, good=ORDER))
    assert (reply["code"], reply["ret"].pop("good")["code"]) == (200, 200)
    assert list(reply["ret"]) == list(orders)
    for id, answer in reply["ret"].items():
        code, named, *_ = id.split()
        assert (answer["code"], answer["pickup_duration"]) == (int(code), 300), id
        assert named in answer["msg"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", 300),
        (b'{"orders": {', 300),
        ('{"orders": {"美": {}}, "default_value": 1}'.encode("gbk"), 300),
        ([], 301),
        ({"default_value": 1}, 301),
        ({"orders": [ORDER], "default_value": 1}, 301),
        ({"orders": {"a": ORDER}}, 302),
        *(({"orders": {}, "default_value": value}, 302) for value in (None, "soon", -1, True)),
        (b'\xef\xbb\xbf{"orders": {}, "default_value": 0}', 200),
    ],
)
def test_the_calls_code(server, body, code):
    reply = post(server, body)
    assert (reply["code"], reply["ret"]) == (code, {})


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """This server wants a certificate and a token, and starts with no model."""
    home = tmp_path_factory.mktemp("guarded")
    AUTHORITY.cert_pem.write_to_path(home / "ca.pem")
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(home / "own.pem")
    access = 'tls_cert = "own.pem"\ntls_key = "own.pem"\nclient_ca = "ca.pem"'
    with started(home, f'[access]\n{access}\nbackend_tokens = ["{BACKEND_TOKEN}"]') as backend:
        yield SimpleNamespace(server=backend.server, models=home / "models")


def post_securely(guarded, token=BACKEND_TOKEN, *, has_certificate=True):
    context = ssl.create_default_context(cadata=AUTHORITY.cert_pem.bytes().decode())
    if has_certificate:
        AUTHORITY.issue_cert("client.test").configure_cert(context)
    connection = HTTPSConnection(guarded.server.metrics_address, context=context)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return exchange(connection, body_with(a=ORDER), **headers)


def test_both_ports_have_the_same_access_rules(guarded):
    with caller(guarded.server, name="backend") as stranger:
        assert refusals(stranger, pb) == {("UNAUTHENTICATED", "BAD_TOKEN")}
    for token in (None, BACKEND_TOKEN[:-1]):
        status, reply = post_securely(guarded, token)
        assert (status, reply["code"], reply["ret"]) == (401, 401, {})
    with pytest.raises((OSError, HTTPException)):
        post_securely(guarded, has_certificate=False)
    with pytest.raises((OSError, HTTPException)):
        post(guarded, body_with(a=ORDER), Authorization=f"Bearer {BACKEND_TOKEN}")


def test_a_server_follows_promotions_and_says_what_it_lacks(guarded):
    with caller(guarded.server, name="backend", token=BACKEND_TOKEN) as backend:
        backend.eta = EtaServiceStub(backend.channel)
        assert refusal(predict, backend)[:2] == ("FAILED_PRECONDITION", "NO_MODEL")
    status, reply = post_securely(guarded)
    assert (status, reply["code"]) == (200, 400)

    merged = [lacking(each, 2) for each in deliveries(60)]
    promote(guarded.models, train(EtaSource(merged, ZONE), ["linear"]).version)
    wait_until(lambda: "no wait of its own" in post_securely(guarded)[1]["msg"])
    promote(guarded.models, trained().version)
    wait_until(lambda: post_securely(guarded)[1]["code"] == 200)
