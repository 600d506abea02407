from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from shunlu.errors import Exhausted
from shunlu.store.records import Receipt, Removal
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


def test_a_restart_keeps_what_is_open_and_drops_what_has_expired(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, order("kept"), order("removed"), order("expired", at_s=NOW_S))
        put(book, trip("driver"))
        book.remove([Removal("order", "removed")], NOW_S)
    with opened_book(tmp_path, EIGHT_S) as book:
        assert matched(book, now_s=EIGHT_S) == ["kept"]
        assert (book.open_count("order"), book.open_count("trip")) == (1, 1)


def test_an_order_is_open_to_the_end_of_its_window_and_then_makes_room(tmp_path):
    end_s = EIGHT_S + 15 * 60
    with opened_book(tmp_path, max_orders=1) as book:
        put(book, order("first"))
        maintain(book, end_s)
        assert put(book, order("second", at_s=end_s), now_s=end_s)[0].reason == "BOOK_FULL"
        maintain(book, end_s + 1)
        assert book.store.changes(0, 9) == []
        assert put(book, order("second", at_s=end_s), now_s=end_s + 1) == [Receipt(True, 0)]


def test_writers_at_once_do_not_overfill_the_book(tmp_path):
    with opened_book(tmp_path, max_orders=20) as book, ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda n: put(book, order(str(n)))[0], range(60)))
        assert 0 < outcomes.count(Receipt(True, 0)) == book.open_count("order") <= 20


def test_a_write_that_fails_is_not_matched_and_takes_no_room(tmp_path):
    with opened_book(tmp_path, max_orders=1) as book:
        full = Exhausted("DISK_FULL", "full")
        with patch.object(book.store, "commit", side_effect=full), pytest.raises(Exhausted):
            put(book, order("lost"))
        put(book, order("next"))
        assert matched(book) == ["next"]


def test_a_stale_write_does_not_reach_the_search(tmp_path):
    with opened_book(tmp_path) as book:
        put(book, order("moved", "d", "b", version=2), order("moved", version=1))
        assert matched(book) == []


def test_the_removal_of_an_endless_commute_is_remembered_for_30_days(tmp_path):
    commute = order("commute", recurrence=at_eight(1))
    with opened_book(tmp_path) as book:
        put(book, commute)
        book.remove([Removal("order", "commute")], NOW_S)
        assert not put(book, commute, now_s=NOW_S + 30 * DAY_S)[0].applied
        maintain(book, NOW_S + 31 * DAY_S)
        assert book.store.changes(0, 9) == []
