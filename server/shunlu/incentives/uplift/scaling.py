"""A line from a learner's scores to uplifts that can be multiplied by money.

Learners overstate how much users differ, and a response is no uplift at all. So the slope comes
from rows that the learner did not see, and the level from the effect that the trial measured.
"""

from typing import NamedTuple

import numpy as np

from shunlu.incentives.uplift.task import Contrast, UpliftTask
from shunlu.incentives.uplift.trial import Floats

PRIOR_DEVIATION = 0.5
LEAST_SLOPE = 0.001  # Scores that tell nothing become all but equal, and still keep their order.


class Scaling(NamedTuple):
    """For each treatment."""

    slopes: Floats
    shifts: Floats

    def uplifts(self, scores: Floats) -> Floats:
        return scores * self.slopes + self.shifts


def fit_slopes(task: UpliftTask, held_out_scores: Floats, prior: float) -> Floats:
    """Where the rows say little, a slope stays near `prior`."""
    arms = task.trial.treatments
    return np.array([_slope(task.contrast(a), held_out_scores[:, a - 1], prior) for a in arms])


def levelled(task: UpliftTask, scores: Floats, slopes: Floats) -> Scaling:
    shifts = []
    for arm, slope in zip(task.trial.treatments, slopes, strict=True):
        rows, treated, outcomes = task.contrast(arm)
        rest = outcomes - treated * slope * scores[rows, arm - 1]
        shifts.append(treated @ rest / (treated @ treated))
    return Scaling(slopes, np.array(shifts))


def squared_errors(task: UpliftTask, uplifts: Floats) -> Floats:
    """Each row's R-loss. Between two learners, it differs as the squared error of uplift does."""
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
    trust = PRIOR_DEVIATION**2 / (PRIOR_DEVIATION**2 + variance)
    return max(float(prior + trust * (slope - prior)), LEAST_SLOPE)
