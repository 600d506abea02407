"""Routes through places, and between two lists of them, on the weights of a departure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shunlu._native import Cost, SnappedPoint
from shunlu.errors import InvalidInput, attempt
from shunlu.roads.network import Roads
from shunlu.roads.weights import WeightSelector
from shunlu_kernels.earth import Floats

# A point on the map's own weights, and the field to blame if no road leads to it.
Waypoint = tuple[SnappedPoint, str]


class Drive(NamedTuple):
    roads: Roads
    points: list[SnappedPoint]
    legs: list[Cost]


class DriveTable(NamedTuple):
    origins: list[SnappedPoint | InvalidInput]
    destinations: list[SnappedPoint | InvalidInput]
    costs: Floats
    """This has a row of (duration_s, distance_m) on the map for each pair of usable places."""


@dataclass(frozen=True)
class Router:
    selector: WeightSelector
    snap_radius_m: float
    departure_s: float
    now_s: float

    def drive(self, through: Sequence[Waypoint]) -> Drive:
        def on(roads: Roads) -> Drive:
            points = [roads.reweighted(at, field, self.snap_radius_m) for at, field in through]
            ends = zip(pairwise(points), through[1:], strict=True)
            return Drive(roads, points, [roads.cost(a, b, field) for (a, b), (_, field) in ends])

        return on(self._roads(lambda roads: sum(leg.duration_s for leg in on(roads).legs)))

    def table(
        self,
        origins: Sequence[Waypoint | InvalidInput],
        destinations: Sequence[Waypoint | InvalidInput],
    ) -> DriveTable:
        """Every pair has the dated bans of the longest."""

        def on(roads: Roads) -> DriveTable:
            starts, ends = (
                [
                    at
                    if isinstance(at, InvalidInput)
                    else attempt(roads.reweighted, *at, self.snap_radius_m)
                    for at in side
                ]
                for side in (origins, destinations)
            )
            usable = ([a for a in side if isinstance(a, SnappedPoint)] for side in (starts, ends))
            return DriveTable(starts, ends, roads.map.table(*usable))

        return on(self._roads(lambda roads: np.nanmax(on(roads).costs[:, 0], initial=0)))

    def _roads(self, map_s_on: Callable[[Roads], float]) -> Roads:
        start_s = self.departure_s
        bans = self.selector.bans_on(
            start_s, lambda roads: start_s + roads.drive_s(start_s, map_s_on(roads))
        )
        return self.selector.select(bans, start_s, self.now_s)
