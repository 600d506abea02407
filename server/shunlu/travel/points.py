"""Places as 3D points on a sphere, so that distances hold across the 180th meridian."""

from math import atan2, cos, degrees, hypot, isnan, nan, radians, sin

from shunlu.geo import Place
from shunlu_kernels.travel_history import Point

NOWHERE: Point = (nan, nan, nan)
_RADIUS_KM = 6371.0


def point_of(place: Place | None) -> Point:
    if place is None:
        return NOWHERE
    lat, lng = radians(place.lat), radians(place.lng)
    from_axis_km = _RADIUS_KM * cos(lat)
    return from_axis_km * cos(lng), from_axis_km * sin(lng), _RADIUS_KM * sin(lat)


def place_of(point: Point) -> Place | None:
    x, y, z = point
    if isnan(x):
        return None
    return Place(round(degrees(atan2(z, hypot(x, y))), 7), round(degrees(atan2(y, x)), 7))


def first_known(*points: Point) -> Point:
    return next((point for point in points if not isnan(point[0])), NOWHERE)
