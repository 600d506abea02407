"""Compares feasible orders, their times and stops with the exhaustive reference."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import Workload, data_folder
from shunlu.errors import InvalidInput, attempt
from shunlu.matching.items import Order, Trip
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu_kernels.earth import to_space
from tests.matching.engine import Engine, Found, Match
from tests.matching.reference_car import Car, Rider
from tests.matching.reference_cases import are_same_points
from tests.matching.reference_matcher import ReferenceMatcher

TIMES = ("detour_s", "departure_time_s", "pickup_time_s", "dropoff_time_s", "arrival_time_s")
LIVE_HORIZON_S = 2 * 3600
WALKS_M = (150, 300, 500)
# Riders who walk, and their trips, are the share of a draw that leaves nearest to its middle.
DRAWN_PER_KEPT = 20

Timed = TypeVar("Timed", Order, Trip)


@dataclass(frozen=True)
class Sizes:
    orders: int
    trips: int
    pooled_trips: int
    stored_trips: int
    asking_orders: int


ON_OWN_WEIGHTS = Sizes(20_000, 200, 60, 5000, 200)
# The reference routes every order anew on the live weights.
ON_LIVE_SPEEDS = Sizes(4000, 200, 60, 1000, 200)
# It routes the ride from each of an order's candidates.
WITH_WALKS = Sizes(120, 60, 24, 200, 20)


@dataclass
class Agreement:
    title: str
    pairs: int = 0
    feasible: int = 0
    differing: int = 0
    elsewhere: int = 0
    walking: int = 0
    largest_s: float = 0

    def add(self, count: int, found: Mapping[str, Match], tied: Mapping[str, list[Match]]) -> None:
        best = {id: matches for id, matches in tied.items() if matches}
        self.pairs += count
        self.feasible += len(best)
        self.differing += len(found.keys() ^ best.keys())
        for id in found.keys() & best.keys():
            match = found[id]
            same = [each for each in best[id] if has_same_stops(match, each)]
            self.elsewhere += not same
            self.walking += sum(match.walks_m) > 0
            apart_s = (
                max(abs(getattr(match, name) - getattr(each, name)) for name in TIMES)
                for each in same or best[id]
            )
            self.largest_s = max(self.largest_s, min(apart_s))

    def __str__(self) -> str:
        return (
            f"  {self.title}: {self.pairs:,} pairs, {self.feasible:,} feasible, "
            f"{self.walking:,} with a walk; {self.differing} differ, {self.elsewhere} stop "
            f"elsewhere; largest difference in a time {self.largest_s:.4f} s"
        )


def has_same_stops(a: Match, b: Match) -> bool:
    return are_same_points(a.points, b.points) and math.dist(a.walks_m, b.walks_m) < 0.01


def at_one_time(items: list[Timed], time_s: float) -> list[Timed]:
    """Keeps those that leave nearest to that time, so that few items make many feasible pairs."""
    by_time = sorted(items, key=lambda item: abs(item.window.earliest_s - time_s))
    return by_time[: len(items) // DRAWN_PER_KEPT]


def random_speeds(roads: Roads, random: np.random.Generator) -> LiveSpeeds:
    """Gives a tenth of the segments 2 to 80 km/h, and closes one in twenty of those."""
    streets = roads.streets
    segments = np.flatnonzero(random.random(len(streets.speed_kmh)) < 0.1)
    steps_m = np.linalg.norm(np.diff(to_space(streets.lat_lng), axis=0), axis=1)
    along_m, starts = np.r_[0, steps_m.cumsum()], streets.shape_starts
    length_m = (along_m[starts[1:] - 1] - along_m[starts[:-1]])[segments // 2]
    measured_s = 3.6 * length_m / random.uniform(2, 80, len(segments)) + 0.001
    measured_s[random.random(len(segments)) < 0.05] = math.inf
    return LiveSpeeds(segments.astype(np.uint32), measured_s, np.ones(len(segments)))


def matches_of(search: Callable[[Any], Found], item: Order | Trip) -> dict[str, Match]:
    """An item that a closure cuts off has none."""
    found = attempt(search, item)
    return {} if isinstance(found, InvalidInput) else found.matches


def overlap_in_time(car: Car, rider: Rider, walk_speed_mps: float) -> bool:
    """The only pairs that the reference skips are those whose times cannot meet."""
    if car.is_cut_off:
        return False
    last_s = rider.latest_s + rider.order.max_walk_m / walk_speed_mps
    return car.earliest_s <= last_s and rider.earliest_s <= car.last_pickup_s


def pooled(engine: Engine, trip: Trip, riders: int, orders: Mapping[str, Order]) -> Trip:
    """Returns the trip with that many of its best orders booked, and budget for more."""
    trip = replace(trip, max_detour_s=600, seats=4)
    for _ in range(riders):
        if best := next(iter(matches_of(engine.match_orders, trip)), None):
            trip = engine.check_pair(trip, orders[best]).plan.trip
    return trip


def by_stops(trips: list[Trip]) -> str:
    counts = [len(trip.stops) for trip in trips]
    return ", ".join(f"{counts.count(n):,} with {n}" for n in sorted(set(counts))) + " stops"


def compare(data: Path, city: str, sizes: Sizes) -> None:
    workload, speeds = Workload(data, city), None
    drawn_per_kept = DRAWN_PER_KEPT if sizes is WITH_WALKS else 1
    roads, now_s = workload.roads, workload.now_s
    orders = workload.orders(drawn_per_kept * sizes.orders)
    middle_s = float(np.median([order.window.earliest_s for order in orders]))
    if sizes is WITH_WALKS:
        orders = [
            replace(order, max_walk_m=WALKS_M[i % len(WALKS_M)])
            for i, order in enumerate(at_one_time(orders, middle_s))
        ]
    if sizes is ON_LIVE_SPEEDS:
        random = np.random.default_rng(0)
        factors = random.uniform(0.8, 2.5, len(roads.manifest.hour_factors)).tolist()
        roads = Roads(replace(roads.manifest, hour_factors=factors), roads.arrays)
        speeds = random_speeds(roads, random)
        # Trips of the two hours from the first quartile on have the live speeds.
        now_s = float(np.quantile([order.window.earliest_s for order in orders], 0.25))
        orders = [order for order in orders if order.window.latest_s >= now_s]
    engine = Engine(roads, orders, now_s=now_s, live_horizon_s=LIVE_HORIZON_S)
    engine.index.use_live_speeds(speeds, now_s)
    reference = ReferenceMatcher(roads, engine.settings, speeds, now_s)
    by_id = {order.id: order for order in orders}

    def street_of(place) -> list[int]:
        """Sorts neighbours together, so that they share the reference's cached searches."""
        return [vertex for vertex, _ in reference.roads.position(place).ways_out]

    riders = [reference.rider(order) for order in sorted(orders, key=lambda o: street_of(o.pickup))]

    def best(car: Car, rider: Rider) -> list[Match]:
        may_meet = overlap_in_time(car, rider, engine.settings.walk_speed_mps)
        return reference.best(car, rider) if may_meet else []

    def drivers_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchOrders, trips: {by_stops(trips)}")
        for trip in trips:
            car = reference.car(trip, now_s)
            car.roads.focus = set(car.positions)
            tied = {rider.order.id: best(car, rider) for rider in riders}
            agreement.add(len(riders), matches_of(engine.match_orders, trip), tied)
        return agreement

    def riders_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchTrips, {sizes.asking_orders} orders, trips: {by_stops(trips)}")
        engine.put(*trips)
        cars = [
            reference.car(trip, now_s) for trip in sorted(trips, key=lambda t: street_of(t.origin))
        ]
        for rider in map(reference.rider, orders[: sizes.asking_orders]):
            ends, _ = reference.candidates(reference.roads, rider)
            reference.roads.focus = {candidate.position for end in ends for candidate in end}
            tied = {car.trip.id: best(car, rider) for car in cars}
            agreement.add(len(cars), matches_of(engine.match_trips, rider.order), tied)
        return agreement

    def some_pooled(trips: list[Trip], one_in: int) -> list[Trip]:
        return [
            trip if i % one_in else pooled(engine, trip, 1 + i // one_in % 3, by_id)
            for i, trip in enumerate(trips)
        ]

    def open_trips(count: int) -> list[Trip]:
        trips = [t for t in workload.trips(drawn_per_kept * count) if t.window.latest_s >= now_s]
        return at_one_time(trips, middle_s) if sizes is WITH_WALKS else trips

    kind = ", live speeds" if speeds else " that walk" if sizes is WITH_WALKS else ""
    print(f"{city}, {len(orders):,} orders{kind}", flush=True)
    print(drivers_side(open_trips(sizes.trips)), flush=True)
    print(drivers_side(some_pooled(open_trips(sizes.pooled_trips), 1)), flush=True)
    print(riders_side(some_pooled(open_trips(sizes.stored_trips), 10)), flush=True)


if __name__ == "__main__":
    folder = data_folder(__doc__)
    for each in (WITH_WALKS, ON_LIVE_SPEEDS, ON_OWN_WEIGHTS):
        for name in ("manhattan", "porto"):
            compare(folder, name, each)
