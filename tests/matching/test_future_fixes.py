"""A trip from a to e, whose phone's clock is ten minutes ahead for one fix."""

import pytest

from shunlu.geo import Place
from shunlu.matching.future_fixes import replace_future_fixes
from shunlu.matching.items import Progress, Stop
from shunlu.matching.life_cycle import complete_stop
from shunlu.matching.progress import FixReport, report_progress
from shunlu.store.records import Receipt
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, booking, opened_book, order, put, read_trip, trip
from tests.matching.test_progress import last_fix


def report(book, *fixes, now_s):
    """Each fix is a place and seconds after eight, like `now_s`. Returns the reasons."""
    reports = [FixReport("t", place, EIGHT_S + offset_s) for place, offset_s in fixes]
    errors = report_progress(book, reports, EIGHT_S + now_s)
    return [x and x.reason for x in replace_future_fixes(book, reports, errors, EIGHT_S + now_s)]


def test_fixes_on_time_replace_one_from_the_future_in_every_process(two_books):
    one, other = two_books
    put(one, trip("t", version=1))
    assert report(one, (TOWN.at("a"), 600), now_s=0) == [None]
    other.catch_up(EIGHT_S)
    fixes = (TOWN.at("b"), 100), (TOWN.at("a"), 10)
    assert report(other, *fixes, now_s=100) == [None, "OLDER_FIX"]
    assert last_fix(one) == last_fix(other) == (TOWN.at("b"), 100)
    assert report(one, (TOWN.at("c"), 200), now_s=200) == [None]
    assert last_fix(one) == last_fix(other) == (TOWN.at("c"), 200)
    assert read_trip(one, "t").version == 1


def test_the_replaced_fix_does_not_return_after_a_restart(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, trip("t"))
        report(book, (TOWN.at("a"), 600), now_s=0)
        report(book, (TOWN.at("b"), 100), now_s=100)
    with opened_book(tmp_path, EIGHT_S) as book:
        assert last_fix(book) == (TOWN.at("b"), 100)


@pytest.mark.parametrize(
    ("place", "offset_s", "reason"),
    [
        (TOWN.at("b"), 590, "OLDER_FIX"),  # By the same wrong clock.
        (TOWN.at("b"), -400, "OLDER_FIX"),
        (Place(-33.9, 18.4), 0, "OFF_ROAD"),
    ],
)
def test_a_fix_that_is_no_better_replaces_nothing(book, place, offset_s, reason):
    put(book, trip("t"))
    report(book, (TOWN.at("a"), 600), now_s=0)
    assert report(book, (place, offset_s), now_s=0) == [reason]
    assert last_fix(book) == (TOWN.at("a"), 600)


def test_an_upsert_on_time_replaces_it_too(book):
    put(book, trip("t", version=1))
    report(book, (TOWN.at("a"), 600), now_s=0)
    moved = trip("t", version=2, progress=Progress(TOWN.at("b"), EIGHT_S + 100))
    for _ in ("first try", "retry"):
        assert put(book, moved, now_s=EIGHT_S + 100) == [Receipt(True, 2)]
    assert last_fix(book) == (TOWN.at("b"), 100)


def test_a_pickup_dated_in_the_future_does_not_hold_the_car(book):
    put(book, trip("t"))
    put(book, order("o"))
    booking(book, "t", "o")
    complete_stop(book, "t", Stop("o", True), EIGHT_S + 700, None, EIGHT_S + 100)
    assert report(book, (TOWN.at("c"), 260), now_s=260) == [None]
    plan = book.matcher.plan_trip(read_trip(book, "t"), EIGHT_S + 260)
    # It leaves now, or at most the pickup's dwell of 60 s later, with its rider on board.
    assert 260 <= plan.departure_s - EIGHT_S <= 320
    assert (len(plan.trip.stops), len(plan.trip.progress.served)) == (1, 1)
