import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from tests.rpc.backend import order, trip

SERVICES = [
    f"shunlu.v1.{name}Service"
    for name in ("Matching", "Roads", "Event", "Admin", "Model", "Experiment")
]


@pytest.mark.parametrize("service", ["", *SERVICES])
def test_health(backend, service):
    reply = backend.health.Check(HealthCheckRequest(service=service))
    assert reply.status == HealthCheckResponse.SERVING


def test_more_open_streams_than_threads_block_nothing(backend):
    streams = [backend.health.Watch(HealthCheckRequest()) for _ in range(100)]
    assert {next(stream).status for stream in streams} == {HealthCheckResponse.SERVING}
    backend.stored(order())
    assert backend.match(trip()).feasible_count == 1
    assert backend.health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    for stream in streams:
        stream.cancel()
