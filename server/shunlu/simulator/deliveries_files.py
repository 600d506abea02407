"""Simulated deliveries as the tables that `shunlu eta train` reads."""

from pathlib import Path
from typing import Any

import numpy as np

from shunlu.eta.stages import MILESTONES
from shunlu.geo import Place
from shunlu.simulator.deliveries import DeliveryTown
from shunlu.tables import write_table


def write_town(folder: Path, town: DeliveryTown) -> None:
    orders = [each.order for each in town.deliveries]
    times_s = np.array([each.times_s for each in town.deliveries])
    details = "customer_id", "city_id", "goods_type", "weather", "distance_m", "price", "floor"
    deliveries = {
        "order_id": [order.id for order in orders],
        "merchant_id": [order.merchant_id for order in orders],
        "courier_id": [each.courier_id for each in town.deliveries],
        **{f"{milestone}_at": _times(times_s[:, at]) for at, milestone in enumerate(MILESTONES)},
        **_places("pickup", [order.pickup for order in orders]),
        **_places("dropoff", [order.dropoff for order in orders]),
        **_fields(orders, *details, "has_lift"),
    }
    write_table(folder / "deliveries.csv", deliveries)
    candidates = [courier for order in orders for courier in order.couriers]
    couriers = {
        "order_id": [order.id for order in orders for _ in order.couriers],
        **_fields(candidates, "distance_m", "orders_in_hand", "familiarity"),
    }
    write_table(folder / "couriers.csv", couriers)
    duty = {
        **_fields(town.duty, "courier_id", "city_id"),
        "time": _times([event.time_s for event in town.duty]),
        **_places("courier", [event.place for event in town.duty]),
    }
    write_table(folder / "duty.csv", duty)


def _fields(items: list[Any], *names: str) -> dict[str, Any]:
    return {name: [getattr(item, name) for item in items] for name in names}


def _places(name: str, places: list[Place | None]) -> dict[str, Any]:
    return {f"{name}_{axis}": values for axis, values in _fields(places, "lat", "lng").items()}


def _times(times_s: Any) -> Any:
    return np.array(times_s, np.int64).astype("datetime64[s]")
