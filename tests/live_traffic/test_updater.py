"""From an update to the speeds that searches get. The high street's edges are 1,000 m long."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shunlu.errors import InvalidInput, Unsupported
from shunlu.live_traffic import updater
from shunlu.roads.network import Roads
from shunlu.store.acknowledgements import LEASE_S
from shunlu.store.sqlite import SqliteStore
from tests.high_street import PICTURE, WITHOUT_SIDE_STREET
from tests.live_traffic.process import HIGH_STREET, NOW_S, SIDE_STREET, Process, times_s
from tests.roads.test_folder import FORMAT_1
from tests.rpc.backend import wait_until
from tests.towns import draw

CLOSED = math.inf


@pytest.fixture
def process(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        yield Process(store)


def test_updates_add_up_and_the_latest_wins_across_forms(process):
    # At 36 km/h an edge takes 100 s, and at 18 km/h 200 s.
    process.send(ways=[(HIGH_STREET, "forward", 36)], pairs=[("ab", 0), ("ab", 18)])
    assert times_s(process.searched) == {"ac": 300, "ce": 200}
    process.send(pairs=[("fc", 0)])
    assert times_s(process.searched) == {"ac": 300, "ce": 200, "fc": CLOSED}
    process.send(ways=[(SIDE_STREET, "both", 0), (SIDE_STREET, "backward", 18)])
    assert times_s(process.searched) == {"ac": 300, "ce": 200, "cf": CLOSED, "fc": 200}


def test_a_closure_returns_when_a_later_speed_expires(process):
    process.send(pairs=[("cf", 0)], lasts_s=3600)
    process.send(pairs=[("cf", 36)], lasts_s=300)
    process.updates.compact(NOW_S + 1)
    found = [process.times_s(NOW_S + after_s) for after_s in (299, 300, 3599, 3600)]
    assert found == [{"cf": 100}, {"cf": CLOSED}, {"cf": CLOSED}, {}]
    assert process.searched is None


def test_clearing_outlasts_what_it_hides(process):
    process.send(ways=[(SIDE_STREET, "both", 0)], lasts_s=86_400)
    assert process.send(pairs=[("cf", math.nan)], clear=True).applied_count == 1
    assert process.times_s() == process.times_s(NOW_S + 86_399) == {"fc": CLOSED}


def test_the_same_speeds_again_build_nothing(process):
    for after_s in range(3):
        process.send(NOW_S + after_s, pairs=[("cf", 36)])
        process.updates.compact(NOW_S + after_s)
        assert process.times_s(NOW_S + after_s) == {"cf": 100}
    assert process.builds == 1


def test_bad_entries_are_skipped_and_the_rest_apply(process):
    speeds_kmh = math.nan, -1, 201, math.inf, 1e-30
    outcome = process.send(
        ways=[(9, "both", 30), (9, "both", -5)],
        pairs=[("af", 30), *(("cf", v) for v in speeds_kmh)],
    )
    assert [(form, reason, rows.tolist()) for form, reason, rows in outcome.skipped] == [
        ("ways", "BAD_SPEED", [1]),
        ("ways", "UNKNOWN_WAY", [0]),
        ("node_pairs", "MISSING_SPEED", [1]),
        ("node_pairs", "BAD_SPEED", [2, 3, 4]),
        ("node_pairs", "UNKNOWN_NODE_PAIR", [0]),
    ]
    # The least speed is 1 km/h.
    assert (outcome.applied_count, process.times_s()) == (1, {"cf": 3600})


def test_expiry_has_a_default_and_limits(process):
    assert process.send(pairs=[("cf", 0)]).expires_s == NOW_S + 1800
    with pytest.raises(InvalidInput, match="expired 5 s ago"):
        process.send(pairs=[("fc", 0)], lasts_s=-5)
    with pytest.raises(InvalidInput, match="more than 366 days"):
        process.send(pairs=[("fc", 0)], lasts_s=367 * 86_400)
    assert process.times_s() == {"cf": CLOSED}


def test_format_1_takes_ways_and_says_that_node_pairs_need_a_rebuild(process):
    process.send(pairs=[("cf", 0)])
    process.roads = Roads.load(FORMAT_1)
    with pytest.raises(Unsupported, match="Run `shunlu roads build`"):
        process.send(pairs=[("ab", 0)])
    outcome = process.send(ways=[(1, "forward", 36)], pairs=[("ab", 0)])
    assert [each.reason for each in outcome.skipped] == ["NO_NODE_IDS"]
    assert process.searched.measured_s == pytest.approx([10], abs=0.01)


def test_the_requests_of_one_update_take_effect_together(process):
    process.send(pairs=[("cf", 36)], more_follows=True)
    process.send(pairs=[("fc", 36)], more_follows=True)
    assert process.times_s() == {}
    process.send(pairs=[("az", 36)])
    assert (times_s(process.searched), process.builds) == ({"cf": 100, "fc": 100}, 1)


def test_an_update_that_is_never_finished_takes_effect_after_a_minute(process):
    process.send(pairs=[("cf", 36)], more_follows=True)
    assert [process.times_s(NOW_S + 59), process.times_s(NOW_S + 70)] == [{}, {"cf": 100}]


def test_updates_that_arrive_during_a_build_share_the_next(process):
    build, building, go_on = process.build, threading.Event(), threading.Event()

    def slow_build(now_s):
        build(now_s)
        building.set()
        go_on.wait()

    process.build = slow_build
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(process.send, pairs=[("ab", 36)])]
        building.wait()
        calls += (pool.submit(process.send, pairs=[(pair, 36)]) for pair in ("cd", "cf", "fc"))
        try:
            wait_until(lambda: len(process.updates.in_force(NOW_S)) == 4)
            assert not any(call.done() for call in calls)
        finally:
            go_on.set()
    assert [call.result().applied_count for call in calls] == [1] * 4
    assert (len(times_s(process.searched)), process.builds) == (4, 2)


def test_updates_survive_a_restart_and_a_new_map(open_store):
    with open_store() as store:
        Process(store).send(ways=[(SIDE_STREET, "both", 0)], pairs=[("bc", 18)])
    new_map = draw(PICTURE, ways=WITHOUT_SIDE_STREET, metres_per_edge=1000).roads
    with open_store() as store:
        restarted = Process(store)
        assert restarted.times_s() == {"ac": 200, "cf": CLOSED, "fc": CLOSED}
        restarted.roads = new_map
        assert restarted.times_s() == {"ae": 200}
        assert restarted.searched.measured_share == pytest.approx([0.25], abs=1e-3)


def test_the_call_waits_for_every_process_that_serves(open_store):
    with open_store() as one, open_store() as two, ThreadPoolExecutor(1) as pool:
        first, second, stopping = Process(one), Process(two), Process(two)
        for each in (first, second, stopping):
            each.updater.join(NOW_S)
        call = pool.submit(first.send, pairs=[("cf", 0)])
        wait_until(lambda: first.builds)
        stopping.updater.leave(NOW_S)
        second.updates.catch_up(NOW_S)
        second.updater.renew_lease(NOW_S + LEASE_S / 2)
        with pytest.raises(TimeoutError):
            call.result(0.2)
        assert second.times_s(NOW_S + LEASE_S / 2) == {"cf": CLOSED}
        assert call.result().unconfirmed_count == 0


def test_a_dead_process_holds_the_call_only_while_it_has_a_lease(store, monkeypatch):
    monkeypatch.setattr("shunlu.store.acknowledgements.LEASE_S", 2)
    Process(store).updater.join(NOW_S)
    alive = Process(store)
    assert alive.send(pairs=[("cf", 0)]).unconfirmed_count == 1
    assert alive.send(NOW_S + 3, pairs=[("fc", 0)]).unconfirmed_count == 0


def test_a_slow_process_holds_the_call_only_for_a_while(store, monkeypatch):
    monkeypatch.setattr("shunlu.store.acknowledgements.LEASE_S", 10**6)
    monkeypatch.setattr(updater, "MAX_WAIT_S", 0.1)
    Process(store).updater.join(NOW_S)
    assert Process(store).send(pairs=[("cf", 0)]).unconfirmed_count == 1
