"""The standard health service. `shunlu.writes` tells whether the store is in reach."""

from collections.abc import Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shunlu.rpc.keeping_up import Condition

WRITES = "shunlu.writes"
_STATUS = health_pb2.HealthCheckResponse


class Health:
    def __init__(self, server: grpc.aio.Server, services: Sequence[str]) -> None:
        self._checks = health.aio.HealthServicer()
        self._services = services
        self._condition: Condition | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, server)
        reflection.enable_server_reflection(
            [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )

    async def show(self, condition: Condition) -> None:
        if condition is not self._condition:
            self._condition = condition
            can_write = condition is Condition.FRESH
            can_read = can_write or condition is Condition.STALE
            by_name = {WRITES: can_write, **dict.fromkeys(("", *self._services), can_read)}
            for name, can in by_name.items():
                await self._checks.set(name, _STATUS.SERVING if can else _STATUS.NOT_SERVING)

    async def end(self) -> None:
        await self._checks.enter_graceful_shutdown()
