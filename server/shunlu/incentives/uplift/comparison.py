"""Cross-validation of the learners, and model selection by the R-loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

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
    slopes: dict[str, Floats]


def cross_fit(
    task: UpliftTask, names: Sequence[str], advance: Callable[[], None]
) -> UpliftComparison:
    results, slopes = {}, {}
    for name in names:
        scores = out_of_fold(task, partial(_scorer, name))
        slopes[name] = fit_slopes(task, scores, prior=0 if name == RESPONSE else 1)
        results[name] = evaluate(task, fit_intercepts(task, scores, slopes[name]).uplifts(scores))
        advance()
    return UpliftComparison(task, results, slopes)


def out_of_fold(
    task: UpliftTask, fit: Callable[[UpliftTask], Callable[[Matrix], Floats]]
) -> Floats:
    """Scores each row with a model that was trained on the other folds."""
    scores = np.empty((len(task.trial), len(task.trial.treatments)))
    for train, held_out in task.trial.folds(task.seed):
        scores[held_out] = fit(task.take(train))(task.trial.features[held_out])
    return scores


def retest(
    earlier: UpliftComparison, later: UpliftTask, advance: Callable[[], None]
) -> UpliftComparison:
    """Trains each learner on all the earlier rows, and evaluates it on the later ones."""
    results = {}
    for name, slopes in earlier.slopes.items():
        fitted, calibration = fit_calibrated(earlier.task, name, slopes)
        results[name] = evaluate(
            later, calibration.uplifts(scores_of(fitted, later.trial.features))
        )
        advance()
    return UpliftComparison(later, results, earlier.slopes)


def choose(results: Mapping[str, LearnerResult]) -> str:
    """Returns the first learner within one paired standard error of the best."""
    best = max(results.values(), key=lambda result: result.gains.mean())
    shortfalls = {name: best.gains - result.gains for name, result in results.items()}
    return next(name for name, by in shortfalls.items() if by.mean() <= stats.sem(by, ddof=0))


def fit_calibrated(
    task: UpliftTask, name: str, slopes: Floats
) -> tuple[ArmModel, LinearCalibration]:
    fitted = LEARNERS[name].fit(task)
    return fitted, fit_intercepts(task, scores_of(fitted, task.trial.features), slopes)


def scores_of(fitted: ArmModel, features: Matrix) -> Floats:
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


def _scorer(name: str, task: UpliftTask) -> Callable[[Matrix], Floats]:
    return partial(scores_of, LEARNERS[name].fit(task))
