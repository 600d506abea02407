"""Reading of a user's table as a trial, with an optional later period to test on."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.levels import arm_key
from shunlu.incentives.uplift.outliers import DEFAULT_QUANTILE, fit_cap
from shunlu.incentives.uplift.repeated_users import set_repeats_aside
from shunlu.incentives.uplift.strata import read_strata
from shunlu.incentives.uplift.trial import MIN_ROWS_IN_ARM, Floats, Rows, Trial
from shunlu.learning.dataset import Dataset, Roles, id_warnings, read_dataset
from shunlu.learning.split import split_by_time
from shunlu.limits import check_at_most
from shunlu.tables import Column, Source, Table, TableSource, read_file
from shunlu.tables.columns import bare, listed
from shunlu.tables.numbers import decimal_mark, is_blank, parse_boolean, parse_number

MAX_FEATURES = 500
MAX_TREATMENTS = 20
MAX_AMOUNT = 1e15
LATER_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class TrialColumns(Roles):
    treatment: str
    control: str
    outcome: str
    redeemed: str | None = None
    cap_quantile: float = DEFAULT_QUANTILE
    strata: Sequence[str] = ()
    is_evaluated: bool = True
    """A table that is only learnt from may have dependent rows."""

    def open(self, path: TableSource) -> Source:
        return Source(path, "data", self.all_columns(), self.reading)

    def feature_columns(self) -> dict[str, str]:
        """Returns the table's names for the features that --column renamed."""
        renames = self.reading.renames_in("data")
        return {name: renames[name] for name in self.features if name in renames}

    def columns(self) -> list[Column]:
        # With --control "", a blank is an arm like any other.
        columns = [Column(self.treatment, "text", required=bool(self.control.strip()))]
        columns += [Column(self.outcome, "text")]
        columns += [Column(self.redeemed, "text", required=False)] if self.redeemed else []
        taken = {*self.features, self.time}
        columns += [
            Column(name, "text", required=False) for name in self.strata if name not in taken
        ]
        return columns + super().columns()


class TrialData(NamedTuple):
    whole: Trial  # What the saved model learns from.
    earlier: Trial  # What the learners are compared on.
    later: Trial | None
    notes: list[str]
    log: Trial | None = None
    """Transfer learners also train on this observational data."""


Read = Callable[[Source, TrialColumns, Trial | None], tuple[Trial, Floats, list[str]]]


def read_data(
    path: TableSource, roles: TrialColumns, later_file: TableSource | None = None
) -> TrialData:
    return read_periods(path, roles, later_file, read_trial)


def read_periods(
    path: TableSource, roles: TrialColumns, later_file: TableSource | None, read: Read
) -> TrialData:
    if later_file and roles.time:
        raise InvalidInput("BAD_SETTING", "Give the later period by --time or --later, not both.")
    _check_roles(path, roles)
    whole, times, notes = read(roles.open(path), roles, None)
    categorical = [name for name in whole.schema.names if name in whole.schema.codes]
    notes.append(f"Features: {', '.join(whole.schema.names)}.")
    if categorical:
        notes.append(f"Categorical features: {', '.join(categorical)}.")
    notes.append(f"The outcome {roles.outcome} is {'numeric' if whole.is_money else 'binary'}.")
    if later_file:
        roles = replace(roles, redeemed=None)
        later, _, more = read(roles.open(later_file), roles, whole)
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
    table = dataset.table
    known = like.arm_names if like else None
    names, arms = _read_arms(table, roles.treatment, roles.control, known)
    labels = read_labels(table, roles, arms > 0)
    if roles.is_evaluated:
        set_repeats_aside(source, table, arms)
    strata = read_strata(table, roles.strata)
    rows, notes = usable_rows(table)
    if roles.strata:
        rows, more = strata.with_every_arm(rows, arms, names)
        notes += more
    assigned = Assigned(rows, names, arms[rows], strata.codes[rows] if roles.strata else None)
    return trial_of(dataset, roles, assigned, labels, like, notes)


class Labels(NamedTuple):
    """Both have a value for each row of the table."""

    outcomes: Floats
    redeemed: Floats | None


class Assigned(NamedTuple):
    """It holds the rows of the table that are kept, and the arm and stratum of each."""

    rows: Rows
    arm_names: tuple[str, ...]
    arms: Rows
    strata: Rows | None


def read_labels(table: Table, roles: TrialColumns, is_treated: NDArray[np.bool_]) -> Labels:
    outcomes = _read_outcomes(table, roles.outcome)
    redeemed = _read_redeemed(table, roles.redeemed, is_treated) if roles.redeemed else None
    return Labels(outcomes, redeemed)


def usable_rows(table: Table) -> tuple[Rows, list[str]]:
    rows, notes = np.flatnonzero(table.usable()), table.summary()
    if not len(rows):
        raise InvalidInput("NO_EXAMPLES", "\n".join([f"{table.path} has no usable rows.", *notes]))
    return rows, notes


def trial_of(
    dataset: Dataset,
    roles: TrialColumns,
    assigned: Assigned,
    labels: Labels,
    like: Trial | None,
    notes: list[str],
) -> tuple[Trial, Floats, list[str]]:
    table, path, rows = dataset.table, dataset.table.path, assigned.rows
    outcomes, redeemed = labels
    cells = dataset.cells(rows)
    schema = like.schema if like else dataset.fit_schema(cells)
    if not like and (ids := id_warnings(schema, cells)):
        raise InvalidInput("BAD_FEATURE", ids[0], "--features")
    features = schema.encode(cells)
    trial = Trial(
        schema,
        assigned.arm_names,
        roles.outcome,
        like.is_money if like else not np.isin(outcomes[rows], (0, 1)).all(),
        features.values,
        assigned.arms,
        outcomes[rows],
        None if redeemed is None else redeemed[rows],
        strata=assigned.strata,
    )
    trial.require_enough(str(path), notes)
    if cap := fit_cap(trial.outcomes, table.row_numbers[rows], roles.cap_quantile):
        trial = replace(trial, outcomes=cap.applied(trial.outcomes), cap=cap)
        notes.append(f"{path.name}: {cap.note(roles.outcome)}")
    is_blank = np.isnan(features.values).all(axis=0)
    notes += [
        f"{schema.names[at]} has no values in {path.name}." for at in np.flatnonzero(is_blank)
    ]
    return trial, table.numbers(roles.time or "")[rows], notes + features.notes + dataset.notes


def _check_roles(path: TableSource, roles: TrialColumns) -> None:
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
    later = {bare(name) for name in (roles.treatment, roles.outcome, roles.redeemed) if name}
    if strays := [name for name in roles.strata if bare(name) in later]:
        message = f"{strays[0]} has another role. Strata are fixed before the treatment is drawn."
        raise InvalidInput("DUPLICATE_COLUMN", message, "--strata")
    roles.check()


def _read_arms(
    table: Table, column: str, control: str, known: tuple[str, ...] | None
) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """Returns the arms' names, control first, and each row's arm. Letter case is ignored."""
    cells = table.texts(column)
    names = known or _arm_names(table, column, control, cells)
    places = {arm_key(name): place for place, name in enumerate(names)}
    fault = "is not an arm of the first file" if known else "has too few rows to be an arm"

    def place_of(cell: str) -> float:
        if arm_key(cell) not in places:
            raise ValueError(fault)
        return places[arm_key(cell)]

    return names, np.nan_to_num(table.parse(column, place_of)).astype(np.int64)


def _read_outcomes(table: Table, column: str) -> Floats:
    cells = table.texts(column)
    mark = decimal_mark([cells])

    def amount(cell: str) -> float:
        with suppress(ValueError):
            return parse_boolean(cell)
        if abs(value := parse_number(cell, mark)) > MAX_AMOUNT:
            raise ValueError(f"is beyond {MAX_AMOUNT:g}")
        return value

    outcomes = table.parse(column, amount)
    # Setting those rows aside would leave only the users who responded.
    blanks = sum(is_blank(cell) for cell in cells)
    if blanks > 0.1 * len(cells) and not (outcomes == 0).any():
        message = (
            f"{table.path} has {blanks:,} blanks in {column}, and no 0. "
            "If a blank means that nothing happened, write 0. If not, remove those rows."
        )
        raise InvalidInput("MISSING_VALUE", message)
    return outcomes


def _read_redeemed(table: Table, column: str, is_treated: NDArray[np.bool_]) -> Floats:
    """A blank means not redeemed. Control had no coupon, so its cells are not read."""
    parsed = table.parse(
        column, lambda cell: not is_blank(cell) and parse_boolean(cell), is_treated
    )
    redeemed = np.where(is_treated, parsed, 0.0)
    # Only treated rows would be set aside, and many of them would bias every uplift.
    if len(bad := np.flatnonzero(np.isnan(redeemed))) > 0.01 * is_treated.sum():
        message = (
            f"{table.path}, row {table.row_numbers[bad[0]]}: {column} must be a yes or no, "
            f"not {table.texts(column)[bad[0]][:40]!r}. {len(bad):,} rows are like it."
        )
        raise InvalidInput("BAD_VALUE", message)
    if not (redeemed == 1).any():
        raise InvalidInput("NO_OUTCOME", f"{table.path} has no treated row with a yes in {column}.")
    return redeemed


def _arm_names(table: Table, column: str, control: str, cells: Sequence[str]) -> tuple[str, ...]:
    spellings, sizes = dict[str, str](), Counter[str]()
    for cell, count in Counter(cells).most_common():
        if cell or not control.strip():
            sizes[spellings.setdefault(arm_key(cell), cell)] += count
    listing = ", ".join(f"{name[:40]!r} ({n:,})" for name, n in sizes.most_common(MAX_TREATMENTS))
    found = f"{column} holds {listing or 'nothing'}."

    ours = spellings.get(arm_key(control))
    if ours is None:  # A file may have 0.0 or false for 0.
        ours = next((name for name in sizes if _number(name) == _number(control)), None)
    if ours is None:
        message = f"{table.path} has no control rows: none has {control!r}. {found}"
        raise InvalidInput("NO_CONTROL", message)
    others = [name for name in sizes if name != ours]
    treatments = [name for name in others if sizes[name] >= MIN_ROWS_IN_ARM]
    if len(treatments) > MAX_TREATMENTS:
        message = f"{table.path} has {len(treatments):,} treatments; the limit is {MAX_TREATMENTS}."
        raise InvalidInput("TOO_LARGE", f"{message} {found}")
    if not treatments:
        fault = f"no treatment with {MIN_ROWS_IN_ARM} rows" if others else "only one arm"
        message = f"{table.path} has {fault}, so there is nothing to compare with control. {found}"
        raise InvalidInput("ONE_ARM", message)
    return ours, *sorted(treatments, key=lambda name: (np.nan_to_num(_number(name)), name))


def _number(cell: str) -> float:
    for parse in (parse_boolean, float):
        with suppress(ValueError):
            return float(parse(cell))
    return math.nan
