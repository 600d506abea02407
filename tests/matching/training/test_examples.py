import duckdb
import numpy as np
import pytest

from shunlu.events.logs import LogReader
from shunlu.matching.ranking.features import HABITS
from shunlu.matching.ranking.ranker import Ranker
from shunlu.matching.ranking.rules import RULES
from shunlu.matching.training.examples import FeatureSource, read_logged_data
from shunlu.matching.training.habits import habits_by_day
from shunlu.models.repository import Repository
from shunlu.simulator.drivers import Driver
from tests.cli.run import shunlu
from tests.matching.training.tables_of_logs import (
    DAY_S,
    HOUR_S,
    MONDAY_S,
    choices,
    imported,
    shown,
    write_csv,
)
from tests.simulator.small_market import simulate


def columns_of(data):
    parts = data.split.parts().values()
    features = np.concatenate([part.features for part in parts])
    return dict(zip(data.split.test.names, features.T, strict=True))


def test_training_rows_are_the_values_that_were_served(tmp_path, monkeypatch):
    rankings, served = [], []
    rank, look_at = Ranker.rank, Driver.look_at

    def noting_rank(*arguments):
        ranked = rank(*arguments)
        rankings.extend(ranked)
        return ranked

    def noting_look(*arguments):
        visit, ranking = look_at(*arguments), rankings[-1]
        if ranking.query.scene == "one_off":
            served.append(ranking.features[: visit.shown])
        return visit

    monkeypatch.setattr(Ranker, "rank", noting_rank)
    monkeypatch.setattr(Driver, "look_at", noting_look)
    assert not simulate(tmp_path, orders=3000, drivers=900).error

    trained_on = columns_of(read_logged_data(FeatureSource(LogReader(tmp_path), []), "one_off"))
    expected = dict(zip(rankings[0].layout.names, np.concatenate(served).T, strict=True))
    assert expected.keys() - trained_on.keys() == {"weekday", "pickup_walk_m", "dropoff_walk_m"}
    for name, values in trained_on.items():
        np.testing.assert_array_equal(values, expected[name], name)


def test_habits_by_hand(tmp_path):
    rows = [
        shown(1, HOUR_S, "a", 1, detour_s=100, driver_id="d"),
        shown(1, HOUR_S, "b", 0, detour_s=900, driver_id="d"),
        shown(2, DAY_S + HOUR_S, "c", 1, detour_s=300, driver_id="d", cancelled=1),
        # It is due only after midnight, so it counts from the midnight after that.
        shown(3, 2 * DAY_S - 60, "d", 0, detour_s=900, driver_id="d"),
    ]
    imported(tmp_path, rows)
    habits = habits_by_day(LogReader(tmp_path / "logs", complete=True))
    assert habits.names == HABITS

    def known(after_s):
        """Accepted, acceptance, cancellation and the mean detour of the accepted."""
        return habits.at("d", MONDAY_S + after_s)[:4]

    assert np.isnan(known(DAY_S)).all()
    assert known(DAY_S + 1) == pytest.approx([1, 1 / 2, 0, 100])
    assert known(2 * DAY_S + 1) == pytest.approx([2, 2 / 3, 1 / 2, 200])
    assert known(3 * DAY_S + 1) == pytest.approx([2, 2 / 4, 1 / 2, 200])


def test_a_row_has_only_the_habits_of_earlier_days(tmp_path):
    imported(tmp_path, [row | {"driver_id": "d"} for row in choices()])
    source = FeatureSource.of(LogReader(tmp_path / "logs", complete=True), None)
    accepted = columns_of(read_logged_data(source, "one_off"))["habit.accepted"][::4]
    # One acceptance an hour. Midnight's own request does not yet see the day that it ends.
    np.testing.assert_array_equal(
        accepted, [np.nan] * 25 + [24] * 24 + [48] * 24 + [72] * 24 + [96] * 3
    )


def test_a_loaded_profile_counts_only_after_its_time(tmp_path):
    imported(tmp_path, [row | {"driver_id": "d"} for row in choices()])
    rows = [{"user_id": "d", "as_of": MONDAY_S + h * HOUR_S, "Stars": h} for h in (30, 10)]
    table = write_csv(tmp_path / "users.csv", rows)
    shunlu("profiles", "load", table, "--models", tmp_path / "models", "--promote")
    logs = LogReader(tmp_path / "logs", complete=True)
    data = read_logged_data(FeatureSource.of(logs, Repository(tmp_path / "models")), "one_off")
    stars = columns_of(data)["profile.stars"][::4]
    np.testing.assert_array_equal(stars, [np.nan] * 11 + [10] * 20 + [30] * 69)


@pytest.mark.parametrize(("complete", "waiting"), [(False, 1), (True, 0)])
def test_requests_whose_outcome_is_not_yet_due_are_left_out(tmp_path, complete, waiting):
    imported(tmp_path, choices())
    data = read_logged_data(
        FeatureSource(LogReader(tmp_path / "logs", complete=complete), []), "one_off"
    )
    assert len(columns_of(data)["price_minor"]) == 4 * (100 - waiting)
    assert f"{waiting} requests are not yet due" in data.notes[0]


def test_sorted_lists_are_left_out_also_beside_logs_that_have_no_such_column(tmp_path):
    imported(tmp_path, choices())
    (file,) = (tmp_path / "logs/responses").glob("*.parquet")
    duckdb.sql(f"""
        CREATE OR REPLACE TABLE logged AS FROM '{file}';
        COPY (FROM logged WHERE request_id::INT < 70) TO '{file}';
        COPY (
            SELECT *, if(request_id::INT < 90, 'price', '') AS sort_by
            FROM logged WHERE request_id::INT >= 70
        ) TO '{file.with_name("later.parquet")}';
    """)
    source = FeatureSource(LogReader(tmp_path / "logs", complete=True), [])
    data = read_logged_data(source, "one_off")
    assert sorted({*(data.times_s - MONDAY_S) / HOUR_S}) == [*range(70), *range(90, 100)]
    assert "20 requests with a `sort_by` are left out." in data.notes


def test_logs_that_lack_the_walks_and_the_time_overlap_mix_with_later_ones(tmp_path):
    rows = [row | {"solo_s": 300, "detour_s": 100} for row in choices()]
    later = {"time_overlap": 0.9, "pickup_walk_m": 50, "dropoff_walk_m": 70}
    imported(tmp_path, rows[:120])
    (file,) = (tmp_path / "logs/responses").glob("*.parquet")
    duckdb.sql(f"""
        CREATE OR REPLACE TABLE logged AS SELECT * EXCLUDE ({", ".join(later)}) FROM '{file}';
        COPY logged TO '{file}';
    """)
    table = write_csv(tmp_path / "later.csv", [row | later for row in rows[120:]])
    shunlu("logs", "import", table, "--out", tmp_path / "logs", "--timezone", "UTC")
    source = FeatureSource(LogReader(tmp_path / "logs", complete=True), [])
    columns = columns_of(read_logged_data(source, "one_off"))
    # Earlier riders stopped at the door, and each made a drive of 300 s one of 400 s.
    for name, earlier in zip(later, (0.75, 0, 0), strict=True):
        assert columns[name].tolist() == pytest.approx([earlier] * 120 + [later[name]] * 280)


def test_the_baseline_reads_the_overlap_where_no_time_is_known(tmp_path):
    imported(tmp_path, [row | {"overlap": 0.5, "shared_fraction": 0.25} for row in choices()])
    data = read_logged_data(FeatureSource(LogReader(tmp_path / "logs"), []), "one_off")
    assert data.rule_scores(RULES["on_the_way"]) == pytest.approx(0.8 * 0.5 + 0.2 * 0.25)
