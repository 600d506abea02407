import duckdb
import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.tables import Column, read_table, write_table

SUFFIXES = [".csv", ".csv.gz", ".parquet"]
RESULT = {
    "id": ["007", "a,b", ""],
    "score": np.array([-1.5, np.nan, 2]),
    "count": [2**63 + 1, None, 3],
    "at": np.array(["1970-01-01T00:01", "NaT", "1970-01-01T00:00:00.25"], "datetime64[ms]"),
}
COLUMNS = [
    Column("id", "text"),
    Column("score", "number"),
    Column("count", "integer"),
    Column("at", "time"),
]


def types_in(path):
    rows = duckdb.read_parquet(str(path))
    return dict(zip(rows.columns, map(str, rows.types), strict=True))


def test_csv_text(tmp_path):
    write_table(tmp_path / "new" / "out.csv", RESULT)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["out.csv"]
    assert (tmp_path / "new" / "out.csv").read_text().splitlines() == [
        "id,score,count,at",
        "007,-1.5,9223372036854775809,1970-01-01T00:01:00Z",
        '"a,b",,,',
        ",2.0,3,1970-01-01T00:00:00.25Z",
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(tmp_path / f"out{suffix}", RESULT)
    table = read_table(tmp_path / f"out{suffix}", COLUMNS, timezone="Asia/Shanghai")
    assert table.texts("id") == RESULT["id"]
    assert table.integers("count") == RESULT["count"]
    np.testing.assert_equal(table.numbers("score"), RESULT["score"])
    np.testing.assert_equal(table.numbers("at"), [60, np.nan, 0.25])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table(path, {name: values[:0] for name, values in RESULT.items()})
    read_table(path, COLUMNS, timezone="UTC").write_with(path, {"error": []})
    assert len(read_table(path, [*COLUMNS, Column("error", "text")], timezone="UTC")) == 0


def test_formulas_stay_text_and_read_back(tmp_path):
    path, cells = tmp_path / "out.csv", ["=1+1", "+44", "@home", "-2+3", "-73.5", "a=b"]
    write_table(path, {"=x": np.array(cells)})
    assert path.read_text().split() == ["'=x", "'=1+1", "+44", "'@home", "'-2+3", "-73.5", "a=b"]
    assert read_table(path, [Column("=x", "text")], timezone="UTC").texts("=x") == cells


def test_added_columns_join_every_row_of_the_users(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("Title\nID;Error;Note;\n007;old;-1,5;\n\n008\n009;;a;b;c\n")
    table = read_table(path, COLUMNS[:1], timezone="UTC")
    table.write_with(path, {"time_s": [1.5, np.nan, None], "error": [None, "OFF_ROAD", ""]})
    assert path.read_text().splitlines() == [
        "ID,error,Note,column_4,time_s",
        '007,,"-1,5",,1.5',
        "008,OFF_ROAD,,,",
        '009,,a,"b,c",',
    ]


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "out.parquet"
    write_table(path, RESULT)
    read_table(path, COLUMNS, timezone="UTC").write_with(path, {"fits": np.ones(3, bool)})
    assert types_in(path) == {
        "id": "VARCHAR",
        "score": "DOUBLE",
        "count": "UBIGINT",
        "at": "TIMESTAMP WITH TIME ZONE",
        "fits": "BOOLEAN",
    }


def test_parquet_from_elsewhere(tmp_path):
    path = tmp_path / "in.parquet"
    duckdb.sql(
        """FROM (VALUES (NULL, NULL), ([1, 2], TIMESTAMP '1970-01-01 08:01')) t(trace, "at")"""
    ).write_parquet(str(path))
    table = read_table(path, COLUMNS[3:], timezone="Asia/Shanghai")
    # The empty row is no row, and a timestamp without a zone is local: eight hours ahead.
    assert (table.row_numbers.tolist(), table.numbers("at").tolist()) == ([2], [60])


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InvalidInput, match=r"folder\.csv cannot be written"):
        write_table(tmp_path / "folder.csv", RESULT)
    with pytest.raises(InvalidInput, match=r"out\.xlsx must end in \.csv"):
        write_table(tmp_path / "out.xlsx", RESULT)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]
