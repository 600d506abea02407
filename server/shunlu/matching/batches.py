"""Runs steps over a batch of searches, of which each fails, or exceeds its budget, alone."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from math import ceil, inf
from typing import TypeVar

from shunlu._native import Deadline, DeadlineExceeded, check_deadline, renew_budget
from shunlu.errors import ShunluError
from shunlu.threads import lower_priority

# Searches that go through the pipeline together. More would hold the GIL for longer at a time.
MAX_TOGETHER = 16
_NOTICE_CANCELLATION_S = 0.05

Failure = ShunluError | DeadlineExceeded
# `isinstance` takes far longer with a union.
FAILURES = ShunluError, DeadlineExceeded
Item = TypeVar("Item")
Result = TypeVar("Result")


def for_each(
    step: Callable[[Item], Result], items: Sequence[Item | Failure]
) -> list[Result | Failure]:
    """Gives each item the thread's whole budget. A failure keeps its position."""
    outcomes: list[Result | Failure] = []
    for item in items:
        if isinstance(item, FAILURES):
            outcomes.append(item)
            continue
        if len(items) > 1:
            renew_budget()
        try:
            outcomes.append(step(item))
        except FAILURES as error:
            # Without its frames, which would keep the whole batch alive.
            outcomes.append(error.with_traceback(None))
    return outcomes


def with_inputs(
    inputs: Sequence[Item | Failure], outcomes: Sequence[Result | Failure]
) -> list[tuple[Item, Result] | Failure]:
    """Pairs each result with the item that it came from."""
    return [
        item
        if isinstance(item, FAILURES)
        else outcome
        if isinstance(outcome, FAILURES)
        else (item, outcome)
        for item, outcome in zip(inputs, outcomes, strict=True)
    ]


def only(outcomes: Iterable[Result | Failure]) -> Result:
    """Returns the result of a batch of one, or raises its failure."""
    (outcome,) = outcomes
    if isinstance(outcome, FAILURES):
        raise outcome
    return outcome


class SearchPool:
    """A thread pool that shares a large batch out among the cores, a few searches at a time."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "batches", lower_priority)

    def map(
        self, step: Callable[[Sequence[Item]], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yields the result of each part, in order. It stops with the caller's deadline."""
        size = min(ceil(len(items) / self._threads), MAX_TOGETHER) or 1
        deadline, running = Deadline(budget_s=inf), deque[Future[Result]]()
        try:
            for first in range(0, len(items), size):
                part = partial(step, items[first : first + size])
                running.append(self._pool.submit(deadline.run, part))
                # Few wait in the queue, so that another batch gets its turn soon.
                if len(running) > self._threads + 1:
                    yield _result(running.popleft())
            while running:
                yield _result(running.popleft())
        finally:
            deadline.cancel()
            for future in running:
                future.cancel()


def _result(future: Future[Result]) -> Result:
    while not wait([future], _NOTICE_CANCELLATION_S).done:
        check_deadline(0)
    check_deadline(0)
    return future.result()
