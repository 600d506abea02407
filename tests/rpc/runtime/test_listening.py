"""Keepalive, the age of connections, and the queue inside gRPC. Frames are those of RFC 9113."""

import asyncio
import os
import socket
import struct
import time
from contextlib import contextmanager

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest

from shunlu.rpc.runtime.listening import server_options
from shunlu.rpc_settings import ConnectionSettings, OverloadSettings
from shunlu.settings import Settings
from tests.rpc.backend import serving, wait_until

SETTINGS, PING, GOAWAY, ACK = 4, 6, 7, 1


def server_with(state, **settings):
    variables = {f"SHUNLU_CONNECTIONS__{k.upper()}": str(v) for k, v in settings.items()}
    return serving("--no-map", "--state", state, env=os.environ | variables)


class Connection:
    def __init__(self, file):
        self._file = file
        file.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS)

    def send(self, kind, flags=0, payload=b""):
        self._file.write(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, 0) + payload)
        self._file.flush()

    def frames(self):
        """Each PING and GOAWAY, until the server closes."""
        while header := self._file.read(9):
            kind, flags, payload = header[3], header[4], self._file.read(int.from_bytes(header[:3]))
            if (kind, flags) == (SETTINGS, 0):
                self.send(SETTINGS, ACK)
            elif kind in (PING, GOAWAY):
                yield kind, flags, payload


@contextmanager
def connected(backend):
    host, _, port = backend.server.address.rpartition(":")
    with socket.create_connection((host, int(port)), 60) as sock, sock.makefile("rwb") as file:
        yield Connection(file)


def test_by_default_a_client_may_ping_as_often_as_grpc_go_can():
    assert Settings().connections.min_ping_interval_s < 10


def test_a_client_may_ping_with_no_call_open(tmp_path):
    with server_with(tmp_path, min_ping_interval_s=0.1) as backend, connected(backend) as client:
        frames = client.frames()
        # gRPC's own default would cut it at the fourth.
        for _ in range(8):
            client.send(PING, 0, b"12345678")
            while (frame := next(frames))[:2] == (PING, 0):
                client.send(PING, ACK, frame[2])
            assert frame == (PING, ACK, b"12345678")
            time.sleep(0.2)


def test_the_server_pings_and_drops_a_client_that_stops_answering(tmp_path):
    with (
        server_with(tmp_path, keepalive_time_s=0.2, keepalive_timeout_s=3) as backend,
        connected(backend) as client,
    ):
        frames = client.frames()
        for _ in range(5):
            kind, flags, payload = next(frames)
            assert (kind, flags) == (PING, 0)
            client.send(PING, ACK, payload)
        assert len(list(frames)) <= 3


def test_an_old_connection_is_replaced_and_no_call_or_stream_is_cut(tmp_path):
    with server_with(tmp_path, max_age_s=0.3) as backend:
        stream = backend.health.Watch(HealthCheckRequest())
        first, states = next(stream), []
        backend.channel.subscribe(states.append)
        # A channel is idle between the server's GOAWAY and its next call.
        wait_until(lambda: backend.is_serving() and states.count(grpc.ChannelConnectivity.IDLE) > 3)
        backend.channel.unsubscribe(states.append)
        backend.server.process.terminate()
        assert (first.status, next(stream).status) == (first.SERVING, first.NOT_SERVING)


def test_an_interval_that_grpc_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="max_age_s"):
        Settings(connections={"max_age_s": 1e9})


@pytest.mark.parametrize(
    ("settings", "queued_s"),
    [
        ({}, 10),
        ({"max_search_wait_s": 2, "max_other_wait_s": 0.2}, 20),
        ({"max_other_wait_s": 5}, 30),
    ],
)
def test_a_call_may_queue_inside_grpc_for_as_long_as_a_burst_may_wait(settings, queued_s):
    options = server_options(ConnectionSettings(), OverloadSettings(**settings), is_shared=False)
    assert dict(options)["grpc.server_max_unrequested_time_in_server"] == queued_s


def test_a_call_that_the_event_loop_has_not_taken_in_time_is_dropped():
    async def statuses():
        overload = OverloadSettings(max_other_wait_s=0.1)
        server = grpc.aio.server(
            options=server_options(ConnectionSettings(), overload, is_shared=False)
        )

        async def echo(request, context):
            return request

        methods = {"Echo": grpc.unary_unary_rpc_method_handler(echo)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            call = channel.unary_unary("/Test/Echo")
            await asyncio.to_thread(call, b"")
            calls = [call.future(b"") for _ in range(5)]
            time.sleep(2)  # Twice the limit, with the event loop held up.
            codes = [await asyncio.to_thread(each.code) for each in calls]
            codes.append(await asyncio.to_thread(call.future(b"").code))
        await server.stop(0)
        return [code.name for code in codes]

    *held_up, afterwards = asyncio.run(statuses())
    # gRPC hands over the one call that the loop had already asked for.
    assert held_up.count("CANCELLED") >= 4
    assert afterwards == "OK"
