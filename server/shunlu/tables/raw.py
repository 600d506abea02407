"""A user's file as it is, before any cell is given a meaning."""

import shutil
import weakref
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TextIO

import duckdb
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.columns import bare
from shunlu.tables.database import connect, store
from shunlu.tables.delimited import (
    FirstRow,
    find_first_row,
    find_header,
    headerless_rows,
    split_rows,
)
from shunlu.tables.formats import is_parquet, plain_file
from shunlu.tables.frames import TableSource
from shunlu.tables.options import ReadOptions

_SPACES = ", ".join(str(code) for code in range(0x3001) if chr(code).isspace())


@dataclass(frozen=True)
class RawTable:
    db: duckdb.DuckDBPyConnection  # The cells are in its table or view `raw`.
    header: list[str]
    row_numbers: NDArray[np.int64]
    overlong: dict[int, InvalidInput]
    is_trimmed_text: bool = False
    _cell_sql: dict[int, str] = field(default_factory=dict, init=False)

    def cell_sql(self, position: int) -> str:
        if position not in self._cell_sql:
            cell = f"c{position}::VARCHAR"
            cell = f"trim({cell})" if self._may_be_padded(position) else cell
            self._cell_sql[position] = f"coalesce({cell}, '')"
        return self._cell_sql[position]

    def select(self, expression: str, condition: str = "true") -> NDArray[Any]:
        return self._column(f"SELECT {expression} FROM raw WHERE {condition}")

    def cells(self, position: int) -> list[str]:
        return list(self.select(self.cell_sql(position)))

    def is_numeric(self, position: int) -> bool:
        kind = self.db.sql("FROM raw").types[position].id
        return kind in ("double", "float", "decimal") or kind.endswith(("int", "integer"))

    @cached_property
    def point_columns(self) -> list[int]:
        """Finds the positions of the columns whose first rows have a WKT point."""
        found = self.db.sql(
            r"""SELECT bool_or(regexp_matches(COLUMNS(*)::VARCHAR, '(?i)^(SRID=\d+;)?POINT[ Z]*\('))
            FROM (FROM raw LIMIT 1000)"""
        ).fetchall()
        return [at for at, is_point in enumerate(found[0]) if is_point]

    def stored_numbers(self, position: int) -> NDArray[np.float64] | None:
        """Returns a column that Parquet stores as numbers, with NaN for a blank, or else None."""
        if not self.is_numeric(position):
            return None
        kind = self.db.sql("FROM raw").types[position].id
        # By way of text, or a float32 0.1 would become 0.10000000149.
        cell = f"c{position}::VARCHAR" if kind in ("float", "decimal") else f"c{position}"
        return self._column(f"SELECT coalesce({cell}::DOUBLE, 'NaN') FROM raw")

    def codes(self, position: int) -> NDArray[np.int32]:
        """Numbers a column's distinct cells from 0, in order of first appearance."""
        with self._distinct_cells(position) as cells:
            return self._codes(cells)

    def coded(self, position: int) -> tuple[NDArray[np.int32], list[str]]:
        """Dictionary-encodes a column, with the distinct cells in order of first appearance."""
        with self._distinct_cells(position) as cells:
            distinct = self._column("SELECT cell FROM distinct_cells ORDER BY first_row")
            return self._codes(cells), distinct.tolist()

    @contextmanager
    def _distinct_cells(self, position: int) -> Iterator[str]:
        """Keeps the table `distinct_cells`, and yields a query of every cell and its row."""
        cell = self.cell_sql(position)
        cells = f"(SELECT {cell} AS cell, (row_number() OVER () - 1)::INTEGER AS row FROM raw)"
        self.db.execute(
            f"""CREATE TABLE distinct_cells AS
            SELECT cell, min(row) AS first_row FROM {cells} GROUP BY cell"""
        )
        yield cells
        self.db.execute("DROP TABLE distinct_cells")

    def _codes(self, cells: str) -> NDArray[np.int32]:
        pairs = self.db.sql(
            f"SELECT row, first_row FROM {cells} JOIN distinct_cells USING (cell)"
        ).fetchnumpy()
        first_rows = np.empty(len(self.row_numbers), np.int32)
        first_rows[pairs["row"]] = pairs["first_row"]
        is_first = first_rows == np.arange(len(first_rows), dtype=np.int32)
        codes: NDArray[np.int32] = (is_first.cumsum(dtype=np.int32) - 1)[first_rows]
        return codes

    def _may_be_padded(self, position: int) -> bool:
        """Says whether a cell has a space at an end, or is not ASCII. `trim` costs far more."""
        if self.is_trimmed_text or self.is_numeric(position):
            return False
        cell = f"c{position}::VARCHAR"
        # Every other space that `trim` removes takes several bytes.
        suspect = f"prefix({cell}, ' ') OR suffix({cell}, ' ') OR strlen({cell}) > length({cell})"
        return bool(self.db.sql(f"SELECT 1 FROM raw WHERE {suspect} LIMIT 1").fetchall())

    def _column(self, query: str) -> NDArray[Any]:
        (values,) = self.db.sql(query).fetchnumpy().values()
        return np.asarray(values)


def load_raw(
    path: TableSource, expected: Set[str], options: ReadOptions, headerless: Sequence[str] = ()
) -> RawTable:
    """The `expected` names mark the header. A file without one gets the names `headerless`.

    In that layout, with or without its header, a row may end in further fields, which are not read.
    """
    with plain_file(path, expected, options) as file:
        if is_parquet(file):
            return _from_parquet(file)
        if headerless:
            with _lines(file) as lines:
                first = find_first_row(lines, expected, len(headerless))
            if first:
                return _from_headerless_text(file, list(headerless), first)
        with _lines(file) as lines:
            delimiter, titles = find_header(lines, expected)
        with _lines(file) as lines:
            rows = split_rows(lines, expected)
            header = header_of(path, rows)
            if headerless and list(map(bare, header[: len(headerless)])) == list(
                map(bare, headerless)
            ):
                rows = ((number, row[: len(header)]) for number, row in rows)
            is_plain = not titles and all(header)
            regular = _from_regular_text(file, header, delimiter, 2) if is_plain else None
            return regular or raw_of_rows(header, rows)


def _lines(file: Path) -> TextIO:
    return file.open(encoding="utf-8-sig", newline="")


def _from_headerless_text(file: Path, names: list[str], first: FirstRow) -> RawTable:
    header = names + [""] * (first.width - len(names))
    if not first.titles and (regular := _from_regular_text(file, header, first.delimiter, 1)):
        return regular
    with _lines(file) as lines:
        return raw_of_rows(names, headerless_rows(lines, first, len(names)))


def _from_regular_text(
    file: Path, header: list[str], delimiter: str, first_row: int
) -> RawTable | None:
    """Uses DuckDB's reader, if each line is one full row and no cell needs cleaning."""
    content, names = file.read_bytes().rstrip(b"\r\n"), [f"c{i}" for i in range(len(header))]
    is_odd = " OR ".join(
        f"unicode({c}) IN (34, 39, {_SPACES}) OR unicode(right({c}, 1)) IN ({_SPACES})"
        for c in names
    )
    db = connect()
    with suppress(duckdb.Error):
        db.execute(
            """CREATE TABLE raw AS FROM read_csv($file, columns = $columns, delim = $delimiter,
                header = $header, auto_detect = false, quote = '"', escape = '"',
                strict_mode = true)""",
            {
                "file": str(file),
                "columns": dict.fromkeys(names, "VARCHAR"),
                "delimiter": delimiter,
                "header": first_row > 1,
            },
        )
        counts = db.sql(
            f"""SELECT count(*), count(*) FILTER ({is_odd} OR coalesce({", ".join(names)}) IS NULL)
            FROM raw"""
        ).fetchall()
        row_numbers = np.arange(first_row, content.count(b"\n") + 2)
        if counts == [(len(row_numbers), 0)]:
            return RawTable(db, header, row_numbers, {}, is_trimmed_text=True)
    return None


def _from_parquet(original: Path) -> RawTable:
    """Makes a view of a private copy, which takes a fraction of the memory that a table would."""
    db, folder = connect(), mkdtemp()
    weakref.finalize(db, shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, "table.parquet")
    shutil.copyfile(original, copy)
    file = db.read_parquet(str(copy), hive_partitioning=False)
    file.create_view("file")
    names = ", ".join(f"c{i}" for i in range(len(file.columns)))
    db.execute(f"CREATE VIEW every_row AS FROM file AS renamed({names})")
    # It reads every cell, so that damage shows now.
    db.sql("SELECT max(hash(*COLUMNS(*))) FROM every_row").fetchall()
    is_filled = " OR ".join(f"c{i} IS NOT NULL" for i in range(len(file.columns)))
    filled = db.sql(f"SELECT {is_filled} AS filled FROM every_row").fetchnumpy()["filled"]
    db.execute(f"CREATE VIEW raw AS FROM every_row WHERE {filled.all() or is_filled}")
    return RawTable(db, file.columns, np.flatnonzero(filled) + 1, {})


def header_of(path: TableSource, rows: Iterator[tuple[int, list[str]]]) -> list[str]:
    _, header = next(rows, (0, []))
    if not header:
        raise InvalidInput("BAD_FILE", f"{path} is empty. It needs a row of column names.")
    return header


def raw_of_rows(
    header: Sequence[str], rows: Iterable[tuple[int, list[str]]], kept: Sequence[int] = ()
) -> RawTable:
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
    store(db, "raw", (cells[i::width] for i in kept))
    return RawTable(
        db,
        [header[i] for i in kept],
        np.array(numbers, dtype=np.int64),
        overlong,
        is_trimmed_text=True,
    )
