"""Draws the orders and trips of the simulated country, or of one of its cities."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.matching.country_map import City, RealMap, lat_lng_at
from benchmarks.workload import SHORTEST_TRIP_M, free_flow_roads, real_rides
from shunlu.geo import Place, distance_m
from shunlu.matching.items import Order, Scene, Trip, Window
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M, Roads
from shunlu.simulator.demand import fare_minor, on_roads

CROSS_CITY_SHARE, LONGEST_M, SHORTEST_ORDER_M = 0.05, 400_000, 300
WITH_REAL_RIDES = ("manhattan", "porto")
DRAWN_RIDES, SPREAD_M, JITTER_M = 50_000, 3500, 50
AT_ONCE = 1000


class Period(NamedTuple):
    from_s: float
    until_s: float


class CountryDemand:
    """A city has journeys in step with its segments. Every item lies on the given roads."""

    def __init__(self, data: Path, cities: list[City], roads: Roads, seed: int = 0) -> None:
        self._roads, self._random = roads, np.random.default_rng(seed)
        self._centres = np.array([city.centre for city in cities])
        rides_m, segments = {}, {}
        for real_map in sorted({city.real_map for city in cities}):
            own = Roads.load(free_flow_roads(data, real_map.name))
            segments[real_map] = own.map.drivable().sum()
            has_rides = real_map.name in WITH_REAL_RIDES
            ends = _real_ends(data, real_map, own) if has_rides else _drawn_ends(real_map, own)
            rides_m[real_map] = real_map.offsets_m(ends)
        self._rides_m = [rides_m[city.real_map] for city in cities]

        # Both tables are by origin city and destination city.
        sizes = np.array([segments[city.real_map] for city in cities], float)
        self._within = np.diag(sizes / sizes.sum())
        places = [Place(*city.centre) for city in cities]
        apart_m = np.array([[distance_m(a, b) for b in places] for a in places])
        # The cities at a distance grow with it, so dividing by it makes all lengths as common.
        pull = np.outer(sizes, sizes) / np.where(
            (apart_m > 0) & (apart_m <= LONGEST_M), apart_m, np.inf
        )
        self._between = (
            self._within @ pull / pull.sum(1, keepdims=True) if pull.any() else self._within
        )

    def orders(self, size: int, period: Period, prefix: str = "order") -> list[Order]:
        orders = (
            Order(f"{prefix}-{i}", a, b, Window(at_s), price_minor=fare_minor(distance_m(a, b)))
            for i, (a, b, at_s, _) in enumerate(self._journeys(period, CROSS_CITY_SHARE))
            if distance_m(a, b) >= SHORTEST_ORDER_M
        )
        return list(islice(self._on_roads(orders), size))

    def trips(
        self,
        size: int,
        period: Period,
        cross_city_share: float = CROSS_CITY_SHARE,
        is_wanted: Callable[[Trip], bool] = lambda _: True,
    ) -> list[Trip]:
        trips = (
            Trip(f"trip-{i}", a, b, Window(at_s, at_s + 600), scene=scene)
            for i, (a, b, at_s, scene) in enumerate(self._journeys(period, cross_city_share))
            if distance_m(a, b) >= SHORTEST_TRIP_M
        )
        wanted = list(islice(filter(is_wanted, islice(self._on_roads(trips), 100 * size)), size))
        if len(wanted) < size:
            raise ValueError("This map has too few trips of the wanted kind. Use a larger share.")
        return wanted

    def _on_roads(self, items: Iterator[Order | Trip]) -> Iterator[Order | Trip]:
        while True:
            yield from on_roads(self._roads, list(islice(items, AT_ONCE)))

    def _journeys(
        self, period: Period, cross_city_share: float
    ) -> Iterator[tuple[Place, Place, float, Scene]]:
        random = self._random
        shares = (1 - cross_city_share) * self._within + cross_city_share * self._between
        while True:
            pairs = random.choice(shares.size, AT_ONCE, p=shares.ravel())
            cities = np.column_stack(np.divmod(pairs, len(shares)))
            # A journey within a city keeps both ends of one ride.
            ends_m = [
                [
                    self._rides_m[city][int(pick * len(self._rides_m[city])), end]
                    for end, city in enumerate(pair)
                ]
                for pair, pick in zip(cities.tolist(), random.random(AT_ONCE).tolist(), strict=True)
            ]
            jitters_m = random.normal(0, JITTER_M, (AT_ONCE, 2, 2))
            ends = lat_lng_at(self._centres[cities], ends_m + jitters_m).tolist()
            times_s = random.uniform(*period, AT_ONCE).round().tolist()
            for (a, b), at_s, (start, end) in zip(ends, times_s, cities.tolist(), strict=True):
                scene = Scene.ONE_OFF if start == end else Scene.CROSS_CITY
                yield Place(*a), Place(*b), at_s, scene


def _real_ends(data: Path, real_map: RealMap, roads: Roads) -> np.ndarray:
    rides = (
        [(end.lat, end.lng) for end in (ride.start, ride.end)]
        for ride in real_rides(data, real_map.name)
    )
    return np.array(
        [
            ends
            for ends in rides
            if all(roads.map.snap(*end, None, DEFAULT_SNAP_RADIUS_M) for end in ends)
        ]
    )


def _drawn_ends(real_map: RealMap, roads: Roads) -> np.ndarray:
    """Returns pairs of places on the streets, which thin out from the centre."""
    is_drivable = roads.map.drivable().reshape(-1, 2).any(axis=1)
    places = roads.streets.middles()[is_drivable & roads.streets.may_stop]
    weights = np.exp(-0.5 * ((real_map.offsets_m(places) / SPREAD_M) ** 2).sum(axis=1))
    return np.random.default_rng(0).choice(places, (DRAWN_RIDES, 2), p=weights / weights.sum())
