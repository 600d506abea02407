"""Converts GPS points in WGS 84 to the kernels' packed rows, and back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu_kernels.trace_points import POINT, STORED_POINT, Rows

# A phone that is told to hide its place gives a few kilometres. Such a fix says nothing of a car.
MAX_ACCURACY_M = 1500


class Point(NamedTuple):
    time_s: float
    lat: float
    lng: float

    @property
    def accuracy_m(self) -> float:
        return 0


class PointWithAccuracy(NamedTuple):
    time_s: float
    lat: float
    lng: float
    accuracy_m: float


ReportedPoint = Point | PointWithAccuracy
# One phone's batch may be in any order, and may have repeats.
Points = Sequence[Point]


def reported_point(
    time_s: float, lat: float, lng: float, accuracy_m: float, at: str
) -> ReportedPoint:
    """Phones write an unknown accuracy as 0, or as a negative number."""
    if not accuracy_m > 0:
        return Point(time_s, lat, lng)
    if accuracy_m > MAX_ACCURACY_M:
        message = f"is over {MAX_ACCURACY_M:,}. Does the app have the precise location?"
        raise InvalidInput("INACCURATE", message, f"{at}accuracy_m")
    return PointWithAccuracy(time_s, lat, lng, accuracy_m)


def packed(points: Sequence[ReportedPoint], phone: int, zero_s: float) -> Rows:
    rows = [
        (
            round(1000 * (each.time_s - zero_s)),
            round(each.lat * 1e6),
            round(each.lng * 1e6),
            phone,
            math.ceil(each.accuracy_m),
        )
        for each in points
    ]
    return np.array(sorted(rows), POINT)


def unpacked(rows: Rows, phone: int, zero_s: float) -> list[Point]:
    return [
        Point(zero_s + ms / 1000, lat_e6 / 1e6, lng_e6 / 1e6)
        for ms, lat_e6, lng_e6, *_ in rows[rows["phone"] == phone].tolist()
    ]


def stored_points(rows: Rows) -> tuple[bytes, bytes]:
    """Returns the points, and their accuracies if any is known."""
    points, accuracies = np.split(_as_bytes(rows), [STORED_POINT.itemsize], axis=1)
    return points.tobytes(), accuracies.tobytes() if accuracies.any() else b""


def loaded_points(points: bytes, accuracies: bytes) -> Rows:
    stored = np.frombuffer(points, STORED_POINT)
    rows = np.zeros(len(stored), POINT)
    _as_bytes(rows)[:, : STORED_POINT.itemsize] = _as_bytes(stored)
    if accuracies:
        rows["accuracy_m"] = np.frombuffer(accuracies, POINT["accuracy_m"])
    return rows


def _as_bytes(rows: Rows) -> NDArray[np.uint8]:
    """NumPy copies bytes several times as fast as it converts fields."""
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)
