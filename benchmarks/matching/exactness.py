"""Compares feasible orders and their times with the exhaustive reference, in 15 minutes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks.workload import Workload, data_folder
from shunlu.errors import InvalidInput, attempt
from shunlu.matching.items import Order, Trip
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu_kernels.earth import to_space
from tests.matching.engine import Engine, Found, Match
from tests.matching.reference_matcher import Car, ReferenceMatcher, Rider

TIMES = ("detour_s", "departure_time_s", "pickup_time_s", "dropoff_time_s", "arrival_time_s")
LIVE_HORIZON_S = 2 * 3600


@dataclass(frozen=True)
class Sizes:
    orders: int
    trips: int
    pooled_trips: int
    stored_trips: int
    asking_orders: int


ON_OWN_WEIGHTS = Sizes(20_000, 200, 60, 5000, 200)
# The reference routes every order anew for each hour's weights.
ON_LIVE_SPEEDS = Sizes(4000, 200, 60, 1000, 200)


@dataclass
class Agreement:
    title: str
    pairs: int = 0
    feasible: int = 0
    differing: int = 0
    largest_s: float = 0

    def add(
        self, count: int, found: Mapping[str, Match], pairs: Mapping[str, tuple[Car, Rider]]
    ) -> None:
        best = {id: tied for id, (car, rider) in pairs.items() if (tied := car.best(rider))}
        self.pairs += count
        self.feasible += len(best)
        self.differing += len(found.keys() ^ best.keys())
        for id in found.keys() & best.keys():
            apart_s = (
                max(abs(getattr(found[id], name) - getattr(each, name)) for name in TIMES)
                for each in best[id]
            )
            self.largest_s = max(self.largest_s, min(apart_s))

    def __str__(self) -> str:
        return (
            f"  {self.title}: {self.pairs:,} pairs, {self.feasible:,} feasible, "
            f"{self.differing} differ; largest difference in a time {self.largest_s:.4f} s"
        )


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


def overlap_in_time(car: Car, rider: Rider) -> bool:
    """The only pairs that the reference skips are those whose times cannot meet."""
    if car.is_cut_off:
        return False
    return car.earliest_s <= rider.latest_s and rider.earliest_s <= car.last_pickup_s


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
    roads, now_s, orders = workload.roads, workload.now_s, workload.orders(sizes.orders)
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

    def drivers_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchOrders, trips: {by_stops(trips)}")
        for trip in trips:
            car = reference.car(trip, now_s)
            (reference.live_roads(car.earliest_s, now_s) or reference.roads).focus = set(
                car.positions
            )
            pairs = {r.order.id: (car, r) for r in riders if overlap_in_time(car, r)}
            agreement.add(len(riders), matches_of(engine.match_orders, trip), pairs)
        return agreement

    def riders_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchTrips, {sizes.asking_orders} orders, trips: {by_stops(trips)}")
        engine.put(*trips)
        cars = [
            reference.car(trip, now_s) for trip in sorted(trips, key=lambda t: street_of(t.origin))
        ]
        for rider in map(reference.rider, orders[: sizes.asking_orders]):
            reference.roads.focus = {rider.pickup, rider.dropoff}
            pairs = {car.trip.id: (car, rider) for car in cars if overlap_in_time(car, rider)}
            agreement.add(len(cars), matches_of(engine.match_trips, rider.order), pairs)
        return agreement

    def some_pooled(trips: list[Trip], one_in: int) -> list[Trip]:
        return [
            trip if i % one_in else pooled(engine, trip, 1 + i // one_in % 3, by_id)
            for i, trip in enumerate(trips)
        ]

    def open_trips(count: int) -> list[Trip]:
        return [trip for trip in workload.trips(count) if trip.window.latest_s >= now_s]

    print(f"{city}, {len(orders):,} orders{', live speeds' if speeds else ''}", flush=True)
    print(drivers_side(open_trips(sizes.trips)), flush=True)
    print(drivers_side(some_pooled(open_trips(sizes.pooled_trips), 1)), flush=True)
    print(riders_side(some_pooled(open_trips(sizes.stored_trips), 10)), flush=True)


if __name__ == "__main__":
    folder = data_folder(__doc__)
    for each in (ON_LIVE_SPEEDS, ON_OWN_WEIGHTS):
        for name in ("manhattan", "porto"):
            compare(folder, name, each)
