"""What the demo asks of its server."""

from collections.abc import Sequence
from time import perf_counter

import grpc

from shunlu.geo import Datum
from shunlu.matching.items import Order, Trip
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub

_BATCH = 1000


def push_and_match(
    address: str, orders: Sequence[Order], trips: Sequence[Trip]
) -> tuple[list[pb.MatchOrdersResponse], list[float]]:
    """Returns each trip's answer, and the seconds that it took."""
    format = Formatter(Datum.WGS84, estimated=False)
    answers, latencies_s = [], []
    with grpc.insecure_channel(address) as channel:
        stub = MatchingServiceStub(channel)
        for first in range(0, len(orders), _BATCH):
            batch = map(format.order, orders[first : first + _BATCH])
            stub.UpsertOrders(pb.UpsertOrdersRequest(orders=batch))
        for trip in trips:
            request = pb.MatchOrdersRequest(trip=format.trip(trip))
            started_s = perf_counter()
            answers.append(stub.MatchOrders(request))
            latencies_s.append(perf_counter() - started_s)
    return answers, latencies_s
