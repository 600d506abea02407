"""A drive is timed by the hours in which it is driven."""

import random
from datetime import datetime
from functools import cache

import pytest
from msgspec.structs import replace

from shunlu.roads.network import Roads
from shunlu.roads.traffic import hour_of_week
from tests.towns import draw

SUNDAY = 6 * 24


@cache
def street():
    return draw("a--b", ways={"ab": {}}).roads


def roads_with(by_hour, timezone="UTC"):
    week = [by_hour.get(hour, 1.0) for hour in range(168)]
    return Roads(replace(street().manifest, hour_factors=week, timezone=timezone), street().arrays)


def unix_s(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("by_hour", "timezone", "departure", "map_minutes", "minutes"),
    [
        # 4 January 2027 is a Monday. 10 minutes at 1, then 10 at 2.
        ({8: 2}, "UTC", "2027-01-04T07:50Z", 20, 30),
        # 10 at 1; the rush hour covers 30; 20 at 1.
        ({8: 2}, "UTC", "2027-01-04T07:50Z", 60, 90),
        # The week's last 30 minutes cover 10, and its first hour takes 5 for the other 10.
        ({167: 3, 0: 0.5}, "UTC", "2027-01-03T23:30Z", 20, 35),
        # India's 08:00 is 02:30 UTC, and Nepal's 02:15.
        ({8: 2}, "Asia/Kolkata", "2027-01-04T02:20Z", 20, 30),
        ({8: 2}, "Asia/Kathmandu", "2027-01-04T02:05Z", 20, 30),
        # The clocks skip the slow hour, and in autumn repeat it: 10 + 120 for 60 + 10.
        ({SUNDAY + 2: 2}, "Europe/Berlin", "2027-03-28T01:50+01:00", 80, 80),
        ({SUNDAY + 2: 2}, "Europe/Berlin", "2027-10-31T01:50+02:00", 80, 140),
        # Lord Howe Island goes from 02:00 to 02:30: 10 + 30 for 15 + 55.
        ({SUNDAY + 2: 2}, "Australia/Lord_Howe", "2027-10-03T01:50+10:30", 80, 95),
        # Each of two weeks loses half an hour.
        ({8: 2}, "UTC", "2027-01-04T00:00Z", 10 * 24 * 60, 10 * 24 * 60 + 60),
        ({8: 2}, "UTC", "2027-01-04T08:00Z", 0, 0),
    ],
)
def test_a_drive_across_hours(by_hour, timezone, departure, map_minutes, minutes):
    roads = roads_with(by_hour, timezone)
    assert roads.drive_s(unix_s(departure), 60 * map_minutes) == pytest.approx(60 * minutes)


@pytest.mark.parametrize("timezone", ["America/New_York", "Australia/Lord_Howe", "Asia/Gaza"])
def test_the_factor_is_that_of_the_local_hour_at_any_valid_time(timezone):
    roads, rng = (
        roads_with({hour: 1 + hour / 168 for hour in range(168)}, timezone),
        random.Random(0),
    )
    for until_s in (4e9, 2e11):
        for time_s in (rng.randrange(int(-2.2e9), int(until_s)) + 0.5 for _ in range(5000)):
            assert roads.traffic_factor(time_s) == 1 + hour_of_week(time_s, roads.zone) / 168


def test_leaving_later_never_arrives_earlier():
    rng = random.Random(0)
    roads = roads_with({hour: rng.choice([0.5, 1, 1, 5]) for hour in range(168)}, "Europe/Berlin")
    start_s = int(unix_s("2027-10-30T00:00Z"))
    arrivals_s = [s + roads.drive_s(s, 5000) for s in range(start_s, start_s + 3 * 86400, 97)]
    assert arrivals_s == sorted(arrivals_s)
