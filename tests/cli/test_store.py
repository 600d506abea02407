import sqlite3
from contextlib import closing
from math import inf
from pathlib import Path

import pytest
from msgspec.structs import replace

from shunlu.errors import Unavailable
from shunlu.incentives.subsidy.dictionary import Slots
from shunlu.incentives.subsidy.ledger import Ledger, Redemption
from shunlu.store.records import JournalEntry, Receipt, Record, Removal
from shunlu.store.redis import RedisStore
from shunlu.store.sqlite import SqliteStore
from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.rpc.backend import REJECTED, STALE, order, serving, trip
from tests.store.valkey import running_valkey


@pytest.fixture(scope="module")
def valkey(tmp_path_factory):
    with running_valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server


@pytest.fixture
def url(valkey):
    valkey.client.flushall()
    return valkey.url


@pytest.fixture(params=["to redis", "to sqlite"])
def ends(request, tmp_path, url):
    """Gives the source and the target."""
    return (tmp_path, url) if request.param == "to redis" else (url, tmp_path / "new")


def opened(location):
    return closing(SqliteStore(location) if isinstance(location, Path) else RedisStore(location))


def copy(source, target):
    return shunlu("store", "copy", "--from", source, "--to", target)


def put(location, id="a"):
    with opened(location) as store:
        store.write([Record("order", id, 1, b"sent", 100, 100)], 0)


def test_records_tombstones_and_the_journal_keep_their_sequences(ends):
    source, target = ends
    orders = [Record("order", f"顺路 {n:03}", 2**64 - 1, b"\xff", 100.5, 200) for n in range(450)]
    mark = Record("mark", "archived", 1, b"", inf, inf, wins_ties=True)
    with opened(source) as store:
        store.write([*orders, mark, Removal("trip", "gone", 7)], 0)
        for number in range(1, 251):
            store.write([], number, lambda _: b"events")
        store.trim(10, inf)
        store.write([Record("trip", "purged", 1, b"sent", 5, 5)], 0)
        store.purge(6)

    first, *by_kind = copy(source, target).out.splitlines()
    assert first == "Copied 451 records, 1 tombstones and 240 journal entries."
    assert [line.split() for line in by_kind] == [["mark", "1"], ["order", "450"]]
    sent = [*orders, mark, Record("trip", "gone", 7, None, 0, 86_400, wins_ties=True)]
    numbered = [replace(each, sequence=number) for number, each in enumerate(sent, 1)]
    for location in ends:
        with opened(location) as store:
            assert store.changes(0, 999) == numbered
            assert store.page("order", "", 999, 0) == numbered[:450]
            assert store.entries(0, 999) == [JournalEntry(n, n, b"events") for n in range(11, 251)]
    with opened(target) as store:
        late, new = (Record("trip", id, 7, b"sent", 300, 300) for id in ("gone", "new"))
        assert store.write([late, new], 0, lambda _: b"next") == [
            Receipt(False, 7),
            Receipt(True, 7),
        ]
        # The purged record had 453.
        assert [each.sequence for each in store.changes(452, 9)] == [454]
        assert store.entries(250, 9) == [JournalEntry(251, 0, b"next")]
        assert len(store.purge(201)) == 450


def test_the_numbering_of_an_emptied_journal_goes_on(ends):
    with opened(ends[0]) as store:
        store.write([], 0, lambda _: b"events")
        store.trim(1, inf)
    assert not copy(*ends).error
    with opened(ends[1]) as store:
        store.write([], 0, lambda _: b"next")
        assert store.entries(0, 9) == [JournalEntry(2, 0, b"next")]


def test_the_subsidy_ledger_keeps_its_spend_and_its_orders(ends):
    paid = Redemption("a", 60, 5)
    with opened(ends[0]) as store:
        Ledger(store).record([paid], 60)
    assert not copy(*ends).error
    with opened(ends[1]) as store:
        ledger = Ledger(store)
        assert ledger.record([paid, Redemption("b", 60, 2)], 60) == [paid, None]
        assert ledger.spend(Slots(0, 3600, 1)).amount == 7


def test_a_replica_serves_the_copied_book(tmp_path, url, monkeypatch):
    flags = "--roads", TOWN.folder, "--state", tmp_path
    with serving(*flags) as alone:
        driver = alone.stored(trip(version=1))
        rider, waiting, removed = (alone.stored(order(version=1)) for _ in range(3))
        assert alone.book(driver, rider).booked
        alone.remove(removed)
    monkeypatch.setenv("SHUNLU_STORE", url)
    assert not shunlu("store", "copy", "--from", tmp_path).error
    with serving(*flags) as replica:
        assert [match.order_id for match in replica.match(trip()).matches] == [waiting.order_id]
        assert [each.order_id for each in replica.get(driver).booked] == [rider.order_id]
        rider.version = 2
        assert [result.outcome for result in replica.put(rider, removed)] == [REJECTED, STALE]
    assert not shunlu("store", "copy", "--to", tmp_path / "back").error


def test_a_store_of_format_1_is_copied_whole(tmp_path, url):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript((Path(__file__).parents[1] / "store/format_1.sql").read_text("utf-8"))
        rows = db.execute("SELECT sequence, kind, id, payload FROM records ORDER BY 1").fetchall()
    assert not copy(tmp_path, url).error
    with opened(url) as store:
        assert [(r.sequence, r.kind, r.id, r.payload) for r in store.changes(0, 99)] == rows


def test_a_store_in_use_and_a_target_that_was_written_to_are_refused(ends):
    source, target = ends
    put(source)
    for location in ends:
        with opened(location):
            assert "is using" in copy(source, target).error
    put(target, "b")
    assert "The target has been written to" in copy(source, target).error
    with opened(target) as store:
        assert [each.id for each in store.changes(0, 9)] == ["b"]


def test_a_write_during_the_copy_leaves_nothing_to_serve(ends, monkeypatch):
    def written_to(store, *_):
        store.write([Removal("order", "a")], 0)
        return []

    source, target = ends
    put(source)
    monkeypatch.setattr(
        SqliteStore if isinstance(source, Path) else RedisStore, "entries", written_to
    )
    assert "written to during the copy" in copy(source, target).error
    if isinstance(target, Path):
        with opened(target) as store:
            assert store.changes(0, 9) == []
    else:
        with pytest.raises(Unavailable, match="unfinished copy"):
            RedisStore(target)


def test_only_the_target_must_be_durable_or_vouched_for(tmp_path, monkeypatch):
    put(tmp_path)
    with running_valkey(tmp_path / "managed", "--rename-command", "CONFIG", "") as managed:
        assert "`trust_store`" in copy(tmp_path, managed.url).error
        with monkeypatch.context() as patched:
            patched.setenv("SHUNLU_TRUST_STORE", "true")
            assert not copy(tmp_path, managed.url).error
        assert not copy(managed.url, tmp_path / "back").error


def test_a_wrong_source_or_target_is_named(tmp_path, url, valkey, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(Path("state"))
    assert "Give --from" in shunlu("store", "copy").error
    assert "typo is no state folder" in copy("typo", url).error
    assert "The source is empty" in copy(url, "new").error
    assert "the same store" in copy("state", "state").error
    assert "must be like redis://" in copy("state", f"127.0.0.1:{valkey.port}").error
    assert [each.name for each in tmp_path.iterdir()] == ["state"]
