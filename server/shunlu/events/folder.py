"""The logs are `<table>/<hour>/*.parquet` during an hour, then `<table>/<hour>.parquet`."""

import fcntl
import glob
import math
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.store.state_folder import sync_to_disk
from shunlu.tables.database import Values, connect
from shunlu.tables.writing import TableWriter

FORMAT_VERSION = 1
RESPONSES, EVENTS, EXPERIMENTS = "responses", "events", "experiments"
_HOUR = "%Y-%m-%dT%H"
_HOURS = "????-??-??T??"
_LAST_TIME_S = 2.5e11

Columns = Mapping[str, Values]


def as_times(times_s: Any) -> NDArray[np.datetime64]:
    """Converts Unix seconds to timestamps. None and infinity become nulls."""
    seconds = np.array(times_s, np.float64)
    return np.where(seconds < _LAST_TIME_S, seconds * 1e6, np.nan).astype("datetime64[us]")


def files_of(folder: Path, table: str) -> list[str]:
    """Returns patterns for DuckDB. An hour's parts count only until they are merged."""
    merged = sorted((folder / table).glob("*.parquet"))
    parts = sorted((folder / table).glob(f"{_HOURS}/*.parquet"))
    unmerged = (part for part in parts if not part.parent.with_suffix(".parquet").exists())
    return [glob.escape(str(file.absolute())) for file in (*merged, *unmerged)]


class LogFolder:
    def __init__(self, folder: Path, *, simulated: bool = False) -> None:
        self.path = folder
        self._simulated = simulated
        self._writer = TableWriter()
        self.create()

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def add(self, table: str, columns: Columns, now_s: float) -> None:
        hour = self.path / table / hour_of(now_s)
        # If the clock has gone back, that hour may be merged already.
        name = f"{hour.name}-" if hour.with_suffix(".parquet").exists() else f"{hour.name}/"
        self.write(table, f"{name}{uuid.uuid4().hex}", columns)

    def write(self, table: str, name: str, columns: Columns) -> None:
        """Writes one Parquet file. Retention never deletes one whose name starts with no hour."""
        rows = len(next(iter(columns.values())))
        constants: dict[str, Any] = {
            "simulated": np.full(rows, self._simulated),
            "format_version": np.full(rows, FORMAT_VERSION, np.int16),
        }
        file = self.path / table / f"{name}.parquet"
        self._writer.write(file, {**columns, **constants})
        sync_to_disk(file, file.parent)

    @contextmanager
    def compaction_lease(self) -> Iterator[bool]:
        """Tells whether this process got the lease, which all writers of the folder share."""
        with (self.path / ".compacting").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def merge(self, now_s: float, spare_bytes: float = math.inf) -> None:
        """Compacts each finished hour into one file. A damaged hour does not block the others.

        Merging copies an hour, so one of more than `spare_bytes` stays in parts.
        """
        over = (hour for hour in self.path.glob(f"*/{_HOURS}/") if hour.name < hour_of(now_s))
        for failure in [attempt(_merge, hour, spare_bytes) for hour in sorted(over)]:
            if failure:
                raise failure

    def sizes(self) -> dict[str, int]:
        """Sums the bytes of each hour, over all tables."""
        sizes: Counter[str] = Counter()
        for hour, file in self._files():
            sizes[hour] += file.stat().st_size
        return sizes

    def delete(self, hours: Collection[str]) -> None:
        """Deletes hours from all tables, since responses without their events would mislabel."""
        for hour, file in self._files() if hours else ():
            if hour in hours:
                Path(file).unlink()

    def _files(self) -> Iterator[tuple[str, Path | os.DirEntry[str]]]:
        for file in self.path.glob(f"*/{_HOURS}*.parquet"):
            yield file.name[: len(_HOURS)], file
        # An hour has thousands of parts, which pathlib would be slow to list.
        for hour in self.path.glob(f"*/{_HOURS}/"):
            with os.scandir(hour) as parts:
                yield from ((hour.name, p) for p in parts if p.name.endswith(".parquet"))


def _merge(hour: Path, spare_bytes: float) -> None:
    merged, parts = hour.with_suffix(".parquet"), sorted(hour.glob("*.parquet"))
    if parts and not merged.exists():
        if sum(part.stat().st_size for part in parts) > spare_bytes:
            return
        (parts[0] if len(parts) == 1 else _concatenate(parts)).rename(merged)
        sync_to_disk(merged, merged.parent)
    shutil.rmtree(hour)


def _concatenate(parts: list[Path]) -> Path:
    draft = parts[0].with_name("merged.draft").absolute()
    try:
        with connect(one_thread=True) as db:
            patterns = [glob.escape(str(part.absolute())) for part in parts]
            db.read_parquet(patterns, union_by_name=True).write_parquet(str(draft))
    except duckdb.Error as error:
        draft.unlink(missing_ok=True)
        raise InvalidInput("BAD_FILE", f"{draft.parent} cannot be merged: {error}") from error
    sync_to_disk(draft, draft.parent)
    return draft


def hour_of(time_s: float) -> str:
    return datetime.fromtimestamp(min(max(time_s, 0), _LAST_TIME_S), UTC).strftime(_HOUR)
