"""Classes of queries: an origin cell, a destination cell and a slot of the day."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shunlu.incentives.planning.subsidy.clock import Integers
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.incentives.subsidy.cells import Cells, cells_of, ladder, to_area
from shunlu.incentives.subsidy.dictionary import Layout

OUTSIDE = -1


class Located(NamedTuple):
    """Queries, by their finest cells."""

    slot_of_day: Integers
    origins: Cells
    destinations: Cells

    @classmethod
    def of(cls, queries: Queries, slot_of_day: Integers, resolution: int) -> "Located":
        ends = queries.origins, queries.destinations
        return cls(slot_of_day, *(cells_of(places, resolution) for places in ends))


@dataclass(frozen=True)
class Classes:
    """They are numbered in the order of their slot of the day, origin and destination."""

    resolution: int
    area: Cells
    cells: Cells  # Of every rung, sorted. A key is made of two places in here.
    keys: Integers

    @classmethod
    def fit(cls, past: Located, resolution: int, min_queries: int, slots_a_day: int) -> "Classes":
        """A group with too few queries passes them up the ladder. The top rung takes the rest."""
        finest = np.union1d(past.origins, past.destinations)
        rungs = ladder(resolution)
        cells = np.unique([coarsening.of(finest) for rung in rungs for coarsening in rung])
        keys = [np.arange(slots_a_day) * len(cells) ** 2]
        left = np.arange(len(past.origins))
        for rung in _keys_by_rung(past, resolution, cells)[:-1]:
            groups, group_of, sizes = np.unique(rung[left], return_inverse=True, return_counts=True)
            keys.append(groups[sizes >= min_queries])
            left = left[sizes[group_of] < min_queries]
        area = np.unique(to_area(resolution).of(finest))
        return cls(resolution, area, cells, np.sort(np.concatenate(keys)))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def slot_of_day(self) -> Integers:
        return self.keys // len(self.cells) ** 2

    def of(self, queries: Located) -> Integers:
        """Each query's class, or OUTSIDE."""
        found = np.full(len(queries.origins), OUTSIDE)
        for rung in reversed(_keys_by_rung(queries, self.resolution, self.cells)):
            at = _positions(rung, self.keys)
            found = np.where(at >= 0, at, found)
        for cells in (queries.origins, queries.destinations):
            found[~np.isin(to_area(self.resolution).of(cells), self.area)] = OUTSIDE
        return found

    def laid_out(self, slot_of_day: Integers) -> tuple[Layout, Integers]:
        """For slots at these times of day, and with the class of each row."""
        firsts, lasts = np.searchsorted(self.slot_of_day, [slot_of_day, slot_of_day + 1])
        starts = np.concatenate([[0], np.cumsum(lasts - firsts)])
        class_of = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lasts - firsts)
        origin, destination = np.divmod(self.keys[class_of] % len(self.cells) ** 2, len(self.cells))
        return Layout(self.area, starts, self.cells[origin], self.cells[destination]), class_of


def _keys_by_rung(queries: Located, resolution: int, cells: Cells) -> list[Integers]:
    """Negative where a cell is unknown."""
    keys = []
    for to_origin, to_destination in ladder(resolution):
        origin = _positions(to_origin.of(queries.origins), cells)
        destination = _positions(to_destination.of(queries.destinations), cells)
        key = (queries.slot_of_day * len(cells) + origin) * len(cells) + destination
        keys.append(np.where((origin >= 0) & (destination >= 0), key, -1))
    return keys


def _positions(wanted: Integers, among: Integers) -> Integers:
    at = np.searchsorted(among, wanted).clip(max=len(among) - 1)
    return np.where(among[at] == wanted, at, -1)
