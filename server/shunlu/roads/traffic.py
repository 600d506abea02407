"""How much longer real drives take than on empty roads."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shunlu.roads.streets import ROAD_CLASSES, Streets

HOURS_A_WEEK = 7 * 24

# benchmarks/roads/travel_times.py derives these; docs/roads.md says how.
TYPICAL_FACTORS = {
    "motorway": 1.31,
    "trunk": 1.40,
    "primary": 1.96,
    "secondary": 2.23,
    "tertiary": 2.20,
    "local": 1.46,
    "service": 1.40,
}


@dataclass(frozen=True)
class Traffic:
    """By segment, before the factor of the hour."""

    speed_kmh: NDArray[np.float32]
    turn_factor: NDArray[np.float32]

    @classmethod
    def slowed(cls, streets: Streets, by_link: ArrayLike) -> "Traffic":
        """Everything takes so many times as long as on empty roads."""
        factors = np.repeat(np.broadcast_to(by_link, len(streets.way_id)), 2).astype(np.float32)
        return cls(streets.speed_kmh / factors, factors)


def typical_factors(streets: Streets) -> NDArray[np.float64]:
    """By link."""
    return np.array([TYPICAL_FACTORS[name] for name in ROAD_CLASSES])[streets.road_class]


def hour_of_week(time_s: float, zone: ZoneInfo) -> int:
    """From 0, the first hour of Monday."""
    local = datetime.fromtimestamp(time_s, zone)
    return 24 * local.weekday() + local.hour
