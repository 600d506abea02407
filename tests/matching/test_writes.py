"""Tests which of two versioned writes wins."""

import pytest
from msgspec.structs import replace

from shunlu.matching.life_cycle import cancel_booking
from shunlu.store.records import Receipt, Removal
from tests.matching.books import (
    EIGHT_S,
    NOW_S,
    at_eight,
    booking,
    matched,
    order,
    overtaken,
    put,
    read_order,
    read_trip,
    trip,
)


@pytest.mark.parametrize("item", [order, trip])
def test_at_one_version_the_first_content_stays(two_books, item):
    one, other = two_books
    assert put(one, item("x", version=3, seats=1)) == [Receipt(True, 3)]
    assert put(other, item("x", version=3, seats=2)) == [Receipt(False, 3)]
    assert put(other, item("x", version=3, seats=1)) == [Receipt(True, 3)]
    assert (read_order if item is order else read_trip)(one, "x").seats == 1


@pytest.mark.parametrize("item", [order, trip])
def test_version_0_is_not_versioned(book, item):
    assert put(book, item("x", seats=1), item("x", seats=2)) == [Receipt(True, 0)] * 2
    assert (read_order if item is order else read_trip)(book, "x").seats == 2


def test_a_removal_that_overtakes_its_upsert_counts_as_version_1(book):
    assert book.remove([Removal("order", "o")], NOW_S) == [Receipt(True, 1)]
    assert put(book, order("o", version=1)) == [Receipt(False, 1)]
    assert put(book, order("o", version=2)) == [Receipt(True, 2)]


def test_a_removal_that_has_not_heard_of_a_booking_is_stale(two_books):
    one, other = two_books
    put(one, trip("t", version=1))
    put(one, order("o"))
    overtaken(one, lambda _: booking(other, "t", "o"))
    assert one.remove([Removal("trip", "t", 2)], NOW_S) == [Receipt(False, 2)]
    assert read_order(one, "o") == "t"
    assert one.remove([Removal("trip", "t", 3)], NOW_S) == [Receipt(True, 3)]


@pytest.mark.parametrize("kind", ["order", "trip"])
def test_so_is_a_regular_items_removal_that_has_not_heard_of_a_booked_day(book, kind):
    put(book, trip("x", version=1, recurrence=at_eight(1)))
    put(book, order("x", version=1, recurrence=at_eight(1)))
    assert booking(book, "x", "x", pickup_s=EIGHT_S + 100) == "x@2027-01-04"
    assert book.remove([Removal(kind, "x", 2)], NOW_S) == [Receipt(False, 2)]
    assert book.remove([Removal(kind, "x", 3)], NOW_S) == [Receipt(True, 3)]


def test_an_upsert_keeps_the_promise_that_it_does_not_repeat(book):
    put(book, trip("t", version=1))
    put(book, order("o"))
    booking(book, "t", "o")
    stored = read_trip(book, "t")
    put(book, replace(stored, version=3, seats=2, booked=(order("o"),)))
    assert read_trip(book, "t").booked == stored.booked
    assert stored.booked[0].promised_pickup_s


def test_an_order_that_opens_again_takes_the_next_version(book):
    put(book, trip("t"))
    put(book, order("o", version=1))
    booking(book, "t", "o")
    cancel_booking(book, "t", "o", None, NOW_S, reopen=True)
    assert (read_order(book, "o").version, matched(book)) == (2, ["o"])
    edits = [order("o", version=2, price_minor=price) for price in (900, 0)]
    assert put(book, *edits) == [Receipt(False, 2), Receipt(True, 2)]
