"""Compares matching without a map with exact matching, in its feasible orders and its time.

Each trip carries the exact router's polyline and duration, as a map provider would give them. The
earliest third of the trips tunes the settings, and the rest is the test set.
"""

from itertools import product
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import SHORTEST_TRIP_M, Workload, data_folder, real_rides
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import distance_m
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.matching.items import Route, Trip
from shunlu.matching.settings import EstimateSettings, SceneSettings
from shunlu.roads.network import Roads
from tests.matching.engine import Engine

ORDERS, TRIPS = 100_000, 600
# Fewer orders give the same shares, sooner.
VALIDATION_ORDERS = 15_000
OFF_ROUTES, CUTS_ACROSS = (1.25, 1.5, 1.75, 2, 2.5), (1.1, 1.2, 1.25, 1.3, 1.4)
BUDGET_SCALES = (0.4, 0.5, 0.6, 0.7, 0.8, 1)
LIMIT = 20


class City:
    def __init__(self, data: Path, name: str) -> None:
        self.name = name
        workload = Workload(data, name)
        self._roads, self._now_s = workload.roads, workload.now_s
        self.orders = workload.orders(ORDERS)
        trips = sorted(workload.trips(TRIPS), key=lambda trip: trip.window.earliest_s)
        trips = [with_route(self._roads, trip) for trip in trips]
        self.validation, self.test = trips[: TRIPS // 3], trips[TRIPS // 3 :]
        rides = sorted(real_rides(data, name), key=lambda ride: ride.start_s)
        self.validation_rides = self._measured(rides[: len(rides) // 3])
        self.test_rides = self._measured(rides[len(rides) // 3 :])
        exact = self.exact(VALIDATION_ORDERS)
        self._validation_truths = [
            set(exact.match_orders(trip).matches) for trip in self.validation
        ]

    def exact(self, count: int) -> Engine:
        return Engine(self._roads, self.orders[:count], now_s=self._now_s)

    def estimator(self, count: int, **settings: float) -> Engine:
        return Engine(None, self.orders[:count], now_s=self._now_s, without_map=settings)

    def baseline(self, count: int, budget_scale: float) -> Engine:
        """On a `straightened` trip, its legs are straight lines. Their detours are too short, so
        the budget may shrink to make up for it."""
        usual = SceneSettings()
        return Engine(
            None,
            self.orders[:count],
            now_s=self._now_s,
            without_map={"off_route": 1, "cut_across": 1, "circuity": 1},
            one_off={
                "detour_share": budget_scale * usual.detour_share,
                "min_detour_s": budget_scale * usual.min_detour_s,
            },
        )

    def validation_f1(self, engine: Engine, trips: list[Trip]) -> float:
        return float(np.nanmean(scores(engine, trips, self._validation_truths)["F1"]))

    def _measured(self, rides: list) -> np.ndarray:
        """Returns each ride's straight-line metres, road metres and real duration."""

        def measure(ride):
            ends = [self._roads.snap(place, "") for place in (ride.start, ride.end)]
            road_m = self._roads.cost(*ends, "").distance_m
            return distance_m(ride.start, ride.end), road_m, ride.duration_s

        rows = (attempt(measure, ride) for ride in rides if 60 <= ride.duration_s <= 7200)
        return np.array([row for row in rows if not isinstance(row, InvalidInput) and row[1] > 0])


def with_route(roads: Roads, trip: Trip) -> Trip:
    ends = [roads.snap(place, "") for place in (trip.origin, trip.destination)]
    duration_s = round(roads.cost(*ends, "").duration_s)
    return replace(trip, route=Route(roads.line(ends, 5), duration_s))


def straightened(trips: list[Trip]) -> list[Trip]:
    return [replace(trip, route=Route((), trip.route.duration_s)) for trip in trips]


def scores(engine: Engine, trips: list[Trip], truths: list[set[str]]) -> dict[str, np.ndarray]:
    """Returns each metric by trip, with NaN where its denominator is zero."""
    counts = []
    for trip, truth in zip(trips, truths, strict=True):
        found = list(engine.match_orders(trip).matches)
        right = [id in truth for id in found]
        counts.append((sum(right), len(found), len(truth), sum(right[:LIMIT])))
    right, found, true, right_in_top = np.array(counts).T
    with np.errstate(invalid="ignore"):
        return {
            "precision": right / found,
            "recall": right / true,
            "F1": 2 * right / (found + true),
            f"precision of the best {LIMIT}": right_in_top / np.minimum(found, LIMIT),
        }


def interval(values: np.ndarray) -> str:
    mean = bootstrap_mean(values[~np.isnan(values)])
    return f"{mean.value:.3f} [{mean.low:.3f}, {mean.high:.3f}]"


def tune(cities: list[City]) -> float:
    """Prints the best settings, and returns the baseline's."""
    circuities, speeds_kmh = [], []
    for city in cities:
        straight_m, road_m, real_s = city.validation_rides.T
        circuities.append(np.median(road_m / straight_m))
        speeds_kmh.append(np.median((3.6 * road_m / real_s)[straight_m >= SHORTEST_TRIP_M]))
        print(f"{city.name}: median circuity {circuities[-1]:.2f}, {speeds_kmh[-1]:.1f} km/h")

    def our_f1(factors: tuple[float, float]) -> float:
        settings = dict(zip(("off_route", "cut_across"), factors, strict=True))
        return sum(
            c.validation_f1(c.estimator(VALIDATION_ORDERS, **settings), c.validation)
            for c in cities
        )

    def baseline_f1(scale: float) -> float:
        return sum(
            c.validation_f1(c.baseline(VALIDATION_ORDERS, scale), straightened(c.validation))
            for c in cities
        )

    off_route, cut_across = max(product(OFF_ROUTES, CUTS_ACROSS), key=our_f1)
    budget_scale = max(BUDGET_SCALES, key=baseline_f1)
    print(
        f"tuned: speed_kmh={geometric_mean(speeds_kmh):.1f} {off_route=} {cut_across=} "
        f"circuity={geometric_mean(circuities):.2f}; the baseline's budget × {budget_scale}"
    )
    print(f"defaults: {EstimateSettings()}")
    return budget_scale


def report(city: City, budget_scale: float) -> None:
    exact, ours = city.exact(ORDERS), city.estimator(ORDERS)
    truths = [set(exact.match_orders(trip).matches) for trip in city.test]
    print(
        f"{city.name}: {len(city.test)} later trips, {ORDERS:,} orders, "
        f"{np.mean([len(truth) for truth in truths]):,.0f} fit; means over trips [95% interval]"
    )
    straight = straightened(city.test)
    results = {
        "without a map": scores(ours, city.test, truths),
        "straight lines, tuned": scores(city.baseline(ORDERS, budget_scale), straight, truths),
        "straight lines": scores(city.baseline(ORDERS, 1), straight, truths),
    }
    for name, result in results.items():
        print(f"  {name}: " + ", ".join(f"{key} {interval(v)}" for key, v in result.items()))
    gain = results["without a map"]["F1"] - results["straight lines, tuned"]["F1"]
    print(f"  F1 above tuned straight lines: {interval(gain)}")

    _, road_m, real_s = city.test_rides[city.test_rides[:, 0] >= SHORTEST_TRIP_M].T
    errors = np.abs(3.6 * road_m / EstimateSettings().speed_kmh / real_s - 1)
    print(
        f"  with no duration given, speed_kmh misses real ones by a median {np.median(errors):.0%}"
    )

    # In turns, so that a busy moment on the machine slows both.
    times_ms = [[call_ms(engine, trip) for engine in (ours, exact)] for trip in city.test]
    for q in (50, 99):
        ours_ms, exact_ms = np.percentile(times_ms, q, axis=0)
        print(f"  in process, p{q}: without a map {ours_ms:.2f} ms, exact {exact_ms:.2f} ms")


def call_ms(engine: Engine, trip: Trip) -> float:
    started_s = perf_counter()
    engine.rank_orders(trip, LIMIT)
    return 1000 * (perf_counter() - started_s)


def main(data: Path) -> None:
    cities = [City(data, name) for name in ("manhattan", "porto")]
    budget_scale = tune(cities)
    for city in cities:
        report(city, budget_scale)


if __name__ == "__main__":
    main(data_folder(__doc__))
