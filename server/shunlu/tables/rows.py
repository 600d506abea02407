"""A table read one row at a time, into a command's own objects."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place, checked_place
from shunlu.tables.columns import Column
from shunlu.tables.frames import TableSource
from shunlu.tables.options import ReadOptions
from shunlu.tables.source import Source

Result = TypeVar("Result")


class Rows:
    """A table read row by row. Whatever step fails on a row sets that row aside."""

    def __init__(self, source: Source, columns: Sequence[Column]) -> None:
        self.table = table = source.read(columns)
        self.source = source
        self._datum = source.options.datum
        self._numbers = {
            c.name: table.numbers(c.name).tolist() for c in columns if c.kind != "text"
        }
        self._texts = {c.name: table.texts(c.name) for c in columns if c.kind == "text"}

    def __len__(self) -> int:
        return len(self.table)

    def number(self, name: str, row: int) -> float | None:
        value: float = self._numbers[name][row]
        return None if math.isnan(value) else value

    def count(self, name: str, row: int) -> int | None:
        value = self.number(name, row)
        if value is not None and value < 0:
            raise InvalidInput("BAD_VALUE", f"{value:g} is negative.", name)
        return None if value is None else int(value)

    def text(self, name: str, row: int) -> str:
        return self._texts[name][row]

    def place(self, name: str, row: int) -> Place:
        lat, lng = self._numbers[f"{name}_lat"][row], self._numbers[f"{name}_lng"][row]
        return checked_place(lat, lng, self.number(f"{name}_heading_deg", row), self._datum, name)

    def optional_place(self, name: str, row: int) -> Place | None:
        """Returns None for a blank, and for the (0, 0) that databases write for no place."""
        lat, lng = self.number(f"{name}_lat", row), self.number(f"{name}_lng", row)
        if not (lat or lng):
            return None
        if lat is None or lng is None:
            message = "is blank, but the place's other half is not."
            raise InvalidInput(
                "MISSING_VALUE", message, f"{name}_{'lat' if lat is None else 'lng'}"
            )
        return self.place(name, row)

    def each(
        self, step: Callable[[int], Result], advance: Callable[[], None] = lambda: None
    ) -> dict[int, Result]:
        """Returns the step's results by row, for the rows that are not set aside."""
        results = {}
        for row in range(len(self)):
            if row not in self.table.problems:
                result = attempt(step, row)
                if isinstance(result, InvalidInput):
                    self.table.reject(row, result)
                else:
                    results[row] = result
            advance()
        return results

    def summary(self) -> list[str]:
        return self.table.summary()

    def require_some(self, count: int = 1) -> None:
        self.table.require_some(count)


def read_rows(
    path: TableSource, file: str, columns: Sequence[Column], options: ReadOptions
) -> Rows:
    return Rows(Source(path, file, columns, options), columns)
