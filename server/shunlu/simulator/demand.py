"""Orders and trips on any map, between a few busy districts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.geo import Place, distance_m
from shunlu.matching.items import Item, Order, Trip, Window
from shunlu.roads.network import Roads
from shunlu.tables import write_table
from shunlu_kernels.earth import to_space

DISTRICTS = 6
DISTRICT_RADIUS_M = 1200
BASE_FARE_MINOR, FARE_MINOR_A_KM = 600, 180


def fare_minor(distance_m: float) -> int:
    """By the straight line."""
    return round(BASE_FARE_MINOR + FARE_MINOR_A_KM * distance_m / 1000)


class Demand:
    def __init__(self, roads: Roads, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        streets = roads.streets
        links = np.flatnonzero(roads.map.drivable().reshape(-1, 2).any(axis=1))
        firsts = streets.shape_starts[links]
        self._starts, self._ends = streets.lat_lng[firsts], streets.lat_lng[firsts + 1]
        points = to_space(self._starts)
        centres = points[self.random.integers(len(links), size=DISTRICTS)]
        apart_m = np.linalg.norm(points[:, None] - centres, axis=2)
        busy = np.exp(-0.5 * (apart_m / DISTRICT_RADIUS_M) ** 2).sum(axis=1)
        self._shares = 0.8 * busy / busy.sum() + 0.2 / len(links)

    def orders(self, count: int, start_s: float, span_s: float) -> list[Order]:
        surges = self.random.lognormal(0, 0.25, count).tolist()
        return [
            Order(
                f"order-{i}",
                a,
                b,
                Window(time_s),
                price_minor=round(surges[i] * fare_minor(distance_m(a, b))),
            )
            for i, (a, b, time_s) in enumerate(self._journeys(count, start_s, span_s))
        ]

    def trips(self, count: int, start_s: float, span_s: float) -> list[Trip]:
        return [
            Trip(f"trip-{i}", a, b, Window(time_s, time_s + 600))
            for i, (a, b, time_s) in enumerate(self._journeys(count, start_s, span_s))
        ]

    def _journeys(
        self, count: int, start_s: float, span_s: float
    ) -> list[tuple[Place, Place, float]]:
        links = self.random.choice(len(self._shares), 2 * count, p=self._shares)
        step = (self._ends[links] - self._starts[links] + 180) % 360 - 180
        lat_lng = self._starts[links] + self.random.uniform(0.05, 0.95, (2 * count, 1)) * step
        places = [Place(*at) for at in ((lat_lng + 180) % 360 - 180).round(6).tolist()]
        times_s = np.sort(start_s + self.random.uniform(0, span_s, count).round()).tolist()
        return list(zip(places[:count], places[count:], times_s, strict=True))


def write_demand(folder: Path, orders: list[Order], trips: list[Trip]) -> None:
    """As the orders.csv and trips.csv that `shunlu match` reads."""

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
