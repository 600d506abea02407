"""These faults need several processes. Most of test_watches.py runs on two as well."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import Mock, patch

import pytest

from shunlu.errors import NotFound, Unavailable
from shunlu.experiments.running import Experiments
from shunlu.models.live import ModelSnapshot
from shunlu.platform import Platform
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.watches import PointReport, TripUpdate, Watches
from shunlu.store.records import Record
from shunlu.store.redis import RedisStore
from shunlu.store.sqlite import SqliteStore
from tests.safety.watch.rides import (
    START_S,
    TURNING_BACK,
    Balancer,
    drive,
    heard,
    stop,
    stored_trip,
    timeline,
    two_processes,
    watching,
)
from tests.safety.watch.samples import FORMAT_1
from tests.store.valkey import running_valkey

POINTS = drive(*TURNING_BACK)
LOST = Unavailable("STORE_LOST", "it does not answer.")


@pytest.fixture
def pair(tmp_path):
    with two_processes(tmp_path) as both:
        both.start("t", [stop(5000)], START_S, START_S)
        yield both.processes


@contextmanager
def overtaken_by(rival):
    """The rival acts between the next writer's read and its write."""
    write, rivals = SqliteStore.commit, [rival]

    def late(*arguments, **options):
        if rivals:
            rivals.pop()()
        return write(*arguments, **options)

    with patch.object(SqliteStore, "commit", late):
        yield
    assert not rivals


def heard_by_each(processes, now_s):
    for watches in processes:
        watches.catch_up(now_s)
    return [heard(watches) for watches in processes]


def test_a_batch_and_its_retry_at_once_raise_one_alert(pair):
    first, second = pair
    report, now_s, replies = PointReport(POINTS[:100]), START_S + 500, []
    first.feed.count, second.feed.count = Mock(), Mock()
    with overtaken_by(lambda: replies.append(second.report("t", report, now_s))):
        replies.append(first.report("t", report, now_s))
    assert [(len(news.raised), len(news.alerts)) for news in replies] == [(1, 1), (0, 1)]
    assert heard_by_each(pair, now_s) == [["+deviation"]] * 2
    assert (first.feed.count.call_count, second.feed.count.call_count) == (0, 1)


def test_threads_of_both_lose_no_point(pair, tmp_path):
    def send(i):
        return (
            pair[i % 2].report("t", PointReport(POINTS[5 * i : 5 * i + 5]), START_S + 1100).raised
        )

    with ThreadPoolExecutor(4) as threads:
        raised = [alert for alerts in threads.map(send, range(45)) for alert in alerts]
    assert len(stored_trip(tmp_path, "t", START_S).points) == len(POINTS) == 221
    ended = pair[0].end("t", START_S + 1100)
    assert [each[:3] for each in timeline(ended.alerts)] == [("deviation", 210, 450)]
    assert [alert.id for alert in raised + ended.raised].count(ended.alerts[0].id) == 1


def test_two_maintenance_rounds_at_once_raise_one_alert_for_each_trip(pair):
    first, second = pair
    second.start("u", [stop(5000)], START_S, START_S)
    with overtaken_by(lambda: second.maintain(START_S + 180)):
        first.maintain(START_S + 180)
    assert heard_by_each(pair, START_S + 180) == [["+lost_signal"] * 2] * 2


@pytest.mark.parametrize("now_s", [START_S + 180, START_S + 7200])
def test_a_report_that_overtakes_maintenance_saves_its_own_trip_only(pair, now_s):
    first, second = pair
    second.start("u", [stop(5000)], START_S, START_S)
    with overtaken_by(lambda: second.report("t", PointReport(POINTS[:30]), now_s)):
        first.maintain(now_s)
    spared, silent = (first.trace(id, now_s) for id in "tu")
    assert (spared.state, spared.alerts, len(silent.alerts)) == ("watched", (), 1)


def test_a_report_that_the_end_overtakes_does_not_revive_the_trip(pair):
    first, second = pair
    with overtaken_by(lambda: second.end("t", START_S)), pytest.raises(NotFound):
        first.report("t", PointReport(POINTS[:1]), START_S)
    assert first.trace("t", START_S).state == "ended"


def test_a_conflict_on_one_trip_of_a_batch_judges_only_that_trip_again(pair, tmp_path):
    first, second = pair
    updates = [TripUpdate(id, [stop(5000)], START_S, POINTS[:10]) for id in "stu"]
    with (
        overtaken_by(lambda: second.report("t", PointReport(POINTS[10:15]), START_S + 70)),
        patch.object(first._detector, "detect", wraps=first._detector.detect) as review,
    ):
        first.follow(updates, START_S + 70)
    assert [call.args[0].id for call in review.call_args_list] == ["s", "t", "u", "t"]
    assert [len(stored_trip(tmp_path, id, START_S).points) for id in "stu"] == [10, 15, 10]


def test_of_two_starts_at_once_one_is_new(pair):
    first, second = pair
    with overtaken_by(lambda: second.start("u", [stop(1)], START_S, START_S)):
        assert not first.start("u", [stop(2)], START_S, START_S)


def test_a_cursor_of_one_process_resumes_on_a_new_one(pair, tmp_path):
    first, _ = pair
    first.report("t", PointReport(POINTS[:100]), START_S + 500)
    cursor = first.feed.cursor
    first.update_stops("t", [stop(-900), stop(5000)], START_S + 210, START_S + 500)
    with watching(tmp_path, START_S + 600, is_shared=True) as new:
        assert (new.feed.after(cursor)[0], heard(new, cursor)) == (cursor, ["-deviation"])
    with watching(tmp_path, START_S + 2 * 86_400, is_shared=True) as much_later:
        assert much_later.feed.after(cursor)[0] != cursor


def test_an_outage_of_the_store_refuses_reports_and_is_no_silence(pair):
    first, _ = pair
    with (
        patch.object(SqliteStore, "commit", side_effect=LOST),
        pytest.raises(Unavailable),
    ):
        first.report("t", PointReport(POINTS[:100]), START_S + 500)
    with patch.object(SqliteStore, "changes", side_effect=LOST), pytest.raises(Unavailable):
        first.maintain(START_S + 500)
    first.maintain(START_S + 679)
    assert not heard(first)
    first.maintain(START_S + 680)
    assert heard(first) == ["+lost_signal"]


def test_an_id_is_free_again_where_no_trace_is_kept(tmp_path):
    with two_processes(tmp_path, keep_traces_days=0) as watches:
        for _ in range(2):
            assert watches.start("t", [stop(5000)], START_S, START_S + 500)
            assert len(watches.report("t", PointReport(POINTS[:100]), START_S + 500).raised) == 1
            watches.end("t", START_S + 500)


def test_clocks_and_news_of_the_first_format_open(tmp_path):
    payloads = json.loads((FORMAT_1 / "shared.json").read_text())
    with closing(SqliteStore(tmp_path)) as store:
        until_s = START_S + 1000
        records = [Record(k, "t", 1, bytes.fromhex(v), until_s, 0) for k, v in payloads.items()]
        store.write(records, START_S)
    with watching(tmp_path, is_shared=True) as watches:
        assert heard(watches) == ["+deviation"]
        # It was last heard at 500 s.
        assert [watches.trip_store.deadlines.due(START_S + s, 9) for s in (679, 680)] == [[], ["t"]]


def test_two_replicas_over_valkey(tmp_path):
    with (
        running_valkey(tmp_path) as server,
        closing(RedisStore(server.url)) as one,
        closing(RedisStore(server.url)) as other,
    ):
        pair = [
            Watches(
                WatchSettings(),
                Platform(x, Experiments(x, START_S), ModelSnapshot, lambda: None),
                START_S,
            )
            for x in (one, other)
        ]
        watches, now_s = Balancer(*pair), START_S + 500
        watches.start("t", [stop(5000)], START_S, START_S)
        for batch in (POINTS[:50], POINTS[50:100], POINTS[50:100]):
            watches.report("t", PointReport(batch), now_s)
        watches.maintain(now_s + 180)
        assert heard_by_each(pair, now_s + 180) == [["+deviation", "+lost_signal"]] * 2
        (news,) = watches.follow([TripUpdate("u", [stop(5000)], START_S, POINTS[:100])], now_s)
        assert [alert.kind for alert in news.raised] == ["deviation"]
        watches.end_all(["u"], now_s)
        assert watches.trace("u", now_s).state == "ended"
        assert watches.end("t", now_s + 180).alerts == watches.trace("t", now_s + 180).alerts
