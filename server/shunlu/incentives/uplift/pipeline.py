"""From a trial to a saved model: check, compare, choose, refit and export."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.comparison import (
    UpliftComparison,
    choose,
    cross_fit,
    fit_scaled,
    retest,
)
from shunlu.incentives.uplift.export import UpliftComponents, export
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.reading import Data
from shunlu.incentives.uplift.redemption import RedemptionModel, fit_redemptions, rate_errors
from shunlu.incentives.uplift.task import UpliftTask, prepare
from shunlu.incentives.uplift.trial import Trial
from shunlu.incentives.uplift_model import KIND, UpliftModelConfig
from shunlu.models.repository import Manifest

# With many features there are fewer rows: time follows the cells.
COMPARED_ROWS, COMPARED_CELLS = 100_000, 3_000_000
FITTED_ROWS, FITTED_CELLS = 1_000_000, 30_000_000
HOPELESS_AUC = 0.99


@dataclass(frozen=True)
class Study:
    """All that training found out, and the model that it made."""

    data: Data
    task: UpliftTask  # The rows that the model was fitted to.
    comparison: UpliftComparison
    later: UpliftComparison | None
    candidates: Sequence[str]
    chosen: str
    redemptions: list[RedemptionModel]
    manifest: Manifest
    onnx: bytes


def step_count(data: Data, candidates: Sequence[str]) -> int:
    """How often `train` calls `advance`."""
    return 2 + len({RESPONSE, *candidates}) * (2 if data.later else 1)


def train(
    data: Data,
    candidates: Sequence[str],
    *,
    seed: int = 0,
    compared_rows: int | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Study:
    width = len(data.whole.schema.names)
    compared_rows = compared_rows or min(COMPARED_ROWS, COMPARED_CELLS // width)
    fitted_rows = max(compared_rows, min(FITTED_ROWS, FITTED_CELLS // width))

    task = prepare(data.whole.capped(fitted_rows, seed), seed)
    require_overlap(task)
    sample = data.earlier.capped(compared_rows, seed)
    compared = task if sample is task.trial else prepare(sample, seed)
    advance()

    comparison = cross_fit(compared, list(dict.fromkeys([RESPONSE, *candidates])), advance)
    chosen = choose({name: comparison.results[name] for name in candidates})
    later = None
    if data.later:
        later = retest(comparison, prepare(data.later.capped(compared_rows, seed), seed), advance)

    parts = _refit(task, comparison, chosen)
    onnx, parity_error = export(parts, task.trial)
    manifest = manifest_of(task, comparison, chosen, parts, parity_error)
    advance()
    return Study(
        data,
        task,
        comparison,
        later,
        candidates,
        chosen,
        parts.redemptions,
        manifest,
        onnx,
    )


def require_overlap(task: UpliftTask) -> None:
    aucs = task.assignment.aucs
    if max(aucs) > HOPELESS_AUC:
        arm = task.trial.arm_names[1 + int(np.argmax(aucs))]
        culprit = max(task.assignment.balances, key=lambda each: each.distance).feature
        raise InvalidInput(
            "NO_OVERLAP",
            f"The features tell who got {arm!r} almost without fail, {culprit} most of all, so no "
            f"control is like a treated user. If {culprit} came after the treatment, leave it out. "
            "If it decided who was treated, these rows cannot show an uplift.",
        )


def _refit(task: UpliftTask, comparison: UpliftComparison, chosen: str) -> UpliftComponents:
    slopes = comparison.slopes[chosen]
    if len(task.trial) > 2 * len(comparison.task.trial):
        # A learner that was timid on the sample may not be so on many more rows.
        slopes = np.minimum(slopes, 1)
    control = task.trial.take(task.trial.rows_of(0))
    baseline = task.regression().fit(control.features, control.outcomes)
    return UpliftComponents(
        baseline, *fit_scaled(task, chosen, slopes), fit_redemptions(task.trial, task.seed)
    )


def manifest_of(
    task: UpliftTask,
    comparison: UpliftComparison,
    chosen: str,
    parts: UpliftComponents,
    parity_error: float,
) -> Manifest:
    trial = task.trial
    curves = zip(trial.arm_names[1:], comparison.results[chosen].curves, strict=True)
    return Manifest(
        kind=KIND,
        features=list(trial.schema.names),
        parameters={
            **msgspec.to_builtins(_layout(trial)),
            "learner": chosen,
            "settings": parts.fitted.parameters,
            "slopes": parts.scaling.slopes.tolist(),
            "shifts": parts.scaling.shifts.tolist(),
            "seed": task.seed,
            "parity_error": parity_error,
        },
        data={"rows": len(trial), "treatment_was_random": task.assignment.is_random},
        metrics={"qini": {arm: each.coefficient.estimate().value for arm, each in curves}},
    )


def _layout(trial: Trial) -> UpliftModelConfig:
    return UpliftModelConfig(
        control=trial.arm_names[0],
        arms=trial.arm_names[1:],
        outcome=trial.outcome,
        is_money=trial.is_money,
        knows_redemption=trial.redeemed is not None,
        schema=trial.schema,
        redemption_errors=rate_errors(trial),
    )
