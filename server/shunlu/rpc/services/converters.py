"""Converts places and times to and from protobuf. Inside the server, all coordinates are WGS 84."""

from google.protobuf.timestamp_pb2 import Timestamp

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, Place, checked_place
from shunlu.v1 import common_pb2

_LAST_TIME_S = 200_000_000_000


def parse_place(place: common_pb2.Place, datum: Datum, field: str) -> Place:
    heading_deg = place.heading_deg if place.HasField("heading_deg") else None
    return checked_place(place.lat, place.lng, heading_deg, datum, field)


def place_message(place: Place, datum: Datum) -> common_pb2.Place:
    message = common_pb2.Place()
    set_place(message, place, datum)
    return message


def set_place(message: common_pb2.Place, place: Place, datum: Datum) -> None:
    message.lat, message.lng = datum.from_wgs84(place.lat, place.lng)
    if place.heading_deg is not None:
        message.heading_deg = place.heading_deg


def seconds(stamp: Timestamp, field: str) -> float:
    whole_s, nanos = stamp.seconds, stamp.nanos
    if not (0 <= whole_s <= _LAST_TIME_S and 0 <= nanos < 10**9):
        hint = " Are they milliseconds?" if whole_s > _LAST_TIME_S else ""
        raise InvalidInput(
            "BAD_TIME", f"{whole_s} seconds and {nanos} nanos is no time.{hint}", field
        )
    return whole_s + nanos / 1e9


def stamp(time_s: float | None) -> Timestamp | None:
    if time_s is None:
        return None
    message = Timestamp()
    set_time(message, time_s)
    return message


def set_time(message: Timestamp, time_s: float) -> None:
    # A float of Unix seconds is good to the microsecond.
    message.seconds, message.nanos = divmod(round(time_s * 1e6) * 1000, 10**9)
