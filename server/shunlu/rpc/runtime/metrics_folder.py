"""Manages the folder of memory-mapped files that hold the workers' Prometheus metrics.

It is in shared memory: on a full disk, a write to a mapped file kills the process with SIGBUS.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunlu.errors import Unavailable

_SHARED_MEMORY = Path("/dev/shm")


@contextmanager
def metrics_folder(state: Path) -> Iterator[Path]:
    """Makes the folder, and removes those of killed servers. The state folder must be locked."""
    parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else Path(tempfile.gettempdir())
    status = state.stat()
    prefix = f"shunlu-metrics-{status.st_dev}-{status.st_ino}-"
    for left_by_a_kill in parent.glob(f"{prefix}*"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
        yield Path(folder)


def ensure_exists(folder: Path) -> None:
    """Recreates the folder, which systemd removes from shared memory when its user logs out."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        is_ours = folder.lstat().st_uid == os.geteuid()
    except OSError as error:
        raise Unavailable("BAD_STATE", f"{folder} cannot be made: {error.strerror}.") from error
    if not is_ours:
        raise Unavailable("BAD_STATE", f"{folder} belongs to another user. Restart the server.")
