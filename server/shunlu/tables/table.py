"""A file read by a command's columns. A bad row is noted, and never costs the others."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from math import isnan
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.casting import Notation, cast, cell_of, parser
from shunlu.tables.columns import Column, listed
from shunlu.tables.database import Values
from shunlu.tables.frames import TableSource
from shunlu.tables.numbers import is_blank
from shunlu.tables.raw import RawTable
from shunlu.tables.summary import ProblemCounter
from shunlu.tables.times import AmbiguousDate
from shunlu.tables.writing import write_raw

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 60


class Table:
    """Every data row of a file, in order. `problems` says, by index, which are unusable and why."""

    def __init__(self, path: TableSource, raw: RawTable, positions: Mapping[str, int]) -> None:
        self.path = path
        self.row_numbers = raw.row_numbers
        self._problems = dict(raw.overlong)
        self._raw = raw
        self._positions = positions
        self._values: dict[str, NDArray[np.float64]] = {}
        self._large_integers: dict[str, dict[int, int]] = {}

    @property
    def problems(self) -> Mapping[int, InvalidInput]:
        return self._problems

    def __len__(self) -> int:
        return len(self.row_numbers)

    def has(self, name: str) -> bool:
        return name in self._positions

    def unread_columns(self) -> list[str]:
        read = set(self._positions.values())
        return [name for at, name in enumerate(self._raw.header) if name and at not in read]

    def left_out(self) -> list[str]:
        """Returns a note on the columns that a trainer does not learn from, if there are any."""
        names = listed(self.unread_columns())
        return [f"Columns of {self.path.name} that are left out: {names}."] if names else []

    def usable(self) -> NDArray[np.bool_]:
        rows = np.ones(len(self), np.bool_)
        rows[list(self.problems)] = False
        return rows

    def reject(self, row: int, why: InvalidInput) -> None:
        """A row that is set aside already keeps its first reason."""
        self._problems.setdefault(row, why)

    def set_aside(self, rows: NDArray[np.bool_], why: InvalidInput) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.reject(row, why)

    def hide_bad_values(self) -> None:
        """Keeps the summary from quoting cells, for a table of private messages."""
        for row, error in self._problems.items():
            if error.reason == "BAD_VALUE":
                message = "cannot be read, and is not shown."
                self._problems[row] = InvalidInput(error.reason, message, error.field)

    def parse(
        self, name: str, parse: Callable[[str], float], only: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float64]:
        """Parses each cell. A ValueError, which says why, gives NaN and sets the row aside."""
        codes, cells = self.coded(name)
        values, faults = np.full(len(cells), np.nan), {}
        for code, cell in enumerate(cells):
            try:
                values[code] = parse(cell)
            except ValueError as error:
                faults[code] = InvalidInput("BAD_VALUE", f"{cell[:40]!r} {error}.", name)
        is_bad = np.isin(codes, list(faults))
        for row in np.flatnonzero(is_bad if only is None else is_bad & only).tolist():
            self.reject(row, faults[codes[row]])
        return values[codes]

    def load(self, column: Column, notation: Notation) -> None:
        """Reads a column as its kind, and sets aside the rows where that fails."""
        position = self._positions[column.name]
        if column.kind == "text":
            if column.required:
                self.set_aside(
                    self._raw.select(f"{self._raw.cell_sql(position)} = ''"), _missing(column, "")
                )
            return
        if self._raw.is_numeric(position):  # Its numbers have points, whatever the text has.
            notation = notation._replace(decimal_mark=".")
        values = cast(self._raw, column, position, notation)
        if len(rows := np.flatnonzero(np.isnan(values))):
            cells = self._raw.select(cell_of(self._raw, column, position))[rows].tolist()
            parsed = self._parse_rest(column, rows.tolist(), cells, parser(column, cells, notation))
            values[list(parsed)] = list(parsed.values())
            if column.kind == "integer":
                self._large_integers[column.name] = {row: int(n) for row, n in parsed.items()}
            self._refuse_ambiguous_dates(column, values)
        values[list(self._raw.overlong)] = np.nan  # Their cells may be under the wrong names.
        self._values[column.name] = values

    def _parse_rest(
        self,
        column: Column,
        rows: Sequence[int],
        cells: Sequence[str],
        parse: Callable[[str], float],
    ) -> dict[int, float]:
        parsed = {}
        for row, cell in zip(rows, cells, strict=True):
            try:
                if not is_blank(cell):
                    parsed[row] = parse(cell)
                elif column.required:
                    self.reject(row, _missing(column, cell))
            except ValueError as error:
                reason = "AMBIGUOUS_DATE" if isinstance(error, AmbiguousDate) else "BAD_VALUE"
                self.reject(row, InvalidInput(reason, f"{_BRIEF.repr(cell)} {error}.", column.name))
        return parsed

    def _refuse_ambiguous_dates(self, column: Column, values: NDArray[np.float64]) -> None:
        """A stray one is a bad row. When they are most of a column, the file needs --date-order."""
        rows = [
            row
            for row, fault in self.problems.items()
            if (fault.reason, fault.field) == ("AMBIGUOUS_DATE", column.name)
        ]
        if len(rows) > np.isfinite(values).sum():
            message = f"{self.path}, row {self.row_numbers[rows[0]]}: {self.problems[rows[0]]}"
            raise InvalidInput("AMBIGUOUS_DATE", message)

    def summary(self) -> list[str]:
        counter = ProblemCounter(self.path)
        counter.add(self.row_numbers, self.problems)
        return counter.lines()

    def require_some(self, count: int = 1) -> None:
        if (usable := len(self) - len(self.problems)) < count:
            message = f"{self.path} has {usable or 'no'} usable rows"
            message += f"; it needs {count}." if usable else "."
            raise InvalidInput("NO_ROWS", " ".join([message, *map(str.strip, self.summary()[1:2])]))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Booleans are 0 or 1 and times are Unix seconds. A blank or bad cell is NaN."""
        return self._values[name].copy() if name in self._values else np.full(len(self), np.nan)

    def integers(self, name: str) -> list[int | None]:
        """Returns exact values, whereas `numbers` rounds those beyond 53 bits."""
        large, values = self._large_integers.get(name, {}), self.numbers(name).tolist()
        return [None if isnan(n) else large.get(row, int(n)) for row, n in enumerate(values)]

    def texts(self, name: str) -> list[str]:
        return self._raw.cells(self._positions[name]) if self.has(name) else [""] * len(self)

    def numbers_or_texts(self, name: str) -> NDArray[np.float64] | list[str]:
        """Numbers that Parquet stores as such need no parsing, unless one is infinite."""
        numbers = self._raw.stored_numbers(self._positions[name])
        return self.texts(name) if numbers is None or np.isinf(numbers).any() else numbers

    def codes(self, name: str) -> NDArray[np.int32]:
        """Returns the codes of `coded` alone, which spares a string for each distinct cell."""
        return self._raw.codes(self._positions[name])

    def coded(self, name: str) -> tuple[NDArray[np.int32], list[str]]:
        """Dictionary-encodes a text column, which is faster than `texts` on millions of rows."""
        return self._raw.coded(self._positions[name])

    def write_with(
        self, path: Path, added: Mapping[str, Values], only: NDArray[np.bool_] | None = None
    ) -> None:
        """Writes the user's rows and columns, and ours, which replace any of the same name.

        With `only`, those rows alone are written, and ours have a value for each of them.
        """
        write_raw(path, self._raw, added, only)


def _missing(column: Column, cell: str) -> InvalidInput:
    message = f"the value is missing ({cell})." if cell else "the value is missing."
    return InvalidInput("MISSING_VALUE", message, column.name)
