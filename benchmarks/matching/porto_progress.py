"""Real Porto taxi traces as progress: how often the detour jumps with one fix.

A trip runs from its trace's first point to its last. The map matching was tuned on the validation
set, the taxis with even numbers, which --validation shows. The test set is the later half of the
other taxis' trips.
Intervals are 95% confidence intervals over trips.
"""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.safety.porto_trips import EVERY_S, TaxiTrip, taxi_trips
from benchmarks.workload import free_flow_roads
from shunlu._native import Itinerary, SnappedPoint, SnapTo
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, distance_m
from shunlu.learning.bootstrap import Estimate, bootstrap
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Progress, Trip, Window
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.snapping import Snapper
from shunlu.roads.network import Roads
from shunlu.safety.training.measures import proportion
from shunlu_kernels.earth import Floats

SPIKE_S = 120
FEWEST_POINTS = 10
FAR_M = 50
# 13:00 UTC on 1 July 2013.
SPLIT_S = 1_372_683_600
# A departure from the route: the nearest road's detour rises by this much, and stays there.
DEPARTURE_S, DEPARTURE_FIXES = 60, 4


class Reading(NamedTuple):
    detour_s: float
    from_fix_m: float
    is_held: bool = False


REFUSED = Reading(math.nan, math.nan)


@dataclass(frozen=True)
class Drive:
    trip: Trip
    fixes: list[Progress]


class Methods:
    def __init__(self, roads: Roads) -> None:
        settings = MatchingSettings()
        self._roads = roads
        self.snapper = Snapper(RoadCosts(roads, settings), settings)

    def nearest_road(self, drive: Drive) -> Iterator[Reading]:
        roads, trip = self._roads, drive.trip
        assert trip.destination
        start, end = roads.snap(trip.origin, ""), roads.snap(trip.destination, "")
        solo_s = roads.cost(start, end, "").duration_s

        def read(fix: Progress) -> Reading:
            car = roads.snap(fix.place, "", to=SnapTo.ANY_ROAD)
            through = roads.cost(start, car, "") + roads.cost(car, end, "")
            return _reading(through.duration_s - solo_s, car, fix)

        return (_or_refused(attempt(read, fix)) for fix in drive.fixes)

    def each_fix_alone(self, drive: Drive) -> Iterator[Reading]:
        def read(fix: Progress) -> Reading:
            snapped = self.snapper.trip(replace(drive.trip, progress=fix), fix.time_s)
            day = snapped.days[0]
            detour_s = Itinerary(day, fix.time_s).detour_s
            return REFUSED if snapped.off_road else _reading(detour_s, day.places[0], fix)

        return (_or_refused(attempt(read, fix)) for fix in drive.fixes)

    def with_track(self, drive: Drive) -> Iterator[Reading]:
        trip, snapped = drive.trip, self.snapper.trip(drive.trip, 0)
        for fix in drive.fixes:
            moved = attempt(self.snapper.advance, trip, snapped, fix.place, fix.time_s, fix.time_s)
            if isinstance(moved, InvalidInput):
                yield REFUSED
                continue
            trip, snapped = moved
            assert trip.progress
            assert trip.progress.track
            day = snapped.days[0]
            detour_s = Itinerary(day, fix.time_s).detour_s
            yield _reading(detour_s, day.places[0], fix, is_held=trip.progress.track.is_held)


def _reading(
    detour_s: float, car: SnappedPoint, fix: Progress, *, is_held: bool = False
) -> Reading:
    return Reading(max(detour_s, 0), distance_m(Place(*car.lat_lng), fix.place), is_held)


def _or_refused(reading: Reading | InvalidInput) -> Reading:
    return REFUSED if isinstance(reading, InvalidInput) else reading


def as_drive(taxi: TaxiTrip) -> Drive:
    fixes = [Progress(Place(point.lat, point.lng), point.time_s) for point in taxi.points]
    return Drive(Trip(taxi.id, fixes[0].place, fixes[-1].place, Window(fixes[0].time_s)), fixes)


def with_headings(drive: Drive) -> Drive:
    """Gives each fix the bearing from the one before, which is noise for a standing car."""

    def headed(before: Progress, fix: Progress) -> Progress:
        a, b = before.place, fix.place
        east = (b.lng - a.lng) * math.cos(math.radians(b.lat))
        heading_deg = math.degrees(math.atan2(east, b.lat - a.lat)) % 360
        return fix if a == b else replace(fix, place=replace(b, heading_deg=heading_deg))

    return Drive(drive.trip, [drive.fixes[0], *(headed(*each) for each in pairwise(drive.fixes))])


def has_spike(detours_s: Floats, fixes: int = 1) -> bool:
    """Says whether that many values in a row are all far above, or below, both their neighbours."""
    known_s = detours_s[~np.isnan(detours_s)]
    if len(known_s) < fixes + 2:
        return False
    runs = np.lib.stride_tricks.sliding_window_view(known_s, fixes + 2)
    inner, outer = runs[:, 1:-1], runs[:, [0, -1]]
    gaps_s = np.maximum(inner.min(1) - outer.max(1), outer.min(1) - inner.max(1))
    return bool((gaps_s > SPIKE_S).any())


def lags(nearest_s: Floats, ours_s: Floats) -> Iterator[int]:
    """Counts the fixes until our detour has risen by half, for each departure from the route."""
    for i in range(DEPARTURE_FIXES, len(nearest_s) - DEPARTURE_FIXES + 1):
        before_s = nearest_s[i - DEPARTURE_FIXES : i].max()
        if nearest_s[i : i + DEPARTURE_FIXES].min() > before_s + DEPARTURE_S:
            is_up = ours_s[i : i + DEPARTURE_FIXES] > before_s + DEPARTURE_S / 2
            yield int(is_up.argmax()) if is_up.any() else DEPARTURE_FIXES


def of_trips(is_so: Sequence[bool]) -> str:
    return f"{proportion(np.array(is_so), np.ones(len(is_so))):.1%}"


def pooled_mean(by_trip: Sequence[Floats]) -> Estimate:
    """Estimates the mean of all trips' values, with a bootstrap of whole trips."""
    sums, sizes = np.array([(each.sum(), len(each)) for each in by_trip]).T
    return bootstrap(lambda weights: weights @ sums / (weights @ sizes), np.ones(len(by_trip)))


def report(name: str, readings: list[Floats], nearest: list[Floats]) -> None:
    snapped = [each[~np.isnan(each[:, 0])] for each in readings]
    lagged = [np.array([*lags(a[:, 0], b[:, 0])]) for a, b in zip(nearest, readings, strict=True)]
    figures = (
        of_trips([has_spike(each[:, 0]) for each in readings]),
        of_trips([has_spike(each[:, 0], 2) for each in readings]),
        f"{pooled_mean([each[:, 1] for each in snapped]):.1f}",
        f"{pooled_mean([each[:, 1] > FAR_M for each in snapped]):.2%}",
        f"{pooled_mean([each[:, 2] for each in snapped]):.2%}",
        f"{pooled_mean([each <= 1 for each in lagged]):.0%}",
        f"{pooled_mean([each <= 2 for each in lagged]):.0%}",
    )
    print(f"| {name} | {' | '.join(figures)} |", flush=True)


def validation_set(data: Path) -> list[TaxiTrip]:
    """Returns only the earlier half of the day, so that the test set lies in its future."""
    return _halves(taxi_trips(data, validation=True))[0]


def held_out_set(data: Path) -> list[TaxiTrip]:
    return _halves(taxi_trips(data, validation=False))[1]


def _halves(taxis: list[TaxiTrip]) -> tuple[list[TaxiTrip], list[TaxiTrip]]:
    usable = [taxi for taxi in taxis if len(taxi.points) >= FEWEST_POINTS]
    return (
        [taxi for taxi in usable if taxi.points[0].time_s < SPLIT_S],
        [taxi for taxi in usable if taxi.points[0].time_s >= SPLIT_S],
    )


def main(data: Path, taxis: list[TaxiTrip]) -> None:
    methods = Methods(Roads.load(free_flow_roads(data, "porto")))
    plain = [
        drive
        for drive in map(as_drive, taxis)
        if not isinstance(attempt(methods.snapper.trip, drive.trip, 0), InvalidInput)
    ]

    def read(method: Callable[[Drive], Iterator[Reading]], drives: list[Drive]) -> list[Floats]:
        return [np.array([*method(drive)], float) for drive in drives]

    nearest = read(methods.nearest_road, plain)
    departures = sum(len([*lags(each[:, 0], each[:, 0])]) for each in nearest)
    print(
        f"{len(plain):,} trips, {sum(map(len, nearest)):,} fixes {EVERY_S} s apart, "
        f"{departures:,} departures from the route.\n\n"
        "| | trips with a one-fix spike (≤ 3%) | with a two-fix spike | mean m from the fix "
        f"| fixes over {FAR_M} m away | fixes held back | departures followed, 1 fix late at most "
        "| 2 fixes late at most |\n" + "|---" * 8 + "|"
    )
    for title, drives in ("no headings", plain), ("headings", [*map(with_headings, plain)]):
        for name, method in (
            ("nearest road", methods.nearest_road),
            ("each fix alone", methods.each_fix_alone),
            ("with the track", methods.with_track),
        ):
            report(f"{title}, {name}", read(method, drives), nearest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    parser.add_argument("--validation", action="store_true", help="use the validation set, to tune")
    flags = parser.parse_args()
    main(flags.data, (validation_set if flags.validation else held_out_set)(flags.data))
