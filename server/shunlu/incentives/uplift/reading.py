"""Reading of a user's table as a trial, with an optional later period to test on."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.columns import (
    read_arms,
    read_outcomes,
    read_redeemed,
)
from shunlu.incentives.uplift.trial import Floats, Trial
from shunlu.learning.dataset import Roles, id_warnings, read_dataset
from shunlu.learning.split import split_by_time
from shunlu.limits import check_at_most
from shunlu.tables import Column, Source, read_file
from shunlu.tables.columns import bare, listed

MAX_FEATURES = 500
LATER_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class TrialColumns(Roles):
    treatment: str
    control: str
    outcome: str
    redeemed: str | None = None

    def open(self, path: Path) -> Source:
        return Source(path, "data", self.all_columns(), self.reading)

    def columns(self) -> list[Column]:
        # With --control "", a blank is an arm like any other.
        columns = [Column(self.treatment, "text", required=bool(self.control.strip()))]
        columns += [Column(self.outcome, "text")]
        columns += [Column(self.redeemed, "text", required=False)] if self.redeemed else []
        return columns + super().columns()


class TrialData(NamedTuple):
    whole: Trial  # What the saved model learns from.
    earlier: Trial  # What the learners are compared on.
    later: Trial | None
    notes: list[str]
    log: Trial | None = None
    """Transfer learners also train on this observational data."""


def read_data(path: Path, roles: TrialColumns, later_file: Path | None = None) -> TrialData:
    if later_file and roles.time:
        raise InvalidInput("BAD_SETTING", "Give the later period by --time or --later, not both.")
    _check_roles(path, roles)
    whole, times, notes = read_trial(roles.open(path), roles)
    words = [name for name in whole.schema.names if name in whole.schema.codes]
    notes.append(f"Features: {', '.join(whole.schema.names)}.")
    if words:
        notes.append(f"Categorical features: {', '.join(words)}.")
    notes.append(f"The outcome {roles.outcome} is {'numeric' if whole.is_money else 'binary'}.")
    if later_file:
        roles = replace(roles, redeemed=None)
        later, _, more = read_trial(roles.open(later_file), roles, like=whole)
        notes += [*more, f"The later period is {later_file.name}: {len(later):,} rows."]
        return TrialData(whole, whole, later, notes)
    if not roles.time:
        return TrialData(whole, whole, None, notes)
    earlier, later = map(whole.take, split_by_time(times, [1 - LATER_SHARE]))
    earlier.require_enough(f"{path}, in the earlier period by {roles.time},")
    later.require_enough(f"{path}, in the later period by {roles.time},")
    notes.append(f"The later period is the last {len(later):,} rows by {roles.time}.")
    return TrialData(whole, earlier, later, notes)


def read_trial(
    source: Source, roles: TrialColumns, like: Trial | None = None
) -> tuple[Trial, Floats, list[str]]:
    """Returns the trial, its rows' times and notes. `like` supplies the schema and the arms."""
    dataset = read_dataset(source, roles)
    table, path = dataset.table, source.path
    known = like.arm_names if like else None
    names, arms = read_arms(table, roles.treatment, roles.control, known)
    outcomes = read_outcomes(table, roles.outcome)
    redeemed = read_redeemed(table, roles.redeemed, arms) if roles.redeemed else None
    rows, notes = np.flatnonzero(table.usable()), table.summary()
    if not len(rows):
        raise InvalidInput("NO_EXAMPLES", "\n".join([f"{path} has no usable rows.", *notes]))

    cells = dataset.cells(rows)
    schema = like.schema if like else dataset.fit_schema(cells)
    if not like and (ids := id_warnings(schema, cells)):
        raise InvalidInput("BAD_FEATURE", ids[0], "--features")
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
    return trial, table.numbers(roles.time or "")[rows], notes + features.notes + dataset.notes


def _check_roles(path: Path, roles: TrialColumns) -> None:
    if not roles.features:
        others = listed(read_file(path, "data", roles.columns(), roles.reading).unread_columns())
        message = (
            "Name the columns that were known before the treatment. They are never guessed, since "
            f"one that came after it would bias the model. {path.name} also has: {others}."
        )
        raise InvalidInput("NO_FEATURES", message, "--features")
    check_at_most(len(roles.features), MAX_FEATURES, "columns", "--features")
    # Redeeming may well be the very order that is counted, so those two can be one column.
    named = [roles.treatment, *dict.fromkeys([roles.outcome, roles.redeemed]), roles.time]
    theirs = [roles.reading.renames.get(name, name) for name in [*named, *roles.features] if name]
    counts = Counter(map(bare, theirs))
    if twice := [name for name in theirs if counts[bare(name)] > 1]:
        message = f"{twice[0]} is named twice. A column is one feature, or has one other role."
        raise InvalidInput("DUPLICATE_COLUMN", message)
    roles.check()
