"""Models how much longer real drives take than at free-flow speeds."""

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
class RoadTraffic:
    """Holds each segment's speed and turn factor, before the factor of the hour is applied."""

    speed_kmh: NDArray[np.float32]
    turn_factor: NDArray[np.float32]

    @classmethod
    def slowed(cls, streets: Streets, by_link: ArrayLike) -> "RoadTraffic":
        """Makes traffic in which each link takes its factor times its free-flow time."""
        factors = np.repeat(np.broadcast_to(by_link, len(streets.way_id)), 2).astype(np.float32)
        return cls(streets.speed_kmh / factors, factors)


def typical_factors(streets: Streets) -> NDArray[np.float64]:
    """Returns each link's default traffic factor, which depends on its road class."""
    return np.array([TYPICAL_FACTORS.get(name, 1) for name in ROAD_CLASSES])[streets.road_class]


def hour_of_week(time_s: float, zone: ZoneInfo) -> int:
    """Returns the hour of the week, where 0 is the first hour of Monday."""
    local = datetime.fromtimestamp(time_s, zone)
    return 24 * local.weekday() + local.hour
