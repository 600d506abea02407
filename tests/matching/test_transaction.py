"""An order is open, or in one stored trip: never both, and never two."""

import pytest

from shunlu.matching.items import Stop
from shunlu.matching.life_cycle import cancel_booking, cancel_trip, complete_stop
from shunlu.matching.records import to_record
from shunlu.matching.view import Conflict
from shunlu.store.records import Receipt, Removal
from tests.matching.books import (
    DAY_S,
    EIGHT_S,
    NOW_S,
    at_eight,
    booking,
    maintain,
    matched,
    opened_book,
    order,
    overtaken,
    put,
    read_order,
    read_trip,
    trip,
    with_riders,
)


def rider_ids(book, trip_id):
    return [rider.id for rider in read_trip(book, trip_id).booked]


def test_a_booked_order_cannot_be_edited_removed_or_listed_by_another_trip(two_books):
    one, other = two_books
    put(one, trip("t"))
    put(one, order("o", version=1))
    booking(one, "t", "o")

    errors = [
        *put(other, order("o", version=2)),
        *other.remove([Removal("order", "o", 2)], NOW_S),
        *put(other, with_riders(trip("rival"), order("o"))),
    ]
    assert [error.reason for error in errors] == ["ORDER_BOOKED"] * 3
    assert all("trip 't'" in str(error) and "CancelBooking" in str(error) for error in errors)
    assert put(other, order("o", version=1)) == [Receipt(False, 1)]
    assert (read_order(other, "o"), read_trip(other, "rival")) == ("t", None)


def test_an_upsert_takes_the_open_order_that_it_lists(two_books):
    one, other = two_books
    put(one, order("o"))
    put(other, with_riders(trip("t"), order("o")))
    assert (read_order(one, "o"), matched(one), matched(other)) == ("t", [], [])


def test_an_order_that_was_only_ever_in_a_trip_is_held_too(two_books):
    one, other = two_books
    put(one, with_riders(trip("t"), order("o", version=1)))
    assert put(other, order("o", version=2))[0].reason == "ORDER_BOOKED"


def test_of_two_trips_in_one_batch_the_first_gets_the_order(book):
    first, second = put(book, *(with_riders(trip(id), order("o")) for id in ("a", "b")))
    assert (first, second.reason) == (Receipt(True, 0), "ORDER_BOOKED")


def test_one_batch_moves_a_rider_from_trip_to_trip(book):
    put(book, with_riders(trip("a"), order("o")))
    assert put(book, trip("a"), with_riders(trip("b"), order("o"))) == [Receipt(True, 0)] * 2
    assert read_order(book, "o") == "b"


@pytest.mark.parametrize(
    "free",
    [
        lambda book: book.remove([Removal("trip", "t")], NOW_S),
        lambda book: put(book, trip("t", version=2)),
    ],
)
def test_a_rider_who_leaves_with_the_trip_is_free_but_not_open(two_books, free):
    one, other = two_books
    put(one, trip("t"))
    put(one, order("o", version=1))
    booking(one, "t", "o")
    free(one)
    assert read_order(other, "o") is None
    assert put(other, order("o", version=1), order("o", version=2)) == [
        Receipt(False, 1),
        Receipt(True, 2),
    ]
    assert matched(other) == ["o"]


def test_a_trip_that_expires_frees_its_riders_ids(book):
    put(book, with_riders(trip("t"), order("o")))
    tomorrow = order("o", at_s=EIGHT_S + DAY_S, version=1)
    assert put(book, tomorrow, now_s=NOW_S + DAY_S) == [Receipt(True, 1)]


@pytest.mark.parametrize("reopen", [True, False])
def test_a_day_that_has_left_its_regular_order_is_not_listed_under_it_again(two_books, reopen):
    one, other = two_books
    put(one, order("o", recurrence=at_eight(1, 2)))
    put(one, with_riders(trip("t"), order(monday := "o@2027-01-04")))
    assert matched(one) == []
    cancel_booking(one, "t", monday, None, NOW_S, reopen=reopen)
    other.catch_up(NOW_S)
    assert matched(one) == matched(other) == ([monday] if reopen else [])
    assert matched(other, EIGHT_S + DAY_S) == ["o"]


def test_a_regular_order_gets_a_removed_day_back_when_the_removal_is_forgotten(book):
    friday_s, later_s = EIGHT_S + 4 * DAY_S, NOW_S + DAY_S + 1
    put(book, order("o", recurrence=at_eight(5)))
    book.remove([Removal("order", "o@2027-01-08")], NOW_S)
    assert matched(book, friday_s) == []
    maintain(book, later_s)
    assert (matched(book, friday_s, later_s), book.view.taken_days.of("o")) == (["o"], ())


@pytest.mark.parametrize(
    "rival",
    [
        lambda book: booking(book, "rival", "o"),
        lambda book: put(book, with_riders(trip("rival"), order("o"))),
    ],
)
@pytest.mark.parametrize(
    "loser",
    [
        lambda book: put(book, order("o", version=2))[0].reason,
        lambda book: book.remove([Removal("order", "o")], NOW_S)[0].reason,
        lambda book: put(book, with_riders(trip("t"), order("o")))[0].reason,
    ],
)
def test_a_booking_by_another_process_just_before_the_commit_wins(two_books, rival, loser):
    one, other = two_books
    put(one, order("o", version=1))
    put(one, trip("rival"))
    overtaken(one, lambda _: rival(other))
    assert loser(one) == "ORDER_BOOKED"
    assert (read_order(one, "o"), matched(one), read_trip(one, "t")) == ("rival", [], None)


@pytest.fixture
def conflicted(tmp_path):
    """Stores orders in two states, as an early release could."""
    trips = [
        with_riders(trip("a"), order("twice"), order("also-open")),
        with_riders(trip("b"), order("twice")),
    ]
    with opened_book(tmp_path) as book:
        items = *trips, order("also-open"), order("free")
        book.store.write([to_record(each, EIGHT_S + 3600, NOW_S) for each in items], NOW_S)
    with opened_book(tmp_path) as book:
        yield book


def test_a_store_that_breaks_the_rule_opens_whole_and_names_its_conflicts(conflicted):
    assert [rider_ids(conflicted, id) for id in "ab"] == [["twice", "also-open"], ["twice"]]
    assert [record.id for record in conflicted.store.page("order", "", 9, NOW_S)] == [
        "also-open",
        "free",
    ]
    assert matched(conflicted) == ["free"]
    assert booking(conflicted, "b", "also-open") == ["ORDER_TAKEN"]
    assert conflicted.view.conflicts(NOW_S) == [
        Conflict("also-open", ("a",), is_open=True),
        Conflict("twice", ("a", "b"), is_open=False),
    ]


def test_cancellations_settle_the_conflicts(conflicted):
    assert not cancel_booking(conflicted, "b", "twice", None, NOW_S, reopen=True).is_reopened
    assert read_order(conflicted, "twice") == "a"
    assert cancel_trip(conflicted, "a", None, NOW_S).reopened_ids == ("twice", "also-open")
    assert matched(conflicted) == ["also-open", "free", "twice"]
    assert conflicted.view.conflicts(NOW_S) == []


def test_a_rider_who_is_reported_as_unserved_is_not_open(conflicted):
    complete_stop(conflicted, "a", Stop("also-open", True), None, None, NOW_S)
    assert "also-open" in cancel_trip(conflicted, "a", None, NOW_S).unserved_ids
    assert (read_order(conflicted, "also-open"), matched(conflicted)) == (None, ["free"])
