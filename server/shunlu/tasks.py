"""Runs the tasks of an offline job, in this process or on a Ray cluster, with the same results."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Protocol, TypeVar

from shunlu.errors import InvalidInput, ShunluError, Unavailable, Unsupported

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# It bounds the driver's memory, however large the cluster.
MAX_TASKS_AT_ONCE = 32
_CONNECT_S = 3
# Left alone, Ray spends many minutes on an address that is not its own.
_RAY_TIMEOUTS = {
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "5",
    "RAY_gcs_server_request_timeout_seconds": "15",
}
_HOW_TO_JOIN = (
    "Give the address that `ray start --head` printed, and run this on a node of that cluster. "
    "Or leave out --ray, to work on this machine."
)


class Tasks(Protocol):
    def __call__(
        self, task: Callable[[Shared, Item], Result], shared: Shared
    ) -> Callable[[Iterable[Item]], Iterator[Result]]:
        """Returns a lazy map of `task(shared, item)`, in order. `shared` travels to each node once.

        A task may run twice, so it changes nothing, and it sees none of the driver's files.
        """


def locally(
    task: Callable[[Shared, Item], Result], shared: Shared
) -> Callable[[Iterable[Item]], Iterator[Result]]:
    return lambda items: map(partial(task, shared), items)


@contextmanager
def tasks_on(address: str | None) -> Iterator[Tasks]:
    if address is None:
        yield locally
        return
    if not find_spec("ray"):
        message = "it needs Ray, the extra `ray`. Run `pip install ray`, in the cluster's version."
        raise Unsupported("NEEDS_RAY", message, "--ray")
    if address != "auto":
        _check_answers(address)
    for name, value in _RAY_TIMEOUTS.items():
        os.environ.setdefault(name, value)
    import ray

    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            message = f"cannot join {address}: {str(error).strip().rstrip('.')}. {_HOW_TO_JOIN}"
            raise Unavailable("NO_CLUSTER", message, "--ray") from error
        if not (cpus := int(ray.cluster_resources().get("CPU", 0))):
            message = f"{address} has no CPU for tasks. Add a node with `ray start --address`."
            raise Unavailable("NO_CLUSTER", message, "--ray")
        # One more than can run, so that no CPU waits for the driver.
        yield _OnRay(min(cpus + 1, MAX_TASKS_AT_ONCE))
    finally:
        ray.shutdown()


def _check_answers(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
        message = f"{address!r} is neither HOST:PORT nor auto. {_HOW_TO_JOIN}"
        raise InvalidInput("BAD_SETTING", message, "--ray")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        message = f"nothing answers at {address} ({error}). {_HOW_TO_JOIN}"
        raise Unavailable("NO_CLUSTER", message, "--ray") from error


class _OnRay:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once

    def __call__(
        self, task: Callable[[Shared, Item], Result], shared: Shared
    ) -> Callable[[Iterable[Item]], Iterator[Result]]:
        import ray

        remote, stored = ray.remote(_run).options(name=task.__name__), ray.put(shared)

        def results(items: Iterable[Item]) -> Iterator[Result]:
            running: deque[Any] = deque()
            for item in items:
                running.append(remote.remote(_release(), task, stored, item))
                if len(running) == self._at_once:
                    yield _result(running.popleft())
            while running:
                yield _result(running.popleft())

        return results


@cache
def _release() -> str:
    return version("shunlu")


def _run(release: str, task: Callable[[Any, Any], Any], shared: Any, item: Any) -> Any:
    if release != _release():
        message = f"{socket.gethostname()} has shunlu {_release()}. Install {release} there."
        raise Unavailable("TASK_FAILED", message, "--ray")
    return task(shared, item)


def _result(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), ShunluError):
            raise cause from None
        message = f"a task failed. Check that each node has shunlu {_release()}, and enough memory."
        raise Unavailable("TASK_FAILED", f"{message}\n{error}", "--ray") from error
