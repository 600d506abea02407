import csv
import re
import subprocess
import sys

import pytest

# As in a serving install, where importing it fails.
WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
from shunlu.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-c", WITHOUT_TORCH, "demo", "--all", "--out", out]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-2000:]
    return ran, out


def test_each_service_answers_from_the_model_that_was_just_trained(demo):
    ran, _ = demo
    assert dict(re.findall(r"^  (\w+), by (\S+):", ran.stdout, re.M)) == {
        "GetCoupons": "coupons/1",
        "GetSubsidy": "subsidy/1",
        "AssessRisk": "risk/1",
        "JudgeDispute": "responsibility/1",
        "PredictDeliveries": "eta/1",
        "Recommend": "travel/1",
    }
    assert "ReportPoints: The car has stood" in ran.stdout


def test_the_demo_serves_a_trained_model_and_draws_the_same_answer(demo):
    ran, tmp_path = demo
    trip_id, feasible, ranker = re.search(
        r"(\S+) has ([\d,]+) feasible orders\..* (\S+):", ran.stdout
    ).groups()
    assert ranker != "rule"
    assert "p50" in ran.stdout
    assert "roads build" in ran.stdout
    with (tmp_path / "matches.csv").open(newline="") as file:
        from_files = [row for row in csv.DictReader(file) if row["trip_id"] == trip_id]
    assert from_files[0]["feasible_count"] == feasible.replace(",", "")
    assert f"Trip {trip_id}" in (tmp_path / "map.html").read_text(encoding="utf-8")


def test_the_demo_assigns_more_riders_than_booking_in_turn(demo):
    ran, out = demo
    served, in_turn = (
        int(each.replace(",", ""))
        for each in re.search(
            r"(\S+) of \S+ orders ride.*\n.* serves (\S+), so", ran.stdout
        ).groups()
    )
    assert len((out / "assignment.csv").read_text().splitlines()) - 1 == served > in_turn


def test_the_demo_shows_a_rider_who_fits_only_by_walking(demo):
    ran, out = demo
    *ids, to_m, from_m = re.search(
        r"(\S+) fits (\S+) only by walking: (\d+) m to the pickup and (\d+) m", ran.stdout
    ).groups()
    with (out / "matches.csv").open(newline="") as file:
        (row,) = (row for row in csv.DictReader(file) if [row["order_id"], row["trip_id"]] == ids)
    walks_m = [float(row["pickup_walk_m"]), float(row["dropoff_walk_m"])]
    assert walks_m == pytest.approx([int(to_m), int(from_m)], abs=0.6)
    assert 0 < max(walks_m) <= 300
