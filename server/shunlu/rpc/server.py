"""The server's life: listen, load, warm up, serve, drain."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shunlu.app import App
from shunlu.errors import ShunluError, Unavailable
from shunlu.matching.warm_up import warm_up
from shunlu.rpc.access import Gate
from shunlu.rpc.dispatch import Dispatcher
from shunlu.rpc.lanes import Lanes
from shunlu.rpc.metrics import Metrics
from shunlu.rpc.services import all_services
from shunlu.rpc.settings import MAX_MESSAGE_BYTES, Settings

_OPTIONS = (
    # gRPC shares ports by default, which would split the calls between two different books.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)
_TIDY_EVERY_S, _COMPACT_EVERY_S = 1.0, 10.0
_FINISH_WITHIN_S = 30.0
# By default a thread that is busy with a batch keeps the interpreter from a search for 5 ms.
_SWITCH_INTERVAL_S = 0.001

Chores = Sequence[Callable[[float], None]]

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    gate = Gate(settings.access)
    server = grpc.aio.server(options=_OPTIONS)
    address = _listen(server, settings, gate)
    listener = _listen_for_http(settings)
    with closing(App(settings, time.time())) as app:
        metrics = Metrics(app)
        lanes = Lanes(settings.overload)
        checks = await _add_services(server, app, Dispatcher(gate, metrics), metrics, lanes)
        # The event loop and the searches' thread each have scratch memory of their own. The loop
        # goes first, or the lane would take compiling for the usual time of a search, and refuse.
        warm_up(app.book.matcher, time.time())
        await lanes.searches.run(lambda: warm_up(app.book.matcher, time.time()))
        app.warm_up(time.time())
        stops: list[Callable[[], Awaitable[None]]] = [partial(_stop, server, lanes)]
        http_address = None
        if listener:
            from shunlu.rpc.http import serve_http  # aiohttp is slow to import.

            stops.append(await serve_http(listener, app, gate, metrics, lanes))
            http_address = _address(*listener.getsockname()[:2])
        # Start-up's objects stay for good, and a collection that walked them would stall a call.
        gc.collect()
        gc.freeze()
        await server.start()
        log.info("serving", extra={"address": address, "metrics": http_address})

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(app.chores(), _TIDY_EVERY_S, stopping, metrics))
            tasks.create_task(_repeat([app.recorder.compact], _COMPACT_EVERY_S, stopping, metrics))
            await stopping.wait()
            log.info("draining")
            await checks.enter_graceful_shutdown()
            await asyncio.sleep(settings.drain_s)
            await asyncio.gather(*(stop() for stop in stops))
        _do([app.watches.flush, app.copy_experiments, app.recorder.flush], metrics)
    log.info("stopped")


def _listen(server: grpc.aio.Server, settings: Settings, gate: Gate) -> str:
    host = settings.host.strip("[]")
    address = _address(host, settings.port)
    credentials = gate.credentials()
    try:
        # gRPC would not say why it failed, and is content with one address of several.
        _bind(host, settings.port).close()
        port = (
            server.add_secure_port(address, credentials)
            if credentials
            else server.add_insecure_port(address)
        )
    except OSError as error:
        raise Unavailable(
            "CANNOT_LISTEN", f"cannot listen on {address}: {error.strerror}."
        ) from error
    except RuntimeError as error:
        hint = " Are the TLS files PEM, and do tls_cert and tls_key belong together?"
        message = f"cannot listen on {address}.{hint if credentials else ''}"
        raise Unavailable("CANNOT_LISTEN", message) from error
    return _address(host, port)


def _listen_for_http(settings: Settings) -> socket.socket | None:
    if settings.http_port is None:
        return None
    host = settings.http_host.strip("[]")
    try:
        return _bind(host, settings.http_port)
    except OSError as error:
        message = f"cannot listen on {_address(host, settings.http_port)}: {error.strerror}."
        raise Unavailable("CANNOT_LISTEN", message, "http_port") from error


def _bind(host: str, port: int) -> socket.socket:
    family, *_, target = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.create_server(target, family=family)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _add_services(
    server: grpc.aio.Server, app: App, dispatcher: Dispatcher, metrics: Metrics, lanes: Lanes
) -> health.aio.HealthServicer:
    services = all_services(app, metrics, lanes)
    names = [descriptor.full_name for descriptor in services]
    for descriptor, methods in services.items():
        dispatcher.add(server, descriptor, methods)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in ("", *names):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return checks


async def _repeat(
    chores: Chores, every_s: float, stopping: asyncio.Event, metrics: Metrics
) -> None:
    while not stopping.is_set():
        try:
            await asyncio.wait_for(stopping.wait(), every_s)
        except TimeoutError:
            await asyncio.to_thread(_do, chores, metrics)


def _do(chores: Chores, metrics: Metrics) -> None:
    for chore in chores:
        try:
            chore(time.time())
        except Exception as error:
            metrics.failed_chores.inc()
            if isinstance(error, ShunluError | OSError):
                log.error("upkeep failed", extra={"why": str(error)})
            else:
                log.error("upkeep failed", exc_info=error)


async def _stop(server: grpc.aio.Server, lanes: Lanes) -> None:
    """Calls finish. Streams, such as a health watch, would not end by themselves."""
    lanes.streams.end()
    refusing = asyncio.create_task(server.stop(_FINISH_WITHIN_S))
    await asyncio.sleep(0.1)
    while lanes.unfinished and not refusing.done():
        await asyncio.sleep(0.02)
    await server.stop(1.0)
    await refusing
