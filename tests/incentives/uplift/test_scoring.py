"""Scoring in chunks. In the known model, the arm small adds x."""

import gzip

import duckdb
import pytest

from shunlu.incentives.uplift_model import Prediction, UpliftModel
from shunlu.tables import Column, chunks, read_table
from tests.cli.run import shunlu
from tests.incentives.known_model import rows_of, save_model, write

ADDED = "uplift_small", "uplift_large", "baseline_ordered"


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_IN_A_CHUNK", 8)
    model = save_model(tmp_path / "model")
    return lambda table, out="out.csv", flags=(): shunlu(
        "uplift", "score", table, "--model", model, "--out", tmp_path / out, *flags
    )


def test_chunks_give_the_file_that_one_whole_table_would(score, tmp_path):
    # Two rows a chunk. Only the last row fills the first nameless column, and none the second.
    text = 'Users\nid,x,,\n007,1\n"a\nb",2\n\n=c,3\nd,4,late\n'
    (table := tmp_path / "users[1].csv.gz").write_bytes(gzip.compress(text.encode()))
    assert "Wrote 4 rows" in score(table).out
    whole = read_table(table, [Column("x", "number")], timezone="UTC")
    x = whole.numbers("x")
    whole.write_with(tmp_path / "whole.csv", dict(zip(ADDED, (x, 1.5 * x, 0 * x), strict=True)))
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert list(rows_of(tmp_path / "out.csv")[0]) == ["id", "x", "column_3", *ADDED]


def test_faults_are_counted_over_all_chunks(score, tmp_path):
    rows = ["a,1"] * 9
    rows[5], rows[8] = "b,1,2", "c,1,2"
    ran = score(write(tmp_path / "users.csv", "id,x", *rows))
    assert "Set aside 2 of 9 rows" in ran.out
    assert "2 EXTRA_FIELDS, such as users.csv, row 7" in ran.out
    scores = [row["uplift_small"] for row in rows_of(tmp_path / "out.csv")]
    assert scores == ["1.0"] * 5 + ["", "1.0", "1.0", ""]


def test_unusable_cells_are_counted_over_all_chunks(score, tmp_path, monkeypatch):
    # The known model has no answer for a missing x.
    monkeypatch.setattr(
        UpliftModel, "predict", lambda _, x: Prediction(x[:, 0], x[:, [0, 0]], None)
    )
    ran = score(write(tmp_path / "users.csv", "id,x", *["a,1"] * 3, "b,few", "c,many", "d,many"))
    assert "x has 3 cells that are not numbers, such as 'few'" in ran.out


def test_the_first_chunk_settles_the_decimal_mark(score, tmp_path):
    score(write(tmp_path / "users.csv", "id;x", *["a;0,5"] * 4, "b;1,250"))
    assert rows_of(tmp_path / "out.csv")[-1]["uplift_small"] == "1.25"


@pytest.mark.parametrize("name", ["id", "file_row_number"])
def test_parquet_keeps_its_order_and_types(score, tmp_path, name):
    table = tmp_path / "users.parquet"
    rows = duckdb.sql(f"SELECT 100 - range AS {name}, (range / 4)::FLOAT AS x FROM range(10)")
    rows.write_parquet(str(table))
    assert not score(table, "out.parquet").error
    scored = duckdb.read_parquet(str(tmp_path / "out.parquet"))
    assert scored.types[:2] == ["BIGINT", "FLOAT"]
    assert scored.fetchall() == [(100 - n, n / 4, n / 4, 1.5 * n / 4, 0) for n in range(10)]


def test_a_header_alone_gives_a_header(score, tmp_path):
    assert "Wrote 0 rows" in score(write(tmp_path / "users.csv", "id,x")).out
    assert (tmp_path / "out.csv").read_text().split() == [",".join(("id", "x", *ADDED))]


def test_damage_in_a_late_chunk_leaves_no_file(score, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_IN_A_CHUNK", 8000)
    (table := tmp_path / "users.csv").write_bytes(b"id,x\n" + b"a,1\n" * 10_000 + b"\xff,1\n")
    assert "users.csv is not utf-8" in score(table, flags=["--encoding", "utf-8"]).error
    assert {file.name for file in tmp_path.iterdir()} == {"model", "users.csv"}
