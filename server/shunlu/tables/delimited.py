"""Splits lines of text into a header and rows.

DuckDB's reader cannot tell which row a record came from, so `csv` splits an irregular file.
"""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import islice, tee
from typing import NamedTuple

from shunlu.tables.columns import bare

_DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 50
_MAX_LINES_IN_A_ROW = 100
_FORMULA_GUARD = re.compile(r"^'(?=\s*[-+=@])")
_NUMBER = re.compile(r"[-+]?\d[\d.,\s']*([eE][-+]?\d+)?")

csv.field_size_limit(2**31 - 1)  # A GPS trace in one cell can pass the default of 128 KB.


def split_rows(lines: Iterable[str], expected: Set[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields the header and each row that is not empty, numbered as in a spreadsheet."""
    ahead, rest = tee(lines)
    delimiter, titles = find_header(ahead, expected)
    numbered = enumerate(_rows(rest, delimiter), start=1)
    return ((number, row) for number, row in islice(numbered, titles, None) if any(row))


def find_header(lines: Iterable[str], expected: Set[str]) -> tuple[str, int]:
    """Finds the delimiter and row that give the most expected names, or else the most words."""
    top = list(islice(lines, HEADER_WITHIN_ROWS * _MAX_LINES_IN_A_ROW))
    likeness = {
        (delimiter, index): (
            len(expected & {bare(cell) for cell in row}),
            sum(cell[:1].isalpha() for cell in row),
        )
        for delimiter in _DELIMITERS
        for index, row in enumerate(islice(_rows(top, delimiter), HEADER_WITHIN_ROWS))
    }
    return max(likeness, key=likeness.__getitem__, default=(",", 0))


class FirstRow(NamedTuple):
    """Describes the first row of data in a file with no header."""

    titles: int
    width: int
    delimiter: str


def find_first_row(lines: Iterable[str], expected: Set[str], width: int) -> FirstRow | None:
    """Finds the first row that starts with `width` cells of mostly numbers, below no header."""
    top, found = list(islice(lines, HEADER_WITHIN_ROWS)), []
    header_index = len(top)
    for delimiter in _DELIMITERS:
        for index, row in enumerate(_rows(top, delimiter)):
            if _is_comment(row):
                continue
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in row[:width])
            words = sum(cell[:1].isalpha() for cell in row)
            if len(row) >= width and 2 * numbers > width:
                found.append(FirstRow(index, len(row), delimiter))
                break
            if words >= width or expected & {bare(cell) for cell in row}:
                header_index = min(header_index, index)
    return min((first for first in found if first.titles <= header_index), default=None)


def headerless_rows(
    lines: Iterable[str], first: FirstRow, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Yields the first `width` cells of each row that is neither empty nor a comment."""
    numbered = islice(enumerate(_rows(lines, first.delimiter), start=1), first.titles, None)
    return ((number, row[:width]) for number, row in numbered if any(row) and not _is_comment(row))


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith("#")


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    rest = iter(lines)
    ahead: deque[str] = deque()
    while line := ahead.popleft() if ahead else next(rest, ""):
        if '"' in line:
            ahead.extend(islice(rest, _MAX_LINES_IN_A_ROW - 1 - len(ahead)))
            cells, length = _quoted_row([line, *ahead], delimiter)
            for _ in range(length - 1):
                ahead.popleft()
        else:
            cells = line.split(delimiter)
        if "'" in line:
            cells = [_FORMULA_GUARD.sub("", cell) for cell in cells]
        yield list(map(str.strip, cells))


def _quoted_row(lines: Sequence[str], delimiter: str) -> tuple[list[str], int]:
    """Returns the cells of the first row, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        # A stray quote must not swallow the rows below it.
        return next(csv.reader(lines[:1], delimiter=delimiter, skipinitialspace=True)), 1
