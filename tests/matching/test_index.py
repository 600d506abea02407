"""Tests the index's writes, expiry and searches, both in sequence and concurrently."""

import gc
import math
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from shunlu._native import Deadline, DeadlineExceeded
from shunlu.matching.items import Route
from tests.matching.engine import NOW, Engine
from tests.matching.long_road import engine, order, progress, trip, window

ROUTE = Route((), 1800)
DRIVER, RIDER = trip(window=window(0, 3000), route=ROUTE), order(12, 20)
# Too long to be kept inside a string object, so that a stale pointer leads to freed memory.
LONG = "-with-a-name-that-lives-on-the-heap"


@pytest.fixture(params=["with a map", "without"])
def book(request):
    return engine() if request.param == "with a map" else Engine(None)


@pytest.fixture(params=["order", "trip"])
def side(request):
    """Gives a maker of items that are feasible until some time, and a query that finds them."""
    if request.param == "order":
        return lambda id, until_s: order(12, 20, id, window=window(until_s - 300, until_s)), DRIVER
    return lambda id, until_s: trip(
        id=id, window=window(until_s - 300, until_s), route=ROUTE
    ), RIDER


def found_by(book, query):
    search = book.match_orders if query is DRIVER else book.match_trips
    return set(search(query).matches)


def test_the_book_follows_random_writes_and_removals(book, side):
    make, query = side
    rng, held = random.Random(0), set()
    for _ in range(400):
        item = make(f"{rng.randrange(40)}{LONG}", rng.uniform(300, 3000))
        if rng.random() < 0.6:
            book.put(item)
            held.add(item.id)
        else:
            book.remove(item)
            held.discard(item.id)
        assert found_by(book, query) == held
        assert book.count(item.KIND) == len(held)


def test_an_upsert_moves_an_order():
    book = engine(RIDER)
    book.put(order(45, 49))
    assert not book.match_orders(DRIVER).matches
    assert list(book.match_orders(trip(44, 50)).matches) == ["new"]


def test_the_days_of_a_query_may_differ_in_their_places(book):
    # The second day has fewer orders in its time, which alone would not call for a new query.
    early = [order(12, 20, f"early-{i}", window=window(0, 600)) for i in range(40)]
    both = order(26, 27, "both", window=window(0, 90_000))
    book.put(*early, both, order(36, 40, "late", window=window(86_400, 90_000)))
    trips = trip(route=ROUTE), trip(25, 43, window=window(86_400, 86_400), route=ROUTE)
    days = [day for each in trips for day in book.snapper.trip(each, NOW).days]
    matches = book.index.feasible_orders(book.cost_model.weighted(days, NOW), NOW).run()
    assert sorted(matches.ids()) == sorted([*(each.id for each in early), "both", "late"])
    # 16 km from the first day's start, and 11 km from the second's.
    pickups_s = dict(zip(matches.ids(), matches.rows["pickup_time_s"] - NOW, strict=True))
    assert (pickups_s["both"], pickups_s["late"]) == pytest.approx((1600, 87_500), abs=5)


def test_what_has_passed_stops_matching_and_is_then_freed(book, side):
    make, query = side
    early, late = make("early", 500), make("late", 3000)
    book.put(early, late)
    book.now_s = NOW + 501
    assert found_by(book, query) == {"late"}
    # A trip stays while it can be on the road: 500 + 1,800 + 600 s and waits, but not 3,000 more.
    book.expire(NOW + (501 if query is DRIVER else 3600))
    assert book.count(early.KIND) == 1
    assert found_by(book, query) == {"late"}


def test_a_stored_trip_under_way_starts_from_its_last_place_at_the_present_time():
    book = engine(trip(progress=progress(15)), max_silence_s=9000)
    book.now_s = NOW + 1000
    match = book.match_trips(order(17, 20)).matches["trip"]
    assert match.pickup_time_s == pytest.approx(NOW + 1200, abs=0.05)
    # 1,300 s to go, 600 s of budget and 300 s of waiting.
    book.now_s = NOW + 2201
    assert not book.match_trips(order(17, 20)).matches


def test_the_fallen_are_counted_by_reason():
    book = engine(
        order(12, 20, "fits"),
        order(12, 20, "tomorrow", window=window(86_400, 87_000)),
        order(20, 12, "backwards"),
        order(12, 20, "a family", seats=4),
        order(25, 27, "in a hurry", window=window(0, 60)),
    )
    assert book.match_orders(trip()).fallen == dict.fromkeys(
        ["OUTSIDE_TIME", "DETOUR_TOO_LONG", "NO_SEAT", "PICKUP_TOO_LATE"], 1
    )


def test_results_outlive_removals_and_the_book(book, side):
    make, query = side
    book, results = Engine(getattr(book.cost_model, "roads", None)), []
    for generation in range(4):
        items = [make(f"{generation}-{i}{LONG}", 900) for i in range(50)]
        book.put(*items)
        results.append((book.raw_matches(query), {item.id for item in items}))
        for item in items:
            book.remove(item)
    del results[1], book
    gc.collect()
    for matches, ids in results:
        assert set(matches.ids()) == ids


def test_a_search_stops_when_it_is_cancelled_or_has_used_its_budget(book, side):
    make, query = side
    book.put(make("found", 900))
    cancelled = Deadline(math.inf)
    assert cancelled.run(lambda: found_by(book, query)) == {"found"}
    cancelled.cancel()
    for passed in (cancelled, Deadline(0)):
        with pytest.raises(DeadlineExceeded):
            passed.run(lambda: book.raw_matches(query))
    assert found_by(book, query) == {"found"}


def test_only_the_innermost_deadline_counts(book):
    book.put(RIDER)
    assert Deadline(0).run(lambda: Deadline(math.inf).run(lambda: found_by(book, DRIVER)))


def test_a_cell_of_many_items_follows_removals_and_expiry(book, side):
    make, query = side
    # More than two buckets of 1,024, in one time slot.
    items = [make(f"{i}{LONG}", 900) for i in range(2400)]
    book.put(*items)
    random.Random(0).shuffle(items)
    while items:
        assert set(book.raw_matches(query).ids()) == {item.id for item in items}
        for _ in range(400):
            book.remove(removed := items.pop())
    book.put(*(make(str(i), 900) for i in range(2400)))
    book.expire(NOW + 86_400)
    assert book.count(removed.KIND) == 0


def test_searches_see_a_whole_book_while_another_thread_writes(book, side):
    make, query = side
    lasting = [make(f"lasting-{i}{LONG}", 2000 + i) for i in range(100)]
    passing = [make(f"passing-{i}{LONG}", 300 + 30 * i) for i in range(60)]
    stale = [replace(make(f"stale-{i}{LONG}", 0), window=window(-9000, -8000)) for i in range(20)]
    book.put(*lasting)
    least, most = {item.id for item in lasting}, {item.id for item in lasting + passing}
    done = threading.Event()

    def write():
        rng = random.Random(0)
        while not done.is_set():
            book.put(rng.choice(lasting), rng.choice(passing), rng.choice(stale))
            book.remove(rng.choice(passing))
            book.expire(NOW)

    def search():
        return [found_by(book, query) for _ in range(100)]

    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(write)
        try:
            seen = [ids for job in [pool.submit(search) for _ in range(3)] for ids in job.result()]
        finally:
            done.set()
            sys.setswitchinterval(interval_s)
        writer.result()
    assert all(least <= ids <= most for ids in seen)
    assert len(set(map(frozenset, seen))) > 1
