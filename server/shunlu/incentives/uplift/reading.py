"""A user's table as a trial, and perhaps a later one to test on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.features.schema import Schema, fit_schema
from shunlu.incentives.uplift.cells import (
    read_arms,
    read_outcomes,
    read_redeemed,
)
from shunlu.incentives.uplift.trial import Floats, Rows, Trial
from shunlu.limits import check_at_most
from shunlu.tables import Column, DateOrder, Table, other_columns, read_table, summarise_problems
from shunlu.tables.columns import bare

MAX_FEATURES = 500
LATER_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the user says that the columns are."""

    treatment: str
    control: str
    outcome: str
    features: Sequence[str]
    categorical: Sequence[str] = ()
    redeemed: str | None = None
    time: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    date_order: DateOrder | None = None

    def columns(self) -> list[Column]:
        """Those that are not features."""
        # With --control "", a blank is an arm like any other.
        columns = [Column(self.treatment, "text", required=bool(self.control.strip()))]
        columns += [Column(self.outcome, "text")]
        columns += [Column(self.redeemed, "text", required=False)] if self.redeemed else []
        return columns + ([Column(self.time, "time")] if self.time else [])


class Data(NamedTuple):
    whole: Trial  # What the saved model learns from.
    earlier: Trial  # What the learners are compared on.
    later: Trial | None
    notes: list[str]


def read_data(path: Path, roles: Roles, later_file: Path | None = None) -> Data:
    if later_file and roles.time:
        raise InvalidInput("BAD_SETTING", "Give the later period by --time or --later, not both.")
    _check_roles(path, roles)
    whole, times, notes = read_trial(path, roles)
    words = [name for name in whole.schema.names if name in whole.schema.codes]
    notes += [
        f"Features: {', '.join(whole.schema.names)}.",
        *[f"Read as categories: {', '.join(words)}."] * bool(words),
        f"{roles.outcome} is {'an amount' if whole.is_money else 'a yes or no'}.",
    ]
    if later_file:
        later, _, more = read_trial(later_file, replace(roles, redeemed=None), like=whole)
        notes += [*more, f"The later period is {later_file.name}: {len(later):,} rows."]
        return Data(whole, whole, later, notes)
    if not roles.time:
        return Data(whole, whole, None, notes)
    # Rows of the same time stay together, and there is a later period whenever times differ.
    last = np.quantile(times, 1 - LATER_SHARE, method="lower")
    is_later = times >= last if last == times.max() else times > last
    earlier, later = whole.take(~is_later), whole.take(is_later)
    earlier.require_enough(f"{path}, in the earlier period by {roles.time},")
    later.require_enough(f"{path}, in the later period by {roles.time},")
    notes.append(f"The later period is the last {len(later):,} rows by {roles.time}.")
    return Data(whole, earlier, later, notes)


def read_trial(
    path: Path, roles: Roles, like: Trial | None = None
) -> tuple[Trial, Floats, list[str]]:
    """Also the rows' times, and lines for the user. `like` lends its schema and its arms."""
    table = _read_table(path, roles)
    known = like.arm_names if like else None
    names, arms = read_arms(table, roles.treatment, roles.control, known)
    outcomes = read_outcomes(table, roles.outcome)
    redeemed = read_redeemed(table, roles.redeemed, arms) if roles.redeemed else None
    rows = np.setdiff1d(np.arange(len(table)), list(table.problems))
    notes = summarise_problems(path, table.row_numbers, table.problems)
    if not len(rows):
        raise InvalidInput("NO_EXAMPLES", "\n".join([f"{path} has no usable rows.", *notes]))

    cells = {name: _cells(table, name, rows) for name in roles.features}
    schema = like.schema if like else _fit_schema(cells, roles)
    features = schema.encode(cells)
    trial = Trial(
        schema,
        names,
        roles.outcome,
        like.is_money if like else not np.isin(outcomes[rows], (0, 1)).all(),
        features.values,
        arms[rows],
        outcomes[rows],
        None if redeemed is None else redeemed[rows],
    )
    trial.require_enough(str(path), notes)
    is_blank = np.isnan(features.values).all(axis=0)
    notes += [
        f"{schema.names[at]} has no values in {path.name}." for at in np.flatnonzero(is_blank)
    ]
    return trial, table.numbers(roles.time or "")[rows], notes + features.notes


def _check_roles(path: Path, roles: Roles) -> None:
    if not roles.features:
        others = ", ".join(other_columns(path, roles.columns(), roles.renames))[:1000]
        message = (
            "Name the columns that were known before the treatment. They are never guessed, since "
            f"one that came after it would spoil the model. {path.name} also has: {others}."
        )
        raise InvalidInput("NO_FEATURES", message, "--features")
    check_at_most(len(roles.features), MAX_FEATURES, "columns", "--features")
    # Redeeming may well be the very order that is counted, so those two can be one column.
    named = [roles.treatment, *dict.fromkeys([roles.outcome, roles.redeemed]), roles.time]
    theirs = [roles.renames.get(name, name) for name in [*named, *roles.features] if name]
    counts = Counter(map(bare, theirs))
    if twice := [name for name in theirs if counts[bare(name)] > 1]:
        message = f"{twice[0]} is named twice. A column is one feature, or has one other role."
        raise InvalidInput("DUPLICATE_COLUMN", message)
    if strays := [n for n in roles.categorical if bare(n) not in map(bare, roles.features)]:
        raise InvalidInput("BAD_SETTING", f"{strays[0]} is not among --features.", "--categorical")


def _read_table(path: Path, roles: Roles) -> Table:
    columns = [*roles.columns(), *(Column(name, "text", required=False) for name in roles.features)]
    table = read_table(
        path, columns, renames=roles.renames, timezone=roles.timezone, date_order=roles.date_order
    )
    if absent := [column.name for column in columns if not table.has(column.name)]:
        others = ", ".join(other_columns(path, columns, roles.renames))[:1000] or "none"
        message = f"{path} has no column {', '.join(absent)}. Its other columns are: {others}."
        raise InvalidInput("MISSING_COLUMN", message)
    return table


def _cells(table: Table, name: str, rows: Rows) -> list[str]:
    cells = table.texts(name)
    return cells if len(rows) == len(cells) else [cells[row] for row in rows.tolist()]


def _fit_schema(cells: Mapping[str, list[str]], roles: Roles) -> Schema:
    declared = set(map(bare, roles.categorical))
    schema = fit_schema(cells, {name for name in cells if bare(name) in declared})
    for name, codes in schema.codes.items():
        if len(codes) > max(100, len(cells[name]) / 2):
            message = (
                f"{name} has {len(codes):,} different words in {len(cells[name]):,} rows, such as "
                f"{next(iter(codes))[:40]!r}. Leave out ids, and write dates or prices as numbers."
            )
            raise InvalidInput("BAD_FEATURE", message, "--features")
    return schema
