"""Real servers whose store has no room."""

import resource
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, order, refusal, serving, trip, wait_until
from tests.rpc.services.test_subsidies import promote, quote
from tests.rpc.workers import logged
from tests.small_disk import small_disk
from tests.store.valkey import running_valkey

WRITES = "shunlu.writes"


def listed(backend):
    return {match.order_id for match in backend.match(trip()).matches}


class Rides:
    """An open order, an open trip and two bookings."""

    def __init__(self, backend):
        self.order, self.trip = backend.stored(order()), backend.stored(trip())
        self.bookings = [
            (backend.stored(trip(watched=True)), backend.stored(order())) for _ in range(2)
        ]
        assert all(backend.book(*each).booked for each in self.bookings)

    def end(self, backend):
        assert backend.remove(self.order)[0].outcome == APPLIED
        assert backend.remove(self.trip)[0].outcome == APPLIED
        (kept, rider), (cancelled, _) = self.bookings
        assert backend.cancel(kept, rider).cancelled
        assert backend.cancel(cancelled).cancelled

    def assert_ended(self, backend):
        (kept, _), (cancelled, _) = self.bookings
        assert [backend.get(each) for each in (self.order, self.trip, cancelled)] == [None] * 3
        assert not backend.get(kept).booked
        assert self.order.order_id not in listed(backend)


def assert_is_full(backend):
    wait_until(lambda: not backend.is_serving(WRITES))
    assert backend.is_serving()
    assert refusal(backend.put, order())[:2] == ("RESOURCE_EXHAUSTED", "DISK_FULL")
    assert (backend.metric("shunlu_store_full"), backend.metric("shunlu_store_lost")) == (1, 0)


def fill_with_orders(backend):
    """They go the other way, so that no search lists them."""
    with suppress(grpc.RpcError):
        while True:
            results = backend.put(*(order("d", "b", rider_id="r" * 128) for _ in range(500)))
            if results[-1].outcome != APPLIED:
                return


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_stops_only_the_writes_that_add(tmp_path, workers):
    (models := tmp_path / "models").mkdir()
    with small_disk(tmp_path / "disk", 32) as disk:
        flags = "--roads", TOWN.folder, "--state", disk.folder / "state", "--models", models
        flags += "--workers", workers, "--http-port", 0
        with serving(*flags) as backend:
            stays, before, after = backend.stored(order()), Rides(backend), Rides(backend)
            disk.fill()
            assert_is_full(backend)
            before.end(backend)
            before.assert_ended(backend)
            assert not logged(backend, "worker ended")
        assert backend.server.process.returncode == 0

        # Whatever room the server has given back is taken too.
        disk.fill()
        promote(models, 5)
        with serving(*flags) as backend:
            assert not backend.is_serving(WRITES)
            assert_is_full(backend)
            before.assert_ended(backend)
            assert stays.order_id in listed(backend)
            after.end(backend)
            after.assert_ended(backend)
            subsidies = IncentiveServiceStub(backend.channel)
            zero = quote(subsidies)
            assert (zero.amount, zero.reason, zero.provisional) == (0, "DISK_FULL", True)
            fallbacks = {"method": "GetSubsidy", "reason": "DISK_FULL"}
            wait_until(lambda: backend.metric("shunlu_fallbacks_total", **fallbacks) == 1)

            disk.free()
            wait_until(lambda: backend.is_serving(WRITES))
            assert backend.stored(order()).order_id in listed(backend)
            assert quote(subsidies).amount == 5
            assert not logged(backend, "worker ended")
            assert not logged(backend, "call failed")


def test_a_store_at_the_limit_on_a_file_s_size(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    flags = "--roads", TOWN.folder, "--state", tmp_path, "--http-port", 0
    with serving(*flags, preexec_fn=limit) as backend:
        rides = Rides(backend)
        fill_with_orders(backend)
        assert_is_full(backend)
        assert "size limit of 8,388,608 bytes" in refusal(backend.put, order()).message
        backend.server.process.kill()
    with serving(*flags, preexec_fn=limit) as backend:
        assert_is_full(backend)
        rides.end(backend)
        rides.assert_ended(backend)


def test_a_redis_at_its_maxmemory(tmp_path):
    with running_valkey(tmp_path / "store") as store:
        flags = "--roads", TOWN.folder, "--state", tmp_path / "state", "--http-port", 0
        with serving(*flags, "--store", store.url) as backend:
            rides = Rides(backend)
            store.client.config_set("maxmemory", 1)
            assert_is_full(backend)
        with serving(*flags, "--store", store.url) as backend:
            assert_is_full(backend)
            rides.end(backend)
            rides.assert_ended(backend)
            assert quote(IncentiveServiceStub(backend.channel)).reason == "DISK_FULL"
            store.client.config_set("maxmemory", 0)
            wait_until(lambda: backend.is_serving(WRITES))


MIB = 1 << 20


@pytest.mark.parametrize("workers", [1, 2])
def test_on_a_real_disk_that_fills_old_logs_go_and_writes_go_on(tmp_path, workers):
    with small_disk(tmp_path / "disk", 100) as disk:
        table = disk.folder / "logs/responses"
        table.mkdir(parents=True)
        hours = [datetime.now(UTC) - timedelta(hours=ago) for ago in (5, 4, 3)]
        files = [table / f"{hour:%Y-%m-%dT%H}.parquet" for hour in hours]
        for file in files:
            file.write_bytes(bytes(8 * MIB))
        flags = "--roads", TOWN.folder, "--state", disk.folder, "--workers", workers
        with serving(*flags, "--http-port", 0) as backend:
            disk.fill()
            # A tenth of the disk is 10 MiB, which takes two hours.
            wait_until(lambda: backend.metric("shunlu_evicted_log_bytes_total") >= 16 * MIB)
            assert [file.exists() for file in files] == [False, False, True]
            wait_until(lambda: backend.is_serving("shunlu.writes"))
            backend.stored(order())
            assert backend.match(trip()).feasible_count == 1
            wait_until(lambda: any(table.glob("*/*.parquet")))
