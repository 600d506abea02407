"""Takes the further columns of a table of impressions as attributes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.attributes import MAX_ATTRIBUTE_BYTES, MAX_ATTRIBUTES, read_attributes
from shunlu.matching.items import Order, Scene
from shunlu.matching.ranking.features import PARTIES, REQUEST, is_attribute
from shunlu.matching.training.importing import place_columns_of
from shunlu.tables import Column, ReadOptions, Source, Table
from shunlu.tables.columns import bare


def renamed_columns(reading: ReadOptions) -> list[Column]:
    """Returns the attributes that `--column` names, as in `trip.rating=driver_stars`."""
    return [
        Column(name, "text", False) for name in reading.renames_in("logs") if is_attribute(name)
    ]


def further_columns(
    source: Source, ours: Sequence[Column], asked: Sequence[str] | None
) -> list[Column]:
    """Returns those that were asked for, or else all that could be attributes."""
    renamed = renamed_columns(source.options)
    # Without roads the places are not read, and the logs hold no coordinates.
    places = (replace(column, required=False) for column in place_columns_of(Scene.ONE_OFF))
    taken = {column.name: column for column in (*places, *ours, *renamed)}
    if asked is None:
        names = source.other_columns(list(taken.values()))[:MAX_ATTRIBUTES]
    else:
        ours_in_table = {*map(bare, source.header)} - {*map(bare, source.other_columns(ours))}
        if clash := [name for name in asked if bare(name) in ours_in_table]:
            message = f"{clash[0]} is one of our own columns."
            raise InvalidInput("BAD_SETTING", message, "--features")
        renames = source.options.renames_in("logs")
        kept = {bare(name) for each in renamed for name in (each.name, renames[each.name])}
        names = [name for name in asked if bare(name) not in kept]
    columns = list(dict.fromkeys([*renamed, *(Column(name, "text", False) for name in names)]))
    table = source.read(columns)
    if absent := [column.name for column in columns if not table.has(column.name)]:
        raise InvalidInput(
            "MISSING_COLUMN", f"{source.path} has no column {absent[0]}.", "--features"
        )
    if asked is not None:
        return columns
    # A column of comments or of routes must not cost its rows.
    return [column for column in columns if column in renamed or _fits(table, column.name)]


def feature_names_of(table: Table, columns: Sequence[Column]) -> dict[str, str]:
    """Names each column's feature. One that names no party is the request's if it is the same in
    all the rows of each request, and else the order's.
    """
    # A row that is set aside, such as one with no request id, must not change a column's party.
    usable = table.usable()
    ids, requests = np.unique(table.codes("request_id")[usable], return_inverse=True)
    count, names, firsts = len(ids), {}, dict[str, str]()
    for name in (column.name for column in columns):
        party, _, key = name.partition(".")
        if not is_attribute(f"{party.casefold()}.{key}"):
            values = table.codes(name)[usable].astype(np.int64)
            pair_count = len(np.unique(requests + count * values))
            party, key = REQUEST if pair_count == count < len(requests) else Order.KIND, name
        names[name] = feature = f"{party.casefold()}.{key}"
        if (first := firsts.setdefault(bare(feature), name)) != name:
            message = f"The columns {first} and {name} would both be {feature}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)
    return names


def attributes_by_party(
    table: Table, features: dict[str, str]
) -> dict[str, Callable[[int], dict[str, str]]]:
    parts = {column: name.partition(".") for column, name in features.items()}
    keys = {p: {c: key for c, (party, _, key) in parts.items() if party == p} for p in PARTIES}
    return {party: read_attributes(table, own) for party, own in keys.items() if own}


def _fits(table: Table, name: str) -> bool:
    texts = [name, *table.coded(name)[1]]
    return bool(bare(name)) and all(len(text.encode()) <= MAX_ATTRIBUTE_BYTES for text in texts)
