"""Columns as numbers. DuckDB casts the cells in a usual form, and Python parses the others."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.tables.columns import Column
from shunlu.tables.numbers import is_decimal_comma, parse_boolean, parse_integer, parse_number
from shunlu.tables.raw import RawTable
from shunlu.tables.times import DateOrder, parse_time, settle_order
from shunlu.units import DAY_S

POINT = r"(?i)^(?:SRID=4326;)?POINT\s*Z?\s*\(\s*([^\s,]+)\s+([^\s,]+)(?:\s+\S+)?\s*\)$"
_TO_MINUTE = r"(19|20)\d\d-\d\d-\d\d[ T]([01]\d|2[0-3]):[0-5]\d"
_SECONDS = r":[0-5]\d(\.\d{1,6})?"
_LOCAL_TIME = f"{_TO_MINUTE}({_SECONDS})?"
_ZONED_TIME = rf"{_TO_MINUTE}{_SECONDS}(Z|[-+][01]\d(:[0-5]\d)?)"


class Notation(NamedTuple):
    """How a file writes its numbers and times."""

    decimal_mark: str
    zone: ZoneInfo
    date_order: DateOrder | None


def decimal_mark_of(raw: RawTable, positions: Sequence[int]) -> str:
    cells = [raw.cell_sql(at) for at in positions if not raw.is_numeric(at)]
    commas = [c for cell in cells for c in raw.select(cell, f"contains({cell}, ',')")]
    if not commas:
        return "."
    points = sum(int(raw.select(f"contains({cell}, '.')").sum()) for cell in cells)
    return "," if is_decimal_comma(commas, points) else "."


def cell_of(raw: RawTable, column: Column, position: int) -> str:
    """Returns SQL for the column's text. A WKT point has its longitude first."""
    cell = raw.cell_sql(position)
    if not (column.places and position in raw.point_columns):
        return cell
    group = 2 if column.name.endswith("lat") else 1
    return f"regexp_replace({cell}, '{POINT}', '\\{group}')"


def cast(raw: RawTable, column: Column, position: int, notation: Notation) -> NDArray[np.float64]:
    """Casts a column in DuckDB. The result is NaN for each cell that is left to `parser`."""
    cell = cell_of(raw, column, position)

    def where(pattern: str, value: str) -> NDArray[np.float64]:
        cast = f"CASE WHEN regexp_full_match({cell}, '{pattern}') THEN {value} END"
        return raw.select(f"coalesce(({cast})::DOUBLE, 'NaN')")

    match column.kind:
        case "number" if (stored := raw.stored_numbers(position)) is not None:
            return np.where(np.isfinite(stored), stored, np.nan)
        case "number":
            pattern = rf"-?\d{{1,30}}([{notation.decimal_mark}]\d+)?"
            return where(pattern, f"TRY_CAST(replace({cell}, ',', '.') AS DOUBLE)")
        case "integer":
            return where(r"-?\d{1,15}", f"TRY_CAST({cell} AS DOUBLE)")
        case "boolean":
            return where("(?i)[01]|true|false", f"TRY_CAST({cell} AS BOOLEAN)")
        case _:
            local_s = where(_LOCAL_TIME, f"epoch(TRY_CAST({cell} AS TIMESTAMP))")
            times_s = local_s - _utc_offsets_s(local_s, notation.zone)
            if np.isnan(local_s).any():
                zoned_s = where(_ZONED_TIME, f"epoch(TRY_CAST({cell} AS TIMESTAMPTZ))")
                times_s = np.where(np.isnan(times_s), zoned_s, times_s)
            return times_s


def parser(column: Column, cells: Sequence[str], notation: Notation) -> Callable[[str], float]:
    match column.kind:
        case "boolean":
            return parse_boolean
        case "number":
            return lambda cell: parse_number(cell, notation.decimal_mark)
        case "integer":
            return lambda cell: parse_integer(cell, notation.decimal_mark)
        case _:
            order = notation.date_order or settle_order(cells)
            return lambda cell: parse_time(cell, notation.zone, order)


def _utc_offsets_s(local_s: NDArray[np.float64], zone: ZoneInfo) -> NDArray[np.float64]:
    """Returns each time's offset, or NaN on a day of a clock change, when it may be ambiguous."""

    def offset_s(day: float) -> float:
        start = datetime(1970, 1, 1, tzinfo=zone) + timedelta(days=day)
        ends = (start, start + timedelta(days=1))
        offset, *others = {end.replace(fold=fold).utcoffset() for end in ends for fold in (0, 1)}
        return math.nan if others or offset is None else offset.total_seconds()

    days, day_of = np.unique(np.nan_to_num(local_s) // DAY_S, return_inverse=True)
    return np.array([offset_s(day) for day in days.tolist()], np.float64)[day_of]
