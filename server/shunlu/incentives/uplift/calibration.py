"""Linear calibration of a learner's scores, so that uplifts can be multiplied by money.

Learners overstate how much users differ, and a response probability is not an uplift. The slope is
fitted on out-of-fold scores, and the intercept matches the trial's average treatment effect.
"""

from typing import NamedTuple

import numpy as np

from shunlu.incentives.uplift.task import Contrast, UpliftTask
from shunlu.incentives.uplift.trial import Floats

PRIOR_DEVIATION = 0.5
LEAST_SLOPE = 0.001  # Uninformative scores become nearly equal, and still keep their order.


class LinearCalibration(NamedTuple):
    """It has a slope and an intercept for each treatment."""

    slopes: Floats
    shifts: Floats

    def uplifts(self, scores: Floats) -> Floats:
        return scores * self.slopes + self.shifts


def fit_slopes(task: UpliftTask, held_out_scores: Floats, prior: float) -> Floats:
    """Each slope is shrunk towards `prior` by its sampling variance."""
    arms = task.trial.treatments
    return np.array([_slope(task.contrast(a), held_out_scores[:, a - 1], prior) for a in arms])


def fit_intercepts(task: UpliftTask, scores: Floats, slopes: Floats | None) -> LinearCalibration:
    """Without slopes, the scores are left as they are."""
    if slopes is None:
        return LinearCalibration(np.ones(scores.shape[1]), np.zeros(scores.shape[1]))
    shifts = []
    for arm, slope in zip(task.trial.treatments, slopes, strict=True):
        rows, treated, outcomes = task.contrast(arm)
        rest = outcomes - treated * slope * scores[rows, arm - 1]
        shifts.append(treated @ rest / (treated @ treated))
    return LinearCalibration(slopes, np.array(shifts))


def squared_errors(task: UpliftTask, uplifts: Floats) -> Floats:
    """Returns each row's R-loss, whose differences track the squared error of uplift."""
    errors = np.zeros(len(task.trial))
    for arm in task.trial.treatments:
        rows, treated, outcomes = task.contrast(arm)
        errors[rows] += (outcomes - treated * uplifts[rows, arm - 1]) ** 2
    return errors


def _slope(contrast: Contrast, scores: Floats, prior: float) -> float:
    rows, treated, outcomes = contrast
    spread = treated * (scores[rows] - np.average(scores[rows], weights=treated**2))
    if spread.std() <= 1e-9 * outcomes.std():
        return max(prior, LEAST_SLOPE)
    slope = spread @ outcomes / (spread @ spread)
    rest = outcomes - slope * spread - treated * (treated @ outcomes) / (treated @ treated)
    variance = ((spread * rest) ** 2).sum() / (spread @ spread) ** 2
    weight = PRIOR_DEVIATION**2 / (PRIOR_DEVIATION**2 + variance)
    return max(float(prior + weight * (slope - prior)), LEAST_SLOPE)
