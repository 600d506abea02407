"""A server's start, stop and kill, and its memory under large requests."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

import shunlu_kernels
from shunlu.v1 import matching_pb2 as pb
from tests.high_street import TOWN
from tests.rpc.backend import (
    APPLIED,
    STALE,
    at,
    order,
    place,
    refusal,
    route,
    serving,
    trip,
    wait_until,
)


@pytest.mark.parametrize("shared", ["--port", "--http-port", "--state"])
def test_a_second_server_fails_at_once(backend, tmp_path, shared):
    flags = {"--port": 0, "--state": tmp_path, "--roads": TOWN.folder}
    flags[shared], words = {
        "--port": (backend.server.address.partition(":")[2], "already in use"),
        "--http-port": (backend.server.metrics_address.partition(":")[2], "already in use"),
        "--state": (backend.state, "another server is using"),
    }[shared]
    command = [sys.executable, "-m", "shunlu", "serve", *(f"{k}={v}" for k, v in flags.items())]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert second.returncode == 1
    (line,) = second.stderr.splitlines()
    assert words in line
    backend.stored(order())


def test_sigterm_turns_health_and_lets_calls_finish(tmp_path):
    env = os.environ | {"SHUNLU_DRAIN_S": "0.5"}
    with (
        serving("--roads", TOWN.folder, "--state", tmp_path, env=env) as backend,
        closing(sqlite3.connect(tmp_path / "store.sqlite")) as slow_disk,
    ):

        def takes_no_calls():
            with suppress(grpc.RpcError):
                return not backend.health.Check(HealthCheckRequest())
            return True

        slow_disk.execute("BEGIN IMMEDIATE")
        write = backend.matching.UpsertOrders.future(pb.UpsertOrdersRequest(orders=[order()]))
        health = backend.health.Watch(HealthCheckRequest())
        assert next(health).status == HealthCheckResponse.SERVING

        backend.server.process.terminate()
        assert next(health).status == HealthCheckResponse.NOT_SERVING
        wait_until(takes_no_calls)
        assert not write.done()
        slow_disk.rollback()
        assert write.result().results[0].outcome == APPLIED
        assert backend.server.process.wait(60) == 0
    assert '"event": "stopped"' in backend.server.log[-1]


def test_sigkill_during_writes_loses_nothing_acknowledged(tmp_path):
    kept, removed, booked = [], [], []

    def write_until_killed(backend):
        with suppress(grpc.RpcError):
            while True:
                keep, remove, book = batch = [order(seats=1) for _ in range(3)]
                backend.put(*batch)
                kept.append(keep)
                backend.remove(remove)
                removed.append(remove)
                driver = backend.stored(trip())
                booked.append((driver, book))
                backend.book(driver, book)

    for goal in (20, 40, 60, None):
        with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
            assert [backend.get(each) for each in kept] == kept
            assert not removed or {result.outcome for result in backend.put(*removed)} == {STALE}
            # Acknowledged or not, a booking is whole: the order is open or in its trip.
            assert all(len(backend.get(t).booked) + bool(backend.get(o)) == 1 for t, o in booked)
            listed = sum(map(len, backend.pages("orders")))
            assert backend.match(trip()).feasible_count == listed
            if goal:
                with ThreadPoolExecutor(4) as pool:
                    writers = [pool.submit(write_until_killed, backend) for _ in range(4)]
                    try:
                        wait_until(lambda goal=goal: len(removed) >= goal)
                    finally:
                        backend.server.process.kill()
                assert not any(writer.exception() for writer in writers)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_takes_no_more_is_an_error_and_searches_go_on(backend):
    def limit_files(size):
        resource.prlimit(backend.server.process.pid, resource.RLIMIT_FSIZE, (size, hard))

    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    backend.stored(order())
    limit_files(0)
    try:
        assert refusal(backend.put, order())[:2] == ("RESOURCE_EXHAUSTED", "DISK_FULL")
        assert backend.match(trip()).feasible_count == 1
    finally:
        limit_files(soft)
    backend.stored(order())
    assert backend.match(trip()).feasible_count == 2


def use_everything(backend):
    daily = {"weekdays": range(1, 8), "local_time": "08:00", "time_zone": "Europe/Berlin"}
    drivers = [
        trip(route=route()),
        trip(route=route(), progress={"place": place("a"), "time": at(0)}),
        trip(route=route(), departure_window=None, recurrence=daily),
        trip(route=route(), departure_window=None, recurrence=daily | {"local_time": "20:00"}),
        trip(end=None, scene=pb.SCENE_NEARBY),
    ]
    backend.match(drivers[0])
    backend.put(*drivers)
    riders = [order(), order("c", "e"), order(pickup_window=None, recurrence=daily)]
    backend.put(*riders)
    pooled = backend.book(drivers[0], riders[0]).plan.trip
    for driver in (*drivers, pooled):
        backend.match(driver)
        backend.plan(driver)
        backend.check(driver, riders[1])
    for rider in riders:
        backend.match(rider)
    if backend.status().book.roads:
        backend.route("a", "f", "e")
        backend.table("ab", "ef")
        backend.reload()
    backend.clear()


@pytest.mark.parametrize(
    "map_flags", [("--roads", TOWN.folder), ("--no-map",)], ids=["map", "none"]
)
def test_no_kernel_is_compiled_or_loaded_once_it_serves(tmp_path, map_flags):
    # Numba then prints a line whenever it loads a kernel or saves a new one.
    env = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    printed = tmp_path / "printed"
    with (
        printed.open("w") as out,
        serving(*map_flags, "--state", tmp_path / "state", env=env, stdout=out) as backend,
    ):
        at_start = printed.read_text()
        use_everything(backend)
        assert "[cache]" in at_start
        assert printed.read_text().removeprefix(at_start) == ""


def test_it_runs_from_a_read_only_install_with_no_home(tmp_path):
    # Files stand where Numba would make its folders, since permissions do not stop root.
    kernels = tmp_path / "shunlu_kernels"
    source = Path(shunlu_kernels.__file__).parent
    shutil.copytree(source, kernels, ignore=shutil.ignore_patterns("__pycache__"))
    (kernels / "__pycache__").touch()
    env = {k: v for k, v in os.environ.items() if k not in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    env |= {"HOME": os.devnull, "PYTHONPATH": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    env["NUMBA_OPT"] = "0"  # It compiles every kernel afresh.
    flags = ["--roads", TOWN.folder, "--state", tmp_path / "state"]

    with serving(*flags, env=env, stdout=subprocess.PIPE) as backend:
        # All at once: the seconds spent compiling must not count as the usual time of a search.
        request = pb.MatchOrdersRequest(trip=trip())
        calls = [backend.matching.MatchOrders.future(request) for _ in range(30)]
        assert {call.code() for call in calls} == {grpc.StatusCode.OK}
        assert backend.check(trip(), order()).feasible
        backend.server.process.terminate()
        assert "[cache]" not in backend.server.process.stdout.read()


DAILY = {"weekdays": range(1, 8), "local_time": "08:00", "time_zone": "UTC"}


@pytest.fixture
def fresh(tmp_path):
    with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
        yield backend


def peak_bytes(backend):
    status = Path(f"/proc/{backend.server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def test_the_days_of_a_regular_order_share_its_blocked_ids(fresh):
    blocked_ids = [f"{i:07}" for i in range(1000)]
    regular = [
        order(pickup_window=None, recurrence=DAILY, blocked_ids=blocked_ids) for _ in range(6000)
    ]
    before = peak_bytes(fresh)
    for first in range(0, len(regular), 20):
        assert {each.outcome for each in fresh.put(*regular[first : first + 20])} == {APPLIED}
    # A packed copy for each of seven days would alone take over seven times the bytes.
    assert peak_bytes(fresh) - before < 7 * sum(each.ByteSize() for each in regular)


def test_32_mib_of_empty_orders_are_refused_unparsed(fresh):
    upsert = fresh.channel.unary_unary("/shunlu.v1.MatchingService/UpsertOrders")
    raw, before = b"\x0a\x00" * (16 << 20), peak_bytes(fresh)
    assert refusal(upsert, raw)[:3] == ("INVALID_ARGUMENT", "TOO_LARGE", "orders")
    # gRPC makes a few copies. Parsed, the orders would take 80 times the bytes.
    assert peak_bytes(fresh) - before < 8 * len(raw)
