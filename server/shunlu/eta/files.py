"""Reads the tables of orders, finished deliveries, candidate couriers and couriers on duty."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isnan, nan
from typing import Any, TypeVar

from shunlu.errors import InvalidInput
from shunlu.eta.orders import (
    NO_ATTRIBUTES,
    RANGES,
    TEXT_FIELDS,
    Courier,
    DeliveryOrder,
    checked,
    checked_courier,
)
from shunlu.eta.realtime import OFF_DUTY, ON_DUTY, DeliveryEvent
from shunlu.eta.replay import Delivery
from shunlu.eta.stages import MILESTONES
from shunlu.features.attributes import Attributes, read_attributes
from shunlu.tables import (
    Column,
    ReadOptions,
    Rows,
    Source,
    Table,
    TableSource,
    place_columns,
    read_rows,
)
from shunlu.tables.columns import bare, listed

LONGEST_DELIVERY_S = 24 * 3600
_Candidates = Mapping[str, Sequence[Courier]]
Parsed = TypeVar("Parsed")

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


_PICKUP = _optional_place("pickup", "merchant", "origin")
ORDER_COLUMNS = (
    Column("order_id", "text", False),
    Column("merchant_id", "text", synonyms=("merchant",)),
    Column("placed_at", "time", synonyms=("publish_time",)),
    Column("promised_at", "time", False),
    *_PICKUP,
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


def check_renames(
    reading: ReadOptions,
    couriers: TableSource | None,
    duty: TableSource | None,
    attributes: Sequence[str],
    **more: Sequence[Column],
) -> None:
    given = {"couriers": COURIER_COLUMNS if couriers else (), "duty": DUTY_COLUMNS if duty else ()}
    files = {"deliveries": DELIVERY_COLUMNS, **more}
    reading.check_renames(**{n: _with(its, attributes) for n, its in files.items()}, **given)


def remembered(columns: Mapping[str, str]) -> dict[str, str]:
    """A model's renames of its deliveries' columns apply to orders too."""
    own = (ours for ours in columns if ours.startswith("deliveries."))
    return {**columns, **{ours.replace("deliveries", "orders", 1): columns[ours] for ours in own}}


def read_orders(
    path: TableSource,
    reading: ReadOptions,
    couriers: TableSource | None,
    attributes: Sequence[str],
    prepare: Callable[[DeliveryOrder], Parsed],
) -> tuple[Table, dict[int, Parsed]]:
    """Returns the prepared orders by row. A row that `prepare` refuses is set aside too."""
    rows = read_rows(path, "orders", _with(ORDER_COLUMNS, attributes), reading)
    order_of = _order_reader(rows, _read_couriers(couriers, reading, rows), attributes)
    orders = rows.each(lambda row: prepare(order_of(row)))
    for line in rows.table.summary():
        reading.notify(line)
    rows.table.require_some()
    return rows.table, orders


def read_deliveries(
    path: TableSource,
    reading: ReadOptions,
    couriers: TableSource | None = None,
    *,
    attributes: Sequence[str] = (),
    features: Sequence[str] = (),
) -> tuple[list[Delivery], str]:
    """Returns the deliveries by time, and their time zone: that given, the pickups', or "".

    Every named column must be there. `features` become attributes too, but for our own columns.
    """
    source = Source(path, "deliveries", _with(DELIVERY_COLUMNS, [*attributes, *features]), reading)
    if absent := [
        name for name in (*attributes, *features) if not source.has(Column(name, "text"))
    ]:
        others = listed(source.other_columns(DELIVERY_COLUMNS)) or "none"
        message = f"{path} has no column {listed(absent)}. Its other columns are: {others}."
        raise InvalidInput("MISSING_COLUMN", message)
    attributes = [*attributes, *_further_columns(source, features)]
    columns = _with(DELIVERY_COLUMNS, attributes)
    zone = reading.timezone or source.infer_timezone(*_PICKUP[:2]) or ""
    source.options = replace(reading, timezone=zone)
    rows, first_rows = Rows(source, columns), dict[str, int]()
    order_of = _order_reader(rows, _read_couriers(couriers, reading, rows), attributes)

    def delivery(row: int) -> Delivery:
        order = order_of(row)
        times_s = tuple(_number(rows, f"{milestone}_at", row) for milestone in MILESTONES)
        _check_times(times_s)
        if (first := first_rows.setdefault(order.id, row)) != row:
            message = f"{order.id!r} is also in row {rows.table.row_numbers[first]}."
            raise InvalidInput("DUPLICATE_ID", message, "order_id")
        cancelled_s = _number(rows, "cancelled_at", row)
        return Delivery(order, times_s, rows.text("courier_id", row), cancelled_s)

    deliveries = _parse(rows, delivery).values()
    rows.table.require_some()
    return sorted(deliveries, key=lambda each: each.order.placed_s), zone


def read_duty(path: TableSource, reading: ReadOptions) -> list[DeliveryEvent]:
    rows = read_rows(path, "duty", DUTY_COLUMNS, reading)

    def event(row: int) -> DeliveryEvent:
        return DeliveryEvent(
            OFF_DUTY if rows.number("on_duty", row) == 0 else ON_DUTY,
            _number(rows, "time", row),
            courier_id=rows.text("courier_id", row),
            city_id=rows.text("city_id", row),
            place=rows.optional_place("courier", row),
        )

    return list(_parse(rows, event).values())


def _with(columns: Sequence[Column], attributes: Sequence[str]) -> list[Column]:
    ours = {column.name for column in columns}
    return [*columns, *(Column(key, "text", False) for key in attributes if key not in ours)]


def _further_columns(source: Source, named: Sequence[str]) -> list[str]:
    """Returns the names that are not of our own columns, and refuses those that cannot be used."""
    others = source.other_columns(DELIVERY_COLUMNS)
    not_of_order = source.other_columns([c for c in ORDER_COLUMNS if c.name != "order_id"])
    ours, further = {bare(column.name) for column in DELIVERY_COLUMNS}, []
    for name in named:
        rest = source.other_columns([Column(name, "text")])
        (theirs, *_) = (each for each in source.header if each and each not in rest)
        if theirs in others and bare(name) not in ours:
            further.append(name)
        elif theirs not in others and theirs in not_of_order:
            message = f"{name} is an id, or is not known when an order is placed."
            raise InvalidInput("BAD_SETTING", message, "--features")
    return further


def _read_couriers(path: TableSource | None, reading: ReadOptions, orders: Rows) -> _Candidates:
    if path is None:
        return {}
    rows, by_order = read_rows(path, "couriers", COURIER_COLUMNS, reading), defaultdict(list)

    def courier(row: int) -> Courier:
        held, familiarity = rows.count("orders_in_hand", row), rows.count("familiarity", row)
        return checked_courier(_number(rows, "distance_m", row), held or 0, familiarity or 0)

    for row, found in _parse(rows, courier).items():
        by_order[rows.text("order_id", row)].append(found)
    if by_order.keys().isdisjoint(orders.table.texts("order_id")):
        raise InvalidInput("NO_ROWS", f"no order_id in {path} is that of an order.", "--couriers")
    return by_order


def _parse(rows: Rows, parse: Callable[[int], Parsed]) -> dict[int, Parsed]:
    """Tells the user which rows were set aside, and which columns are left out."""
    parsed = rows.each(parse)
    for line in *rows.table.summary(), *rows.table.left_out():
        rows.source.options.notify(line)
    return parsed


def _order_reader(
    rows: Rows, candidates: _Candidates, attributes: Sequence[str]
) -> Callable[[int], DeliveryOrder]:
    attributes_of = read_attributes(rows.table, {key: key for key in attributes})
    return lambda row: _order(rows, row, candidates, attributes_of(row) or NO_ATTRIBUTES)


def _order(rows: Rows, row: int, candidates: _Candidates, attributes: Attributes) -> DeliveryOrder:
    id = rows.text("order_id", row)
    fields: dict[str, Any] = {name: rows.text(name, row) for name in TEXT_FIELDS}
    fields |= {name: _number(rows, name, row) for name in (*RANGES, "has_lift")}
    order = DeliveryOrder(
        id or f"row {rows.table.row_numbers[row]}",
        rows.text("merchant_id", row),
        _number(rows, "placed_at", row),
        rows.optional_place("pickup", row),
        rows.optional_place("dropoff", row),
        couriers=tuple(candidates.get(id, ())),
        promised_s=_number(rows, "promised_at", row),
        attributes=attributes,
        **fields,
    )
    return checked(order)


def _number(rows: Rows, name: str, row: int) -> float:
    return nan if (value := rows.number(name, row)) is None else value


def _check_times(times_s: tuple[float, ...]) -> None:
    known = [(f"{name}_at", s) for name, s in zip(MILESTONES, times_s, strict=True) if not isnan(s)]
    for (earlier, start_s), (later, end_s) in pairwise(known):
        if end_s < start_s:
            message = f"is {start_s - end_s:,.0f} s before {earlier}."
            raise InvalidInput("OUT_OF_ORDER", message, later)
    if (total_s := known[-1][1] - known[0][1]) > LONGEST_DELIVERY_S:
        message = f"is {total_s / 3600:,.1f} hours after placed_at; the limit is 24."
        raise InvalidInput("TOO_LONG", message, known[-1][0])
