"""Makes logs picklable, for a Ray node that cannot see their folder."""

import glob
import shutil
import weakref
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from numpy.typing import NDArray

from shunlu.events.folder import EVENTS, RESPONSES, files_of
from shunlu.events.logs import LogReader


class PortableLogs(LogReader):
    def __reduce__(self) -> tuple[object, ...]:
        # Ray shares arrays between the tasks of a node.
        files = {
            str(Path(file).relative_to(self.folder.absolute())): np.fromfile(file, np.uint8)
            for table in (RESPONSES, EVENTS)
            for pattern in files_of(self.folder, table)
            for file in glob.glob(pattern)  # noqa: PTH207
        }
        return _unpacked, (self.folder.resolve(), files, self._complete)


def _unpacked(origin: Path, files: dict[str, NDArray[np.uint8]], complete: bool) -> LogReader:
    copy = Path(mkdtemp(prefix="shunlu-logs-"))
    try:
        for name, content in files.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            content.tofile(copy / name)
        logs = LogReader(copy, complete=complete)
    except BaseException:
        shutil.rmtree(copy)
        raise
    weakref.finalize(logs, shutil.rmtree, copy, ignore_errors=True)
    # Messages and manifests name the original. The queries go on reading the copy.
    logs.folder = origin
    return logs
