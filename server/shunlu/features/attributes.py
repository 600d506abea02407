"""Attributes are a user's own values on an order, a trip, a request or a delivery.

They are text, by key. A model reads each as a number or as a category, and a key matches a
feature as a header matches a column: whatever its case, spaces and underscores.
"""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.limits import MAX_ID_BYTES, check_at_most
from shunlu.tables import Table
from shunlu.tables.columns import bare
from shunlu.tables.numbers import decimal_mark, is_blank, parse_boolean, parse_number

MAX_ATTRIBUTES = 200
MAX_ATTRIBUTE_BYTES = MAX_ID_BYTES

Attributes = Mapping[str, str]
NO_ATTRIBUTES: Attributes = MappingProxyType({})

_LARGEST = float(np.finfo(np.float32).max)

bare_key = lru_cache(4096)(bare)


def checked_attributes(given: Attributes, field: str) -> dict[str, str]:
    """Returns them sorted by key, so that equal attributes are stored as equal bytes."""
    if not given:
        return {}
    check_at_most(len(given), MAX_ATTRIBUTES, "entries", field)
    attributes = {key: given[key] for key in sorted(given)}
    first_keys: dict[str, str] = {}
    for key, value in attributes.items():
        # No character takes over four bytes, so most texts need no encoding.
        if 4 * (len(key) + len(value)) > MAX_ATTRIBUTE_BYTES:
            check_at_most(len(key.encode()), MAX_ATTRIBUTE_BYTES, "bytes in one key", field)
            check_at_most(len(value.encode()), MAX_ATTRIBUTE_BYTES, "bytes", f"{field}[{key}]")
        if not (name := bare_key(key)):
            raise InvalidInput("BAD_VALUE", f"the key {key!r} has no letter or digit.", field)
        if (first := first_keys.setdefault(name, key)) != key:
            raise InvalidInput("BAD_VALUE", f"{first!r} and {key!r} are the same key.", field)
    return attributes


@lru_cache(4096)
def number_of(value: str) -> float | None:
    """Returns NaN for a blank, 1 or 0 for true or false, and None for any other text."""
    value = value.strip()
    if is_blank(value):
        return math.nan
    try:
        return max(-_LARGEST, min(parse_number(value, "."), _LARGEST))
    except ValueError:
        return float(parse_boolean(value)) if value.lower() in ("true", "false") else None


def not_a_number(value: str, field: str) -> InvalidInput:
    message = f"{reprlib.repr(value)} is not a number, and the model learnt a number."
    return InvalidInput("BAD_VALUE", message, field)


class AttributeReader:
    """Encodes attributes as those features of a schema whose names start with `prefix`."""

    def __init__(self, schema: Schema, prefix: str = "") -> None:
        self.names = tuple(name for name in schema.names if name.startswith(prefix))
        self._schema = schema
        self._positions = {bare(n.removeprefix(prefix)): at for at, n in enumerate(self.names)}

    def feature_of(self, key: str) -> str | None:
        at = self._positions.get(bare_key(key))
        return None if at is None else self.names[at]

    def value(self, name: str, text: str) -> float | None:
        """Returns None for text where the model learnt a number. A new category is NaN."""
        return self._schema.code(name, text) if name in self._schema.codes else number_of(text)

    def values(self, attributes: Attributes, field: str) -> list[float]:
        """Returns a value for each of `names`. One that is not given is NaN."""
        values = [math.nan] * len(self.names)
        for key, text in attributes.items():
            if (at := self._positions.get(bare_key(key))) is not None:
                if (value := self.value(self.names[at], text)) is None:
                    raise not_a_number(text, f"{field}[{key}]")
                values[at] = value
        return values

    def usable_values(self, attributes: Attributes) -> list[float]:
        """Returns the same for stored attributes, in which text for a number counts as missing."""
        values = [math.nan] * len(self.names)
        for key, text in attributes.items():
            at = self._positions.get(bare_key(key))
            if at is not None and (value := self.value(self.names[at], text)) is not None:
                values[at] = value
        return values


def read_attributes(table: Table, keys: Mapping[str, str]) -> Callable[[int], dict[str, str]]:
    """Returns the function that gives a row's attributes. `keys` has a key for each text column.

    Decimal commas become points, since a lone value cannot tell what its comma means.
    """
    columns: dict[str, Sequence[str]] = {key: table.texts(name) for name, key in keys.items()}
    if decimal_mark(list(columns.values())) == ",":
        columns = {key: list(map(_with_point, cells)) for key, cells in columns.items()}

    def of_row(row: int) -> dict[str, str]:
        filled = {key: cells[row] for key, cells in columns.items() if cells[row]}
        return checked_attributes(filled, "attributes")

    return of_row


def _with_point(cell: str) -> str:
    try:
        return repr(parse_number(cell, ",")) if "," in cell else cell
    except ValueError:
        return cell
