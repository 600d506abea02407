"""Health, reflection, metrics, logs and status."""

import json
import re

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from shunlu.rpc.services.failure_series import FALLBACKS, REJECTIONS
from shunlu.v1.coupons_pb2 import GetCouponsRequest
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from shunlu.v1.subsidies_pb2 import GetSubsidyRequest
from tests.cli.run import shunlu
from tests.rpc.backend import order, place, refusal, trip, wait_until

SERVICES = [
    f"shunlu.v1.{name}Service"
    for name in ("Matching", "Roads", "Event", "Admin", "Model", "Experiment")
]


@pytest.mark.parametrize("service", ["", *SERVICES])
def test_health(backend, service):
    reply = backend.health.Check(HealthCheckRequest(service=service))
    assert reply.status == HealthCheckResponse.SERVING


def test_reflection_lists_the_services(backend):
    assert set(SERVICES) < set(ProtoReflectionDescriptorDatabase(backend.channel).get_services())


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_each_version_of_reflection_describes_every_service_that_it_lists(backend, version):
    call = backend.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    (listed,) = call(iter([ServerReflectionRequest(list_services="")]))
    names = [service.name for service in listed.list_services_response.service]
    assert {*SERVICES, f"grpc.reflection.{version}.ServerReflection"} < set(names)
    replies = call(ServerReflectionRequest(file_containing_symbol=name) for name in names)
    for name, reply in zip(names, replies, strict=True):
        file = FileDescriptorProto.FromString(
            reply.file_descriptor_response.file_descriptor_proto[0]
        )
        assert name in [f"{file.package}.{service.name}" for service in file.service]


def test_failure_counters_exist_before_the_first_failure(backend):
    page = backend.metrics_page()
    for series in (
        'calls_total{code="INTERNAL",method="Book"}',
        'rejections_total{method="UpsertOrders",reason="DISK_FULL"}',
        'rejections_total{method="UpsertTrips",reason="BOOK_FULL"}',
        'rejections_total{method="GetTrips",reason="OVERLOADED"}',
        'fallbacks_total{method="MatchTrips",reason="RULE_RANKED"}',
    ):
        assert f"shunlu_{series} 0.0" in page
    assert all(f'method="{name}",reason="INTERNAL"' in page for name in FALLBACKS | REJECTIONS)
    status = backend.status()
    assert all([*status.calls.values(), *status.rejections.values()])


def test_more_open_streams_than_threads_block_nothing(backend):
    streams = [backend.health.Watch(HealthCheckRequest()) for _ in range(100)]
    assert {next(stream).status for stream in streams} == {HealthCheckResponse.SERVING}
    backend.stored(order())
    assert backend.match(trip()).feasible_count == 1
    assert backend.health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    for stream in streams:
        stream.cancel()


def test_metrics_count_calls_stages_rejections_and_the_book(backend):
    series = [
        ("shunlu_calls_total", {"method": "MatchOrders", "code": "OK"}),
        ("shunlu_calls_total", {"method": "MatchOrders", "code": "INVALID_ARGUMENT"}),
        ("shunlu_call_seconds_count", {"method": "MatchOrders"}),
        ("shunlu_stage_seconds_count", {"method": "MatchOrders", "stage": "rerank"}),
        ("shunlu_rejections_total", {"method": "UpsertOrders", "reason": "OFF_ROAD"}),
        ("shunlu_rejections_total", {"method": "MatchOrders", "reason": "MISSING_PLACE"}),
        ("shunlu_book_size", {"kind": "order"}),
    ]

    def read():
        backend.status()  # A call is counted just after its reply, and so before the next one's.
        return [backend.metric(name, **labels) for name, labels in series]

    before = read()
    backend.put(order(), order(), order((1, 11)), order(), order((1, 11)))
    for _ in range(4):
        backend.match(trip())
    refusal(backend.match, trip(None))
    assert [now - then for now, then in zip(read(), before, strict=True)] == [4, 1, 4, 4, 2, 1, 3]


def test_the_log_is_json_and_holds_nothing_that_callers_sent(backend):
    log = backend.server.log
    first = len(log)
    backend.put(order(rider_id="private"), order((1.23456, 11.65432), order_id="private"))
    backend.match(trip(driver_id="private"))
    refusal(backend.route, "a", (1.23456, 11.65432))
    wait_until(lambda: any('"Route"' in line for line in log[first:]))

    # gRPC's own notices, as of a connection that another test closed, are plain text.
    ours = [line for line in log if not re.match(r"[IWE]\d{4} |WARNING: All log messages", line)]
    lines = [json.loads(line) for line in ours]
    assert {"method": "Route", "code": "INVALID_ARGUMENT"}.items() < lines[-1].items()
    assert "private" not in "".join(log)
    assert not re.search(r"\d\.\d{4}", "".join(ours))


def test_status(backend):
    backend.put(order(), order(), order(None))
    backend.stored(trip())

    shown = shunlu("status", "--address", backend.server.address).out
    assert "roads:  town.osm, free-flow times\norders: 2 open\ntrips:  1 open\n" in shown
    assert re.search(r"rejections:\n(.*\n)*  MISSING_PLACE +\d", shown)

    found = json.loads(shunlu("status", "--json", "--address", backend.server.address).out)
    assert (found["book"]["open_orders"], found["rankers"]["one_off"]) == (2, "rule")
    assert found["calls"]["UpsertTrips OK"] >= 1


def test_a_service_without_its_model_says_what_to_train(backend):
    incentives = IncentiveServiceStub(backend.channel)
    ride = GetSubsidyRequest(origin=place("a"), destination=place("e"))
    assert "`shunlu subsidy plan`" in incentives.GetSubsidy(ride).message
    assert "`shunlu coupons plan`" in incentives.GetCoupons(GetCouponsRequest()).message
    untrained = backend.status().untrained
    assert len(untrained) == 8
    for command in untrained.values():
        assert "--promote" in shunlu(*command.partition(" …")[0].split()[1:], "--help").out
