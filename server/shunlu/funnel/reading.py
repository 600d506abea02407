"""Reads a table of impressions into training, validation and test sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema
from shunlu.funnel.actions import column_and_value, rows_with
from shunlu.learning.dataset import Dataset, Roles, id_warnings, read_dataset
from shunlu.learning.examples import Examples, Split
from shunlu.learning.funnel.steps import SHOPPING, Funnel
from shunlu.learning.split import TRAIN_SHARE, VALIDATION_SHARE, numbered, order_by_time
from shunlu.tables import Column, Source, Table, TableSource
from shunlu.tables.columns import bare

MIN_PURCHASES_PER_SET = 2


@dataclass(frozen=True, kw_only=True)
class FunnelColumns(Roles):
    actions: Mapping[str, Sequence[str]]
    """Each step of SHOPPING that the table has lists its actions, as COLUMN or COLUMN=VALUE."""
    group: str | None = None
    item: str | None = None

    @property
    def outcomes(self) -> list[str]:
        return [column_and_value(each)[0] for step in self.actions.values() for each in step]

    def columns(self) -> list[Column]:
        columns = [Column(name, "text", required=False) for name in dict.fromkeys(self.outcomes)]
        columns += [Column(name, "text") for name in (self.group, self.item) if name]
        return columns + super().columns()


class FunnelData(NamedTuple):
    funnel: Funnel
    split: Split  # Its labels are purchases, and its steps are the funnel's.
    schema: Schema
    notes: list[str]
    renames: Mapping[str, str] = {}


def read_impressions(path: TableSource, roles: FunnelColumns) -> FunnelData:
    dataset = _read(path, roles)
    table = dataset.table
    table.require_some()
    happened = {
        step: np.any([rows_with(table, action) for action in actions], axis=0)
        for step, actions in roles.actions.items()
    }
    table.require_some()
    rows, groups, impression_of, notes = _impressions(table, roles)
    is_usable = table.usable()
    funnel = SHOPPING.keeping(happened)
    labels = funnel.label(
        {
            step: np.bincount(impression_of[is_usable], flags[is_usable]) > 0
            for step, flags in happened.items()
        }
    )
    if labels.values[:, 0].all():
        message = f"Every row of {path} was clicked. Add the impressions that were not."
        raise InvalidInput("NO_IMPRESSIONS", message)

    cells = dataset.cells(rows)
    schema = dataset.fit_schema(cells)
    features, bought = schema.encode(cells), labels.values[:, -1]
    whole = Examples(
        features.values,
        schema.names,
        frozenset(schema.codes),
        groups,
        bought.astype(np.int64),
        bought,
        steps=labels.values,
    )
    notes = [*table.summary(), *notes, *labels.notes, *features.notes]
    notes += [*dataset.notes, *id_warnings(schema, cells)]
    if schema.codes:
        notes.append(f"Categorical features: {', '.join(schema.codes)}.")
    if lacking := [step for step in SHOPPING.steps if step not in funnel.steps]:
        notes.append(f"With no {' or '.join(lacking)} actions, the deepest model is {funnel.name}.")
    notes.append(f"Split by {roles.time or 'the order of the rows'}.")
    return FunnelData(funnel, _split(path, whole), schema, notes, roles.reading.renames)


def _read(path: TableSource, roles: FunnelColumns) -> Dataset:
    if not (roles.actions.get("click") and roles.actions.get("buy")):
        raise InvalidInput("BAD_SETTING", "--click and --buy must each name a column.")
    if roles.item and not roles.group:
        raise InvalidInput("BAD_SETTING", "It needs --group as well.", "--item")
    features = {bare(name) for name in roles.features}
    if leaked := [name for name in roles.outcomes if bare(name) in features]:
        raise InvalidInput(
            "BAD_SETTING", f"{leaked[0]} is an outcome, so it would leak the label.", "--features"
        )
    roles.check()
    dataset = read_dataset(Source(path, "data", roles.all_columns(), roles.reading), roles)
    if not features:
        message = "Name with --features the columns that were known before the impression."
        others = ",".join(dataset.table.unread_columns()) or "none"
        raise InvalidInput("MISSING_COLUMN", f"{message} Its other columns: {others}.")
    return dataset


def _impressions(
    table: Table, roles: FunnelColumns
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], list[str]]:
    """Returns each impression's first row and group by time, each row's impression, and notes."""
    usable, notes = np.flatnonzero(table.usable()), []
    times_s = table.numbers(roles.time or "")
    if unsorted := (np.diff(times_s[usable]) < 0).sum():
        notes.append(f"Rows earlier than the one above: {unsorted:,}. They were sorted.")
    ids = table.codes(roles.group) if roles.group else np.arange(len(table))
    usable, groups = order_by_time(usable, times_s, ids)
    impressions = np.arange(len(usable))
    if roles.item:
        impressions = numbered(groups * len(table) + table.codes(roles.item)[usable])
    _, firsts = np.unique(impressions, return_index=True)
    if repeats := len(usable) - len(firsts):
        notes.append(f"Rows that repeat an item in a group: {repeats:,}. They were merged.")
    impression_of = np.zeros(len(table), np.int64)
    impression_of[usable] = impressions
    return usable[firsts], groups[firsts], impression_of, notes


def _split(path: TableSource, whole: Examples) -> Split:
    train, validation, test = sets = whole.cut(TRAIN_SHARE, VALIDATION_SHARE)
    if min(bought := [int(each.labels.sum()) for each in sets]) < MIN_PURCHASES_PER_SET:
        raise InvalidInput(
            "NO_EXAMPLES",
            f"The training, validation and test sets of {path} have {bought[0]:,}, {bought[1]:,} "
            f"and {bought[2]:,} purchases. Each needs {MIN_PURCHASES_PER_SET}.",
        )
    return Split(train, validation, test)
