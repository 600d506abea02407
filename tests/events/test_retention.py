import shutil
from types import SimpleNamespace

import pytest

from shunlu.events.event import Kind
from shunlu.experiments.design import Arm, Experiment
from tests.events.serving import event, logged, opened_app, search
from tests.matching.books import DAY_S, HOUR_S, NOW_S, order, put

GB = 10**9


@pytest.fixture
def disk(monkeypatch):
    disk = SimpleNamespace(total=100 * GB, free=50 * GB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    return disk


def log_hours(app, count):
    """Writes a file for each hour, and returns the size of one."""
    for hour in range(count):
        app.recorder.folder.add("responses", {"n": [hour]}, NOW_S + hour * HOUR_S)
    return next(app.recorder.folder.path.rglob("*.parquet")).stat().st_size


def hours_in(state):
    names = (
        file.relative_to(state / "logs/responses") for file in state.glob("logs/r*/**/*.parquet")
    )
    # NOW_S is at 07:00.
    return sorted(int(str(name)[11:13]) - 7 for name in names)


def start_experiment(app, now_s):
    app.experiments.start(Experiment(name="x", arms=(Arm("a"), Arm("b"))), lambda _: None, now_s)


@pytest.mark.parametrize("limit", [{"keep_days": 0.01}, {"max_gb": 1e-9}])
def test_an_experiments_logs_stay_until_a_week_after_its_stop(tmp_path, limit):
    with opened_app(tmp_path, logs=limit) as app:
        log_hours(app, 4)
        start_experiment(app, NOW_S + 2.5 * HOUR_S)
        app.maintain(NOW_S + 40 * DAY_S)
        assert hours_in(tmp_path) == [2, 3]
        app.experiments.stop("x", NOW_S + 40 * DAY_S)
        app.maintain(NOW_S + 46 * DAY_S)
        assert hours_in(tmp_path) == [2, 3]
        app.maintain(NOW_S + 47 * DAY_S)
        assert hours_in(tmp_path) == []


@pytest.mark.parametrize(("total", "kept_free"), [(100 * GB, 2 * GB), (5 * GB, GB // 2)])
def test_the_oldest_hours_give_way_on_a_disk_that_fills(tmp_path, disk, total, kept_free):
    with opened_app(tmp_path) as app:
        hour_bytes = log_hours(app, 4)
        disk.total, disk.free = total, kept_free
        app.maintain(NOW_S)
        assert hours_in(tmp_path) == [0, 1, 2, 3]
        disk.free -= hour_bytes + 1
        app.maintain(NOW_S)
        assert hours_in(tmp_path) == [2, 3]
        assert app.recorder.retention.evicted_bytes == 2 * hour_bytes


def test_a_full_disk_takes_an_experiments_logs_only_once_it_has_stopped(tmp_path, disk):
    with opened_app(tmp_path) as app:
        log_hours(app, 3)
        start_experiment(app, NOW_S + HOUR_S)
        disk.free = 0
        app.maintain(NOW_S + DAY_S)
        assert hours_in(tmp_path) == [1, 2]
        # Nor is there room to merge them.
        assert not any(tmp_path.glob("logs/responses/*.parquet"))
        app.experiments.stop("x", NOW_S + DAY_S)
        app.maintain(NOW_S + DAY_S)
        assert hours_in(tmp_path) == []


@pytest.mark.parametrize("workers", [1, 2])
def test_without_room_neither_the_logs_nor_the_journal_grow(tmp_path, disk, workers):
    settings = {"roads": None, "no_map": True, "workers": workers}
    with opened_app(tmp_path, **settings) as app:
        disk.free = GB - 1
        app.recorder.record([event(Kind.SHOWN, "r", id) for id in ("old", "older")], NOW_S)
        app.recorder.record([event(Kind.SHOWN, "r", "recent")], NOW_S + 10 * 60)
        app.maintain(NOW_S + 34 * 60)
        assert app.recorder.journal.dropped == 0
        app.maintain(NOW_S + 36 * 60)
        assert (app.recorder.journal.dropped, len(app.store.entries(0, 9))) == (2, 1)
        assert not any(tmp_path.glob("logs/**/*.parquet"))
    with opened_app(tmp_path, NOW_S + 37 * 60, **settings) as app:
        disk.free = 50 * GB
        app.maintain(NOW_S + 37 * 60)
    assert logged(tmp_path / "logs", "events", "item_id") == [("recent",)]


def test_events_are_logged_once_while_only_the_store_is_full(tmp_path, disk):
    settings = {"roads": None, "no_map": True, "logs": {"min_free_gb": 0}}
    with opened_app(tmp_path, **settings) as app:
        app.recorder.record([event(Kind.SHOWN, "r", "once")], NOW_S)
        disk.free = 0
        app.recorder.flush(NOW_S)
    with opened_app(tmp_path, **settings) as app:
        app.recorder.flush(NOW_S)
    assert logged(tmp_path / "logs", "events", "item_id") == [("once",)]


def test_a_response_for_which_there_is_no_room_is_counted_and_still_remembered(tmp_path, disk):
    with opened_app(tmp_path) as app:
        put(app.book, order("o"))
        disk.free = GB - 1
        request, _ = search(app)
        app.maintain(NOW_S)
        assert (app.recorder.responses.dropped, hours_in(tmp_path)) == (1, [])
        assert app.recorder.record([event(Kind.SHOWN, request, "o")], NOW_S)[0].topic == "order"


def test_the_logs_go_on_after_their_folder_was_removed(tmp_path):
    with opened_app(tmp_path) as app:
        shutil.rmtree(tmp_path / "logs")
        search(app)
        app.maintain(NOW_S)
    assert hours_in(tmp_path) == [0]
