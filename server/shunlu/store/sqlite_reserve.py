"""Reserves disk space for a SQLite store, so that removals work on a full disk.

The reserve has two parts: ballast, which is rows of zeros in the database, and a preallocated WAL.
"""

import errno
import os
from sqlite3 import Connection

from shunlu.store.sqlite_files import SqliteFiles, max_file_bytes

_MIB = 1 << 20
MAX_WAL_BYTES = 256 * _MIB
_WAL_STEP_BYTES = 4 * _MIB
_MIN_BALLAST_BYTES, _MAX_BALLAST_BYTES, _BALLAST_SHARE = 4 * _MIB, 64 * _MIB, 1 / 8
_ROW_BYTES = _MIB // 4
# With less room than this, the disk counts as full.
_HEADROOM_BYTES = _MIB
# Format 1 files may lack this table.
_CREATE = "CREATE TABLE IF NOT EXISTS ballast (zeros BLOB NOT NULL)"
_ADD = "INSERT INTO ballast VALUES (zeroblob(?))"
_DROP_LAST = "DELETE FROM ballast WHERE rowid = (SELECT max(rowid) FROM ballast)"


class DiskReserve:
    def __init__(self, files: SqliteFiles, page_bytes: int) -> None:
        self._files = files
        self._page_bytes = page_bytes

    def check_headroom(self, connection: Connection) -> None:
        """Raises ENOSPC unless the disk or the database's free list has space for a write."""
        if self._files.room_bytes() < _HEADROOM_BYTES:
            (free_pages,) = connection.execute("PRAGMA freelist_count").fetchone()
            if free_pages * self._page_bytes < _HEADROOM_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def is_short(self, connection: Connection) -> bool:
        wanted = _BALLAST_SHARE * self._files.database_bytes()
        wanted = min(max(wanted, _MIN_BALLAST_BYTES), _MAX_BALLAST_BYTES)
        return self._should_grow_wal() or _ballast_rows(connection) * _ROW_BYTES < wanted

    # Below this line, each method runs in a write transaction.

    def add(self, writer: Connection) -> None:
        """Grows the reserve by one small step, so that other writers do not wait long."""
        if self._should_grow_wal():
            self._files.allocate_wal(self._files.wal_bytes() + _WAL_STEP_BYTES, self._page_bytes)
        else:
            writer.execute(_CREATE)
            writer.execute(_ADD, (_ROW_BYTES,))

    def release(self, writer: Connection) -> bool:
        """Turns some ballast into free pages. Returns False if none is left."""
        return bool(_ballast_rows(writer) and writer.execute(_DROP_LAST).rowcount)

    def probe(self, writer: Connection) -> None:
        """Makes a test write of the headroom's size, which detects a quota or a failing disk."""
        writer.execute(_CREATE)
        writer.execute(_ADD, (_HEADROOM_BYTES,))
        writer.execute(_DROP_LAST)

    def _should_grow_wal(self) -> bool:
        # A transaction may rewrite every page, and must fit in the WAL.
        most_bytes = min(MAX_WAL_BYTES, max_file_bytes() - _WAL_STEP_BYTES)
        wanted = min(self._files.database_bytes(), most_bytes)
        has_room = self._files.free_bytes() >= _WAL_STEP_BYTES + _HEADROOM_BYTES
        return has_room and self._files.wal_bytes() < wanted


def _ballast_rows(connection: Connection) -> int:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'ballast'").fetchall():
        return 0
    return int(connection.execute("SELECT count(*) FROM ballast").fetchone()[0])
