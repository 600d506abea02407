"""A user's columns of cells as features, when nothing declares which are numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables.numbers import decimal_mark, parse_number

_MISSING = frozenset(("", "na", "n/a", "nan", "null", "none", r"\n"))
_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class Features:
    values: NDArray[np.float32]
    categorical: frozenset[str]
    notes: list[str]  # On cells that could not be used.


def parse_features(columns: Mapping[str, Sequence[str]], categorical: Set[str]) -> Features:
    """A column is categorical if it is named so, or if most of its cells are not numbers."""
    mark = decimal_mark([cells for name, cells in columns.items() if name not in categorical])
    parsed, coded, notes = [], set(), []
    for name, cells in columns.items():
        counts = {cell: n for cell, n in Counter(cells).items() if cell.lower() not in _MISSING}
        meanings = _numbers(counts, mark)
        words = [cell for cell in counts if cell not in meanings]
        word_count = sum(counts[word] for word in words)
        # Only a mark that could also separate thousands is read with one decimal mark alone.
        unsure = _numbers(words, "," if mark == "." else ".")
        if name not in categorical and 2 * sum(map(counts.__getitem__, unsure)) > word_count:
            message = (
                f"{name} has numbers such as {next(iter(unsure))!r}, whose mark could separate "
                "thousands or decimals. Write them with no separator of thousands."
            )
            raise InvalidInput("BAD_VALUE", message)
        if name in categorical or 2 * word_count > sum(counts.values()):
            meanings = {cell: code for code, cell in enumerate(sorted(counts))}
            coded.add(name)
        elif words:
            notes.append(
                f"{name} has {word_count:,} cells that are not numbers, such as "
                f"{words[0][:40]!r}. They count as missing."
            )
        values = np.array([meanings.get(cell, np.nan) for cell in cells])
        parsed.append(values.clip(-_LARGEST, _LARGEST).astype(np.float32))
    return Features(np.column_stack(parsed), frozenset(coded), notes)


def _numbers(cells: Iterable[str], mark: str) -> dict[str, float]:
    numbers = {}
    for cell in cells:
        with suppress(ValueError):
            numbers[cell] = parse_number(cell, mark)
    return numbers
