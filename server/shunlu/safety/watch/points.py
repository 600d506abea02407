"""Converts GPS points in WGS 84 to the kernels' packed rows, and back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shunlu_kernels.trace_points import POINT, Rows


class Point(NamedTuple):
    time_s: float
    lat: float
    lng: float


# One phone's batch may be in any order, and may have repeats.
Points = Sequence[Point]


def packed(points: Points, phone: int, zero_s: float) -> Rows:
    rows = [
        (round(1000 * (time_s - zero_s)), round(lat * 1e6), round(lng * 1e6), phone)
        for time_s, lat, lng in points
    ]
    return np.array(sorted(rows), POINT)


def unpacked(rows: Rows, phone: int, zero_s: float) -> list[Point]:
    return [
        Point(zero_s + ms / 1000, lat_e6 / 1e6, lng_e6 / 1e6)
        for ms, lat_e6, lng_e6, _ in rows[rows["phone"] == phone].tolist()
    ]
