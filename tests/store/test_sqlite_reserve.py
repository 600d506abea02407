from contextlib import closing

import pytest

from shunlu.errors import Exhausted
from shunlu.store.records import Removal
from shunlu.store.sqlite import SqliteStore
from tests.small_disk import small_disk
from tests.store.test_sqlite import batch


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 48) as disk:
        yield disk


def fill_by_writing(store, written):
    while True:
        store.check()
        records = batch(f"{len(written)}", 1000, 100)
        store.write(records, 0)
        written += records


def test_a_store_that_has_filled_its_disk_can_be_emptied_and_used_again(disk):
    written = []
    with closing(SqliteStore(disk.folder)) as store, pytest.raises(Exhausted, match="is full"):
        fill_by_writing(store, written)
    disk.fill()
    with closing(SqliteStore(disk.folder)) as store:
        with pytest.raises(Exhausted):
            store.check()
        # Each batch touches rows from all over the file, and adds an entry to the journal.
        for first in range(10):
            removals = [Removal(record.kind, record.id) for record in written[first::10]]
            assert all(each.applied for each in store.write(removals, 0, lambda _: bytes(100_000)))
            disk.fill()
        store.scrub()
        assert store.page("order", "", 1, 0) == []
        while store.purge(1e6):
            disk.fill()
        store.check()
        assert store.write(batch("again", 1000, 2e6), 1e6)[-1].applied


def test_removals_that_only_add_end_with_an_error_and_no_loss(disk):
    """The removal of an unknown id is remembered, which takes room."""
    with closing(SqliteStore(disk.folder)) as store:
        store.check()
        disk.fill()
        acknowledged = []

        def remove_unknown_ids():
            while True:
                ids = [f"{len(acknowledged) + i:0100}" for i in range(1000)]
                acknowledged.extend(store.write([Removal("order", id) for id in ids], 0))

        with pytest.raises(Exhausted, match="nothing was written"):
            remove_unknown_ids()
    disk.fill()
    with closing(SqliteStore(disk.folder)) as store:
        # Each takes under 300 bytes with its indexes, and the reserve is 4 MiB.
        assert len(store.changes(0, 10**6)) == len(acknowledged) > 10_000
