"""Chooses which of a user's own columns become features of the risk model."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from shunlu.errors import InvalidInput
from shunlu.features.schema import Cells, Schema, fit_schema
from shunlu.learning.dataset import looks_like_ids
from shunlu.safety.labels import OUTCOMES
from shunlu.safety.risk.booking import BOOKING_FEATURES
from shunlu.safety.training.bookings import BOOKING_COLUMNS, OUTCOME_COLUMNS
from shunlu.tables import Source
from shunlu.tables.columns import bare
from shunlu.tables.times import parse_time
from shunlu.zones import time_zone

KNOWN_COLUMNS = [*BOOKING_COLUMNS, *OUTCOME_COLUMNS]
# A rarer category teaches nothing, and might be someone's name or message.
MIN_USES = 5
_SAMPLE = 200
# These are either computed by the trainer, or known only after the trip.
_RESERVED = (*BOOKING_FEATURES, *OUTCOMES, "responsible", "cancelled_by")


def own_names(
    source: Source, features: Sequence[str] | None, categorical: Sequence[str]
) -> list[str]:
    """Returns the header's spelling of `features`, or else of every column that is the user's."""
    taken = {bare(name) for name in (*_RESERVED, *(column.name for column in KNOWN_COLUMNS))}
    own: dict[str, str] = {}
    for name in source.other_columns(KNOWN_COLUMNS):
        if bare(name) in own:
            message = f"{source.path} has more than one column {name}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)
        if bare(name) not in taken:
            own[bare(name)] = name
    for flag, names in (("--features", features), ("--categorical", categorical)):
        if strays := [name for name in names or () if bare(name) not in own]:
            message = f"{strays[0]} is none of the table's own columns: {', '.join(own.values())}."
            raise InvalidInput("MISSING_COLUMN", message, flag)
    return [own[name] for name in dict.fromkeys(own if features is None else map(bare, features))]


def unfit_columns(cells: Cells) -> dict[str, str]:
    """Says what each column looks like that should be a feature only if the user asks for it."""
    categorical, unfit = fit_schema(cells).codes, {}
    for name, column in cells.items():
        sample = [cell for cell in column if cell][:_SAMPLE]
        if len(set(column)) == 1:
            unfit[name] = "a constant"
        elif name in categorical and 2 * sum(map(_is_time, sample)) > len(sample):
            unfit[name] = "times, which may be written after the outcome"
        elif looks_like_ids(column, is_numeric=name not in categorical):
            unfit[name] = "ids or free text" if name in categorical else "ids or row numbers"
    return unfit


def schema_of(cells: Cells, categorical: Sequence[str]) -> Schema:
    declared = {name for name in cells if bare(name) in map(bare, categorical)}
    codes = {}
    for name, known in fit_schema(cells, declared).codes.items():
        uses = Counter(cell.casefold() for cell in cells[name])
        codes[name] = {w: i for i, w in enumerate(w for w in known if uses[w] >= MIN_USES)}
    return Schema(tuple(cells), codes)


def _is_time(cell: str) -> bool:
    for order in ("dmy", "mdy"):
        with suppress(ValueError):
            return bool(parse_time(cell, time_zone("UTC"), order))
    return False
