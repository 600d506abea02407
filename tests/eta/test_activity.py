from contextlib import ExitStack, closing
from itertools import islice, permutations
from math import isnan

import pytest

from shunlu.errors import Exhausted, Unavailable
from shunlu.eta.activity import FEATURES, Activity, Event, Where
from shunlu.eta.cells import area_of
from shunlu.eta.event_log import KIND, EventLog
from shunlu.eta.replay import events_of, replayed
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from tests.eta.clockwork import HERE, START_S, THERE, deliveries, delivery, order

NOW_S = START_S + 3600
WHERE = Where(area_of(HERE), "", "m")


def placed(id, ago_s, merchant="m", place=HERE):
    return Event("placed", NOW_S - ago_s, id, merchant_id=merchant, place=place)


def then(kind, id, ago_s, courier=""):
    return Event(kind, NOW_S - ago_s, id, courier)


def duty(kind, courier, ago_s, place=HERE):
    return Event(kind, NOW_S - ago_s, courier_id=courier, place=place)


def seen(activity, id="", now_s=NOW_S):
    return dict(zip(FEATURES, activity.read([id], [WHERE], now_s)[0], strict=True))


def after(*events):
    activity = Activity()
    for event in events:
        activity.apply([event])
    return activity


def test_counts_and_means_of_a_small_hour():
    activity = after(
        placed("a", 900),
        then("accepted", "a", 860, "ann"),
        then("arrived", "a", 600),
        then("picked_up", "a", 300),
        placed("b", 400),
        then("accepted", "b", 300, "ann"),
        placed("c", 100),
        placed("d", 90),
        then("cancelled", "d", 30),
        placed("far", 50, "other", THERE),
    )
    expected = {
        "area_backlog": 1,  # c
        "city_backlog": 2,  # and far
        "area_open_orders": 3,  # a, b and c
        "area_working_couriers": 1,
        "area_load": 3 / (1 + 1),
        "area_accept_s": (40 + 100) / 2,
        "merchant_orders_in": 4,
        "merchant_orders_out": 1,
        "merchant_queue": 2,  # b and c
        "merchant_recent_to_pickup_s": 260,
        "merchant_recent_wait_s": 300,
    }
    assert seen(activity).items() >= expected.items()
    assert isnan(seen(activity)["merchant_recent_ride_s"])
    # The pickup leaves its 30 minutes before the orders leave their 60.
    later = seen(activity, now_s=NOW_S + 1800)
    assert (later["merchant_orders_in"], later["merchant_orders_out"]) == (4, 0)


def test_an_order_looks_the_same_before_and_after_its_own_event():
    before, since = after(placed("a", 100)), after(placed("a", 100), placed("b", 0))
    assert seen(since, "b") == pytest.approx(seen(before, "b"), nan_ok=True)
    assert seen(since, "b")["merchant_queue"] == 1


def test_an_orders_events_may_come_in_any_order():
    events = [placed("a", 900), then("accepted", "a", 860, "ann")]
    events += [then("arrived", "a", 600), then("picked_up", "a", 300)]
    for shuffled in permutations(events):
        assert seen(after(*shuffled)) == pytest.approx(seen(after(*events)), nan_ok=True)


def test_couriers_on_duty_move_leave_and_lapse():
    activity = after(
        duty("on_duty", "lapsed", 700),
        *(duty("on_duty", name, 200) for name in ("stays", "moves", "leaves")),
        duty("on_duty", "moves", 100, THERE),
        duty("off_duty", "leaves", 190),
        duty("on_duty", "leaves", 195),  # Sent late.
    )
    found = seen(activity)
    assert (found["area_couriers_on_duty"], found["city_couriers_on_duty"]) == (1, 2)
    assert isnan(seen(activity, now_s=NOW_S + 600)["city_couriers_on_duty"])


def test_a_replay_shows_only_what_came_strictly_before():
    first = delivery(order("m", id="first"), 60, 240, 300, 400, 90)
    asked = [order("m", START_S + offset_s) for offset_s in (601, 600)]
    rows = replayed(events_of([first]), asked, [WHERE] * 2, set())
    waits_s = [row[list(FEATURES).index("merchant_recent_wait_s")] for row in rows]
    assert waits_s[0] == 300
    assert isnan(waits_s[1])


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
    wheres = [Where(area_of(each.pickup), "", each.merchant_id) for each in orders]
    learnt = replayed(events, orders, wheres, set())
    for each, where, row in zip(orders, wheres, learnt, strict=True):
        log.record([event for event in events if event.time_s < each.placed_s], each.placed_s)
        log.activity.forget(each.placed_s)
        assert log.activity.read([each.id], [where], each.placed_s) == [
            pytest.approx(row, nan_ok=True)
        ]
    assert learnt[-1][list(FEATURES).index("city_accept_s")] == 60


def test_processes_share_events_and_the_first_of_a_kind_counts(process):
    one, two = process(), process()
    assert one.record([placed("a", 500), placed("a", 400)], NOW_S) == [True, False]
    assert two.record([placed("a", 300), then("accepted", "a", 200)], NOW_S) == [False, True]
    one.catch_up(NOW_S)
    for log in (one, two, process()):
        assert seen(log.activity)["merchant_recent_accept_s"] == 300


def test_a_writer_that_loses_a_race_keeps_the_rest_of_its_batch(process, monkeypatch):
    one, two = process(), process()
    commit = one._store.commit

    def overtaken(*arguments, **options):
        two.record([placed("a", 500)], NOW_S)
        return commit(*arguments, **options)

    monkeypatch.setattr(one._store, "commit", overtaken)
    assert one.record([placed("a", 300), then("accepted", "a", 200)], NOW_S) == [False, True]
    assert seen(one.activity)["merchant_recent_accept_s"] == 300


def test_a_batch_gets_past_a_process_that_sends_the_same_events_one_by_one(process, monkeypatch):
    one, two = process(), process()
    commit, events = one._store.commit, [placed(str(n), 500) for n in range(200)]
    rivals = iter(events[:100])

    def overtaken(*arguments, **options):
        two.record(list(islice(rivals, 1)), NOW_S)
        return commit(*arguments, **options)

    monkeypatch.setattr(one._store, "commit", overtaken)
    assert one.record(events, NOW_S) == [False] * 100 + [True] * 100
    assert seen(one.activity)["merchant_orders_in"] == 200


def test_what_was_not_stored_does_not_count_and_can_be_sent_again(process, monkeypatch):
    def fail(*_, **__):
        raise Unavailable("STORE_FAILED", "gone")

    log = process()
    with monkeypatch.context() as patched:
        patched.setattr(log._store, "commit", fail)
        with pytest.raises(Unavailable):
            log.record([placed("a", 10)], NOW_S)
    assert seen(log.activity)["merchant_orders_in"] == 0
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
    log.activity.forget(later_s)
    assert len(process(now_s=later_s).activity) == 0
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
    assert seen(process().activity)["merchant_orders_in"] == 1
    store(2)
    with pytest.raises(Unavailable, match="newer"):
        process()
