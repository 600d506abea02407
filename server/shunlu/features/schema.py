"""Encodes a user's columns as features: numbers as they are, and categories as ordinal codes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.numbers import decimal_mark, is_blank, parse_number

Cells = Mapping[str, Sequence[str]]
# A column of numbers may be given as such, with NaN for a blank.
Inputs = Mapping[str, Sequence[str] | NDArray[np.float64]]

_LARGEST = np.finfo(np.float32).max


class Features(NamedTuple):
    values: NDArray[np.float32]
    notes: list[str]  # They describe the cells that could not be used.


class Unusable(NamedTuple):
    """Summarises the cells of one column that could not be used."""

    cell_count: int
    why: str
    example: str

    def joined(self, later: "Unusable") -> "Unusable":
        return self._replace(cell_count=self.cell_count + later.cell_count)

    def note(self, name: str) -> str:
        return (
            f"{name} has {self.cell_count:,} cells that are {self.why}, "
            f"such as {self.example!r}. They count as missing."
        )


class Schema(msgspec.Struct, frozen=True):
    """A model's manifest stores its schema, as `msgspec.to_builtins` gives it."""

    names: tuple[str, ...]
    codes: dict[str, dict[str, int]]
    """Each categorical column maps its case-folded categories to their codes."""

    @property
    def categorical(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if name in self.codes]

    def code(self, name: str, word: str) -> float:
        """Returns the category's code, or NaN for a blank or a category unseen in training."""
        codes, word = self.codes[name], word.strip().casefold()
        return codes[word] if word in codes else codes.get(respelled(word), math.nan)

    def encode(self, columns: Inputs) -> Features:
        values, unusable = self.read(columns, self.decimal_mark(columns))
        return Features(values, [cells.note(name) for name, cells in unusable.items()])

    def decimal_mark(self, columns: Inputs) -> str:
        numeric = (columns[name] for name in self.names if name not in self.codes)
        return decimal_mark([cells for cells in numeric if not isinstance(cells, np.ndarray)])

    def read(self, columns: Inputs, mark: str) -> tuple[NDArray[np.float32], dict[str, Unusable]]:
        encoded, unusable = [], {}
        for name in self.names:
            values = columns[name]
            if not isinstance(values, np.ndarray):
                values, faults = self._read_cells(name, values, mark)
                if faults:
                    unusable[name] = faults
            encoded.append(values.clip(-_LARGEST, _LARGEST).astype(np.float32))
        return np.column_stack(encoded), unusable

    def _read_cells(
        self, name: str, cells: Sequence[str], mark: str
    ) -> tuple[NDArray[np.float64], Unusable | None]:
        counts = _counted(cells)
        if name in self.codes:
            # An imported model may have a category that is spelt like a blank, such as "none".
            decoded = {cell: self.code(name, cell) for cell in set(cells)}
            invalid, why = (
                [cell for cell in counts if math.isnan(decoded[cell])],
                "new to the model",
            )
        else:
            # A user's own model learnt a boolean column as 0 and 1.
            flags = {
                c: float(c.lower() == "true") for c in counts if c.lower() in ("true", "false")
            }
            decoded = _numbers(name, counts, mark) | flags
            invalid, why = [cell for cell in counts if cell not in decoded], "not numbers"
        values = np.array([decoded.get(cell, np.nan) for cell in cells], np.float64)
        count = sum(map(counts.__getitem__, invalid))
        return values, Unusable(count, why, invalid[0][:40]) if invalid else None


def fit_schema(columns: Cells, categorical: Set[str] = frozenset()) -> Schema:
    """A column is categorical if it is named so, or if most of its cells are not numbers."""
    mark = decimal_mark([cells for name, cells in columns.items() if name not in categorical])
    codes = {}
    for name, cells in columns.items():
        counts = _counted(cells)
        numbers = {} if name in categorical else _numbers(name, counts, mark)
        if name in categorical or 2 * sum(map(counts.__getitem__, numbers)) < counts.total():
            seen = {cell.casefold() for cell in counts}
            words = sorted(w for w in seen if respelled(w) not in seen or respelled(w) >= w)
            codes[name] = {word: code for code, word in enumerate(words)}
    return Schema(tuple(columns), codes)


def respelled(word: str) -> str:
    """Swaps `3` and `3.0`, since pandas writes the second if a column has a blank."""
    whole = word.removesuffix(".0")
    if not whole.removeprefix("-").isdecimal():
        return word
    return f"{word}.0" if word == whole else whole


def _counted(cells: Iterable[str]) -> Counter[str]:
    return Counter({cell: n for cell, n in Counter(cells).items() if not is_blank(cell)})


def _numbers(name: str, counts: Counter[str], mark: str) -> dict[str, float]:
    numbers = _parsed(counts, mark)
    words = [cell for cell in counts if cell not in numbers]
    # Only a mark that could also separate thousands is read with one decimal mark alone.
    ambiguous = _parsed(words, "," if mark == "." else ".")
    if 2 * sum(map(counts.__getitem__, ambiguous)) > sum(map(counts.__getitem__, words)):
        message = (
            f"{name} has numbers such as {next(iter(ambiguous))!r}, whose mark could separate "
            "thousands or decimals. Write them with no separator of thousands."
        )
        raise InvalidInput("BAD_VALUE", message)
    return numbers


def _parsed(cells: Iterable[str], mark: str) -> dict[str, float]:
    numbers = {}
    for cell in cells:
        with suppress(ValueError):
            numbers[cell] = parse_number(cell, mark)
    return numbers
