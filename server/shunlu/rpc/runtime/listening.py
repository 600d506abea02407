"""Opens the server's gRPC and HTTP ports."""

import math
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from shunlu.errors import Unavailable
from shunlu.rpc.runtime.executors import BURST_ALLOWANCE
from shunlu.rpc_settings import MAX_MESSAGE_BYTES, ConnectionSettings, OverloadSettings


def address_of(host: str, port: int) -> str:
    host = host.strip("[]")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, field: str = "", *, is_shared: bool = False) -> socket.socket:
    with _translating_errors(host, port, field):
        family, target = _resolve(host, port)
        return socket.create_server(target, family=family, reuse_port=is_shared)


def reserve(host: str, port: int, field: str = "") -> socket.socket:
    """Keeps other servers off a port that workers share, even while no worker is up."""
    with listen(host, port, field) as probe, _translating_errors(host, port, field):
        family, target = probe.family, probe.getsockname()
        probe.close()
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        # SO_REUSEADDR binds over closed connections. Left on, it would let others bind too.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        holder.bind(target)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    return holder


def server_options(
    connections: ConnectionSettings, overload: OverloadSettings, *, is_shared: bool
) -> list[tuple[str, int]]:
    durations_s = {
        "grpc.http2.min_ping_interval_without_data_ms": connections.min_ping_interval_s,
        "grpc.keepalive_time_ms": connections.keepalive_time_s,
        "grpc.keepalive_timeout_ms": connections.keepalive_timeout_s,
        "grpc.http2.ping_timeout_ms": connections.keepalive_timeout_s,
        # The grace period is unlimited by default, so no call or stream is cut.
        "grpc.max_connection_age_ms": connections.max_age_s,
    }
    # Calls that arrive faster than Python can even refuse them queue inside gRPC, by default for
    # 30 s. A burst may wait there as long as it may in a thread pool.
    max_wait_s = max(overload.max_search_wait_s, overload.max_other_wait_s)
    max_queued_s = math.ceil(min(BURST_ALLOWANCE * max_wait_s, 30))
    return [
        ("grpc.server_max_unrequested_time_in_server", max_queued_s),
        # gRPC shares ports by default, which would split the calls between two different books.
        ("grpc.so_reuseport", int(is_shared)),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        *((name, round(1000 * duration_s)) for name, duration_s in durations_s.items()),
    ]


def add_port(
    server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None
) -> int:
    try:
        if credentials:
            return server.add_secure_port(address, credentials)
        return server.add_insecure_port(address)
    except RuntimeError as error:
        hint = " Are the TLS files PEM, and do tls_cert and tls_key belong together?"
        message = f"cannot listen on {address}.{hint if credentials else ''}"
        raise Unavailable("CANNOT_LISTEN", message) from error


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[object, ...]]:
    family, *_, target = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    return family, target


@contextmanager
def _translating_errors(host: str, port: int, field: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot listen on {address_of(host, port)}: {error.strerror}."
        raise Unavailable("CANNOT_LISTEN", message, field) from error
