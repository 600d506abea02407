"""From a user's table to a trainer's features: which columns, checked and encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Cells, Schema, fit_schema
from shunlu.tables import Column, ReadOptions, Source, Table
from shunlu.tables.columns import bare, listed

_MIN_IDS = 100  # Fewer distinct words are categories, however short the table is.


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What a user tells every trainer about their columns. A trainer adds its own labels."""

    features: Sequence[str]
    categorical: Sequence[str] = ()
    time: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def columns(self) -> list[Column]:
        """Returns the columns that are not features."""
        return [Column(self.time, "time")] if self.time else []

    def all_columns(self) -> list[Column]:
        return [*self.columns(), *(Column(name, "text", False) for name in self.features)]

    def check(self) -> None:
        self.reading.check_renames(data=self.all_columns())
        if strays := [n for n in self.categorical if bare(n) not in map(bare, self.features)]:
            message = f"{strays[0]} is not among --features."
            raise InvalidInput("BAD_SETTING", message, "--categorical")


class Dataset(NamedTuple):
    table: Table
    roles: Roles
    notes: list[str]

    def cells(self, rows: NDArray[np.int64]) -> dict[str, list[str]]:
        """Returns the features of those rows, as written."""
        return {
            name: np.array(self.table.texts(name), object)[rows].tolist()
            for name in self.roles.features
        }

    def fit_schema(self, cells: Cells) -> Schema:
        declared = set(map(bare, self.roles.categorical))
        return fit_schema(cells, {name for name in cells if bare(name) in declared})


def read_dataset(source: Source, roles: Roles) -> Dataset:
    """Every named column must be there. The notes name the columns that are left out."""
    columns = roles.all_columns()
    table = source.read(columns)
    if absent := [column.name for column in columns if not table.has(column.name)]:
        others = listed(table.unread_columns()) or "none"
        message = f"{source.path} has no column {listed(absent)}. Its other columns are: {others}."
        raise InvalidInput("MISSING_COLUMN", message)
    return Dataset(table, roles, table.left_out())


def looks_like_ids(cells: Sequence[str], *, is_numeric: bool = False) -> bool:
    """Ids are whole numbers that never repeat, or words that seldom do."""
    filled = [cell for cell in cells if cell]
    if is_numeric:
        return len(set(filled)) == len(cells) and all(map(str.isdecimal, filled))
    return 2 * len(set(filled)) > len(filled)


def id_warnings(schema: Schema, cells: Cells) -> list[str]:
    """Returns a warning for each categorical feature that looks like an id."""
    return [
        f"{name} has {len(codes):,} different words in {len(cells[name]):,} rows, such as "
        f"{next(iter(codes))[:40]!r}. Leave out ids, and write dates or prices as numbers."
        for name, codes in schema.codes.items()
        if len(codes) > _MIN_IDS and looks_like_ids(cells[name])
    ]
