"""Reads the tables of orders, finished deliveries, candidate couriers and couriers on duty."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import isnan, nan
from typing import Any

from shunlu.errors import InvalidInput
from shunlu.eta.orders import (
    RANGES,
    TEXT_FIELDS,
    Courier,
    DeliveryOrder,
    checked_courier,
    checked_order,
)
from shunlu.eta.realtime import OFF_DUTY, ON_DUTY, DeliveryEvent
from shunlu.eta.replay import Delivery
from shunlu.eta.stages import MILESTONES
from shunlu.tables import Column, Rows, place_columns

LONGEST_DELIVERY_S = 24 * 3600
Couriers = Mapping[str, tuple[Courier, ...]]

_SYNONYMS = {
    "customer_id": ("customer",),
    "city_id": ("city",),
    "goods_type": ("goods", "category"),
    "price": ("price_minor",),
    "temperature_c": ("temperature",),
    "precipitation_mm": ("precipitation", "rain_mm"),
}


def _optional_place(name: str, *other_names: str) -> list[Column]:
    ends = [replace(column, required=False) for column in place_columns(name, *other_names)]
    return [*ends, Column(f"{name}_heading_deg", "number", False)]


PICKUP_COLUMNS = _optional_place("pickup", "merchant", "origin")
ORDER_COLUMNS = (
    Column("order_id", "text", False),
    Column("merchant_id", "text", synonyms=("merchant",)),
    Column("placed_at", "time", synonyms=("publish_time",)),
    *PICKUP_COLUMNS,
    *_optional_place("dropoff", "customer", "destination"),
    *(Column(name, "text", False, _SYNONYMS.get(name, ())) for name in TEXT_FIELDS),
    *(Column(name, "number", False, _SYNONYMS.get(name, ())) for name in RANGES),
    Column("has_lift", "boolean", False, ("lift", "elevator", "has_elevator")),
)
DELIVERY_COLUMNS = (
    *ORDER_COLUMNS,
    *(Column(f"{milestone}_at", "time", False) for milestone in MILESTONES[1:]),
    Column("cancelled_at", "time", False, ("canceled_at",)),
    Column("courier_id", "text", False, ("courier",)),
)
COURIER_COLUMNS = (
    Column("order_id", "text"),
    Column("distance_m", "number"),
    Column("orders_in_hand", "integer", False),
    Column("familiarity", "integer", False),
)
DUTY_COLUMNS = (
    Column("courier_id", "text", synonyms=("courier",)),
    Column("time", "time"),
    *_optional_place("courier", ""),
    Column("city_id", "text", False, ("city",)),
    Column("on_duty", "boolean", False),
)
COLUMNS = {"deliveries": DELIVERY_COLUMNS, "couriers": COURIER_COLUMNS, "duty": DUTY_COLUMNS}


def read_deliveries(rows: Rows, couriers: Mapping[str, tuple[Courier, ...]] = {}) -> list[Delivery]:
    """Returns the deliveries in the order in which they were placed."""
    first_rows: dict[str, int] = {}

    def delivery(row: int) -> Delivery:
        order = order_of(rows, row, couriers)
        times_s = tuple(_number(rows, f"{milestone}_at", row) for milestone in MILESTONES)
        _check_times(times_s)
        if (first := first_rows.setdefault(order.id, row)) != row:
            message = f"{order.id!r} is also in row {rows.table.row_numbers[first]}."
            raise InvalidInput("DUPLICATE_ID", message, "order_id")
        cancelled_s = _number(rows, "cancelled_at", row)
        return Delivery(order, times_s, rows.text("courier_id", row), cancelled_s)

    return sorted(rows.each(delivery).values(), key=lambda each: each.order.placed_s)


def read_couriers(rows: Rows) -> Couriers:
    def courier(row: int) -> Courier:
        held, familiarity = rows.count("orders_in_hand", row), rows.count("familiarity", row)
        return checked_courier(_number(rows, "distance_m", row), held or 0, familiarity or 0)

    by_order = defaultdict(list)
    for row, found in rows.each(courier).items():
        by_order[rows.text("order_id", row)].append(found)
    return {id: tuple(found) for id, found in by_order.items()}


def read_duty(rows: Rows) -> list[DeliveryEvent]:
    def event(row: int) -> DeliveryEvent:
        return DeliveryEvent(
            OFF_DUTY if rows.number("on_duty", row) == 0 else ON_DUTY,
            _number(rows, "time", row),
            courier_id=rows.text("courier_id", row),
            city_id=rows.text("city_id", row),
            place=rows.optional_place("courier", row),
        )

    return list(rows.each(event).values())


def order_of(rows: Rows, row: int, couriers: Couriers) -> DeliveryOrder:
    id = rows.text("order_id", row)
    fields: dict[str, Any] = {
        **{name: rows.text(name, row) for name in TEXT_FIELDS},
        **{name: _number(rows, name, row) for name in (*RANGES, "has_lift")},
    }
    order = DeliveryOrder(
        id or f"row {rows.table.row_numbers[row]}",
        rows.text("merchant_id", row),
        _number(rows, "placed_at", row),
        rows.optional_place("pickup", row),
        rows.optional_place("dropoff", row),
        couriers=couriers.get(id, ()),
        **fields,
    )
    return checked_order(order)


def _number(rows: Rows, name: str, row: int) -> float:
    return nan if (value := rows.number(name, row)) is None else value


def _check_times(times_s: tuple[float, ...]) -> None:
    known = [(f"{name}_at", s) for name, s in zip(MILESTONES, times_s, strict=True) if not isnan(s)]
    for (earlier, start_s), (later, end_s) in pairwise(known):
        if end_s < start_s:
            raise InvalidInput(
                "OUT_OF_ORDER", f"is {start_s - end_s:,.0f} s before {earlier}.", later
            )
    if (total_s := known[-1][1] - known[0][1]) > LONGEST_DELIVERY_S:
        message = f"is {total_s / 3600:,.1f} hours after placed_at; the limit is 24."
        raise InvalidInput("TOO_LONG", message, known[-1][0])
