"""Learners judged on rows that they did not see, and the choice among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shunlu.incentives.uplift.curves import Curves, measure
from shunlu.incentives.uplift.learners import LEARNERS, RESPONSE
from shunlu.incentives.uplift.model import ArmModel
from shunlu.incentives.uplift.scaling import Scaling, fit_slopes, levelled, squared_errors
from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.bootstrap import Estimate

ROWS_PER_BATCH = 50_000


@dataclass(frozen=True)
class Result:
    """A learner's uplifts for rows that it did not see, and what they are worth."""

    uplifts: Floats
    gains: Floats  # By row: how much lower the R-loss is than with one uplift for all.
    curves: list[Curves]  # For each treatment.

    def gain(self) -> Estimate:
        mean, reach = float(self.gains.mean()), 1.96 * _standard_error(self.gains)
        return Estimate(mean, mean - reach, mean + reach)


@dataclass(frozen=True)
class UpliftComparison:
    task: UpliftTask
    results: dict[str, Result]
    slopes: dict[str, Floats]


def cross_fit(
    task: UpliftTask, names: Sequence[str], advance: Callable[[], None]
) -> UpliftComparison:
    results, slopes = {}, {}
    for name in names:
        scores = np.empty((len(task.trial), len(task.trial.treatments)))
        for train, held_out in task.trial.folds(task.seed):
            fitted = LEARNERS[name].fit(task.take(train))
            scores[held_out] = scores_of(fitted, task.trial.features[held_out])
        slopes[name] = fit_slopes(task, scores, prior=0 if name == RESPONSE else 1)
        results[name] = judge(task, levelled(task, scores, slopes[name]).uplifts(scores))
        advance()
    return UpliftComparison(task, results, slopes)


def retest(
    earlier: UpliftComparison, later: UpliftTask, advance: Callable[[], None]
) -> UpliftComparison:
    """Each learner, fitted to all the earlier rows, on the later ones."""
    results = {}
    for name, slopes in earlier.slopes.items():
        fitted, scaling = fit_scaled(earlier.task, name, slopes)
        results[name] = judge(later, scaling.uplifts(scores_of(fitted, later.trial.features)))
        advance()
    return UpliftComparison(later, results, earlier.slopes)


def choose(results: Mapping[str, Result]) -> str:
    """The first that is within one standard error of the best, on the same rows."""
    best = max(results.values(), key=lambda result: result.gains.mean())
    shortfalls = {name: best.gains - result.gains for name, result in results.items()}
    return next(name for name, by in shortfalls.items() if by.mean() <= _standard_error(by))


def fit_scaled(task: UpliftTask, name: str, slopes: Floats) -> tuple[ArmModel, Scaling]:
    fitted = LEARNERS[name].fit(task)
    return fitted, levelled(task, scores_of(fitted, task.trial.features), slopes)


def scores_of(fitted: ArmModel, features: Matrix) -> Floats:
    batches = np.array_split(features, 1 + len(features) // ROWS_PER_BATCH)
    return np.concatenate([fitted.predict(batch) for batch in batches])


def judge(task: UpliftTask, uplifts: Floats) -> Result:
    alike = levelled(task, uplifts, np.zeros(uplifts.shape[1])).uplifts(uplifts)
    treated = [task.contrast(arm).treated for arm in task.trial.treatments]
    # By this unit, a mean gain is a fall in the squared error of uplift.
    unit = sum(each @ each for each in treated) / len(uplifts)
    gains = (squared_errors(task, alike) - squared_errors(task, uplifts)) / unit
    curves = [measure(task, arm, uplifts[:, arm - 1]) for arm in task.trial.treatments]
    return Result(uplifts, gains, curves)


def _standard_error(values: Floats) -> float:
    return float(values.std() / np.sqrt(len(values)))
