"""A stored book in the high street, at a time that the test chooses."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, time

from shunlu.app import App, AppSettings
from shunlu.matching.items import Order, Recurrence, Scene, Trip, Window
from shunlu.matching.stopwatch import Stopwatch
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


def overtaken(book, rival):
    """The next commit finds that `rival(book)` has come just before it."""
    commit = book.store.commit

    def late(*arguments, **options):
        del book.store.commit
        rival(book)
        return commit(*arguments, **options)

    book.store.commit = late
