"""Reads stored orders and trips back from the store."""

from collections.abc import Mapping, Sequence

from shunlu.matching.book import Book
from shunlu.matching.days import without_dates
from shunlu.matching.items import Order, Trip
from shunlu.matching.records import ENDINGS, FIXES, ORDERS, TRIPS, fix_id, not_stored, with_fix
from shunlu.matching.transaction import booked_error
from shunlu.store.change_feed import retries
from shunlu.store.records import Record


def live(stored: dict[str, Record], ids: Sequence[str], now_s: float) -> dict[str, Record]:
    """Returns the records that are neither removed nor expired, in the order of the ids."""
    return {id: stored[id] for id in ids if id in stored and stored[id].is_live(now_s)}


def orders_and_holders(
    book: Book, ids: Sequence[str], now_s: float
) -> tuple[dict[str, Record], dict[str, str]]:
    """Returns, by order id, the open orders and the trip that holds each booked one."""
    view, holders = book.view, dict[str, tuple[str, ...]]()
    stored, unsure = book.store.read(Order.KIND, ids, now_s), list(ids)
    for _ in retries():
        view.catch_up(now_s)
        holders |= {id: view.holders_of(id, now_s) for id in unsure}
        # An order's holder changes only with its record.
        again = book.store.read(Order.KIND, unsure, now_s)
        if not (unsure := [id for id in unsure if again.get(id) != stored.get(id)]):
            break
        stored |= again
    return live(stored, ids, now_s), {
        id: trip_ids[0] for id, trip_ids in holders.items() if trip_ids
    }


def open_order(book: Book, id: str, now_s: float) -> Order:
    """Returns an open order, without the days that have become orders of their own."""
    if holders := book.view.holders_of(id, now_s):
        raise booked_error(id, holders[0], "order_id")
    record = book.store.read(Order.KIND, [id], now_s).get(id)
    if not (record and record.is_live(now_s)):
        raise not_stored(Order.KIND, id)
    return without_dates(ORDERS.decode(record), book.view.taken_days.of(id))


def watched_when_removed(book: Book, versions: Mapping[str, int], now_s: float) -> list[str]:
    """Returns the ids of the watched trips that were removed at these versions."""
    endings = live(book.store.read(ENDINGS.kind, list(versions), now_s), list(versions), now_s)
    return [
        id
        for id, x in endings.items()
        if x.version == versions[id] and ENDINGS.decode(x).was_watched
    ]


def trips_with_fixes(book: Book, records: Sequence[Record], now_s: float) -> list[Trip]:
    trips = [TRIPS.decode(record) for record in records]
    stored = book.store.read(FIXES.kind, [fix_id(trip) for trip in trips], now_s)
    fixes = {id: FIXES.decode(record) for id, record in stored.items() if record.is_live(now_s)}
    return [with_fix(trip, fixes.get(fix_id(trip))) for trip in trips]
