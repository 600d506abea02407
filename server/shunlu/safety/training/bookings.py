"""Reads a user's table of bookings in time order, with point-in-time user histories."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.safety.conversation import Party
from shunlu.safety.labels import RISKS
from shunlu.safety.risk.booking import Booking, History
from shunlu.safety.training.conversations import Conversations
from shunlu.safety.training.tables import ACCEPTED_TIME, PICKUP_TIME, PLACES, TRIP_ID
from shunlu.tables import Column, Rows, Source
from shunlu.units import DAY_S

_BOOKED = ("booking_time", "booking_created", "booked_at", "created_at", "order_time")
_CANCELLED = ("cancelled", "canceled", "is_cancelled", "is_canceled")
OUTCOME_COLUMNS = [
    Column(risk, "boolean", False, _CANCELLED if risk == "cancellation" else ()) for risk in RISKS
]
BOOKING_COLUMNS = [
    replace(TRIP_ID, required=False),
    Column("driver_id", "text", False),
    Column("rider_id", "text", False, ("passenger_id", "customer_id", "user_id")),
    *PLACES,
    PICKUP_TIME,
    Column("booked_time", "time", False, _BOOKED),
    ACCEPTED_TIME,
    *(Column(f"{party}_{count}", "integer", False) for party in Party for count in History._fields),
]
# An outcome counts as known this long after the pickup, when a complaint is likely on file.
_KNOWN_AFTER_S = DAY_S

Histories = dict[Party, dict[str, History]]


@dataclass(frozen=True)
class BookingTable:
    rows: Rows
    kept: list[int]
    """Each booking came from this row of the file."""
    bookings: list[Booking]

    def texts(self, name: str) -> list[str]:
        return [self.rows.text(name, row) for row in self.kept]

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self.rows.table.numbers(name)[self.kept]

    def take(self, part: slice) -> "BookingTable":
        return BookingTable(self.rows, self.kept[part], self.bookings[part])

    @property
    def times_s(self) -> NDArray[np.float64]:
        """Each booking has the time of its booking or else its pickup, or NaN if there is none."""
        return np.array([_time_s(booking) or np.nan for booking in self.bookings])

    @property
    def has_times(self) -> bool:
        return _has_times(self.rows)


def read_bookings(
    source: Source, more: Sequence[Column], conversations: Conversations
) -> BookingTable:
    """A table with no times is taken to be in order already."""
    rows = Rows(source, [*BOOKING_COLUMNS, *more])

    def booking(row: int) -> Booking:
        booked_s, accepted_s = rows.number("booked_time", row), rows.number("accepted_time", row)
        if _has_times(rows) and not (booked_s or rows.number("pickup_time", row)):
            raise InvalidInput("MISSING_VALUE", "the row has no booked_time or pickup_time.")
        # What was said after the acceptance is not known when the risks are asked for.
        said = conversations.of(rows.text("trip_id", row), accepted_s or booked_s or -math.inf)
        return Booking(
            _history(rows, Party.DRIVER, row),
            _history(rows, Party.RIDER, row),
            rows.optional_place("pickup", row),
            rows.optional_place("dropoff", row),
            rows.number("pickup_time", row),
            booked_s,
            said,
        )

    found = rows.each(booking)
    rows.require_some()
    kept = sorted(found, key=lambda row: _time_s(found[row]))
    table = BookingTable(rows, kept, [found[row] for row in kept])
    conversations.check_shares_ids(table.texts("trip_id"))
    if conversations.are_given and not any(map(rows.table.has, ("accepted_time", "booked_time"))):
        message = (
            f"{source.path} needs accepted_time or booked_time, to leave out what was said later."
        )
        raise InvalidInput("MISSING_COLUMN", message)
    return table


def with_histories(
    table: BookingTable, happened: Mapping[str, NDArray[np.bool_]]
) -> tuple[BookingTable, Histories]:
    """Fills in missing histories by a point-in-time join, and returns each user's last one.

    A booking's history counts only the bookings whose outcomes were known when it was made.
    """
    bookings, latest = list(table.bookings), Histories()
    nothing = np.zeros(len(bookings), np.bool_)
    counts = np.column_stack([~nothing, *(happened.get(risk, nothing) for risk in RISKS)])
    booked_at_s = table.times_s
    known_s = np.fmax(booked_at_s, table.numbers("pickup_time")) + _KNOWN_AFTER_S
    if not table.has_times:
        booked_at_s = known_s = np.arange(len(bookings), dtype=np.float64)
    for party in Party:
        by_user, latest[party] = defaultdict(list), {}
        for at, user_id in enumerate(table.texts(f"{party}_id")):
            by_user[user_id].append(at)
        by_user.pop("", None)
        for user_id, indices in by_user.items():
            order = np.array(indices)[np.argsort(known_s[indices], kind="stable")]
            totals = [History(), *map(History._make, counts[order].cumsum(axis=0).tolist())]
            latest[party][user_id] = totals[-1]
            for at, finished in zip(
                indices, known_s[order].searchsorted(booked_at_s[indices]).tolist(), strict=True
            ):
                if given := getattr(bookings[at], party):
                    latest[party][user_id] = given
                else:
                    bookings[at] = msgspec.structs.replace(
                        bookings[at], **{party: totals[finished]}
                    )
    return replace(table, bookings=bookings), latest


def _history(rows: Rows, party: Party, row: int) -> History | None:
    counts = [rows.count(f"{party}_{name}", row) for name in History._fields]
    if counts[0] is None:
        return None
    if counts[0] >= 2**32:
        raise InvalidInput("BAD_VALUE", "is too large for a count.", f"{party}_trips")
    return History._make(count or 0 for count in counts).checked(f"{party}_")


def _has_times(rows: Rows) -> bool:
    return rows.table.has("booked_time") or rows.table.has("pickup_time")


def _time_s(booking: Booking) -> float:
    return booking.booked_s or booking.pickup_s or 0.0
