"""Cross-validation of the learners, and model selection by the R-loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from shunlu.incentives.uplift.calibration import (
    LinearCalibration,
    fit_intercepts,
    fit_slopes,
    squared_errors,
)
from shunlu.incentives.uplift.curves import Curves, measure
from shunlu.incentives.uplift.learners import LEARNERS, RESPONSE
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.bootstrap import Estimate

Fit = Callable[[UpliftTask], ArmModel]

ROWS_PER_BATCH = 50_000


@dataclass(frozen=True)
class LearnerResult:
    """A learner's held-out uplifts, and their metrics."""

    uplifts: Floats
    gains: Floats
    """Each row's R-loss is this much lower than with one uplift for everyone."""
    curves: list[Curves]  # For each treatment.

    def gain(self) -> Estimate:
        return normal_estimate(self.gains)


@dataclass(frozen=True)
class UpliftComparison:
    task: UpliftTask
    results: dict[str, LearnerResult]
    learners: Mapping[str, Fit]
    slopes: dict[str, Floats | None]
    """A learner whose scores are not calibrated has None."""
    scores: dict[str, Floats]
    """These are out of fold, and not calibrated."""


def cross_fit(
    task: UpliftTask, learners: Mapping[str, Fit], advance: Callable[[], None]
) -> UpliftComparison:
    """Transfer learners are not calibrated, since a fit for each arm could break monotonicity."""
    results, slopes, all_scores = {}, dict[str, Floats | None](), {}
    for name, fit in learners.items():
        scores = all_scores[name] = np.empty((len(task.trial), len(task.trial.treatments)))
        for train, held_out in task.trial.folds(task.seed):
            scores[held_out] = _scores(fit(task.take(train)), task.trial.features[held_out])
        prior = 0 if name == RESPONSE else 1
        slopes[name] = fit_slopes(task, scores, prior) if name in LEARNERS else None
        results[name] = evaluate(task, fit_intercepts(task, scores, slopes[name]).uplifts(scores))
        advance()
    return UpliftComparison(task, results, learners, slopes, all_scores)


def retest(
    earlier: UpliftComparison, later: UpliftTask, advance: Callable[[], None]
) -> UpliftComparison:
    """Trains each learner on all the earlier rows, and evaluates it on the later ones."""
    results = {}
    for name, fit in earlier.learners.items():
        fitted, calibration = fit_calibrated(earlier.task, fit, earlier.slopes[name])
        results[name] = evaluate(later, calibration.uplifts(_scores(fitted, later.trial.features)))
        advance()
    return replace(earlier, task=later, results=results)


def choose(results: Mapping[str, LearnerResult]) -> str:
    """Returns the first learner within one paired standard error of the best."""
    best = max(results.values(), key=lambda result: result.gains.mean())
    shortfalls = {name: best.gains - result.gains for name, result in results.items()}
    return next(name for name, by in shortfalls.items() if by.mean() <= stats.sem(by, ddof=0))


def fit_calibrated(
    task: UpliftTask, fit: Fit, slopes: Floats | None
) -> tuple[ArmModel, LinearCalibration]:
    fitted = fit(task)
    return fitted, fit_intercepts(task, _scores(fitted, task.trial.features), slopes)


def _scores(fitted: ArmModel, features: Matrix) -> Floats:
    batches = np.array_split(features, 1 + len(features) // ROWS_PER_BATCH)
    return np.concatenate([fitted.predict(batch) for batch in batches])


def evaluate(task: UpliftTask, uplifts: Floats) -> LearnerResult:
    alike = fit_intercepts(task, uplifts, np.zeros(uplifts.shape[1])).uplifts(uplifts)
    treated = [task.contrast(arm).treated for arm in task.trial.treatments]
    # In this unit, the mean gain is the fall in the squared error of uplift.
    unit = sum(each @ each for each in treated) / len(uplifts)
    gains = (squared_errors(task, alike) - squared_errors(task, uplifts)) / unit
    curves = [measure(task, arm, uplifts[:, arm - 1]) for arm in task.trial.treatments]
    return LearnerResult(uplifts, gains, curves)


def critical_z(comparisons: int = 1) -> float:
    """Returns the two-sided 5% critical value, Bonferroni-corrected for that many comparisons."""
    return float(stats.norm.isf(0.025 / comparisons))


def normal_estimate(values: Floats, comparisons: int = 1) -> Estimate:
    """Estimates the mean, with a confidence interval from the normal approximation."""
    mean, margin = float(values.mean()), critical_z(comparisons) * float(stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)
