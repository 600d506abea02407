import math

import msgspec

from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput
from shunlu.geo.datums import Datum

# iOS sends this when it has no course.
_UNKNOWN_HEADING = -1


class Place(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    lat: float
    lng: float
    heading_deg: float | None = None


def checked_place(
    lat: float, lng: float, heading_deg: float | None, datum: Datum, field: str
) -> Place:
    """Validates a caller's coordinates, and converts them to WGS 84."""
    if not (-90 <= lat <= 90 and -180 <= lng <= 180):
        hint = " Are they swapped?" if abs(lng) <= 90 < abs(lat) <= 180 else ""
        raise InvalidInput(
            "BAD_PLACE", f"({lat}, {lng}) is not a latitude and a longitude.{hint}", field
        )
    if lat == 0 and lng == 0:
        raise InvalidInput("MISSING_PLACE", "is unset, or (0, 0).", field)
    if heading_deg == _UNKNOWN_HEADING:
        heading_deg = None
    if heading_deg is not None and not 0 <= heading_deg <= 360:
        raise InvalidInput(
            "BAD_PLACE", f"{heading_deg} is not from 0 to 360 degrees.", f"{field}.heading_deg"
        )
    return Place(*datum.to_wgs84(lat, lng), heading_deg)


def distance_m(a: Place, b: Place) -> float:
    """Returns the straight-line distance between two places."""
    return math.dist(SnappedPoint(a.lat, a.lng).point, SnappedPoint(b.lat, b.lng).point)


def along(a: Place, b: Place, share: float) -> Place:
    """Returns the place that is so far along a short straight line, with that line's heading."""
    north, east = b.lat - a.lat, b.lng - a.lng
    heading_deg = math.degrees(math.atan2(east * math.cos(math.radians(a.lat)), north))
    return Place(a.lat + share * north, a.lng + share * east, heading_deg % 360)
