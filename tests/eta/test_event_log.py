from contextlib import ExitStack, closing
from itertools import islice

import pytest

from shunlu.errors import Exhausted, Unavailable
from shunlu.eta.cells import area_of
from shunlu.eta.event_log import KIND, EventLog
from shunlu.eta.realtime import FEATURES, GroupKeys
from shunlu.eta.replay import events_of, replay_features
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from tests.eta.known_deliveries import START_S, deliveries
from tests.eta.recent_events import NOW_S, duty, placed, read, row_of, then


@pytest.fixture
def process(tmp_path):
    with ExitStack() as opened:

        def start(max_tracked=1000, now_s=NOW_S):
            store = opened.enter_context(closing(SqliteStore(tmp_path, is_shared=True)))
            return EventLog(store, max_tracked, now_s)

        yield start


def test_live_features_are_those_of_training(process):
    log, past = process(now_s=START_S), deliveries(30)
    events = sorted(events_of(past), key=lambda event: event.time_s)
    orders = [each.order for each in past]
    group_keys = [GroupKeys(area_of(each.pickup), "", each.merchant_id) for each in orders]
    learnt = replay_features(events, [*map(row_of, orders, group_keys)], set())
    for each, keys, row in zip(orders, group_keys, learnt, strict=True):
        log.record([event for event in events if event.time_s < each.placed_s], each.placed_s)
        log.features.forget(each.placed_s)
        assert log.features.read([each.id], [keys], each.placed_s) == [
            pytest.approx(row, nan_ok=True)
        ]
    assert learnt[-1][list(FEATURES).index("city_accept_s")] == 60


def test_processes_share_events_and_the_first_of_a_kind_counts(process):
    one, two = process(), process()
    assert one.record([placed("a", 500), placed("a", 400)], NOW_S) == [True, False]
    assert two.record([placed("a", 300), then("accepted", "a", 200)], NOW_S) == [False, True]
    one.catch_up(NOW_S)
    for log in (one, two, process()):
        assert read(log.features)["merchant_recent_accept_s"] == 300


def test_a_writer_that_loses_a_race_keeps_the_rest_of_its_batch(process, monkeypatch):
    one, two = process(), process()
    commit = one._store.commit

    def overtaken(*arguments, **options):
        two.record([placed("a", 500)], NOW_S)
        return commit(*arguments, **options)

    monkeypatch.setattr(one._store, "commit", overtaken)
    assert one.record([placed("a", 300), then("accepted", "a", 200)], NOW_S) == [False, True]
    assert read(one.features)["merchant_recent_accept_s"] == 300


def test_a_batch_gets_past_a_process_that_sends_the_same_events_one_by_one(process, monkeypatch):
    one, two = process(), process()
    commit, events = one._store.commit, [placed(str(n), 500) for n in range(200)]
    rivals = iter(events[:100])

    def overtaken(*arguments, **options):
        two.record(list(islice(rivals, 1)), NOW_S)
        return commit(*arguments, **options)

    monkeypatch.setattr(one._store, "commit", overtaken)
    assert one.record(events, NOW_S) == [False] * 100 + [True] * 100
    assert read(one.features)["merchant_orders_in"] == 200


def test_what_was_not_stored_does_not_count_and_can_be_sent_again(process, monkeypatch):
    def fail(*_, **__):
        raise Unavailable("STORE_FAILED", "gone")

    log = process()
    with monkeypatch.context() as patched:
        patched.setattr(log._store, "commit", fail)
        with pytest.raises(Unavailable):
            log.record([placed("a", 10)], NOW_S)
    assert read(log.features)["merchant_orders_in"] == 0
    assert log.record([placed("a", 10)], NOW_S) == [True]


def test_bad_and_old_events_leave_the_rest_of_their_batch(process):
    sent = [placed("", 0), placed("a", 0, ""), placed("b", -301), duty("on_duty", "", 0)]
    *bad, old, good = process().record([*sent, placed("c", 4 * 3600 + 1), placed("d", -300)], NOW_S)
    assert [error.field for error in bad] == ["order_id", "merchant_id", "time", "courier_id"]
    assert (old, good) == (False, True)


def test_room_is_limited_until_old_orders_are_forgotten(process):
    log, later_s = process(max_tracked=1), NOW_S + 4 * 3600 + 1
    log.record([placed("a", 0)], NOW_S)
    with pytest.raises(Exhausted, match="max_tracked"):
        log.record([placed("b", 0)], NOW_S)
    log.features.forget(later_s)
    assert len(process(now_s=later_s).features) == 0
    assert log.record([placed("b", NOW_S - later_s)], later_s) == [True]


def test_an_event_of_format_1_is_read_and_a_later_format_is_refused(process):
    log = process()

    def store(version):
        # MessagePack, with the time as a uint32.
        time = b"\xce" + int(NOW_S).to_bytes(4)
        fields = b"\x84\xa4kind\xa6placed\xa6time_s%b\xa8order_id\xa1a\xabmerchant_id\xa1m" % time
        record = Record(KIND, "placed a", 0, bytes([version]) + fields, NOW_S + 60, 0)
        log._store.write([record], NOW_S)

    store(1)
    assert read(process().features)["merchant_orders_in"] == 1
    store(2)
    with pytest.raises(Unavailable, match="newer"):
        process()
