"""The standard workload, and the maps and models that benchmarks share."""

import argparse
import json
import math
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from shunlu.api.dictionaries import build_habits, build_recall
from shunlu.cli import rank, simulate
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, distance_m
from shunlu.journeys import journey_columns, start_time_column
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order, Trip, Window
from shunlu.matching.matcher import FeasiblePair, Matcher
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.settings import MatchingSettings
from shunlu.model_kinds import live_models
from shunlu.models.repository import Repository
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.simulator.demand import fare_minor
from shunlu.stopwatch import Stopwatch
from shunlu.tables import Column, ReadOptions, read_rows, read_table

CACHE = Path("build/benchmarks")
NYC_TRIPS = "nyc/trips_2013-03-01_am.csv.gz"
DRIVERS = 3000
WEEK_S = 7 * 24 * 3600
MOVED_BY_M = 100
SHORTEST_TRIP_M = 2000


def data_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of real data; see docs/performance.md")
    return Path(parser.parse_args().data)


def free_flow_roads(data: Path, city: str) -> Path:
    folder = CACHE / city
    if not folder.exists():
        build_roads(data / "maps" / f"{city}.osm.pbf", folder, free_flow=True)
    return folder


def typical_roads(data: Path, city: str) -> Path:
    folder = CACHE / f"{city}-typical"
    if not folder.exists():
        build_roads(data / "maps" / f"{city}.osm.pbf", folder)
    return folder


def simulated_logs(data: Path) -> Path:
    """Simulates a week of drivers in Manhattan, with the demand of the real morning."""
    logs = CACHE / "logs"
    if not logs.exists():
        roads = free_flow_roads(data, "manhattan")
        simulate.simulate(roads, logs, trips=data / NYC_TRIPS, orders=30_000, drivers=DRIVERS)
    return logs


def trained_models(data: Path, ranker: str = "gbdt", *, with_dictionaries: bool = False) -> Path:
    models = CACHE / (f"{ranker}-with-dictionaries" if with_dictionaries else ranker)
    if not models.exists():
        if with_dictionaries:
            build_habits(simulated_logs(data), models=models, promote=True)
            build_recall(simulated_logs(data), models=models, promote=True)
        rank.train(simulated_logs(data), models, ranker, promote=True)
    return models


@dataclass(frozen=True)
class Ride:
    start: Place
    end: Place
    start_s: float
    duration_s: float


def real_rides(data: Path, city: str) -> list[Ride]:
    """Reads the taxi trips of Manhattan or Porto that have both ends."""
    if city == "manhattan":
        columns = [
            *journey_columns("pickup", "dropoff"),
            start_time_column("pickup_time"),
            Column("dropoff_time", "time"),
        ]
        rows = read_rows(data / NYC_TRIPS, "", columns, ReadOptions("America/New_York"))

        def ride(row: int) -> Ride:
            start_s, end_s = (rows.number(f"{end}_time", row) or 0 for end in ("pickup", "dropoff"))
            return Ride(
                rows.place("pickup", row), rows.place("dropoff", row), start_s, end_s - start_s
            )

        return list(rows.each(ride).values())
    columns = [Column("timestamp", "time"), Column("polyline", "text")]
    table = read_table(data / "porto/trips_2013-07-01.csv.gz", columns, timezone="UTC")
    traces = zip(
        map(json.loads, table.texts("polyline")), table.numbers("timestamp").tolist(), strict=True
    )
    return [
        Ride(Place(*trace[0][::-1]), Place(*trace[-1][::-1]), start_s, 15 * (len(trace) - 1))
        for trace, start_s in traces
        if trace
    ]


class Workload:
    """Draws orders and trips from a city's real rides, moved by whole weeks into the future."""

    def __init__(
        self, data: Path, city: str = "manhattan", seed: int = 0, models: Path | None = None
    ) -> None:
        self.data = data
        self._models = Repository(models) if models else None
        self.folder = free_flow_roads(data, city)
        self.roads = Roads.load(self.folder)
        self.now_s = time.time()
        self.matcher = self.empty_matcher()
        self._random = np.random.default_rng(seed)
        rides = real_rides(data, city)
        first_s = min(ride.start_s for ride in rides)
        shift_s = WEEK_S * math.ceil((self.now_s - first_s) / WEEK_S + 0.1)
        shifted = (Ride(r.start, r.end, r.start_s + shift_s, r.duration_s) for r in rides)
        self.rides = [ride for ride in shifted if self._is_usable(self._order("", ride, 0))]
        self._long_rides = [r for r in self.rides if distance_m(r.start, r.end) >= SHORTEST_TRIP_M]

    def empty_matcher(self) -> Matcher:
        settings = MatchingSettings()
        return Matcher.empty(
            RoadCosts(self.roads, settings),
            settings,
            Rankers(settings.ranking(), self._models and live_models(self._models)),
        )

    def orders(self, count: int, prefix: str = "order") -> list[Order]:
        orders: list[Order] = []
        while len(orders) < count:
            ride = self.rides[self._random.integers(len(self.rides))]
            order = self._order(f"{prefix}-{len(orders)}", ride, MOVED_BY_M)
            if self._is_usable(order):
                orders.append(order)
        return orders

    def trips(self, count: int) -> list[Trip]:
        """Draws trips without replacement, until every ride has been used."""
        picks = np.resize(self._random.permutation(len(self._long_rides)), count)
        rides = (self._long_rides[pick] for pick in picks)
        return [
            Trip(f"trip-{i}", ride.start, ride.end, Window(ride.start_s, ride.start_s + 600))
            for i, ride in enumerate(rides)
        ]

    def real_hour(self, hour: int) -> tuple[list[Order], list[Trip]]:
        """Returns each ride of that local hour once. Every third long one becomes a trip."""
        zone = self.roads.zone
        rides = [r for r in self.rides if datetime.fromtimestamp(r.start_s, zone).hour == hour]
        driven = [r for r in rides if distance_m(r.start, r.end) >= SHORTEST_TRIP_M][::3]
        trips = [
            Trip(f"trip-{i}", r.start, r.end, Window(r.start_s, r.start_s + 600), version=1)
            for i, r in enumerate(driven)
        ]
        others = sorted(set(rides) - set(driven), key=lambda ride: (ride.start_s, ride.start.lat))
        orders = [replace(self._order(f"order-{i}", r, 0), version=1) for i, r in enumerate(others)]
        return orders, trips

    def booked(self, trip: Trip, riders: int, orders: dict[str, Order]) -> Trip:
        """Books up to that many of the rule's best orders, which `self.matcher` must hold."""
        for _ in range(riders):
            ranking, _ = self.matcher.match_orders(trip, 5, self.now_s, Stopwatch())
            if not ranking.ids:
                break
            order = orders[ranking.ids[self._random.integers(len(ranking.ids))]]
            fitted = self.matcher.check_pair(
                trip, replace(order, id=f"booked-{order.id}-{len(trip.booked)}"), self.now_s
            )
            assert isinstance(fitted, FeasiblePair)
            trip = fitted.plan.trip
        return trip

    def least_and_shortlist(self, trip: Trip, count: int) -> tuple[set[str], set[str]]:
        """Returns the orders with the least detours, ties included, and the ranker's shortlist."""
        snapped = self.matcher.snapper.trip(trip, self.now_s)
        days = self.matcher.cost_model.weighted(snapped.days, self.now_s)
        fits = self.matcher.index.feasible_orders(days, self.now_s).run()
        least = sorted(zip(fits.rows["detour_s"].tolist(), fits.ids(), strict=True))
        least = [each for each in least if each[0] <= least[:count][-1][0]]
        shortlist = self.matcher.match_orders(
            trip, count, self.now_s, Stopwatch()
        ).ranking.shortlist
        return {id for _, id in least}, set(shortlist.ids())

    def load(self, orders: list[Order]) -> dict[str, Order]:
        for order in orders:
            self.matcher.add(order, self.now_s)
        return {order.id: order for order in orders}

    def _order(self, id: str, ride: Ride, moved_by_m: float) -> Order:
        pickup, dropoff = (self._moved(end, moved_by_m) for end in (ride.start, ride.end))
        # The files have no fares, and a model that saw only zeros would have too easy a job.
        price = fare_minor(distance_m(pickup, dropoff))
        return Order(
            id, pickup, dropoff, Window(ride.start_s, ride.start_s + 900), price_minor=price
        )

    def _moved(self, place: Place, radius_m: float) -> Place:
        degrees = radius_m * math.sqrt(self._random.random()) / 111_195
        angle = math.tau * self._random.random()
        east = degrees * math.sin(angle) / math.cos(math.radians(place.lat))
        return Place(place.lat + degrees * math.cos(angle), place.lng + east)

    def _is_usable(self, order: Order) -> bool:
        return not isinstance(attempt(self.matcher.snapper.order, order, self.now_s), InvalidInput)
