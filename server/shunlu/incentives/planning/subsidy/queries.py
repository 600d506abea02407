"""Queries, which are riders' requests for a price, and the reading of their tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.geo import checked_place
from shunlu.incentives.planning.subsidy.clock import Integers
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT
from shunlu.journeys import journey_columns, start_time_column
from shunlu.tables import (
    Column,
    ReadOptions,
    Rows,
    Source,
    Table,
    TableSource,
    place_columns,
    read_rows,
)
from shunlu.zones import time_zone
from shunlu_kernels.earth import Floats

_PLACES = journey_columns("origin", "destination")
_TIMES = ("query_time", "request_time", "quote_time", "timestamp", *start_time_column("").synonyms)
_TIME = Column("time", "time", synonyms=_TIMES)
_PRICE = Column("price", "number", synonyms=("fare", "fare_amount", "price_minor"))
_SUBSIDY = Column("subsidy", "number", synonyms=("discount",))
_ORDERED = Column("ordered", "boolean", synonyms=("is_ordered", "converted", "booked"))

QUERY_COLUMNS = [*_PLACES, _TIME, _PRICE, replace(_ORDERED, required=False)]
# A blank subsidy is none, so it is the column that is required, and not each cell.
OUTCOME_COLUMNS = [_TIME, _PRICE, replace(_SUBSIDY, required=False), _ORDERED]
POI_COLUMNS = [*place_columns("poi", ""), Column("category", "text", False, ("type", "kind"))]


@dataclass(frozen=True)
class Queries:
    origins: Floats  # Rows of latitude and longitude.
    destinations: Floats
    time_s: Floats
    price: Floats  # Before any subsidy.
    subsidy: Floats
    ordered: Floats  # 0 or 1, and NaN where it is not known.

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, which: NDArray[Any]) -> "Queries":
        return Queries(**{name: column[which] for name, column in vars(self).items()})

    def columns(self) -> dict[str, NDArray[Any]]:
        """Returns columns for `write_table`. Outcomes must be known, and subsidies whole."""
        return {
            "time": self.time_s.astype(np.int64).astype("datetime64[s]"),
            **self.places(),
            "price": self.price,
            "subsidy": self.subsidy.astype(np.int64),
            "ordered": self.ordered.astype(np.int64),
        }

    def places(self) -> dict[str, Floats]:
        return {
            f"{end}_{axis}": places[:, at]
            for end, places in (("origin", self.origins), ("destination", self.destinations))
            for at, axis in enumerate(("lat", "lng"))
        }


class Pois(NamedTuple):
    """It holds points of interest."""

    places: Floats
    categories: Sequence[str]  # Empty text where a point has none.


class QueryFile(NamedTuple):
    queries: Queries
    rows: Rows
    kept: Integers  # Each query's row in the table.

    def by_row(self, by_query: Floats) -> Floats:
        """Spreads values over the table's rows, with NaN for those that were set aside."""
        values = np.full(len(self.rows), np.nan)
        values[self.kept] = by_query
        return values


class QueryOutcomes(NamedTuple):
    """It holds what came of queries, without their places."""

    time_s: Floats
    price: Floats
    subsidy: Floats
    ordered: Floats


def open_queries(
    path: TableSource, reading: ReadOptions, role: str = "queries", features: Sequence[Column] = ()
) -> tuple[Source, ZoneInfo]:
    """Unless a time zone is given, the source takes that of the origins."""
    ours = [*QUERY_COLUMNS, *OUTCOME_COLUMNS, *features]
    reading.check_renames(queries=ours, history=QUERY_COLUMNS, pois=POI_COLUMNS)
    source = Source(path, role, QUERY_COLUMNS, reading)
    zone = reading.timezone or source.infer_timezone(*_PLACES[:2]) or "UTC"
    source.options = replace(reading, timezone=zone)
    return source, time_zone(zone, "--timezone")


def read_queries(source: Source) -> QueryFile:
    rows = Rows(source, QUERY_COLUMNS)
    _set_aside_amounts(rows.table, "price")
    return _with_places(rows)


def read_answered(source: Source) -> Queries:
    """Reads queries with their places, their subsidies and whether each was ordered."""
    queries = _with_places(_outcome_rows(source, [*_PLACES, *OUTCOME_COLUMNS])).queries
    return replace(queries, subsidy=np.nan_to_num(queries.subsidy))


def _with_places(rows: Rows) -> QueryFile:
    def ends(row: int) -> tuple[float, ...]:
        origin, destination = rows.place("origin", row), rows.place("destination", row)
        return origin.lat, origin.lng, destination.lat, destination.lng

    found = rows.each(ends)
    _report(rows)
    kept, places = np.array(list(found)), np.array(list(found.values()))
    others = (rows.table.numbers(column.name)[kept] for column in OUTCOME_COLUMNS)
    return QueryFile(Queries(places[:, :2], places[:, 2:], *others), rows, kept)


def read_outcomes(source: Source) -> QueryOutcomes:
    """It needs no places, and so counts the spend of a query whose places are bad."""
    rows = _outcome_rows(source, OUTCOME_COLUMNS)
    _report(rows, least=min(len(rows), 1))
    kept = rows.table.usable()
    columns = (np.nan_to_num(rows.table.numbers(c.name)[kept]) for c in OUTCOME_COLUMNS)
    return QueryOutcomes(*columns)


def read_pois(path: TableSource, reading: ReadOptions) -> Pois:
    rows = read_rows(path, "pois", POI_COLUMNS, reading)
    lat, lng = (rows.table.numbers(column.name).tolist() for column in POI_COLUMNS[:2])
    found = rows.each(lambda row: checked_place(lat[row], lng[row], None, reading.datum, "poi"))
    _report(rows)
    places = np.array([(place.lat, place.lng) for place in found.values()])
    return Pois(places, [rows.text("category", row) for row in found])


def _outcome_rows(source: Source, columns: Sequence[Column]) -> Rows:
    rows = Rows(source, columns)
    if not rows.table.has("subsidy"):
        message = f"{source.path} has no column subsidy. Name yours with --column subsidy=NAME."
        raise InvalidInput("MISSING_COLUMN", message)
    for name in ("price", "subsidy"):
        _set_aside_amounts(rows.table, name)
    return rows


def _report(rows: Rows, least: int = 1) -> None:
    """Requires that many usable rows, and tells the user of those that were set aside."""
    rows.require_some(least)
    if lines := rows.summary():
        rows.source.options.notify("\n".join(lines))


def _set_aside_amounts(table: Table, name: str) -> None:
    values = table.numbers(name)
    for row in np.flatnonzero((values < 0) | (values > MAX_AMOUNT)).tolist():
        message = f"{values[row]:g} is not from 0 to {MAX_AMOUNT:g}."
        table.reject(row, InvalidInput("BAD_VALUE", message, name))
