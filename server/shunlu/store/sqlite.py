"""The store on SQLite, for the workers of one machine."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from msgspec.structs import replace

from shunlu.store import sqlite_rows as rows
from shunlu.store.dump import Dump, Sequences
from shunlu.store.last_write import LastWrite
from shunlu.store.records import (
    Change,
    EntryOf,
    JournalEntry,
    Key,
    Receipt,
    Record,
    Removal,
    resolve_all,
    resolve_if_unchanged,
)
from shunlu.store.sqlite_database import Database

# Few enough that writers do not notice a purge.
_PURGED_AT_ONCE = 2000

Result = TypeVar("Result")
# A result, with the records and the journal entry to store.
_Decided = tuple[Result, Sequence[Record], bytes | None]


class SqliteStore:
    """The default Store is a SQLite database in a folder that it locks against other servers.

    `check` reserves the space that removals need on a full disk, so a server calls it at once.
    """

    def __init__(self, folder: Path, *, is_shared: bool = False, is_durable: bool = True) -> None:
        """A shared store leaves the lock to whoever started the processes that share it. One that
        is not durable never waits for the disk, and suits only a folder that is thrown away.
        """
        self.is_shared = is_shared
        self._database = Database(folder, is_shared=is_shared, is_durable=is_durable)
        self._last_write = LastWrite()

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        def decide(writer: Connection) -> _Decided[list[Receipt]]:
            receipts, resolved = resolve_all(_stored(writer, changes, now_s), changes, now_s)
            return receipts, resolved, entry_of(receipts) if entry_of else None

        return self._write(decide, now_s, may_use_reserve=_only_remove(changes))

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        wanted = [change for _, change in changes]

        def decide(writer: Connection) -> _Decided[bool]:
            resolved = resolve_if_unchanged(_stored(writer, wanted, now_s), changes, now_s)
            return resolved is not None, resolved or [], None

        return self._write(decide, now_s, may_use_reserve=not wanted or _only_remove(wanted))

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        def decide(writer: Connection) -> _Decided[set[Key]]:
            changed = rows.changed(writer, read, now_s)
            return (changed, [], None) if changed else (changed, records, entry)

        # A commit that only validates its reads needs no disk space.
        return self._write(decide, now_s, may_use_reserve=may_use_reserve or not (records or entry))

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        records = self._database.read(lambda reader: rows.get(reader, kind, ids, now_s))
        return {record.id: record for record in records}

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        where = "kind = ? AND id > ? AND payload NOT NULL AND expires_s >= ? ORDER BY id LIMIT ?"
        return self._select(where, kind, after_id, now_s, limit)

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        if (known := self._last_write.changes(after_sequence, limit, kinds)) is not None:
            return known
        # SQLite merges the kinds' runs of the index, where `IN` would have it sort them.
        runs = [f"sequence > ?1 AND kind = ?{3 + i}" for i in range(len(kinds))]
        where = f" UNION ALL {rows.SELECT} ".join(runs or ["sequence > ?1"])
        return self._select(f"{where} ORDER BY sequence LIMIT ?2", after_sequence, limit, *kinds)

    def purge(self, now_s: float) -> list[Record]:
        def work(writer: Connection) -> list[Record]:
            records = rows.select(writer, f"{rows.FORGOTTEN_S} < ? LIMIT ?", now_s, _PURGED_AT_ONCE)
            rows.delete(writer, records)
            if records:
                self._last_write.forget()
            return records

        return self._database.write(work, may_use_reserve=True)

    def scrub(self) -> None:
        self._database.scrub()

    def entries(self, after_sequence: int, limit: int) -> list[JournalEntry]:
        if (known := self._last_write.entries(after_sequence, limit)) is not None:
            return known
        statement = f"""SELECT sequence, arrived_s, {rows.PAYLOAD} FROM journal
            WHERE sequence > ? ORDER BY sequence LIMIT ?"""
        values = after_sequence, limit
        return self._database.read(
            lambda reader: [JournalEntry(*row) for row in reader.execute(statement, values)]
        )

    def trim(self, through_sequence: int, before_s: float) -> None:
        statement = """DELETE FROM journal WHERE sequence <= ?1 AND sequence < coalesce(
            (SELECT min(sequence) FROM journal WHERE arrived_s >= ?2), ?1 + 1)"""
        values = through_sequence, before_s
        if self._database.write(
            lambda writer: writer.execute(statement, values).rowcount, may_use_reserve=True
        ):
            self._last_write.forget()

    def revision(self) -> AbstractContextManager[object]:
        return nullcontext(self._database.data_version())

    def check(self) -> None:
        self._database.check()

    def last_sequences(self) -> Sequences:
        return self._database.read(rows.last_sequences)

    def restore(self, dump: Dump) -> bool:
        """Loads the dump in one transaction. Returns False if the store was ever written to."""
        return self._database.write(lambda writer: rows.restore(writer, dump))

    def close(self) -> None:
        self._last_write.forget()
        self._database.close()

    def _write(
        self,
        decide: Callable[[Connection], _Decided[Result]],
        now_s: float,
        *,
        may_use_reserve: bool,
    ) -> Result:
        def work(writer: Connection) -> tuple[Result, Sequence[Record], int, JournalEntry | None]:
            result, records, payload = decide(writer)
            return result, records, rows.put(writer, records), _append(writer, payload, now_s)

        with self._last_write.writing():
            result, records, last, entry = self._database.write(
                work, may_use_reserve=may_use_reserve
            )
            if not self.is_shared:
                numbered = enumerate(records, last - len(records) + 1)
                self._last_write.add([replace(each, sequence=n) for n, each in numbered], entry)
        return result

    def _select(self, where: str, *values: object) -> list[Record]:
        return self._database.read(lambda reader: rows.select(reader, where, *values))


def _only_remove(changes: Sequence[Change]) -> bool:
    return bool(changes) and all(isinstance(c, Removal) or c.payload is None for c in changes)


def _stored(writer: Connection, changes: Iterable[Change], now_s: float) -> dict[Key, Record]:
    return rows.get_all(writer, ((change.kind, change.id) for change in changes), now_s)


def _append(writer: Connection, payload: bytes | None, now_s: float) -> JournalEntry | None:
    if not payload:
        return None
    cursor = writer.execute("INSERT INTO journal VALUES (NULL, ?, ?)", (now_s, payload))
    return JournalEntry(cursor.lastrowid or 0, now_s, payload)
