"""GPS fixes of a trip from a to e."""

import pytest
from msgspec.structs import replace

from shunlu.matching.items import Progress, Stop
from shunlu.matching.life_cycle import complete_stop
from shunlu.matching.progress import FixReport, report_progress
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Receipt, Removal
from tests.high_street import TOWN
from tests.matching.books import (
    EIGHT_S,
    HOUR_S,
    at_eight,
    booking,
    maintain,
    opened_book,
    order,
    overtaken,
    put,
    read_trip,
    trip,
)


def report(book, *fixes, id="t", now_s=EIGHT_S):
    """Each fix is a letter of the town and seconds after eight. Returns the rejections' reasons."""
    reports = [FixReport(id, TOWN.at(name), EIGHT_S + offset_s) for name, offset_s in fixes]
    return [error and error.reason for error in report_progress(book, reports, now_s)]


def last_fix(book, now_s=EIGHT_S):
    """Checks that the store and the in-memory view agree on the progress."""
    book.catch_up(now_s)
    progress = read_trip(book, "t", now_s).progress
    assert book.view.live_trip("t", now_s).trip.progress == progress
    return progress and (progress.place, progress.time_s - EIGHT_S)


def test_the_latest_fix_counts_in_every_process_and_the_version_stays(two_books):
    one, other = two_books
    put(one, trip("t", version=1))
    other.catch_up(EIGHT_S)
    assert report(one, ("c", 200), ("b", 100)) == [None, None]
    # The other process has not heard of that fix, so the store has to ignore the older one.
    report(other, ("b", 150))
    assert last_fix(one) == last_fix(other) == (TOWN.at("c"), 200)
    assert report(other, ("b", 199), ("c", 200)) == ["OLDER_FIX", None]
    assert read_trip(one, "t").version == 1


@pytest.mark.parametrize("two_books", ["valkey"], indirect=True)
def test_a_trip_whose_fix_always_loses_the_race_fails_alone(two_books, monkeypatch):
    one, other = two_books
    put(one, trip("hot"), trip("t"))
    other.catch_up(EIGHT_S)
    commit, offsets_s = one.store.commit, iter(range(200))

    def late(*arguments, **options):
        report(other, ("b", next(offsets_s)), id="hot")
        return commit(*arguments, **options)

    monkeypatch.setattr(one.store, "commit", late)
    reports = [FixReport(id, TOWN.at("c"), EIGHT_S + 200) for id in ("hot", "t")]
    hot, cold = report_progress(one, reports, EIGHT_S)
    assert (hot.reason, cold, last_fix(other)) == ("CONTENDED", None, (TOWN.at("c"), 200))


def test_a_fix_outlives_a_restart(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, trip("t"))
        report(book, ("b", 100))
        put(book, trip("t", seats=1))
        report(book, ("c", 200))
    with opened_book(tmp_path, EIGHT_S) as book:
        assert last_fix(book) == (TOWN.at("c"), 200)


@pytest.mark.parametrize("sent", [None, Progress(TOWN.at("b"), EIGHT_S + 100)])
def test_an_upsert_never_moves_the_car_back_in_time(book, sent):
    put(book, trip("t", version=1))
    report(book, ("c", 200))
    assert put(book, trip("t", version=2, progress=sent), now_s=EIGHT_S) == [Receipt(True, 2)]
    assert last_fix(book) == (TOWN.at("c"), 200)


def test_a_fix_during_a_booking_is_kept_and_so_is_the_booking(two_books):
    one, other = two_books
    put(other, trip("t"))
    put(one, order("o"))
    overtaken(one, lambda _: report(other, ("a", 5)))
    assert booking(one, "t", "o", now_s=EIGHT_S) == "t"
    assert last_fix(one) == last_fix(other) == (TOWN.at("a"), 5)


def test_a_pickup_that_is_reported_late_leaves_the_car_where_it_is(book):
    put(book, trip("t"))
    put(book, order("o"))
    booking(book, "t", "o")
    report(book, ("c", 260))
    complete_stop(book, "t", Stop("o", True), EIGHT_S + 160, None, EIGHT_S + 260)
    assert last_fix(book) == (TOWN.at("c"), 260)


@pytest.mark.parametrize("is_removed", [True, False])
def test_an_id_that_is_used_again_starts_without_the_old_fixes(book, is_removed):
    put(book, trip("t", version=1))
    report(book, ("e", 400))
    if is_removed:
        book.remove([Removal("trip", "t")], EIGHT_S + 400)
    put(book, trip("t", EIGHT_S + HOUR_S, version=2), now_s=EIGHT_S + 500)
    assert last_fix(book, EIGHT_S + 500) is None


def test_a_car_that_is_hours_late_stays_stored_while_it_reports(book):
    put(book, trip("t"))
    for offset_s in range(0, 6 * HOUR_S, 1800):
        maintain(book, EIGHT_S + offset_s)
        assert report(book, ("b", offset_s), now_s=EIGHT_S + offset_s) == [None]


def test_a_bad_fix_does_not_fail_its_batch_or_block_later_ones(book):
    put(book, trip("t"), trip("regular", recurrence=at_eight(1)))
    assert report(book, ("c", 24 * HOUR_S), ("b", 100)) == ["BAD_TIME", None]
    assert report(book, ("b", 100), id="unknown") == ["NOT_FOUND"]
    assert report(book, ("b", 100), id="regular") == ["BAD_VALUE"]
    assert last_fix(book) == (TOWN.at("b"), 100)


def test_a_search_finds_the_car_where_it_now_is(book):
    def pickup_s(rider):
        ranking = book.matcher.match_trips(rider, 9, EIGHT_S + 200, Stopwatch())
        return [time_s - EIGHT_S for time_s in ranking.rows["pickup_time_s"]]

    put(book, replace(trip("t"), max_detour_s=60))
    report(book, ("b", 100), ("c", 200), now_s=EIGHT_S + 200)
    # It is an edge from d, and b is behind it.
    assert pickup_s(order("", "d", "e")) == [pytest.approx(300, abs=0.5)]
    assert pickup_s(order("", "b", "d")) == []
