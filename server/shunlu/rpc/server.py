"""Runs one serving process: load, warm up, listen, serve, drain."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import grpc

from shunlu.app import App
from shunlu.garbage import collect_rarely
from shunlu.rpc.runtime import background
from shunlu.rpc.runtime.auth import AccessControl
from shunlu.rpc.runtime.dispatch import Dispatcher
from shunlu.rpc.runtime.executors import Executors, outside_deadline
from shunlu.rpc.runtime.health import Health
from shunlu.rpc.runtime.listening import add_port, address_of, listen, server_options
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.runtime.reflection import add_reflection
from shunlu.rpc.runtime.replica_sync import ReplicaSync, StoreState
from shunlu.rpc.services.app_metrics import AppMetrics
from shunlu.rpc.services.failure_series import start_at_zero
from shunlu.rpc.services.registry import all_services
from shunlu.settings import Settings
from shunlu.threads import default_search_threads

_POLL_EVERY_S, _MAINTAIN_EVERY_S, _COMPACT_EVERY_S = 0.1, 1.0, 10.0
_REFRESH_EVERY_S = 0.25
# Each background loop may hold a thread for long, and asyncio's default can be as low as five.
_BACKGROUND_THREADS = 16
_FINISH_WITHIN_S = 30.0
# By default a thread that is busy with a batch keeps the GIL from a search for 5 ms.
_SWITCH_INTERVAL_S = 0.001

log = logging.getLogger(__name__)


def serve_alone(settings: Settings) -> None:
    def announce(address: str, http_address: str | None) -> None:
        log.info("serving", extra={"address": address, "metrics": http_address})

    # The ports are tried before the slow load. gRPC would not say why it cannot listen, and is
    # satisfied if it binds only one of a host's addresses.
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
    stopping, access = stopping_event(), AccessControl(settings.access)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_BACKGROUND_THREADS))
    options = server_options(settings.connections, settings.overload, is_shared=settings.is_shared)
    server = grpc.aio.server(options=options)
    with closing(App(settings, time.time())) as app:
        threads = settings.search_threads or default_search_threads(settings.workers)
        metrics, executors = Metrics(), Executors(settings.overload, threads)
        app_metrics = AppMetrics(app, metrics)
        sync = ReplicaSync(app.store, app.catch_up, settings.max_stale_s)
        call_sync = sync if settings.is_shared else None
        dispatcher = Dispatcher(access, metrics, call_sync)
        services = all_services(app, metrics, executors)
        for service in services:
            dispatcher.add(server, service)
        methods = (name for service in services for name in service.methods)
        start_at_zero(metrics, methods, may_be_stale=settings.is_shared)
        names = [service.descriptor.full_name for service in services]
        health = Health(server, names)
        add_reflection(server, [*names, Health.NAME])
        await _warm_up(app, executors)
        await _poll_store(sync, health, metrics)

        # The port opens last, or the kernel would send connections to a worker that is loading.
        port = add_port(server, address_of(settings.host, settings.port), access.credentials())
        stops: list[Callable[[], Awaitable[None]]] = [partial(_stop, server, executors)]
        http_address = None
        if settings.http_port is not None:
            from shunlu.rpc.services.eta.http import serve_http  # aiohttp is slow to import.

            listener = listen(
                settings.http_host, settings.http_port, "http_port", is_shared=settings.is_shared
            )
            stops.append(await serve_http(listener, app, access, metrics, executors, call_sync))
            http_address = address_of(*listener.getsockname()[:2])
        # Start-up's objects live for ever, and a garbage collection over them would stall a call.
        gc.collect()
        gc.freeze()
        collect_rarely()
        await server.start()
        announce(address_of(settings.host, port), http_address)

        async with asyncio.TaskGroup() as tasks:
            for jobs, every_s in (
                ([*app.maintenance_tasks(), app_metrics.gather], _MAINTAIN_EVERY_S),
                (app.log_tasks(), min(settings.logs.write_every_s, _MAINTAIN_EVERY_S)),
                ([app.recorder.compact], _COMPACT_EVERY_S),
                ([app.follow_roads], _MAINTAIN_EVERY_S),
                ([app.traffic.refresh], _REFRESH_EVERY_S),
                ([app.traffic.renew_lease], _MAINTAIN_EVERY_S),
                ([app.traffic_updates.compact], _MAINTAIN_EVERY_S),
            ):
                tasks.create_task(background.repeat(jobs, every_s, stopping, metrics))
            tasks.create_task(_keep_polling(sync, health, metrics, stopping))
            await stopping.wait()
            log.info("draining")
            await health.end()
            await asyncio.sleep(settings.drain_s)
            await asyncio.gather(*(stop() for stop in stops))
        background.run(app.shutdown_tasks(), metrics)


async def _warm_up(app: App, executors: Executors) -> None:
    # The event loop and the searches' thread each have scratch memory of their own. The loop
    # goes first, or the executor would count compilation as search time, and shed load.
    app.warm_up(time.time())
    await executors.searches.run(lambda: outside_deadline(lambda: app.book.warm_up(time.time())))
    if app.settings.is_shared:
        app.traffic.join(time.time())
        app.catch_up(time.time())


async def _poll_store(sync: ReplicaSync, health: Health, metrics: Metrics) -> None:
    await asyncio.to_thread(background.run, [sync.poll], metrics)
    metrics.store_lost.set(sync.state.is_lost)
    metrics.store_full.set(sync.state is StoreState.FULL)
    await health.update(sync.state)


async def _keep_polling(
    sync: ReplicaSync, health: Health, metrics: Metrics, stopping: asyncio.Event
) -> None:
    while await background.sleep_unless(stopping, _POLL_EVERY_S):
        await _poll_store(sync, health, metrics)
        if sync.state is StoreState.MUST_RELOAD:
            # The supervisor starts another worker, which loads everything from the store.
            stopping.set()


async def _stop(server: grpc.aio.Server, executors: Executors) -> None:
    """Lets running calls finish, and ends the streams, which would otherwise stay open."""
    executors.streams.end()
    refusing = asyncio.create_task(server.stop(_FINISH_WITHIN_S))
    await asyncio.sleep(0.1)
    while executors.unfinished and not refusing.done():
        await asyncio.sleep(0.02)
    await server.stop(1.0)
    await refusing
