"""Preallocates SQLite's three files, and erases the unused bytes in them.

Space that is released on a full disk may be taken at once, so none is ever released. The
layouts are those of https://sqlite.org/fileformat2.html and https://sqlite.org/walformat.html.
"""

import errno
import fcntl
import math
import os
import resource
import shutil
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from shunlu.store.state_folder import make_private, open_private

_CHUNK_BYTES = 1 << 18
_ZEROS = bytes(_CHUNK_BYTES)
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_WAL_SALT_AT, _FRAME_SALT_AT, _SALT_BYTES = 16, 8, 8
_INDEX_BLOCK_BYTES, _FRAMES_A_BLOCK = 32_768, 4062
# Each connection holds a shared lock on this byte of the wal-index.
_IN_USE_BYTE = 128
_TABLE_LEAF = 13
_LEAF_HEADER = struct.Struct(">3xHHx")


class SqliteFiles:
    """Open these files before the first connection, and close them after the last.

    Closing any descriptor of a file drops all the process's POSIX locks on it.
    """

    def __init__(self, database: Path, opened: ExitStack) -> None:
        self._folder = database.parent
        self._wal, self._shm = (Path(f"{database}-{suffix}") for suffix in ("wal", "shm"))
        self._database = opened.enter_context(open_private(database))
        self._database_end = opened.enter_context(database.open("ab", buffering=0))
        for file in (self._wal, self._shm):
            make_private(file)
            _restore(file)
        self._index = opened.enter_context(open_private(self._shm))
        _reset_in_place(self._index)

    def keep(self) -> None:
        """Hard-links the WAL and its index, which keeps their blocks when SQLite deletes them."""
        for file in (self._wal, self._shm):
            if not (_kept(file).exists() and _kept(file).samefile(file)):
                _kept(file).unlink(missing_ok=True)
                with suppress(OSError):  # The file system may have no hard links.
                    _kept(file).hardlink_to(file)

    def free_bytes(self) -> float:
        usage = shutil.disk_usage(self._folder)
        # A file system with no set size reports zeros.
        return usage.free if usage.total else math.inf

    def room_bytes(self) -> float:
        """Returns how much the database file may still grow."""
        return min(self.free_bytes(), max_file_bytes() - self.database_bytes())

    def database_bytes(self) -> int:
        """Returns the size of the database file, or 0 if the file has been deleted."""
        status = os.fstat(self._database.fileno())
        return status.st_size if status.st_nlink else 0

    def wal_bytes(self) -> int:
        return self._wal.stat().st_size

    # Below this line, a method that writes needs SQLite's write lock.

    def allocate_database(self, size_bytes: int) -> None:
        self._extend(self._database_end, size_bytes)

    def allocate_wal(self, size_bytes: int, page_bytes: int) -> None:
        blocks = size_bytes // page_bytes // _FRAMES_A_BLOCK + 1
        self._extend(self._index, blocks * _INDEX_BLOCK_BYTES)
        with open_private(self._wal) as wal:
            self._extend(wal, size_bytes)

    def wal_salt(self) -> bytes:
        """Returns the WAL's salt, which changes whenever the WAL restarts."""
        with open_private(self._wal) as wal:
            return os.pread(wal.fileno(), _SALT_BYTES, _WAL_SALT_AT)

    def erase_old_frames(self, page_bytes: int) -> None:
        """Erases what is left from before the WAL last started again.

        The transaction must have written nothing, or its own frames could be taken for old ones.
        """
        salt, at = self.wal_salt(), _WAL_HEADER_BYTES
        with open_private(self._wal) as wal:
            while os.pread(wal.fileno(), _SALT_BYTES, at + _FRAME_SALT_AT) == salt:
                at += _FRAME_HEADER_BYTES + page_bytes
            _erase_from(wal, at)

    def pages_with_remnants(self, page_bytes: int) -> Iterator[int]:
        """Finds the offsets of pages whose unallocated space is not blank. It needs no lock."""
        for first in range(0, self.database_bytes(), _CHUNK_BYTES):
            chunk = os.pread(self._database.fileno(), _CHUNK_BYTES, first)
            for at in range(0, len(chunk) - page_bytes + 1, page_bytes):
                start, end = _unallocated(chunk, at, page_bytes)
                if not chunk.startswith(_ZEROS[: end - start], start):
                    yield first + at

    def erase_remnants(self, offsets: Iterable[int], page_bytes: int) -> None:
        """Zeroes the pages' unallocated space. The whole WAL must have been checkpointed."""
        descriptor = self._database.fileno()
        for offset in offsets:
            start, end = _unallocated(os.pread(descriptor, page_bytes, offset), 0, page_bytes)
            os.pwrite(descriptor, _ZEROS[: end - start], offset + start)
        os.fsync(descriptor)

    def _extend(self, file: BinaryIO, size_bytes: int) -> None:
        while (missing := size_bytes - file.seek(0, os.SEEK_END)) > 0:
            if missing > self.free_bytes():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            file.write(_ZEROS[:missing])


def max_file_bytes() -> float:
    """Returns the process's limit on the size of a file, which `ulimit -f` sets."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _kept(file: Path) -> Path:
    return file.with_name(f"{file.name}.kept")


def _restore(file: Path) -> None:
    # With a second link it is still in use, as by a store that was moved away after a crash.
    if _kept(file).exists() and not file.exists() and _kept(file).stat().st_nlink == 1:
        with open_private(_kept(file)) as kept:
            _erase_from(kept, 0)
        with suppress(FileExistsError):
            file.hardlink_to(_kept(file))


def _reset_in_place(index: BinaryIO) -> None:
    """The first connection would reset the wal-index by truncating it, and so lose its blocks.

    SQLite takes an open file description lock for another process's, and then leaves the file be.
    """
    if sys.platform != "linux":
        return

    def lock(kind: int) -> None:
        request = struct.pack("hhqqi0q", kind, os.SEEK_SET, _IN_USE_BYTE, 1, 0)
        fcntl.fcntl(index, fcntl.F_OFD_SETLK, request)

    try:
        lock(fcntl.F_WRLCK)
    except OSError:
        return  # Another connection is open, or the kernel has no such locks.
    index.write(bytes(os.fstat(index.fileno()).st_size))
    lock(fcntl.F_RDLCK)


def _erase_from(file: BinaryIO, start: int) -> None:
    """Zeroes the file from `start` to the first blank chunk, which ends the used part."""
    descriptor, used = file.fileno(), []
    while not _ZEROS.startswith(chunk := os.pread(descriptor, _CHUNK_BYTES, start)):
        used.append((start, len(chunk)))
        start += len(chunk)
    # Backwards, so that a kill leaves no blank chunk before a used one.
    for at, size in reversed(used):
        os.pwrite(descriptor, _ZEROS[:size], at)
    os.fsync(descriptor)


def _unallocated(data: bytes, at: int, page_bytes: int) -> tuple[int, int]:
    """Returns the gap between a table leaf's cell pointers and cells. Other pages have none."""
    if data[at] != _TABLE_LEAF:
        return at, at
    cells, content_at = _LEAF_HEADER.unpack_from(data, at)
    start = _LEAF_HEADER.size + 2 * cells
    return (at + start, at + content_at) if start < content_at <= page_bytes else (at, at)
