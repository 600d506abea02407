"""Replica sync, first in one process and then with two servers on one Valkey or Redis."""

import asyncio
import os
import re
import threading
import time
from contextlib import closing
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from shunlu.app import App, AppSettings
from shunlu.errors import Unavailable
from shunlu.rpc.runtime.executors import InlineExecutor
from shunlu.rpc.runtime.replica_sync import ReplicaSync, StoreState
from shunlu.store.freshness import Views
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from shunlu.v1.matching_pb2 import MatchOrdersRequest
from shunlu.v1.travel_pb2 import DeleteUserRequest, RecordActionsRequest
from shunlu.v1.travel_pb2_grpc import TravelServiceStub
from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, order, refusal, serving, trip, wait_until
from tests.store.valkey import running_valkey, swap


def test_a_call_leaves_the_event_loop_only_if_there_is_catching_up_to_do(tmp_path, monkeypatch):
    # On a clock that stands still, every call is short.
    monkeypatch.setattr("shunlu.rpc.runtime.executors.perf_counter", lambda: 0.0)
    caught_up_on = []

    async def scenario(app):
        replica_sync = ReplicaSync(app.store, app.catch_up, 300)
        executor = InlineExecutor("calls", 1.0)
        views = Views(app.store, lambda _: caught_up_on.append(threading.current_thread().name))

        def call():
            assert replica_sync.before_call(views, time.perf_counter(), time.time()) == 0
            return threading.current_thread().name

        assert [await executor.run(call) for _ in range(2)] == ["calls", "MainThread"]
        app.store.write([Record("note", "id", 1, b"", time.time() + 60, 0)], time.time())
        assert [await executor.run(call) for _ in range(2)] == ["calls", "MainThread"]

    with closing(App(AppSettings(no_map=True, state=tmp_path, workers=2), time.time())) as app:
        asyncio.run(scenario(app))
    assert caught_up_on == ["calls", "calls"]


def test_a_replica_that_was_away_too_long_reloads(tmp_path, monkeypatch):
    with closing(SqliteStore(tmp_path, is_shared=True)) as store:
        monkeypatch.setattr("time.time", lambda: 1000.0)
        replica_sync = ReplicaSync(store, lambda _: None, max_stale_s=1e9)
        replica_sync.poll(1000.0 + 3600)
        assert replica_sync.state is StoreState.FRESH
        with pytest.raises(Unavailable, match="away from its store for too long"):
            replica_sync.before_call(Views(store), 0, 1000.0 + 3601)
        replica_sync.poll(1000.0 + 3601)
        assert replica_sync.state is StoreState.MUST_RELOAD


@pytest.mark.parametrize(
    ("is_shared", "after_400_s", "after_2_hours"),
    [(True, "TOO_STALE", "MUST_RELOAD"), (False, "STALE", "FRESH")],
)
def test_only_a_shared_store_leaves_memory_too_stale(
    tmp_path, monkeypatch, is_shared, after_400_s, after_2_hours
):
    def fail():
        raise Unavailable("STORE_FAILED", "the disk does not answer.")

    with closing(SqliteStore(tmp_path, is_shared=is_shared)) as store:
        replica_sync, start_s = ReplicaSync(store, lambda _: None, max_stale_s=300), time.time()
        with monkeypatch.context() as outage:
            outage.setattr(store, "check", fail)
            replica_sync.poll(start_s + 400)
        assert replica_sync.state.name == after_400_s
        replica_sync.poll(start_s + 7200)
        assert replica_sync.state.name == after_2_hours


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with running_valkey(
        tmp_path_factory.mktemp("store"), "--repl-diskless-sync-delay", "0"
    ) as server:
        yield server


@pytest.fixture(scope="module")
def replicas(store, tmp_path_factory):
    """The first serves stale reads for 300 s, and the second serves none."""

    def replica(max_stale_s):
        flags = "--roads", TOWN.folder, "--state", tmp_path_factory.mktemp("state")
        env = os.environ | {"SHUNLU_DRAIN_S": "0", "SHUNLU_MAX_STALE_S": str(max_stale_s)}
        return serving(*flags, "--store", store.url, "--http-port", 0, env=env)

    with replica(300) as tolerant, replica(0) as strict:
        yield tolerant, strict


def listed(replica):
    return [match.order_id for match in replica.match(trip()).matches]


def health(replica):
    """Tells whether reads, and writes, are SERVING."""
    checks = (replica.health.Check(HealthCheckRequest(service=s)) for s in ("", "shunlu.writes"))
    return tuple(check.status == HealthCheckResponse.SERVING for check in checks)


def stale_s(replica):
    _, call = replica.matching.MatchOrders.with_call(MatchOrdersRequest(trip=trip()))
    return float(dict(call.trailing_metadata()).get("shunlu-stale-s", 0))


def test_a_write_on_one_replica_is_seen_at_once_on_the_other(replicas):
    one, other = replicas
    for _ in range(10):
        sent = one.stored(order())
        assert listed(other) == [sent.order_id]
        other.remove(sent)
        assert listed(one) == []


def test_without_the_store_reads_are_stale_and_writes_refused_until_it_is_back(store, replicas):
    tolerant, strict = replicas
    before = strict.stored(order())
    assert (listed(tolerant), stale_s(tolerant)) == ([before.order_id], 0)

    store.kill()
    assert refusal(tolerant.put, order())[:2] == ("UNAVAILABLE", "STORE_LOST")
    assert listed(tolerant) == [before.order_id]
    assert stale_s(tolerant) > 0
    assert refusal(strict.match, trip())[:2] == ("UNAVAILABLE", "STORE_LOST")
    wait_until(lambda: (health(tolerant), health(strict)) == ((True, False), (False, False)))
    assert tolerant.metric("shunlu_fallbacks_total", method="MatchOrders", reason="STALE") == 2
    assert tolerant.metric("shunlu_store_lost") == 1

    store.start()
    wait_until(lambda: health(tolerant) == health(strict) == (True, True))
    after = strict.stored(order())
    assert (sorted(listed(tolerant)), stale_s(tolerant)) == ([before.order_id, after.order_id], 0)
    tolerant.clear()


def test_a_full_store_takes_only_removals_and_cancellations(store, replicas):
    one, other = replicas
    driver, rider, leaver = one.stored(trip()), one.stored(order()), one.stored(order())
    assert one.book(driver, rider).booked
    travel = TravelServiceStub(one.channel)
    action = {"user_id": "ann", "kind": "KIND_CLICK", "item_id": "inn"}
    travel.RecordActions(RecordActionsRequest(actions=[action]))

    store.client.config_set("maxmemory", 1)
    assert refusal(one.put, order())[:2] == ("RESOURCE_EXHAUSTED", "DISK_FULL")
    wait_until(lambda: health(one) == health(other) == (True, False))
    assert one.remove(leaver)[0].outcome == APPLIED
    assert one.cancel(driver, rider, reopen=True).reopened
    assert one.cancel(driver).cancelled
    assert travel.DeleteUser(DeleteUserRequest(user_id="ann")).deleted_actions == 1
    assert (listed(other), stale_s(other)) == ([rider.order_id], 0)

    store.client.config_set("maxmemory", 0)
    wait_until(lambda: health(one) == health(other) == (True, True))
    one.clear()


def test_writes_are_not_serving_while_the_store_is_a_replica(store, replicas, tmp_path):
    tolerant, strict = replicas
    before = tolerant.stored(order())
    with running_valkey(tmp_path, "--replicaof", "127.0.0.1", str(store.port)) as standby:
        swap(store, standby)
        wait_until(lambda: (health(tolerant), health(strict)) == ((True, False), (False, False)))
        assert refusal(tolerant.put, order())[:2] == ("UNAVAILABLE", "STORE_LOST")
        swap(standby, store)
    wait_until(lambda: health(tolerant) == health(strict) == (True, True))
    assert listed(strict) == [before.order_id]
    tolerant.clear()


def test_a_damaged_record_is_named_and_the_manual_says_how_to_drop_it(store, replicas):
    sent = replicas[0].stored(order())
    wait_until(lambda: all(map(listed, replicas)))
    store.client.hset("shunlu:records:order", sent.order_id, "junk")
    refused = refusal(replicas[0].get, sent)
    assert (refused.reason, sent.order_id in refused.message) == ("STORE_DAMAGED", True)
    page = (Path(__file__).parents[3] / "docs/scaling.md").read_text()
    for command in re.findall(r"^\w+ shunlu:\w+:KIND ID$", page, re.MULTILINE):
        words = command.replace("KIND ID", f"order {sent.order_id}").split()
        assert store.client.execute_command(*words) == 1
    assert (replicas[0].get(sent), list(replicas[0].pages("orders"))) == (None, [[]])
    replicas[0].remove(sent)
    assert listed(replicas[1]) == []


def test_replicas_of_an_emptied_store_load_afresh_and_never_serve_the_old_book(store, replicas):
    def answers(replica):
        try:
            assert listed(replica) == []
        except grpc.RpcError:
            return False
        return True

    replicas[0].stored(order())
    assert [len(listed(replica)) for replica in replicas] == [1, 1]
    store.client.flushall()
    wait_until(lambda: all(map(answers, replicas)))
    sent = replicas[0].stored(order())
    assert listed(replicas[1]) == [sent.order_id]
