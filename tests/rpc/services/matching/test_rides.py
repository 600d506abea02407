"""The life-cycle calls, searches by id and their events. tests/matching has the races."""

import time

import pytest

from shunlu.v1 import matching_pb2 as pb
from tests.events.serving import logged
from tests.high_street import TOWN
from tests.rpc.backend import (
    APPLIED,
    REJECTED,
    START_S,
    at,
    fix,
    offset_s,
    order,
    reasons,
    refusal,
    serving,
    trip,
)

PICKUP, DROPOFF = pb.Stop.KIND_PICKUP, pb.Stop.KIND_DROPOFF


def booked(backend, **fields):
    driver, rider = backend.stored(trip(version=1)), backend.stored(order(seats=1))
    assert backend.book(driver, rider, **fields).booked
    return driver, rider


def times_s(stops):
    return pytest.approx([offset_s(stop.planned_time) for stop in stops], abs=0.5)


def test_a_ride_from_booking_to_drop_off(backend):
    driver, rider = booked(backend)

    (moved,) = backend.report(fix(driver, "a", 30))
    # It leaves 30 s late: an edge to b, a dwell and two edges to d, a dwell and an edge to e.
    assert (moved.trip_id, moved.reason, reasons(moved)) == (driver.trip_id, "", [])
    assert [(stop.order_id, stop.kind) for stop in moved.stops] == [
        (rider.order_id, PICKUP),
        (rider.order_id, DROPOFF),
    ]
    assert times_s(moved.stops) == [130, 390]
    assert offset_s(moved.arrival_time) == pytest.approx(550, abs=0.5)

    reply = backend.complete(driver, rider, PICKUP, time=at(190), trip_version=2)
    assert (reply.completed, reply.plan.trip.version, reasons(reply)) == (True, 3, [])
    assert times_s(reply.plan.trip.stops) == [390]
    assert reasons(backend.cancel(driver, rider)) == ["RIDER_ON_BOARD"]

    assert backend.complete(driver, rider, DROPOFF, time=at(450)).completed
    stored = backend.get(driver)
    assert (stored.version, len(stored.booked), len(stored.progress.served)) == (4, 0, 2)


def test_a_delay_shows_as_the_limit_that_it_breaks(backend):
    driver, _ = booked(backend)
    # The pickup was promised for 100 s, and may move by 300 s. GPS noise may explain 30 s more.
    assert reasons(backend.report(fix(driver, "a", 329))[0]) == []
    assert reasons(backend.report(fix(driver, "a", 332))[0]) == ["PROMISE_BROKEN"]


def test_each_report_has_its_own_result(backend):
    driver = backend.stored(trip())
    no_time = pb.ProgressReport(trip_id=driver.trip_id, place=driver.origin)
    unknown_heading = fix(driver, "b", 100)
    unknown_heading.place.heading_deg = -1
    reports = fix(trip(), "a", 0), no_time, fix(driver, (91, 0), 1), unknown_heading
    results = backend.report(*reports)
    assert [each.reason for each in results] == ["NOT_FOUND", "BAD_TIME", "BAD_PLACE", ""]
    assert [each.trip_id for each in results] == [each.trip_id for each in reports]
    assert refusal(backend.report, *[no_time] * 10_001).reason == "TOO_LARGE"


def test_a_fix_off_the_map_is_a_visible_fallback(backend):
    def fallbacks():
        methods = "UpsertTrips", "PlanTrip", "MatchOrders", "CancelBooking"
        return [
            backend.metric("shunlu_fallbacks_total", method=method, reason="OFF_ROAD")
            for method in methods
        ]

    (driver, rider), before = booked(backend), fallbacks()
    backend.report(fix(driver, "b", 100))
    astray, in_a_field = backend.get(driver), fix(driver, (1, 10), 110)
    astray.progress.CopyFrom(pb.Progress(place=in_a_field.place, time=in_a_field.time))
    astray.version += 1
    (result,) = backend.put(astray)
    assert (result.outcome, result.reason) == (APPLIED, "OFF_ROAD")
    assert reasons(backend.plan(astray)) == ["OFF_ROAD"]
    assert [each.reason for each in backend.match(astray).trip_obstacles] == ["OFF_ROAD"]
    reply = backend.cancel(driver, rider)
    assert (reply.cancelled, reasons(reply)) == (True, ["OFF_ROAD"])
    assert fallbacks() == [count + 1 for count in before]


def test_both_cancellations(backend):
    driver, rider = booked(backend)
    refused = backend.cancel(driver, rider, trip_version=1)
    assert (refused.cancelled, reasons(refused)) == (False, ["TRIP_CHANGED"])
    assert refused.plan.trip.version == 2

    reply = backend.cancel(driver, rider, reopen=True)
    assert (reply.cancelled, reply.reopened, list(reply.plan.trip.stops)) == (True, True, [])

    assert backend.book(driver, rider).booked
    reply = backend.cancel(driver)
    assert (reply.cancelled, reply.reopened_order_ids) == (True, [rider.order_id])
    assert (backend.get(driver), backend.get(rider)) == (None, rider)


def test_a_booked_order_is_found_in_its_trip_and_guarded_there(backend):
    driver, rider = booked(backend)
    reply = backend.matching.GetOrders(pb.GetOrdersRequest(order_ids=[rider.order_id, "unknown"]))
    assert reply.booked_trip_ids == {rider.order_id: driver.trip_id}
    (result,) = backend.remove(rider)
    assert (result.outcome, result.reason) == (REJECTED, "ORDER_BOOKED")
    assert driver.trip_id in result.message


def test_a_search_takes_a_stored_items_id(backend):
    driver, rider = backend.stored(trip()), backend.stored(order())
    for_driver = pb.MatchOrdersRequest(trip_id=driver.trip_id)
    for_rider = pb.MatchTripsRequest(order_id=rider.order_id)
    assert backend.matching.MatchOrders(for_driver).matches == backend.match(driver).matches != []
    assert backend.matching.MatchTrips(for_rider).matches == backend.match(rider).matches != []

    backend.book(driver, rider)
    assert refusal(backend.matching.MatchTrips, for_rider).reason == "ORDER_BOOKED"
    backend.remove(driver)
    assert refusal(backend.matching.MatchOrders, for_driver)[:3] == (
        "NOT_FOUND",
        "NOT_FOUND",
        "trip_id",
    )
    for_driver.trip.CopyFrom(driver)
    assert refusal(backend.matching.MatchOrders, for_driver).reason == "BAD_VALUE"


def test_a_trip_with_no_seats_takes_no_one(backend):
    rider = backend.stored(order())
    assert [len(backend.match(trip(seats=seats)).matches) for seats in (0, None)] == [0, 1]
    assert reasons(backend.book(full := backend.stored(trip(seats=0)), rider)) == ["NO_SEAT"]
    assert backend.get(full).HasField("seats")


def test_a_rides_events_are_recorded_once_under_its_search(tmp_path):
    with serving("--roads", TOWN.folder, "--state", tmp_path) as backend:
        driver, served = backend.stored(trip()), backend.stored(order())
        drivers_list = backend.match(driver).request_id
        cancelled = backend.stored(order())
        riders_list = backend.match(cancelled).request_id
        for _ in range(2):
            backend.book(driver, served, request_id=drivers_list)
            backend.book(driver, cancelled, request_id=riders_list)
        for _ in range(2):
            backend.cancel(driver, cancelled)
            backend.complete(driver, served, PICKUP)
            backend.complete(driver, served, DROPOFF)

    events = logged(tmp_path / "logs", "events", "request_id, item_id, kind")
    assert [event for event in events if event[2] != "posted"] == [
        (drivers_list, served.order_id, "accepted"),
        (drivers_list, served.order_id, "completed"),
        (riders_list, driver.trip_id, "accepted"),
        (riders_list, driver.trip_id, "cancelled"),
    ]


def test_a_backend_can_keep_the_stops_itself(backend):
    driver, rider = backend.stored(trip(version=1)), backend.stored(order(version=1))

    def store_next_version():
        driver.version += 1
        backend.stored(driver)

    def book_under_its_own_lock():
        driver.CopyFrom(backend.check(driver, rider).plan.trip)
        assert backend.remove(rider)[0].outcome == APPLIED
        store_next_version()

    book_under_its_own_lock()
    del driver.booked[:], driver.stops[:]
    store_next_version()
    rider.version = 2
    assert backend.match(backend.stored(rider)).matches[0].trip_id == driver.trip_id

    book_under_its_own_lock()
    del driver.stops[0]
    driver.booked[0].picked_up_time.CopyFrom(picked_up := fix(driver, "b", 160).time)
    driver.progress.CopyFrom(pb.Progress(place=rider.pickup, time=picked_up, served=[rider.pickup]))
    store_next_version()
    assert times_s(backend.plan(backend.get(driver)).plan.trip.stops) == [360]


def test_a_fix_from_the_future_gives_way_to_one_on_time(backend):
    driver = backend.stored(trip())
    # The tests' trips leave in three hours.
    now_offset_s = round(time.time()) - START_S
    for where, time_s in (("a", 0), ("b", now_offset_s)):
        (result,) = backend.report(fix(driver, where, time_s))
        assert result.reason == ""
    assert offset_s(backend.get(driver).progress.time) == now_offset_s
