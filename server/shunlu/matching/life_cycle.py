"""Handles cancellations, pickups and drop-offs. Each is atomic and idempotent."""

from typing import NamedTuple

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput, attempt
from shunlu.events.event import Kind
from shunlu.geo import Place
from shunlu.limits import check_id
from shunlu.matching.book import Book
from shunlu.matching.booked_stops import stop_places
from shunlu.matching.booking import check_version, stored_record, stored_trip
from shunlu.matching.checks import MAX_SERVED_PLACES
from shunlu.matching.events import outcome_of
from shunlu.matching.items import MAX_VERSION, Ending, FormerRider, Order, Progress, Stop, Trip
from shunlu.matching.obstacles import Refused
from shunlu.matching.progress import check_not_ahead
from shunlu.matching.records import ENDINGS, ending_record
from shunlu.matching.snapped import Snapped
from shunlu.matching.transaction import BookTransaction

# A retry is recognised until so many more riders have left the trip.
_FORMER_RIDERS_KEPT = 32


class ChangedTrip(NamedTuple):
    """Holds the trip as a call left it. A retry gets the result of the first call."""

    trip: Trip
    is_reopened: bool


def cancel_booking(
    book: Book, trip_id: str, order_id: str, trip_version: int | None, now_s: float, *, reopen: bool
) -> ChangedTrip:
    """Takes a rider out of a trip. Like every call here, it raises Refused if it may not."""

    def decide(book: BookTransaction) -> ChangedTrip:
        trip = stored_trip(book, trip_id)
        if not (rider := trip.rider(order_id)):
            return ChangedTrip(trip, _former_rider(trip, order_id, Kind.CANCELLED).is_reopened)
        check_version(trip, trip_version)
        if rider.picked_up_s is not None:
            message = f"The rider of order {order_id} is on board. CompleteStop lets them out."
            raise Refused.because("RIDER_ON_BOARD", message, order_id)
        if not reopen:
            book.close_order(rider)
        is_reopened = reopen and book.reopen_order(rider, trip_id)
        former = FormerRider(order_id, is_reopened=is_reopened)
        trip = _next_version(_remembering(_without(trip, order_id), former))
        book.put_trip(trip, _snapped(trip, book))
        book.events += outcome_of(rider, Kind.CANCELLED, now_s)
        return ChangedTrip(trip, is_reopened)

    _check_ids(trip_id, order_id)
    return book.transact(decide, now_s, may_use_reserve=True)


def cancel_trip(book: Book, trip_id: str, trip_version: int | None, now_s: float) -> Ending:
    def decide(book: BookTransaction) -> Ending:
        stored, ended = stored_record(book, Trip.KIND, trip_id), book.get(ENDINGS.kind, trip_id)
        is_gone = ended and ended.version == stored.version and not stored.payload
        if ended and is_gone and (ending := ENDINGS.decode(ended)).is_cancelled:
            return ending
        trip = stored_trip(book, trip_id)
        check_version(trip, trip_version)
        version = _next_version(trip).version
        book.remove_trip(trip_id, version)
        reopened, unserved = list[str](), list[str]()
        for rider in trip.booked:
            if is_on_board := rider.picked_up_s is not None:
                book.close_order(rider)
            is_reopened = not is_on_board and book.reopen_order(rider, trip_id)
            (reopened if is_reopened else unserved).append(rider.id)
            book.events += outcome_of(rider, Kind.CANCELLED, now_s)
        ending = Ending(trip.watched, True, tuple(reopened), tuple(unserved))
        book.put(ending_record(trip_id, version, ending, now_s))
        return ending

    check_id(trip_id, "trip_id")
    return book.transact(decide, now_s, may_use_reserve=True)


def complete_stop(
    book: Book,
    trip_id: str,
    stop: Stop,
    time_s: float | None,
    trip_version: int | None,
    now_s: float,
) -> Trip:
    def decide(book: BookTransaction) -> Trip:
        trip = stored_trip(book, trip_id)
        if not (rider := trip.rider(stop.order_id)):
            _former_rider(trip, stop.order_id, Kind.COMPLETED)
            return trip
        if not any(map(stop.is_same, trip.stops)):
            return trip
        check_version(trip, trip_version)
        if not stop.is_pickup and rider.picked_up_s is None:
            message = f"The rider of order {rider.id} is not on board. Complete the pickup first."
            raise Refused.because("NOT_ON_BOARD", message, rider.id)
        done_s = time_s or max(now_s, trip.progress.time_s if trip.progress else 0)
        day = None
        if snapped := _snapped(trip, book):
            check_not_ahead(done_s, snapped, now_s, "time")
            # A closure may have moved the stop.
            ((day, _),) = book.snapper.cost_model.weighted(snapped.days, now_s)
        place = stop_places(trip, day)[list(map(stop.is_same, trip.stops)).index(True)]
        dwell_ends_s = max(trip.dwell_ends_s, done_s + book.snapper.dwell_s(rider))
        after = _next_version(_served(trip, stop, place, rider, done_s))
        after = replace(after, dwell_ends_s=dwell_ends_s)
        if snapped and after.progress and not after.progress.track:
            after = book.snapper.tracked(after, trip.progress, now_s)
        book.put_trip(after, _snapped(after, book))
        if not stop.is_pickup:
            book.close_order(rider)
            book.events += outcome_of(rider, Kind.COMPLETED, done_s)
        return after

    _check_ids(trip_id, stop.order_id)
    return book.transact(decide, now_s, may_use_reserve=True)


def _served(trip: Trip, stop: Stop, place: Place, rider: Order, time_s: float) -> Trip:
    """Returns the trip with the stop completed. The car is there, unless a later fix has come."""
    progress = trip.progress
    served = (*(progress.served if progress else ()), place)[-MAX_SERVED_PLACES:]
    if progress and progress.time_s > time_s:
        trip = replace(trip, progress=replace(progress, served=served))
    else:
        trip = replace(trip, progress=Progress(place, time_s, served))
    if not stop.is_pickup:
        return _remembering(_without(trip, rider.id), FormerRider(rider.id, is_served=True))
    on_board = replace(rider, picked_up_s=time_s)
    return replace(
        trip,
        stops=tuple(each for each in trip.stops if not each.is_same(stop)),
        booked=tuple(on_board if each is rider else each for each in trip.booked),
    )


def _without(trip: Trip, order_id: str) -> Trip:
    return replace(
        trip,
        stops=tuple(stop for stop in trip.stops if stop.order_id != order_id),
        booked=tuple(order for order in trip.booked if order.id != order_id),
    )


def _remembering(trip: Trip, former: FormerRider) -> Trip:
    others = (each for each in trip.former_riders if each.order_id != former.order_id)
    return replace(trip, former_riders=(*others, former)[-_FORMER_RIDERS_KEPT:])


def _former_rider(trip: Trip, order_id: str, outcome: Kind) -> FormerRider:
    """Finds the rider who already left with that outcome, which makes the call a retry."""
    for former in trip.former_riders:
        if former.order_id == order_id and former.is_served == (outcome is Kind.COMPLETED):
            return former
    raise Refused.because("NOT_BOOKED", f"The trip does not hold order {order_id}.", order_id)


def _next_version(trip: Trip) -> Trip:
    return replace(trip, version=min(trip.version + 1, MAX_VERSION))


def _snapped(trip: Trip, book: BookTransaction) -> Snapped[_native.Trip] | None:
    """Returns None for a trip that is off the current map, which a rider can still leave."""
    snapped = attempt(book.view.matcher.snapped, trip, book.now_s)
    return None if isinstance(snapped, InvalidInput) else snapped


def _check_ids(trip_id: str, order_id: str) -> None:
    check_id(trip_id, "trip_id")
    check_id(order_id, "order_id")
