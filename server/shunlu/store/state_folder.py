"""Locks the state folder for one server, and keeps its files private and durable."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shunlu.errors import InvalidInput, Unavailable

FILE_NAME = "store.sqlite"


def check_has_store(folder: Path) -> None:
    if not (folder / FILE_NAME).is_file():
        raise InvalidInput("BAD_FILE", f"{folder} is no state folder: it has no {FILE_NAME}.")


def sync_to_disk(*paths: Path) -> None:
    """Makes files durable. A new or renamed file also needs its folder synced."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_private(path: Path) -> None:
    """Removes the permissions of the group and of others, if the path exists and is ours."""
    with suppress(FileNotFoundError, PermissionError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def open_private(file: Path) -> BinaryIO:
    """Opens the file to read and write, unbuffered. It is created if need be."""
    make_private(file)
    return os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Locks the folder. The lock's descriptor holds it in any process that inherits it."""
    with open_private(folder / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable("STATE_IN_USE", f"another server is using {folder}.") from None
        yield lock.fileno()
