import fcntl
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from shunlu.errors import Exhausted, ShunluError, Unavailable
from shunlu.store.records import (
    Change,
    Entry,
    EntryOf,
    Key,
    Receipt,
    Record,
    settle_all,
    settle_if_unchanged,
)

FORMAT_VERSION = 1

_SCHEMA = f"""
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
_COLUMNS = "kind, id, version, payload, expires_s, remembered_until_s, wins_ties"
_SELECT = f"SELECT {_COLUMNS}, sequence FROM records WHERE"
# Versions are unsigned, and SQLite's integers are not.
_VERSION_OFFSET = 2**63
# Few enough that writers do not notice a purge.
_PURGED_AT_ONCE = 2000

Result = TypeVar("Result")


class SqliteStore:
    """A Store in one folder, which it locks against other servers."""

    def __init__(self, folder: Path, *, is_shared: bool = False) -> None:
        """A shared one leaves the lock to whoever started the processes that share it."""
        self.is_shared = is_shared
        self._file = folder / "store.sqlite"
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._writing, self._reading, self._watching = (threading.Lock() for _ in range(3))
        with ExitStack() as opened, self._errors_explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not is_shared:
                opened.enter_context(locked(folder))
            self._queue = opened.enter_context((folder / "writers").open("w"))
            with self._turn_to_write():
                self._writer = self._connect(opened)
                self._prepare()
            self._reader, self._watcher = self._connect(opened), self._connect(opened)
            self._opened = opened.pop_all()

    def write(
        self, changes: Sequence[Change], now_s: float, entry_of: EntryOf | None = None
    ) -> list[Receipt]:
        def work() -> list[Receipt]:
            receipts, settled = settle_all(self._stored(changes), changes, now_s)
            self._put(settled)
            self._append(entry_of(receipts) if entry_of else None, now_s)
            return receipts

        return self._commit(work)

    def write_if_unchanged(
        self, changes: Sequence[tuple[Record | None, Change]], now_s: float
    ) -> bool:
        def work() -> bool:
            stored = self._stored([change for _, change in changes])
            settled = settle_if_unchanged(stored, changes, now_s)
            self._put(settled or [])
            return settled is not None

        return self._commit(work)

    def commit(
        self,
        read: Mapping[Key, int],
        records: Sequence[Record],
        now_s: float,
        entry: bytes | None = None,
        *,
        may_use_reserve: bool = False,
    ) -> set[Key]:
        def work() -> set[Key]:
            stored = self._sequences(read, now_s)
            if changed := {key for key, sequence in read.items() if stored.get(key, 0) != sequence}:
                return changed
            self._put(records)
            self._append(entry, now_s)
            return set()

        return self._commit(work)

    def read(self, kind: str, ids: Sequence[str], now_s: float) -> dict[str, Record]:
        with self._reading, self._errors_explained():
            records = _get(self._reader, kind, ids)
        return {record.id: record for record in records if not record.is_forgotten(now_s)}

    def page(self, kind: str, after_id: str, limit: int, now_s: float) -> list[Record]:
        where = "kind = ? AND id > ? AND payload NOT NULL AND expires_s >= ? ORDER BY id LIMIT ?"
        with self._reading, self._errors_explained():
            return _select(self._reader, where, kind, after_id, now_s, limit)

    def changes(self, after_sequence: int, limit: int, kinds: Collection[str] = ()) -> list[Record]:
        # SQLite merges the kinds' runs of the index, where `IN` would have it sort them.
        runs = [f"sequence > ?1 AND kind = ?{3 + i}" for i in range(len(kinds))]
        where = f" UNION ALL {_SELECT} ".join(runs or ["sequence > ?1"])
        where += " ORDER BY sequence LIMIT ?2"
        with self._reading, self._errors_explained():
            return _select(self._reader, where, after_sequence, limit, *kinds)

    def purge(self, now_s: float) -> list[Record]:
        def work() -> list[Record]:
            where = "max(expires_s, remembered_until_s) < ? LIMIT ?"
            records = _select(self._writer, where, now_s, _PURGED_AT_ONCE)
            self._writer.executemany(
                "DELETE FROM records WHERE sequence = ?", [(r.sequence,) for r in records]
            )
            return records

        return self._commit(work)

    def scrub(self) -> None:
        with self._writing, self._errors_explained(), self._turn_to_write():
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def entries(self, after_sequence: int, limit: int) -> list[Entry]:
        statement = "SELECT * FROM journal WHERE sequence > ? ORDER BY sequence LIMIT ?"
        with self._reading, self._errors_explained():
            return [Entry(*row) for row in self._reader.execute(statement, (after_sequence, limit))]

    def trim(self, through_sequence: int, before_s: float) -> None:
        statement = """DELETE FROM journal WHERE sequence <= ?1 AND sequence < coalesce(
            (SELECT min(sequence) FROM journal WHERE arrived_s >= ?2), ?1 + 1)"""
        self._commit(lambda: self._writer.execute(statement, (through_sequence, before_s)).rowcount)

    def moment(self) -> AbstractContextManager[object]:
        # On a connection of its own, since a search must not wait behind a long read.
        with self._watching, self._errors_explained():
            return nullcontext(self._watcher.execute("PRAGMA data_version").fetchall())

    def check(self) -> None:
        """A file is never out of reach."""

    def close(self) -> None:
        with self._writing, self._reading, self._watching:
            self._opened.close()

    def _connect(self, opened: ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        opened.callback(connection.close)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        return connection

    def _prepare(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._writer.executescript(_SCHEMA)
        elif version > FORMAT_VERSION:
            raise Unavailable(
                "BAD_STATE", f"{self._file} has format {version}, which needs a newer shunlu."
            )
        # By kind and then sequence. A file is of format 1 with it or without it.
        self._writer.execute("CREATE INDEX IF NOT EXISTS feed ON records (kind)")

    def _commit(self, work: Callable[[], Result]) -> Result:
        """Whoever gets the lock commits all the work that waits, with one sync of the disk."""
        outcome: Future[Result] = Future()
        self._waiting.append((work, outcome))
        with self._writing:
            if not outcome.done():
                group = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    with self._errors_explained(), self._turn_to_write(), self._writer:
                        self._writer.execute("BEGIN IMMEDIATE")
                        results = [each() for each, _ in group]
                except BaseException as error:  # noqa: BLE001 - each waiter raises it
                    for _, future in group:
                        future.set_exception(error)
                else:
                    for (_, future), result in zip(group, results, strict=True):
                        future.set_result(result)
        return outcome.result()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """SQLite has its own lock, but polls it with long sleeps, and gives up in the end."""
        if not self.is_shared:
            yield
            return
        fcntl.flock(self._queue, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._queue, fcntl.LOCK_UN)

    def _stored(self, changes: Sequence[Change]) -> dict[Key, Record]:
        return {
            (kind, record.id): record
            for kind in {change.kind for change in changes}
            for record in _get(self._writer, kind, [c.id for c in changes if c.kind == kind])
        }

    def _sequences(self, keys: Collection[Key], now_s: float) -> dict[Key, int]:
        return {
            (kind, record.id): record.sequence
            for kind in {kind for kind, _ in keys}
            for record in _get(self._writer, kind, [id for of, id in keys if of == kind])
            if not record.is_forgotten(now_s)
        }

    def _append(self, entry: bytes | None, now_s: float) -> None:
        if entry:
            self._writer.execute("INSERT INTO journal VALUES (NULL, ?, ?)", (now_s, entry))

    def _put(self, records: Sequence[Record]) -> None:
        self._writer.executemany(
            f"INSERT OR REPLACE INTO records ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (
                    r.kind,
                    r.id,
                    r.version - _VERSION_OFFSET,
                    r.payload,
                    r.expires_s,
                    r.remembered_until_s,
                    r.wins_ties,
                )
                for r in records
            ],
        )

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> ShunluError:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            return Exhausted("DISK_FULL", f"the disk of {self._file} is full; nothing was written.")
        return Unavailable("STORE_FAILED", f"{self._file} cannot be used: {error}.")


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Gives the descriptor, which holds the lock in any process that inherits it."""
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable("STATE_IN_USE", f"another server is using {folder}.") from None
        yield lock.fileno()


def _get(connection: sqlite3.Connection, kind: str, ids: Sequence[str]) -> list[Record]:
    return _select(connection, f"kind = ? AND id IN ({','.join('?' * len(ids))})", kind, *ids)


def _select(connection: sqlite3.Connection, where: str, *values: object) -> list[Record]:
    rows = connection.execute(f"{_SELECT} {where}", values)
    return [
        Record(
            kind, id, version + _VERSION_OFFSET, payload, expires_s, until_s, bool(wins), sequence
        )
        for kind, id, version, payload, expires_s, until_s, wins, sequence in rows.fetchall()
    ]
