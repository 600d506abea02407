"""The store's files as bytes: their mode, what a scrub leaves in them, and damage."""

import multiprocessing
import os
import random
import re
import sqlite3
from concurrent.futures import Future
from contextlib import closing
from itertools import count

import pytest

from shunlu.errors import Unavailable
from shunlu.store import sqlite_database, sqlite_rows
from shunlu.store.records import Record, Removal
from shunlu.store.sqlite import SqliteStore
from tests.store.test_sqlite import batch, connect

PAGE_BYTES = 4096


def modes(folder):
    return {file.stat().st_mode & 0o777 for file in folder.iterdir()}


def test_files_are_private_in_a_folder_that_is_not(tmp_path):
    tmp_path.chmod(0o755)
    with closing(SqliteStore(tmp_path)) as store:
        store.write(batch("new", 10, 100), 0)
        assert modes(tmp_path) == {0o600}
    for file in tmp_path.iterdir():
        file.chmod(0o644)
    with closing(SqliteStore(tmp_path)):
        assert modes(tmp_path) == {0o600}


def secrets_in(folder):
    return {
        int(number)
        for file in folder.iterdir()
        for number in re.findall(rb"<secret (\d+)>", file.read_bytes())
    }


def test_a_scrub_leaves_no_copy_of_a_removed_payload(tmp_path):
    rng, kept = random.Random(1), set()
    with closing(SqliteStore(tmp_path)) as store:
        # Rewrites of many sizes make SQLite move rows between pages, and use overflow pages.
        for _ in range(30):
            numbers = rng.sample(range(1000), 100)
            sizes = rng.choices([1, 5, 20, 500], [5, 5, 5, 1], k=100)
            payloads = [b"<secret %d>" % n * size for n, size in zip(numbers, sizes, strict=True)]
            records = zip(map(str, numbers), payloads, strict=True)
            store.write([Record("user", id, 0, payload, 9, 0) for id, payload in records], 0)
            kept.update(numbers)
        for _ in range(18):
            removed = rng.sample(sorted(kept), 50)
            store.write([Removal("user", str(number)) for number in removed], 0)
            kept.difference_update(removed)
            store.scrub()
            assert secrets_in(tmp_path) == kept
    assert secrets_in(tmp_path) == kept


def rewrite_for_ever(folder, acknowledged):
    rng, store = random.Random(0), SqliteStore(folder, is_shared=True)
    for version in count(1):
        sizes = (rng.randrange(1, 600) for _ in range(200))
        store.write([Record("a", str(i), version, b"x" * n, 9, 9) for i, n in enumerate(sizes)], 0)
        acknowledged.value = version


def test_scrubs_beside_a_writer_that_is_killed_harm_nothing(tmp_path):
    spawn = multiprocessing.get_context("spawn")
    acknowledged = spawn.RawValue("q")
    writer = spawn.Process(target=rewrite_for_ever, args=(tmp_path, acknowledged))
    with closing(SqliteStore(tmp_path, is_shared=True)) as store:
        writer.start()
        try:
            while acknowledged.value < 100:
                assert writer.is_alive()
                store.check()
                store.scrub()
        finally:
            writer.kill()
            writer.join()
    with closing(SqliteStore(tmp_path)) as store:
        records = store.changes(0, 999)
    (version,) = {record.version for record in records}
    assert version - acknowledged.value in (0, 1)
    assert [set(record.payload) for record in records] == [set(b"x")] * 200
    with connect(tmp_path) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_scrub_spares_the_pages_that_a_waiting_batch_spills_to_the_wal(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_database, "_WRITER_CACHE_KIB", 64)
    records = batch("waiting", 5000, 100)
    random.Random(0).shuffle(records)
    with closing(SqliteStore(tmp_path)) as store:
        # As a thread leaves it while it waits for the lock. The next write commits it too.
        job = sqlite_database._Job(lambda writer: sqlite_rows.put(writer, records), False, Future())
        store._database._waiting.append(job)
        store.scrub()
        store.write(batch("next", 1, 100), 0)
    with closing(SqliteStore(tmp_path)) as store:
        assert len(store.changes(0, 9999)) == 5001


def test_a_scrub_says_so_if_a_reader_still_holds_the_old_data(tmp_path, monkeypatch):
    monkeypatch.setattr("shunlu.store.change_feed._TRIES", 2)
    with closing(SqliteStore(tmp_path)) as store, connect(tmp_path) as backup:
        store.write([Record("user", "1", 0, b"<secret 1>", 9, 0)], 0)
        backup.executescript("BEGIN; SELECT * FROM records")
        store.write([Removal("user", "1")], 0)
        with pytest.raises(Unavailable, match="such as a backup"):
            store.scrub()
        backup.rollback()
        store.scrub()
        assert not secrets_in(tmp_path)


def zero_page_of(file, text):
    data = bytearray(file.read_bytes())
    start = data.index(text) // PAGE_BYTES * PAGE_BYTES
    data[start : start + PAGE_BYTES] = bytes(PAGE_BYTES)
    file.write_bytes(data)


DAMAGES = {
    "no bytes": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[: 9 * PAGE_BYTES]),
    "first page": lambda file: zero_page_of(file, b"SQLite format 3"),
    "a later page": lambda file: zero_page_of(file, b"kept-500"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_refused_and_left_alone(tmp_path, damage):
    with closing(SqliteStore(tmp_path)) as store:
        store.write(batch("kept", 1000, 100), 0)
    DAMAGES[damage](file := tmp_path / "store.sqlite")
    before = file.read_bytes()
    with pytest.raises(Unavailable, match=r"store.sqlite is damaged \(.+\). Restore") as raised:
        SqliteStore(tmp_path)
    assert raised.value.reason == "STORE_DAMAGED"
    assert file.read_bytes() == before


def test_a_store_that_was_moved_away_leaves_nothing_to_the_next(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.write([Record("user", "1", 0, b"<secret 1>", 9, 0)], 0)
    (tmp_path / "store.sqlite").unlink()
    with closing(SqliteStore(tmp_path)) as store:
        assert store.changes(0, 9) == []
    assert not secrets_in(tmp_path)


def write_and_crash(folder):
    store = SqliteStore(folder)
    store.write(batch("moved", 10, 100), 0)
    os._exit(0)


def test_a_store_that_was_moved_away_with_its_wal_is_not_harmed_by_the_next(tmp_path):
    state, aside = tmp_path / "state", tmp_path / "aside"
    writer = multiprocessing.get_context("spawn").Process(target=write_and_crash, args=[state])
    writer.start()
    writer.join()
    aside.mkdir()
    for name in ("store.sqlite", "store.sqlite-wal", "store.sqlite-shm"):
        (state / name).rename(aside / name)
    with closing(SqliteStore(state)) as store:
        store.write(batch("next", 3, 100), 0)
    with closing(SqliteStore(aside)) as store:
        assert {each.id for each in store.changes(0, 99)} == {f"moved-{i}" for i in range(10)}


def test_a_batch_of_1000_needs_no_more_variables_than_sqlite_3_31_has(tmp_path, monkeypatch):
    def connect_old(*args, connect=sqlite3.connect, **kwargs):
        connection = connect(*args, **kwargs)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_old)
    records = batch("many", 1000, 100)
    with closing(SqliteStore(tmp_path)) as store:
        assert all(receipt.applied for receipt in store.write(records, 0))
        stored = store.read("order", [record.id for record in records], 0)
        read = {("order", id): record.sequence for id, record in stored.items()}
        assert store.commit(read, records, 0) == set()
        assert len(store.commit(read, records, 0)) == 1000
        assert len(store.purge(101)) == 1000
