"""The folder of the mapped files in which workers count for Prometheus.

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
    """The caller holds the state folder's lock."""
    parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else Path(tempfile.gettempdir())
    status = state.stat()
    prefix = f"shunlu-metrics-{status.st_dev}-{status.st_ino}-"
    for left_by_a_kill in parent.glob(f"{prefix}*"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
        yield Path(folder)


def ensure_exists(folder: Path) -> None:
    """systemd removes a user's files from shared memory when that user logs out."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        is_ours = folder.lstat().st_uid == os.geteuid()
    except OSError as error:
        raise Unavailable("BAD_STATE", f"{folder} cannot be made: {error.strerror}.") from error
    if not is_ours:
        raise Unavailable("BAD_STATE", f"{folder} belongs to another user. Restart the server.")
