import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, read_table

MARCH_1 = 1_362_096_000  # 2013-03-01 00:00 UTC: 15,765 days of 86,400 s.
HOUR, DAY = 3600, 86_400
EVENING = MARCH_1 + (20 + 5) * HOUR + 1800  # 20:30 in New York, five hours behind.


@pytest.fixture
def read(tmp_path):
    def read(kind, *cells, **options):
        path = tmp_path / "values.csv"
        path.write_text("id|x\n" + "".join(f"a|{cell}\n" for cell in cells), encoding="utf-8")
        return read_table(path, [Column("x", kind)], timezone="America/New_York", **options)

    return read


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("number", ["1.234", "−2.5", "+3e2", ".5"], [1.234, -2.5, 300, 0.5]),
        ("number", ["1,234", "2,5"], [1.234, 2.5]),
        ("number", ["1,234.5", "1.234,5", "1\u00a0234,5"], [1234.5] * 3),
        ("number", ["40.745", "40.746", "40,5"], [40.745, 40.746, 40.5]),
        ("integer", ["12.0", "-3", "1e3", "1,234,567"], [12, -3, 1000, 1_234_567]),
        ("boolean", ["TRUE", "no", "1", "F"], [1, 0, 1, 0]),
    ],
)
def test_numbers(read, kind, cells, expected):
    assert read(kind, *cells).numbers("x").tolist() == expected


@pytest.mark.parametrize("cell", ["0001-01-01T00:00:00Z", "9999-12-31 23:59:59"])
def test_a_placeholder_for_no_time_is_a_bad_value(read, cell):
    assert "is not from 1900 to 2100" in str(read("time", cell).problems[0])


def test_integers_are_exact(read):
    assert read("integer", 2**64 - 1, -(2**63)).integers("x") == [2**64 - 1, -(2**63)]


@pytest.mark.parametrize(
    "cell",
    [
        "2013-03-01 20:30",
        "2013-03-02T01:30:00Z",
        "2013-03-02 09:30:00.000 +0800",
        "2013-03-02 01:30:00 UTC",
        "2013/3/1 8:30 PM",
        "2013-03-01 20.30",
        "2013年3月1日 20:30",
        "1 Mar 2013 20:30",
        "01-MAR-13 08.30.00 PM",
        "Friday, March 1st, 2013 at 8:30\u202fp.m.",
        "Sat, 02 Mar 2013 01:30:00 GMT",
        EVENING,
        EVENING * 1000,
    ],
)
def test_spellings_of_one_time(read, cell):
    assert read("time", cell).numbers("x").tolist() == [EVENING]


def test_midnight_and_noon(read):
    table = read("time", "2013-03-01", "2013-03-01 12:00 AM", "2013-03-01 12 pm")
    assert (table.numbers("x") - MARCH_1).tolist() == [5 * HOUR, 5 * HOUR, 17 * HOUR]


def test_one_date_or_the_flag_settles_the_order(read):
    assert read("time", "1/3/13 20:30", "28/2/13").numbers("x")[0] == EVENING
    assert read("time", "03/01/2013 20:30", "02/28/2013").numbers("x")[0] == EVENING
    assert read("time", "03/03/2013 20:30").numbers("x")[0] == EVENING + 2 * DAY
    table = read("time", "01.03.2013 20:30", "02.28.2013", date_order="dmy")
    assert table.numbers("x")[0] == EVENING
    assert "order, dmy" in str(table.problems[1])


@pytest.mark.parametrize("others", [[], ["99/01/2013"], ["13/01/2013", "01/13/2013"]])
def test_an_unsettled_order_is_refused(read, others):
    with pytest.raises(InvalidInput, match=r"row 2: x: '03/01/2013' .*--date-order"):
        read("time", *["03/01/2013"] * 3, *others)


def test_a_stray_ambiguous_date_costs_one_row(read):
    table = read("time", "2013-03-01", "03/01/2013", "2013-03-01")
    assert [(i, p.reason) for i, p in table.problems.items()] == [(1, "AMBIGUOUS_DATE")]


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("number", "-inf", "not a finite number"),
        ("number", "1_0", "not a number"),
        ("number", "12 km", "not a number"),
        ("number", "1,234", "could be 1234 or 1.234"),
        ("integer", "1.5", "not a whole number"),
        ("integer", "1e30", "64 bits"),
        ("integer", ".", "not a number"),
        ("boolean", "maybe", "not true or false"),
        ("time", "08:30", "not a date and time"),
        ("time", "2013-03-01 08:30 CST", "not a date and time"),
        ("time", "2013-02-30 08:30", "not on the calendar"),
        ("time", "41334.35", "not Unix seconds"),
        ("time", "20130301083000", "not Unix seconds"),
        ("time", "2013-03-10 02:30", "America/New_York skips"),
        ("time", "2013-11-03 01:30", "America/New_York repeats"),
    ],
)
def test_a_bad_value_is_quoted_with_its_cause(read, kind, cell, cause):
    problem = read(kind, cell).problems[0]
    assert problem.reason == "BAD_VALUE"
    assert str(problem).startswith(f"x: {cell!r} ")
    assert cause in str(problem)


def test_na_is_blank_except_in_text(read):
    assert read("number", "NA").problems[0].reason == "MISSING_VALUE"
    assert read("text", "NA").texts("x") == ["NA"]
