"""A DataFrame, read as a file is; and a file that shunlu has written, as a DataFrame."""

import csv
import glob
import gzip
import json
import re
from collections import Counter
from collections.abc import Hashable, Set
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.tables.database import connect

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# From here on, a float no longer holds every whole number.
_EXACT_BELOW = 2**53
_ID_COLUMN = re.compile(r"(?i)(^|[\s_.])ids?$")
# These are the forms in which we write each type. So 007, +86 and 19 digits are all text.
_WRITTEN_FORMS = {
    "BIGINT": r"-?(0|[1-9]\d{0,17})",
    "DOUBLE": r"-?(0|[1-9]\d{0,15})(\.\d+)?(e[-+]\d+)?|-?inf",
    "BOOLEAN": "true|false",
    "TIMESTAMPTZ": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z",
    "TIMESTAMP": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?",
}
# The writer puts a quote before what a spreadsheet would take for a formula.
_GUARDED = r"(?s)^'(\s*[-+=@].)"


@dataclass(frozen=True, eq=False)
class Frame:
    """Messages call the DataFrame by `name`, where they would give a file's path."""

    name: str
    rows: "DataFrame"

    def __str__(self) -> str:
        return self.name

    def write_parquet(self, file: Path) -> Path:
        """A named index is written as columns, since it usually holds the ids."""
        from pandas import DataFrame, Series

        index, names = self.rows.index, list(map(_column_name, self.rows.columns))
        levels = {
            at: _column_name(name)
            for at, name in enumerate(index.names)
            if name is not None and _column_name(name) not in names
        }
        columns = [Series(index.get_level_values(at)) for at in levels]
        columns += (column.reset_index(drop=True) for _, column in self.rows.items())
        if not (names := [*levels.values(), *names]):
            raise InvalidInput("BAD_FILE", f"{self} has no columns.")
        # DuckDB would rename the second in silence.
        uses = Counter(name.casefold() for name in names)
        if twice := [name for name in names if uses[name.casefold()] > 1]:
            message = f"{self} has more than one column {twice[0]}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)
        rows = DataFrame(dict(zip(names, map(_plain, columns), strict=True)), copy=False)
        try:
            with connect() as db:
                db.from_df(rows).write_parquet(str(file))
        except duckdb.Error as error:
            raise InvalidInput("BAD_FILE", f"{self} cannot be read: {error}") from error
        return file


TableSource = Path | Frame


def read_frame(path: Path) -> "DataFrame":
    """Reads a table that shunlu has written. In a CSV, ids and what is no number stay text."""
    with connect() as db:
        if path.name.lower().endswith(".parquet"):
            rows = db.read_parquet(glob.escape(str(path)), hive_partitioning=False)
            names = rows.columns
        else:
            names = [re.sub(_GUARDED, r"\1", name) for name in _load_csv(db, path)]
            cells = (_typed_cell(db, f"c{at}", name) for at, name in enumerate(names))
            rows = db.sql(f"SELECT {', '.join(cells)} FROM cells")
        frame: DataFrame = rows.df().set_axis(names, axis=1)
        return frame


def _column_name(name: Hashable) -> str:
    """The levels of a name, as `groupby().agg()` leaves them, are joined by underscores."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _plain(column: "Series[Any]") -> "Series[Any]":
    """Gives the column a type that a file could have."""
    import pandas

    kind = column.dtype
    if isinstance(kind, pandas.CategoricalDtype):
        categories = _plain(pandas.Series(kind.categories)).convert_dtypes()
        return pandas.Series(categories.array.take(column.cat.codes.to_numpy(), allow_fill=True))
    if isinstance(kind, pandas.SparseDtype):
        return _plain(pandas.Series(column.to_numpy()))
    if kind.kind == "m":
        return _plain(column.dt.total_seconds())
    if kind.kind == "f":
        # One NaN makes floats of a column of ids, and 14.0 would match no 14.
        known = column.dropna().to_numpy(np.float64)
        is_whole = len(known) and ((known == known.round()) & (abs(known) < _EXACT_BELOW)).all()
        return column.astype("Int64") if is_whole else column
    if kind.kind in "biuM" or pandas.api.types.infer_dtype(column) == "string":
        return column
    cells = zip(column, column.isna(), strict=True)
    return pandas.Series([None if is_na else _text(cell) for cell, is_na in cells], dtype=object)


def _text(cell: object) -> str:
    match cell:
        case bool() | np.bool_():
            return str(cell).lower()
        case float() | np.floating() if (
            float(cell).is_integer() and abs(float(cell)) < _EXACT_BELOW
        ):
            return str(int(cell))
        case Decimal():
            return format(cell, "f")
        case timedelta():
            return _text(cell.total_seconds())
        case bytes():
            return cell.decode(errors="backslashreplace")
        case list() | tuple() | dict() | Set() | np.ndarray():
            return json.dumps(cell, ensure_ascii=False, skipkeys=True, default=_for_json)
    return str(cell)


def _for_json(value: object) -> object:
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, Set) else str(value)


def _load_csv(db: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    """Makes the table `cells`, of text, and returns the header."""
    is_packed = path.name.lower().endswith(".gz")
    with (gzip.open if is_packed else open)(path, "rt", encoding="utf-8", newline="") as text:
        header = next(csv.reader(text))
    db.execute(
        """CREATE TABLE cells AS FROM read_csv($file, columns = $columns, compression = $packing,
            header = true, auto_detect = false, quote = '"', escape = '"', strict_mode = false,
            hive_partitioning = false)""",
        {
            "file": glob.escape(str(path)),
            "columns": {f"c{at}": "VARCHAR" for at in range(len(header))},
            "packing": "gzip" if is_packed else "none",
        },
    )
    return header


def _typed_cell(db: duckdb.DuckDBPyConnection, cell: str, name: str) -> str:
    """Returns SQL that casts the column to the first type in whose form all its cells are."""
    for kind, form in () if _ID_COLUMN.search(name) else _WRITTEN_FORMS.items():
        fits = f"regexp_full_match({cell}, '{form}') AND TRY_CAST({cell} AS {kind}) IS NOT NULL"
        query = f"SELECT bool_and({fits}) FROM cells WHERE {cell} IS NOT NULL"
        if db.sql(query).fetchall() == [(True,)]:
            return f"{cell}::{kind}"
    return rf"regexp_replace({cell}, $${_GUARDED}$$, '\1')"
