"""The whole app in the high street, on the test's own clock."""

from contextlib import closing, contextmanager
from itertools import count

import duckdb

from shunlu.app import App, AppSettings
from shunlu.events.event import Event
from shunlu.matching.items import Person
from shunlu.stopwatch import Stopwatch
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, NOW_S, trip

_SERIAL = count()


@contextmanager
def opened_app(state, now_s=NOW_S, **settings):
    settings = AppSettings(**{"roads": TOWN.folder, "state": state} | settings)
    with closing(App(settings, now_s)) as app:
        yield app


def search(app, driver="driver", now_s=NOW_S, at_s=EIGHT_S):
    """Searches and logs as the server would, and returns the request's id and its ranking."""
    query = trip("", at_s, driver=Person(driver))
    ranking, _ = app.book.matcher.match_orders(query, 20, now_s, Stopwatch())
    request_id = f"request-{next(_SERIAL)}"
    app.recorder.responses.add(ranking.response(request_id))
    return request_id, ranking


def event(kind, request_id, item_id, time_s=NOW_S, **fields):
    return Event(kind, time_s, item_id, request_id=request_id, **fields)


def logged(folder, table, columns):
    rows = duckdb.connect().read_parquet(f"{folder}/{table}/**/*.parquet", union_by_name=True)
    return sorted(rows.select(columns).fetchall())
