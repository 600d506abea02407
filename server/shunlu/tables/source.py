"""A user's file, parsed once, from which a command reads the columns that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import tzfpy

from shunlu.tables.casting import Notation, decimal_mark_of
from shunlu.tables.columns import Column, locate
from shunlu.tables.frames import TableSource
from shunlu.tables.options import ReadOptions
from shunlu.tables.raw import load_raw
from shunlu.tables.table import Table
from shunlu.tables.times import DateOrder
from shunlu.zones import time_zone


class Source:
    """`file` is the FILE of `--column FILE.OURS=THEIRS`. The `columns` help to find the header.

    With `headerless`, a file may have no header. These are then its first columns, of numbers.
    """

    def __init__(
        self,
        path: TableSource,
        file: str,
        columns: Sequence[Column],
        options: ReadOptions,
        *,
        headerless: Sequence[str] = (),
    ) -> None:
        self.path = path
        self.options = options
        self._raw = load_raw(path, options.expected_names(file, columns), options, headerless)
        self.header = self._raw.header
        self._renames = options.renames_for(file, self.header)

    def has(self, column: Column) -> bool:
        return bool(self._locate([replace(column, required=False)]))

    def other_columns(self, columns: Sequence[Column]) -> list[str]:
        """Returns the names in the header, but for those that stand for `columns`."""
        taken = self._locate(columns).values()
        return [name for at, name in enumerate(self.header) if name and at not in taken]

    def read(self, columns: Sequence[Column]) -> Table:
        zone = time_zone(self.options.timezone or "UTC", "--timezone")
        positions = self._locate(columns)
        present = [column for column in columns if column.name in positions]
        numeric = [positions[c.name] for c in present if c.kind in ("number", "integer")]
        notation = Notation(decimal_mark_of(self._raw, numeric), zone, self.options.date_order)
        table = Table(self.path, self._raw, positions)
        for column in present:
            table.load(column, notation)
        return table

    def infer_timezone(self, lat: Column, lng: Column) -> str | None:
        """Returns the zone of the place with the median longitude, if the file has any place."""
        table = self.read([replace(column, required=False) for column in (lat, lng)])
        places = np.column_stack([table.numbers(lng.name), table.numbers(lat.name)])
        places = places[(np.abs(places) <= (180, 90)).all(axis=1) & places.any(axis=1)]
        if not len(places):
            return None
        return tzfpy.get_tz(*places[np.argsort(places[:, 0])[len(places) // 2]]) or None

    def _locate(self, columns: Sequence[Column]) -> dict[str, int]:
        points = self._raw.point_columns if any(column.places for column in columns) else ()
        return locate(self.path, self.header, columns, self._renames, points)


def read_file(
    path: TableSource, file: str, columns: Sequence[Column], options: ReadOptions
) -> Table:
    return Source(path, file, columns, options).read(columns)


def read_table(
    path: TableSource,
    columns: Sequence[Column],
    *,
    renames: Mapping[str, str] = {},
    timezone: str,
    date_order: DateOrder | None = None,
) -> Table:
    """Reads one file, for a caller that has no `ReadOptions`."""
    time_zone(timezone, "--timezone")
    return read_file(path, "", columns, ReadOptions(timezone, renames, date_order))
