"""Parsing of the treatment, outcome and redemption columns. A bad cell sets its row aside."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.trial import MIN_ROWS_IN_ARM, Floats
from shunlu.tables import Table
from shunlu.tables.numbers import decimal_mark, is_blank, parse_boolean, parse_number

MAX_TREATMENTS = 20
MAX_AMOUNT = 1e15


def read_arms(
    table: Table, column: str, control: str, known: tuple[str, ...] | None
) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """Returns the arms' names, control first, and each row's arm. Letter case is ignored."""
    cells = table.texts(column)
    names = known or _arm_names(table, column, control, cells)
    places = {arm_key(name): place for place, name in enumerate(names)}
    fault = "is not an arm of the first file" if known else "has too few rows to be an arm"

    def place_of(cell: str) -> float:
        if arm_key(cell) not in places:
            raise ValueError(fault)
        return places[arm_key(cell)]

    return names, np.nan_to_num(table.parse(column, place_of)).astype(np.int64)


def read_outcomes(table: Table, column: str) -> Floats:
    cells = table.texts(column)
    mark = decimal_mark([cells])

    def amount(cell: str) -> float:
        with suppress(ValueError):
            return parse_boolean(cell)
        if abs(value := parse_number(cell, mark)) > MAX_AMOUNT:
            raise ValueError(f"is beyond {MAX_AMOUNT:g}")
        return value

    outcomes = table.parse(column, amount)
    # Setting those rows aside would leave only the users who responded.
    blanks = sum(is_blank(cell) for cell in cells)
    if blanks > 0.1 * len(cells) and not (outcomes == 0).any():
        message = (
            f"{table.path} has {blanks:,} blanks in {column}, and no 0. "
            "If a blank means that nothing happened, write 0. If not, remove those rows."
        )
        raise InvalidInput("MISSING_VALUE", message)
    return outcomes


def read_redeemed(table: Table, column: str, arms: NDArray[np.int64]) -> Floats:
    """A blank means not redeemed. Control had no coupon, so its cells are not read."""
    parsed = table.parse(column, lambda cell: not is_blank(cell) and parse_boolean(cell), arms > 0)
    redeemed = np.where(arms > 0, parsed, 0.0)
    # Only treated rows would be set aside, and many of them would bias every uplift.
    if len(bad := np.flatnonzero(np.isnan(redeemed))) > 0.01 * (arms > 0).sum():
        message = (
            f"{table.path}, row {table.row_numbers[bad[0]]}: {column} must be a yes or no, "
            f"not {table.texts(column)[bad[0]][:40]!r}. {len(bad):,} rows are like it."
        )
        raise InvalidInput("BAD_VALUE", message)
    if not (redeemed == 1).any():
        raise InvalidInput("NO_OUTCOME", f"{table.path} has no treated row with a yes in {column}.")
    return redeemed


def _arm_names(table: Table, column: str, control: str, cells: Sequence[str]) -> tuple[str, ...]:
    spellings, sizes = dict[str, str](), Counter[str]()
    for cell, count in Counter(cells).most_common():
        if cell or not control.strip():
            sizes[spellings.setdefault(arm_key(cell), cell)] += count
    listing = ", ".join(f"{name[:40]!r} ({n:,})" for name, n in sizes.most_common(MAX_TREATMENTS))
    found = f"{column} holds {listing or 'nothing'}."

    ours = spellings.get(arm_key(control))
    if ours is None:  # A file may have 0.0 or false for 0.
        ours = next((name for name in sizes if _number(name) == _number(control)), None)
    if ours is None:
        message = f"{table.path} has no control rows: none has {control!r}. {found}"
        raise InvalidInput("NO_CONTROL", message)
    others = [name for name in sizes if name != ours]
    treatments = [name for name in others if sizes[name] >= MIN_ROWS_IN_ARM]
    if len(treatments) > MAX_TREATMENTS:
        message = f"{table.path} has {len(treatments):,} treatments; the limit is {MAX_TREATMENTS}."
        raise InvalidInput("TOO_LARGE", f"{message} {found}")
    if not treatments:
        fault = f"no treatment with {MIN_ROWS_IN_ARM} rows" if others else "only one arm"
        message = f"{table.path} has {fault}, so there is nothing to compare with control. {found}"
        raise InvalidInput("ONE_ARM", message)
    return ours, *sorted(treatments, key=lambda name: (np.nan_to_num(_number(name)), name))


def arm_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _number(cell: str) -> float:
    for parse in (parse_boolean, float):
        with suppress(ValueError):
            return float(parse(cell))
    return math.nan
