"""A file read by a command's columns. A bad row is noted, and never costs the others."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.columns import Column, bare, locate
from shunlu.tables.database import Values
from shunlu.tables.numbers import decimal_mark, parse_boolean, parse_integer, parse_number
from shunlu.tables.sheet import Sheet, load_sheet
from shunlu.tables.summary import summarise_problems
from shunlu.tables.times import AmbiguousDate, DateOrder, parse_time, settle_order
from shunlu.tables.writing import write_sheet
from shunlu.zones import time_zone

_BLANKS = frozenset(("", "NA", "N/A", "n/a", "NULL", "null", "None", r"\N"))
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 60


class Table:
    """Every data row of a file, in order. `problems` says, by index, which are unusable and why."""

    def __init__(
        self,
        path: Path,
        sheet: Sheet,
        positions: Mapping[str, int],
        values: Mapping[str, list[Any] | NDArray[np.float64]],
        problems: dict[int, InvalidInput],
    ) -> None:
        self.path = path
        self.row_numbers = sheet.row_numbers
        self.problems = problems
        self._sheet = sheet
        self._positions = positions
        self._values = values

    def __len__(self) -> int:
        return len(self.row_numbers)

    def has(self, name: str) -> bool:
        return name in self._positions

    def usable(self) -> NDArray[np.bool_]:
        rows = np.ones(len(self), np.bool_)
        rows[list(self.problems)] = False
        return rows

    def set_aside(self, rows: NDArray[np.bool_], why: InvalidInput) -> None:
        """A row that is set aside already keeps its first reason."""
        for index in np.flatnonzero(rows).tolist():
            self.problems.setdefault(index, why)

    def summary(self) -> list[str]:
        return summarise_problems(self.path, self.row_numbers, self.problems)

    def require_some(self, count: int = 1) -> None:
        if (usable := len(self) - len(self.problems)) < count:
            message = f"{self.path} has {usable or 'no'} usable rows"
            message += f"; it needs {count}." if usable else "."
            raise InvalidInput("NO_ROWS", " ".join([message, *map(str.strip, self.summary()[1:2])]))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Booleans are 0 or 1 and times are Unix seconds. NaN where blank, bad or absent."""
        return np.array(self._values.get(name, [None] * len(self)), dtype=np.float64)

    def integers(self, name: str) -> list[int | None]:
        """Exact, which `numbers` is not beyond 53 bits."""
        return list(self._values[name]) if self.has(name) else [None] * len(self)

    def texts(self, name: str) -> list[str]:
        return self._sheet.cells(self._positions[name]) if self.has(name) else [""] * len(self)

    def numbers_or_texts(self, name: str) -> NDArray[np.float64] | list[str]:
        """Numbers that Parquet stores as such need no parsing, unless one is infinite."""
        numbers = self._sheet.stored_numbers(self._positions[name])
        return self.texts(name) if numbers is None or np.isinf(numbers).any() else numbers

    def coded(self, name: str) -> tuple[NDArray[np.int32], list[str]]:
        """`texts` for millions of rows: an index for each, into the distinct texts."""
        return self._sheet.coded(self._positions[name])

    def write_with(
        self, path: Path, added: Mapping[str, Values], only: NDArray[np.bool_] | None = None
    ) -> None:
        """The user's rows and columns, and ours, which replace any of the same name.

        With `only`, those rows alone are written, and ours have a value for each of them.
        """
        write_sheet(path, self._sheet, added, only)


def read_table(
    path: Path,
    columns: Sequence[Column],
    *,
    renames: Mapping[str, str] = {},
    timezone: str,
    date_order: DateOrder | None = None,
) -> Table:
    """`renames` maps our names to the file's. `timezone` is for times without an offset."""
    zone = time_zone(timezone, "--timezone")
    expected = {bare(name) for c in columns for name in (renames.get(c.name, c.name), *c.synonyms)}
    sheet = load_sheet(path, expected)
    positions = locate(path, sheet.header, columns, renames)
    present = {column: positions[column.name] for column in columns if column.name in positions}
    stored = {c: sheet.stored_numbers(at) for c, at in present.items() if c.kind == "number"}
    cells = {
        column: sheet.cells(position)
        for column, position in present.items()
        if column.kind != "text" and stored.get(column) is None
    }
    mark = decimal_mark([cells[c] for c in cells if c.kind in ("number", "integer")])

    values: dict[str, list[Any] | NDArray[np.float64]] = {}
    problems: dict[int, InvalidInput] = {}
    for column, position in present.items():
        if column.kind == "text":
            faults = _missing(column, sheet.blanks(position)) if column.required else {}
        elif (numbers := stored.get(column)) is not None:
            values[column.name], faults = _check_numbers(column, numbers, sheet.nulls(position))
        else:
            parse = _parser(column, cells[column], mark, zone, date_order)
            parsed, faults = _parse_column(column, cells[column], parse)
            _refuse_ambiguous_dates(path, sheet, parsed, faults)
            for index in sheet.overlong:  # Its cells may be under the wrong names.
                parsed[index] = None
            values[column.name] = parsed
        problems = faults | problems
    return Table(path, sheet, positions, values, dict(sorted((problems | sheet.overlong).items())))


def _missing(column: Column, blanks: NDArray[np.bool_]) -> dict[int, InvalidInput]:
    fault = InvalidInput("MISSING_VALUE", "the value is missing.", column.name)
    return dict.fromkeys(np.flatnonzero(blanks).tolist(), fault)


def _check_numbers(
    column: Column, numbers: NDArray[np.float64], blanks: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], dict[int, InvalidInput]]:
    faults = _missing(column, blanks & column.required)
    odd = ~np.isfinite(numbers) & ~blanks
    for index in np.flatnonzero(odd).tolist():
        message = f"'{numbers[index]}' is not a finite number."
        faults[index] = InvalidInput("BAD_VALUE", message, column.name)
    return np.where(odd, np.nan, numbers), faults


def _parser(
    column: Column, cells: Sequence[str], mark: str, zone: ZoneInfo, order: DateOrder | None
) -> Callable[[str], object]:
    match column.kind:
        case "boolean":
            return parse_boolean
        case "number":
            return lambda cell: parse_number(cell, mark)
        case "integer":
            return lambda cell: parse_integer(cell, mark)
        case _:
            order = order or settle_order(cells)
            return lambda cell: parse_time(cell, zone, order)


def _parse_column(
    column: Column, cells: Sequence[str], parse: Callable[[str], object]
) -> tuple[list[Any], dict[int, InvalidInput]]:
    values: list[Any] = [None] * len(cells)
    faults = {}
    for index, cell in enumerate(cells):
        try:
            if cell not in _BLANKS:
                values[index] = parse(cell)
            elif column.required:
                message = f"the value is missing ({cell})." if cell else "the value is missing."
                faults[index] = InvalidInput("MISSING_VALUE", message, column.name)
        except ValueError as error:
            reason = "AMBIGUOUS_DATE" if isinstance(error, AmbiguousDate) else "BAD_VALUE"
            faults[index] = InvalidInput(reason, f"{_BRIEF.repr(cell)} {error}.", column.name)
    return values, faults


def _refuse_ambiguous_dates(
    path: Path, sheet: Sheet, values: Sequence[Any], faults: Mapping[int, InvalidInput]
) -> None:
    """A stray one is a bad row. When they are most of a column, the file needs --date-order."""
    ambiguous = [index for index, fault in faults.items() if fault.reason == "AMBIGUOUS_DATE"]
    if ambiguous and len(ambiguous) > sum(value is not None for value in values):
        first = ambiguous[0]
        message = f"{path}, row {sheet.row_numbers[first]}: {faults[first]}"
        raise InvalidInput("AMBIGUOUS_DATE", message)
