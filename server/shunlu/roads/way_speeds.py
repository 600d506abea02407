"""Reads a traffic provider's speeds, by OpenStreetMap way or by pair of nodes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.roads.pieces import PieceIndex
from shunlu.roads.streets import Streets
from shunlu.tables import Column, ReadOptions, Rows, Source, Table
from shunlu_kernels.earth import Floats

MIN_SPEED_KMH, MAX_SPEED_KMH = 1, 200


def _node_column(*ends: str) -> Column:
    forms = "{}_osm_node {}_osm_node_id {}_node_id {}_node {}_osm_id osm_{}_node_id {}_id {}"
    name, *synonyms = (form.format(end) for end in ends for form in forms.split())
    return Column(name, "integer", synonyms=tuple(synonyms))


_WAY = Column("way_id", "integer", synonyms=("osm_way_id", "osm_id", "way"))
_SPEED = Column("speed_kmh", "number", synonyms=("speed_kph", "kmh", "kph"))
_NODES = _node_column("from", "start"), _node_column("to", "end")
SPEED_COLUMNS = _WAY, _SPEED, Column("direction", "text", required=False)
# OSRM's speeds are in km/h, so beside its node pairs a bare `speed` is too.
_PAIR_COLUMNS = *_NODES, replace(_SPEED, synonyms=(*_SPEED.synonyms, "edge_speed_in_km_h", "speed"))
# 0 is forward, and 1 is backward.
_DIRECTIONS = {"": (0, 1), "both": (0, 1), "forward": (0,), "backward": (1,)}


@dataclass(frozen=True)
class SpeedTable:
    """Its columns have a value for each row of the table, of which `rows` are usable."""

    table: Table
    rows: list[int]
    ids: list[list[int | None]]
    """These are the column of ways, or the two columns of nodes."""
    directions: list[tuple[int, ...]]
    speeds_kmh: Floats

    @property
    def is_by_way(self) -> bool:
        return len(self.ids) == 1


def read_speed_table(path: Path, options: ReadOptions, *, needs_speeds: bool = True) -> SpeedTable:
    """A file with no header is OSRM's, of node pairs. Node pairs also win over a column of ways."""
    known = (*SPEED_COLUMNS, *_PAIR_COLUMNS)
    options.check_renames(speeds=known)
    headerless = [column.name for column in (_PAIR_COLUMNS if needs_speeds else _NODES)]
    source = Source(path, "speeds", known, options, headerless=headerless)
    has_nodes = [source.has(column) for column in _NODES]
    is_by_way = not all(has_nodes) and (source.has(_WAY) or not any(has_nodes))
    columns = SPEED_COLUMNS if is_by_way else _PAIR_COLUMNS
    table = source.read([c for c in columns if needs_speeds or c.name != _SPEED.name])
    ids = [_ids(table, column.name) for column in ((_WAY,) if is_by_way else _NODES)]
    directions = _directions(table) if is_by_way else []
    rows = np.flatnonzero(table.usable()).tolist()
    return SpeedTable(table, rows, ids, directions, table.numbers(_SPEED.name))


def given_speeds_kmh(streets: Streets, speeds: Rows) -> NDArray[np.float32]:
    """Returns each segment's given speed, or NaN. Several rows take their harmonic mean."""
    table = speeds.table
    speeds_kmh = table.numbers(_SPEED.name)
    for row in np.flatnonzero((speeds_kmh < MIN_SPEED_KMH) | (speeds_kmh > MAX_SPEED_KMH)).tolist():
        message = f"{speeds_kmh[row]:g} is not from {MIN_SPEED_KMH} to {MAX_SPEED_KMH}."
        table.reject(row, InvalidInput("BAD_VALUE", message, _SPEED.name))
    way_ids, directions = _ids(table, _WAY.name), _directions(table)
    usable = np.flatnonzero(table.usable()).tolist()
    given = [(row, way_ids[row], direction) for row in usable for direction in directions[row]]
    rows, ways, is_backward = np.array(given, np.int64).reshape(-1, 3).T
    found, segments = PieceIndex(streets).segments_of_ways(ways, is_backward)
    for row in np.setdiff1d(rows, rows[found]).tolist():
        message = f"the map has no way {way_ids[row]} that cars drive in that direction."
        table.reject(row, InvalidInput("UNKNOWN_WAY", message, _WAY.name))
    counts = np.bincount(segments, minlength=len(streets.speed_kmh))
    pace = np.bincount(segments, 1 / speeds_kmh[rows[found]], len(counts))
    mean: NDArray[np.float32] = (counts / np.where(counts > 0, pace, np.nan)).astype(np.float32)
    return mean


def _ids(table: Table, name: str) -> list[int | None]:
    ids = table.integers(name)
    for row, id in enumerate(ids):
        if id and id >= 2**63:
            table.reject(row, InvalidInput("BAD_VALUE", f"{id} is too large for an id.", name))
    return ids


def _directions(table: Table) -> list[tuple[int, ...]]:
    names = [text.lower() for text in table.texts("direction")]
    for row, name in enumerate(names):
        if name not in _DIRECTIONS:
            message = f"{name!r} is not forward, backward or both."
            table.reject(row, InvalidInput("BAD_VALUE", message, "direction"))
    return [_DIRECTIONS.get(name, ()) for name in names]
