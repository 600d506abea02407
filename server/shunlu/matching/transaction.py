"""Makes atomic changes to the book, which keep each order either open or in exactly one trip.

Whatever gives an order to a trip, or takes it out, also writes the order's own record. So that
record is the lock: while it is unchanged, so is the answer to who holds the order.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput, attempt
from shunlu.events.event import Event
from shunlu.matching.items import MAX_VERSION, Order, Trip
from shunlu.matching.records import FIXES, TRIPS, fix_id, to_record, with_fix
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.matching.snapped import Snapped
from shunlu.matching.snapping import Snapper
from shunlu.matching.view import View
from shunlu.store.records import REMOVAL_MEMORY_S, Record
from shunlu.store.transactions import Transaction


@dataclass(slots=True)
class CallContext:
    """Holds what the transactions of one call share."""

    view: View
    now_s: float
    snapped_by_payload: dict[bytes | None, Snapped[Any]] = field(default_factory=dict)
    takers: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """This call may have given these orders to these trips, which the view does not yet know."""


class BookTransaction:
    __slots__ = ("_context", "_transaction", "events", "now_s", "view")

    def __init__(self, transaction: Transaction, context: CallContext) -> None:
        self._transaction = transaction
        self._context = context
        self.view = context.view
        self.now_s = context.now_s
        self.events: list[Event] = []
        """These events are written to the journal in the same atomic step."""

    @property
    def snapper(self) -> Snapper:
        return self.view.snapper

    def get(self, kind: str, id: str) -> Record | None:
        record = self._transaction.get(kind, id)
        if kind == Order.KIND:
            self.view.catch_up_to(record, self.now_s)
        return record

    def put(self, record: Record, snapped: Snapped[Any] | None = None) -> None:
        """Writes a record whose key has been read.

        The time that a key is remembered never shrinks.
        """
        stored = self._transaction.get(record.kind, record.id)
        if stored and stored.remembered_until_s > record.remembered_until_s:
            record = replace(record, remembered_until_s=stored.remembered_until_s)
        self._transaction.put(record)
        if snapped:
            self._context.snapped_by_payload[record.payload] = snapped

    def remove(self, kind: str, id: str, version: int) -> None:
        self.put(Record(kind, id, version, None, 0, self.now_s + REMOVAL_MEMORY_S, True))

    def trip(self, id: str) -> Trip | None:
        """Returns the stored trip with its latest fix."""
        record = self.get(Trip.KIND, id)
        if not (record and record.is_live(self.now_s)):
            return None
        trip = TRIPS.decode(record)
        # A newer fix need not undo this transaction, since it is kept in a record of its own.
        fix = self._transaction.peek(FIXES.kind, fix_id(trip))
        return with_fix(trip, FIXES.decode(fix)) if fix and fix.is_live(self.now_s) else trip

    def holders(self, order_id: str) -> list[Trip]:
        self.get(Order.KIND, order_id)
        candidates = self.view.holders.get(order_id, ())
        if takers := self._context.takers.get(order_id):
            candidates = tuple(sorted({*candidates, *takers}))
        return [trip for id in candidates if (trip := self.trip(id)) and trip.rider(order_id)]

    def put_trip(
        self, trip: Trip, snapped: Snapped[_native.Trip] | None, *, by_booking: bool = False
    ) -> None:
        """Takes the orders that it newly lists, and frees the ids of those that it no longer does.

        `snapped` is None for a trip that has fallen off the map.
        """
        stored, before = self.get(Trip.KIND, trip.id), self.trip(trip.id)
        for order in trip.booked:
            if not (before and before.rider(order.id)):
                self._take(order, trip.id)
        expires_s = snapped.expires_s if snapped else 0
        if stored and before and (before.booked or not snapped):
            # A late driver's trip outlasts the last cancellation, so that a retry finds it.
            expires_s = max(expires_s, stored.expires_s)
        self.put(to_record(trip, expires_s, self.now_s, wins_ties=by_booking), snapped)
        for order in before.booked if before else ():
            if not trip.rider(order.id):
                self._release(order)

    def remove_trip(self, id: str, version: int) -> None:
        before = self.trip(id)
        self.remove(Trip.KIND, id, version)
        if before and before.progress:
            self._transaction.put(Record(FIXES.kind, fix_id(before), 0, None, 0, 0))
        for order in before.booked if before else ():
            self._release(order)

    def close_order(self, order: Order) -> None:
        """Closes an order, so that only an upsert of a higher version opens it again."""
        until_s = self._remembered_until_s(order)
        self.put(Record(Order.KIND, order.id, self._version_of(order), None, 0, until_s, True))

    def reopen_order(self, order: Order, trip_id: str) -> bool:
        """Reopens the order of a rider who leaves.

        Returns False if it is too late, or booked elsewhere.
        """
        stored = self.get(Order.KIND, order.id)
        if any(holder.id != trip_id for holder in self.holders(order.id)):
            return False
        if stored and stored.is_live(self.now_s):
            return True
        version = self._version_of(order)
        reopened = replace(
            order,
            version=version and min(version + 1, MAX_VERSION),
            promised_pickup_s=None,
            listed_by=None,
            booked_s=None,
        )
        snapped = attempt(self.snapper.order, reopened, self.now_s)
        if isinstance(snapped, InvalidInput) or snapped.closes_s < self.now_s:
            self.close_order(order)
            return False
        self.put(to_record(reopened, snapped.expires_s, self.now_s), snapped)
        return True

    def _take(self, order: Order, trip_id: str) -> None:
        if holders := self.holders(order.id):
            raise booked_error(order.id, holders[0].id, "booked")
        self._context.takers[order.id].add(trip_id)
        stored = self.get(Order.KIND, order.id)
        if stored and stored.is_live(self.now_s):
            self.close_order(order)
        else:
            self._release(order)

    def _release(self, order: Order) -> None:
        """Writes the order's record again as it is, which tells other transactions of a change."""
        stored = self.get(Order.KIND, order.id)
        record = stored or Record(Order.KIND, order.id, order.version, None, 0, 0)
        self.put(replace(record, remembered_until_s=self._remembered_until_s(order)))

    def _remembered_until_s(self, order: Order) -> float:
        assert order.window
        end_s = order.window.latest_s or order.window.earliest_s + ORDER_WINDOW_S
        return max(end_s, self.now_s + REMOVAL_MEMORY_S)

    def _version_of(self, order: Order) -> int:
        stored = self.get(Order.KIND, order.id)
        return max(order.version, stored.version if stored else 0)


def booked_error(order_id: str, trip_id: str, field: str) -> InvalidInput:
    message = f"order {order_id!r} is booked in trip {trip_id!r}. CancelBooking takes it out."
    return InvalidInput("ORDER_BOOKED", message, field)
