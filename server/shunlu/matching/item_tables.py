"""Reads orders and trips from tables."""

from collections.abc import Callable
from typing import Any

from shunlu import _native
from shunlu.errors import InvalidInput
from shunlu.journeys import journey_columns, start_time_column
from shunlu.limits import check_id
from shunlu.matching.attribute_columns import AttributesOfRow
from shunlu.matching.batches import only
from shunlu.matching.checks import check_open_order, check_trip
from shunlu.matching.days import AnyItem
from shunlu.matching.items import DEFAULT_SEATS, Order, Person, Scene, Trip, Window
from shunlu.matching.matcher import Matcher
from shunlu.matching.snapped import Snapped
from shunlu.tables import Column, Rows
from shunlu.tables.lists import parse_list

_LISTS = ("blocked_ids", "offered_tags", "required_tags")


def _optional(kind: Any, *names: str) -> list[Column]:
    return [Column(name, kind, required=False) for name in names]


ORDER_COLUMNS = (
    *journey_columns("pickup", "dropoff"),
    start_time_column("pickup_time"),
    Column("order_id", "text", False, ("request_id", "id")),
    Column(
        "latest", "time", False, ("pickup_window.latest", "pickup_latest", "latest_pickup_time")
    ),
    Column("seats", "integer", False, ("passengers", "passenger_count")),
    *_optional("time", "arrive_by"),
    *_optional("integer", "price_minor", "max_extra_ride_s", "dwell_s", "max_walk_m"),
    *_optional("boolean", "rides_alone"),
    *_optional("text", "rider_id", *_LISTS, "required_car_tags"),
)


def trip_columns(scene: Scene) -> tuple[Column, ...]:
    return (
        *journey_columns("origin", "destination", needs_end=scene is not Scene.NEARBY),
        start_time_column("departure_time"),
        Column("trip_id", "text", False, ("request_id", "id")),
        Column(
            "latest",
            "time",
            False,
            ("departure_window.latest", "departure_latest", "latest_departure_time"),
        ),
        *_optional("time", "arrive_by"),
        *_optional("integer", "seats", "max_detour_s", "max_approach_s"),
        *_optional("text", "driver_id", *_LISTS),
    )


class Ids:
    """Reads unique ids from a column, or numbers the rows from 1 if the file lacks that column."""

    def __init__(self, rows: Rows, name: str) -> None:
        self._rows, self._name = rows, name
        self._row_of: dict[str, int] = {}

    def of(self, row: int) -> str:
        table = self._rows.table
        id = self._rows.text(self._name, row) if table.has(self._name) else str(row + 1)
        check_id(id, self._name)
        return id

    def check_unused(self, row: int) -> None:
        if (id := self.of(row)) in self._row_of:
            first = self._rows.table.row_numbers[self._row_of[id]]
            message = f"{id!r} is already the id of row {first}."
            raise InvalidInput("DUPLICATE_ID", message, self._name)

    def take(self, item: AnyItem, row: int) -> AnyItem:
        self._row_of[item.id] = row
        return item


def load_orders(
    matcher: Matcher, rows: Rows, attributes: AttributesOfRow, advance: Callable[[], None]
) -> dict[int, Order]:
    """Puts each usable row's order into the index, and returns those by row."""
    ids = Ids(rows, "order_id")

    def read(row: int) -> Order:
        order = Order(
            id=ids.of(row),
            pickup=rows.place("pickup", row),
            dropoff=rows.place("dropoff", row),
            window=_window(rows, "pickup_time", row),
            rider=_person(rows, "rider_id", row),
            seats=rows.count("seats", row) or 1,
            price_minor=rows.count("price_minor", row) or 0,
            arrive_by_s=rows.number("arrive_by", row),
            max_extra_ride_s=rows.count("max_extra_ride_s", row),
            dwell_s=rows.count("dwell_s", row),
            rides_alone=bool(rows.number("rides_alone", row)),
            required_car_tags=parse_list(rows.text("required_car_tags", row)),
            max_walk_m=rows.count("max_walk_m", row) or 0,
            attributes=attributes(row),
        )
        check_open_order(order)
        return order

    orders = rows.each(read)
    outcomes = matcher.snapper.orders(list(orders.values()), now_s=0)

    def load(row: int) -> Order:
        outcome = next(outcomes)
        ids.check_unused(row)
        matcher.index.put(Order.KIND, orders[row].id, only([outcome]))
        return ids.take(orders[row], row)

    return rows.each(load, advance)


class TripReader:
    def __init__(self, rows: Rows, scene: Scene, attributes: AttributesOfRow) -> None:
        self.rows = rows
        self.ids = Ids(rows, "trip_id")
        self._scene = scene
        self._attributes = attributes

    def trip(self, row: int) -> Trip:
        rows, seats = self.rows, self.rows.count("seats", row)
        return Trip(
            id=self.ids.of(row),
            origin=rows.place("origin", row),
            destination=None if self._scene is Scene.NEARBY else rows.place("destination", row),
            window=_window(rows, "departure_time", row),
            scene=self._scene,
            driver=_person(rows, "driver_id", row),
            seats=DEFAULT_SEATS if seats is None else seats,
            max_detour_s=rows.count("max_detour_s", row),
            max_approach_s=rows.count("max_approach_s", row),
            arrive_by_s=rows.number("arrive_by", row),
            attributes=self._attributes(row),
        )


def load_trips(
    matcher: Matcher, trips: TripReader, advance: Callable[[], None]
) -> dict[int, tuple[Trip, Snapped[_native.Trip]]]:
    """Returns each usable row's trip, and that trip on the roads."""

    def load(row: int) -> tuple[Trip, Snapped[_native.Trip]]:
        trips.ids.check_unused(row)
        trip = trips.trip(row)
        check_trip(trip)
        snapped = matcher.snapper.trip(trip, now_s=0)
        return trips.ids.take(trip, row), snapped

    return trips.rows.each(load, advance)


def _window(rows: Rows, name: str, row: int) -> Window:
    return Window(rows.number(name, row) or 0, rows.number("latest", row))


def _person(rows: Rows, id_name: str, row: int) -> Person:
    return Person(rows.text(id_name, row), *(parse_list(rows.text(name, row)) for name in _LISTS))
