import csv
import re

from tests.cli.run import shunlu


def test_the_demo_serves_a_trained_model_and_draws_the_same_answer(tmp_path):
    ran = shunlu("demo", "--out", tmp_path)

    assert not ran.error
    feasible, trip_id, ranker = re.search(r"([\d,]+) orders fit (\S+)\..* (\S+):", ran.out).groups()
    assert ranker != "rule"
    assert "p50" in ran.out
    assert "roads build" in ran.out
    with (tmp_path / "matches.csv").open(newline="") as file:
        from_files = [row for row in csv.DictReader(file) if row["trip_id"] == trip_id]
    assert from_files[0]["feasible_count"] == feasible.replace(",", "")
    assert f"Trip {trip_id}" in (tmp_path / "map.html").read_text(encoding="utf-8")
