"""The state folder: one server's at a time, and closed to other users."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shunlu.errors import Unavailable


def make_private(path: Path) -> None:
    """Takes every right from the group and from others, if the path exists and is ours."""
    with suppress(FileNotFoundError, PermissionError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def open_private(file: Path) -> BinaryIO:
    """Opens the file to read and write, unbuffered. It is created if need be."""
    make_private(file)
    return os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Gives the descriptor, which holds the lock in any process that inherits it."""
    with open_private(folder / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable("STATE_IN_USE", f"another server is using {folder}.") from None
        yield lock.fileno()
