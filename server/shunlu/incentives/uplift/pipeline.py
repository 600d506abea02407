"""From a trial to a saved model: check, compare, choose, refit and export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.uplift import transfer
from shunlu.incentives.uplift.baseline import fit_baseline
from shunlu.incentives.uplift.calibration import fit_slopes
from shunlu.incentives.uplift.comparison import (
    Fit,
    UpliftComparison,
    choose,
    cross_fit,
    fit_calibrated,
    prior_slope,
    retest,
)
from shunlu.incentives.uplift.cross_fitted import out_of_fold_rows
from shunlu.incentives.uplift.export import UpliftComponents, export
from shunlu.incentives.uplift.learners import LEARNERS, RESPONSE
from shunlu.incentives.uplift.reading import TrialData
from shunlu.incentives.uplift.redemption import fit_redemption, rate_errors
from shunlu.incentives.uplift.task import UpliftTask, prepare
from shunlu.incentives.uplift_model import KIND, UpliftModel, UpliftModelConfig
from shunlu.learning.importance import Importance, permutation_importance
from shunlu.models.distribution import distributions_of
from shunlu.models.repository import Manifest, Version

# Training time follows rows × features, so wide tables are sampled to fewer rows.
COMPARED_ROWS, COMPARED_CELLS = 100_000, 3_000_000
FITTED_ROWS, FITTED_CELLS = 1_000_000, 30_000_000
TRANSFER_ROWS, TRANSFER_CELLS = 500_000, 15_000_000  # These apply to each of the two files.
NO_OVERLAP_AUC = 0.99


@dataclass(frozen=True)
class Study:
    """It holds all that training found out, and the resulting model."""

    data: TrialData
    task: UpliftTask  # The rows that the model was fitted to.
    comparison: UpliftComparison
    later: UpliftComparison | None
    candidates: Sequence[str]
    chosen: str
    manifest: Manifest
    onnx: bytes
    out_of_fold: OutOfFoldRows


def step_count(data: TrialData, candidates: Sequence[str]) -> int:
    """Returns how often `train` calls `advance`."""
    return 2 + len({RESPONSE, *candidates}) * (2 if data.later else 1)


def train(
    data: TrialData,
    candidates: Sequence[str],
    *,
    seed: int = 0,
    compared_rows: int | None = None,
    columns: Mapping[str, str] = {},
    advance: Callable[[], None] = lambda: None,
) -> Study:
    """With a log in `data`, the candidates are transfer learners. The model keeps `columns`."""
    width, log = len(data.whole.schema.names), data.log
    compared_rows = compared_rows or min(COMPARED_ROWS, COMPARED_CELLS // width)
    fitted_rows = max(compared_rows, min(FITTED_ROWS, FITTED_CELLS // width))
    if log:
        fitted_rows = min(TRANSFER_ROWS, TRANSFER_CELLS // width)
        if len(log) > fitted_rows:
            data.notes.append(f"The model learns from a random {fitted_rows:,} rows of the log.")
        log = log.capped(fitted_rows, seed)

    task = prepare(data.whole.capped(fitted_rows, seed), seed)
    _require_overlap(task)
    sample = data.earlier.capped(compared_rows, seed)
    compared = task if sample is task.trial else prepare(sample, seed)
    advance()

    names = dict.fromkeys([RESPONSE, *candidates])
    learners: dict[str, Fit] = {name: LEARNERS[name].fit for name in names if name in LEARNERS}
    pre_trained = {name: transfer.LEARNERS[name].fit(log, seed) for name in candidates if log}
    learners |= {name: transfer.uplift_learner(each) for name, each in pre_trained.items()}
    comparison, later = cross_fit(compared, learners, advance), None
    if data.later:
        later = retest(comparison, prepare(data.later.capped(compared_rows, seed), seed), advance)
    chosen = choose({name: comparison.results[name] for name in candidates})

    if log:
        parts = transfer.parts_of(pre_trained[chosen](task.trial), task.trial, seed)
    else:
        parts = _refit(task, comparison, chosen)
    onnx, parity_error = export(parts, task.trial)
    manifest = _manifest(task, comparison, chosen, parts, parity_error)
    if log:
        manifest.data["observational_rows"] = len(log)
    schema = task.trial.schema
    learnt = np.concatenate([task.trial.features, log.features]) if log else task.trial.features
    inputs = distributions_of(schema.names, learnt, schema.codes)
    manifest = msgspec.structs.replace(manifest, inputs=inputs, columns=dict(columns))
    manifest.metrics.update(_importances(UpliftModel(Version(KIND, 0, manifest, onnx, {})), task))
    kept = out_of_fold_rows(comparison, chosen)
    advance()
    return Study(data, task, comparison, later, candidates, chosen, manifest, onnx, kept)


def _require_overlap(task: UpliftTask) -> None:
    aucs = task.assignment.aucs
    if max(aucs) > NO_OVERLAP_AUC:
        arm = task.trial.arm_names[1 + int(np.argmax(aucs))]
        culprit = max(task.assignment.balances, key=lambda each: each.distance).feature
        raise InvalidInput(
            "NO_OVERLAP",
            f"The features predict who got {arm!r} almost perfectly, {culprit} most of all, so "
            f"treated and control users do not overlap. If {culprit} was measured after the "
            "treatment, leave it out. If it decided who was treated, these rows cannot show an "
            "uplift.",
        )


def _refit(task: UpliftTask, comparison: UpliftComparison, chosen: str) -> UpliftComponents:
    slopes = comparison.slopes[chosen]
    if slopes is not None and len(task.trial) > 2 * len(comparison.task.trial):
        # A learner that shrank its uplifts on the sample may not shrink them on many more rows.
        slopes = fit_slopes(comparison.task, comparison.scores[chosen], prior_slope(chosen), most=1)
    fitted, calibration = fit_calibrated(task, comparison.learners[chosen], slopes)
    redemption = fit_redemption(task.trial, task.seed)
    return UpliftComponents(fit_baseline(task), fitted, calibration, redemption)


def _importances(model: UpliftModel, task: UpliftTask) -> dict[str, Importance]:
    """What drives the uplift is seldom what drives the outcome, so each has its own shares."""
    rows, names = task.trial.features, model.schema.names
    return {
        "importance": permutation_importance(lambda x: model.predict(x).uplift, rows, names),
        "baseline_importance": permutation_importance(
            lambda x: model.predict(x).baseline, rows, names
        ),
    }


def _manifest(
    task: UpliftTask,
    comparison: UpliftComparison,
    chosen: str,
    parts: UpliftComponents,
    parity_error: float,
) -> Manifest:
    trial = task.trial
    curves = zip(trial.arm_names[1:], comparison.results[chosen].curves, strict=True)
    config = UpliftModelConfig(
        control=trial.arm_names[0],
        arms=trial.arm_names[1:],
        outcome=trial.outcome,
        is_money=trial.is_money,
        knows_redemption=trial.redeemed is not None,
        schema=trial.schema,
        redemption_errors=rate_errors(trial),
    )
    return Manifest(
        kind=KIND,
        features=list(trial.schema.names),
        parameters={
            **msgspec.to_builtins(config),
            "learner": chosen,
            "settings": parts.fitted.parameters,
            "slopes": parts.calibration.slopes.tolist(),
            "shifts": parts.calibration.shifts.tolist(),
            "outcome_cap": msgspec.to_builtins(trial.cap),
            "seed": task.seed,
            "parity_error": parity_error,
        },
        data={"rows": len(trial), "treatment_was_random": task.assignment.is_random},
        metrics={"qini": {arm: each.coefficient.estimate().value for arm, each in curves}},
    )
