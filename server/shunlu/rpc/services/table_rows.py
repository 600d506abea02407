"""Encodes the rows of a Table reply, where making a message of each leg would cost the most."""

from collections.abc import Iterator
from functools import cache
from math import isnan
from struct import Struct

from shunlu.errors import InvalidInput
from shunlu.roads.drives import DriveTable
from shunlu.v1 import roads_pb2 as pb

# A row of one leg is three bytes of tags and length, a float, a tag, and a float. Protobuf merges
# concatenated messages, so such rows join into a longer one.
_LEG = Struct("<3sfcf")
_BEFORE_DURATION, _, _BEFORE_DISTANCE, _ = _LEG.unpack(
    pb.TableResponse.Row(legs=[pb.Leg(duration_s=0, distance_m=0)]).SerializeToString()
)


def encoded_rows(table: DriveTable, departure_s: float) -> Iterator[bytes]:
    """Yields a `TableResponse.Row` for each origin."""
    drive_s, pack = table.roads.hour_factors.drive_s, _LEG.pack
    legs = (
        _failed_leg("NO_ROUTE")
        if isnan(map_s)
        else pack(_BEFORE_DURATION, drive_s(departure_s, map_s, share), _BEFORE_DISTANCE, metres)
        for map_s, metres, share in zip(*table.costs.T.tolist(), strict=True)
    )
    for origin in table.origins:
        ends = (
            [origin] * len(table.destinations)
            if isinstance(origin, InvalidInput)
            else table.destinations
        )
        yield b"".join(
            [
                _failed_leg(end.reason) if isinstance(end, InvalidInput) else next(legs)
                for end in ends
            ]
        )


@cache
def _failed_leg(reason: str) -> bytes:
    return pb.TableResponse.Row(legs=[pb.Leg(reason=reason)]).SerializeToString()
