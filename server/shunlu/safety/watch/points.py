"""GPS points as a phone reports them, in WGS 84."""

from collections.abc import Sequence
from typing import NamedTuple


class Point(NamedTuple):
    time_s: float
    lat: float
    lng: float


# One phone's batch, in any order, and perhaps with repeats.
Points = Sequence[Point]
