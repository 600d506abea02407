"""From a table of impressions to examples, by which columns belong to which step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema, fit_schema
from shunlu.funnel.actions import column_and_value, rows_with
from shunlu.learning.examples import Examples, Split
from shunlu.learning.funnel.steps import SHOPPING, Funnel
from shunlu.tables import Column, DateOrder, Table, other_columns, read_table
from shunlu.tables.columns import bare

FITTING_SHARE, TUNING_SHARE = 0.6, 0.2
MIN_PURCHASES = 2  # In each part.


@dataclass(frozen=True, kw_only=True)
class Roles:
    actions: Mapping[str, Sequence[str]]
    """For each step of SHOPPING that the table has, its actions as COLUMN or COLUMN=VALUE."""
    features: Sequence[str]
    categorical: Sequence[str] = ()
    group: str | None = None
    item: str | None = None
    time: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    date_order: DateOrder | None = None

    @property
    def outcomes(self) -> list[str]:
        return [column_and_value(each)[0] for step in self.actions.values() for each in step]


class Impressions(NamedTuple):
    funnel: Funnel
    split: Split  # Its labels are purchases, and its steps are the funnel's.
    schema: Schema
    notes: list[str]


def read_impressions(path: Path, roles: Roles) -> Impressions:
    table = _read(path, roles)
    table.require_some()
    happened = {
        step: np.any([rows_with(table, action) for action in actions], axis=0)
        for step, actions in roles.actions.items()
    }
    table.require_some()
    rows, groups, impression_of, notes = _arrange(table, roles)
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

    cells = {name: np.array(table.texts(name), object)[rows].tolist() for name in roles.features}
    declared = {bare(name) for name in roles.categorical}
    schema = fit_schema(cells, {name for name in cells if bare(name) in declared})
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
    if schema.codes:
        notes.append(f"Categorical: {', '.join(schema.codes)}.")
    if lacking := [step for step in SHOPPING.steps if step not in funnel.steps]:
        notes.append(f"With no {' or '.join(lacking)} actions, it goes as far as {funnel.name}.")
    notes.append(f"Split by {roles.time or 'the order of the rows'}.")
    return Impressions(funnel, _split(path, whole), schema, notes)


def _read(path: Path, roles: Roles) -> Table:
    if not (roles.actions.get("click") and roles.actions.get("buy")):
        raise InvalidInput("BAD_SETTING", "--click and --buy must each name a column.")
    if roles.item and not roles.group:
        raise InvalidInput("BAD_SETTING", "It needs --group as well.", "--item")
    features = {bare(name) for name in roles.features}
    if leaked := [name for name in roles.outcomes if bare(name) in features]:
        raise InvalidInput("BAD_SETTING", f"{leaked[0]} is an outcome.", "--features")
    if stray := [name for name in roles.categorical if bare(name) not in features]:
        raise InvalidInput("BAD_SETTING", f"{stray[0]} is not among --features.", "--categorical")

    columns = {name: Column(name, "text", required=False) for name in roles.outcomes}
    columns |= {name: Column(name, "text", required=False) for name in roles.features}
    columns |= {name: Column(name, "text") for name in (roles.group, roles.item) if name}
    columns |= {roles.time: Column(roles.time, "time")} if roles.time else {}
    wanted = list(columns.values())
    table = read_table(
        path, wanted, renames=roles.renames, timezone=roles.timezone, date_order=roles.date_order
    )
    absent = [name for name in columns if not table.has(name)]
    if absent or not features:
        fault = (
            f"{path} has no column {', '.join(absent)}."
            if absent
            else "Name with --features the columns that were known before the impression."
        )
        others = ",".join(other_columns(path, wanted, roles.renames)) or "none"
        raise InvalidInput("MISSING_COLUMN", f"{fault} Its other columns: {others}.")
    return table


def _arrange(
    table: Table, roles: Roles
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], list[str]]:
    """Each impression's first row and its group, in order, and each row's impression."""
    usable, notes = np.flatnonzero(table.usable()), []
    if roles.time:
        times_s = table.numbers(roles.time)[usable]
        usable = usable[np.argsort(times_s, kind="stable")]
        if unsorted := (np.diff(times_s) < 0).sum():
            notes.append(f"Rows earlier than the one above: {unsorted:,}. They were sorted.")
    groups = (
        _numbered(table.coded(roles.group)[0][usable]) if roles.group else np.arange(len(usable))
    )
    order = np.argsort(groups, kind="stable")
    usable, groups = usable[order], groups[order]
    impressions = np.arange(len(usable))
    if roles.item:
        impressions = _numbered(groups * len(table) + table.coded(roles.item)[0][usable])
    _, firsts = np.unique(impressions, return_index=True)
    if repeats := len(usable) - len(firsts):
        notes.append(
            f"Rows that repeat an item in a group: {repeats:,}. Their actions were merged."
        )
    impression_of = np.zeros(len(table), np.int64)
    impression_of[usable] = impressions
    return usable[firsts], groups[firsts], impression_of, notes


def _numbered(keys: NDArray[np.integer]) -> NDArray[np.int64]:
    """From 0, in order of first appearance."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def _split(path: Path, whole: Examples) -> Split:
    parts = whole.cut(FITTING_SHARE, TUNING_SHARE)
    bought = [int(part.labels.sum()) for part in parts]
    if min(bought) < MIN_PURCHASES:
        raise InvalidInput(
            "NO_EXAMPLES",
            "The fitting, tuning and testing parts of {} have {:,}, {:,} and {:,} purchases. "
            "Each needs {}.".format(path, *bought, MIN_PURCHASES),
        )
    return Split(*parts)
