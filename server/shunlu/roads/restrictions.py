"""Turns every kind of restriction into one: a run of segments that may not be driven."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import NamedTuple

import numpy as np

from shunlu.roads.conditions import Times
from shunlu.roads.dated_bans import applies_between, parse_schedule
from shunlu.roads.links import Links
from shunlu.roads.osm import TurnRestriction

Run = tuple[int, ...]
# Longer than any map is served. To search up to the year 9999 can take seconds.
_LOOK_AHEAD = timedelta(days=50 * 365)


class DatedBan(NamedTuple):
    segment: int
    next_segment: int
    schedule: str


@dataclass
class TurnBans:
    forbidden: list[Run]
    dated: list[DatedBan]
    # The restrictions that describe a drive. Of those, the conditional ones that are taken as
    # always in force, and the ones that apply on their dates.
    restrictions: int = 0
    conditional_restrictions: int = 0
    dated_restrictions: int = 0


def turn_bans(restrictions: list[TurnRestriction], links: Links) -> TurnBans:
    network = _Network(links, restrictions)
    bans = TurnBans([], [])
    only: list[Run] = []
    for restriction in restrictions:
        if not (runs := network.runs(restriction)):
            continue
        bans.restrictions += 1
        times, schedule = restriction.when
        if restriction.is_only and times == Times.ALWAYS:
            # Two such signs on one approach leave both turns open.
            only += runs
            continue
        if restriction.is_only:
            runs = network.departures_from(runs)
        if times == Times.DATED and not restriction.via_ways:
            bans.dated += [DatedBan(first, second, schedule) for first, second in runs]
            bans.dated_restrictions += 1
        elif times != Times.DATED or not _has_ended(schedule):
            bans.forbidden += runs
            bans.conditional_restrictions += times != Times.ALWAYS
    bans.forbidden = sorted({*bans.forbidden, *network.departures_from(only)})
    return bans


def _has_ended(schedule: str) -> bool:
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    return not applies_between(parse_schedule(schedule), yesterday, yesterday + _LOOK_AHEAD)


class _Network:
    def __init__(self, links: Links, restrictions: list[TurnRestriction]) -> None:
        self._links = links
        named = [way for r in restrictions for way in (*r.from_ways, *r.via_ways, *r.to_ways)]
        way_id = links.extract.way_id[links.way]
        self._links_of: dict[int, list[int]] = defaultdict(list)
        for link in np.flatnonzero(np.isin(way_id, named)).tolist():
            self._links_of[int(way_id[link])].append(link)

    def exits(self, segment: int) -> set[int]:
        return set(self._links.exits(segment))

    def departures_from(self, runs: Iterable[Run]) -> list[Run]:
        """Returns the drives that begin one of the runs and then leave them all."""
        allowed_after: dict[Run, set[int]] = defaultdict(set)
        for run in runs:
            for length in range(1, len(run)):
                allowed_after[run[:length]].add(run[length])
        return [
            (*begun, exit)
            for begun, allowed in allowed_after.items()
            for exit in self.exits(begun[-1]) - allowed
        ]

    def runs(self, restriction: TurnRestriction) -> list[Run]:
        via_ways, via_nodes = set(restriction.via_ways), restriction.via_nodes
        if not (via_ways or via_nodes) or via_ways & {*restriction.from_ways, *restriction.to_ways}:
            return []
        found: list[Run] = []
        for from_way, to_way in product(restriction.from_ways, restriction.to_ways):
            runs = [
                (*run, last)
                for first in self._segments(from_way)
                if via_ways or via_nodes == [self._end_node_id(first)]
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
                    if stretch and segment not in self.exits(stretch[-1]):
                        break
                    stretch += (segment,)
                    yield stretch

    def _drives(self, way: int) -> list[Run]:
        along = tuple(2 * link for link in self._links_of[way])
        against = tuple(segment + 1 for segment in reversed(along))
        return [drive for drive in (along, against) if drive and self._links.is_open[drive[0]]]

    def _segments(self, way: int) -> list[int]:
        return [segment for drive in self._drives(way) for segment in drive]

    def _end_node_id(self, segment: int) -> int:
        return int(self._links.extract.node_id[self._links.end_node[segment]])
