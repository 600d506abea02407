"""Stores GPS fixes. Each trip's latest is a record of its own, so it races with no other write."""

from collections.abc import Sequence
from typing import NamedTuple

from shunlu import _native
from shunlu.errors import InvalidInput, ShunluError
from shunlu.geo import Place
from shunlu.matching.book import Book
from shunlu.matching.checks import iso
from shunlu.matching.items import Trip
from shunlu.matching.records import fix_record, not_stored, to_record
from shunlu.matching.snapped import LATE_TRIP_KEPT_S, Snapped
from shunlu.matching.stored_trips import StoredTrip
from shunlu.matching.transaction import BookTransaction
from shunlu.matching.view import View
from shunlu.store.records import write_each

_CLOCK_SLACK_S = 300


class FixReport(NamedTuple):
    trip_id: str
    place: Place
    time_s: float


def report_progress(
    book: Book, reports: Sequence[FixReport | InvalidInput], now_s: float
) -> list[ShunluError | None]:
    """Stores the fixes, and returns for each the error that rejected it, or None."""
    view = book.view
    errors: list[ShunluError | None] = [None] * len(reports)
    found: dict[str, StoredTrip] = {}
    moved: dict[str, StoredTrip] = {}
    valid = []
    for i, report in enumerate(reports):
        if isinstance(report, InvalidInput):
            errors[i] = report
        else:
            valid.append((report.time_s, i, report))
    for _, i, report in sorted(valid):
        id = report.trip_id
        try:
            if not (before := moved.get(id) or view.live_trip(id, now_s)):
                raise not_stored(Trip.KIND, id)
            if after := _advanced(view, before, report, now_s):
                found.setdefault(id, before)
                moved[id] = after
        except ShunluError as error:
            errors[i] = error.with_traceback(None)
    if moved and (failed := _store(book, view, found, moved, now_s)):
        for _, i, report in valid:
            errors[i] = errors[i] or failed.get(report.trip_id)
    return errors


def check_not_ahead(
    time_s: float, snapped: Snapped[_native.Trip], now_s: float, field: str
) -> None:
    """Rejects a time in the future, which would make every true fix after it look old."""
    if time_s > now_s + _CLOCK_SLACK_S and time_s > snapped.days[0].expires_s:
        message = f"{iso(time_s)} is ahead of the server's clock, and past the end of the trip."
        raise InvalidInput("BAD_TIME", message, field)


def _advanced(view: View, stored: StoredTrip, report: FixReport, now_s: float) -> StoredTrip | None:
    """Returns the trip as the fix leaves it, or None for a fix that was already applied."""
    trip, snapped = stored.trip, stored.snapped
    if trip.recurrence:
        message = "is a regular trip. Its booked day is under way, as `<id>@<date>`."
        raise InvalidInput("BAD_VALUE", message, "trip_id")
    if not snapped:
        raise InvalidInput("OFF_ROAD", "is a trip that does not lie on this map.", "trip_id")
    if trip.progress and report.time_s <= trip.progress.time_s:
        if report.time_s == trip.progress.time_s:
            return None
        message = f"is before the trip's last fix, at {iso(trip.progress.time_s)}."
        raise InvalidInput("OLDER_FIX", message, "time")
    check_not_ahead(report.time_s, snapped, now_s, "time")
    trip, snapped = view.snapper.advance(trip, snapped, report.place, report.time_s, now_s)
    if snapped.expires_s < now_s:
        message = f"{iso(report.time_s)} is hours behind the server's clock."
        raise InvalidInput("BAD_TIME", message, "time")
    return StoredTrip(stored.record, snapped, stored.rider_ids, trip)


def _store(
    book: Book, view: View, found: dict[str, StoredTrip], moved: dict[str, StoredTrip], now_s: float
) -> dict[str, ShunluError]:
    """Writes the fixes, and returns the error of each trip whose fix was not stored."""
    records, moves, outlasting = [], {}, []
    for id, after in moved.items():
        assert after.moving
        assert after.snapped
        expires_s, stored_expires_s = after.snapped.expires_s, after.record.expires_s
        records.append(record := fix_record(after.moving, max(expires_s, stored_expires_s)))
        moves[record.payload] = found[id], after
        if expires_s > stored_expires_s + LATE_TRIP_KEPT_S / 2:
            outlasting.append(id)
    outcomes = zip(moved, write_each(book.store, records, now_s), strict=True)
    book.view.catch_up(now_s, moves=moves if book.view is view else None)
    if outlasting:
        book.transact_each(Trip.KIND, outlasting, str, _keep_longer, now_s)
    return {id: each for id, each in outcomes if isinstance(each, ShunluError)}


def _keep_longer(id: str, book: BookTransaction) -> None:
    """Extends a trip's expiry by writing it again at the same version, about once an hour."""
    stored, trip = book.get(Trip.KIND, id), book.trip(id)
    if stored and trip and trip.progress:
        snapped = book.snapper.trip(trip, book.now_s)
        expires_s = max(snapped.expires_s, stored.expires_s)
        book.put(to_record(trip, expires_s, book.now_s, wins_ties=stored.wins_ties), snapped)
