"""Validates an order or a trip by itself. `at` is the field path that prefixes an error."""

from collections.abc import Sequence
from datetime import UTC, datetime

from shunlu._native import MAX_STOPS
from shunlu.errors import InvalidInput
from shunlu.geo import Place, distance_m
from shunlu.limits import MAX_ID_BYTES, check_at_most, check_id
from shunlu.matching.items import Order, Person, Progress, Recurrence, Scene, Trip, Window
from shunlu.zones import time_zone

MAX_BLOCKED_IDS = 1000
MAX_TAGS = 32
MAX_SEATS = 100
MAX_WALK_M = 1000
MAX_SERVED_PLACES = 64
MAX_EXCEPT_DATES = 366
MAX_DURATION_S = 7 * 24 * 3600
# Under half a day, so that a time belongs to one day's window at most.
MAX_REGULAR_WINDOW_S = 12 * 3600


def check_item_id(id: str, field: str, *, is_regular: bool) -> None:
    # A booked day of a regular route has the date added to its id.
    check_id(id, field, MAX_ID_BYTES - (len("@2000-01-01") if is_regular else 0))


def check_open_order(order: Order, at: str = "") -> None:
    _check_order(order, at)
    if order.picked_up_s is not None:
        raise InvalidInput(
            "BAD_VALUE", "is only for a trip's booked orders.", f"{at}picked_up_time"
        )


def check_trip(trip: Trip, at: str = "") -> None:
    if trip.id:
        check_item_id(trip.id, f"{at}trip_id", is_regular=trip.recurrence is not None)
    _check_person(trip.driver, "driver_id", at)
    check_at_most(trip.seats, MAX_SEATS, "seats", f"{at}seats")
    check_at_most(trip.max_detour_s or 0, MAX_DURATION_S, "seconds", f"{at}max_detour_s")
    check_at_most(trip.max_approach_s or 0, MAX_DURATION_S, "seconds", f"{at}max_approach_s")
    if trip.scene is Scene.NEARBY:
        _refuse(
            at, "in the nearby scene", destination=trip.destination, max_detour_s=trip.max_detour_s
        )
    elif trip.destination is None:
        raise InvalidInput(
            "MISSING_PLACE", "is unset. Only the nearby scene has none.", f"{at}destination"
        )
    else:
        _refuse(at, "outside the nearby scene", max_approach_s=trip.max_approach_s)
    if trip.recurrence:
        _refuse(
            at,
            "with a recurrence",
            booked=trip.booked or None,
            progress=trip.progress,
            arrive_by=trip.arrive_by_s,
        )
    _check_arrive_by(trip, "departure", at)
    if trip.window or not trip.progress:
        _check_timing(trip.window, trip.recurrence, "departure_window", at)
    if trip.stops or trip.booked:
        _check_bookings(trip, at)


def is_same_place(a: Place, b: Place) -> bool:
    """Compares places to within a metre, since a round trip through another datum moves them."""
    return distance_m(a, b) < 1


def is_same_fix(a: Progress, b: Progress) -> bool:
    return abs(a.time_s - b.time_s) < 1e-6 and is_same_place(a.place, b.place)


def iso(time_s: float) -> str:
    return f"{datetime.fromtimestamp(round(time_s), UTC):%Y-%m-%dT%H:%M:%SZ}"


def _check_order(order: Order, at: str) -> None:
    if order.id:
        check_item_id(order.id, f"{at}order_id", is_regular=order.recurrence is not None)
    _check_person(order.rider, "rider_id", at)
    _check_names(order.required_car_tags, MAX_TAGS, f"{at}required_car_tags")
    _check_timing(order.window, order.recurrence, "pickup_window", at)
    check_at_most(order.seats, MAX_SEATS, "seats", f"{at}seats")
    check_at_most(order.max_walk_m, MAX_WALK_M, "metres", f"{at}max_walk_m")
    check_at_most(order.dwell_s or 0, MAX_DURATION_S, "seconds", f"{at}dwell_s")
    if order.price_minor < 0:
        raise InvalidInput("BAD_VALUE", f"{order.price_minor} is negative.", f"{at}price_minor")
    if order.recurrence:
        _refuse(at, "with a recurrence", arrive_by=order.arrive_by_s)
    _check_arrive_by(order, "pickup", at)


def _check_arrive_by(item: Order | Trip, window_name: str, at: str) -> None:
    if item.window and item.arrive_by_s is not None and item.arrive_by_s < item.window.earliest_s:
        message = f"{iso(item.arrive_by_s)} is before the {window_name} window."
        raise InvalidInput("BAD_WINDOW", message, f"{at}arrive_by")


def _check_bookings(trip: Trip, at: str) -> None:
    check_at_most(len(trip.stops), MAX_STOPS, "stops", f"{at}stops")
    ids = [order.id for order in trip.booked]
    for i, stop in enumerate(trip.stops):
        if stop.order_id not in ids:
            raise InvalidInput(
                "BAD_STOPS",
                f"{stop.order_id[:MAX_ID_BYTES]!r} is not among `booked`.",
                f"{at}stops[{i}].order_id",
            )
    for i, order in enumerate(trip.booked):
        here = f"{at}booked[{i}]."
        check_id(order.id, f"{here}order_id")
        _refuse(here, "on a booked order", recurrence=order.recurrence)
        _check_order(order, here)
        if order.id in ids[:i]:
            raise InvalidInput("BAD_STOPS", f"{order.id!r} is booked twice.", f"{here}order_id")
        is_on_board = order.picked_up_s is not None
        if is_on_board and not trip.progress:
            raise InvalidInput(
                "BAD_STOPS", f"is unset, but {order.id!r} is on board.", f"{at}progress"
            )
        kinds = [stop.is_pickup for stop in trip.stops if stop.order_id == order.id]
        if kinds != ([False] if is_on_board else [True, False]):
            needs = (
                "only a drop-off"
                if is_on_board
                else "a pickup and then a drop-off, or a picked_up_time"
            )
            raise InvalidInput("BAD_STOPS", f"{order.id!r} needs {needs}.", f"{at}stops")


def _check_timing(window: Window | None, recurrence: Recurrence | None, name: str, at: str) -> None:
    if recurrence:
        _refuse(at, "with a recurrence", **{name: window})
        _check_recurrence(recurrence, f"{at}recurrence.")
    elif window is None:
        raise InvalidInput("MISSING_WINDOW", "is unset.", f"{at}{name}.earliest")
    elif window.latest_s is not None:
        if window.latest_s < window.earliest_s:
            message = (
                f"ends at {iso(window.latest_s)}, before it starts at {iso(window.earliest_s)}."
            )
            raise InvalidInput("BAD_WINDOW", message, at + name)
        check_at_most(window.latest_s - window.earliest_s, MAX_DURATION_S, "seconds", at + name)


def _check_recurrence(recurrence: Recurrence, at: str) -> None:
    if not recurrence.weekdays or not set(recurrence.weekdays) <= set(range(1, 8)):
        raise InvalidInput("BAD_VALUE", "needs days from 1, Monday, to 7, Sunday.", f"{at}weekdays")
    time_zone(recurrence.time_zone, f"{at}time_zone")
    check_at_most(recurrence.window_s or 0, MAX_REGULAR_WINDOW_S, "seconds", f"{at}window_s")
    check_at_most(len(recurrence.except_dates), MAX_EXCEPT_DATES, "dates", f"{at}except_dates")


def _check_person(person: Person, id_name: str, at: str) -> None:
    if person.id:
        check_id(person.id, at + id_name)
    _check_names(person.blocked_ids, MAX_BLOCKED_IDS, f"{at}blocked_ids")
    _check_names(person.offered_tags, MAX_TAGS, f"{at}offered_tags")
    _check_names(person.required_tags, MAX_TAGS, f"{at}required_tags")


def _check_names(names: Sequence[str], limit: int, field: str) -> None:
    if names:
        check_at_most(len(names), limit, "entries", field)
        for i, name in enumerate(names):
            check_id(name, f"{field}[{i}]")


def _refuse(at: str, when: str, **fields: object) -> None:
    for name, value in fields.items():
        if value is not None:
            raise InvalidInput("BAD_VALUE", f"must be unset {when}.", at + name)
