"""The contract suite, which runs against every implementation of Store."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import perf_counter

import msgspec
import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, Unavailable
from shunlu.store.change_feed import Follower
from shunlu.store.freshness import Views
from shunlu.store.leases import lease
from shunlu.store.records import JournalEntry, Receipt, Record, Removal
from shunlu.store.redis import RedisStore
from shunlu.store.sqlite import SqliteStore
from shunlu.store.transactions import Batch
from tests.store.valkey import running_valkey

NOW_S, HOUR_S, DAY_S = 1_800_000_000.0, 3600, 86_400


@pytest.fixture(params=["sqlite", "redis"])
def open_store(request, tmp_path):
    """Each call opens the same store once more, as another process would."""
    if request.param == "sqlite":
        yield lambda: closing(SqliteStore(tmp_path, is_shared=True))
    else:
        with running_valkey(tmp_path) as server:
            yield lambda: closing(RedisStore(server.url))


@pytest.fixture
def store(open_store):
    with open_store() as store:
        yield store


def record(id="a", version=1, payload=b"sent", *, kind="order", lasts_s=HOUR_S, wins_ties=False):
    return Record(kind, id, version, payload, NOW_S + lasts_s, NOW_S + lasts_s, wins_ties)


def removal(version=None, id="a"):
    return Removal("order", id, version)


def read(store, id="a", now_s=NOW_S):
    return store.read("order", [id], now_s).get(id)


def ids(records):
    return [each.id for each in records]


@pytest.mark.parametrize("at_once", [True, False], ids=["batch", "singly"])
@pytest.mark.parametrize(
    ("changes", "applied", "version", "payload"),
    [
        ([record(), record(version=2, payload=b"new")], "++", 2, b"new"),
        ([record(version=2), record(payload=b"old")], "+-", 2, b"sent"),
        ([record(), record(payload=b"later")], "++", 1, b"later"),
        ([record(version=2**64 - 1), record(version=2**63 - 1)], "+-", 2**64 - 1, b"sent"),
        ([record(), removal(), record()], "++-", 1, None),
        ([record(), removal(1), removal(1)], "+++", 1, None),
        ([record(), removal(), record(version=2)], "+++", 2, b"sent"),
        ([record(version=2), removal(1), removal(0)], "+--", 2, b"sent"),
        ([removal(3), record(version=3)], "+-", 3, None),
        ([removal(), record(version=0)], "+-", 0, None),
        ([record(wins_ties=True), record(payload=b"unaware")], "+-", 1, b"sent"),
        ([record(wins_ties=True), removal(1)], "++", 1, None),
    ],
)
def test_versions_decide(store, at_once, changes, applied, version, payload):
    batches = [changes] if at_once else [[change] for change in changes]
    receipts = [receipt for batch in batches for receipt in store.write(batch, NOW_S)]
    assert "".join("+" if receipt.applied else "-" for receipt in receipts) == applied
    assert receipts[-1].stored_version == version
    assert (read(store).version, read(store).payload) == (version, payload)


def test_a_record_comes_back_whole_after_reopening(open_store):
    sent = record("é\0'%", 2**64 - 1, bytes(range(256)), lasts_s=math.inf, wins_ties=True)
    with open_store() as store:
        store.write([sent, removal(4)], NOW_S)
    with open_store() as store:
        assert replace(read(store, sent.id), sequence=0) == sent
        assert store.write([record(version=4)], NOW_S) == [Receipt(False, 4)]


def test_kinds_are_apart(store):
    store.write([record(kind="trip"), record(), removal()], NOW_S)
    assert [ids(store.page(kind, "", 9, NOW_S)) for kind in ("order", "trip")] == [[], ["a"]]


@pytest.mark.parametrize(("lasts_s", "remembered_s"), [(HOUR_S, DAY_S), (3 * DAY_S, 3 * DAY_S)])
def test_a_removal_is_remembered_through_its_window_and_for_a_day(store, lasts_s, remembered_s):
    store.write([record(lasts_s=lasts_s), removal()], NOW_S)
    retry = [record(lasts_s=9 * DAY_S)]
    store.purge(NOW_S + remembered_s)
    assert not store.write(retry, NOW_S + remembered_s)[0].applied
    assert store.write(retry, NOW_S + remembered_s + 1)[0].applied


def test_a_shortened_window_does_not_let_the_longer_one_back(store):
    longer = record(lasts_s=DAY_S)
    store.write([longer, record(version=2, lasts_s=60)], NOW_S)
    store.purge(NOW_S + HOUR_S)
    assert store.write([longer], NOW_S + HOUR_S) == [Receipt(False, 2)]


def test_pages_hold_live_records_by_id(store):
    store.write([*map(record, "edba"), record("c", lasts_s=5), removal(id="d")], NOW_S)
    assert ids(store.page("order", "", 2, NOW_S + 5)) == ["a", "b"]
    assert ids(store.page("order", "b", 2, NOW_S + 5)) == ["c", "e"]
    assert ids(store.page("order", "b", 2, NOW_S + 6)) == ["e"]


def test_the_feed_has_each_change_in_order_and_no_stale_one(store):
    store.write([*map(record, "abc")], NOW_S)
    first = store.changes(0, 2)
    rest = store.changes(first[-1].sequence, 2)
    assert (ids(first), ids(rest)) == (["a", "b"], ["c"])
    assert store.changes(rest[-1].sequence, 2) == []

    store.write([removal(id="b"), record("c", 0), record("a", 2)], NOW_S)
    later = store.changes(rest[-1].sequence, 9)
    assert [(each.id, each.payload) for each in later] == [("b", None), ("a", b"sent")]
    assert ids(store.changes(0, 9)) == ["c", "b", "a"]


def test_the_feed_goes_on_after_everything_is_purged(store):
    store.write([record()], NOW_S)
    (seen,) = store.changes(0, 9)
    store.purge(NOW_S + DAY_S)
    assert store.changes(0, 9) == []
    store.write([record("b", lasts_s=2 * DAY_S)], NOW_S + DAY_S)
    assert ids(store.changes(seen.sequence, 9)) == ["b"]


def test_a_conditional_write_is_all_or_nothing(store):
    store.write([record("a"), record("b")], NOW_S)
    a, old_b = read(store, "a"), read(store, "b")
    store.write([record("b")], NOW_S)
    b = read(store, "b")

    for conflicting in ((old_b, record("b", 2)), (None, record("b", 2)), (b, record("b", 0))):
        assert not store.write_if_unchanged([(a, removal()), conflicting], NOW_S)
        assert (read(store, "a"), read(store, "b")) == (a, b)
    changes = [(a, removal()), (b, record("b", 2)), (None, record("c"))]
    assert store.write_if_unchanged(changes, NOW_S)
    assert ids(store.page("order", "", 9, NOW_S)) == ["b", "c"]


def test_threads_that_count_through_conditional_writes_lose_no_step(store):
    def count(_):
        while True:
            seen = read(store)
            if store.write_if_unchanged([(seen, record(version=seen.version + 1))], NOW_S):
                return

    store.write([record(version=0)], NOW_S)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(100)))
    assert read(store).version == 100


def test_each_of_many_writers_gets_its_own_receipt_and_finds_its_write(store):
    def write(n):
        receipts = store.write([record(str(n), n)], NOW_S)
        return receipts, str(n) in ids(store.changes(0, 999))

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(write, range(100)))
    assert found == [([Receipt(True, n)], True) for n in range(100)]


def test_the_feed_of_some_kinds_keeps_their_order_and_has_no_other(store):
    kinds = ["trip", "trace", "order", "trace", "trip", "order"]
    store.write([record(str(i), kind=kind) for i, kind in enumerate(kinds)], NOW_S)
    first = store.changes(0, 3, ("order", "trip"))
    assert ids(first) == ["0", "2", "4"]
    assert ids(store.changes(first[-1].sequence, 3, ("order", "trip"))) == ["5"]


def test_the_journal_keeps_entries_in_order_until_both_limits_let_them_go(store):
    for number in range(1, 13):
        store.write([], NOW_S + number, lambda _, number=number: str(number).encode())
    store.write([record()], NOW_S, lambda _: None)
    assert store.entries(10, 9) == [
        JournalEntry(11, NOW_S + 11, b"11"),
        JournalEntry(12, NOW_S + 12, b"12"),
    ]
    for through, before_s, first in [(0, 99, 1), (2, 99, 3), (11, 10, 10)]:
        store.trim(through, NOW_S + before_s)
        assert store.entries(0, 1)[0].sequence == first
    store.trim(12, NOW_S + 99)
    store.write([], NOW_S, lambda _: b"after")
    assert [entry.sequence for entry in store.entries(0, 9)] == [13]


def test_an_entry_is_made_from_the_receipts_of_its_write(store):
    store.write([record(version=2)], NOW_S)
    store.write([record(), record("b")], NOW_S, lambda got: bytes(each.applied for each in got))
    assert [entry.payload for entry in store.entries(0, 9)] == [bytes([False, True])]


def test_a_purge_hands_each_forgotten_record_to_one_process(open_store):
    with open_store() as one, open_store() as other:
        one.write([record("a b", lasts_s=5), record("stays", lasts_s=math.inf)], NOW_S)
        assert one.purge(NOW_S + 5) == []
        assert (ids(other.purge(NOW_S + 6)), one.purge(NOW_S + 6)) == (["a b"], [])
        assert ids(one.page("order", "", 9, NOW_S)) == ["stays"]


@pytest.mark.parametrize("entry", [None, b"entry"])
def test_the_revision_changes_with_the_writes_of_another_process(open_store, entry):
    with open_store() as one, open_store() as other:
        with one.revision() as first, one.revision() as second:
            assert first == second
        other.write([] if entry else [record()], NOW_S, lambda _: entry)
        with one.revision() as third:
            assert third != first
            assert len(one.changes(0, 9, ["order", "trip"])) + len(one.entries(0, 9)) == 1
            one.write([record(kind="trip")], NOW_S)
            assert ids(one.changes(0, 9, ["trip"])) == ["a"]


def test_processes_that_write_the_same_records_end_on_the_highest_version(open_store):
    def write(first):
        with open_store() as store:
            for version in range(first, 40, 4):
                store.write([record("a", version), record("b", version)], NOW_S, lambda _: b"x")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with open_store() as store:
        assert [read(store, id).version for id in "ab"] == [39, 39]
        assert len(store.entries(0, 99)) == 40


def test_a_lease_is_exclusive_until_it_is_released_or_expires(open_store):
    def gets(store, now_s):
        with lease(store, "archive", now_s) as is_ours:
            return is_ours

    with open_store() as one, open_store() as other:
        with lease(one, "archive", NOW_S) as is_ours:
            assert (is_ours, gets(other, NOW_S + 60)) == (True, False)
        assert gets(other, NOW_S + 1)
        with lease(one, "archive", NOW_S + 2):
            assert gets(other, NOW_S + 63)


def test_views_ask_once_for_the_calls_that_were_waiting_and_again_for_a_later_one(open_store):
    with open_store() as one, open_store() as other:
        seen = []
        views = Views(one, Follower(one, ["order"], lambda r, _: seen.append(r.id)).catch_up)
        other.write([record("before")], NOW_S)
        waiting_s = perf_counter()
        views.catch_up(waiting_s, NOW_S)
        other.write([record("after")], NOW_S)
        views.catch_up(waiting_s, NOW_S)
        assert seen == ["before"]
        views.catch_up(perf_counter(), NOW_S)
        assert seen == ["before", "after"]


def test_a_follower_of_two_kinds_skips_nothing_that_is_written_during_a_revision(open_store):
    with open_store() as one, open_store() as other:
        seen = []
        follower = Follower(one, ["order", "trip"], lambda r, _: seen.append(r.id))
        other.write([record("first", kind="trip")], NOW_S)
        with one.revision():
            # As a booking does, just after the follower has learnt that only trips were written.
            other.write([record("booked"), record("last", kind="trip")], NOW_S)
            follower.catch_up(NOW_S)
        follower.catch_up(NOW_S)
        assert seen == ["first", "booked", "last"]


def test_a_long_catch_up_sees_a_record_that_is_rewritten_during_its_revision(open_store):
    with open_store() as one, open_store() as other:
        seen = set()
        follower = Follower(one, ["order"], lambda r, _: seen.add(r.id))
        other.write([record("early")], NOW_S)
        with one.revision():
            other.write([*(record(str(i)) for i in range(1000)), record("early", 2)], NOW_S)
            follower.catch_up(NOW_S)
        assert "early" in seen


@pytest.mark.parametrize("payload", [b"\xc1", b"\x01", b"\xa1\xff"], ids=["junk", "type", "text"])
def test_a_follower_names_a_damaged_record_and_goes_on_once_it_is_rewritten(store, payload):
    seen, decode = [], msgspec.msgpack.Decoder(str).decode
    follower = Follower(store, ["order"], lambda r, _: seen.append(decode(r.payload)))
    store.write([record("bad\x1b", payload=payload), record("b", payload=b"\xa1b")], NOW_S)
    with pytest.raises(Unavailable, match=r"stored order 'bad\\x1b' is damaged") as raised:
        follower.catch_up(NOW_S)
    assert (raised.value.reason, seen) == ("STORE_DAMAGED", [])
    store.write([record("bad\x1b", payload=b"\xa1a")], NOW_S)
    follower.catch_up(NOW_S)
    assert seen == ["b", "a"]


def test_a_commit_names_what_has_changed_since_it_was_read_and_then_writes_nothing(store):
    store.write([record("a"), record("b"), record("old", lasts_s=5)], NOW_S)
    seen = {("order", id): read(store, id).sequence for id in "ab"}
    seen |= {("order", id): 0 for id in ("new", "endless", "old")}
    store.write([record("b"), record("new"), record("endless", lasts_s=math.inf)], NOW_S)

    changed = store.commit(seen, [record("a", 7)], NOW_S + 6, b"entry")
    assert changed == {("order", id) for id in ("b", "new", "endless")}
    assert (read(store).version, store.entries(0, 9)) == (1, [])
    unchanged = {key: sequence for key, sequence in seen.items() if key not in changed}
    assert store.commit(unchanged, [record("a", 0)], NOW_S + 6, b"entry") == set()
    assert (read(store).version, len(store.entries(0, 9))) == (0, 1)


def raise_version(id, transaction):
    stored = transaction.get("order", id)
    transaction.put(record(id, version := stored.version + 1 if stored else 1))
    if id == "bad":
        raise InvalidInput("BAD_VALUE", "is bad.")
    return version


def test_transactions_of_a_batch_see_those_before_them_and_fail_alone(store):
    first, bad, second = Batch(store, raise_version).run(["a", "bad", "a"], NOW_S)
    assert (first, bad.reason, second) == (1, "BAD_VALUE", 2)
    assert (read(store).version, read(store, "bad")) == (2, None)


def test_a_record_that_another_process_keeps_changing_fails_only_its_own_items(open_store):
    with open_store() as one, open_store() as other:
        decided = []

        def decide(id, transaction):
            decided.append(id)
            version = raise_version(id, transaction)
            if id == "hot":
                other.write([record("hot", 99)], NOW_S)
            return version

        batch = Batch(one, decide, entry_of=lambda versions: bytes(versions))
        a, hot, b, again = batch.run(["a", "hot", "b", "hot"], NOW_S)
        assert (a, b, hot.reason, again.reason) == (1, 1, "CONTENDED", "CONTENDED")
        assert (decided.count("a"), read(one, "hot").version) == (1, 99)
        assert [entry.payload for entry in one.entries(0, 9)] == [bytes([1, 1])]


def test_transactions_of_several_processes_lose_no_step(open_store):
    def count(_):
        with open_store() as store:
            return [Batch(store, raise_version).run(["a", "b"], NOW_S) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        pairs = [pair for some in pool.map(count, range(4)) for pair in some]
    assert [sorted(versions) for versions in zip(*pairs, strict=True)] == [[*range(1, 41)]] * 2
