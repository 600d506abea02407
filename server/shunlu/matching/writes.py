"""Applies upserts and removals: decides which version wins, and keeps the server's own fields."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shunlu import _native
from shunlu.matching.booked_stops import with_stored_places, without_dropped_places
from shunlu.matching.checks import is_same_fix, is_same_place
from shunlu.matching.days import day_ids, split_day_id, without_dates
from shunlu.matching.events import posted
from shunlu.matching.items import Ending, Order, Progress, Trip
from shunlu.matching.records import ORDERS, ending_record, to_record
from shunlu.matching.snapped import Snapped
from shunlu.matching.transaction import BookTransaction, booked_error
from shunlu.store.records import Receipt, Record, Removal

# A fix this far ahead of the server's clock gives way to one that is on time.
_FUTURE_FIX_S = 300
# A fix that is on time may have been this long on its way, or be this far ahead.
_ON_TIME_BEHIND_S, _ON_TIME_AHEAD_S = 300, 30


class Upsert(Struct, frozen=True):
    item: Any
    snapped: Snapped[Any]


def upsert_order(upsert: Upsert, book: BookTransaction) -> Receipt:
    order, snapped = upsert.item, upsert.snapped
    stored, holders = book.get(Order.KIND, order.id), book.holders(order.id)
    if stored and order.version <= stored.version:
        if holders or order.version < stored.version:
            return Receipt(False, stored.version)
        if not _yields_ties(stored):
            is_same = stored.is_live(book.now_s) and ORDERS.decode(stored) == order
            return Receipt(is_same, stored.version)
    if holders:
        raise booked_error(order.id, holders[0].id, "order_id")
    book.put(to_record(order, snapped.expires_s, book.now_s), snapped)
    book.events.append(posted(order, snapped, book.now_s))
    return Receipt(True, order.version)


def upsert_trip(upsert: Upsert, book: BookTransaction) -> Receipt:
    sent, snapped = upsert.item, upsert.snapped
    stored, before = book.get(Trip.KIND, sent.id), book.trip(sent.id)
    trip = _without_booked_days(_continued(sent, before, book.now_s), book)
    if stored and sent.version <= stored.version:
        if sent.version < stored.version:
            return Receipt(False, stored.version)
        if not _yields_ties(stored):
            is_same = before is not None and without_dropped_places(trip, before) == before
            return Receipt(is_same, stored.version)
    if trip.progress and not trip.progress.track:
        is_same_journey = before and before.journey == trip.journey
        previous = before.progress if before and is_same_journey else None
        trip = book.snapper.tracked(trip, previous, book.now_s)
    is_replanned = (trip.booked, trip.stops) != (sent.booked, sent.stops)
    if is_replanned or (trip.progress, trip.recurrence) != (sent.progress, sent.recurrence):
        snapped = book.snapper.trip(trip, book.now_s)
    _check_may_store(trip, snapped, before, book.now_s)
    book.put_trip(trip, snapped)
    book.events.append(posted(trip, snapped, book.now_s))
    return Receipt(True, trip.version)


def remove_order(removal: Removal, book: BookTransaction) -> Receipt:
    stored = book.get(Order.KIND, removal.id)
    version = _version_of(removal, stored)
    if stored and _is_stale(removal, stored, book.now_s):
        return Receipt(False, stored.version)
    if holders := book.holders(removal.id):
        raise booked_error(removal.id, holders[0].id, "id")
    book.remove(Order.KIND, removal.id, version)
    return Receipt(True, version)


def remove_trip(removal: Removal, book: BookTransaction) -> Receipt:
    stored, trip = book.get(Trip.KIND, removal.id), book.trip(removal.id)
    version = _version_of(removal, stored)
    if stored and _is_stale(removal, stored, book.now_s):
        return Receipt(False, stored.version)
    book.remove_trip(removal.id, version)
    if trip and trip.watched:
        book.put(ending_record(trip.id, version, Ending(was_watched=True), book.now_s))
    return Receipt(True, version)


def corrects_future_fix(time_s: float, trip: Trip, now_s: float) -> bool:
    """Says whether that time agrees with the server's clock, while the trip's fix is far ahead."""
    is_on_time = -_ON_TIME_BEHIND_S <= time_s - now_s <= _ON_TIME_AHEAD_S
    return is_on_time and trip.progress is not None and trip.progress.time_s > now_s + _FUTURE_FIX_S


def with_corrected_fix(trip: Trip, progress: Progress) -> Trip:
    """Moves the trip back to an earlier fix. Fixes are stored by journey, so that changes too."""
    assert trip.progress
    # A stop that was completed by the wrong clock keeps what was left of its dwell.
    left_s = trip.dwell_ends_s - trip.progress.time_s
    dwell_ends_s = (
        progress.time_s + left_s if left_s > 0 else min(trip.dwell_ends_s, progress.time_s)
    )
    return replace(trip, progress=progress, dwell_ends_s=dwell_ends_s, journey=trip.journey + 1)


def _yields_ties(stored: Record) -> bool:
    """Says whether an upsert of the same version may replace the record.

    Version 0 means "not versioned". An id that was only ever booked has had no upsert yet.
    """
    return not stored.wins_ties and (stored.version == 0 or stored.payload is None)


def _is_stale(removal: Removal, stored: Record, now_s: float) -> bool:
    if removal.version is None:
        return False
    # Whoever names the version that a booking took has not heard of that booking.
    if stored.wins_ties and stored.is_live(now_s):
        return removal.version <= stored.version
    return removal.version < stored.version


def _version_of(removal: Removal, stored: Record | None) -> int:
    if removal.version is not None:
        return removal.version
    # It may have overtaken the first upsert.
    return stored.version if stored else 1


def _check_may_store(
    trip: Trip, snapped: Snapped[_native.Trip], before: Trip | None, now_s: float
) -> None:
    """Rejects an expired trip, unless it had riders: a backend must be able to change who rides."""
    if before and before.booked:
        return
    if trip.booked:
        snapped.still_stored(now_s)
    else:
        snapped.still_open(now_s)


def _continued(sent: Trip, before: Trip | None, now_s: float) -> Trip:
    """Returns the trip that was sent, with what the server knows of it and the backend may not."""
    if before is None:
        return replace(sent, journey=round(now_s * 1e6))
    booked_s = now_s if before.progress else None
    booked = tuple(_still_booked(order, before.rider(order.id), booked_s) for order in sent.booked)
    stops = with_stored_places(sent, before)
    trip = replace(sent, stops=stops, booked=booked, former_riders=before.former_riders)
    if _is_next_journey(sent, before):
        return replace(trip, journey=max(round(now_s * 1e6), before.journey + 1))
    progress = _later(sent.progress, before.progress)
    trip = replace(
        trip, journey=before.journey, progress=progress, dwell_ends_s=before.dwell_ends_s
    )
    if sent.progress and corrects_future_fix(sent.progress.time_s, before, now_s):
        assert progress
        return with_corrected_fix(trip, replace(sent.progress, served=progress.served))
    return trip


def _without_booked_days(trip: Trip, book: BookTransaction) -> Trip:
    """Leaves out the days of a regular trip that are stored as trips of their own."""
    ids = day_ids(trip, book.view.settings.days_ahead, book.now_s)
    days = (split_day_id(id)[1] for id in ids if book.view.live_trip(id, book.now_s))
    return without_dates(trip, [day for day in days if day])


def _still_booked(sent: Order, before: Order | None, booked_s: float | None) -> Order:
    if before is None:
        return replace(sent, booked_s=booked_s)
    promised_s = sent.promised_pickup_s or before.promised_pickup_s
    return replace(
        sent, promised_pickup_s=promised_s, listed_by=before.listed_by, booked_s=before.booked_s
    )


def _is_next_journey(sent: Trip, before: Trip) -> bool:
    """Says whether the id is reused for a new journey, and not merely sent without its fixes."""
    if sent.progress:
        return False
    if sent.recurrence:
        return not before.recurrence
    assert sent.window
    return before.progress is not None and (
        not is_same_place(sent.origin, before.origin)
        or (sent.window != before.window and sent.window.earliest_s > before.progress.time_s)
    )


def _later(sent: Progress | None, before: Progress | None) -> Progress | None:
    if not (sent and before):
        return sent or before
    if sent.time_s >= before.time_s and not is_same_fix(sent, before):
        return sent
    return replace(before, served=max(before.served, sent.served, key=len))
