"""Reads the attributes that a ranker needs from further columns of the orders and the trips."""

from collections.abc import Callable

import numpy as np

from shunlu.features.attributes import AttributeReader, read_attributes
from shunlu.matching.ranking.features import is_attribute
from shunlu.matching.ranking.learned import LearnedRanker
from shunlu.models.input_checks import check_inputs, differences
from shunlu.tables import Column, Rows

AttributesOfRow = Callable[[int], dict[str, str]]


def attribute_columns(ranker: LearnedRanker | None, *parties: str) -> list[Column]:
    """Returns a column for each of their attributes, which may be named by its key alone."""
    return [
        Column(name, "text", required=False, synonyms=(key,))
        for name in (filter(is_attribute, ranker.model.features) if ranker else ())
        for party, _, key in [name.partition(".")]
        if party in parties
    ]


def checked_attribute_columns(
    ranker: LearnedRanker | None, rows: Rows, party: str, *, skip_checks: bool
) -> AttributesOfRow:
    """Stops if the columns differ from the ranker's training data.

    The function that it returns refuses a row with text where the ranker learnt a number.
    """
    if not ranker or not (columns := attribute_columns(ranker, party)):
        return lambda row: {}
    table, reader = rows.source.read(columns), AttributeReader(ranker.schema, f"{party}.")
    of_row = read_attributes(table, {c.name: c.synonyms[0] for c in columns})
    given = rows.each(of_row)
    values = np.array(list(map(reader.usable_values, given.values())), np.float32)
    values = values.reshape(len(given), len(reader.names))
    present = {
        name: each for name, each in zip(reader.names, values.T, strict=True) if table.has(name)
    }
    found = {
        column.name: f"{column.name} is absent. Its column is {column.synonyms[0]}."
        for column in columns
        if column.name not in present
    } | differences(ranker.manifest.inputs, present)
    for note in check_inputs(found, table.path, skip_checks=skip_checks):
        rows.source.options.notify(note)

    def checked(row: int) -> dict[str, str]:
        reader.values(given[row], "attributes")
        return given[row]

    return checked
