"""The calls that the command line makes to a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from shunlu.errors import InvalidInput, Unavailable
from shunlu.matching.checks import iso
from shunlu.rpc.settings import is_loopback
from shunlu.v1 import admin_pb2, admin_pb2_grpc

STATUS_MAPS = ("rankers", "fallbacks", "calls", "rejections")
_STATUS_TIMEOUT_S = 10


@dataclass(frozen=True)
class AdminClient:
    address: str
    token_file: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def status(self) -> dict[str, Any]:
        with self._stub() as (stub, metadata):
            request = admin_pb2.GetStatusRequest()
            reply = stub.GetStatus(request, metadata=metadata, timeout=_STATUS_TIMEOUT_S)
        # Not by protobuf's own JSON, which writes every count as a string.
        return {
            "version": reply.version,
            "start_time": iso(reply.start_time.seconds),
            "book": _as_dict(reply.book),
            **{name: dict(sorted(getattr(reply, name).items())) for name in STATUS_MAPS},
        }

    def reload_roads(self) -> dict[str, Any]:
        with self._stub() as (stub, metadata):
            return _as_dict(
                stub.ReloadRoads(admin_pb2.ReloadRoadsRequest(), metadata=metadata).book
            )

    @contextmanager
    def _stub(
        self,
    ) -> Iterator[tuple[admin_pb2_grpc.AdminServiceStub, tuple[tuple[str, str], ...]]]:
        token = self.token_file.read_text().strip() if self.token_file else ""
        metadata = (("authorization", f"Bearer {token}"),) if token else ()
        try:
            with self._channel() as channel:
                yield admin_pb2_grpc.AdminServiceStub(channel), metadata
        except grpc.RpcError as error:
            raise Unavailable(error.code().name, f"{self.address}: {error.details()}") from error

    def _channel(self) -> grpc.Channel:
        if (self.cert is None) != (self.key is None):
            raise InvalidInput("BAD_SETTING", "--cert and --key go together.")
        # Beyond loopback it is always TLS, so that a token never travels in the clear.
        if not self.ca and not self.cert and is_loopback(self.address.rpartition(":")[0]):
            return grpc.insecure_channel(self.address)
        ca, key, cert = (
            path.read_bytes() if path else None for path in (self.ca, self.key, self.cert)
        )
        return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(ca, key, cert))


def _as_dict(book: admin_pb2.BookStatus) -> dict[str, Any]:
    return {name: getattr(book, name) for name in book.DESCRIPTOR.fields_by_name}
