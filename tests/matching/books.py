"""A stored book in the high street, at a time that the test chooses."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, time

from msgspec.structs import replace

from shunlu.app import App, AppSettings
from shunlu.matching import lookups
from shunlu.matching.booking import BookingRequest, book_order
from shunlu.matching.items import Order, Recurrence, Scene, Stop, Trip, Window
from shunlu.matching.records import ORDERS
from shunlu.stopwatch import Stopwatch
from tests.high_street import TOWN

HOUR_S, DAY_S = 3600, 86_400
# A Monday.
NOW_S = datetime(2027, 1, 4, 7, tzinfo=UTC).timestamp()
EIGHT_S = NOW_S + HOUR_S


@contextmanager
def opened_book(state, now_s=NOW_S, roads=TOWN.folder, **matching):
    settings = AppSettings(roads=roads, no_map=roads is None, state=state, matching=matching)
    with closing(App(settings, now_s)) as app:
        yield app.book


def maintain(book, now_s):
    book.maintain(now_s)
    book.platform.purge([book], now_s)


def order(id, start="b", end="d", at_s=EIGHT_S, **fields):
    window = None if "recurrence" in fields else Window(at_s)
    return Order(id, TOWN.at(start), TOWN.at(end), window, **fields)


def trip(id, at_s=EIGHT_S, **fields):
    timing = {"scene": Scene.REGULAR} if "recurrence" in fields else {"window": Window(at_s)}
    return Trip(id, TOWN.at("a"), TOWN.at("e"), **timing, **fields)


def at_eight(*weekdays, **fields):
    return Recurrence(weekdays, time(8), "UTC", **fields)


def put(book, *items, now_s=NOW_S):
    return book.upsert(items[0].KIND, items, now_s)


def matched(book, at_s=EIGHT_S, now_s=NOW_S):
    ranking, _ = book.matcher.match_orders(trip("", at_s), 1000, now_s, Stopwatch())
    return sorted(ranking.ids)


def booking(book, *request, now_s=NOW_S, **fields):
    """Returns the booked trip's id, or the reasons for the refusal."""
    found = book_order(book, BookingRequest(*request, **fields), now_s)
    return [each.reason for each in found] if isinstance(found, list) else found.trip.id


def read_trip(book, id, now_s=NOW_S):
    records = lookups.live(book.store.read("trip", [id], now_s), [id], now_s)
    return next(iter(lookups.trips_with_fixes(book, list(records.values()), now_s)), None)


def read_order(book, id, now_s=NOW_S):
    """Returns the open order, the id of the trip that holds it, or None."""
    records, holders = lookups.orders_and_holders(book, [id], now_s)
    assert not (records and holders)
    return ORDERS.decode(records[id]) if records else holders.get(id)


def with_riders(trip, *orders, **fields):
    """Books the orders into the trip, with every pickup before any drop-off."""
    stops = tuple(Stop(each.id, is_pickup) for is_pickup in (True, False) for each in orders)
    return replace(trip, booked=orders, stops=stops, **fields)


def overtaken(book, rival):
    """Makes `rival(book)` run just before the next commit."""
    commit = book.store.commit

    def late(*arguments, **options):
        del book.store.commit
        rival(book)
        return commit(*arguments, **options)

    book.store.commit = late
