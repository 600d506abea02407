"""Holds the state folder and the ports for the workers, and restarts any worker that dies."""

import asyncio
import json
import logging
import os
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import ExitStack, suppress
from pathlib import Path

from prometheus_client import multiprocess

from shunlu.app import open_store
from shunlu.errors import Unavailable
from shunlu.roads.shared_copy import SharedCopy
from shunlu.rpc.runtime import background
from shunlu.rpc.runtime.listening import address_of, reserve
from shunlu.rpc.runtime.metrics import SHARED_FOLDER
from shunlu.rpc.runtime.metrics_folder import ensure_exists, metrics_folder
from shunlu.rpc.server import stopping_event
from shunlu.settings import Settings
from shunlu.store.state_folder import locked

_MIN_BACKOFF_S, _MAX_BACKOFF_S = 0.1, 10.0

log = logging.getLogger(__name__)


def supervise(settings: Settings) -> None:
    with ExitStack() as held:
        # Port 0 is resolved here, so that all workers get the same port.
        ports = {"port": held.enter_context(reserve(settings.host, settings.port))}
        if settings.http_port is not None:
            holder = reserve(settings.http_host, settings.http_port, "http_port")
            ports["http_port"] = held.enter_context(holder)
        numbers = {name: holder.getsockname()[1] for name, holder in ports.items()}
        settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = held.enter_context(locked(settings.state))
        open_store(settings).close()
        if settings.roads:
            SharedCopy(settings.state).renew_if_changed(settings.roads)
        metrics_dir = held.enter_context(metrics_folder(settings.state))
        resolved = Settings.model_construct(**dict(settings) | numbers)
        asyncio.run(_Supervisor(resolved, lock, metrics_dir).run())
    log.info("stopped")


class _Supervisor:
    def __init__(self, settings: Settings, lock: int, metrics_dir: Path) -> None:
        self._settings = settings
        self._lock = lock
        self._metrics_dir = metrics_dir
        self._workers: set[Process] = set()

    async def run(self) -> None:
        self._stopping = stopping_event()
        ending = asyncio.create_task(self._terminate_on_stop())
        starts = [asyncio.create_task(self._start()) for _ in range(self._settings.workers)]
        try:
            workers = await asyncio.gather(*starts)
            self._announce(workers)
            await asyncio.gather(*map(self._restart_on_exit, workers))
        except Unavailable:
            if not self._stopping.is_set():
                raise
        finally:
            self._stopping.set()
            await asyncio.gather(ending, *starts, return_exceptions=True)

    def _announce(self, workers: list[Process]) -> None:
        settings = self._settings
        http_address = settings.http_port and address_of(settings.http_host, settings.http_port)
        addresses = {"address": address_of(settings.host, settings.port), "metrics": http_address}
        log.info("serving", extra={**addresses, "workers": [worker.pid for worker in workers]})

    async def _start(self) -> Process:
        """Spawns a worker, since gRPC does not survive a fork, and waits until it serves."""
        ensure_exists(self._metrics_dir)
        shared = {SHARED_FOLDER: str(self._metrics_dir)} if self._settings.workers > 1 else {}
        worker = await asyncio.create_subprocess_exec(
            # -P keeps the working directory off the path of imports.
            *(sys.executable, "-P", "-m", "shunlu.rpc.worker"),
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | shared,
            # The folder stays locked until the last worker has gone, and Ctrl-C reaches us alone.
            pass_fds=[self._lock],
            start_new_session=True,
        )
        assert worker.stdin
        assert worker.stdout
        self._workers.add(worker)
        worker.stdin.write(pickle.dumps(self._settings))
        if self._stopping.is_set():
            worker.terminate()
        line = await worker.stdout.readline()
        if line and not json.loads(line):
            return worker
        status = await self._reap(worker)
        died = "NOT_STARTED", f"a worker ended with status {status} before it served."
        raise Unavailable(*json.loads(line) if line else died)

    async def _restart_on_exit(self, worker: Process) -> None:
        while True:
            status = await self._reap(worker)
            if self._stopping.is_set():
                return
            log.error("worker ended", extra={"worker": worker.pid, "status": status})
            backoff_s = _MIN_BACKOFF_S
            while await background.sleep_unless(self._stopping, backoff_s):
                try:
                    worker = await self._start()
                except Unavailable as error:
                    log.error("worker not started", extra={"why": str(error)})
                    backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)
                else:
                    log.info("worker replaced", extra={"worker": worker.pid})
                    break

    async def _reap(self, worker: Process) -> int:
        status = await worker.wait()
        self._workers.discard(worker)
        multiprocess.mark_process_dead(worker.pid, self._metrics_dir)  # type: ignore[no-untyped-call]
        return status

    async def _terminate_on_stop(self) -> None:
        await self._stopping.wait()
        for worker in self._workers:
            with suppress(ProcessLookupError):
                worker.terminate()
        await asyncio.gather(*(worker.wait() for worker in self._workers))
