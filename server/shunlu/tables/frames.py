"""A DataFrame, read as a file is."""

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from shunlu.errors import InvalidInput
from shunlu.tables.database import connect

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Frame:
    """Messages call the DataFrame by `name`, where they would give a file's path."""

    name: str
    rows: "DataFrame"

    def __str__(self) -> str:
        return self.name

    def write_parquet(self, file: Path) -> Path:
        """A named index is written as columns, since it usually holds the ids."""
        rows = self.rows
        if levels := [n for n in rows.index.names if n is not None and n not in rows.columns]:
            rows = rows.reset_index(levels)
        names = [str(name) for name in rows.columns]
        if not names:
            raise InvalidInput("BAD_FILE", f"{self} has no columns.")
        # DuckDB would rename the second in silence.
        if len({name.casefold() for name in names}) < len(names):
            twice = next(n for n in names if [m.casefold() for m in names].count(n.casefold()) > 1)
            message = f"{self} has more than one column {twice}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)
        try:
            with connect() as db:
                db.from_df(rows.set_axis(names, axis=1)).write_parquet(str(file))
        except duckdb.Error as error:
            raise InvalidInput("BAD_FILE", f"{self} cannot be read: {error}") from error
        return file


TableSource = Path | Frame


def read_frame(path: Path) -> "DataFrame":
    """Reads a table that shunlu has written."""
    with connect() as db:
        pattern = glob.escape(str(path))
        if path.name.lower().endswith(".parquet"):
            rows = db.read_parquet(pattern, hive_partitioning=False)
        else:
            rows = db.read_csv(pattern, header=True, sample_size=-1)
        frame: DataFrame = rows.df()
        return frame
