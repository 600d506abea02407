"""The standard health service. `shunlu.writes` tells whether the store takes writes."""

from collections.abc import Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from shunlu.rpc.runtime.store_condition import Condition

WRITES = "shunlu.writes"
_STATUS = health_pb2.HealthCheckResponse


class Health:
    NAME: str = health.SERVICE_NAME

    def __init__(self, server: grpc.aio.Server, services: Sequence[str]) -> None:
        self._checks = health.aio.HealthServicer()
        self._services = services
        self._condition: Condition | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, server)

    async def show(self, condition: Condition) -> None:
        if condition is not self._condition:
            self._condition = condition
            can_write, can_read = condition is Condition.FRESH, condition.serves_reads
            by_name = {WRITES: can_write, **dict.fromkeys(("", *self._services), can_read)}
            for name, can in by_name.items():
                await self._checks.set(name, _STATUS.SERVING if can else _STATUS.NOT_SERVING)

    async def end(self) -> None:
        await self._checks.enter_graceful_shutdown()
