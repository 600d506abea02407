"""From a trial and a log to a saved model. Only the trial's rows ever judge one."""

from collections.abc import Callable, Sequence

import numpy as np

from shunlu.incentives.uplift.comparison import choose, cross_fit, judge, retest
from shunlu.incentives.uplift.export import export
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.model import FineTune
from shunlu.incentives.uplift.pipeline import (
    COMPARED_CELLS,
    COMPARED_ROWS,
    Study,
    manifest_of,
    require_overlap,
)
from shunlu.incentives.uplift.reading import Data
from shunlu.incentives.uplift.task import UpliftTask, prepare
from shunlu.incentives.uplift.transfer.export import parts_of, uplifts_of
from shunlu.incentives.uplift.transfer.learners import LEARNERS
from shunlu.incentives.uplift.trial import Floats, Trial

FITTED_ROWS, FITTED_CELLS = 500_000, 15_000_000  # Of each file.


def train(
    data: Data,
    log: Trial,
    candidates: Sequence[str],
    *,
    seed: int = 0,
    compared_rows: int | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Study:
    """It calls `advance` as often as the ordinary `train` does."""
    width = len(log.schema.names)
    fitted_rows = min(FITTED_ROWS, FITTED_CELLS // width)
    if len(log) > fitted_rows:
        data.notes.append(f"The model learns from a random {fitted_rows:,} rows of the log.")
    log = log.capped(fitted_rows, seed)
    task = prepare(data.whole.capped(fitted_rows, seed), seed)
    require_overlap(task)
    sample = data.earlier.capped(compared_rows or min(COMPARED_ROWS, COMPARED_CELLS // width), seed)
    compared = task if sample is task.trial else prepare(sample, seed)
    advance()

    comparison, later = cross_fit(compared, [RESPONSE], advance), None
    if data.later:
        later = retest(comparison, prepare(data.later.capped(COMPARED_ROWS, seed), seed), advance)
    fits: dict[str, FineTune] = {}
    for name in candidates:
        fits[name] = LEARNERS[name].fit(log, seed)
        comparison.results[name] = judge(compared, _held_out_uplifts(fits[name], compared))
        advance()
        if later:
            uplifts = uplifts_of(fits[name](sample), later.task.trial.features)
            later.results[name] = judge(later.task, uplifts)
            advance()
    chosen = choose({name: comparison.results[name] for name in candidates})

    parts = parts_of(fits[chosen](task.trial), task.trial, seed)
    onnx, parity_error = export(parts, task.trial)
    manifest = manifest_of(task, comparison, chosen, parts, parity_error)
    manifest.data["observational_rows"] = len(log)
    advance()
    return Study(
        data, task, comparison, later, candidates, chosen, parts.redemptions, manifest, onnx
    )


def _held_out_uplifts(fit: FineTune, task: UpliftTask) -> Floats:
    trial = task.trial
    uplifts = np.empty((len(trial), len(trial.treatments)))
    for train, held_out in trial.folds(task.seed):
        uplifts[held_out] = uplifts_of(fit(trial.take(train)), trial.features[held_out])
    return uplifts
