"""A traveller's bookings, joined into trips."""

from collections.abc import Sequence
from enum import IntEnum

import msgspec

from shunlu.geo import Place
from shunlu.travel.actions import Action, ActionKind, Purpose
from shunlu.travel.calendar import Calendar
from shunlu.travel.catalogue import Catalogue, Item
from shunlu.units import DAY_S

BEFORE_S, AFTER_S = 30 * DAY_S, 7 * DAY_S
_NO_ITEM = Item("")


class Phase(IntEnum):
    NONE = 1
    BEFORE = 2
    DURING = 3
    AFTER = 4


class TravelTrip(msgspec.Struct, frozen=True):
    start_s: float
    end_s: float
    place: Place | None = None
    destination: str = ""
    stated_purpose: Purpose = Purpose.UNKNOWN
    item_ids: tuple[str, ...] = ()

    def purpose(self, calendar: Calendar) -> Purpose:
        """Returns the stated purpose, or else business if the trip is all on working days."""
        days = range(calendar.day(self.start_s), calendar.day(self.end_s - 1) + 1)
        is_work = all(map(calendar.is_working_day, days))
        return self.stated_purpose or (Purpose.BUSINESS if is_work else Purpose.LEISURE)


def end_of(start_s: float, end_s: float | None) -> float:
    """Dates with no end, or with the start as their end, last a day."""
    return end_s if end_s is not None and end_s > start_s else start_s + DAY_S


def active_bookings(buys_and_cancels: Sequence[Action]) -> list[Action]:
    """A cancellation undoes the item's last purchase; with a start, the one of that start."""
    bookings = []
    for action in buys_and_cancels:
        if action.kind is ActionKind.BUY:
            bookings.append(action)
            continue
        for booking in reversed(bookings):
            if booking.item_id == action.item_id and action.start_s in (None, booking.start_s):
                bookings.remove(booking)
                break
    return bookings


def trips_of(bookings: Sequence[Action], catalogue: Catalogue) -> list[TravelTrip]:
    """Returns trips by start. Adjacent bookings are one trip, unless their destinations differ."""
    dated = [(each.start_s, each) for each in bookings if each.start_s is not None]
    trips: list[TravelTrip] = []
    for start_s, booking in sorted(dated, key=lambda pair: pair[0]):
        item = catalogue.find(booking.item_id) or _NO_ITEM
        trip = TravelTrip(
            start_s,
            end_of(start_s, booking.end_s),
            booking.place or item.place,
            booking.destination or item.destination,
            booking.purpose,
            (booking.item_id,),
        )
        if trips and _are_one(trips[-1], trip):
            trip = _joined(trips.pop(), trip)
        trips.append(trip)
    return trips


def current_trip(trips: Sequence[TravelTrip], now_s: float) -> tuple[Phase, TravelTrip | None]:
    """Returns the trip under way, or else one that starts soon, or else one just ended."""
    if during := [trip for trip in trips if trip.start_s <= now_s <= trip.end_s]:
        return Phase.DURING, during[-1]
    if before := [trip for trip in trips if 0 < trip.start_s - now_s <= BEFORE_S]:
        return Phase.BEFORE, before[0]
    if after := [trip for trip in trips if 0 < now_s - trip.end_s <= AFTER_S]:
        return Phase.AFTER, after[-1]
    return Phase.NONE, None


def _are_one(first: TravelTrip, second: TravelTrip) -> bool:
    destinations = {first.destination, second.destination} - {""}
    return second.start_s <= first.end_s + DAY_S / 2 and len(destinations) < 2


def _joined(first: TravelTrip, second: TravelTrip) -> TravelTrip:
    return TravelTrip(
        first.start_s,
        max(first.end_s, second.end_s),
        first.place or second.place,
        first.destination or second.destination,
        first.stated_purpose or second.stated_purpose,
        first.item_ids + second.item_ids,
    )
