from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, Frame, ReadOptions, Source, read_file, write_table
from shunlu.tables.frames import read_frame
from shunlu.tables.lists import parse_list

NEW_YEAR_S = 1_577_836_800  # 1 January 2020, at midnight in UTC.
EIGHT = pd.to_datetime(["2020-01-01 08:00", None])


def read(values, kind="text", zone="UTC"):
    rows = pd.DataFrame({"x": values}).assign(other=1)
    return read_file(Frame("rows", rows), "rows", [Column("x", kind, False)], ReadOptions(zone))


def source(rows):
    return Source(Frame("rows", rows), "rows", [], ReadOptions())


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([14, np.nan, 123_456_789_012_345], ["14", "", "123456789012345"]),
        ([14.0, 3.0], ["14", "3"]),
        ([1.5, np.nan, np.inf], ["1.5", "", "inf"]),
        ([np.nan, np.nan], ["", ""]),
        (pd.array([2**62 + 1, None]), [str(2**62 + 1), ""]),
        (pd.array([7.0, None], "Float64"), ["7", ""]),
        (pd.Categorical([2**62 + 1, None, 3], [3, 2**62 + 1]), [str(2**62 + 1), "", "3"]),
        (pd.Categorical([1.0, None]), ["1", ""]),
        (pd.Categorical(["007", None, "a"]), ["007", "", "a"]),
        (pd.Categorical([None, None]), ["", ""]),
        (pd.cut([1, np.nan], [0, 2]), ["(0, 2]", ""]),
        ([1, "007", 2.0, 2.5, None, pd.NA, pd.NaT], ["1", "007", "2", "2.5", "", "", ""]),
        ([True, False], ["true", "false"]),
        ([True, None], ["true", ""]),
        (pd.Categorical([True, None]), ["true", ""]),
        ([Decimal("1.50"), Decimal("1E+3"), Decimal("NaN")], ["1.50", "1000", ""]),
        (pd.to_timedelta([90.5, None], unit="s"), ["90.5", ""]),
        (pd.Series([timedelta(days=1), None], dtype=object), ["86400", ""]),
        (pd.PeriodIndex(["2020-01", None], freq="M"), ["2020-01", ""]),
        (pd.arrays.SparseArray([0, 1]), ["0", "1"]),
        (["杭州".encode(), None], ["杭州", ""]),
    ],
)
def test_cells_read_as_a_file_would_have_them(values, cells):
    assert read(values).texts("x") == cells


def test_lists_of_any_kind_are_lists():
    lists = [["a", "杭州"], ("a", "b"), {"b", "a"}, np.array([1, 2]), [np.int64(3)], [], None]
    assert list(map(parse_list, read(lists).texts("x"))) == [
        ("a", "杭州"),
        ("a", "b"),
        ("a", "b"),
        ("1", "2"),
        ("3",),
        (),
        (),
    ]


@pytest.mark.parametrize(
    ("values", "hours"),
    [
        (EIGHT, 0),
        (EIGHT.as_unit("ns"), 0),
        (pd.Categorical(EIGHT), 0),
        (EIGHT.tz_localize("UTC"), 8),
        (EIGHT.tz_localize("Europe/Berlin"), 7),
        (pd.Categorical(EIGHT.tz_localize("Europe/Berlin")), 7),
        (pd.Series([pd.Timestamp("2020-01-01 08:00+02:00"), None], dtype=object), 6),
        ([date(2020, 1, 1), None], -8),
    ],
)
def test_only_a_naive_time_takes_the_zone(values, hours):
    found = read(values, "time", "Asia/Shanghai").numbers("x")
    np.testing.assert_equal(found, [NEW_YEAR_S + 3600 * hours, np.nan])


def test_named_levels_of_the_index_are_columns():
    index = pd.MultiIndex.from_arrays([["b", "a"], [5, 5], [1.0, np.nan]], names=["id", None, "n"])
    rows = pd.DataFrame({"x": [1.5, 2.5]}, index)
    before, opened = rows.copy(), source(rows)
    table = opened.read([Column(name, "text", False) for name in opened.header])
    assert {name: table.texts(name) for name in opened.header} == {
        "id": ["b", "a"],
        "n": ["1", ""],
        "x": ["1.5", "2.5"],
    }
    pd.testing.assert_frame_equal(rows, before)
    assert source(rows.reset_index("id").set_index("id", drop=False)).header == ["id", "x"]


def test_names_need_not_be_text():
    assert source(pd.DataFrame([[1, 2]])).header == ["0", "1"]
    sums = pd.DataFrame({"id": [1], "x": [2]}).groupby("id").agg({"x": ["sum"]}).reset_index()
    assert source(sums).header == ["id", "x_sum"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (pd.DataFrame(), "rows has no columns"),
        (pd.DataFrame({"x": []}), "rows has no usable rows"),
        (pd.DataFrame(columns=["x"]), "rows has no usable rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "X"]), "more than one column x"),
        (pd.DataFrame({"x": ["\ud800"]}), "rows cannot be read"),
    ],
)
def test_what_cannot_be_read_is_named(rows, said):
    with pytest.raises(InvalidInput, match=said):
        source(rows).read([Column("x", "text")]).require_some()


@pytest.mark.parametrize("name", ["t[1].csv", "T.CSV.GZ"])
def test_a_csv_reads_back_as_its_parquet_does(tmp_path, name):
    columns = {
        "trip_id": ["1", "2"],
        "code": ["007", "12"],
        "long": ["1372636858620000589", "1"],
        "=note": ["=1+1", '\'tis, a\r\n"b"'],
        "phone": ["+86138", "-a"],
        "count": np.array([-3, 4]),
        "chance": np.array([1e-7, np.nan]),
        "is_late": np.array([True, False]),
        "time": np.array([1000 * NEW_YEAR_S + 5, None], "datetime64[ms]"),
    }
    for file in (name, "t.parquet"):
        write_table(tmp_path / file, columns)
    found = read_frame(tmp_path / name)
    pd.testing.assert_frame_equal(found, read_frame(tmp_path / "t.parquet"))
    assert (list(found["code"]), found["=note"][0]) == (["007", "12"], "=1+1")


def test_a_csv_with_no_rows_keeps_its_columns(tmp_path):
    write_table(tmp_path / "t.csv", {"a": [], "b": []})
    assert read_frame(tmp_path / "t.csv").to_dict("list") == {"a": [], "b": []}
