"""Routes through places, and between two lists of them, on the weights of a departure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from shunlu._native import Cost, SnappedPoint
from shunlu.errors import InvalidInput, attempt
from shunlu.roads.network import Roads
from shunlu.roads.weights import WeightSelector
from shunlu_kernels.earth import Floats

# A snapped point, and the field to blame if no road leads to it.
Waypoint = tuple[SnappedPoint, str]


class Drive(NamedTuple):
    roads: Roads
    points: list[SnappedPoint]
    legs: list[Cost]


class DriveTable(NamedTuple):
    roads: Roads
    origins: list[SnappedPoint | InvalidInput]
    destinations: list[SnappedPoint | InvalidInput]
    costs: Floats
    """This has a row of `Map.table` for each pair of usable places."""


Routed = TypeVar("Routed", Drive, DriveTable)


@dataclass(frozen=True)
class Router:
    """Takes points that were snapped on the map's own weights."""

    selector: WeightSelector
    snap_radius_m: float
    departure_s: float
    now_s: float

    def drive(self, through: Sequence[Waypoint]) -> Drive:
        def on(roads: Roads) -> Drive:
            points = [roads.reweighted(at, field, self.snap_radius_m) for at, field in through]
            fields = (field for _, field in through)
            return Drive(roads, points, leg_costs(roads, list(zip(points, fields, strict=True))))

        return self._routed(on, lambda drive: sum(leg.duration_s for leg in drive.legs))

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
            return DriveTable(roads, starts, ends, roads.map.table(*usable))

        return self._routed(on, lambda table: np.nanmax(table.costs[:, 0], initial=0))

    def _routed(self, on: Callable[[Roads], Routed], map_s_of: Callable[[Routed], float]) -> Routed:
        """Finding a drive's dates routes it, mostly on the very weights that it then takes."""
        start_s, tried = self.departure_s, dict[Roads, Routed]()

        def arrival_s(roads: Roads) -> float:
            tried[roads] = on(roads)
            return start_s + roads.drive_s(start_s, map_s_of(tried[roads]))

        bans = self.selector.bans_on(start_s, arrival_s)
        roads = self.selector.select(bans, start_s, self.now_s)
        return tried[roads] if roads in tried else on(roads)


def leg_costs(roads: Roads, through: Sequence[Waypoint]) -> list[Cost]:
    return [roads.cost(a, b, field) for (a, _), (b, field) in pairwise(through)]
