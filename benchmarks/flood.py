"""Sends unary calls with prepared bodies over raw HTTP/2, at a few microseconds each.

grpcio's own client would take one of the server's cores, and h2load sends only one body.
"""

import select
import socket
import struct
from collections.abc import Iterable
from itertools import cycle
from time import perf_counter
from typing import NamedTuple

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_WINDOW = 1 << 30
_PREFIX_BYTES = 5


class Flooded(NamedTuple):
    answered_ms: list[float]
    """These are the latencies of the calls that got a reply."""
    refused_ms: list[float]
    duration_s: float

    @property
    def answers_per_s(self) -> float:
        return len(self.answered_ms) / self.duration_s


def flood(
    address: str,
    path: str,
    requests: Iterable[bytes],
    duration_s: float,
    *,
    at_once: int,
    per_s: float | None = None,
) -> Flooded:
    """Keeps up to `at_once` calls open. With `per_s`, latency counts from each call's due time."""
    host, _, port = address.rpartition(":")
    bodies = cycle([struct.pack(">BI", 0, len(request)) + request for request in requests])
    headers = {":method": "POST", ":scheme": "http", ":path": f"/{path}", ":authority": host}
    headers |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(b"\0" + _text(name) + _text(value) for name, value in headers.items())
    flooded, started, replied = Flooded([], [], duration_s), dict[int, float](), set[int]()
    with socket.create_connection((host, int(port))) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        out = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        out += _frame(_SETTINGS, 0, 0, struct.pack(">HI", 4, _WINDOW))
        out += _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW))
        unread, sent, window, first_s = b"", 0, 65_535, perf_counter()
        body = next(bodies)
        while (now_s := perf_counter()) < first_s + duration_s:
            due_s = first_s + sent / per_s if per_s else now_s
            while len(started) < at_once and due_s <= now_s and len(body) <= window:
                stream = 2 * sent + 1
                out += _frame(_HEADERS, _END_HEADERS, stream, block)
                out += _frame(_DATA, _END_STREAM, stream, body)
                started[stream], sent, window = due_s, sent + 1, window - len(body)
                body, due_s = next(bodies), due_s + (1 / per_s if per_s else 0)
            connection.sendall(out)
            out, wait_s = b"", due_s - now_s if due_s > now_s else 0.1
            if not select.select([connection], [], [], wait_s)[0]:
                continue
            unread, at, now_s = unread + connection.recv(1 << 20), 0, perf_counter()
            while at + 9 <= len(unread):
                head, flags, stream = struct.unpack_from(">IBI", unread, at)
                kind, end = head & 0xFF, at + 9 + (head >> 8)
                if end > len(unread):
                    break
                # A refusal comes with an empty message, as does the answer to an empty request.
                if kind == _DATA and (head >> 8 > _PREFIX_BYTES or len(body) == _PREFIX_BYTES):
                    replied.add(stream)
                elif (kind == _HEADERS and flags & _END_STREAM) or kind == _RESET:
                    if stream in started:
                        into = flooded.answered_ms if stream in replied else flooded.refused_ms
                        into.append(1000 * (now_s - started.pop(stream)))
                elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                    out += _frame(kind, _ACK, 0, unread[at + 9 : end] if kind == _PING else b"")
                elif kind == _WINDOW_UPDATE and stream == 0:
                    window += struct.unpack_from(">I", unread, at + 9)[0]
                elif kind == _GO_AWAY:
                    raise ConnectionError(unread[at + 9 : end])
                at = end
            unread = unread[at:]
    return flooded


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _text(text: str) -> bytes:
    """Encodes a short HPACK string."""
    return bytes([len(text)]) + text.encode()
