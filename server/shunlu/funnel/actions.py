"""Finds the rows that have an action, which is written as COLUMN or COLUMN=VALUE."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables import Table
from shunlu.tables.numbers import is_blank, parse_boolean, parse_number

VALUES_LISTED = 8


def column_and_value(action: str) -> tuple[str, str]:
    column, _, value = action.partition("=")
    return column.strip(), value.strip()


def rows_with(table: Table, action: str) -> NDArray[np.bool_]:
    """A bare column holds yes, no or a count, and a row with anything else is set aside."""
    column, value = column_and_value(action)
    codes, cells = table.coded(column)
    if value:
        found = np.array([_is_same(cell, value) for cell in cells])[codes]
    else:
        found = table.parse(column, _count) > 0
    if not found.any():
        held = ", ".join(repr(cell[:40]) for cell in sorted(cells)[:VALUES_LISTED])
        raise InvalidInput(
            "NO_EXAMPLES",
            f"No row of {table.path} has the action {action}. The column holds {held}. "
            f"To pick one value, write {column}=VALUE.",
        )
    return np.asarray(found)


def _is_same(cell: str, value: str) -> bool:
    """Compares by value where it can, so that 2 equals 2.0 and 1 equals TRUE."""
    with suppress(ValueError):
        if _count(cell) == _count(value) > 0:
            return True
    return cell.casefold() == value.casefold()


def _count(cell: str) -> float:
    """A blank is 0, as a join of impressions with actions leaves it."""
    if is_blank(cell):
        return 0
    with suppress(ValueError):
        return parse_boolean(cell)
    with suppress(ValueError):
        if (count := parse_number(cell, "," if "," in cell else ".")) >= 0:
            return count
    raise ValueError("is not yes, no or a count")
