from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from shunlu.v1.matching_pb2 import SCENE_REGULAR
from tests.rpc.backend import STALE, offset_s, order, reasons, refusal, trip


def at_once(backend, pairs):
    with ThreadPoolExecutor(len(pairs)) as pool:
        return list(pool.map(lambda pair: backend.book(*pair), pairs))


def test_booking_moves_the_order_into_the_trip(backend):
    driver, rider = backend.stored(trip(version=3)), backend.stored(order(seats=1))

    reply = backend.book(driver, rider, trip_version=3)

    assert reply.booked
    assert backend.metric("shunlu_book_size", kind="order") == 0
    # An edge to b; its dwell and two edges to d.
    stop_times_s = [offset_s(stop.planned_time) for stop in reply.plan.trip.stops]
    assert stop_times_s == pytest.approx([100, 360], abs=0.5)
    stored = backend.get(driver)
    rider.promised_pickup_time.CopyFrom(reply.plan.trip.stops[0].planned_time)
    assert (stored.version, list(stored.booked)) == (4, [rider])
    assert backend.get(rider) is None
    assert not backend.match(trip()).matches


def test_retries_after_a_booking_change_nothing(backend):
    driver, rider = backend.stored(trip(version=3)), backend.stored(order())
    first = backend.book(driver, rider, trip_version=3)
    assert backend.book(driver, rider, trip_version=3) == first
    # Sent by a backend that has not yet heard of the booking.
    driver.version = 4
    assert [backend.put(item)[0].outcome for item in (driver, rider)] == [STALE, STALE]
    assert len(backend.get(driver).booked) == 1


def test_of_drivers_who_book_one_order_at_once_one_wins(backend):
    for _ in range(5):
        drivers, rider = [backend.stored(trip()) for _ in range(6)], backend.stored(order())
        replies = at_once(backend, [(driver, rider) for driver in drivers])
        assert sorted(map(reasons, replies)) == [[]] + [["ORDER_TAKEN"]] * 5
        assert [bool(backend.get(d).booked) for d in drivers] == [r.booked for r in replies]


@pytest.mark.parametrize("seats", [1, 2])
def test_riders_who_book_at_once_get_the_seats_that_there_are(backend, seats):
    for _ in range(5):
        driver = backend.stored(trip(seats=seats))
        riders = [backend.stored(order("a", "e")) for _ in range(6)]
        replies = at_once(backend, [(driver, rider) for rider in riders])
        assert sum(reply.booked for reply in replies) == len(backend.get(driver).booked) == seats
        assert all("NO_SEAT" in reasons(reply) for reply in replies if not reply.booked)
        assert [backend.get(rider) is None for rider in riders] == [r.booked for r in replies]


def test_a_booking_is_refused_with_its_reason(backend):
    driver, rider = backend.stored(trip(version=2)), backend.stored(order())
    assert reasons(backend.book(driver, rider, trip_version=1)) == ["TRIP_CHANGED"]
    assert reasons(backend.book(driver, backend.stored(order("d", "b")))) == ["DETOUR_TOO_LONG"]
    assert refusal(backend.book, driver, order())[:3] == ("NOT_FOUND", "NOT_FOUND", "order_id")
    assert refusal(backend.book, trip(), rider)[:3] == ("NOT_FOUND", "NOT_FOUND", "trip_id")
    backend.remove(driver)
    assert reasons(backend.book(driver, rider)) == ["TRIP_CHANGED"]
    assert backend.get(rider)


def test_a_commute_is_booked_day_by_day(backend):
    first = (datetime.now(UTC) + timedelta(hours=2)).replace(second=0, microsecond=0)
    daily = {"weekdays": range(1, 8), "local_time": f"{first:%H:%M}", "time_zone": "UTC"}
    driver = backend.stored(trip(departure_window=None, recurrence=daily, scene=None))
    assert backend.get(driver).scene == SCENE_REGULAR
    rider = backend.stored(order(pickup_window=None, recurrence=daily))
    assert refusal(backend.book, driver, rider)[:3] == (
        "INVALID_ARGUMENT",
        "BAD_VALUE",
        "pickup_time",
    )

    for day in (first, first + timedelta(days=1)):
        (match,) = backend.match(backend.get(driver)).matches
        assert match.departure_time.ToDatetime(UTC) == day
        booked = backend.book(driver, rider, pickup_time=match.pickup_time).plan.trip
        assert booked.trip_id == f"{driver.trip_id}@{day.date()}"
        assert backend.get(booked).booked[0].order_id == f"{rider.order_id}@{day.date()}"
        assert backend.get(driver).recurrence.except_dates[-1] == str(day.date())
        assert backend.book(driver, rider, pickup_time=match.pickup_time).plan.trip == booked
