from datetime import date
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from shunlu.errors import Exhausted, InvalidInput, NotFound
from shunlu.matching.items import Window
from shunlu.matching.records import item_of
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Receipt, Removal
from tests.matching.books import (
    DAY_S,
    EIGHT_S,
    NOW_S,
    at_eight,
    booking,
    matched,
    order,
    overtaken,
    put,
    trip,
)

TUESDAY_S = EIGHT_S + DAY_S


def stored(book, kind):
    return {record.id: item_of(record) for record in book.store.page(kind, "", 99, NOW_S)}


@pytest.mark.parametrize(
    ("rival", "expected", "riders"),
    [
        (lambda book: booking(book, "other", "o"), ["ORDER_TAKEN"], []),
        (lambda book: book.remove([Removal("order", "o")], NOW_S), ["ORDER_TAKEN"], []),
        (lambda book: put(book, order("o", "d", "b")), ["DETOUR_TOO_LONG"], []),
        (lambda book: put(book, trip("t", version=9)), "t", ["o"]),
        (lambda book: booking(book, "t", "o"), "t", ["o"]),
        (lambda book: booking(book, "t", "early"), "t", ["early", "o"]),
    ],
)
def test_a_write_between_the_check_and_the_commit_is_respected(book, rival, expected, riders):
    put(book, trip("t"), trip("other"))
    put(book, order("o"), order("early", "a", "b"))
    overtaken(book, rival)
    assert booking(book, "t", "o") == expected
    assert [rider.id for rider in stored(book, "trip")["t"].booked] == riders


def test_a_pair_that_never_stops_changing_is_an_error(book):
    put(book, trip("t"))
    put(book, order("o"))
    with (
        patch.object(book.store, "commit", return_value={("trip", "t")}),
        pytest.raises(Exhausted, match="changing the same thing"),
    ):
        booking(book, "t", "o")


def test_time_passes(book):
    put(book, trip("t"), trip("left", NOW_S))
    put(book, order("o"), order("expired", at_s=NOW_S))
    # Its 15 minutes to leave are over, though it could still be on the road.
    assert booking(book, "left", "o", now_s=NOW_S + 901) == ["WINDOW_PASSED"]
    with pytest.raises(NotFound, match="may have expired"):
        booking(book, "t", "expired", now_s=NOW_S + 901)


def test_a_booked_day_becomes_a_trip_that_takes_the_next_rider(book):
    put(book, trip("t", recurrence=at_eight(1, 2), version=1))
    put(book, order("first", at_s=TUESDAY_S), order("second", at_s=TUESDAY_S), order("monday"))

    assert booking(book, "t", "first") == "t@2027-01-05"
    assert booking(book, "t@2027-01-05", "second") == "t@2027-01-05"
    assert booking(book, "t", "monday") == "t@2027-01-04"

    trips = stored(book, "trip")
    assert {id: len(each.booked) for id, each in trips.items()} == {
        "t": 0,
        "t@2027-01-04": 1,
        "t@2027-01-05": 2,
    }
    assert trips["t"].recurrence.except_dates == (date(2027, 1, 4), date(2027, 1, 5))
    assert trips["t"].version == 3


def test_a_regular_trip_sent_again_without_its_booked_day_does_not_overwrite_it(book):
    put(book, trip("t", recurrence=at_eight(1)))
    put(book, order("first"), order("second"))
    booking(book, "t", "first")
    put(book, trip("t", recurrence=at_eight(1), version=5))
    assert booking(book, "t", "second") == "t@2027-01-04"
    assert [each.id for each in stored(book, "trip")["t@2027-01-04"].booked] == ["first", "second"]


@pytest.mark.parametrize("last_date", [None, date(2027, 1, 4)])
def test_a_regular_trip_sent_again_does_not_offer_the_seats_of_its_booked_day(book, last_date):
    def offered(seats):
        ranking = book.matcher.match_trips(order("", seats=seats), 9, NOW_S, Stopwatch())
        return list(ranking.ids)

    mondays = trip("t", recurrence=at_eight(1, last_date=last_date), seats=2)
    put(book, mondays)
    put(book, order("first"))
    booking(book, "t", "first")
    for _ in ("first try", "retry"):
        assert put(book, replace(mondays, version=2)) == [Receipt(True, 2)]
    # One of Monday's two seats is left, and it is listed once.
    assert (offered(1), offered(2)) == (["t@2027-01-04"], [])


def test_a_regular_trip_lists_the_riders_who_fit_its_booked_day(book):
    put(book, trip("t", recurrence=at_eight(1, 2), seats=2))
    put(book, order("first"), order("fits"), order("two", seats=2))
    put(book, order("tuesday", at_s=TUESDAY_S, seats=2))
    booking(book, "t", "first")
    ranking, _ = book.matcher.match_orders("t", 9, NOW_S, Stopwatch())
    # On Monday one seat is left.
    assert sorted(ranking.ids) == ["fits", "tuesday"]
    assert booking(book, "t", "two") == ["NO_SEAT"]
    assert booking(book, "t", "fits") == booking(book, "t", "fits") == "t@2027-01-04"


def test_the_orders_version_guards_its_price(book):
    put(book, trip("t"))
    put(book, order("o", version=1, price_minor=900), order("o", version=2, price_minor=100))
    assert booking(book, "t", "o", order_version=1) == ["ORDER_CHANGED"]
    assert booking(book, "t", "o", order_version=2) == "t"


def test_a_regular_order_is_taken_for_one_day_only(book):
    put(book, trip("t"), trip("rival"))
    put(book, order("o", recurrence=at_eight(1, 2)))
    assert booking(book, "t", "o", pickup_s=EIGHT_S + 100) == "t"
    assert (matched(book), matched(book, TUESDAY_S)) == ([], ["o"])
    assert booking(book, "rival", "o", pickup_s=EIGHT_S + 100) == ["ORDER_TAKEN"]
    # Even if the backend forgets the booked day.
    put(book, order("o", recurrence=at_eight(1, 2), version=5))
    assert (matched(book), matched(book, TUESDAY_S)) == ([], ["o"])
    assert booking(book, "rival", "o", pickup_s=EIGHT_S + 100) == ["ORDER_TAKEN"]


@pytest.mark.parametrize("kind", ["trip", "order"])
def test_a_version_that_cannot_rise_is_named(book, kind):
    versions = {"trip": 0, "order": 0, kind: 2**64 - 1}
    put(book, trip("t", version=versions["trip"]))
    put(book, order("o", recurrence=at_eight(1), version=versions["order"]))
    with pytest.raises(InvalidInput, match=f"{kind}_id: .* highest version"):
        booking(book, "t", "o", pickup_s=EIGHT_S)


def on_either_day(id):
    return replace(order(id), window=Window(EIGHT_S, TUESDAY_S + 900))


def test_the_pickup_time_says_which_day_of_a_regular_trip(book):
    put(book, trip("t", recurrence=at_eight(1, 2)))
    put(book, on_either_day("o"), on_either_day("any day"))
    for _ in ("first try", "retry"):
        assert booking(book, "t", "o", pickup_s=TUESDAY_S + 100) == "t@2027-01-05"
    assert booking(book, "t", "o", pickup_s=EIGHT_S + 100) == ["ORDER_TAKEN"]
    assert booking(book, "t", "any day") == "t@2027-01-04"


def test_a_day_that_has_filled_up_is_not_swapped_for_another(book):
    put(book, trip("t", recurrence=at_eight(1, 2), seats=1))
    put(book, on_either_day("first"), on_either_day("second"))
    assert booking(book, "t", "first", pickup_s=EIGHT_S + 100) == "t@2027-01-04"
    assert booking(book, "t", "second", pickup_s=EIGHT_S + 100) == ["OUTSIDE_TIME"]
