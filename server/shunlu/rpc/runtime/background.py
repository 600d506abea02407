"""Runs a server's periodic background tasks, on threads."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from shunlu.errors import ShunluError
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.store.records import LOST

Tasks = Sequence[Callable[[float], None]]

log = logging.getLogger(__name__)


async def repeat(tasks: Tasks, every_s: float, stopping: asyncio.Event, metrics: Metrics) -> None:
    while await sleep_unless(stopping, every_s):
        await asyncio.to_thread(run, tasks, metrics)


async def sleep_unless(stopping: asyncio.Event, after_s: float) -> bool:
    """Sleeps until `stopping` is set or the time has passed. Returns True in the second case."""
    try:
        await asyncio.wait_for(stopping.wait(), after_s)
    except TimeoutError:
        return True
    return False


def run(tasks: Tasks, metrics: Metrics) -> None:
    for task in tasks:
        try:
            task(time.time())
        except Exception as error:
            metrics.failed_tasks.inc()
            if not isinstance(error, ShunluError | OSError):
                log.error("upkeep failed", exc_info=error)
            elif getattr(error, "reason", None) != LOST:  # That is logged once, as `store lost`.
                log.error("upkeep failed", extra={"why": str(error)})
