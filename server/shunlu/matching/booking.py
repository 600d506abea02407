"""Moves a stored order into a stored trip, atomically."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.events.event import Kind
from shunlu.geo import Place
from shunlu.limits import check_id
from shunlu.matching.book import Book
from shunlu.matching.booked_stops import is_same_stop
from shunlu.matching.days import (
    SAME_DAY_S,
    AnyItem,
    day_ids,
    one_day,
    runs_around,
    split_day_id,
    without_day,
)
from shunlu.matching.events import listed_kind, outcome_of
from shunlu.matching.items import MAX_VERSION, Item, ListedBy, Order, Trip
from shunlu.matching.matcher import FeasiblePair
from shunlu.matching.missed_turn import check_missed_turn
from shunlu.matching.obstacles import Obstacle, Refused
from shunlu.matching.plans import TripPlan
from shunlu.matching.records import ORDERS, not_stored, to_record
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.matching.transaction import BookTransaction
from shunlu.store.records import Record
from shunlu.units import to_microsecond


@dataclass(frozen=True)
class BookingRequest:
    trip_id: str
    order_id: str
    trip_version: int | None = None
    pickup_s: float | None = None
    """For a regular order or trip, this time says which day to book."""
    order_version: int | None = None
    request_id: str = ""
    points: tuple[Place | None, Place | None] = (None, None)
    """These are the pickup point and the drop-off point that the match offered."""


def book_order(book: Book, request: BookingRequest, now_s: float) -> TripPlan | list[Obstacle]:
    check_id(request.trip_id, "trip_id")
    check_id(request.order_id, "order_id")
    if request.request_id:
        check_id(request.request_id, "request_id")
    try:
        return book.transact(partial(_book, request), now_s)
    except Refused as refusal:
        return refusal.obstacles


def stored_record(book: BookTransaction, kind: str, id: str) -> Record:
    if record := book.get(kind, id):
        return record
    raise not_stored(kind, id)


def stored_trip(book: BookTransaction, id: str) -> Trip:
    stored_record(book, Trip.KIND, id)
    if trip := book.trip(id):
        return trip
    raise Refused.because("TRIP_CHANGED", "The trip has been removed, or has expired.")


def check_version(item: Item, expected: int | None) -> None:
    if expected not in (None, item.version):
        message = f"The {item.KIND} is at version {item.version}, not {expected}."
        raise Refused.because(f"{item.KIND.upper()}_CHANGED", message)


def _book(request: BookingRequest, book: BookTransaction) -> TripPlan:
    stored = stored_record(book, Order.KIND, request.order_id)
    posted = ORDERS.decode(stored) if stored.is_live(book.now_s) else None
    order = posted and _on_requested_day(posted, request)
    trip = stored_trip(book, request.trip_id)
    order_id = order.id if order else request.order_id
    holders = book.holders(order_id)
    for holder in holders:
        if trip.id in (holder.id, trip.recurrence and split_day_id(holder.id)[0]):
            _check_same_stops(holder, order_id, request)
            if trip.recurrence:
                _check_same_day(holder, order_id, request.pickup_s)
            return book.view.matcher.plan_stored(holder, book.now_s)
    if stored.payload is not None and not posted:
        raise Refused.because("WINDOW_PASSED", "The order has expired.")
    if not (posted and order) or holders or is_day_taken(posted, order, book):
        raise Refused.because("ORDER_TAKEN", f"Order {(order or stored).id} is no longer open.")
    check_version(trip, request.trip_version)
    check_version(posted, request.order_version)

    plan = _feasible_pair(trip, order, request, book).plan
    check_missed_turn(book.view.matcher, trip, plan, book.now_s)
    *others, rider = plan.trip.booked
    listed_id = (
        request.trip_id if listed_kind(request.request_id) == Trip.KIND else request.order_id
    )
    rider = replace(
        rider,
        promised_pickup_s=to_microsecond(plan.pickup_s(rider.id)),
        listed_by=ListedBy(request.request_id, listed_id) if request.request_id else None,
    )
    booked = store_booking(trip, replace(plan.trip, booked=(*others, rider)), [posted], book)
    return dataclasses.replace(plan, trip=booked)


def store_booking(
    trip: Trip, planned: Trip, orders: Sequence[Order], book: BookTransaction
) -> Trip:
    """Stores the trip as planned, and returns it. Its last riders are those of these orders."""
    _check_version_can_rise(trip)
    booked = replace(planned, version=planned.version + 1)
    for posted, rider in zip(orders, booked.booked[-len(orders) :], strict=True):
        if posted.recurrence:
            _check_version_can_rise(posted)
            _take_day(posted, rider.id, book)
            book.close_order(rider)
        book.events += outcome_of(rider, Kind.ACCEPTED, book.now_s)
    if trip.recurrence:
        booked = _as_trip_of_its_own(booked, book)
        _take_day(trip, booked.id, book)
    book.put_trip(booked, book.snapper.trip(booked, book.now_s), by_booking=True)
    return booked


def _check_same_stops(holder: Trip, order_id: str, request: BookingRequest) -> None:
    """Refuses a call that asks for other stops than the booking has, since it is no retry."""
    for stop in holder.stops:
        asked = request.points[not stop.is_pickup]
        if (
            stop.order_id == order_id
            and asked
            and stop.place
            and not is_same_stop(asked, stop.place)
        ):
            message = f"Order {order_id} is already booked in this trip, with other stops."
            raise Refused.because("ORDER_TAKEN", message, order_id)


def _check_same_day(holder: Trip, order_id: str, pickup_s: float | None) -> None:
    rider = holder.rider(order_id)
    promised_s = rider.promised_pickup_s if rider else None
    if promised_s is not None and pickup_s is not None and abs(pickup_s - promised_s) > SAME_DAY_S:
        message = f"Order {order_id} is already booked on another day, in trip {holder.id}."
        raise Refused.because("ORDER_TAKEN", message, order_id)


def _on_requested_day(order: Order, request: BookingRequest) -> Order:
    if order.recurrence is None:
        return order
    if request.pickup_s is None:
        message = "is needed to say which day of a regular order."
        raise InvalidInput("BAD_VALUE", message, "pickup_time")
    return one_day(order, request.pickup_s, ORDER_WINDOW_S)


def is_day_taken(posted: Order, day: Order, book: BookTransaction) -> bool:
    if posted.recurrence is None:
        return False
    assert day.window
    has_record = book.get(Order.KIND, day.id) is not None
    return has_record or not runs_around(posted.recurrence, day.window.earliest_s)


def _feasible_pair(
    trip: Trip, order: Order, request: BookingRequest, book: BookTransaction
) -> FeasiblePair:
    ids = day_ids(trip, book.view.settings.days_ahead, book.now_s)
    booked_days = [day for id in ids if (day := book.trip(id))]
    try:
        pair = book.view.matcher.check_pair(
            trip, order, book.now_s, booked_days, request.points, request.pickup_s
        )
    except InvalidInput as error:
        # The request is valid; time has passed, or the map has changed.
        raise Refused.because(error.reason, str(error)) from error
    if not isinstance(pair, FeasiblePair):
        raise Refused(pair)
    return pair


def _as_trip_of_its_own(day: Trip, book: BookTransaction) -> Trip:
    """Returns the booked day of a regular trip, at a version above any that its id has had."""
    stored = book.get(Trip.KIND, day.id)
    if stored and stored.version == MAX_VERSION:
        raise Refused.because("TRIP_CHANGED", f"That day is now the trip {day.id}.")
    if stored and stored.is_live(book.now_s):
        return day
    version = max(day.version, stored.version + 1 if stored else 0)
    return replace(day, version=version, journey=round(book.now_s * 1e6))


def _take_day(regular: AnyItem, day_id: str, book: BookTransaction) -> None:
    expires_s = stored_record(book, regular.KIND, regular.id).expires_s
    _, day = split_day_id(day_id)
    assert day
    rest = without_day(regular, day, book.now_s)
    book.put(to_record(rest, expires_s, book.now_s, wins_ties=True))


def _check_version_can_rise(item: Item) -> None:
    if item.version == MAX_VERSION:
        message = f"that {item.KIND} has the highest version there is, and booking must raise it."
        raise InvalidInput("BAD_VALUE", message, f"{item.KIND}_id")
