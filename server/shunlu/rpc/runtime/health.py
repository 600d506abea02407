"""Serves the standard gRPC health checks. `shunlu.writes` tells whether the store takes writes."""

from collections.abc import Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from shunlu.rpc.runtime.replica_sync import StoreState

WRITES = "shunlu.writes"
_STATUS = health_pb2.HealthCheckResponse


class Health:
    NAME: str = health.SERVICE_NAME

    def __init__(self, server: grpc.aio.Server, services: Sequence[str]) -> None:
        self._checks = health.aio.HealthServicer()
        self._services = services
        self._state: StoreState | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, server)

    async def update(self, state: StoreState) -> None:
        if state is not self._state:
            self._state = state
            can_write, can_read = state is StoreState.FRESH, state.serves_reads
            by_name = {WRITES: can_write, **dict.fromkeys(("", *self._services), can_read)}
            for name, can in by_name.items():
                await self._checks.set(name, _STATUS.SERVING if can else _STATUS.NOT_SERVING)

    async def end(self) -> None:
        await self._checks.enter_graceful_shutdown()
