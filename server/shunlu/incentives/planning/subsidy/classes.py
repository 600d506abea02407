"""Classes of queries: an origin cell, a destination cell and a slot of the day."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shunlu.incentives.planning.subsidy.clock import Integers
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.incentives.subsidy.cells import Cells, backoff_steps, cells_of, to_area
from shunlu.incentives.subsidy.dictionary import ClassLayout

OUTSIDE = -1


class QueryCells(NamedTuple):
    """It holds each query's slot of the day and finest cells."""

    slot_of_day: Integers
    origins: Cells
    destinations: Cells

    @classmethod
    def of(cls, queries: Queries, slot_of_day: Integers, resolution: int) -> "QueryCells":
        ends = queries.origins, queries.destinations
        return cls(slot_of_day, *(cells_of(places, resolution) for places in ends))


@dataclass(frozen=True)
class Classes:
    """Classes are numbered in the order of their slot of the day, origin and destination."""

    resolution: int
    area: Cells
    cells: Cells  # All resolutions, sorted. A key combines two indices into this array.
    keys: Integers

    @classmethod
    def fit(
        cls, past: QueryCells, resolution: int, min_queries: int, slots_a_day: int
    ) -> "Classes":
        """A class with too few queries backs off to coarser cells, and at last to a catch-all."""
        finest = np.union1d(past.origins, past.destinations)
        steps = backoff_steps(resolution)
        cells = np.unique([mask.of(finest) for step in steps for mask in step])
        keys = [np.arange(slots_a_day) * len(cells) ** 2]
        left = np.arange(len(past.origins))
        for step in _keys_by_step(past, resolution, cells)[:-1]:
            groups, group_of, sizes = np.unique(step[left], return_inverse=True, return_counts=True)
            keys.append(groups[sizes >= min_queries])
            left = left[sizes[group_of] < min_queries]
        area = np.unique(to_area(resolution).of(finest))
        return cls(resolution, area, cells, np.sort(np.concatenate(keys)))

    @classmethod
    def of_layout(cls, layout: ClassLayout, resolution: int) -> "Classes":
        """Numbers the classes as the layout's rows. The campaign's slots stand for a day's."""
        cells = np.union1d(layout.origins, layout.destinations)
        origin, destination = np.searchsorted(cells, [layout.origins, layout.destinations])
        keys = (layout.slot_of_rows() * len(cells) + origin) * len(cells) + destination
        return cls(resolution, layout.area, cells, keys)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def slot_of_day(self) -> Integers:
        return self.keys // len(self.cells) ** 2

    def of(self, queries: QueryCells) -> Integers:
        """Returns each query's class, or OUTSIDE."""
        found = np.full(len(queries.origins), OUTSIDE)
        for step in reversed(_keys_by_step(queries, self.resolution, self.cells)):
            at = _positions(step, self.keys)
            found = np.where(at >= 0, at, found)
        for cells in (queries.origins, queries.destinations):
            found[~np.isin(to_area(self.resolution).of(cells), self.area)] = OUTSIDE
        return found

    def laid_out(self, slot_of_day: Integers) -> tuple[ClassLayout, Integers]:
        """Returns the layout of slots at these times of day, and the class of each row."""
        firsts, lasts = np.searchsorted(self.slot_of_day, [slot_of_day, slot_of_day + 1])
        starts = np.concatenate([[0], np.cumsum(lasts - firsts)])
        class_of = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lasts - firsts)
        origin, destination = np.divmod(self.keys[class_of] % len(self.cells) ** 2, len(self.cells))
        return ClassLayout(self.area, starts, self.cells[origin], self.cells[destination]), class_of


def _keys_by_step(queries: QueryCells, resolution: int, cells: Cells) -> list[Integers]:
    """Returns the queries' keys at each back-off step, or -1 where a cell is unknown."""
    keys = []
    for to_origin, to_destination in backoff_steps(resolution):
        origin = _positions(to_origin.of(queries.origins), cells)
        destination = _positions(to_destination.of(queries.destinations), cells)
        key = (queries.slot_of_day * len(cells) + origin) * len(cells) + destination
        keys.append(np.where((origin >= 0) & (destination >= 0), key, -1))
    return keys


def _positions(wanted: Integers, among: Integers) -> Integers:
    at = np.searchsorted(among, wanted).clip(max=len(among) - 1)
    return np.where(among[at] == wanted, at, -1)
