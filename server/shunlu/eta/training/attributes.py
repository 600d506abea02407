"""Decides how the deliveries' attributes are encoded as the features order.<key>."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.eta.features import ATTRIBUTE_PREFIX
from shunlu.eta.replay import Delivery
from shunlu.features.attributes import MAX_ATTRIBUTES, checked_attributes, number_of
from shunlu.features.schema import Schema, Unusable, fit_schema
from shunlu.learning.dataset import Roles, id_warnings
from shunlu.limits import check_at_most
from shunlu.tables.columns import bare


class FittedAttributes(NamedTuple):
    schema: Schema
    deliveries: list[Delivery]
    """These have no text where the schema has a number."""
    notes: list[str]


def check_keys(features: Sequence[str], categorical: Sequence[str]) -> None:
    check_at_most(len(features), MAX_ATTRIBUTES, "names", "--features")
    checked_attributes(dict.fromkeys(features, ""), "--features")
    Roles(features=features, categorical=categorical).check()


def fit_attributes(
    deliveries: Sequence[Delivery], features: Sequence[str], categorical: Sequence[str]
) -> FittedAttributes:
    cells = {key: [each.order.attributes.get(key, "") for each in deliveries] for key in features}
    notes = [
        f"{key} is no attribute: it is blank, or one of the columns that are always read."
        for key in features
        if not any(cells[key])
    ]
    cells = {key: column for key, column in cells.items() if any(column)}
    declared = set(map(bare, categorical))
    schema = fit_schema(cells, {key for key in cells if bare(key) in declared})
    notes += id_warnings(schema, cells)
    cleaned = list(deliveries)
    for key in (key for key in cells if key not in schema.codes):
        rows = [row for row, cell in enumerate(cells[key]) if number_of(cell) is None]
        if rows:
            notes.append(Unusable(len(rows), "not numbers", cells[key][rows[0]][:40]).note(key))
        for row in rows:
            order = cleaned[row].order
            order = replace(order, attributes={**order.attributes, key: ""})
            cleaned[row] = replace(cleaned[row], order=order)
    if schema.names:
        kinds = (f"{key} ({'category' if key in schema.codes else 'number'})" for key in cells)
        notes.append(f"Attributes: {', '.join(kinds)}.")
    names = tuple(ATTRIBUTE_PREFIX + key for key in schema.names)
    codes = {ATTRIBUTE_PREFIX + key: words for key, words in schema.codes.items()}
    return FittedAttributes(Schema(names, codes), cleaned, notes)
