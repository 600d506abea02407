import csv
import re
import subprocess
import sys


def test_the_demo_serves_a_trained_model_and_draws_the_same_answer(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "shunlu", "demo", "--out", tmp_path]
    ran = subprocess.run(command, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr[-2000:]
    imported = re.findall(r"^import time:.*\| +(\w+)", ran.stderr, re.M)
    assert "lightgbm" in imported
    assert "torch" not in imported
    feasible, trip_id, ranker = re.search(
        r"([\d,]+) orders fit (\S+)\..* (\S+):", ran.stdout
    ).groups()
    assert ranker != "rule"
    assert "p50" in ran.stdout
    assert "roads build" in ran.stdout
    with (tmp_path / "matches.csv").open(newline="") as file:
        from_files = [row for row in csv.DictReader(file) if row["trip_id"] == trip_id]
    assert from_files[0]["feasible_count"] == feasible.replace(",", "")
    assert f"Trip {trip_id}" in (tmp_path / "map.html").read_text(encoding="utf-8")
