"""Sends a table of speeds to a server, in as many requests as it takes."""

from collections.abc import Callable
from typing import NamedTuple

from shunlu.errors import InvalidInput
from shunlu.roads.way_speeds import SpeedTable
from shunlu.rpc.clients.admin import AdminClient
from shunlu.rpc.runtime.decoding import MAX_ENTRIES
from shunlu.rpc.services.converters import seconds, stamp
from shunlu.v1 import roads_pb2 as pb
from shunlu.v1.roads_pb2_grpc import RoadsServiceStub

_DIRECTIONS = {
    (0, 1): pb.DIRECTION_BOTH,
    (0,): pb.DIRECTION_FORWARD,
    (1,): pb.DIRECTION_BACKWARD,
}


class SentSpeeds(NamedTuple):
    applied_count: int
    expires_s: float
    unconfirmed_count: int


def request_count(speeds: SpeedTable) -> int:
    return -(-len(speeds.rows) // MAX_ENTRIES)


def send_speeds(
    client: AdminClient,
    speeds: SpeedTable,
    expires_s: float | None,
    advance: Callable[[], None],
    *,
    clear: bool,
) -> SentSpeeds:
    """The table must have a usable row. Those that the server skips are set aside in it."""
    applied_count, expire_time = 0, stamp(expires_s)
    for first in range(0, len(speeds.rows), MAX_ENTRIES):
        rows = speeds.rows[first : first + MAX_ENTRIES]
        more_follows = first + MAX_ENTRIES < len(speeds.rows)
        request = pb.UpdateTrafficRequest(
            expire_time=expire_time, more_follows=more_follows, clear=clear
        )
        _add_rows(request, speeds, rows)
        reply = client.call(RoadsServiceStub, "UpdateTraffic", request)
        # With one expiry for all the requests, the server builds weights once when it passes.
        expire_time = reply.expire_time
        applied_count += reply.applied_count
        for skipped in reply.skipped:
            why = InvalidInput(skipped.reason, skipped.message)
            for index in skipped.indexes:
                speeds.table.reject(rows[index], why)
        advance()
    return SentSpeeds(applied_count, seconds(reply.expire_time, ""), reply.unconfirmed_count)


def _add_rows(request: pb.UpdateTrafficRequest, speeds: SpeedTable, rows: list[int]) -> None:
    kmh = speeds.speeds_kmh[rows].tolist()
    if speeds.is_by_way:
        (way_ids,) = speeds.ids
        for row, speed_kmh in zip(rows, kmh, strict=True):
            direction = _DIRECTIONS[speeds.directions[row]]
            request.ways.add(way_id=way_ids[row], direction=direction, speed_kmh=speed_kmh)
    else:
        from_ids, to_ids = speeds.ids
        for row, speed_kmh in zip(rows, kmh, strict=True):
            request.node_pairs.add(
                from_node_id=from_ids[row], to_node_id=to_ids[row], speed_kmh=speed_kmh
            )
