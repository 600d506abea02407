"""A trip from a to e, with a rider from b to d. Each edge takes 100 s, and each stop 60 s."""

import pytest

from shunlu.errors import NotFound
from shunlu.matching.items import Stop
from shunlu.matching.life_cycle import cancel_booking, cancel_trip, complete_stop
from shunlu.matching.obstacles import Refused
from shunlu.store.records import Receipt
from tests.high_street import TOWN
from tests.matching.books import (
    EIGHT_S,
    NOW_S,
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
)

AT_B_S, AT_D_S = EIGHT_S + 160, EIGHT_S + 420
AFTER_THE_WINDOW_S = EIGHT_S + 901


@pytest.fixture
def book(book):
    """The booking has left the trip at version 2."""
    put(book, trip("t", version=1))
    put(book, order("o", version=1))
    assert booking(book, "t", "o") == "t"
    return book


def cancel(book, id="o", version=None, now_s=NOW_S, reopen=True):
    return cancel_booking(book, "t", id, version, now_s, reopen=reopen)


def pick_up(book, id="o", version=None, time_s=AT_B_S):
    return complete_stop(book, "t", Stop(id, True), time_s, version, time_s)


def drop_off(book, id="o", version=None, time_s=AT_D_S):
    return complete_stop(book, "t", Stop(id, False), time_s, version, time_s)


def refusal(call, *args, **kwargs):
    with pytest.raises(Refused) as raised:
        call(*args, **kwargs)
    return raised.value.obstacles[0].reason


def test_a_cancelled_booking_leaves_the_trip_and_may_open_again(book):
    after, is_reopened = cancel(book, version=2)
    assert (after.version, after.booked, after.stops, is_reopened) == (3, (), (), True)
    assert read_trip(book, "t") == after
    assert matched(book) == ["o"]
    assert read_order(book, "o").promised_pickup_s is None
    assert cancel(book, version=2) == (after, True)


def test_a_rider_who_calls_it_off_stays_closed_to_a_late_upsert(book):
    assert not cancel(book, reopen=False).is_reopened
    assert put(book, order("o", version=1)) == [Receipt(False, 1)]
    assert (read_order(book, "o"), matched(book)) == (None, [])


def test_an_order_whose_window_has_passed_does_not_open_again(book):
    after, is_reopened = cancel(book, now_s=AFTER_THE_WINDOW_S)
    assert (after.booked, is_reopened) == ((), False)


def test_a_late_drivers_trip_outlasts_its_last_cancellation(book):
    late_s = EIGHT_S + 3600
    first = cancel(book, version=2, now_s=late_s)
    assert read_trip(book, "t", late_s) == first.trip
    assert cancel(book, version=2, now_s=late_s) == first


def test_a_late_retry_of_a_cancellation_does_not_undo_a_new_booking(book):
    cancel(book, version=2)
    booking(book, "t", "o")
    assert refusal(cancel, book, version=2) == "TRIP_CHANGED"
    assert read_order(book, "o") == "t"


def test_a_late_retry_of_a_booking_does_not_undo_its_cancellation(book):
    cancel(book)
    assert booking(book, "t", "o", trip_version=1) == ["TRIP_CHANGED"]


def test_a_cancellation_keeps_a_booking_that_came_just_before_it(book):
    put(book, order("second"))
    overtaken(book, lambda book: booking(book, "t", "second"))
    assert [rider.id for rider in cancel(book).trip.booked] == ["second"]


def test_a_rider_gets_in_and_out(book):
    on_board = pick_up(book, version=2)
    assert (on_board.version, [stop.is_pickup for stop in on_board.stops]) == (3, [False])
    assert on_board.booked[0].picked_up_s == on_board.progress.time_s == AT_B_S
    assert pick_up(book, version=2, time_s=AT_B_S + 9) == on_board

    empty = drop_off(book, version=3)
    assert (empty.version, empty.stops, empty.booked) == (4, (), ())
    assert empty.progress.served == (TOWN.at("b"), TOWN.at("d"))
    assert drop_off(book, version=3) == pick_up(book, version=2) == read_trip(book, "t") == empty
    assert read_order(book, "o") is None
    assert put(book, order("o", version=1)) == [Receipt(False, 1)]


def test_what_the_trip_does_not_allow_is_refused_and_changes_nothing(book):
    assert refusal(drop_off, book) == "NOT_ON_BOARD"
    assert refusal(pick_up, book, "stranger") == refusal(cancel, book, "stranger") == "NOT_BOOKED"
    assert refusal(pick_up, book, version=1) == "TRIP_CHANGED"
    assert refusal(cancel_trip, book, "t", 1, NOW_S) == "TRIP_CHANGED"
    assert pick_up(book).version == 3
    assert refusal(cancel, book) == "RIDER_ON_BOARD"
    assert drop_off(book).version == 4
    assert refusal(cancel, book) == "NOT_BOOKED"
    with pytest.raises(NotFound):
        cancel_trip(book, "unknown", None, NOW_S)


def test_stops_may_be_completed_out_of_the_planned_order(book):
    put(book, order("later", "c", "d"))
    booking(book, "t", "later")
    assert pick_up(book, "later").stops[0].is_same(Stop("o", True))


def test_a_cancelled_trip_opens_the_orders_of_those_who_still_wait(book):
    put(book, order("waits", "c", "d"))
    booking(book, "t", "waits")
    pick_up(book)

    ending = cancel_trip(book, "t", 4, AT_B_S)

    assert (ending.reopened_ids, ending.unserved_ids) == (("waits",), ("o",))
    assert (read_trip(book, "t"), read_order(book, "o"), matched(book)) == (None, None, ["waits"])
    assert cancel_trip(book, "t", 4, AT_B_S) == ending
    assert put(book, trip("t", version=5)) == [Receipt(False, 5)]


def test_a_late_retry_does_not_cancel_the_ids_next_trip(book):
    cancel_trip(book, "t", 2, NOW_S)
    put(book, trip("t", version=4))
    assert refusal(cancel_trip, book, "t", 2, NOW_S) == "TRIP_CHANGED"


def test_the_rider_of_a_driver_who_never_left_can_be_cancelled_and_is_unserved(book):
    maintain(book, late_s := EIGHT_S + 3600)
    assert cancel_trip(book, "t", None, late_s).unserved_ids == ("o",)


def test_a_rider_can_leave_a_trip_that_the_server_cannot_place(tmp_path):
    with opened_book(tmp_path / "state") as book:
        put(book, trip("t"))
        put(book, order("o"))
        booking(book, "t", "o")
    # Without a map, a trip needs a route.
    with opened_book(tmp_path / "state", roads=None) as book:
        assert cancel(book).is_reopened
        assert read_trip(book, "t").booked == ()
