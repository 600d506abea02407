"""Moves a stored order into a stored trip, atomically."""

import dataclasses
from dataclasses import dataclass

from msgspec.structs import replace

from shunlu.errors import Exhausted, InvalidInput, NotFound
from shunlu.limits import check_id
from shunlu.matching.book import Book
from shunlu.matching.days import day_id, one_day, runs_around, without_day
from shunlu.matching.items import Item, Order, Trip
from shunlu.matching.matcher import Fitted, Matcher, Plan
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.records import order_of, to_record, trip_of
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.store.records import Change, Record, Removal, Store

# An attempt fails only because another write to the pair succeeded.
_ATTEMPTS = 50
_MAX_VERSION = 2**64 - 1

Changes = list[tuple[Record | None, Change]]


@dataclass(frozen=True)
class Wish:
    trip_id: str
    order_id: str
    trip_version: int | None = None
    pickup_s: float | None = None
    """Says which day of a regular order."""


class _Refused(Exception):
    def __init__(self, *obstacles: Obstacle) -> None:
        self.obstacles = list(obstacles)


def book_order(book: Book, wish: Wish, now_s: float) -> Plan | list[Obstacle]:
    check_id(wish.trip_id, "trip_id")
    check_id(wish.order_id, "order_id")
    for _ in range(_ATTEMPTS):
        try:
            plan, changes = _Attempt(book.store, book.matcher, wish, now_s).prepare()
        except _Refused as refusal:
            return refusal.obstacles
        if not changes or book.store.write_if_unchanged(changes, now_s):
            book.view.catch_up(now_s)
            return plan
    raise Exhausted("CONTENDED", "the trip or the order keeps changing. Try again.")


@dataclass(frozen=True)
class _Attempt:
    store: Store
    matcher: Matcher
    wish: Wish
    now_s: float

    def prepare(self) -> tuple[Plan, Changes]:
        # The order first: if it is gone, the trip that took it is then seen to hold it.
        stored_order = self._stored(Order.KIND, self.wish.order_id)
        order, order_changes = self._open_order(stored_order)
        stored_trip = self._stored(Trip.KIND, self.wish.trip_id)
        if not stored_trip.is_live(self.now_s):
            raise _refusal("TRIP_CHANGED", "The trip has been removed, or has expired.")
        trip = trip_of(stored_trip)
        if isinstance(order, str):
            return self._repeated(trip, order, stored_order), []
        if self.wish.trip_version not in (None, trip.version):
            raise _refusal(
                "TRIP_CHANGED",
                f"The trip is at version {trip.version}, not {self.wish.trip_version}.",
            )
        _check_version_can_rise(trip)

        try:
            fitted = self.matcher.check_pair(trip, order, self.now_s)
        except InvalidInput as error:
            # The request is sound; time has passed, or the map has changed.
            raise _refusal(error.reason, str(error)) from error
        if not isinstance(fitted, Fitted):
            raise _Refused(*fitted)
        booked = replace(fitted.plan.trip, version=trip.version + 1)
        return self._with(fitted.plan, booked, stored_trip, order_changes)

    def _open_order(self, stored: Record) -> tuple[Order | str, Changes]:
        """The one-off order and the changes that take it; or its id, if it is not to be had."""
        if not stored.is_live(self.now_s):
            return stored.id, []
        order = order_of(stored)
        if order.recurrence is None:
            return order, [(stored, Removal(Order.KIND, order.id))]
        pickup_s = self.wish.pickup_s
        if pickup_s is None:
            raise InvalidInput(
                "BAD_VALUE", "is needed to say which day of a regular order.", "pickup_time"
            )
        day = one_day(order, pickup_s, ORDER_WINDOW_S)
        if not runs_around(order.recurrence, pickup_s) or self._read(Order.KIND, day.id):
            return day.id, []
        _check_version_can_rise(order)
        assert day.window
        assert day.window.latest_s
        rest = to_record(
            without_day(order, pickup_s, self.now_s), stored.expires_s, self.now_s, wins_ties=True
        )
        taken = Record(Order.KIND, day.id, order.version, None, 0, day.window.latest_s, True)
        return day, [(stored, rest), (None, taken)]

    def _repeated(self, trip: Trip, order_id: str, stored_order: Record) -> Plan:
        dates = trip.recurrence.except_dates if trip.recurrence else ()
        days = self.store.read(Trip.KIND, [day_id(trip.id, date) for date in dates], self.now_s)
        for each in [trip, *(trip_of(day) for day in days.values() if day.is_live(self.now_s))]:
            if any(order.id == order_id for order in each.booked):
                return self.matcher.plan_stored(each, self.now_s)
        if stored_order.payload is not None and not stored_order.is_live(self.now_s):
            raise _refusal("WINDOW_PASSED", "The order has expired.")
        raise _refusal("ORDER_TAKEN", f"Order {order_id} is no longer open.")

    def _with(
        self, plan: Plan, booked: Trip, stored: Record, changes: Changes
    ) -> tuple[Plan, Changes]:
        replaced: Record | None = stored
        if booked.id != stored.id:
            # That day of the regular route becomes a trip of its own.
            rest = without_day(trip_of(stored), plan.departure_s, self.now_s)
            changes.append((stored, to_record(rest, stored.expires_s, self.now_s, wins_ties=True)))
            if replaced := self._read(Trip.KIND, booked.id):
                if replaced.is_live(self.now_s) or replaced.version == _MAX_VERSION:
                    raise _refusal("TRIP_CHANGED", f"That day is now the trip {booked.id}.")
                booked = replace(booked, version=max(booked.version, replaced.version + 1))
        expires_s = self.matcher.index.place.trip(booked, self.now_s).expires_s
        changes.append((replaced, to_record(booked, expires_s, self.now_s, wins_ties=True)))
        return dataclasses.replace(plan, trip=booked), changes

    def _read(self, kind: str, id: str) -> Record | None:
        return self.store.read(kind, [id], self.now_s).get(id)

    def _stored(self, kind: str, id: str) -> Record:
        if record := self._read(kind, id):
            return record
        raise NotFound(
            "NOT_FOUND", f"no {kind} {id!r} is stored. It may have expired.", f"{kind}_id"
        )


def _check_version_can_rise(item: Item) -> None:
    if item.version == _MAX_VERSION:
        message = f"that {item.KIND} has the highest version there is, and booking must raise it."
        raise InvalidInput("BAD_VALUE", message, f"{item.KIND}_id")


def _refusal(reason: str, message: str) -> _Refused:
    return _Refused(Obstacle(reason, message))
