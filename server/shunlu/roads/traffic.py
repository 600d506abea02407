"""Models how much longer real drives take than at free-flow speeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shunlu.roads.link_grid import LinkGrid
from shunlu.roads.streets import ROAD_CLASSES, Streets
from shunlu_kernels.earth import Floats

HOURS_A_WEEK = 7 * 24

# benchmarks/roads/travel_times.py derives these; docs/roads.md says how.
BUILT_UP_FACTORS = {
    "motorway": 1.21,
    "trunk": 1.21,
    "primary": 2.11,
    "secondary": 2.40,
    "tertiary": 2.15,
    "local": 1.45,
    "service": 1.21,
}
# fmt: off
WEEKDAY_FACTORS = (
    0.83, 0.83, 0.83, 0.83, 0.83, 0.83, 0.86, 0.92, 1.01, 1.05, 1.02, 1.01,
    1.00, 1.00, 0.99, 0.97, 0.98, 1.05, 1.12, 1.06, 0.97, 0.92, 0.88, 0.86,
)
# fmt: on
# No trips measure a weekend. It is assumed to start two hours later, and to have no peaks.
WEEKEND_FACTORS = tuple(
    min(WEEKDAY_FACTORS[hour if hour >= 12 else max(hour - 2, 0)], 0.96) for hour in range(24)
)
TYPICAL_WEEK = 5 * WEEKDAY_FACTORS + 2 * WEEKEND_FACTORS
# An hour's factor is 1 in the middle of a weekday, and this brings the night back to free flow.
OPEN_ROAD_FACTOR = 1 / min(TYPICAL_WEEK)

# One road through empty country has a density of 0.55, and a grid of 100 m blocks has 20.
OPEN_KM_PER_KM2, BUILT_UP_KM_PER_KM2 = 3.0, 12.0
_DENSITY_CELL_M = 1000.0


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


def typical_factors(streets: Streets) -> Floats:
    """Returns each link's default traffic factor, by its class and how built-up its place is."""
    return blended_factors(streets, built_up_share(streets), BUILT_UP_FACTORS)


def built_up_share(streets: Streets) -> Floats:
    """Rates each link from 0, in open country, to 1, by the density of the roads about it."""
    grid = LinkGrid(streets)
    # Maps differ widely in how many driveways and parking aisles they draw.
    counted_km = np.where(is_of_class(streets, "service", "ferry"), 0, grid.length_m / 1000)
    density = grid.density_per_km2(counted_km, _DENSITY_CELL_M)
    return np.interp(density, (OPEN_KM_PER_KM2, BUILT_UP_KM_PER_KM2), (0, 1))


def blended_factors(streets: Streets, built_up: Floats, by_class: Mapping[str, float]) -> Floats:
    """Interpolates geometrically from an open road's factor to that of each link's class."""
    in_town = np.array([1 if name == "ferry" else by_class[name] for name in ROAD_CLASSES])
    factors = OPEN_ROAD_FACTOR ** (1 - built_up) * in_town[streets.road_class] ** built_up
    return np.where(is_of_class(streets, "ferry"), 1, factors)


def is_of_class(streets: Streets, *names: str) -> NDArray[np.bool_]:
    return np.isin(ROAD_CLASSES, names)[streets.road_class]


def hour_of_week(time_s: float, zone: ZoneInfo) -> int:
    """Returns the hour of the week, where 0 is the first hour of Monday."""
    local = datetime.fromtimestamp(time_s, zone)
    return 24 * local.weekday() + local.hour
