"""The life of a serving process: load, warm up, listen, serve, drain."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial

import grpc

from shunlu.app import App
from shunlu.rpc.runtime import background
from shunlu.rpc.runtime.auth import Gate
from shunlu.rpc.runtime.dispatch import Dispatcher
from shunlu.rpc.runtime.executors import Executors, outside_deadline
from shunlu.rpc.runtime.health import Health
from shunlu.rpc.runtime.listening import add_port, address_of, listen, server_options
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.runtime.reflection import add_reflection
from shunlu.rpc.runtime.replica_sync import ReplicaSync
from shunlu.rpc.runtime.store_condition import Condition, OwnStore
from shunlu.rpc.services.app_metrics import AppMetrics
from shunlu.rpc.services.failure_series import start_at_zero
from shunlu.rpc.services.registry import all_services
from shunlu.settings import Settings

_FOLLOW_EVERY_S, _MAINTAIN_EVERY_S, _COMPACT_EVERY_S = 0.1, 1.0, 10.0
_FINISH_WITHIN_S = 30.0
# By default a thread that is busy with a batch keeps the interpreter from a search for 5 ms.
_SWITCH_INTERVAL_S = 0.001

Stop = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


def serve_alone(settings: Settings) -> None:
    def announce(address: str, http_address: str | None) -> None:
        log.info("serving", extra={"address": address, "metrics": http_address})

    # Before the long load. gRPC would not say why it failed, and is content with one address.
    listen(settings.host, settings.port).close()
    if settings.http_port is not None:
        listen(settings.http_host, settings.http_port, "http_port").close()
    serve(settings, announce)
    log.info("stopped")


def serve(settings: Settings, announce: Callable[[str, str | None], None]) -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    asyncio.run(_serve(settings, announce))


def stopping_event() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


async def _serve(settings: Settings, announce: Callable[[str, str | None], None]) -> None:
    stopping, gate = stopping_event(), Gate(settings.access)
    server = grpc.aio.server(
        options=server_options(settings.connections, is_shared=settings.is_shared)
    )
    with closing(App(settings, time.time())) as app:
        metrics, executors = Metrics(), Executors(settings.overload)
        app_metrics = AppMetrics(app, metrics)
        replica_sync = (
            ReplicaSync(app.store, app.catch_up, settings.max_stale_s)
            if settings.is_shared
            else None
        )
        dispatcher, services = (
            Dispatcher(gate, metrics, replica_sync),
            all_services(app, metrics, executors),
        )
        for service in services:
            dispatcher.add(server, service)
        methods = (name for service in services for name in service.methods)
        start_at_zero(metrics, methods, may_be_stale=settings.is_shared)
        names = [service.descriptor.full_name for service in services]
        health, store = Health(server, names), replica_sync or OwnStore(app.store)
        add_reflection(server, [*names, Health.NAME])
        await _warm_up(app, executors)
        await _show_condition(store, health, metrics)

        # Only now, or a worker that is still loading would be dealt its share of connections.
        port = add_port(server, address_of(settings.host, settings.port), gate.credentials())
        stops: list[Stop] = [partial(_stop, server, executors)]
        http_address = None
        if settings.http_port is not None:
            from shunlu.rpc.services.eta.http import serve_http  # aiohttp is slow to import.

            listener = listen(
                settings.http_host, settings.http_port, "http_port", is_shared=settings.is_shared
            )
            stops.append(await serve_http(listener, app, gate, metrics, executors, replica_sync))
            http_address = address_of(*listener.getsockname()[:2])
        # Start-up's objects stay for good, and a collection that walked them would stall a call.
        gc.collect()
        gc.freeze()
        await server.start()
        announce(address_of(settings.host, port), http_address)

        async with asyncio.TaskGroup() as tasks:
            for steps, every_s in (
                ([*app.maintenance_tasks(), app_metrics.gather], _MAINTAIN_EVERY_S),
                (app.log_tasks(), min(settings.logs.write_every_s, _MAINTAIN_EVERY_S)),
                ([app.recorder.compact], _COMPACT_EVERY_S),
                ([app.follow_roads], _MAINTAIN_EVERY_S),
            ):
                tasks.create_task(background.repeat(steps, every_s, stopping, metrics))
            tasks.create_task(_follow(store, health, stopping, metrics))
            await stopping.wait()
            log.info("draining")
            await health.end()
            await asyncio.sleep(settings.drain_s)
            await asyncio.gather(*(stop() for stop in stops))
        background.run(app.shutdown_tasks(), metrics)


async def _warm_up(app: App, executors: Executors) -> None:
    # The event loop and the searches' thread each have scratch memory of their own. The loop
    # goes first, or the executor would take compiling for the usual time of a search, and refuse.
    app.warm_up(time.time())
    await executors.searches.run(lambda: outside_deadline(lambda: app.book.warm_up(time.time())))
    if app.settings.is_shared:
        app.catch_up(time.time())


async def _follow(
    store: ReplicaSync | OwnStore, health: Health, stopping: asyncio.Event, metrics: Metrics
) -> None:
    while await background.goes_on(stopping, _FOLLOW_EVERY_S):
        await _show_condition(store, health, metrics)
        if store.condition is Condition.MUST_RELOAD:
            # The supervisor starts another, which loads everything afresh.
            stopping.set()


async def _show_condition(store: ReplicaSync | OwnStore, health: Health, metrics: Metrics) -> None:
    await asyncio.to_thread(background.run, [store.follow], metrics)
    metrics.store_lost.set(store.condition.is_lost)
    metrics.store_full.set(store.condition is Condition.FULL)
    await health.show(store.condition)


async def _stop(server: grpc.aio.Server, executors: Executors) -> None:
    """Calls finish. Streams, such as a health watch, would not end by themselves."""
    executors.streams.end()
    refusing = asyncio.create_task(server.stop(_FINISH_WITHIN_S))
    await asyncio.sleep(0.1)
    while executors.unfinished and not refusing.done():
        await asyncio.sleep(0.02)
    await server.stop(1.0)
    await refusing
