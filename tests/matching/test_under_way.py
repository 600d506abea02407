"""Stored trips whose car is late, off the map, at a stop, or driving in Manhattan."""

import json

import pytest
from google.protobuf.json_format import ParseDict
from msgspec.structs import replace

from benchmarks import workload
from benchmarks.matching.manhattan_progress import drive
from shunlu.geo.datums import Datum
from shunlu.matching.items import Progress, Stop, Window
from shunlu.matching.life_cycle import cancel_booking, cancel_trip, complete_stop
from shunlu.matching.progress import FixReport, report_progress
from shunlu.rpc.services.matching.parsing import Parser
from shunlu.store.records import Receipt
from shunlu.v1 import matching_pb2 as pb
from tests.high_street import TOWN
from tests.matching.books import EIGHT_S, booking, order, put, read_trip, trip, with_riders
from tests.matching.engine import Engine
from tests.real_data import real_data

IN_A_FIELD = TOWN.at("b", north_m=2000)


def book_two(book):
    put(book, trip("t", version=1))
    put(book, order("o", "c", "d"), order("p", "c", "e"))
    assert booking(book, "t", "o") == booking(book, "t", "p") == "t"
    return read_trip(book, "t")


def reasons(plan):
    return {obstacle.reason for obstacle in plan.obstacles}


def assert_can_cancel(book, now_s):
    assert not cancel_booking(book, "t", "o", None, now_s, reopen=False).trip.rider("o")
    assert cancel_trip(book, "t", None, now_s).is_cancelled


def test_a_driver_who_is_late_to_leave_leaves_now(book):
    booked, now_s = book_two(book), EIGHT_S + 1200
    plan = book.matcher.plan_trip(booked, now_s)
    assert (plan.departure_s, reasons(plan)) == (now_s, {"PROMISE_BROKEN"})
    assert put(book, replace(booked, version=9), now_s=now_s) == [Receipt(True, 9)]
    assert_can_cancel(book, now_s)


def test_a_fix_off_the_map_leaves_the_car_where_it_was_in_every_process(two_books):
    one, other = two_books
    booked, now_s = book_two(one), EIGHT_S + 110
    report_progress(one, [FixReport("t", TOWN.at("b"), EIGHT_S + 100)], EIGHT_S + 100)
    astray = replace(booked, progress=Progress(IN_A_FIELD, now_s), version=9)
    plans = [one.matcher.plan_trip(astray, now_s)]
    assert put(one, astray, now_s=now_s) == [Receipt(True, 9)]
    other.catch_up(now_s)
    for plan in (*plans, other.matcher.plan_trip(astray, now_s)):
        # From b, it is an edge to the pickups.
        assert (plan.departure_s, plan.stop_times_s[0] - now_s) == (
            now_s,
            pytest.approx(100, abs=0.5),
        )
        assert reasons(plan) == {"OFF_ROAD"}
    assert_can_cancel(other, now_s)


def test_a_good_fix_ends_the_fallback(book):
    put(book, trip("t", progress=Progress(IN_A_FIELD, EIGHT_S)), now_s=EIGHT_S)
    assert report_progress(book, [FixReport("t", TOWN.at("d"), EIGHT_S + 1)], EIGHT_S + 1) == [None]
    plan = book.matcher.plan_trip(read_trip(book, "t", EIGHT_S + 1), EIGHT_S + 1)
    assert (plan.arrival_s - EIGHT_S, reasons(plan)) == (pytest.approx(101, abs=0.5), set())


def test_a_stop_that_is_completed_early_in_its_dwell_adds_no_wait_at_the_next(book):
    # At b after 100 s, away at 160 s, and at c at 260 s: a wait of 300 s, which is the limit.
    riders = order("o", "b", "e"), replace(order("p", "c", "d"), window=Window(EIGHT_S + 560))
    put(book, with_riders(trip("t"), *(replace(each, max_extra_ride_s=900) for each in riders)))
    complete_stop(book, "t", Stop("o", True), EIGHT_S + 100, None, EIGHT_S + 100)
    report_progress(book, [FixReport("t", TOWN.at("b", east_m=5), EIGHT_S + 105)], EIGHT_S + 105)
    plan = book.matcher.plan_trip(read_trip(book, "t", EIGHT_S + 105), EIGHT_S + 105)
    assert (plan.departure_s - EIGHT_S, reasons(plan)) == (pytest.approx(160, abs=0.5), set())


@pytest.fixture(scope="module")
def manhattan(tmp_path_factory):
    real_data("maps/manhattan.osm.pbf")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workload, "CACHE", tmp_path_factory.mktemp("roads"))
        return workload.Workload(real_data(workload.NYC_TRIPS).parents[1])


def test_a_metre_short_of_a_real_pickup_is_the_same_as_a_metre_past(manhattan):
    def planned(name):
        case = json.loads(real_data(f"../cases/matching/lap-1m-{name}.json").read_text())
        sent = Parser(Datum.WGS84, 5).trip(ParseDict(case["trip"], pb.Trip()))
        plan = Engine(manhattan.roads, now_s=sent.progress.time_s).plan_trip(sent)
        return plan.total_detour_s, plan.stop_times_s, plan.arrival_s, plan.line

    assert planned("short") == planned("past")


@pytest.mark.parametrize(("every_s", "has_headings"), [(5, False), (15, True)])
def test_a_car_that_follows_its_plan_in_manhattan_breaks_no_limit(manhattan, every_s, has_headings):
    records = drive(manhattan, 60, every_s, has_headings=has_headings)
    assert len(records) >= 40
    assert [each for each in records if each.broken] == []
