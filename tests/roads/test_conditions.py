from datetime import date

import pytest

from shunlu.roads.conditions import Times, clauses, other_dates, when_banned, when_permitted
from shunlu.roads.dated_bans import applies_between, parse_schedule


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("no @ (Sa; Su); Yes@wet;", [("no", "Sa; Su"), ("yes", "wet")]),
        ("no @ Sa; Su; yes @ (Mo))", [("no", "Sa; Su"), ("yes", "Mo")]),
        ("delivery;destination @ (Mo", [("delivery;destination", "Mo")]),
        ("no", [("no", "")]),
    ],
)
def test_clauses(text, expected):
    assert clauses(text) == expected


@pytest.mark.parametrize(
    ("condition", "as_ban", "as_permission"),
    [
        ("Mo-Fr 07:00-09:00; PH off", "WEEKLY", "WEEKLY"),
        ("Mo-Fr 07:00-09:00; Jul-Aug off", "WEEKLY", "WEEKLY"),
        ("sunset-sunrise", "WEEKLY", "WEEKLY"),
        ("PH", "WEEKLY", "WEEKLY"),
        ("Mo-Su 00:00-24:00", "ALWAYS", "ALWAYS"),
        ("Nov-Apr", "DATED", "DATED"),
        ("Nov-Apr 08:00-20:00", "DATED", "WEEKLY"),
        ("Nov-Apr; Dec 25 off", "DATED", "WEEKLY"),
        ("Nov-Apr AND Sa-Su", "DATED", "WEEKLY"),
        ("Nov-Apr and weight < 3.5 t", "DATED", "DATED"),
        ("Nov-Apr AND weight>7.5", "NEVER", "NEVER"),
        ("length>7", "NEVER", "NEVER"),
        ("height<2.5", "ALWAYS", "ALWAYS"),
        ("hgv", "NEVER", "NEVER"),
        ("snow; ice", "NEVER", "NEVER"),
        # A carpool may hold the driver alone, or be full.
        ("occupants<2", "ALWAYS", "NEVER"),
        ("occupants>=3", "ALWAYS", "NEVER"),
        *[(text, "UNREADABLE", "UNREADABLE") for text in ("winter", "", '"events"', "Mo-Fr 7-9")],
    ],
)
def test_when_a_condition_holds(condition, as_ban, as_permission):
    assert when_banned(condition).times == Times[as_ban]
    assert when_permitted(condition).times == Times[as_permission]


def applies(schedule, *days):
    parsed = parse_schedule(schedule)
    return [applies_between(parsed, day, day) for day in map(date.fromisoformat, days)]


@pytest.mark.parametrize(
    "condition",
    [
        "2027 Nov 01-2028 Feb 29",
        "2027-11-01 - 2028-02-29",
        "2027 Nov-2028 Feb",
        "2027 Nov 1 18:00-2028 Feb 29 06:00",
        "November–February",
        'Nov-Feb "snow"',
        # Any day may be a holiday.
        "Nov-Feb Sa,Su,PH 10:00-18:00",
        # The weekly part is in force at all times anyway.
        "Mo-Su 07:00-09:00; Nov-Feb",
    ],
)
def test_spellings_of_dates(condition):
    days = "2027-10-31", "2027-11-01", "2028-02-29", "2028-03-01"
    assert applies(when_banned(condition).schedule, *days) == [False, True, True, False]


def test_a_road_is_shut_outside_all_its_permissions():
    shut = other_dates(when_permitted(text).schedule for text in ("May; Jul", "Sep"))
    days = [f"2027-0{month}-15" for month in range(4, 10)]
    assert applies(shut, *days) == [True, False, True, False, True, False]
