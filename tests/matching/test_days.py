"""Regular routes. NOW is Monday 4 January 2027, 08:00 UTC."""

from datetime import date, datetime, time

import pytest

from shunlu.errors import InvalidInput
from shunlu.matching.items import Recurrence, Scene, Window
from tests.matching.engine import NOW
from tests.matching.long_road import engine, order, trip, verdict, window

DAY_S = 86_400
WEEKDAYS, DAILY = (1, 2, 3, 4, 5), (1, 2, 3, 4, 5, 6, 7)


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def at_nine(weekdays, **fields):
    return Recurrence(weekdays, time(9), "UTC", **fields)


def commute(recurrence):
    return trip(recurrence=recurrence, scene=Scene.REGULAR)


def on_day(number, id="new"):
    """Makes an order from the driver's origin, from 09:00 to 09:15. Day 0 is today."""
    start_s = number * DAY_S + 3600
    return order(10, 20, id, window=window(start_s, start_s + 900))


@pytest.mark.parametrize(
    ("zone", "local_time", "now", "expected"),
    [
        ("Europe/Berlin", time(8), "2023-03-23T12:00", "2023-03-24T07:00"),
        ("Europe/Berlin", time(8), "2023-03-23T12:00", "2023-03-27T06:00"),
        # 02:30 is skipped in spring and repeated in autumn. Both are read on the old clock.
        ("Europe/Berlin", time(2, 30), "2023-03-23T12:00", "2023-03-26T01:30"),
        ("Europe/Berlin", time(2, 30), "2023-10-27T12:00", "2023-10-29T00:30"),
        ("Pacific/Auckland", time(8), "2023-03-30T12:00", "2023-04-01T20:00"),
    ],
)
def test_a_local_time_follows_daylight_saving(zone, local_time, now, expected):
    recurrence = Recurrence(DAILY, local_time, zone)
    all_morning = Window(utc(expected) - 7200, utc(expected) + 7200)
    for driver, rider in (
        (commute(recurrence), order(10, 20, window=all_morning)),
        (trip(window=all_morning), order(10, 20, recurrence=recurrence)),
    ):
        assert verdict(driver, rider, now_s=utc(now)).match.pickup_time_s == utc(expected)


@pytest.mark.parametrize(
    ("recurrence", "days"),
    [
        # Next Monday's window opens an hour more than seven days from now.
        (at_nine(WEEKDAYS), [0, 1, 2, 3, 4]),
        (at_nine((3, 7)), [2, 6]),
        (at_nine(WEEKDAYS, except_dates=(date(2027, 1, 5),)), [0, 2, 3, 4]),
        (at_nine(WEEKDAYS, last_date=date(2027, 1, 6)), [0, 1, 2]),
    ],
)
def test_a_route_is_matched_on_its_days_of_the_coming_week(recurrence, days):
    orders = [on_day(n, str(n)) for n in range(10)]
    trips = [trip(id=each.id, window=each.window) for each in orders]
    book = engine(*orders, *trips)
    for found in (
        book.match_orders(commute(recurrence)),
        book.match_trips(order(10, 20, recurrence=recurrence)),
    ):
        assert sorted(map(int, found.matches)) == days
        assert found.fallen == {"OUTSIDE_TIME": 10 - len(days)}


def test_weekdays_are_those_of_the_routes_own_zone():
    # Tuesday 07:00 in Shanghai is Monday 23:00 in UTC.
    tuesdays = commute(Recurrence((2,), time(7), "Asia/Shanghai"))
    assert engine().plan_trip(tuesdays).departure_s == utc("2027-01-04T23:00")


def test_two_regular_routes_match_once_on_the_first_day_that_they_share():
    checked = verdict(commute(at_nine((2, 4, 5))), order(10, 20, recurrence=at_nine((1, 4, 5))))
    thursday = window(3 * DAY_S + 3600, 3 * DAY_S + 4500)
    booked = checked.plan.trip
    assert (booked.id, booked.window, booked.recurrence) == ("trip@2027-01-07", thursday, None)
    assert [(o.id, o.window) for o in booked.booked] == [("new@2027-01-07", thursday)]


def test_a_window_past_midnight_belongs_to_the_day_on_which_it_opened():
    sunday_nights = commute(Recurrence((7,), time(23, 30), "UTC", window_s=3600))
    now_s = utc("2027-01-04T00:10")
    plan = verdict(sunday_nights, order(10, 20, window=Window(now_s)), now_s=now_s).plan
    assert (plan.trip.id, plan.departure_s) == ("trip@2027-01-03", now_s)


def test_a_booked_day_is_not_offered_to_its_trip_again():
    regular = order(10, 20, recurrence=at_nine(WEEKDAYS))
    booked = verdict(trip(window=window(3600, 3600)), regular).plan.trip
    assert verdict(booked, regular).reasons == ["ALREADY_BOOKED"]


def test_a_stored_route_counts_once_among_the_fallen():
    daily = at_nine(DAILY)
    book = engine(order(2, 1, recurrence=daily), trip(20, 10, recurrence=daily))
    for found in (book.match_orders(trip(window=on_day(1).window)), book.match_trips(on_day(1))):
        assert sum(found.fallen.values()) == 1


def test_the_nearest_day_explains_a_refusal():
    (obstacle,) = verdict(
        commute(at_nine(WEEKDAYS)), order(6, 20, window=on_day(2).window)
    ).obstacles
    assert (obstacle.reason, round(obstacle.figure)) == ("DETOUR_TOO_LONG", 800)


def test_a_route_with_no_day_left_this_fortnight_says_so():
    away = at_nine((1,), except_dates=(date(2027, 1, 4), date(2027, 1, 11)))
    assert verdict(commute(away), on_day(0)).reasons == ["NO_DAY"]
    assert verdict(trip(), order(10, 20, recurrence=away)).reasons == ["NO_DAY"]
    with pytest.raises(InvalidInput, match="none of the next 7 days"):
        engine().plan_trip(commute(away))


def test_a_day_opens_as_time_passes():
    book = engine(order(10, 20, recurrence=at_nine((1,))))
    next_monday = trip(window=on_day(7).window)
    assert not book.match_orders(next_monday).matches
    book.now_s = NOW + 3601
    assert book.match_orders(next_monday).matches
