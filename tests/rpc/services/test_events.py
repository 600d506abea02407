from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import grpc
import pytest

from tests.events.serving import logged
from tests.high_street import TOWN
from tests.rpc.backend import APPLIED, REJECTED, order, refusal, serving, shown, trip, wait_until


@pytest.mark.parametrize(
    ("fields", "reason", "field"),
    [
        ({"kind": 0}, "BAD_VALUE", "kind"),
        ({"kind": 99}, "BAD_VALUE", "kind"),
        ({"request_id": ""}, "MISSING_ID", "request_id"),
        ({"item_id": "x" * 129}, "TOO_LARGE", "item_id"),
        ({"item_id": "another"}, "NOT_LISTED", "item_id"),
        ({"time": None}, "BAD_TIME", "time"),
        ({"time": {"seconds": 1_800_000_000_000}}, "BAD_TIME", "time"),
        ({"position": 2**32 - 1}, "BAD_VALUE", "position"),
    ],
)
def test_a_bad_event_does_not_fail_its_batch(backend, fields, reason, field):
    rider, request = backend.stored(order()).order_id, backend.match(trip()).request_id
    bad, good = backend.record(shown(request, rider, **fields), shown(request, rider))
    assert (bad.outcome, bad.reason, bad.message.split(":")[0]) == (REJECTED, reason, field)
    assert (good.outcome, good.reason) == (APPLIED, "")


def test_a_batch_has_a_limit(backend):
    assert refusal(backend.record, *[shown("r", "o")] * 10_001).reason == "TOO_LARGE"


def test_no_acknowledged_event_is_lost_to_a_kill(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNLU_LOGS__WRITE_EVERY_S", "0.01")
    flags = "--roads", TOWN.folder, "--state", tmp_path, "--http-port", 0
    acknowledged = []

    def report(backend, request):
        with suppress(grpc.RpcError):
            for n in count():
                backend.record(shown(f"{request}-{n}", "o"))
                acknowledged.append(f"{request}-{n}")

    with serving(*flags) as backend, ThreadPoolExecutor(2) as pool:
        rider, request = backend.stored(order()).order_id, backend.match(trip()).request_id
        for name in "ab":
            pool.submit(report, backend, name)
        # So that some are in the logs, and some only in the store.
        wait_until(lambda: any(tmp_path.glob("logs/events/**/*.parquet")))
        enough = len(acknowledged) + 20
        wait_until(lambda: len(acknowledged) > enough)
        backend.server.process.kill()
    with serving(*flags) as backend:
        (late,) = backend.record(shown(request, rider))
        assert (late.outcome, late.reason) == (APPLIED, "UNKNOWN_REQUEST")
        wait_until(lambda: backend.metric("shunlu_untied_events_total") == 1)
        last = backend.match(trip()).request_id

    found = {id for (id,) in logged(tmp_path / "logs", "events", "request_id")}
    assert found >= {request, *acknowledged}
    # A shutdown writes what still waits.
    assert (last, rider) in logged(tmp_path / "logs", "responses", "request_id, item_id")


def test_logs_that_cannot_be_written_stop_no_call_and_lose_no_event(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNLU_LOGS__WRITE_EVERY_S", "0.01")
    (tmp_path / "logs").mkdir()
    in_the_way = [tmp_path / "logs" / table for table in ("responses", "events")]
    for file in in_the_way:
        file.touch()
    with serving("--roads", TOWN.folder, "--state", tmp_path, "--http-port", 0) as backend:
        rider = backend.stored(order()).order_id
        backend.match(trip())
        wait_until(lambda: backend.metric("shunlu_failed_upkeep_total"))
        wait_until(lambda: backend.metric("shunlu_unlogged_responses") == 1)
        assert backend.record(shown(backend.match(trip()).request_id, rider))[0].outcome == APPLIED
        wait_until(lambda: any("cannot be written" in line for line in backend.server.log))
        for file in in_the_way:
            file.unlink()
    assert logged(tmp_path / "logs", "events", "kind") == [("posted",), ("shown",)]
