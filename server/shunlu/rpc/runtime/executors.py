"""Each kind of call has its own thread pool, which sheds load when its queue is too long."""

import asyncio
import logging
import math
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from time import perf_counter
from types import TracebackType
from typing import Any, Generic, TypeVar

from shunlu._native import Deadline, DeadlineExceeded
from shunlu.errors import Exhausted, ShunluError, Unavailable
from shunlu.rpc_settings import OverloadSettings
from shunlu.threads import lower_priority

# A queue that has not emptied for this long is a standing queue, and not a burst.
_STANDING_QUEUE_S = 1.0
BURST_ALLOWANCE = 10
_MAX_WAITING = 2000
_MAX_BATCHED = 16
_SHORT_BYTES = 4000

Item = TypeVar("Item")
Result = TypeVar("Result")
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]
_Settled = tuple[asyncio.Future[Any], Any]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Batchable(Generic[Item, Result]):
    """This work runs together with any that waits for the same `run_all`: dynamic batching.

    `run_all` returns each item's result or error. It may be run again, so it is idempotent.
    """

    run_all: Callable[[Sequence[Item]], Sequence[Result | Exception]]
    item: Item

    def __call__(self) -> Result:
        (outcome,) = self.run_all([self.item])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class WouldBlock(Exception):
    """Inline work raises this before it changes anything, and is then restarted on a thread."""


class Deferred(Exception):
    """A method raises this before it changes anything, to have slow work done on another pool.

    The method is restarted once `wait` returns, and holds no thread meanwhile. `wait` takes the
    seconds that the call can spare.
    """

    def __init__(self, wait: Callable[[float], Awaitable[None]]) -> None:
        self.wait = wait


def is_on_event_loop() -> bool:
    return asyncio._get_running_loop() is not None


def leave_event_loop() -> None:
    """Restarts inline work on a thread. Call it before blocking, and before any side effect."""
    if is_on_event_loop():
        raise WouldBlock


class BoundedExecutor:
    """This thread pool sheds load: it refuses a call whose expected wait is too long."""

    def __init__(self, name: str, threads: int, max_wait_s: float) -> None:
        self._name = name
        self._threads = threads
        self._max_wait_s = max_wait_s
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._mean_service_s = 0.0
        self._queued_since_s = math.inf
        self.unfinished = 0
        for _ in range(threads):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    def run(self, work: Callable[[], Result], request_bytes: int = 0) -> Awaitable[Result]:
        """Queues the work. If its future is cancelled first, as at a deadline, it never starts."""
        if self.unfinished < self._threads:
            self._queued_since_s = math.inf
        else:
            self._admit()
        future = self._loop.create_future()
        self.unfinished += 1
        self._jobs.put((work, future))
        return future

    def _admit(self) -> None:
        now_s = perf_counter()
        self._queued_since_s = min(self._queued_since_s, now_s)
        is_burst = now_s - self._queued_since_s < _STANDING_QUEUE_S
        waiting = self.unfinished - self._threads
        wait_s = waiting * self._mean_service_s / self._threads
        max_wait_s = self._max_wait_s * (BURST_ALLOWANCE if is_burst else 1)
        if waiting >= _MAX_WAITING or wait_s > max_wait_s:
            message = f"too many {self._name} are waiting. Back off, and retry."
            raise Exhausted("OVERLOADED", message)

    def _work(self) -> None:
        while True:
            groups = _grouped(self._next_jobs())
            while groups:
                self._report(*self._do(groups.pop(0)))

    def _next_jobs(self) -> list[_Job]:
        """Takes this thread's share of what has queued. It never waits for a batch to fill."""
        jobs = [self._jobs.get()]
        with suppress(Empty):
            for _ in range(min(self._jobs.qsize() // self._threads, _MAX_BATCHED - 1)):
                if not isinstance(jobs[-1][0], Batchable):
                    break
                jobs.append(self._jobs.get_nowait())
        return jobs

    def _do(self, group: list[_Job]) -> tuple[int, list[_Settled]]:
        wanted = [(work, future) for work, future in group if not future.cancelled()]
        started_s = perf_counter()
        outcomes = self._outcomes([work for work, _ in wanted])
        self._record_service_time(started_s, len(wanted))
        return len(group), list(zip((future for _, future in wanted), outcomes, strict=True))

    def _report(self, count: int, settled: list[_Settled]) -> None:
        for _, outcome in settled:
            if isinstance(outcome, Exception) and outcome.__traceback__:
                _clear_frames(outcome.__traceback__)
        self._loop.call_soon_threadsafe(self._finish, count, settled)

    def _outcomes(self, works: list[Callable[[], Any]]) -> Sequence[Any]:
        batched = [work for work in works if isinstance(work, Batchable)]
        if len(batched) > 1:
            try:
                return self._call(partial(batched[0].run_all, [work.item for work in batched]))
            except (ShunluError, DeadlineExceeded):
                pass  # Each then runs alone, so that only the call at fault fails.
            except Exception:
                log.exception("batch failed", extra={"pool": self._name})
        return [self._outcome(work) for work in works]

    def _outcome(self, work: Callable[[], Any]) -> Any:
        try:
            return self._call(work)
        except Exception as error:  # noqa: BLE001 - the future raises it
            return error

    def _call(self, work: Callable[[], Result]) -> Result:
        return work()

    def _record_service_time(self, started_s: float, count: int = 1) -> None:
        self._mean_service_s += (perf_counter() - started_s - count * self._mean_service_s) / 32

    def _finish(self, count: int, settled: list[_Settled]) -> None:
        self.unfinished -= count
        for future, outcome in settled:
            if not future.cancelled():
                settle = (
                    future.set_exception if isinstance(outcome, Exception) else future.set_result
                )
                settle(outcome)


def _grouped(jobs: list[_Job]) -> list[list[_Job]]:
    groups: dict[object, list[_Job]] = {}
    for work, future in jobs:
        key = work.run_all if isinstance(work, Batchable) else future
        groups.setdefault(key, []).append((work, future))
    return list(groups.values())


def _clear_frames(trace: TracebackType) -> None:
    """Frees the locals of an error's frames, and of their callers that have returned.

    They would keep the request until a collection, and take the event loop long to free.
    """
    traceback.clear_frames(trace)
    for frame, _ in traceback.walk_stack(trace.tb_frame):
        with suppress(RuntimeError):
            frame.clear()


class SmallWriteExecutor(BoundedExecutor):
    """Gives small writes one thread, so that those which queue are one transaction. On several
    threads, each would take the GIL from the searches a dozen times.
    """

    def __init__(self, max_wait_s: float, large_writes: BoundedExecutor) -> None:
        self._large_writes = large_writes
        super().__init__("small writes", 1, max_wait_s)

    def run(self, work: Callable[[], Result], request_bytes: int = 0) -> Awaitable[Result]:
        return super().run(work) if request_bytes <= _SHORT_BYTES else self._large_writes.run(work)


class CancellableExecutor(BoundedExecutor):
    """Stops a search that has started, once its call is cancelled."""

    async def run(self, work: Callable[[], Result], request_bytes: int = 0) -> Result:
        deadline = Deadline(budget_s=math.inf)
        try:
            return await super().run(partial(deadline.run, work))
        finally:
            deadline.cancel()


class BackgroundExecutor(CancellableExecutor):
    """Runs long work at the searches' priority, which the threads that it starts inherit."""

    def _work(self) -> None:
        lower_priority()
        super()._work()


class BestEffortExecutor(BackgroundExecutor):
    """Runs work that a call can do without. Its overload delays a call, but never fails one."""

    async def try_run(self, steps: Iterable[Callable[[], None]], spare_s: float) -> None:
        """Returns when the steps are done, shed or overdue. A step that has started goes on.

        Each step queues anew, so calls are served round-robin, and a long one starves no other.
        """
        with suppress(Exhausted, TimeoutError):
            async with asyncio.timeout(min(self._max_wait_s, spare_s)):
                for step in steps:
                    await self.run(step)


class InlineExecutor(BoundedExecutor):
    """Runs most calls inline on the event loop, as long as they are short and do not overlap.

    That saves each call two thread wake-ups. But a busy loop cannot see a queue building up inside
    gRPC, so every 32nd call goes to the thread as a probe. If another call arrives meanwhile, all
    calls go to the thread for a second, where load shedding applies.
    """

    _SHORT_S = 0.005
    _MAX_INLINE_RUN = 31

    def __init__(self, name: str, max_wait_s: float, threads: int = 1) -> None:
        super().__init__(name, threads, max_wait_s)
        self._overlapped_s = -math.inf
        self._inline_run = self._MAX_INLINE_RUN

    def run(self, work: Callable[[], Result], request_bytes: int = 0) -> Awaitable[Result]:
        if self.unfinished:
            self._overlapped_s = perf_counter()
        is_quiet = perf_counter() - self._overlapped_s > _STANDING_QUEUE_S
        is_short = self._mean_service_s < self._SHORT_S and request_bytes <= _SHORT_BYTES
        if is_quiet and is_short and self._inline_run < self._MAX_INLINE_RUN:
            self._inline_run += 1
            return self._run_inline(work)
        self._inline_run = 0
        return super().run(work)

    async def _run_inline(self, work: Callable[[], Result]) -> Result:
        started_s = perf_counter()
        try:
            return self._call(work)
        except WouldBlock:
            pass
        finally:
            self._record_service_time(started_s)
        return await super().run(work)


class SearchExecutor(InlineExecutor):
    """Gives each search a budget of processor time, since its cost is not known beforehand.

    A search that exceeds its budget is restarted: from the event loop on this executor's threads,
    and from there in the pool of long searches, where it runs until it ends or is cancelled.
    """

    _ON_LOOP = Deadline(budget_s=0.015)
    _ON_THREAD = Deadline(budget_s=0.03)
    # Parsing cannot be stopped, and that of a longer request could pass the budget by itself.
    _LONG_BYTES = 50_000

    def __init__(self, max_wait_s: float, threads: int, long_searches: CancellableExecutor) -> None:
        super().__init__("searches", max_wait_s, threads)
        self._long_searches = long_searches

    async def run(self, work: Callable[[], Result], request_bytes: int = 0) -> Result:
        if request_bytes <= self._LONG_BYTES:
            try:
                return await super().run(work, request_bytes)
            except DeadlineExceeded:
                pass
        return await self._long_searches.run(work)

    def _work(self) -> None:
        lower_priority()
        super()._work()

    def _call(self, work: Callable[[], Result]) -> Result:
        if not is_on_event_loop():
            return self._ON_THREAD.run(work)
        try:
            return self._ON_LOOP.run(work)
        except DeadlineExceeded:
            raise WouldBlock from None


def outside_deadline(work: Callable[[], Result]) -> Result:
    """Runs a step that must not stop halfway. Its time is not taken from a search's budget."""
    return Deadline(budget_s=math.inf).run(work)


class Streams:
    """Server streams wait on the event loop, so they hold no thread and no place in a queue."""

    MAX_OPEN = 1000

    def __init__(self) -> None:
        self.open: set[asyncio.Event] = set()
        self._is_ending = False

    @contextmanager
    def register(self) -> Iterator[asyncio.Event]:
        """Registers a stream, and yields the event that wakes it from `wait`."""
        if len(self.open) >= self.MAX_OPEN:
            raise Exhausted("TOO_MANY_STREAMS", f"{self.MAX_OPEN:,} streams are open already.")
        woken = asyncio.Event()
        self.open.add(woken)
        try:
            yield woken
        finally:
            self.open.remove(woken)

    async def wait(self, woken: asyncio.Event) -> None:
        """Suspends a stream that has nothing left to send, until it is woken."""
        if self._is_ending:
            raise Unavailable("STOPPING", "the server is stopping. Subscribe again.")
        await woken.wait()
        woken.clear()

    def end(self) -> None:
        """Each stream sends what it has left, and then ends with UNAVAILABLE."""
        self._is_ending = True
        for woken in self.open:
            woken.set()


class Executors:
    """These pools are bulkheads: each kind of call waits only behind its own kind."""

    def __init__(self, settings: OverloadSettings, search_threads: int = 1) -> None:
        self.search_threads = search_threads
        self.long_searches = CancellableExecutor("long searches", 1, settings.max_other_wait_s)
        self.searches = SearchExecutor(
            settings.max_search_wait_s, search_threads, self.long_searches
        )
        # These wait for a pool of their own, which the second keeps busy while the first replies.
        self.batches = CancellableExecutor("batches", 2, settings.max_other_wait_s)
        self.assignments = BackgroundExecutor("assignments", 2, settings.max_other_wait_s)
        self.answers = InlineExecutor("answers", settings.max_other_wait_s)
        # A first grant waits for the disk, which must not hold up the other answers.
        self.coupons = InlineExecutor("coupon calls", settings.max_other_wait_s, threads=2)
        # Writers mostly wait for the disk, and the more that wait, the more one sync commits.
        self.writes = BoundedExecutor("writes", 8, settings.max_other_wait_s)
        self.small_writes = SmallWriteExecutor(settings.max_other_wait_s, self.writes)
        self.lookups = BoundedExecutor("lookups", 2, settings.max_other_wait_s)
        self.admin = BoundedExecutor("admin calls", 2, settings.max_other_wait_s)
        # These mostly wait for new weights, and those that wait together share one set.
        self.traffic = BoundedExecutor("traffic updates", 8, settings.max_other_wait_s)
        self.chat = BestEffortExecutor("chat messages", 1, settings.max_other_wait_s)
        self.streams = Streams()

    @property
    def unfinished(self) -> int:
        pools = (each for each in vars(self).values() if isinstance(each, BoundedExecutor))
        return sum(pool.unfinished for pool in pools)
