"""Bad input is refused with its reason and its field."""

from datetime import date, time

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.matching.items import Person, Progress, Recurrence, Scene
from tests.matching.engine import NOW
from tests.matching.long_road import at, carrying, engine, order, progress, trip, window

MONDAYS = Recurrence((1,), time(9), "UTC")
A = order(12, 20, "a")
ON_BOARD = replace(A, picked_up_s=NOW)
IN_A_FIELD = at(15, north_m=300)


def regular(**changes):
    return order(12, 20, recurrence=replace(MONDAYS, **changes))


def names(count):
    return tuple(map(str, range(count)))


def refusal(call, *arguments):
    with pytest.raises(InvalidInput) as caught:
        call(*arguments)
    return caught.value.reason, caught.value.field


@pytest.mark.parametrize(
    ("bad", "reason", "field"),
    [
        (replace(A, id="  "), "MISSING_ID", "order_id"),
        (replace(A, id="路" * 43), "TOO_LARGE", "order_id"),  # 129 bytes
        (replace(regular(), id="x" * 118), "TOO_LARGE", "order_id"),  # no room for the date
        (replace(A, pickup=IN_A_FIELD), "OFF_ROAD", "pickup"),
        (replace(A, dropoff=Place(10.1, 0.01)), "OFF_ROAD", "dropoff"),
        (replace(A, pickup=at(12, heading_deg=0)), "OFF_ROAD", "pickup"),
        (replace(A, dropoff=at(12, north_m=5)), "EMPTY_RIDE", "dropoff"),
        (replace(A, window=None), "MISSING_WINDOW", "pickup_window.earliest"),
        (replace(A, window=window(60, 0)), "BAD_WINDOW", "pickup_window"),
        (replace(A, window=window(-60, -1)), "WINDOW_PASSED", "pickup_window"),
        (replace(A, window=window(0, 7 * 86_400 + 1)), "TOO_LARGE", "pickup_window"),
        (replace(A, arrive_by_s=NOW - 1), "BAD_WINDOW", "arrive_by"),
        (replace(A, seats=257), "TOO_LARGE", "seats"),
        (replace(A, dwell_s=2**32 - 1), "TOO_LARGE", "dwell_s"),
        (replace(A, price_minor=-1), "BAD_VALUE", "price_minor"),
        (ON_BOARD, "BAD_VALUE", "picked_up_time"),
        (replace(A, rider=Person(blocked_ids=names(1001))), "TOO_LARGE", "blocked_ids"),
        (replace(A, rider=Person(blocked_ids=("bo", ""))), "MISSING_ID", "blocked_ids[1]"),
        (replace(A, required_car_tags=names(33)), "TOO_LARGE", "required_car_tags"),
        (replace(A, recurrence=MONDAYS), "BAD_VALUE", "pickup_window"),
        (replace(regular(), arrive_by_s=NOW), "BAD_VALUE", "arrive_by"),
        (regular(weekdays=()), "BAD_VALUE", "recurrence.weekdays"),
        (regular(weekdays=(0, 1)), "BAD_VALUE", "recurrence.weekdays"),
        (regular(time_zone="Berlin"), "BAD_TIMEZONE", "recurrence.time_zone"),
        (regular(window_s=43_201), "TOO_LARGE", "recurrence.window_s"),
        (regular(last_date=date(2027, 1, 3)), "WINDOW_PASSED", "recurrence.last_date"),
    ],
)
def test_a_bad_order(bad, reason, field):
    assert refusal(engine().match_trips, bad) == (reason, f"order.{field}")
    assert refusal(engine().check_pair, trip(), bad) == (reason, f"order.{field}")


@pytest.mark.parametrize(
    ("bad", "reason", "field"),
    [
        (replace(trip(), origin=IN_A_FIELD), "OFF_ROAD", "origin"),
        (replace(trip(), destination=None), "MISSING_PLACE", "destination"),
        (trip(window=None), "MISSING_WINDOW", "departure_window.earliest"),
        (trip(window=window(-60, -1)), "WINDOW_PASSED", "departure_window"),
        (trip(driver=Person("x" * 129)), "TOO_LARGE", "driver_id"),
        (trip(seats=101), "TOO_LARGE", "seats"),
        (trip(max_detour_s=2**32 - 1), "TOO_LARGE", "max_detour_s"),
        (trip(max_approach_s=60), "BAD_VALUE", "max_approach_s"),
        (trip(scene=Scene.NEARBY), "BAD_VALUE", "destination"),
        (trip(to_km=None, max_detour_s=0), "BAD_VALUE", "max_detour_s"),
        (trip(progress=Progress(at(12), NOW - 86_400)), "WINDOW_PASSED", "progress.time"),
        (trip(progress=Progress(at(12), NOW, (IN_A_FIELD,))), "OFF_ROAD", "progress.served[0]"),
        (trip(recurrence=MONDAYS, progress=progress(12)), "BAD_VALUE", "progress"),
        (carrying(trip(recurrence=MONDAYS), "Aa", A), "BAD_VALUE", "booked"),
        (carrying(trip(), "AaB", A), "BAD_STOPS", "stops[2].order_id"),
        (carrying(trip(), "aA", A), "BAD_STOPS", "stops"),
        (carrying(trip(), "a", A), "BAD_STOPS", "stops"),
        (carrying(trip(), "", A), "BAD_STOPS", "stops"),
        (carrying(trip(), "Aa", A, A), "BAD_STOPS", "booked[1].order_id"),
        (carrying(trip(), "Aa" * 9, A), "TOO_LARGE", "stops"),
        (carrying(trip(), "a", ON_BOARD), "BAD_STOPS", "progress"),
        (carrying(trip(progress=progress(13)), "Aa", ON_BOARD), "BAD_STOPS", "stops"),
        (carrying(trip(), "Aa", replace(A, dropoff=IN_A_FIELD)), "OFF_ROAD", "booked[0].dropoff"),
        (carrying(trip(), "Aa", replace(regular(), id="a")), "BAD_VALUE", "booked[0].recurrence"),
    ],
)
def test_a_bad_trip(bad, reason, field):
    book = engine()
    for call, *more in ((book.match_orders,), (book.plan_trip,), (book.check_pair, order(12, 20))):
        # The plan of a late trip leaves now.
        if (call, reason) != (book.plan_trip, "WINDOW_PASSED"):
            assert refusal(call, bad, *more) == (reason, f"trip.{field}")


def test_the_largest_values_that_are_allowed_still_match():
    week_s, far_s = 7 * 86_400, 190_000_000_000
    widest = window(far_s, far_s + week_s)
    rider = order(40, 2, "x" * 128, window=widest, seats=100, max_extra_ride_s=2**32 - 1)
    driver = trip(window=widest, seats=100, max_detour_s=week_s)
    book = engine(rider, driver)
    # 30 + 38 + 26 km in place of 18.
    for found in (book.match_orders(driver), book.match_trips(rider)):
        assert [match.detour_s for match in found.matches.values()] == [
            pytest.approx(7600, abs=0.1)
        ]


def test_a_route_may_end_on_the_last_date_there_is():
    forever = order(10, 20, recurrence=Recurrence((1,), time(23), "Etc/GMT+12", last_date=date.max))
    assert engine(forever).count("order") == 1
