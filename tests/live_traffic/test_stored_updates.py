"""The store of updates stays bounded, and dropping rows changes no speed."""

import math
import random
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from shunlu.errors import Exhausted, Unavailable
from shunlu.live_traffic import stored_updates
from shunlu.live_traffic.speeds import SpeedRows
from shunlu.live_traffic.stored_updates import SPEEDS, StoredUpdates
from shunlu.store.copying import copy_store
from shunlu.store.records import Record
from shunlu.store.sqlite import SqliteStore
from tests.live_traffic.process import NOW_S, Process, times_s

WAYS = {1: "abcde", 2: "cf"}
SEGMENTS = {"ac": "abc", "ce": "cde", "cf": "cf", "ca": "cba", "ec": "edc", "fc": "fc"}


def stored_bytes(store):
    return sum(len(each.payload or b"") for each in store.changes(0, 10**6, [SPEEDS.kind]))


def random_update(rng):
    """Returns an update, and the speed that it gives to each edge, in its order."""
    ways, pairs, edges = [], [], []
    for _ in range(rng.randrange(2)):
        way, direction = rng.choice([1, 2]), rng.choice(["forward", "backward", "both"])
        ways.append((way, direction, speed_kmh := rng.choice([0, 9, 18, 36])))
        for name, nodes in (("forward", WAYS[way]), ("backward", WAYS[way][::-1])):
            edges += [(edge, speed_kmh) for edge in pairwise(nodes) if direction in (name, "both")]
    for _ in range(rng.randrange(5)):
        nodes = rng.choice(["abcde", "edcba", "cf", "fc"])
        first, last = sorted(rng.sample(range(len(nodes)), 2))
        pairs.append((nodes[first] + nodes[last], speed_kmh := rng.choice([0, 9, 18, 36])))
        edges += [(edge, speed_kmh) for edge in pairwise(nodes[first : last + 1])]
    return {"ways": ways, "pairs": pairs}, edges


def expected_times_s(history, now_s):
    speeds_kmh = dict(edge for expires_s, edges in history if now_s < expires_s for edge in edges)
    found = {}
    for name, nodes in SEGMENTS.items():
        if known := [speeds_kmh[edge] for edge in pairwise(nodes) if edge in speeds_kmh]:
            found[name] = sum(3600 / kmh if kmh else math.inf for kmh in known)
    return found


def test_every_process_agrees_with_a_replay_of_the_whole_history(open_store):
    rng, history = random.Random(0), []
    with open_store() as one, open_store() as two:
        processes = Process(one), Process(two)
        for step in range(120):
            now_s, lasts_s = NOW_S + 100 * step, rng.choice([150, 450, 1250, 3050])
            fields, edges = random_update(rng)
            rng.choice(processes).send(now_s, lasts_s=lasts_s, **fields)
            history.append((now_s + lasts_s, edges))
            # The process that compacts may be behind the store.
            rng.choice(processes).updates.compact(now_s)
            one.purge(now_s)
            reader = rng.choice([*processes, Process(two, now_s)])
            assert reader.times_s(now_s) == expected_times_s(history, now_s), step


def pairs(from_ids):
    return SpeedRows("node_pairs", np.c_[from_ids, from_ids + 1], np.ones(len(from_ids), "f4"))


def test_a_feed_takes_room_by_its_roads_and_not_by_its_updates(store):
    rng, updates = np.random.default_rng(0), StoredUpdates(store, NOW_S)
    for minute in range(40):
        now_s = NOW_S + 60 * minute
        half = pairs(rng.permutation(20_000)[:10_000] + 2**60)
        updates.append([half], now_s + 86_400, now_s, more_follows=False)
        updates.compact(now_s)
    # 400,000 were sent. Under half of a record is superseded, and a quarter may be uncompacted.
    assert 20_000 <= sum(len(each.rows) for each in updates.in_force(now_s)) < 54_000
    assert stored_bytes(store) < 54_000 * 20
    store.purge(now_s + 86_401)
    assert (stored_bytes(store), updates.in_force(now_s + 86_401)) == (0, ())


def test_a_full_store_takes_updates_again_once_some_expire(store, monkeypatch):
    monkeypatch.setattr(stored_updates, "MAX_STORED_SPEEDS", 3)
    updates = StoredUpdates(store, NOW_S)
    updates.append([pairs(np.arange(3))], NOW_S + 10, NOW_S, more_follows=False)
    with pytest.raises(Exhausted, match="at most 3 live speeds"):
        updates.append([pairs(np.arange(1))], NOW_S + 20, NOW_S, more_follows=False)
    updates.append([pairs(np.arange(1))], NOW_S + 20, NOW_S + 10, more_follows=False)
    assert len(updates.in_force(NOW_S + 10)) == 1


def test_a_copy_of_the_store_keeps_the_order_of_rewritten_updates(tmp_path):
    with closing(SqliteStore(tmp_path / "old")) as store:
        process = Process(store)
        process.send(pairs=[("ab", 0), ("cf", 0)], lasts_s=100)
        process.send(ways=[(2, "forward", 36)], pairs=[("ab", 36)], lasts_s=100)
        # The closure of cf moves to the end of the change feed, but stays the earlier update.
        process.updates.compact(NOW_S)
        assert [len(each.rows) for each in process.updates.in_force(NOW_S)] == [1, 1, 1]
    copy_store(tmp_path / "old", tmp_path / "new")
    with closing(SqliteStore(tmp_path / "new")) as store:
        assert Process(store).times_s() == {"ac": 100, "cf": 100}


def written(store, keys):
    """Writes format 1 by hand: 18 km/h as a little-endian float, in a map of MessagePack."""
    payload = b"\x84\xa4form\xaanode_pairs\xa4keys\xc4" + bytes([len(keys)]) + keys
    payload += b"\xaaspeeds_kmh\xc4\x04\x00\x00\x90\x41\xacheld_until_s\x00"
    store.write([Record("live_speeds_1", "x", 0, payload, NOW_S + 60, 0)], NOW_S)


def test_a_record_of_format_1_is_read(store):
    written(store, b"c\0\0\0\0\0\0\0f\0\0\0\0\0\0\0")
    process = Process(store)
    assert times_s(process.speeds.live_speeds(process.roads, NOW_S)) == {"cf": 200}


def test_a_damaged_record_is_named(store):
    written(store, b"c\0\0\0\0\0\0\0")
    with pytest.raises(Unavailable, match="live_speeds_1 'x' is damaged"):
        Process(store)
