"""Cross-validation of the learners, and model selection by the R-loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from shunlu.incentives.uplift.calibration import (
    LinearCalibration,
    SlopePrior,
    fit_intercepts,
    fit_slopes,
    squared_errors,
)
from shunlu.incentives.uplift.curves import Curves, measure
from shunlu.incentives.uplift.learners import ENSEMBLE, LEARNERS, RESPONSE, ensemble, meta
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.parallel import in_threads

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
    results, slopes, scores = {}, dict[str, Floats | None](), {}
    for name, fit in learners.items():
        uplifts = scores[name] = _held_out_scores(task, fit)
        slopes[name] = None
        if name in LEARNERS:
            scores[name] = _centred_by_fold(task, scores[name])
            slopes[name] = fit_slopes(task, scores[name], prior_slope(name))
            # Slopes that had seen a row would flatter its rank.
            spreads = _centred_by_fold(task, cross_calibrated(task, scores[name], name))
            uplifts = fit_intercepts(task, spreads, np.eye(spreads.shape[1])).uplifts(spreads)
        results[name] = evaluate(task, uplifts)
        advance()
    return UpliftComparison(task, results, learners, slopes, scores)


def prior_slope(learner: str) -> SlopePrior:
    if learner == ENSEMBLE:
        return SlopePrior(member_weights=tuple(ensemble.PRIOR_WEIGHTS.values()))
    return SlopePrior(0 if learner == RESPONSE else 1)


def cross_calibrated(task: UpliftTask, scores: Floats, learner: str) -> Floats:
    """Calibrates each fold's scores on the other folds."""
    uplifts = np.empty((len(scores), len(task.trial.treatments)))
    for train, held_out in task.trial.folds(task.seed):
        others = task.take(train)
        slopes = fit_slopes(others, scores[train], prior_slope(learner))
        uplifts[held_out] = fit_intercepts(others, scores[train], slopes).uplifts(scores[held_out])
    return uplifts


def _held_out_scores(task: UpliftTask, fit: Fit) -> Floats:
    """The task's outcome models, fitted in the same folds, are the response model and T-learner."""
    if fit is meta.response:
        return task.expected[:, 1:]
    if fit is meta.t_learner:
        return task.expected[:, 1:] - task.expected[:, :1]
    if fit is ensemble.ensemble:
        return np.hstack([_held_out_scores(task, member) for member in ensemble.PRIOR_WEIGHTS])
    scores = np.empty((len(task.trial), len(task.trial.treatments)))

    def fill(fold: tuple[Rows, Rows]) -> None:
        train, held_out = fold
        scores[held_out] = _scores(fit(task.take(train)), task.trial.features[held_out])

    # Other learners draw on a global random state, as PyTorch does.
    run = in_threads if fit in ensemble.PRIOR_WEIGHTS else map
    list(run(fill, task.trial.folds(task.seed)))
    return scores


def _centred_by_fold(task: UpliftTask, scores: Floats) -> Floats:
    """A fold's mean score is the luck of the other folds, and says nothing of its own users."""
    centred = scores.copy()
    for _, held_out in task.trial.folds(task.seed):
        centred[held_out] -= scores[held_out].mean(axis=0)
    return centred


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
    alike = fit_intercepts(task, uplifts, 0 * np.eye(uplifts.shape[1])).uplifts(uplifts)
    treated = [task.contrast(arm).treated for arm in task.trial.treatments]
    # In this unit, the mean gain is the fall in the squared error of uplift.
    unit = sum(each @ each for each in treated) / len(uplifts)
    gains = (squared_errors(task, alike) - squared_errors(task, uplifts)) / unit
    curves = [measure(task, arm, uplifts[:, arm - 1]) for arm in task.trial.treatments]
    return LearnerResult(uplifts, gains, curves)


def doubly_robust_scores(task: UpliftTask, arm: int) -> Floats:
    """Their mean over any group that the features define estimates its uplift (AIPW)."""
    trial, expected = task.trial, task.expected
    treated, control = (
        expected[:, each]
        + (trial.arms == each) / task.propensities[:, each] * (trial.outcomes - expected[:, each])
        for each in (arm, 0)
    )
    return np.asarray(treated - control)


def critical_z(comparisons: int = 1) -> float:
    """Returns the two-sided 5% critical value, Bonferroni-corrected for that many comparisons."""
    return float(stats.norm.isf(0.025 / comparisons))


def normal_estimate(values: Floats, comparisons: int = 1) -> Estimate:
    """Estimates the mean, with a confidence interval from the normal approximation."""
    mean, margin = float(values.mean()), critical_z(comparisons) * float(stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)
