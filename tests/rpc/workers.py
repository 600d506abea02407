"""Reaches each worker behind one port. The server must log at the level `debug`."""

import json
from contextlib import ExitStack, contextmanager

import grpc

from tests.rpc.backend import Backend, wait_until


def logged(backend, event):
    lines = (json.loads(line) for line in list(backend.server.log) if line.startswith("{"))
    return [line for line in lines if line["event"] == event]


@contextmanager
def one_client_each(backend):
    """A connection stays with the worker that took it, and each call's log line says which."""
    by_worker = {}
    with ExitStack() as channels:
        while len(by_worker) < 2:
            alone = [("grpc.use_local_subchannel_pool", 1)]
            channel = channels.enter_context(grpc.insecure_channel(backend.server.address, alone))
            client, before = Backend(backend.server, channel), len(asked_to_route(backend))
            client.route("a", "b")
            wait_until(lambda before=before: len(asked_to_route(backend)) > before)
            by_worker[asked_to_route(backend)[-1]["worker"]] = client
        yield by_worker


def asked_to_route(backend):
    return [line for line in logged(backend, "call") if line["method"] == "Route"]
