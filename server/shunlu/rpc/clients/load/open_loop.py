"""Generates open-loop load: calls start on schedule, whether or not earlier ones have ended."""

import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import grpc

Send = Callable[[], tuple[str, "grpc.Future[Any]"]]


class CallOutcome(NamedTuple):
    name: str
    code: str
    latency_ms: float
    """Latency runs from when the call was due, which avoids coordinated omission."""
    sent_late_ms: float


def call_on_schedule(send: Send, offsets_s: Iterable[float]) -> list[CallOutcome]:
    """Calls `send` at each offset. It must start a call with a deadline, and return its name."""
    outcomes: list[CallOutcome] = []
    finished, sent = threading.Semaphore(0), 0

    def note(name: str, due_s: float, late_s: float, future: "grpc.Future[Any]") -> None:
        latency_s = time.perf_counter() - due_s
        code = future.code().name  # type: ignore[attr-defined]
        outcomes.append(CallOutcome(name, code, 1000 * latency_s, 1000 * late_s))
        finished.release()

    started_s = time.perf_counter()
    for offset_s in offsets_s:
        due_s = started_s + offset_s
        time.sleep(max(due_s - time.perf_counter(), 0))
        late_s = time.perf_counter() - due_s
        name, future = send()
        future.add_done_callback(partial(note, name, due_s, late_s))
        sent += 1
    for _ in range(sent):
        finished.acquire()
    return outcomes
