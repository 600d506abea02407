"""Writes tables: whole or not at all, and safe to open in a spreadsheet."""

import glob
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.database import Values, connect, scan, store
from shunlu.tables.raw import RawTable

_CSV_MACROS = r"""
CREATE OR REPLACE MACRO inert(cell) AS CASE
    WHEN regexp_matches(cell, '(?s)^\s*[-+=@].')
        AND NOT regexp_full_match(cell, '[-+][\d.,]+([eE][-+]?\d+)?') THEN '''' || cell
    ELSE nullif(cell, '') END;
CREATE OR REPLACE MACRO iso(instant) AS regexp_replace(
    strftime(make_timestamp(epoch_us(instant)), '%Y-%m-%dT%H:%M:%S.%fZ'), '\.?0*Z', 'Z');
"""
_CSV_CELLS = {"varchar": "inert({})", "timestamp with time zone": "iso({})"}


def check_output(path: Path) -> None:
    """Refuses an unknown suffix. A command calls this before it starts its work."""
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise InvalidInput("BAD_FILE", f"{path} must end in .csv, .csv.gz or .parquet.")


def write_table(path: Path, columns: Mapping[str, Values]) -> None:
    """The suffix picks the format. None, NaN and NaT are blank, and datetime64 is UTC."""
    with connect() as db:
        _write(path, db, columns)


class TableWriter:
    """Writes many small tables on one connection, since starting DuckDB costs more than each."""

    def __init__(self) -> None:
        self._db: duckdb.DuckDBPyConnection | None = None
        self._lock = threading.Lock()

    def write(self, path: Path, columns: Mapping[str, Values]) -> None:
        with self._lock:
            # A connection that has failed is not used again.
            db, self._db = self._db or connect(one_thread=True), None
            _write(path, db, columns)
            self._db = db


def write_raw(
    path: Path, raw: RawTable, added: Mapping[str, Values], only: NDArray[np.bool_] | None
) -> None:
    count = len(raw.row_numbers) if only is None else only.sum()
    if any(len(values) != count for values in added.values()):
        raise ValueError("an added column needs one value for each row")
    ours = {name.casefold(): (name, f"added.c{i}") for i, name in enumerate(added)}
    columns = [
        ours.pop(name.casefold(), (name or f"column_{i + 1}", f"raw.c{i}"))
        for i, name in enumerate(raw.header)
    ]
    names, sources = zip(*columns, *ours.values(), strict=True)
    if added:
        store(raw.db, "added", added.values())
    selection = ", ".join(f"{source} AS c{i}" for i, source in enumerate(sources))
    source = "raw"
    if only is not None:
        store(raw.db, "wanted", [only])
        source = "(SELECT raw.* FROM raw POSITIONAL JOIN wanted WHERE wanted.c0) AS raw"
    rows = raw.db.sql(
        f"SELECT {selection} FROM {source} {'POSITIONAL JOIN added' if added else ''}"
    )
    _save(path, raw.db, rows, names)


def join_parts(path: Path, parts: Sequence[Path]) -> None:
    """Concatenates Parquet files that have the same columns."""
    # Several threads would hold rows back in memory, to keep them in order.
    with connect(one_thread=True) as db:
        db.execute("SET enable_external_file_cache = false")
        rows = db.read_parquet([glob.escape(str(part)) for part in parts], hive_partitioning=False)
        places = ", ".join(f"#{i + 1} AS c{i}" for i in range(len(rows.columns)))
        _save(path, db, rows.select(places), rows.columns)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.absolute().parent, prefix=".writing-") as folder:
            yield Path(folder)
    except (OSError, duckdb.IOException) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InvalidInput("BAD_FILE", f"{path} cannot be written: {cause}.") from error


def _write(path: Path, db: duckdb.DuckDBPyConnection, columns: Mapping[str, Values]) -> None:
    if len({len(values) for values in columns.values()}) != 1:
        raise ValueError("a table needs columns of one length")
    with scan(db, columns.values()) as query:
        _save(path, db, db.sql(query), list(columns))


def _save(
    path: Path, db: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, names: Sequence[str]
) -> None:
    check_output(path)
    file_name = path.name.lower()
    with scratch_beside(path) as folder:
        draft = folder / "table"
        if file_name.endswith(".parquet"):
            _named(rows, names).write_parquet(str(draft))
        else:
            _for_csv(db, rows, names).write_csv(
                str(draft), compression="gzip" if file_name.endswith(".gz") else "none"
            )
        draft.replace(path)


def _for_csv(
    db: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, names: Sequence[str]
) -> duckdb.DuckDBPyRelation:
    db.execute(_CSV_MACROS)
    cells = (
        f"{_CSV_CELLS.get(kind.id, '{}').format(column)} AS {column}"
        for column, kind in zip(rows.columns, rows.types, strict=True)
    )
    header = db.execute("SELECT inert(unnest(?))", [list(names)]).fetchall()
    return _named(rows.select(", ".join(cells)), [name for (name,) in header])


def _named(rows: duckdb.DuckDBPyRelation, names: Sequence[str]) -> duckdb.DuckDBPyRelation:
    return rows.select(*(duckdb.ColumnExpression(f"c{i}").alias(n) for i, n in enumerate(names)))
