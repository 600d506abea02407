"""rides_format_1.sql holds a ride under way and a cancelled trip, as later releases find them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from shunlu.geo import Place
from shunlu.matching.items import (
    Ending,
    FormerRider,
    ListedBy,
    Order,
    Progress,
    Stop,
    Track,
    Trip,
    Window,
)
from shunlu.matching.life_cycle import cancel_booking, cancel_trip
from shunlu.matching.lookups import watched_when_removed
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, opened_book, read_order, read_trip

WRITTEN_S = EIGHT_S + 100
A, B, D, E = map(TOWN.at, "abde")
RIDER = Order(
    "waits",
    B,
    D,
    Window(EIGHT_S),
    version=1,
    promised_pickup_s=EIGHT_S + 110,
    listed_by=ListedBy("request", "waits"),
    booked_s=EIGHT_S + 10,
)
REOPENED = Order("reopened", B, D, Window(EIGHT_S), version=2)
# The trip's own record has an earlier progress. This one is in the record of its latest fix.
LATEST = Progress(
    Place(B.lat, B.lng, 80),
    WRITTEN_S,
    (A,),
    Track(B.lat, B.lng, 90, EIGHT_S + 99, EIGHT_S + 95, 12, is_held=True, is_off_road=False),
)
TRIP = Trip(
    "under-way",
    A,
    E,
    Window(EIGHT_S),
    stops=(Stop("waits", is_pickup=True), Stop("waits", is_pickup=False)),
    booked=(RIDER,),
    progress=LATEST,
    version=7,
    arrive_by_s=EIGHT_S + 1800,
    watched=True,
    journey=1_799_046_000_000_000,
    former_riders=(
        FormerRider("served", is_served=True),
        FormerRider("reopened", is_reopened=True),
    ),
    dwell_ends_s=EIGHT_S + 60,
)
ENDED = Ending(True, True, reopened_ids=("reopened",), unserved_ids=("on-board",))


@pytest.fixture
def book(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript(Path(__file__).with_name("rides_format_1.sql").read_text(encoding="utf-8"))
    with opened_book(tmp_path, WRITTEN_S) as book:
        yield book


def test_a_trip_under_way_opens_whole_with_its_latest_fix(book):
    assert read_trip(book, "under-way", WRITTEN_S) == TRIP
    assert book.view.live_trip("under-way", WRITTEN_S).trip == TRIP
    assert read_order(book, "waits", WRITTEN_S) == "under-way"
    assert read_order(book, "reopened", WRITTEN_S) == REOPENED
    # The car has stood at the pickup since 95 s after eight.
    assert book.matcher.plan_stored(TRIP, WRITTEN_S).stop_times_s[0] == EIGHT_S + 95


def test_retries_of_its_cancellations_are_recognised(book):
    assert cancel_booking(book, "under-way", "reopened", 5, WRITTEN_S, reopen=True) == (TRIP, True)
    assert cancel_trip(book, "cancelled", 3, WRITTEN_S) == ENDED
    assert watched_when_removed(book, {"cancelled": 4}, WRITTEN_S) == ["cancelled"]
