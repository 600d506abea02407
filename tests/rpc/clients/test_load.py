import json
import socket
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from shunlu.cli.load import load
from shunlu.errors import InvalidInput, Unavailable
from shunlu.rpc.clients.load import open_loop
from shunlu.rpc.clients.load.open_loop import CallOutcome, call_on_schedule
from shunlu.rpc.clients.load.steps import CallStats
from shunlu.rpc.clients.load.traffic import CALLS
from tests.high_street import TOWN
from tests.rpc.backend import order


def test_a_stall_counts_against_every_call_that_it_held_up(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, perf_counter=lambda: clock.now_s)
    clock.sleep = lambda s: setattr(clock, "now_s", clock.now_s + s)
    monkeypatch.setattr(open_loop, "time", clock)
    takes_s = iter([0, 2.5, 0, 0, 0])

    def send():
        clock.sleep(next(takes_s))
        future = Future()
        future.code = lambda: SimpleNamespace(name="OK")
        future.set_result(None)
        return "call", future

    # The call due at 1 s ends at 3.5 s, so those due at 2 s and 3 s wait until then.
    outcomes = call_on_schedule(send, range(5))
    assert [each.latency_ms for each in outcomes] == [0, 2500, 1500, 500, 0]
    assert [each.sent_late_ms for each in outcomes] == [0, 0, 1500, 500, 0]


def test_a_timeout_is_in_the_percentiles_and_a_refusal_is_not():
    ended = [("OK", 2), ("OK", 4), ("DEADLINE_EXCEEDED", 9000), *[("RESOURCE_EXHAUSTED", 1)] * 5]
    figures = CallStats.of([CallOutcome("call", code, ms, 0) for code, ms in ended])
    assert (figures.calls, figures.latency_ms["p50"]) == (8, 4)
    assert figures.failures == {"DEADLINE_EXCEEDED": 1, "RESOURCE_EXHAUSTED": 5}


@pytest.fixture
def run(backend, tmp_path, monkeypatch):
    monkeypatch.setattr("shunlu.cli.load._JOURNEYS", 200)
    usual = {"rates": "100,50", "seconds": 1, "open_orders": 300, "open_trips": 50}
    usual["address"] = backend.server.address
    return lambda **flags: load(TOWN.folder, tmp_path, **usual | flags)


def test_every_call_of_the_mix_arrives_and_the_book_is_left_empty(backend, run, tmp_path):
    def searches():
        return backend.metric("shunlu_calls_total", method="MatchOrders", code="OK")

    before = searches()
    run()
    report = json.loads((tmp_path / "report.json").read_text())
    steps = [step["by_call"] for step in report["steps"]]
    assert [step["all"]["calls"] for step in steps] == [50, 100]
    assert {name for step in steps for name in step} == {"all", *CALLS}
    assert ([step["all"]["failures"] for step in steps], report["rejected"]) == ([{}, {}], {})
    assert searches() - before == sum(step["MatchOrders"]["calls"] for step in steps)
    assert (backend.status().book.open_orders, backend.status().book.open_trips) == (0, 0)
    assert "<svg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("first", ["a", "z"])
def test_a_book_with_real_orders_is_left_alone(backend, run, first):
    backend.stored(order(order_id=f"{first}{time.time()}"))
    with pytest.raises(InvalidInput, match="holds other orders"):
        run()
    assert backend.status().book.open_orders == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"mix": "Match=1"}, "--mix: 'Match' is none of MatchOrders"),
        ({"rates": "10,nan"}, "--rates: 'nan' is not a number above 0"),
        ({"rates": "1e9"}, "at most 10,000,000 calls"),
    ],
)
def test_bad_flags_are_named(run, flags, message):
    with pytest.raises(InvalidInput, match=message):
        run(**flags)


def test_a_server_that_is_not_there_is_named(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Unavailable, match=address):
            run(address=address)
