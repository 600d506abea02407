"""Tables whose rows go from one place to another: orders, trips and pairs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Datum, Place, checked_place
from shunlu.tables import Column, DateOrder, Table, place_columns, read_table

_STARTS = ("origin", "pickup", "o", "start", "from")
_ENDS = ("destination", "dropoff", "d", "dest", "end", "to")
_START_TIMES = (
    "departure_time",
    "pickup_time",
    "pickup_datetime",
    "start_time",
    "earliest",
    "time",
)

Result = TypeVar("Result")


def journey_columns(start: str, end: str, *, needs_end: bool = True) -> list[Column]:
    ends = [replace(column, required=needs_end) for column in place_columns(end, *_ENDS)]
    headings = [Column(f"{name}_heading_deg", "number", required=False) for name in (start, end)]
    return [*place_columns(start, *_STARTS), *ends, *headings]


def start_time_column(name: str, *, required: bool = True) -> Column:
    return Column(name, "time", required, _START_TIMES)


@dataclass(frozen=True)
class Reading:
    """How the user's files are to be read."""

    timezone: str
    renames: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None
    datum: Datum = Datum.WGS84

    def check_renames(self, **files: Sequence[Column]) -> None:
        """A name applies to each file that has it; `orders.seats` applies to that one alone."""
        names = [column.name for columns in files.values() for column in columns]
        prefixed = [
            f"{file}.{column.name}" for file, columns in files.items() for column in columns
        ]
        for ours in self.renames.keys() - {*names, *prefixed}:
            message = f"{ours} is none of ours: {', '.join(dict.fromkeys(names))}."
            raise InvalidInput("MISSING_COLUMN", message, "--column")

    def read(self, path: Path, file: str, columns: Sequence[Column]) -> "Rows":
        return Rows(self.table(path, file, columns), columns, self.datum)

    def table(self, path: Path, file: str, columns: Sequence[Column]) -> Table:
        renames = {
            column.name: self.renames[ours]
            for column in columns
            for ours in (column.name, f"{file}.{column.name}")
            if ours in self.renames
        }
        return read_table(
            path, columns, renames=renames, timezone=self.timezone, date_order=self.date_order
        )


class Rows:
    """A table read row by row. Whatever step fails on a row sets that row aside."""

    def __init__(self, table: Table, columns: Sequence[Column], datum: Datum) -> None:
        self.table = table
        self._datum = datum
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

    def each(
        self, step: Callable[[int], Result], advance: Callable[[], None] = lambda: None
    ) -> dict[int, Result]:
        """The step's results by row, for the rows that are not set aside."""
        results = {}
        for row in range(len(self)):
            if row not in self.table.problems:
                result = attempt(step, row)
                if isinstance(result, InvalidInput):
                    self.table.problems[row] = result
                else:
                    results[row] = result
            advance()
        return results

    def summary(self) -> list[str]:
        return self.table.summary()

    def require_some(self, count: int = 1) -> None:
        self.table.require_some(count)
