import resource
from pathlib import Path

import pytest

from shunlu.errors import Exhausted, InvalidInput
from shunlu.events import responses
from shunlu.events.event import Kind
from shunlu.events.folder import LogFolder
from shunlu.events.logs import LogReader
from shunlu.experiments.running import logged_experiment
from shunlu.store.records import Removal
from tests.events.serving import event, logged, opened_app, search
from tests.matching.books import DAY_S, HOUR_S, NOW_S, order, put

OUTCOMES = """SELECT item_id, position, shown, clicked, accepted, completed, cancelled
    FROM outcomes ORDER BY item_id"""


def rows(logs, sql):
    return list(zip(*(column.tolist() for column in logs.columns(sql).values()), strict=True))


def files(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_repeats_count_once_in_any_order_however_late(tmp_path):
    with opened_app(tmp_path) as app:
        put(app.book, *map(order, "abcd"))
        request, _ = search(app)
        early = [event(Kind.COMPLETED, request, "a"), event(Kind.SHOWN, request, "c", position=9)]
        app.recorder.record(early * 2, NOW_S)
        app.recorder.flush(NOW_S)
    with opened_app(tmp_path, NOW_S + DAY_S) as app:
        late = [event(Kind.CANCELLED, request, "b"), event(Kind.ACCEPTED, request, "a")]
        app.recorder.record(late + early, NOW_S + DAY_S)
        app.maintain(NOW_S + DAY_S)
    assert rows(LogReader(tmp_path / "logs"), OUTCOMES) == [
        ("a", 1, True, True, True, True, False),
        ("b", 2, True, True, True, False, True),
        ("c", 9, True, False, False, False, False),
        ("d", 4, False, False, False, False, False),
    ]


def test_postings_and_expiries_are_logged_but_not_stale_or_rejected_writes(tmp_path):
    with opened_app(tmp_path) as app:
        put(app.book, order("unseen", version=2), order("unseen", version=1), order("removed"))
        app.book.remove([Removal("order", "removed")], NOW_S)
        put(app.book, order("removed"), order("past", at_s=NOW_S - DAY_S))
        app.maintain(NOW_S + 2 * DAY_S)
    assert logged(tmp_path / "logs", "events", "kind, topic, item_id") == [
        ("expired", "order", "unseen"),
        ("posted", "order", "removed"),
        ("posted", "order", "unseen"),
    ]


def test_an_empty_response_is_logged_too(tmp_path):
    with opened_app(tmp_path) as app:
        request, _ = search(app)
        app.maintain(NOW_S)
    found = logged(tmp_path / "logs", "responses", "request_id, user_id, ranker, item_id, rank")
    assert found == [(request, "driver", "rule", "", 0)]


def test_a_response_is_on_disk_a_second_later(tmp_path):
    with opened_app(tmp_path) as app:
        app.maintain(NOW_S)
        request, _ = search(app)
        app.maintain(NOW_S + 1)
        assert logged(tmp_path / "logs", "responses", "request_id") == [(request,)]


def test_responses_beyond_the_buffer_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(responses, "MAX_WAITING_ROWS", 1)
    with opened_app(tmp_path) as app:
        for _ in range(3):
            search(app)
        app.maintain(NOW_S)
        assert app.recorder.responses.dropped == 2
    assert len(logged(tmp_path / "logs", "responses", "request_id")) == 1


def test_a_requests_attributes_count_towards_the_buffer_in_each_row(tmp_path, monkeypatch):
    # Ten rows of 50,000 characters count as 1,000 rows more. Counted once, they would be 100.
    monkeypatch.setattr(responses, "MAX_WAITING_ROWS", 1000)
    with opened_app(tmp_path) as app:
        put(app.book, *map(order, "abcdefghij"))
        _, ranking = search(app)
        ranking.request_attributes = {str(key): "x" * 250 for key in range(200)}
        for id in "12":
            app.recorder.responses.add(ranking.response(id))
        assert app.recorder.responses.dropped == 1


def test_a_full_store_does_not_repeat_events_in_the_logs(tmp_path, monkeypatch):
    def full(*_, **__):
        raise Exhausted("DISK_FULL", "full")

    with opened_app(tmp_path) as app:
        put(app.book, order("o"))
        monkeypatch.setattr(app.book.store, "commit", full)
        with pytest.raises(Exhausted):
            app.recorder.flush(NOW_S)
        app.recorder.flush(NOW_S)
    assert logged(tmp_path / "logs", "events", "item_id") == [("o",)]


def test_a_write_that_runs_out_of_room_leaves_no_torn_file_and_loses_no_event(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with opened_app(tmp_path) as app:
        put(app.book, order("o"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            with pytest.raises(InvalidInput, match="cannot be written"):
                app.recorder.flush(NOW_S)
            assert search(app)[1].ids == ["o"]
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert files(tmp_path / "logs") == []
        app.recorder.flush(NOW_S)
    assert logged(tmp_path / "logs", "events", "item_id") == [("o",)]


def test_an_hour_is_not_merged_while_a_flush_may_still_add_to_it(tmp_path):
    with opened_app(tmp_path) as app:
        search(app)
        app.recorder.maintain(NOW_S + HOUR_S - 1)
        app.recorder.compact(NOW_S + HOUR_S)
        assert not any(tmp_path.glob("logs/*/*.parquet"))
        app.maintain(NOW_S + HOUR_S + 5)
    assert files(tmp_path / "logs") == ["responses/2027-01-04T07.parquet"]


def test_logs_without_reactions_or_columns_say_so(tmp_path):
    with opened_app(tmp_path) as app:
        with pytest.raises(InvalidInput, match="holds no responses"):
            LogReader(tmp_path / "logs")
        put(app.book, order("o"))
        search(app)
        app.maintain(NOW_S)
    with pytest.raises(InvalidInput, match=r"no events.*RecordEvents"):
        LogReader(tmp_path / "logs")
    LogFolder(tmp_path / "other").add("responses", {"request_id": ["r"]}, NOW_S)
    with pytest.raises(InvalidInput, match="lacks the columns time, topic"):
        LogReader(tmp_path / "other")


def test_logs_of_format_1_open_whole():
    """Every later release must read these files, so they are never edited."""
    folder = Path(__file__).with_name("format_1")
    logs = LogReader(folder)
    assert rows(logs, OUTCOMES) == [
        ("a", 1, True, True, True, True, False),
        ("b", 2, True, False, False, False, False),
    ]
    assert rows(logs, "SELECT user_id, time_s FROM requests") == [("driver", NOW_S)]
    assert rows(logs, "SELECT price_minor FROM outcomes ORDER BY item_id") == [(1200,), (800,)]
    kinds = [[each.kind for each in events] for _, _, events in logs.journal()]
    assert kinds == [["posted", "posted"], ["shown", "shown", "completed"]]
    assert [arm.name for arm in logged_experiment(folder, "trial").arms] == ["old", "new"]
