"""The dispatcher, with methods that stall or fail on demand."""

import asyncio
import logging
import threading
from contextlib import asynccontextmanager

import grpc
import pytest

from shunlu._native import check_deadline
from shunlu.rpc.runtime import executors
from shunlu.rpc.runtime.auth import AccessControl
from shunlu.rpc.runtime.dispatch import Dispatcher, Method, Service
from shunlu.rpc.runtime.logs import JsonLines
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc_settings import AccessSettings, OverloadSettings
from shunlu.v1.roads_pb2 import DESCRIPTOR, RouteRequest, RouteResponse
from shunlu.v1.roads_pb2_grpc import RoadsServiceStub
from tests.rpc.backend import until


@pytest.fixture
def metrics():
    return Metrics()


@asynccontextmanager
async def answering(answer, metrics, executor=None):
    executor, server = executor or executors.BoundedExecutor("lookups", 1, 1.0), grpc.aio.server()
    methods = dict.fromkeys(["Route", "Table", "UpdateTraffic"], Method(answer, executor))
    Dispatcher(AccessControl(AccessSettings()), metrics).add(
        server, Service(DESCRIPTOR.services_by_name["RoadsService"], methods, None)
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel, asyncio.timeout(60):
            yield RoadsServiceStub(channel).Route, executor
    finally:
        await server.stop(None)


class Stalling:
    def __init__(self):
        self.started = 0
        self.go = threading.Event()

    def __call__(self, request, call):
        self.started += 1
        self.go.wait(60)
        return RouteResponse()


def test_a_call_whose_deadline_passes_in_the_queue_is_never_started(metrics):
    async def scenario():
        async with answering(stalling := Stalling(), metrics) as (call, executor):
            first = call(RouteRequest())
            await until(lambda: stalling.started)
            late = call(RouteRequest(), timeout=0.5)
            assert await late.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            await until(lambda: metrics.totals("calls", "code"))
            stalling.go.set()
            await first
            await until(lambda: not executor.unfinished)
            assert stalling.started == 1

    asyncio.run(scenario())
    assert metrics.totals("calls", "code") == {"OK": 1, "DEADLINE_EXCEEDED": 1}


def test_a_search_that_has_started_stops_at_its_deadline(metrics):
    def endless(request, call):
        while True:
            check_deadline(ahead_s=0)

    async def scenario():
        every = executors.Executors(OverloadSettings())
        async with answering(endless, metrics, every.searches) as (call, _):
            late = call(RouteRequest(), timeout=1)
            assert await late.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            await until(lambda: metrics.totals("calls", "code") and not every.unfinished)

    asyncio.run(scenario())


def test_a_call_past_capacity_is_refused_at_once_and_counted(metrics, monkeypatch):
    monkeypatch.setattr(executors, "_MAX_WAITING", 1)

    async def scenario():
        async with answering(stalling := Stalling(), metrics) as (call, executor):
            admitted = [call(RouteRequest()) for _ in range(2)]
            await until(lambda: executor.unfinished == 2)
            assert await call(RouteRequest()).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            stalling.go.set()
            await asyncio.gather(*admitted)

    asyncio.run(scenario())
    assert metrics.totals("calls", "code") == {"OK": 2, "RESOURCE_EXHAUSTED": 1}
    assert metrics.totals("rejections", "reason") == {"OVERLOADED": 1}


def test_a_bug_is_logged_without_what_the_caller_sent(metrics, caplog):
    def buggy(request, call):
        raise KeyError(request.places[0].lat)

    async def scenario():
        async with answering(buggy, metrics) as (call, _):
            failed = call(RouteRequest(places=[{"lat": 30.2571}]))
            assert await failed.code() is grpc.StatusCode.INTERNAL
            assert "30.2571" not in await failed.details()

    asyncio.run(scenario())
    (line,) = (JsonLines().format(r) for r in caplog.records if r.levelno == logging.ERROR)
    assert '"error": "KeyError"' in line
    assert "buggy" in line
    assert "30.2571" not in line
