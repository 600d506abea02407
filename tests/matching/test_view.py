from datetime import date

import pytest
from msgspec.structs import replace

from shunlu.errors import Unavailable
from shunlu.geo import Place
from shunlu.matching.records import to_record
from shunlu.store.records import Removal
from tests.matching.books import (
    DAY_S,
    EIGHT_S,
    NOW_S,
    at_eight,
    maintain,
    matched,
    opened_book,
    order,
    put,
    trip,
)


def test_a_writer_catches_up_with_the_whole_feed_before_it_answers(tmp_path):
    ids = [f"{n:03}" for n in range(450)]
    with opened_book(tmp_path) as book:
        book.store.write([to_record(order(id), EIGHT_S, NOW_S) for id in ids[1:]], NOW_S)
        put(book, order(ids[0]))
        assert matched(book) == ids
        book.store.write([Removal("order", id) for id in ids[2:]], NOW_S)
        book.remove([Removal("order", ids[1])], NOW_S)
        assert matched(book) == ids[:1]


def test_orders_of_one_page_are_placed_or_left_off_the_map_each_alone(tmp_path):
    ids = [f"{n:03}" for n in range(100)]
    orders = [order(id) for id in ids]
    orders[40] = replace(orders[40], pickup=Place(10, 10))
    with opened_book(tmp_path) as book:
        book.store.write([to_record(each, EIGHT_S, NOW_S) for each in orders], NOW_S)
    with opened_book(tmp_path) as book:
        assert matched(book) == ids[:40] + ids[41:]
        assert list(book.view.off_map_orders) == ["040"]


def test_a_commute_stays_a_week_ahead_until_its_last_date(tmp_path):
    # Mondays, from 4 to 25 January.
    commute = order("commute", recurrence=at_eight(1, last_date=date(2027, 1, 25)))
    with opened_book(tmp_path) as book:
        put(book, commute)
        for day in range(29):
            now_s = EIGHT_S + day * DAY_S + 1800
            maintain(book, now_s)
            next_monday = day // 7 * 7 + 7
            expected = ["commute"] if next_monday <= 21 else []
            assert matched(book, EIGHT_S + next_monday * DAY_S, now_s) == expected, day
        assert book.open_count("order") == 0


def test_renewing_its_days_does_not_bring_a_removed_commute_back(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, order("commute", recurrence=at_eight(1)))
        book.remove([Removal("order", "commute")], NOW_S)
        maintain(book, NOW_S + 2 * DAY_S)
        assert matched(book, EIGHT_S + 7 * DAY_S, NOW_S + 2 * DAY_S) == []


def test_what_cannot_be_placed_is_counted_until_it_is_removed_or_expires(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, trip("removed"), trip("expires"))
    # Without a map, a trip needs a route.
    with opened_book(tmp_path, roads=None) as book:
        assert (book.open_count("trip"), book.off_map_count("trip")) == (0, 2)
        book.remove([Removal("trip", "removed")], NOW_S)
        assert book.off_map_count("trip") == 1
        maintain(book, NOW_S + DAY_S)
        assert book.off_map_count("trip") == 0


def test_commutes_match_after_the_clock_steps_a_day_forward_and_back(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, order("commute", recurrence=at_eight(1, 2)))
        maintain(book, NOW_S + DAY_S)
        maintain(book, NOW_S)
        assert matched(book) == ["commute"]


def test_the_orders_before_a_damaged_record_are_applied(tmp_path):
    first, damaged, last = (to_record(order(id), EIGHT_S, NOW_S) for id in "abc")
    with opened_book(tmp_path) as book:
        book.store.write([first, replace(damaged, payload=b"\xc1"), last], NOW_S)
        with pytest.raises(Unavailable, match="order 'b' is damaged"):
            book.catch_up(NOW_S)
        assert matched(book) == ["a"]


def test_commutes_are_renewed_in_slices(tmp_path):
    later_s, next_monday_s = NOW_S + 6 * DAY_S, EIGHT_S + 14 * DAY_S
    with opened_book(tmp_path) as book:
        put(book, *(order(str(n), recurrence=at_eight(1)) for n in range(600)))
        counts = []
        for _ in range(2):
            maintain(book, later_s)
            counts.append(len(matched(book, next_monday_s, later_s + 2 * DAY_S)))
        assert 0 < counts[0] < counts[1] == 600
