"""Robinson's transformation of a whole trial, which takes out what the features predict."""

from typing import NamedTuple

import numpy as np

from shunlu.incentives.uplift.task import UpliftTask
from shunlu.incentives.uplift.trial import Floats


class Residuals(NamedTuple):
    """A row's outcome is about the sum over the treatments of `treated` × uplift."""

    treated: Floats  # [rows, treatments]
    outcomes: Floats
    precisions: Floats
    """As weights, these keep the luck of likely buyers from drowning the effect on the rest."""

    def average_effects(self) -> Floats:
        return np.asarray(np.linalg.lstsq(self.treated, self.outcomes)[0], np.float64)

    def covariance_of(self, effects: Floats) -> Floats:
        """Returns the heteroskedasticity-consistent (sandwich) covariance."""
        errors = self.outcomes - self.treated @ effects
        influences = np.linalg.pinv(self.treated.T @ self.treated) @ self.treated.T * errors
        return np.asarray(influences @ influences.T)


def residuals_of(task: UpliftTask) -> Residuals:
    trial = task.trial
    propensities = task.propensities / task.propensities.sum(axis=1, keepdims=True)
    expected = (propensities * task.expected).sum(axis=1)
    treated = np.eye(len(trial.arm_names))[trial.arms] - propensities
    variances = np.ones(len(trial)) if trial.is_money else expected * (1 - expected)
    # The variances are estimates, so no row may weigh much more than the average one.
    precisions = 1 / (variances + variances.mean() / 2)
    return Residuals(treated[:, 1:], trial.outcomes - expected, precisions)
