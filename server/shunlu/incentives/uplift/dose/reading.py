"""Reading of a table as a trial whose treatment is a number."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.dose.spline import dose_name
from shunlu.incentives.uplift.dose.weights import centred
from shunlu.incentives.uplift.levels import amounts_of, arm_key
from shunlu.incentives.uplift.reading import (
    MAX_AMOUNT,
    Assigned,
    TrialColumns,
    read_labels,
    read_periods,
    trial_of,
    usable_rows,
)
from shunlu.incentives.uplift.repeated_users import set_repeats_aside
from shunlu.incentives.uplift.strata import Strata, ranks_within, read_strata
from shunlu.incentives.uplift.trial import MIN_EVENTS, MIN_ROWS_IN_ARM, Floats, Rows, Trial
from shunlu.learning.dataset import read_dataset
from shunlu.tables import Source, Table, TableSource
from shunlu.tables.numbers import decimal_mark, is_blank, parse_number

HALVES = "lower doses", "higher doses"
MAX_STRAYS = 5
LACKING_SHARE = 0.05  # A stratum is named if this share of the trial's doses is outside its range.


@dataclass(frozen=True)
class DoseTrial(Trial):
    """Its two arms are the lower and the higher doses of each stratum."""

    doses: Floats = field(kw_only=True)
    reference: float = field(kw_only=True)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(super().take(rows), doses=self.doses[rows])


class DoseData(NamedTuple):
    column: str
    whole: DoseTrial
    earlier: DoseTrial
    later: DoseTrial | None
    notes: list[str]


def read_doses(
    path: TableSource, roles: TrialColumns, control: str | None, later_file: TableSource | None
) -> DoseData:
    """`roles.treatment` is the dose. A `control` that is no number stands for a dose of 0."""
    whole, earlier, later, notes, _ = read_periods(path, roles, later_file, partial(_read, control))
    assert isinstance(whole, DoseTrial)
    assert isinstance(earlier, DoseTrial)
    assert later is None or isinstance(later, DoseTrial)
    return DoseData(roles.treatment, whole, earlier, later, notes)


def _read(
    control: str | None, source: Source, roles: TrialColumns, like: Trial | None
) -> tuple[DoseTrial, Floats, list[str]]:
    dataset = read_dataset(source, replace(roles, control=""))  # A blank is judged below.
    table, column = dataset.table, roles.treatment
    doses = _read_doses(table, roles, control)
    _set_strays_aside(table, column, doses)
    strata = read_strata(table, roles.strata)
    if isinstance(like, DoseTrial):
        reference = like.reference
    else:
        reference = _reference(table, column, doses[usable_rows(table)[0]], control)
    labels = read_labels(table, roles, np.isfinite(doses) & (doses != reference))
    set_repeats_aside(source, table, doses)
    rows, notes = usable_rows(table)
    doses, codes = doses[rows], strata.codes[rows]
    if not like:
        reference = _reference(table, column, doses, control)
    is_higher = ranks_within(doses, codes) > 0.5
    _require_variation(table, roles, doses, codes)
    levels = f"{len(np.unique(doses)):,} values from {_range(doses)}"
    notes.append(f"The dose {column} has {levels}. Uplifts are against {dose_name(reference)}.")
    if roles.strata:
        notes += [strata.note(rows), *_lacking(strata, doses, codes)]
    assigned = Assigned(rows, HALVES, is_higher.astype(np.int64), codes if roles.strata else None)
    trial, times, notes = trial_of(dataset, roles, assigned, labels, like, notes)
    if trial.redeemed is not None and trial.redeemed.sum() < MIN_EVENTS:
        fault = f"has {trial.redeemed.sum():.0f} treated rows with a yes in {roles.redeemed}"
        raise InvalidInput("NO_OUTCOME", f"{table.path} {fault}, and needs {MIN_EVENTS}.")
    return DoseTrial(**vars(trial), doses=doses, reference=reference), times, notes


def _read_doses(table: Table, roles: TrialColumns, control: str | None) -> Floats:
    column = roles.treatment
    mark = decimal_mark([table.texts(column)])
    word = arm_key(control) if control is not None and amounts_of([control]) == [None] else None

    def dose(cell: str) -> float:
        if arm_key(cell) == word:
            return 0
        if not abs(value := parse_number(cell, mark)) <= MAX_AMOUNT:
            raise ValueError(f"is beyond {MAX_AMOUNT:g}")
        # Arithmetic leaves 0.3 and 0.30000000000000004 in one column.
        return float(dose_name(value))

    doses = table.parse(column, dose)
    codes, outcomes = table.coded(roles.outcome)
    bad = np.flatnonzero(np.isnan(doses) & ~np.array([*map(is_blank, outcomes)], bool)[codes])
    # So many are most likely the control group, without which every uplift has another meaning.
    if len(bad) >= max(0.05 * len(doses), MIN_ROWS_IN_ARM):
        cell = table.texts(column)[bad[0]][:40]
        message = (
            f"{table.path}, row {table.row_numbers[bad[0]]}: {column} must be a number, not "
            f"{cell!r}. {len(bad):,} rows are like it. If that means no offer, give --control "
            f"{cell!r}. If the dose is unknown, remove them. Named arms need --treatment."
        )
        raise InvalidInput("BAD_VALUE", message)
    return doses


def _set_strays_aside(table: Table, column: str, doses: Floats) -> None:
    """A few doses far beyond the rest would stretch the curve over a range with no evidence."""
    ordered = np.sort(doses[np.isfinite(doses)])
    if len(ordered) < 2 * MIN_ROWS_IN_ARM:
        return
    low, high = ordered[MAX_STRAYS], ordered[-1 - MAX_STRAYS]
    if low < high:
        message = (
            f"is far from the other doses, nearly all of which are from {_range(np.r_[low, high])}."
        )
        is_stray = (doses < low - (high - low)) | (doses > high + (high - low))
        table.set_aside(is_stray, InvalidInput("BAD_VALUE", message, column))


def _reference(table: Table, column: str, doses: Floats, control: str | None) -> float:
    if control is None:
        return float(doses.min())
    reference = float(dose_name(amounts_of([control])[0] or 0.0))
    if not doses.min() <= reference <= doses.max():
        message = f"{control!r} is outside the range of {column} in {table.path}, {_range(doses)}."
        raise InvalidInput("NO_CONTROL", message, "--control")
    return reference


def _require_variation(table: Table, roles: TrialColumns, doses: Floats, strata: Rows) -> None:
    within = centred(doses, strata)
    tolerance = 1e-9 * np.abs(doses).max()
    if min((within > tolerance).sum(), (within < -tolerance).sum()) < MIN_ROWS_IN_ARM:
        mean = "their stratum's mean" if roles.strata else "the mean"
        message = (
            f"{table.path} has too little variation in {roles.treatment}, which runs from "
            f"{_range(doses)} in {len(doses):,} rows. It needs {MIN_ROWS_IN_ARM} rows above "
            f"{mean} dose, and as many below."
        )
        raise InvalidInput("NO_VARIATION", message)


def _lacking(strata: Strata, doses: Floats, codes: Rows) -> list[str]:
    """Names the strata whose range of doses is narrower than luck would leave it."""
    sizes, ordered = np.bincount(codes), np.sort(doses)
    lows, highs = np.full(len(sizes), math.inf), np.full(len(sizes), -math.inf)
    np.minimum.at(lows, codes, doses)
    np.maximum.at(highs, codes, doses)
    inside = (ordered.searchsorted(highs, "right") - ordered.searchsorted(lows)) / len(doses)
    is_lacking = (inside <= 1 - LACKING_SHARE) & (inside.clip(0) ** sizes < 1e-4) & (sizes > 0)
    faults = {
        each: f"has only {_range(np.array([lows[each], highs[each]]))}"
        for each in np.argsort(-sizes, kind="stable").tolist()
        if is_lacking[each]
    }
    if not faults:
        return []
    return [
        "Some strata lack a range of doses, where their curve is borrowed from the others: "
        f"{strata.listed(faults)}."
    ]


def _range(doses: Floats) -> str:
    return " to ".join(dict.fromkeys(map(dose_name, (doses.min(), doses.max()))))
