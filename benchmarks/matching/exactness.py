"""Compares feasible orders and their detours with the exhaustive reference, in 15 minutes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from benchmarks.workload import Workload, data_folder
from shunlu.matching.items import Order, Trip
from tests.matching.engine import Engine, Match
from tests.matching.reference_matcher import Car, ReferenceMatcher, Rider

ORDERS, TRIPS = 100_000, 200
POOLED_TRIPS = 60
STORED_TRIPS, ASKING_ORDERS = 10_000, 200


@dataclass
class Agreement:
    title: str
    pairs: int = 0
    feasible: int = 0
    differing: int = 0
    largest_s: float = 0

    def add(self, pairs: int, found: Mapping[str, Match], detours_s: Mapping[str, float]) -> None:
        self.pairs += pairs
        self.feasible += len(detours_s)
        self.differing += len(found.keys() ^ detours_s.keys())
        for id in found.keys() & detours_s.keys():
            self.largest_s = max(self.largest_s, abs(found[id].detour_s - detours_s[id]))

    def __str__(self) -> str:
        return (
            f"  {self.title}: {self.pairs:,} pairs, {self.feasible:,} feasible, "
            f"{self.differing} differ; largest detour difference {self.largest_s:.4f} s"
        )


def least_detours_s(pairs: Mapping[str, tuple[Car, Rider]]) -> dict[str, float]:
    return {
        id: feasible[0].detour_s
        for id, (car, rider) in pairs.items()
        if (feasible := car.best(rider))
    }


def overlap_in_time(car: Car, rider: Rider) -> bool:
    """The only pairs that the reference skips are those whose times cannot meet."""
    return car.earliest_s <= rider.latest_s and rider.earliest_s <= car.last_pickup_s


def pooled(engine: Engine, trip: Trip, riders: int, orders: Mapping[str, Order]) -> Trip:
    """Returns the trip with that many of its best orders booked, and budget for more."""
    trip = replace(trip, max_detour_s=600, seats=4)
    for _ in range(riders):
        if best := next(iter(engine.match_orders(trip).matches), None):
            trip = engine.check_pair(trip, orders[best]).plan.trip
    return trip


def by_stops(trips: list[Trip]) -> str:
    counts = [len(trip.stops) for trip in trips]
    return ", ".join(f"{counts.count(n):,} with {n}" for n in sorted(set(counts))) + " stops"


def compare(data: Path, city: str) -> None:
    workload = Workload(data, city)
    now_s, orders = workload.now_s, workload.orders(ORDERS)
    engine = Engine(workload.roads, orders, now_s=now_s)
    reference = ReferenceMatcher(workload.roads, engine.settings)
    by_id = {order.id: order for order in orders}

    def street_of(place) -> list[int]:
        """Sorts neighbours together, so that they share the reference's cached searches."""
        return [vertex for vertex, _ in reference.roads.position(place).ways_out]

    riders = [reference.rider(order) for order in sorted(orders, key=lambda o: street_of(o.pickup))]

    def drivers_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchOrders, trips: {by_stops(trips)}")
        for trip in trips:
            car = reference.car(trip, now_s)
            reference.roads.focus = set(car.positions)
            pairs = {r.order.id: (car, r) for r in riders if overlap_in_time(car, r)}
            agreement.add(len(riders), engine.match_orders(trip).matches, least_detours_s(pairs))
        return agreement

    def riders_side(trips: list[Trip]) -> Agreement:
        agreement = Agreement(f"MatchTrips, {ASKING_ORDERS} orders, trips: {by_stops(trips)}")
        engine.put(*trips)
        cars = [
            reference.car(trip, now_s) for trip in sorted(trips, key=lambda t: street_of(t.origin))
        ]
        for rider in map(reference.rider, orders[:ASKING_ORDERS]):
            reference.roads.focus = {rider.pickup, rider.dropoff}
            pairs = {car.trip.id: (car, rider) for car in cars if overlap_in_time(car, rider)}
            agreement.add(
                len(cars), engine.match_trips(rider.order).matches, least_detours_s(pairs)
            )
        return agreement

    def some_pooled(trips: list[Trip], one_in: int) -> list[Trip]:
        return [
            trip if i % one_in else pooled(engine, trip, 1 + i // one_in % 3, by_id)
            for i, trip in enumerate(trips)
        ]

    print(f"{city}, {ORDERS:,} orders", flush=True)
    print(drivers_side(workload.trips(TRIPS)), flush=True)
    print(drivers_side(some_pooled(workload.trips(POOLED_TRIPS), 1)), flush=True)
    print(riders_side(some_pooled(workload.trips(STORED_TRIPS), 10)), flush=True)


if __name__ == "__main__":
    folder = data_folder(__doc__)
    for name in ("manhattan", "porto"):
        compare(folder, name)
