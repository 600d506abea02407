"""Load shedding, on a clock that moves only when a test says so."""

import asyncio
import functools
import gc
import threading
import time
import weakref
from contextlib import suppress

import pytest

from shunlu._native import check_deadline
from shunlu.errors import Exhausted
from shunlu.rpc.runtime import executors
from shunlu.rpc.runtime.executors import (
    Batchable,
    BoundedExecutor,
    Executors,
    InlineExecutor,
    leave_event_loop,
    outside_deadline,
)
from shunlu.rpc_settings import OverloadSettings
from tests.rpc.backend import until


class Clock:
    now_s = 0.0

    def advance(self, step_s):
        self.now_s += step_s


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(executors, "perf_counter", lambda: clock.now_s)
    return clock


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


async def prime(executor, clock, service_s):
    for _ in range(300):
        await executor.run(lambda: clock.advance(service_s))


def fill(executor, work):
    """Submits calls until one is shed, and returns those that were admitted."""
    admitted = []
    with pytest.raises(Exhausted, match="Back off") as raised:
        admitted.extend(executor.run(work) for _ in range(10_000))
    assert raised.value.reason == "OVERLOADED"
    return admitted


def thread_name():
    return threading.current_thread().name


async def where(executor, calls):
    """Returns an L for each call that runs on the loop, and a t for each on the thread."""
    threads = [await executor.run(threading.current_thread) for _ in range(calls)]
    return "".join("L" if each is threading.current_thread() else "t" for each in threads)


@pytest.mark.parametrize(
    "make", [lambda s: BoundedExecutor("calls", 1, s), lambda s: InlineExecutor("calls", s)]
)
@on_a_loop
async def test_a_burst_may_wait_ten_times_as_long_as_a_standing_queue(make, clock, gate):
    executor = make(0.0355)
    await prime(executor, clock, 0.01)
    burst = fill(executor, gate.wait)
    # One runs, and the others each found 0 to 35 calls of 10 ms waiting.
    assert len(burst) == 1 + 36
    gate.set()
    await asyncio.gather(*burst)

    gate.clear()
    await prime(executor, clock, 0.01)
    standing = [executor.run(gate.wait) for _ in range(2)]
    clock.advance(2)
    standing += fill(executor, gate.wait)
    # Two seconds into a queue, only 0 to 3.
    assert len(standing) == 1 + 4
    gate.set()
    assert await asyncio.gather(*standing) == [True] * 5
    assert await executor.run(lambda: "again") == "again"


@on_a_loop
async def test_a_queue_is_bounded_however_short_its_calls_seem(gate):
    admitted = fill(BoundedExecutor("calls", 2, 1.0), gate.wait)
    assert len(admitted) == 2 + 2000
    gate.set()
    await asyncio.gather(*admitted)


@on_a_loop
async def test_a_full_pool_leaves_the_others_free(gate):
    every = Executors(OverloadSettings())
    writes = fill(every.writes, gate.wait)
    for executor in (every.searches, every.lookups, every.admin):
        assert await executor.run(lambda: "answered") == "answered"
    assert every.unfinished == len(writes)
    gate.set()
    await asyncio.gather(*writes)
    assert every.unfinished == 0


@on_a_loop
async def test_short_calls_run_on_the_loop_but_every_32nd():
    assert await where(InlineExecutor("calls", 1.0), 65) == 2 * ("t" + 31 * "L") + "t"


@on_a_loop
async def test_calls_that_overlap_leave_the_loop_for_a_second(clock):
    executor = InlineExecutor("calls", 1.0)
    await asyncio.gather(executor.run(int), executor.run(int))
    assert await where(executor, 3) == "ttt"
    clock.advance(1.1)
    assert await where(executor, 3) == "LLL"


@on_a_loop
async def test_slow_calls_stay_off_the_loop(clock):
    executor = InlineExecutor("calls", 1.0)
    await prime(executor, clock, 0.1)
    assert await where(executor, 3) == "ttt"


@on_a_loop
async def test_an_error_reaches_its_caller_from_the_thread_and_from_the_loop():
    executor = InlineExecutor("calls", 1.0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            await executor.run(lambda: 1 / 0)
    assert executor.unfinished == 0


@on_a_loop
async def test_a_large_request_stays_off_the_loop():
    executor = InlineExecutor("calls", 1.0)
    await executor.run(int)
    assert await executor.run(thread_name, 4000) == "MainThread"
    assert await executor.run(thread_name, 4001) == "calls"


@on_a_loop
async def test_work_that_would_block_the_loop_starts_again_on_the_thread():
    executor, starts = InlineExecutor("calls", 1.0), []

    def work():
        starts.append(thread_name())
        leave_event_loop()
        return "done"

    await executor.run(int)
    assert await executor.run(work) == "done"
    assert starts == ["MainThread", "calls"]


class EndlessSearch:
    def __init__(self, gate):
        self._gate = gate
        self.starts = []

    def __call__(self):
        self.starts.append(thread_name())
        while not self._gate.is_set():
            check_deadline(ahead_s=0)
        return "found"

    async def is_long(self):
        await until(lambda: "long searches" in self.starts)


@on_a_loop
async def test_a_long_search_moves_on_and_holds_up_no_other(gate):
    every, search = Executors(OverloadSettings()), EndlessSearch(gate)
    await every.searches.run(int)
    found = asyncio.ensure_future(every.searches.run(search))
    await search.is_long()
    assert search.starts == ["MainThread", "searches", "long searches"]
    assert {await every.searches.run(thread_name) for _ in range(32)} == {"MainThread", "searches"}
    assert every.unfinished == 1
    gate.set()
    assert await found == "found"


@on_a_loop
async def test_a_long_search_stops_when_its_call_is_cancelled(gate):
    every, search = Executors(OverloadSettings()), EndlessSearch(gate)
    found = asyncio.ensure_future(every.searches.run(search))
    await search.is_long()
    found.cancel()
    await until(lambda: not every.unfinished)


@on_a_loop
async def test_a_very_large_search_starts_as_a_long_one():
    assert await Executors(OverloadSettings()).searches.run(thread_name, 50_001) == "long searches"


@on_a_loop
async def test_catching_up_is_not_taken_from_a_budget():
    def catch_up():
        until_s = time.thread_time() + 0.1
        while time.thread_time() < until_s:
            check_deadline(ahead_s=0)

    def search():
        outside_deadline(catch_up)
        check_deadline(ahead_s=0)
        return thread_name()

    assert await Executors(OverloadSettings()).searches.run(search) == "searches"


class Halver:
    """Refuses an odd number, and has a fault at 0."""

    def __init__(self):
        self.batches = []

    def __call__(self, numbers):
        self.batches.append(list(numbers))
        if 0 in numbers:
            raise ZeroDivisionError
        return [ValueError(n) if n % 2 else n // 2 for n in numbers]


async def queued_together(gate, works, cancelled=()):
    executor, started = BoundedExecutor("calls", 1, 1.0), threading.Event()
    first = executor.run(lambda: (started.set(), gate.wait()))
    started.wait()
    futures = [executor.run(work) for work in works]
    for i in cancelled:
        futures[i].cancel()
    gate.set()
    _, *outcomes = await asyncio.gather(first, *futures, return_exceptions=True)
    await until(lambda: not executor.unfinished)
    return [type(each) if isinstance(each, BaseException) else each for each in outcomes]


@on_a_loop
async def test_calls_that_have_queued_go_together_and_fail_alone(gate):
    halver, other = Halver(), Halver()
    works = [Batchable(halver, 2), Batchable(other, 8), Batchable(halver, 3), Batchable(halver, 6)]
    outcomes = await queued_together(gate, [*works, Batchable(halver, 4), str], cancelled=[3])
    assert outcomes == [1, 4, ValueError, asyncio.CancelledError, 2, ""]
    assert (halver.batches, other.batches) == ([[2, 3, 4]], [[8]])


@on_a_loop
async def test_a_fault_in_a_batch_fails_only_its_own_call(gate):
    halver = Halver()
    outcomes = await queued_together(gate, [Batchable(halver, n) for n in (2, 0, 4)])
    assert outcomes == [1, ZeroDivisionError, 2]


@on_a_loop
async def test_a_batch_has_a_limit_and_waits_for_nothing(gate):
    halver = Halver()
    await queued_together(gate, [Batchable(halver, 2)] * 17)
    assert list(map(len, halver.batches)) == [16, 1]


@on_a_loop
async def test_a_failed_call_frees_its_request_with_no_collection():
    def work():
        raise KeyError

    executor, request = BoundedExecutor("calls", 1, 1.0), weakref.ref(work)
    gc.disable()
    try:
        with suppress(KeyError):
            await executor.run(work)
        del work
        await until(lambda: request() is None)
    finally:
        gc.enable()


@on_a_loop
async def test_small_writes_that_queue_share_a_commit(gate):
    writes, halver = Executors(OverloadSettings()).small_writes, Halver()
    started = threading.Event()
    held = writes.run(lambda: (started.set(), gate.wait()))
    await until(started.is_set)
    waiting = [writes.run(Batchable(halver, item)) for item in (2, 4)]
    assert await writes.run(thread_name, 4001) == "writes"
    gate.set()
    await asyncio.gather(held, *waiting)
    assert halver.batches == [[2, 4]]
