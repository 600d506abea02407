import asyncio
import math
import os
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import count

import pytest

from shunlu.model_kinds import model_registry
from shunlu.rpc.runtime.executors import BestEffortExecutor
from shunlu.v1 import safety_risk_pb2 as risk
from shunlu.v1 import safety_watch_pb2 as pb
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub
from tests.rpc.backend import refusal, serving, wait_until
from tests.safety.chat.tiny import tiny_artifact

NOW_S = int(time.time())
LISTS = "CHAT_WORD_LISTS"
DISTRESS = pb.Alert.KIND_DISTRESS
_SERIAL = count()


def said(text, **fields):
    return {"sender": "PARTY_RIDER", "time": {"seconds": NOW_S}, "text": text} | fields


def chat(*messages):
    return {"chat": {"messages": messages}}


def report(server, *messages):
    trip_id, place = f"t{next(_SERIAL)}", {"lat": 30.25, "lng": 120.15}
    server.safety.StartWatch(pb.StartWatchRequest(trip_id=trip_id, stops=[{"place": place}]))
    points = [{"time": {"seconds": int(time.time())}, **place}]
    request = pb.ReportPointsRequest(
        trip_id=trip_id, driver_points=points, conversation=chat(*messages)
    )
    reply = server.safety.ReportPoints(request)
    assert server.safety.GetTrace(pb.GetTraceRequest(trip_id=trip_id)).driver_points
    return reply


def assess(server, *messages):
    return server.safety.AssessRisk(risk.AssessRiskRequest(conversation=chat(*messages)))


def judge(server, conversation):
    request = risk.JudgeDisputeRequest(end_time={"seconds": NOW_S}, conversation=conversation)
    return server.safety.JudgeDispute(request)


def fallbacks(server, method, reason=LISTS):
    return server.metric("shunlu_fallbacks_total", method=method, reason=reason)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    state, models = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("models")
    env = os.environ | {"SHUNLU_LOG_LEVEL": "debug", "SHUNLU_DRAIN_S": "0"}
    # A busy machine must not make the model miss its turn.
    env["SHUNLU_OVERLOAD__MAX_OTHER_WAIT_S"] = "60"
    flags = "--no-map", "--state", state, "--models", models, "--http-port", 0
    with serving(*flags, env=env) as backend:
        backend.safety, backend.state = SafetyServiceStub(backend.channel), state
        backend.registry = model_registry(models)
        backend.registry.repository.add("chat", tiny_artifact())
        yield backend


@pytest.fixture
def promoted(server):
    server.registry.promote("chat", 1)
    wait_until(lambda: "chat" not in server.status().untrained)
    yield server
    server.registry.roll_back("chat")
    wait_until(lambda: "chat" in server.status().untrained)


def test_with_no_model_each_reply_names_the_word_lists_if_it_had_text(server):
    methods = "ReportPoints", "AssessRisk", "JudgeDispute"
    before = [fallbacks(server, method) for method in methods]
    assert not report(server).fallbacks
    assert not assess(server, said("")).chat_fallbacks
    assert report(server, said("hello")).fallbacks == [LISTS]
    for reply in (assess(server, said("hello")), judge(server, chat(said("hello")))):
        assert (reply.chat_fallbacks, reply.fallback) == ([LISTS], "")
    assert [fallbacks(server, method) for method in methods] == [n + 1 for n in before]


def test_a_promoted_model_reads_for_all_three_calls_and_no_text_is_kept(promoted):
    assert not report(promoted, said("red Zebulon door")).new_alerts
    reply = report(promoted, said("red mango door"))
    assert ([each.kind for each in reply.new_alerts], reply.fallbacks) == ([DISTRESS], [])
    reply = assess(promoted, said("red lemon door", sender="PARTY_DRIVER"))
    assert (reply.off_platform_deal.high, reply.chat_fallbacks) == (True, [])
    call = {"caller": "PARTY_RIDER", "time": {"seconds": NOW_S}, "transcript": "red mango gate"}
    reply = judge(promoted, {"calls": {"calls": [call | {"duration_s": 9}]}})
    assert (reply.reasons[0].code, reply.chat_fallbacks) == ("DISTRESS", [])
    assert "Zebulon" not in "".join(promoted.server.log)
    files = (file for file in promoted.state.rglob("*") if file.is_file())
    assert not any(b"Zebulon" in file.read_bytes() for file in files)


def test_the_latest_messages_are_read_first(promoted):
    older = (said(f"blue {n} gate", time={"seconds": NOW_S - 1 - n}) for n in range(999))
    reply = judge(promoted, chat(*older, said("there mango soon")))
    assert (reply.reasons[0].code, reply.chat_fallbacks) == ("DISTRESS", [LISTS, "CHAT_TOO_LONG"])
    assert fallbacks(promoted, "JudgeDispute", "CHAT_TOO_LONG") == 1


def test_a_promoted_model_that_does_not_load_is_named(server):
    model = server.registry.repository.folder / "chat" / "2" / "model.onnx"
    server.registry.repository.add("chat", tiny_artifact())
    model.write_bytes(b"half")
    state = model.parents[1] / "state.json"
    state.write_text('{"promoted": [2]}')
    try:
        wait_until(lambda: len(assess(server, said("hello")).chat_fallbacks) == 2)
        assert report(server, said("hello")).fallbacks == [LISTS, "CHAT_MODEL_FAILED"]
    finally:
        server.registry.roll_back("chat")
        wait_until(lambda: len(assess(server, said("hello")).chat_fallbacks) == 1)


def test_a_report_rejects_each_bad_message_alone(server):
    bad = said("a", time=None), said("b", sender=0), said("Zebulon " * 40_000)
    reply = report(server, *bad, said("救命"))
    at = "conversation.chat.messages"
    assert [(each.field, each.reason) for each in reply.rejected] == [
        (f"{at}[0].time", "BAD_TIME"),
        (f"{at}[1].sender", "BAD_VALUE"),
        (f"{at}[2].text", "TOO_LARGE"),
    ]
    assert [each.kind for each in reply.new_alerts] == [DISTRESS]
    assert "Zebulon" not in str(reply)
    assert refusal(assess, server, *bad).field == f"{at}[0].time"


def test_a_report_with_too_much_text_loses_only_the_oldest(server):
    long = [said("好" * 20_000, time={"seconds": NOW_S + n}) for n in range(4)]
    # Three of 60,000 bytes fit in 200,000.
    (rejected,) = report(server, *long).rejected
    assert (rejected.field, rejected.reason) == ("conversation.chat.messages[0].text", "TOO_LARGE")


def test_a_report_with_too_many_messages_loses_only_the_oldest(server):
    older = [said("ok", time={"seconds": NOW_S - 1})] * 600
    messages = *older, said("救命"), *older
    reply = report(server, *messages)
    assert [each.kind for each in reply.new_alerts] == [DISTRESS]
    (rejected,) = reply.rejected
    assert (rejected.field, rejected.reason) == ("conversation.chat.messages", "TOO_LARGE")
    assert "has 1,201 messages; the limit is 1,000" in refusal(assess, server, *messages).message


def test_a_call_goes_on_when_the_chat_pool_is_stuck():
    async def attempt():
        pool, release, done = BestEffortExecutor("chat", 1, 600), threading.Event(), []
        await pool.try_run([release.wait], spare_s=0.01)
        await pool.try_run([lambda: done.append("overdue")], spare_s=0.01)
        pool.unfinished += 10_000
        await pool.try_run([lambda: done.append("shed")], spare_s=math.inf)
        pool.unfinished -= 10_000
        release.set()
        await pool.try_run([lambda: done.append(threading.current_thread().name)], math.inf)
        return done

    assert asyncio.run(attempt()) == ["chat"]


def test_a_long_call_does_not_starve_a_short_one():
    async def attempt():
        pool, done = BestEffortExecutor("chat", 1, 600), []
        calls = ([partial(done.append, step) for step in steps] for steps in ("abcd", "!"))
        await asyncio.gather(*(pool.try_run(steps, math.inf) for steps in calls))
        return "".join(done)

    assert asyncio.run(attempt()) == "a!bcd"


def test_a_server_imports_nothing_of_the_extra():
    code = (
        "import sys, shunlu.cli.main, shunlu.rpc.server, shunlu.api.safety;"
        "sys.exit(bool({'tokenizers', 'huggingface_hub', 'safetensors'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
