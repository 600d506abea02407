"""A user's file as it is, before any cell is given a meaning."""

import gzip
import io
import shutil
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.database import connect, store
from shunlu.tables.delimited import split_rows

GZIP, PARQUET = b"\x1f\x8b", b"PAR1"


@dataclass(frozen=True)
class Sheet:
    db: duckdb.DuckDBPyConnection  # The cells are in its table or view `sheet`.
    header: list[str]
    row_numbers: NDArray[np.int64]
    overlong: dict[int, InvalidInput]

    def cells(self, position: int) -> list[str]:
        return list(self._column(f"SELECT {_text(position)} FROM sheet"))

    def blanks(self, position: int) -> NDArray[np.bool_]:
        return self._column(f"SELECT {_text(position)} = '' FROM sheet")

    def nulls(self, position: int) -> NDArray[np.bool_]:
        return self._column(f"SELECT c{position} IS NULL FROM sheet")

    def stored_numbers(self, position: int) -> NDArray[np.float64] | None:
        """Of a column that Parquet stores as numbers, with NaN for a blank."""
        kind = self.db.sql("FROM sheet").types[position].id
        if kind not in ("double", "float", "decimal") and not kind.endswith(("int", "integer")):
            return None
        # By way of text, or a float32 0.1 would become 0.10000000149.
        cell = f"c{position}::VARCHAR" if kind in ("float", "decimal") else f"c{position}"
        return self._column(f"SELECT coalesce({cell}::DOUBLE, 'NaN') FROM sheet")

    def coded(self, position: int) -> tuple[NDArray[np.int32], list[str]]:
        """Each row's index among the distinct cells, which are in the order of their first rows."""
        cells = f"(SELECT {_text(position)} AS cell, row_number() OVER () - 1 AS row FROM sheet)"
        self.db.execute(
            f"""CREATE TABLE distinct_cells AS
            SELECT cell FROM {cells} GROUP BY cell ORDER BY min(row)"""
        )
        pairs = self.db.sql(
            f"""SELECT row::INTEGER AS row, distinct_cells.rowid::INTEGER AS code
            FROM {cells} JOIN distinct_cells USING (cell)"""
        ).fetchnumpy()
        codes = np.empty(len(self.row_numbers), np.int32)
        codes[pairs["row"]] = pairs["code"]
        distinct = list(self._column("FROM distinct_cells"))
        self.db.execute("DROP TABLE distinct_cells")
        return codes, distinct

    def _column(self, query: str) -> NDArray[Any]:
        (values,) = self.db.sql(query).fetchnumpy().values()
        return np.asarray(values)


def _text(position: int) -> str:
    return f"coalesce(trim(c{position}::VARCHAR), '')"


def load_sheet(path: Path, expected: Set[str]) -> Sheet:
    """The content, not the suffix, tells the format. The `expected` names mark the header."""
    with explained(path):
        content = path.read_bytes()
        if content.startswith(GZIP):
            content = gzip.decompress(content)
        if content.startswith(PARQUET):
            return _from_parquet(content)
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="").readlines()
    rows = split_rows(lines, expected)
    return sheet_of_rows(header_of(path, rows), rows)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, duckdb.Error) as error:
        message = f"{path} is cut short or damaged. Copy or export it again."
        raise InvalidInput("BAD_FILE", message) from error
    except UnicodeDecodeError as error:
        message = f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as Parquet.'
        raise InvalidInput("BAD_FILE", message) from error
    except OSError as error:
        raise InvalidInput("BAD_FILE", f"{path} cannot be read: {error.strerror}.") from error


def _from_parquet(content: bytes) -> Sheet:
    """A view of a private copy, which takes a fraction of the memory that a table would."""
    db, folder = connect(), mkdtemp()
    weakref.finalize(db, shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, "table.parquet")
    copy.write_bytes(content)
    file = db.read_parquet(str(copy), hive_partitioning=False)
    file.create_view("file")
    names = ", ".join(f"c{i}" for i in range(len(file.columns)))
    db.execute(f"CREATE VIEW every_row AS FROM file AS renamed({names})")
    # It reads every cell, so that damage shows now.
    db.sql("SELECT max(hash(*COLUMNS(*))) FROM every_row").fetchall()
    is_filled = " OR ".join(f"c{i} IS NOT NULL" for i in range(len(file.columns)))
    filled = db.sql(f"SELECT {is_filled} AS filled FROM every_row").fetchnumpy()["filled"]
    db.execute(f"CREATE VIEW sheet AS FROM every_row WHERE {filled.all() or is_filled}")
    return Sheet(db, file.columns, np.flatnonzero(filled) + 1, {})


def header_of(path: Path, rows: Iterator[tuple[int, list[str]]]) -> list[str]:
    _, header = next(rows, (0, []))
    if not header:
        raise InvalidInput("BAD_FILE", f"{path} is empty. It needs a row of column names.")
    return header


def sheet_of_rows(
    header: Sequence[str], rows: Iterable[tuple[int, list[str]]], kept: Sequence[int] = ()
) -> Sheet:
    """By default it keeps the columns that have a name or a value."""
    width = len(header)
    cells: list[str] = []
    numbers: list[int] = []
    overlong = {}
    for number, row in rows:
        if any(row[width:]):
            message = f"{len(row)} fields under {width} names. Does a value need quotes round it?"
            overlong[len(numbers)] = InvalidInput("EXTRA_FIELDS", message)
            row[width - 1] = ",".join(row[width - 1 :])  # Written back, the row loses nothing.
        cells += row[:width] + [""] * (width - len(row))
        numbers.append(number)

    kept = kept or [i for i, name in enumerate(header) if name or any(cells[i::width])]
    db = connect()
    store(db, "sheet", (cells[i::width] for i in kept))
    return Sheet(db, [header[i] for i in kept], np.array(numbers, dtype=np.int64), overlong)
