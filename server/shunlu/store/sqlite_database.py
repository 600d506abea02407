"""Runs the transactions of one SQLite database, and translates its errors."""

import errno
import fcntl
import math
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, TypeVar

from shunlu.errors import Exhausted, ShunluError, Unavailable
from shunlu.store.change_feed import retries
from shunlu.store.records import DAMAGED, DISK_FULL
from shunlu.store.sqlite_files import SqliteFiles, max_file_bytes
from shunlu.store.sqlite_reserve import MAX_WAL_BYTES, DiskReserve
from shunlu.store.sqlite_rows import FORMAT_VERSION, SCHEMA
from shunlu.store.state_folder import FILE_NAME, locked, open_private, sync_to_disk

_BUSY_TIMEOUT_MS = 5000
# Writers wait while a checkpoint waits for readers.
_CHECKPOINT_TIMEOUT_MS = 50
_MIN_CHECKPOINT_PAGES, _MAX_CHECKPOINT_PAGES = 1000, 8000
_WRITER_CACHE_KIB = 32_768
_ERASED_AT_ONCE = 2000

Result = TypeVar("Result")
Work = Callable[[Connection], Result]


class _Job(NamedTuple):
    work: Work[Any]
    may_use_reserve: bool
    outcome: Future[Any]


class Database:
    """A thread-safe database in WAL mode, with group commit and a reserve of disk space."""

    def __init__(self, folder: Path, *, is_shared: bool, is_durable: bool = True) -> None:
        self._is_durable = is_durable
        self._is_shared = is_shared
        self._file = folder / FILE_NAME
        self._waiting: deque[_Job] = deque()
        self._writing, self._reading, self._watching = (threading.Lock() for _ in range(3))
        self._checkpoint_pages = 0
        self._damage = ""
        self._has_failed = False
        self._failed_read: Work[Any] | None = None
        with ExitStack() as held, self._translating_errors():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not is_shared:
                held.enter_context(locked(folder))
            self._writers_lock = held.enter_context(open_private(folder / "writers"))
            self._opened = held.enter_context(ExitStack())
            with self._write_lock():
                self._open()
            (verdict,) = self._reader.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise self._damaged(verdict.rpartition("\n")[2])
            self._held = held.pop_all()

    def read(self, work: Work[Result]) -> Result:
        with self._reading, self._translating_errors():
            try:
                return work(self._reader)
            except sqlite3.OperationalError:
                self._failed_read = work
                raise

    def write(self, work: Work[Result], *, may_use_reserve: bool = False) -> Result:
        """Runs `work` in a group commit: the thread that gets the lock commits all waiting work.

        One sync of the disk then serves many writers. The work may be rolled back and run again.
        """
        outcome: Future[Result] = Future()
        self._waiting.append(_Job(work, may_use_reserve, outcome))
        with self._writing:
            if not outcome.done():
                self._commit_group([self._waiting.popleft() for _ in range(len(self._waiting))])
        return outcome.result()

    def data_version(self) -> int:
        # On a connection of its own, since a search must not wait behind a long read.
        with self._watching, self._translating_errors():
            return _pragma(self._watcher, "data_version")

    def scrub(self) -> None:
        """Erases what `secure_delete` misses: old pages in the WAL, and copies of moved rows."""
        files, page_bytes = self._files, self._page_bytes
        self._restart_wal(lambda: None)
        with self._translating_errors():
            pages = list(files.pages_with_remnants(page_bytes))
        for first in range(0, len(pages), _ERASED_AT_ONCE):
            some = pages[first : first + _ERASED_AT_ONCE]
            self._restart_wal(partial(files.erase_remnants, some, page_bytes))
        # Not in a group: a large transaction spills frames that get their salt only at its commit.
        with self._writing, self._translating_errors(), self._write_lock():
            self._transaction(lambda _: files.erase_old_frames(page_bytes))

    def check(self) -> None:
        if self._damage:
            raise Unavailable(DAMAGED, self._damage)
        if not self._files.database_bytes():
            raise self._damaged("it has been emptied or deleted")
        self._repeat_failed_read()
        self.read(self._reserve.check_headroom)
        if self._has_failed:
            self._has_failed = False
            self.write(self._reserve.probe)
        while self.read(self._reserve.is_short):
            self.write(self._reserve.add)

    def close(self) -> None:
        with self._writing, self._reading, self._watching, self._held:
            if not self._writers_lock.closed:
                with self._write_lock():
                    self._opened.close()

    def _open(self) -> None:
        if not self._file.exists():
            _create(self._file)
        if not self._file.stat().st_size:
            raise self._damaged("it is empty")
        self._files = SqliteFiles(self._file, self._opened)
        self._writer = self._connect()
        version = _pragma(self._writer, "user_version")
        if version > FORMAT_VERSION:
            raise Unavailable(
                "BAD_STATE", f"{self._file} has format {version}, which needs a newer shunlu."
            )
        if version == 0:
            raise self._damaged("it holds no store")
        self._writer.execute("PRAGMA journal_mode = WAL")
        self._writer.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
        # This index orders by kind and then sequence. Format 1 files may lack it.
        self._writer.execute("CREATE INDEX IF NOT EXISTS feed ON records (kind)")
        self._reader, self._watcher = self._connect(), self._connect()
        self._files.keep()
        self._page_bytes = _pragma(self._writer, "page_size")
        self._reserve = DiskReserve(self._files, self._page_bytes)

    def _connect(self) -> Connection:
        connection = sqlite3.connect(
            self._file, _BUSY_TIMEOUT_MS / 1000, isolation_level=None, check_same_thread=False
        )
        self._opened.callback(connection.close)
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._is_durable else 'OFF'}")
        connection.execute("PRAGMA secure_delete = ON")
        # A temporary file would need room, and would hold payloads.
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute(f"PRAGMA journal_size_limit = {2 * MAX_WAL_BYTES}")
        return connection

    def _commit_group(self, group: Sequence[_Job]) -> None:
        try:
            with self._translating_errors(), self._write_lock():
                results = self._commit(
                    lambda writer: [job.work(writer) for job in group],
                    may_use_reserve=all(job.may_use_reserve for job in group),
                )
        except BaseException as error:  # noqa: BLE001 - each waiter raises it
            for job in group:
                if isinstance(error, Exhausted) and len(group) > 1:
                    self._commit_group([job])
                else:
                    job.outcome.set_exception(error)
        else:
            for job, result in zip(group, results, strict=True):
                job.outcome.set_result(result)

    def _commit(self, work: Work[Result], *, may_use_reserve: bool) -> Result:
        if not may_use_reserve:
            self._reserve.check_headroom(self._writer)
        try:
            return self._transaction(work)
        except (sqlite3.Error, OSError) as error:
            if not _is_full(error):
                raise
        while True:
            # The WAL then starts again, in the room that it has.
            self._checkpoint(_BUSY_TIMEOUT_MS)
            try:
                return self._transaction(work)
            except OSError as error:
                may_release = may_use_reserve and _is_full(error)
                if not (may_release and self._transaction(self._reserve.release)):
                    raise

    def _transaction(self, work: Work[Result]) -> Result:
        with self._writer as writer:
            writer.execute("BEGIN IMMEDIATE")
            result = work(writer)
            pages = _pragma(writer, "page_count")
            # A checkpoint that found no room for these pages could never empty the WAL again.
            self._files.allocate_database(pages * self._page_bytes)
        self._space_checkpoints(pages)
        return result

    def _space_checkpoints(self, database_pages: int) -> None:
        """Checkpoints a larger database less often, since batches rewrite the same index pages."""
        # Half of the WAL that the reserve allocates, so that the WAL takes no more room for it.
        pages = min(max(database_pages // 2, _MIN_CHECKPOINT_PAGES), _MAX_CHECKPOINT_PAGES)
        if pages != self._checkpoint_pages:
            self._checkpoint_pages = _pragma(self._writer, f"wal_autocheckpoint = {pages}")

    def _checkpoint(self, timeout_ms: int) -> bool:
        """Tells whether the database now has all of the WAL, and no reader needs the WAL."""
        self._writer.execute(f"PRAGMA busy_timeout = {timeout_ms}")
        try:
            return not _pragma(self._writer, "wal_checkpoint(RESTART)")
        finally:
            self._writer.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def _restart_wal(self, erase: Callable[[], None]) -> None:
        """Checkpoints the whole WAL, runs `erase` under the write lock, and restarts the WAL."""

        def work(version: int, writer: Connection) -> bool:
            if _pragma(writer, "data_version") != version:
                return False  # Another program has written since the checkpoint.
            erase()
            # A cached page would bring back what was erased. Any write empties others' caches.
            writer.execute("PRAGMA shrink_memory")
            writer.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            return True

        for _ in retries():
            with self._writing, self._translating_errors(), self._write_lock():
                salt, version = self._files.wal_salt(), _pragma(self._writer, "data_version")
                if (
                    self._checkpoint(_CHECKPOINT_TIMEOUT_MS)
                    and self._transaction(partial(work, version))
                    and self._files.wal_salt() != salt
                ):
                    return
        message = f"a long read of {self._file}, such as a backup, still holds old data. Retry."
        raise Unavailable("STORE_BUSY", message)

    def _repeat_failed_read(self) -> None:
        if work := self._failed_read:
            self._failed_read = None
            try:
                self.read(work)
            except Unavailable as error:
                raise Unavailable(DAMAGED, str(error)) from error

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Queues the writing processes. SQLite's own lock is polled slowly, and times out."""
        if not self._is_shared:
            yield
            return
        fcntl.flock(self._writers_lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._writers_lock, fcntl.LOCK_UN)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._has_failed = True
            raise self._translate(error) from error

    def _translate(self, error: Exception) -> ShunluError:
        if _is_full(error):
            cause = f"the disk of {self._file} is full"
            if math.isfinite(limit := max_file_bytes()):
                cause += f", or the file is at its size limit of {limit:,} bytes"
            return Exhausted(DISK_FULL, f"{cause}; nothing was written.")
        # The low byte is the primary result code.
        if _code(error) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._damaged(str(error))
        return Unavailable("STORE_FAILED", f"{self._file} cannot be used: {error}.")

    def _damaged(self, why: str) -> Unavailable:
        self._damage = (
            f"{self._file} is damaged ({why}). Restore a backup, or move it away to start empty."
        )
        return Unavailable(DAMAGED, self._damage)


def _create(file: Path) -> None:
    """Creates the database atomically, so that an empty file always means a damaged one."""
    unfinished = file.with_name(f"{file.name}.new")
    # SQLite would apply a WAL that an earlier store has left.
    for stale in (unfinished, Path(f"{file}-wal"), Path(f"{file}-shm")):
        stale.unlink(missing_ok=True)
    open_private(unfinished).close()
    with closing(sqlite3.connect(unfinished, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA}")
    unfinished.rename(file)
    sync_to_disk(file.parent)


def _pragma(connection: Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0)


def _is_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if _code(error) == sqlite3.SQLITE_IOERR_WRITE:
        # SQLite has no code of its own for EFBIG.
        return math.isfinite(max_file_bytes())
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
