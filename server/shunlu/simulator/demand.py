"""Draws where and when people travel: synthetically on any map, or from a table of real trips."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, distance_m
from shunlu.journeys import journey_columns, start_time_column
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.days import AnyItem
from shunlu.matching.items import Item, Order, Trip, Window
from shunlu.matching.settings import MatchingSettings
from shunlu.matching.snapping import Snapper
from shunlu.roads.network import Roads
from shunlu.tables import Rows, write_table
from shunlu.units import DAY_S, HOUR_S
from shunlu_kernels.earth import to_space

DISTRICTS = 6
DISTRICT_RADIUS_M = 1200
BASE_FARE_MINOR, FARE_MINOR_A_KM = 600, 180
PEAKS_S = 8 * HOUR_S, 18 * HOUR_S
REAL_TRIP_COLUMNS = (*journey_columns("origin", "destination"), start_time_column("departure_time"))


class Journey(NamedTuple):
    start: Place
    end: Place
    time_of_day_s: float


class Demand(Protocol):
    def journeys(self, count: int, random: np.random.Generator) -> list[Journey]: ...


class Districts:
    """Most journeys run between a few busy districts, in a morning and an evening peak."""

    def __init__(self, roads: Roads, seed: int) -> None:
        streets = roads.streets
        links = np.flatnonzero(roads.stopping_links())
        firsts = streets.shape_starts[links]
        self._starts, self._ends = streets.lat_lng[firsts], streets.lat_lng[firsts + 1]
        points = to_space(self._starts)
        centres = points[np.random.default_rng(seed).integers(len(links), size=DISTRICTS)]
        apart_m = np.linalg.norm(points[:, None] - centres, axis=2)
        busy = np.exp(-0.5 * (apart_m / DISTRICT_RADIUS_M) ** 2).sum(axis=1)
        self._shares = 0.8 * busy / busy.sum() + 0.2 / len(links)

    def journeys(self, count: int, random: np.random.Generator) -> list[Journey]:
        links = random.choice(len(self._shares), 2 * count, p=self._shares)
        step = (self._ends[links] - self._starts[links] + 180) % 360 - 180
        lat_lng = self._starts[links] + random.uniform(0.05, 0.95, (2 * count, 1)) * step
        places = [Place(*at) for at in ((lat_lng + 180) % 360 - 180).round(6).tolist()]
        times_s = random.normal(random.choice(PEAKS_S, count), 0.75 * HOUR_S).round() % DAY_S
        return list(map(Journey, places[:count], places[count:], times_s.tolist()))


class RealTrips:
    """Resamples the rows of a table at their local time of day, and jitters each end by 50 m."""

    def __init__(self, roads: Roads, rows: Rows) -> None:
        def read(row: int) -> Journey:
            start, end = rows.place("origin", row), rows.place("destination", row)
            roads.snap(start, "origin")
            roads.snap(end, "destination")
            local = datetime.fromtimestamp(rows.number("departure_time", row) or 0, roads.zone)
            return Journey(start, end, HOUR_S * local.hour + 60 * local.minute + local.second)

        self._journeys = list(rows.each(read).values())

    def journeys(self, count: int, random: np.random.Generator) -> list[Journey]:
        picks = (self._journeys[i] for i in random.integers(len(self._journeys), size=count))
        jitters = random.normal(0, 0.0004, (count, 4)).tolist()
        return [
            Journey(Place(a.lat + n[0], a.lng + n[1]), Place(b.lat + n[2], b.lng + n[3]), time_s)
            for (a, b, time_s), n in zip(picks, jitters, strict=True)
        ]


def fare_minor(distance_m: float) -> int:
    """Returns the fare of a ride with that straight-line distance."""
    return round(BASE_FARE_MINOR + FARE_MINOR_A_KM * distance_m / 1000)


def draw_orders(
    demand: Demand,
    count: int,
    midnight_s: float,
    random: np.random.Generator,
    prefix: str = "order",
) -> list[Order]:
    surges = random.lognormal(0, 0.25, count).tolist()
    return [
        Order(
            f"{prefix}-{i}",
            a,
            b,
            Window(midnight_s + time_s),
            price_minor=round(surges[i] * fare_minor(distance_m(a, b))),
        )
        for i, (a, b, time_s) in enumerate(demand.journeys(count, random))
    ]


def draw_trips(
    demand: Demand, count: int, midnight_s: float, random: np.random.Generator
) -> list[Trip]:
    return [
        Trip(f"trip-{i}", a, b, Window(midnight_s + time_s, midnight_s + time_s + 600))
        for i, (a, b, time_s) in enumerate(demand.journeys(count, random))
    ]


def on_roads(roads: Roads, items: Sequence[AnyItem]) -> list[AnyItem]:
    """Returns the items that a server with the default settings would accept."""
    settings = MatchingSettings()
    snapper = Snapper(RoadCosts(roads, settings), settings)
    return [item for item in items if not isinstance(attempt(snapper.item, item, 0), InvalidInput)]


def write_demand(folder: Path, orders: list[Order], trips: list[Trip]) -> None:
    """Writes the orders.csv and trips.csv that `shunlu match` reads."""

    def places(items: Sequence[Item], *names: str) -> dict[str, list[float]]:
        return {
            f"{name}_{axis}": [getattr(getattr(item, name), axis) for item in items]
            for name in names
            for axis in ("lat", "lng")
        }

    def times(items: Sequence[Item], end: str) -> NDArray[np.datetime64]:
        return np.array([getattr(item.window, end) for item in items]).astype("datetime64[s]")

    write_table(
        folder / "orders.csv",
        {
            "order_id": [order.id for order in orders],
            **places(orders, "pickup", "dropoff"),
            "pickup_time": times(orders, "earliest_s"),
            "price_minor": np.array([order.price_minor for order in orders]),
            "max_walk_m": np.array([order.max_walk_m for order in orders]),
        },
    )
    write_table(
        folder / "trips.csv",
        {
            "trip_id": [trip.id for trip in trips],
            **places(trips, "origin", "destination"),
            "departure_time": times(trips, "earliest_s"),
            "latest": times(trips, "latest_s"),
        },
    )
