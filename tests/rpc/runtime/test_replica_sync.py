"""Where a process that shares its store takes up the others' writes."""

import asyncio
import threading
import time
from contextlib import closing

from shunlu.app import App, AppSettings
from shunlu.rpc.runtime.executors import InlineExecutor
from shunlu.rpc.runtime.replica_sync import ReplicaSync
from shunlu.store.freshness import Views
from shunlu.store.records import Record


def test_a_call_leaves_the_event_loop_only_if_there_is_catching_up_to_do(tmp_path, monkeypatch):
    # On a clock that stands still, every call is short.
    monkeypatch.setattr("shunlu.rpc.runtime.executors.perf_counter", lambda: 0.0)
    caught_up_on = []

    async def scenario(app):
        replica_sync, executor = (
            ReplicaSync(app.store, app.catch_up, 300),
            InlineExecutor("calls", 1.0),
        )
        views = Views(app.store, lambda _: caught_up_on.append(threading.current_thread().name))

        def call():
            assert replica_sync.before_call(views, time.perf_counter(), time.time()) == 0
            return threading.current_thread().name

        assert [await executor.run(call) for _ in range(2)] == ["calls", "MainThread"]
        app.store.write([Record("note", "id", 1, b"", time.time() + 60, 0)], time.time())
        assert [await executor.run(call) for _ in range(2)] == ["calls", "MainThread"]

    with closing(App(AppSettings(no_map=True, state=tmp_path, workers=2), time.time())) as app:
        asyncio.run(scenario(app))
    assert caught_up_on == ["calls", "calls"]
