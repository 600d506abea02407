"""Converts between WGS 84 and the offset datums of mainland China, GCJ-02 and BD-09."""

from collections.abc import Callable
from enum import StrEnum
from math import atan2, cos, degrees, hypot, pi, radians, sin, sqrt

LatLng = tuple[float, float]

# GCJ-02 is defined on the Krasovsky ellipsoid.
_RADIUS_M = 6378245.0
_ECCENTRICITY_SQUARED = 0.00669342162296594323
_BAIDU_WAVE = pi * 3000 / 180


class Datum(StrEnum):
    """The offset applies beyond China too, since a caller that uses GCJ-02 uses it throughout."""

    WGS84 = "wgs84"
    GCJ02 = "gcj02"
    BD09 = "bd09"

    def to_wgs84(self, lat: float, lng: float) -> LatLng:
        return _invert(_SHIFTS[self], lat, lng) if self._shifts(lat, lng) else (lat, lng)

    def from_wgs84(self, lat: float, lng: float) -> LatLng:
        if not self._shifts(lat, lng):
            return lat, lng
        lat, lng = _SHIFTS[self](lat, lng)
        # To the millimetre, so that a caller reads back the very numbers that it sent.
        return round(lat, 8), round(lng, 8)

    def _shifts(self, lat: float, lng: float) -> bool:
        """Tells whether to shift. Near the poles and the antimeridian, the formulas fail."""
        return self is not Datum.WGS84 and abs(lat) < 80 and abs(lng) < 179


def _waves(value: float, *terms: tuple[float, float]) -> float:
    return 2 / 3 * sum(size * sin(pi * value / period) for size, period in terms)


def _gcj02(lat: float, lng: float) -> LatLng:
    x, y = lng - 105, lat - 35
    ripple = _waves(x, (20, 1 / 6), (20, 1 / 2))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * sqrt(abs(x))
    north_m += ripple + _waves(y, (20, 1), (40, 3), (160, 12), (320, 30))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * sqrt(abs(x))
    east_m += ripple + _waves(x, (20, 1), (40, 3), (150, 12), (300, 30))
    flattening = 1 - _ECCENTRICITY_SQUARED * sin(radians(lat)) ** 2
    meridian_m = _RADIUS_M * (1 - _ECCENTRICITY_SQUARED) / flattening**1.5
    parallel_m = _RADIUS_M * cos(radians(lat)) / sqrt(flattening)
    return lat + degrees(north_m / meridian_m), lng + degrees(east_m / parallel_m)


def _bd09(lat: float, lng: float) -> LatLng:
    lat, lng = _gcj02(lat, lng)
    radius = hypot(lat, lng) + 0.00002 * sin(lat * _BAIDU_WAVE)
    angle = atan2(lat, lng) + 0.000003 * cos(lng * _BAIDU_WAVE)
    return radius * sin(angle) + 0.006, radius * cos(angle) + 0.0065


def _invert(shift: Callable[[float, float], LatLng], lat: float, lng: float) -> LatLng:
    """Inverts a shift by fixed-point iteration, which gains about two digits a round."""
    guess_lat, guess_lng = lat, lng
    for _ in range(8):
        shifted_lat, shifted_lng = shift(guess_lat, guess_lng)
        guess_lat, guess_lng = guess_lat + lat - shifted_lat, guess_lng + lng - shifted_lng
        if abs(lat - shifted_lat) + abs(lng - shifted_lng) < 1e-9:
            break
    return guess_lat, guess_lng


_SHIFTS = {Datum.GCJ02: _gcj02, Datum.BD09: _bd09}
