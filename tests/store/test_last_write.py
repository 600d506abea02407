"""A store with one writer answers its followers from memory, and as the database would."""

import random
from contextlib import closing

import pytest

from shunlu.store.last_write import LastWrite
from shunlu.store.records import Record, Removal
from shunlu.store.sqlite import SqliteStore


def record(id, kind="order", sequence=0):
    return Record(kind, id, 0, id.encode(), 100, 100, sequence=sequence)


def test_a_write_is_not_read_back(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        statements = []
        store._database._reader.set_trace_callback(statements.append)
        store.commit({}, [record("a"), record("b")], 5, b"events")
        assert [(each.id, each.sequence) for each in store.changes(0, 10)] == [("a", 1), ("b", 2)]
        assert [(each.sequence, each.payload) for each in store.entries(0, 10)] == [(1, b"events")]
        assert (store.changes(2, 10), store.entries(1, 10), statements) == ([], [], [])


def test_the_feeds_are_those_of_the_database(tmp_path):
    rng = random.Random(0)
    with (
        closing(SqliteStore(tmp_path)) as store,
        # A shared store remembers nothing.
        closing(SqliteStore(tmp_path, is_shared=True)) as database,
    ):
        for now_s in range(0, 200, 2):
            keys = [(rng.choice("ab"), rng.choice("uvwxyz")) for _ in range(rng.randrange(5))]
            changes = [rng.choice([record(id, kind), Removal(kind, id)]) for kind, id in keys]
            store.write(changes, now_s, rng.choice([None, lambda _: b"events"]))
            last = store.last_sequences()
            if rng.random() < 0.2:
                store.purge(now_s)
                store.trim(last.journal, now_s + 1)
            for back in range(6):
                asked = max(last.feed - back, 0), rng.choice([1, 9]), rng.choice([(), ("a",)])
                assert store.changes(*asked) == database.changes(*asked)
                after = max(last.journal - back, 0)
                assert store.entries(after, 9) == database.entries(after, 9)


def test_the_store_is_asked_while_a_write_is_under_way_and_after_one_has_failed():
    last = LastWrite()
    last.add([record("a", sequence=1)], None)
    with last.writing():
        assert last.changes(0, 9, ()) is None
    assert last.changes(0, 9, ()) == [record("a", sequence=1)]
    with pytest.raises(OSError, match="disk"), last.writing():
        raise OSError("disk")
    assert last.changes(0, 9, ()) is None


def test_a_write_that_returns_late_does_not_hide_a_later_one_that_raised():
    last = LastWrite()
    with last.writing():
        with pytest.raises(OSError, match="disk"), last.writing():
            raise OSError("disk")
        last.add([record("a", sequence=1)], None)
    assert last.changes(1, 9, ()) is None
    with last.writing():
        last.add([record("c", sequence=3)], None)
    assert last.changes(3, 9, ()) == []


def test_a_write_that_returns_late_does_not_hide_a_later_one():
    last = LastWrite()
    last.add([record("b", sequence=2)], None)
    last.add([record("a", sequence=1)], None)
    assert last.changes(0, 9, ()) is None
    assert last.changes(1, 9, ()) == [record("b", sequence=2)]
