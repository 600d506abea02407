from datetime import datetime

import pytest

from shunlu.roads.dated_bans import DatedBans
from shunlu.zones import time_zone

SHANGHAI = time_zone("Asia/Shanghai")
WINTER, WORKS, PARTY = range(3)
BANS = DatedBans(
    ["Nov 1-Apr 30", "2027 Jun 7-2027 Jun 18 Mo-Fr 09:00-15:00", "Jul 14 22:00-02:00"], SHANGHAI
)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=SHANGHAI).timestamp()


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2027-10-31 22:00", "2027-10-31 23:59", set()),
        # Still 31 October in UTC.
        ("2027-10-31 23:00", "2027-11-01 00:00", {WINTER}),
        ("2028-04-30 23:59", "2028-05-01 03:00", {WINTER}),
        ("2028-05-01 00:00", "2028-05-01 03:00", set()),
        # A Monday, outside the ban's hours; the Saturday; the Monday a year on.
        ("2027-06-07 20:00", "2027-06-07 21:00", {WORKS}),
        ("2027-06-12 10:00", "2027-06-12 11:00", set()),
        ("2028-06-12 10:00", "2028-06-12 11:00", set()),
        ("2027-07-15 12:00", "2027-07-15 13:00", {PARTY}),
        ("2027-05-01 00:00", "2027-08-01 00:00", {WORKS, PARTY}),
        ("1970-01-01 08:00", "1970-01-01 09:00", {WINTER}),
        ("9999-06-07 08:00", "9999-06-07 09:00", set()),
        ("1970-01-01 08:00", "9999-12-31 23:59", {WINTER, WORKS, PARTY}),
    ],
)
def test_a_ban_counts_on_every_local_date_that_it_touches(start, end, expected):
    assert BANS.in_force(at(start), at(end)) == expected


def test_the_last_second_that_a_timestamp_holds():
    assert BANS.in_force(253_402_300_799, 253_402_300_799 + 3600) == {WINTER}


@pytest.mark.parametrize("text", ["", "when it snows", "Nov-"])
def test_a_schedule_that_does_not_parse(text):
    with pytest.raises(ValueError, match="is not a schedule"):
        DatedBans(["Nov-Apr", text], SHANGHAI)
