"""Assignments over a stored book in the high street, where an edge takes 100 s."""

import math
import threading

import pytest
from msgspec.structs import replace

from shunlu._native import Deadline, DeadlineExceeded
from shunlu.errors import Exhausted, InvalidInput, Unsupported
from shunlu.matching.assignment import solver, stored
from shunlu.matching.assignment.problem import AssignOptions, Objective
from shunlu.matching.items import Person, Window
from shunlu.matching.progress import FixReport, report_progress
from shunlu.stopwatch import Stopwatch
from shunlu.store.records import Removal
from tests.high_street import TOWN
from tests.matching.books import (
    DAY_S,
    EIGHT_S,
    NOW_S,
    at_eight,
    booking,
    opened_book,
    order,
    overtaken,
    put,
    read_order,
    read_trip,
    trip,
)


def propose(book, trip_ids=None, now_s=NOW_S, **options):
    return stored.propose(book, trip_ids, AssignOptions(**options), now_s, Stopwatch())


def commit(book, proposed, now_s=NOW_S):
    return stored.commit(book, proposed, lambda: now_s)


def riders(assigned):
    return {each.trip_id: sorted(each.order_ids) for each in assigned}


def reasons(assigned):
    return [(o.reason, o.order_id) for each in assigned for o in each.obstacles]


def contest(book):
    """In turn, "any" takes the only seat that "picky" may have."""
    pets = Person(offered_tags=("pets",))
    put(book, trip("pets", seats=1, driver=pets), trip("plain", seats=1))
    put(book, order("any", at_s=EIGHT_S - 1), order("picky", required_car_tags=("pets",)))


def test_it_serves_the_order_that_booking_in_turn_loses(book):
    contest(book)
    proposed = propose(book)
    assert riders(stored.plan(book, proposed, NOW_S)) == {"pets": ["picky"], "plain": ["any"]}
    assert (proposed.solution.in_turn_count, proposed.solution.upper_bound) == (1, 2)
    assert riders(stored.plan(book, propose(book, steps=0), NOW_S)) == {"pets": ["any"]}
    assert read_order(book, "any") == order("any", at_s=EIGHT_S - 1)


def test_of_as_many_riders_it_takes_the_least_driving(book):
    put(book, trip("t", seats=1))
    # Both would be on board from c to d. The side street costs two edges.
    put(book, order("aside", "f", "d", at_s=EIGHT_S - 1), order("along"))
    (assigned,) = stored.plan(book, propose(book), NOW_S)
    assert (assigned.order_ids, assigned.added_s) == (["along"], pytest.approx(0, abs=0.1))


def test_a_rider_may_fill_the_wait_for_another(book):
    put(book, replace(trip("t"), window=Window(EIGHT_S, EIGHT_S)))
    # Alone, the car is at d after 300 s, and would wait for 400. Two more stops take 120.
    put(book, order("late", "d", "e", at_s=EIGHT_S + 700), order("early", "a", "b"))
    assert riders(stored.plan(book, propose(book), NOW_S)) == {"t": ["early", "late"]}


def test_a_commit_books_the_plan_and_promises_its_times(book):
    put(book, trip("t", version=3))
    put(book, order("far", "b", "e"), order("near", "c", "d"))
    (assigned,) = commit(book, propose(book))

    booked = read_trip(book, "t")
    assert (assigned.is_booked, booked, booked.version) == (True, assigned.plan.trip, 4)
    # An edge to b; its dwell and an edge to c.
    promised_s = [booked.rider(id).promised_pickup_s - EIGHT_S for id in ("far", "near")]
    assert promised_s == pytest.approx([100, 260], abs=0.5)
    assert [read_order(book, id) for id in ("far", "near")] == ["t", "t"]
    assert commit(book, propose(book)) == []


def test_a_booked_rider_keeps_the_seat_and_the_promise(book):
    put(book, trip("t", seats=2))
    put(book, order("first"))
    booking(book, "t", "first")
    promised_s = read_trip(book, "t").rider("first").promised_pickup_s
    # To wait for "later" at a, the car would come to b 360 s after the promise.
    put(book, order("pair", seats=2), order("later", "a", "e", at_s=EIGHT_S + 300), order("fits"))
    assert riders(commit(book, propose(book))) == {"t": ["fits"]}
    assert read_trip(book, "t").rider("first").promised_pickup_s == promised_s


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda book: put(book, order("a", price_minor=1)), "ORDER_CHANGED"),
        (lambda book: book.remove([Removal("order", "a")], NOW_S), "ORDER_TAKEN"),
        (lambda book: booking(book, "other", "a"), "ORDER_TAKEN"),
    ],
)
@pytest.mark.parametrize("when", ["during the search", "after it", "during the commit"])
def test_an_order_that_changed_is_skipped_and_named(book, monkeypatch, change, reason, when):
    put(book, trip("t"), trip("other"))
    put(book, order("a"), order("b"))
    if when == "during the search":
        solve = stored.solve
        monkeypatch.setattr(stored, "solve", lambda *a: (solve(*a), change(book))[0])
    proposed = propose(book, ["t"])
    if when == "after it":
        change(book)
    elif when == "during the commit":
        overtaken(book, change)

    (assigned,) = commit(book, proposed)

    assert (assigned.order_ids, assigned.skipped_order_ids) == (["b"], ["a"])
    assert reasons([assigned]) == [(reason, "a")]
    assert [each.id for each in read_trip(book, "t").booked] == ["b"]


@pytest.mark.parametrize(
    "change",
    [
        lambda book: put(book, trip("pets", seats=2)),
        lambda book: book.remove([Removal("trip", "pets")], NOW_S),
    ],
)
def test_a_trip_that_changed_is_skipped_and_the_others_are_booked(book, change):
    contest(book)
    proposed = propose(book)
    change(book)
    assigned = commit(book, proposed)
    assert [(a.trip_id, a.is_booked) for a in assigned] == [("pets", False), ("plain", True)]
    assert (reasons(assigned), assigned[0].skipped_order_ids) == ([("TRIP_CHANGED", "")], ["picky"])
    assert read_order(book, "picky").id == "picky"


def test_a_car_that_has_moved_is_checked_from_where_it_is(book):
    put(book, trip("t", max_detour_s=60))
    put(book, order("behind", "a", "b"), order("ahead", "d", "e"))
    proposed = propose(book, now_s=EIGHT_S)
    assert report_progress(book, [FixReport("t", TOWN.at("c"), EIGHT_S + 200)], EIGHT_S + 200) == [
        None
    ]
    (assigned,) = commit(book, proposed, EIGHT_S + 200)
    assert (assigned.order_ids, assigned.skipped_order_ids) == (["ahead"], ["behind"])
    assert "DETOUR_TOO_LONG" in [each.reason for each in assigned.obstacles]


def test_a_store_that_fails_halfway_still_reports_what_was_booked(book, monkeypatch):
    contest(book)
    monkeypatch.setattr(stored, "_TRIPS_A_COMMIT", 1)
    proposed = propose(book)

    def full(book):
        raise Exhausted("DISK_FULL", "the disk is full.")

    def clock():
        if read_trip(book, "pets").booked:
            overtaken(book, full)
        return NOW_S

    assigned = stored.commit(book, proposed, clock)
    assert ([a.is_booked for a in assigned], reasons(assigned)) == (
        [True, False],
        [("DISK_FULL", "")],
    )


def test_each_day_of_regular_routes_is_booked_as_its_own(book):
    put(book, trip("t", recurrence=at_eight(2, 3)))
    put(book, order("o", recurrence=at_eight(2, 3, 4)))
    days = "2027-01-05", "2027-01-06"
    assigned = commit(book, propose(book))
    assert riders(assigned) == {f"t@{day}": [f"o@{day}"] for day in days}
    assert [read_order(book, f"o@{day}") for day in days] == [f"t@{day}" for day in days]
    assert len(read_order(book, "o").recurrence.except_dates) == 2
    assert commit(book, propose(book)) == []


def test_a_day_that_was_booked_meanwhile_is_skipped(book):
    put(book, trip("t", recurrence=at_eight(2, 3)), trip("other", at_s=EIGHT_S + DAY_S))
    put(book, order("o", recurrence=at_eight(2, 3)))
    proposed = propose(book, ["t"])
    booking(book, "other", "o", pickup_s=EIGHT_S + DAY_S + 100)
    assigned = commit(book, proposed)
    assert [each.is_booked for each in assigned] == [False, True]
    assert reasons(assigned) == [("ORDER_TAKEN", "o@2027-01-05")]


def test_a_day_can_be_asked_for_by_its_id_and_a_route_has_its_booked_days(book):
    put(book, trip("t", recurrence=at_eight(2, 3)))
    put(book, order("o", recurrence=at_eight(2, 3)), order("p", at_s=EIGHT_S + DAY_S))
    day, off = "t@2027-01-05", "t@2027-01-07"
    proposed = propose(book, [day, off], order_ids=["o@2027-01-05", "o@2027-01-07"])
    assert riders(commit(book, proposed)) == {day: ["o@2027-01-05"]}
    assert (proposed.missing_trip_ids, proposed.solution.missing_order_ids) == (
        [off],
        ["o@2027-01-07"],
    )
    proposed = propose(book, ["t", day], order_ids=["o", "o@2027-01-06", "p"])
    assert riders(commit(book, proposed)) == {day: ["p"], "t@2027-01-06": ["o@2027-01-06"]}


def test_a_turn_that_comes_too_soon_costs_only_its_own_rider(book):
    put(book, trip("t", max_detour_s=900, arrive_by_s=EIGHT_S + 900))
    put(book, order("aside", "f", "d", at_s=EIGHT_S - 1), order("ahead", "d", "e"))
    now_s, before_c = EIGHT_S + 200, replace(TOWN.at("c", east_m=-10), heading_deg=90)
    report_progress(book, [FixReport("t", before_c, now_s)], now_s)
    (assigned,) = commit(book, propose(book, now_s=now_s), now_s)
    assert (assigned.order_ids, reasons([assigned])) == (["ahead"], [("TURN_TOO_SOON", "aside")])


def test_a_start_that_runs_out_of_time_says_so(book, monkeypatch):
    contest(book)
    monkeypatch.setattr(solver, "_MIN_START_LIMIT_S", 0)
    solution = propose(book, time_limit_s=1e-9).solution
    assert ([each.reason for each in solution.fallbacks], solution.upper_bound) == (
        ["TIME_LIMIT"],
        2,
    )


def test_a_cancelled_call_stops_its_search(book):
    contest(book)
    deadline = Deadline(budget_s=math.inf)
    threading.Timer(0.05, deadline.cancel).start()
    with pytest.raises(DeadlineExceeded):
        deadline.run(lambda: propose(book, steps=2**64 - 1, time_limit_s=600))


def test_ids_and_a_window_choose_the_orders(book):
    put(book, trip("t"), trip("unasked"))
    put(book, order("a"), order("b"), order("c", at_s=EIGHT_S + 300))
    proposed = propose(
        book, ["t", "t", "gone"], order_ids=["a", "c", "lost"], until_s=EIGHT_S + 299
    )
    assert riders(stored.plan(book, proposed, NOW_S)) == {"t": ["a"]}
    assert (proposed.missing_trip_ids, proposed.solution.missing_order_ids) == (["gone"], ["lost"])


def test_the_highest_score_gives_up_a_favourite_for_a_greater_sum(book):
    put(book, trip("pets", driver=Person(offered_tags=("pets",))), trip("plain"))
    put(book, order("whole", "a", "e"), order("half", required_car_tags=("pets",)))
    proposed = propose(book, objective=Objective.HIGHEST_SCORE)
    assert riders(commit(book, proposed)) == {"pets": ["half"], "plain": ["whole"]}
    # With no detour, the rule gives 0.8, and 0.2 times the share of the way that the rider shares.
    assert [each.score for each in proposed.solution.proposals] == pytest.approx([0.9, 1], abs=1e-3)


@pytest.mark.parametrize(("limit", "things"), [("MAX_TRIPS", "trips"), ("MAX_ORDERS", "orders")])
def test_a_problem_that_is_too_large_is_refused(book, monkeypatch, limit, things):
    contest(book)
    monkeypatch.setattr(solver, limit, 1)
    with pytest.raises(InvalidInput, match=f"at most 1 {things}. Assign a shorter period"):
        propose(book)


def test_it_needs_a_map(tmp_path):
    with opened_book(tmp_path, roads=None) as book, pytest.raises(Unsupported, match="--no-map"):
        propose(book)
