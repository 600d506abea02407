"""Which of a user's own columns become features."""

from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress

import msgspec

from shunlu.features.schema import Cells, Schema, fit_schema
from shunlu.learning.dataset import looks_like_ids
from shunlu.tables.times import parse_time
from shunlu.zones import time_zone

# A rarer word teaches nothing, and might be someone's name or message.
MIN_USES = 5
_SAMPLE = 200


def why_unfit(cells: Sequence[str], *, is_numeric: bool) -> str:
    """Why a column is no feature unless it is asked for, or nothing."""
    filled = [cell for cell in cells if cell]
    if len(set(cells)) == 1:
        return "one value throughout"
    if is_numeric:
        return "ids or row numbers" if looks_like_ids(cells, is_numeric=True) else ""
    if 2 * sum(map(_is_time, filled[:_SAMPLE])) > len(filled[:_SAMPLE]):
        return "times, which may be written after the outcome"
    return "ids or free text" if looks_like_ids(cells) else ""


def schema_of(cells: Cells, categorical: Set[str]) -> Schema:
    schema, codes = fit_schema(cells, categorical), {}
    for name, known in schema.codes.items():
        uses = Counter(cell.casefold() for cell in cells[name])
        codes[name] = {w: i for i, w in enumerate(w for w in known if uses[w] >= MIN_USES)}
    return msgspec.structs.replace(schema, codes=codes)


def _is_time(cell: str) -> bool:
    for order in ("dmy", "mdy"):
        with suppress(ValueError):
            return bool(parse_time(cell, time_zone("UTC"), order))
    return False
