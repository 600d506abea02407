"""The folder of the mapped files in which workers count for Prometheus.

It is in shared memory: on a full disk, a write to a mapped file kills the process with SIGBUS.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
