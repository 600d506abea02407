import asyncio
import os
import time
from contextlib import ExitStack, closing, redirect_stdout
from io import StringIO
from itertools import count

import grpc
import msgspec
import pytest
from prometheus_client import CollectorRegistry

from shunlu.app import App, AppSettings
from shunlu.geo import Datum
from shunlu.models.folder import open_model
from shunlu.models.repository import Repository
from shunlu.rpc.runtime.auth import AccessControl
from shunlu.rpc.runtime.dispatch import Dispatcher
from shunlu.rpc.runtime.executors import Executors, Streams
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.registry import all_services
from shunlu.rpc.services.safety.subscription import Subscriptions
from shunlu.rpc.services.safety.watch_messages import WatchMessages
from shunlu.rpc_settings import AccessSettings, OverloadSettings
from shunlu.safety.watch.feed import BACKLOG, AlertEvent
from shunlu.safety.watch.watches import PointReport
from shunlu.v1 import safety_watch_pb2 as pb
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub
from tests.cli.run import shunlu
from tests.rpc.backend import refusal, serving, wait_until
from tests.safety.watch.rides import TURNING_BACK, drive, judged, place, stop, two_processes
from tests.safety.watch.samples import FORMAT_1
from tests.test_docs import ADDRESS, examples

START_S = round(time.time() - 3600) // 15 * 15
POINTS = [
    pb.GpsPoint(time={"seconds": int(time_s)}, lat=lat, lng=lng)
    for time_s, lat, lng in drive(*TURNING_BACK, start_s=START_S)
]
STOPS = [{"place": {"lat": 0, "lng": place(5000).lng}}]
TOKEN = "backend-0123456789abcdef"
_SERIAL = count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    state, models = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("models")
    env = os.environ | {"SHUNLU_DRAIN_S": "0", "SHUNLU_SAFETY__LABELS__ASK_ALERTED": "1"}
    flags = "--no-map", "--state", state, "--models", models, "--http-port", 0
    with serving(*flags, env=env) as backend:
        backend.safety, backend.models = SafetyServiceStub(backend.channel), models
        yield backend


def start(safety, **fields):
    usual = {"trip_id": f"t{next(_SERIAL)}", "stops": STOPS, "start_time": {"seconds": START_S}}
    safety.StartWatch(request := pb.StartWatchRequest(**usual | fields))
    return request.trip_id


def report(safety, trip_id, points):
    return safety.ReportPoints(pb.ReportPointsRequest(trip_id=trip_id, driver_points=points))


def subscribe(safety, **fields):
    stream = safety.SubscribeAlerts(pb.SubscribeAlertsRequest(**fields), timeout=60)
    stream.initial_metadata()
    return stream


def test_the_example_of_the_manual_prints_what_it_shows(server):
    names = {}
    for code, shown in [each[1:] for each in examples("docs/watch.md") if each[0] == "python"][:2]:
        with redirect_stdout(StringIO()) as printed:
            exec(code.replace(ADDRESS, server.server.address), names)
        assert printed.getvalue() == shown
    # Its reader starts at cursor 1, before all that a single process holds.
    with closing(names["all_news"](cursor=1)) as news:
        assert next(news).missed
        assert next(news).HasField("alert")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_reader_that_is_cut_before_its_first_message_resumes_with_no_gap(tmp_path, workers):
    with serving("--no-map", "--state", tmp_path, "--workers", workers) as backend:
        safety = SafetyServiceStub(backend.channel)
        # First with no alert yet, and then with an earlier one, which must not come again.
        for _ in range(2):
            stream = subscribe(safety)
            cursor = int(dict(stream.initial_metadata())["shunlu-cursor"])
            stream.cancel()
            (in_the_gap,) = report(safety, start(safety), POINTS[:100]).new_alerts

            stream = subscribe(safety, after_cursor=cursor)
            assert dict(stream.initial_metadata())["shunlu-cursor"] == str(cursor)
            assert next(stream).alert == in_the_gap
            stream.cancel()


def test_an_alert_reaches_the_reply_and_more_subscribers_than_there_are_threads(server):
    safety = server.safety
    other, trip_id = start(safety), start(safety)
    raised = server.metric("shunlu_alerts_total", kind="deviation", change="raised")
    with ExitStack() as opened:
        streams = [subscribe(safety, trip_ids=[trip_id]) for _ in range(30)]
        for stream in streams:
            opened.callback(stream.cancel)
        report(safety, other, POINTS)
        reply = report(safety, trip_id, POINTS[:100])
        (alert,) = reply.new_alerts
        assert [next(stream).alert for stream in streams] == [alert] * 30
        assert server.metric("shunlu_open_streams") == 30

        stops = [{"place": {"lng": place(-900).lng}, "kind": "KIND_PICKUP"}, *STOPS]
        update = pb.UpdateStopsRequest(
            trip_id=trip_id, stops=stops, time={"seconds": START_S + 210}
        )
        assert safety.UpdateStops(update).withdrawn_alert_ids == [alert.alert_id]
        assert next(streams[0]).withdrawn == alert
    assert (alert.kind, alert.time.seconds - START_S) == (pb.Alert.KIND_DEVIATION, 450)
    assert (reply.source, reply.estimated, reply.alert_count) == ("rules", True, 1)
    assert server.metric("shunlu_alerts_total", kind="deviation", change="raised") == raised + 2
    wait_until(lambda: server.metric("shunlu_open_streams") == 0)


def test_the_end_gives_the_verdict_and_leaves_a_trace(server):
    trip_id = start(server.safety)
    report(server.safety, trip_id, POINTS)
    ended = server.safety.EndWatch(pb.EndWatchRequest(trip_id=trip_id))
    trace = server.safety.GetTrace(pb.GetTraceRequest(trip_id=trip_id))
    assert (len(ended.new_alerts), len(ended.alerts), ended.ask_rider) == (0, 1, True)
    assert (trace.state, trace.alerts) == (trace.STATE_ENDED, ended.alerts)
    assert [p.time.seconds - START_S for p in trace.driver_points] == [0, 210, 510, 1100]
    assert trace.expire_time.seconds == pytest.approx(time.time() + 30 * 86_400, abs=600)
    assert refusal(report, server.safety, trip_id, POINTS)[:2] == ("NOT_FOUND", "NOT_WATCHED")


def test_bad_points_do_not_fail_their_batch(server):
    when = POINTS[0].time
    bad = [
        pb.GpsPoint(lat=1, lng=1),
        pb.GpsPoint(time=when),
        pb.GpsPoint(time=when, lat=float("nan"), lng=1),
        pb.GpsPoint(time={"seconds": 1000 * START_S}, lat=1, lng=1),
    ]
    reply = report(server.safety, start(server.safety), bad * 3 + POINTS)
    assert (reply.rejected_count, len(reply.rejected), len(reply.new_alerts)) == (12, 10, 1)
    assert [(each.field, each.reason) for each in reply.rejected[:4]] == [
        ("driver_points[0].time", "BAD_TIME"),
        ("driver_points[1]", "MISSING_PLACE"),
        ("driver_points[2]", "BAD_PLACE"),
        ("driver_points[3].time", "BAD_TIME"),
    ]


@pytest.mark.parametrize(
    ("fields", "reason", "field"),
    [
        ({"trip_id": ""}, "MISSING_ID", "trip_id"),
        ({"stops": []}, "BAD_STOPS", "stops"),
        ({"stops": STOPS * 65}, "TOO_LARGE", "stops"),
        ({"stops": [{}]}, "MISSING_PLACE", "stops[0].place"),
        ({"stops": [STOPS[0] | {"kind": 9}]}, "BAD_STOPS", "stops[0].kind"),
        ({"start_time": {"seconds": START_S + 86_400}}, "BAD_TIME", "start_time"),
    ],
)
def test_a_bad_start_is_refused(server, fields, reason, field):
    assert refusal(start, server.safety, **fields)[:3] == ("INVALID_ARGUMENT", reason, field)


def test_a_promoted_model_takes_over_in_the_middle_of_a_trip(server):
    safety, version = server.safety, open_model(FORMAT_1 / "trees", "deviation")
    trip_id = start(safety)
    assert report(safety, trip_id, POINTS[:20]).source == "rules"
    Repository(server.models).add("deviation", version.artifact)
    assert not shunlu("models", "promote", "deviation/1", "--models", server.models).error
    wait_until(lambda: report(safety, trip_id, []).source == "deviation/1")
    far_back = drive((100, 1000), (700, -5000), start_s=START_S)
    points = [{"time": {"seconds": int(t)}, "lng": lng} for t, _, lng in far_back]
    (alert,) = report(safety, trip_id, points).new_alerts
    assert (alert.source, alert.reasons[-1].code) == ("deviation/1", "BASE_RATE")
    assert not shunlu("models", "rollback", "deviation", "--models", server.models).error
    wait_until(lambda: report(safety, trip_id, []).source == "rules")


def test_a_stop_ends_streams_and_the_next_server_carries_on_in_the_callers_datum(tmp_path):
    env = os.environ | {"SHUNLU_DATUM": "gcj02"}
    with serving("--no-map", "--state", tmp_path, env=env) as backend:
        safety = SafetyServiceStub(backend.channel)
        trip_id, stream = start(safety), subscribe(safety)
        (alert,) = report(safety, trip_id, POINTS[:100]).new_alerts
        cursor = next(stream).cursor
        backend.server.process.terminate()
        assert refusal(next, stream).code == "UNAVAILABLE"
        assert backend.server.process.wait(60) == 0
        assert not any('"error"' in line or "Traceback" in line for line in backend.server.log)
    with closing(App(AppSettings(no_map=True, state=tmp_path), time.time())) as app:
        trace = app.watches.trace(trip_id, time.time())
        after, ((_, event),) = app.watches.feed.after(cursor)
    assert after != cursor
    assert event.alert.id == alert.alert_id
    # At 450 s it is 300 m west of where it began.
    assert (alert.place.lat, alert.place.lng) == pytest.approx((0, place(-300).lng), abs=2e-6)
    first = trace.driver_points()[0]
    assert (first.lat, first.lng) == pytest.approx(Datum.GCJ02.to_wgs84(0, 10), abs=1e-6)


def test_a_stream_passes_the_gate_and_tells_a_slow_reader_what_it_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(Streams, "MAX_OPEN", 1)
    (alert,) = judged(drive(*TURNING_BACK))

    async def scenario(app):
        metrics, executors, server = Metrics(), Executors(OverloadSettings()), grpc.aio.server()
        dispatcher = Dispatcher(AccessControl(AccessSettings(backend_tokens=[TOKEN])), metrics)
        for service in all_services(app, metrics, executors):
            dispatcher.add(server, service)
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        await server.start()
        async with grpc.aio.insecure_channel(address) as channel, asyncio.timeout(60):
            call, request = SafetyServiceStub(channel).SubscribeAlerts, pb.SubscribeAlertsRequest()
            bearer = [("authorization", f"Bearer {TOKEN}")]
            assert await call(request).code() == grpc.StatusCode.UNAUTHENTICATED
            stream = call(request, metadata=bearer)
            await stream.initial_metadata()
            assert await call(request, metadata=bearer).code() == grpc.StatusCode.RESOURCE_EXHAUSTED

            first = app.watches.feed.cursor
            event = AlertEvent(msgspec.structs.replace(alert, reasons=()), is_withdrawn=False)
            app.watches.feed.publish([event] * (BACKLOG + 5))
            missed, then = await stream.read(), await stream.read()
            assert (missed.missed, missed.cursor - first, then.cursor - first) == (True, 5, 6)
            stream.cancel()
            while executors.streams.open:
                await asyncio.sleep(0.01)

            request.after_cursor = app.watches.feed.cursor - 1
            executors.streams.end()
            last = call(request, metadata=bearer)
            assert (await last.read()).alert.alert_id == alert.id
            assert "stopping" in await last.details()
        await server.stop(None)

    with closing(App(AppSettings(no_map=True, state=tmp_path), time.time())) as app:
        asyncio.run(scenario(app))


def test_a_subscriber_resumes_on_a_process_that_is_behind(tmp_path):
    async def first_news(watches, cursor):
        subscriptions = Subscriptions(
            watches, Streams(), WatchMessages(Datum.WGS84), CollectorRegistry()
        )
        with subscriptions.open(pb.SubscribeAlertsRequest(after_cursor=cursor)) as stream:
            return await asyncio.wait_for(anext(stream.messages), 60)

    with two_processes(tmp_path) as both:
        ahead, behind = both.processes
        ahead.start("t", [stop(5000)], START_S, START_S)
        report = PointReport(drive(*TURNING_BACK, start_s=START_S)[:100])
        (alert,) = ahead.report("t", report, START_S + 500).raised
        cursor = ahead.feed.cursor
        ahead.update_stops("t", [stop(-900), stop(5000)], START_S + 210, START_S + 500)
        assert asyncio.run(first_news(behind, cursor)).withdrawn.alert_id == alert.id
