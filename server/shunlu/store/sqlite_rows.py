"""Reads and writes records as rows of SQLite.

Each step of a statement gives up the GIL, and getting it back from a busy thread takes a
millisecond. So a statement writes or checks many rows in one step.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from sqlite3 import Connection
from typing import TypeVar

from msgspec.structs import astuple, replace

from shunlu.store.dump import Dump, Sequences
from shunlu.store.records import Key, Record, ids_by_kind

FORMAT_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,
    payload BLOB,
    expires_s REAL NOT NULL,
    remembered_until_s REAL NOT NULL,
    wins_ties INTEGER NOT NULL,
    UNIQUE (kind, id)
);
CREATE INDEX forgotten ON records (max(expires_s, remembered_until_s));
CREATE TABLE journal (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    arrived_s REAL NOT NULL,
    payload BLOB NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
FORGOTTEN_S = "max(expires_s, remembered_until_s)"
_COLUMNS = "kind, id, version, payload, expires_s, remembered_until_s, wins_ties"
# A column can hold any type. As bytes, a damaged payload is named by whatever decodes it.
PAYLOAD = "CAST(payload AS BLOB)"
SELECT = f"SELECT {_COLUMNS.replace('payload', PAYLOAD)}, sequence FROM records WHERE"
# Versions are unsigned, and SQLite's integers are not.
_VERSION_OFFSET = 2**63
# SQLite before 3.32 takes 999 variables in a statement.
_KEYS_AT_ONCE, _ROWS_AT_ONCE = 512, 128

Item = TypeVar("Item")


def select(connection: Connection, where: str, *values: object) -> list[Record]:
    rows = connection.execute(f"{SELECT} {where}", values)
    return [
        Record(
            kind, id, version + _VERSION_OFFSET, payload, expires_s, until_s, wins != 0, sequence
        )
        for kind, id, version, payload, expires_s, until_s, wins, sequence in rows.fetchall()
    ]


def get(connection: Connection, kind: str, ids: Sequence[str], now_s: float) -> list[Record]:
    """Returns the records that are not yet forgotten, tombstones included."""
    records = []
    for some in _chunks(ids, _KEYS_AT_ONCE):
        where = f"kind = ? AND {FORGOTTEN_S} >= ? AND id IN ({_placeholders(some)})"
        records += select(connection, where, kind, now_s, *some)
    return records


def get_all(connection: Connection, keys: Iterable[Key], now_s: float) -> dict[Key, Record]:
    return {
        (kind, record.id): record
        for kind, ids in ids_by_kind(keys).items()
        for record in get(connection, kind, ids, now_s)
    }


def changed(connection: Connection, read: Mapping[Key, int], now_s: float) -> set[Key]:
    """Returns the keys whose sequence has changed since it was read. 0 means no record."""
    # A sequence is never used twice, so a record that still has its sequence has not changed.
    sequences = [sequence for sequence in read.values() if sequence]
    count = f"SELECT count(*) FROM records WHERE {FORGOTTEN_S} >= ? AND sequence IN "
    found = sum(
        connection.execute(f"{count}({_placeholders(some)})", (now_s, *some)).fetchone()[0]
        for some in _chunks(sequences, _KEYS_AT_ONCE)
    )
    doubtful = [key for key in read if not read[key]] if found == len(sequences) else list(read)
    stored = get_all(connection, doubtful, now_s)
    return {key for key in doubtful if read[key] != (stored[key].sequence if key in stored else 0)}


def put(connection: Connection, records: Sequence[Record]) -> int:
    """Returns the sequence of the last. Those of the others lead up to it."""
    last = 0
    for some in _chunks(records, _ROWS_AT_ONCE):
        values: list[object] = []
        for r in some:
            # A bool or bytes would take the module's slow path, which looks for an adapter.
            values += (
                r.kind,
                r.id,
                r.version - _VERSION_OFFSET,
                None if r.payload is None else bytearray(r.payload),
                r.expires_s,
                r.remembered_until_s,
                1 if r.wins_ties else 0,
            )
        rows = ",".join(["(?,?,?,?,?,?,?)"] * len(some))
        insert = f"INSERT OR REPLACE INTO records ({_COLUMNS}) VALUES {rows}"
        last = connection.execute(insert, values).lastrowid or 0
    return last


def last_sequences(connection: Connection) -> Sequences:
    by_table = dict(connection.execute("SELECT name, seq FROM sqlite_sequence"))
    return Sequences(feed=by_table.get("records", 0), journal=by_table.get("journal", 0))


def restore(writer: Connection, dump: Dump) -> bool:
    """Fills a new database from the dump, with the same sequences. Returns False if not new."""
    if any(last_sequences(writer)):
        return False
    insert = f"INSERT OR REPLACE INTO records ({_COLUMNS}, sequence) VALUES (?,?,?,?,?,?,?,?)"
    for records in dump.records():
        rows = (astuple(replace(each, version=each.version - _VERSION_OFFSET)) for each in records)
        writer.executemany(insert, rows)
    for entries in dump.entries():
        writer.executemany("INSERT INTO journal VALUES (?, ?, ?)", map(astuple, entries))
    dump.check_source_unchanged()
    writer.execute("DELETE FROM sqlite_sequence")
    writer.execute("INSERT INTO sqlite_sequence VALUES ('records', ?), ('journal', ?)", dump.last)
    return True


def delete(connection: Connection, records: Sequence[Record]) -> None:
    for some in _chunks([record.sequence for record in records], _KEYS_AT_ONCE):
        connection.execute(f"DELETE FROM records WHERE sequence IN ({_placeholders(some)})", some)


def _chunks(items: Sequence[Item], most: int) -> Iterator[Sequence[Item]]:
    """Splits items into powers of two, so that a few prepared statements serve every batch."""
    start = 0
    while left := len(items) - start:
        size = min(most, 1 << (left.bit_length() - 1))
        yield items[start : start + size]
        start += size


def _placeholders(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
