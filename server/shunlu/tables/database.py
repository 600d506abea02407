"""DuckDB as the tables use it. Columns are c0, c1, ..., so that no user's name becomes SQL."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

Values = Sequence[Any] | NDArray[Any]


def connect(*, one_thread: bool = False) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            **({"threads": 1} if one_thread else {}),
        }
    )
    db.execute("SET TimeZone = 'UTC'")
    db.execute("SET pandas_analyze_sample = 0")  # An array of objects is text: no guessing.
    # A notebook without ipywidgets has no progress bar, and refuses to have it set.
    with suppress(duckdb.InvalidInputException):
        db.execute("SET enable_progress_bar = false")
    return db


def store(db: duckdb.DuckDBPyConnection, table: str, columns: Iterable[Values]) -> None:
    with scan(db, columns) as query:
        db.execute(f"CREATE OR REPLACE TABLE {table} AS {query}")


@contextmanager
def scan(db: duckdb.DuckDBPyConnection, columns: Iterable[Values]) -> Iterator[str]:
    """Yields a query that reads the columns in place. None, NaN and NaT become NULL, and
    datetime64 is taken as UTC.
    """
    arrays = {f"c{i}": _array(values) for i, values in enumerate(columns)}
    # A cast would take each value through the time zone's calendar.
    typed = (
        f"make_timestamptz(epoch_us({c})) AS {c}" if a.dtype.kind == "M" else c
        for c, a in arrays.items()
    )
    db.register("arrays", arrays)
    yield f"SELECT {', '.join(typed)} FROM arrays"
    db.unregister("arrays")


def _array(values: Values) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        if values.dtype.kind == "M":
            return values.astype("datetime64[us]")
        # DuckDB would make an enum of numpy's strings, a hundred times more slowly.
        return values.astype(object) if values.dtype.kind in "UT" else values
    sample = next((value for value in values if value is not None), "")
    if isinstance(sample, str) or any(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    present = [sample if value is None else value for value in values]
    # Left alone, numpy rounds a mix of small and unsigned 64-bit integers to floats.
    unsigned = all(isinstance(value, int) for value in present) and max(present) >= 2**63
    filled = np.array(present, dtype=np.uint64 if unsigned else None)
    return np.ma.masked_array(filled, mask=[value is None for value in values])
