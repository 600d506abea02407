"""Puts what the user's training table tells in place of the estimates from a model's file."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Cells, Schema
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.sampling import LEVELS, sample_rows
from shunlu.learning.importing.source import ModelSource
from shunlu.models.distribution import distributions_of
from shunlu.tables import Column, ReadOptions, Table, TableSource, read_file
from shunlu.tables.columns import bare, listed
from shunlu.tables.numbers import is_blank

_MAX_ROWS = 100_000


def read_cells(
    table: TableSource,
    reading: ReadOptions,
    say: Callable[[str], None],
    aliases: Mapping[str, Sequence[str]],
) -> Cells:
    found = _table_of(table, reading, aliases)
    if len(absent := [name for name in aliases if not found.has(name)]) == len(aliases):
        message = (
            f"{table} has none of the model's features: {listed(absent)}. "
            f"Its columns are {listed(found.unread_columns())}."
        )
        raise InvalidInput("MISSING_COLUMN", message, "--data")
    if absent:
        say(f"{table} has no column {listed(absent)}, so those rest on the model's file.")
    return _sampled(found, aliases)


def read_some_cells(
    table: TableSource,
    reading: ReadOptions,
    is_wanted: Callable[[str], bool],
    aliases: Mapping[str, Sequence[str]],
) -> Cells:
    """Reads those of the wanted features that the table has, which may be none."""
    wanted = {name: others for name, others in aliases.items() if is_wanted(name)}
    return _sampled(_table_of(table, reading, wanted), wanted) if wanted else {}


def _table_of(
    table: TableSource, reading: ReadOptions, aliases: Mapping[str, Sequence[str]]
) -> Table:
    """Finds each feature under its name, under an alias, or without a prefix such as `order.`."""
    keys = Counter(bare(name.rpartition(".")[2]) for name in aliases)
    columns = []
    for name, others in aliases.items():
        key = name.rpartition(".")[2]
        synonyms = (*others, key) if keys[bare(key)] == 1 else tuple(others)
        columns.append(Column(name, "text", required=False, synonyms=tuple(filter(None, synonyms))))
    # A renamed feature's column may be called by either name, so it is found as an alias.
    return read_file(table, "data", columns, replace(reading, renames={}))


def _sampled(found: Table, names: Iterable[str]) -> Cells:
    found.require_some()
    usable = np.flatnonzero(found.usable())
    rows = np.sort(np.random.default_rng(0).permutation(usable)[:_MAX_ROWS]).tolist()
    texts = {name: found.texts(name) for name in names if found.has(name)}
    return {name: [cells[row] for row in rows] for name, cells in texts.items()}


def with_training_table(model: ImportedModel, source: ModelSource) -> ImportedModel:
    """A feature that the table lacks keeps its estimate, and is drawn from that."""
    if not (cells := source.cells) or model.training_rows is not None:
        return model
    codes = model.schema.codes
    schema = Schema(tuple(cells), {name: codes[name] for name in cells if name in codes})
    values, notes = schema.encode(cells)
    for name, column in zip(schema.names, values.T, strict=True):
        filled = [cell for cell in cells[name] if not is_blank(cell)]
        if filled and np.isnan(column).all():
            wanted = f"one of {', '.join(list(codes[name])[:5])}" if name in codes else "a number"
            message = f"has {name} such as {filled[0][:40]!r}, and the model takes {wanted}."
            raise InvalidInput("BAD_VALUE", message, "--data")
    rows = sample_rows(model, len(values))
    rows[:, [model.schema.names.index(name) for name in schema.names]] = values
    categorical = {*codes, *(name for name, each in model.inputs.items() if each.is_categorical)}
    quantiles = np.sort(values, axis=0)[(LEVELS * len(values)).astype(int)].astype(np.float64)
    seen = {} if source.has_later_rows else distributions_of(schema.names, values, categorical)
    return replace(
        model,
        inputs=model.inputs | seen,
        typical_values=model.typical_values | dict(zip(schema.names, quantiles.T, strict=True)),
        training_rows=rows,
        notes=[*model.notes, *notes],
    )


def unrounded_rows(model: ImportedModel, source: ModelSource) -> NDArray[np.float64]:
    """Returns the training rows with every digit that the table has, as the library saw them."""
    assert model.training_rows is not None
    rows = model.training_rows.astype(np.float64)
    for at, name in enumerate(model.schema.names):
        if name in source.cells and name not in model.schema.codes:
            exact = pd.to_numeric(pd.Series(source.cells[name]), errors="coerce").to_numpy(float)
            with np.errstate(over="ignore"):
                is_same = exact.astype(np.float32) == rows[:, at]
            rows[is_same, at] = exact[is_same]
    return rows
