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
        cells: Mapping[str, list[str]],
        values: Mapping[str, list[Any]],
        problems: dict[int, InvalidInput],
    ) -> None:
        self.path = path
        self.row_numbers = sheet.row_numbers
        self.problems = problems
        self._sheet = sheet
        self._cells = cells
        self._values = values

    def __len__(self) -> int:
        return len(self.row_numbers)

    def has(self, name: str) -> bool:
        return name in self._cells

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Booleans are 0 or 1 and times are Unix seconds. NaN where blank, bad or absent."""
        return np.array(self.integers(name), dtype=np.float64)

    def integers(self, name: str) -> list[int | None]:
        """Exact, which `numbers` is not beyond 53 bits."""
        return list(self._values[name]) if self.has(name) else [None] * len(self)

    def texts(self, name: str) -> list[str]:
        return list(self._cells[name]) if self.has(name) else [""] * len(self)

    def write_with(self, path: Path, added: Mapping[str, Values]) -> None:
        """All of the user's rows and columns, and ours, which replace any of the same name."""
        write_sheet(path, self._sheet, added)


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
    cells = {name: sheet.cells(position) for name, position in positions.items()}
    present = [column for column in columns if column.name in cells]
    mark = decimal_mark([cells[c.name] for c in present if c.kind in ("number", "integer")])

    values = {}
    problems: dict[int, InvalidInput] = {}
    for column in present:
        parse = _parser(column, cells[column.name], mark, zone, date_order)
        values[column.name], faults = _parse_column(column, cells[column.name], parse)
        _refuse_ambiguous_dates(path, sheet, values[column.name], faults)
        problems = faults | problems
        for index in sheet.overlong:  # Its cells may be under the wrong names.
            values[column.name][index] = None
    return Table(path, sheet, cells, values, dict(sorted((problems | sheet.overlong).items())))


def _parser(
    column: Column, cells: Sequence[str], mark: str, zone: ZoneInfo, order: DateOrder | None
) -> Callable[[str], object]:
    match column.kind:
        case "text":
            return str
        case "boolean":
            return parse_boolean
        case "number":
            return lambda cell: parse_number(cell, mark)
        case "integer":
            return lambda cell: parse_integer(cell, mark)
        case "time":
            order = order or settle_order(cells)
            return lambda cell: parse_time(cell, zone, order)


def _parse_column(
    column: Column, cells: Sequence[str], parse: Callable[[str], object]
) -> tuple[list[Any], dict[int, InvalidInput]]:
    blanks = {""} if column.kind == "text" else _BLANKS
    values: list[Any] = [None] * len(cells)
    faults = {}
    for index, cell in enumerate(cells):
        try:
            if cell not in blanks:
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
