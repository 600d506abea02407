"""Turns every kind of restriction into one: a run of segments that may not be driven."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.osm import TurnRestriction

Run = tuple[int, ...]


def forbidden_runs(
    restrictions: list[TurnRestriction],
    way_id: NDArray[np.int64],
    start_node: NDArray[np.int64],
    is_open: NDArray[np.bool_],
) -> tuple[list[Run], int]:
    """Returns the forbidden runs of segments, and how many restrictions could be applied."""
    network = _Network(way_id, start_node, is_open)
    forbidden: set[Run] = set()
    allowed_after: dict[Run, set[int]] = defaultdict(set)
    applied = 0
    for restriction in restrictions:
        runs = network.runs(restriction)
        applied += bool(runs)
        for run in runs:
            if not restriction.is_only:
                forbidden.add(run)
                continue
            for length in range(1, len(run)):
                allowed_after[run[:length]].add(run[length])
    for begun, allowed in allowed_after.items():
        forbidden.update((*begun, exit) for exit in network.exits(begun[-1]) - allowed)
    return sorted(forbidden), applied


class _Network:
    def __init__(
        self, way_id: NDArray[np.int64], start_node: NDArray[np.int64], is_open: NDArray[np.bool_]
    ) -> None:
        self._start_node: list[int] = start_node.tolist()
        self._is_open = is_open
        self._links_of: dict[int, list[int]] = defaultdict(list)
        self._starting_at: dict[int, list[int]] = defaultdict(list)
        for link, way in enumerate(way_id.tolist()):
            self._links_of[way].append(link)
        for segment in np.flatnonzero(is_open).tolist():
            self._starting_at[self._start_node[segment]].append(segment)

    def exits(self, segment: int) -> set[int]:
        return set(self._starting_at[self._end_node(segment)])

    def runs(self, restriction: TurnRestriction) -> list[Run]:
        via_ways, via_nodes = set(restriction.via_ways), restriction.via_nodes
        if not (via_ways or via_nodes) or via_ways & {*restriction.from_ways, *restriction.to_ways}:
            return []
        found: list[Run] = []
        for from_way, to_way in product(restriction.from_ways, restriction.to_ways):
            runs = [
                (*run, last)
                for first in self._segments(from_way)
                if via_ways or via_nodes == [self._end_node(first)]
                for run in self._through(first, via_ways)
                for last in self.exits(run[-1]) & set(self._segments(to_way))
            ]
            # A mapper means the whole of each via way, unless only a part joins the other two.
            whole = 2 + sum(len(self._links_of[way]) for way in via_ways)
            runs = [run for run in runs if len(run) == whole] or runs
            if from_way == to_way and len(runs) > 1 and not restriction.is_only:
                found += [run for run in runs if run[-1] == run[0] ^ 1]
            elif len(runs) == 1:
                # More would mean that a way runs on through the junction: the side is unknown.
                found += runs
        return found

    def _through(self, first: int, via_ways: set[int]) -> list[Run]:
        """Finds the drives from `first` along part or all of each via way, in any order."""
        if not via_ways:
            return [(first,)]
        return [
            (first, *stretch[:-1], *rest)
            for way in via_ways
            for stretch in self._stretches(first, way)
            for rest in self._through(stretch[-1], via_ways - {way})
        ]

    def _stretches(self, before: int, way: int) -> Iterator[Run]:
        """Finds every unbroken drive along the way that can follow the segment."""
        for drive in self._drives(way):
            for start in self.exits(before).intersection(drive):
                stretch: Run = ()
                for segment in drive[drive.index(start) :]:
                    if stretch and self._end_node(stretch[-1]) != self._start_node[segment]:
                        break
                    stretch += (segment,)
                    yield stretch

    def _drives(self, way: int) -> list[Run]:
        along = tuple(2 * link for link in self._links_of[way])
        against = tuple(segment + 1 for segment in reversed(along))
        return [drive for drive in (along, against) if drive and self._is_open[drive[0]]]

    def _segments(self, way: int) -> list[int]:
        return [segment for drive in self._drives(way) for segment in drive]

    def _end_node(self, segment: int) -> int:
        return self._start_node[segment ^ 1]
