"""A trial, with out-of-fold estimates of each row's propensities and outcomes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from shunlu.incentives.uplift.balance import Balance, measure_balance
from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD, Floats, Rows, Trial, at_most

MAX_ADJUSTING_ROWS = 50_000
FALSE_ALARM = 0.002
MAX_WEIGHT = 20
SLIGHT_DISTANCE = 0.02  # Drawing whole households leaves such differences in a large trial.


class Contrast(NamedTuple):
    """One arm against control, less what the features foretell: outcomes ≈ uplift × treated."""

    rows: Rows
    treated: Floats
    outcomes: Floats


class Assignment(NamedTuple):
    """How well the features tell each treatment from control. An AUC of 0.5 is not at all."""

    aucs: list[float]
    balances: list[Balance]
    is_random: bool


@dataclass(frozen=True)
class UpliftTask:
    trial: Trial
    propensities: Floats  # [rows, control and treatments]
    expected: Floats  # The outcome under each of them.
    assignment: Assignment
    seed: int

    def take(self, rows: Rows) -> "UpliftTask":
        return replace(
            self,
            trial=self.trial.take(rows),
            propensities=self.propensities[rows],
            expected=self.expected[rows],
        )

    def regression(self) -> Regression:
        return Regression(self.trial.schema.categorical, self.seed)

    def weights(self) -> Floats:
        """They make each arm look like all the rows. If treatment was random, all are 1."""
        trial = self.trial
        shares = trial.arm_sizes / len(trial)
        return shares[trial.arms] / self.propensities[np.arange(len(trial)), trial.arms]

    def contrast(self, arm: int) -> Contrast:
        rows = self.trial.rows_of(0, arm)
        probabilities = self.propensities[rows, arm] / self.propensities[rows][:, [0, arm]].sum(
            axis=1
        )
        expected = (
            probabilities * self.expected[rows, arm] + (1 - probabilities) * self.expected[rows, 0]
        )
        treated = self.trial.arms[rows] == arm
        return Contrast(rows, treated - probabilities, self.trial.outcomes[rows] - expected)


def prepare(trial: Trial, seed: int) -> UpliftTask:
    """Cross-fits the outcomes and the propensities. The latter are kept only if they tell."""
    expected, log_odds = np.zeros((2, len(trial), len(trial.arm_names)))

    def fitted(among: Rows, arms: list[int], targets: Floats) -> Regression:
        rows = at_most(among[np.isin(trial.arms[among], arms)], MAX_ADJUSTING_ROWS, seed)
        return Regression(trial.schema.categorical, seed).fit(trial.features[rows], targets[rows])

    is_treated = (trial.arms > 0).astype(np.float64)
    for train, held_out in trial.folds(seed):
        features = trial.features[held_out]
        for arm in range(len(trial.arm_names)):
            expected[held_out, arm] = fitted(train, [arm], trial.outcomes).predict(features)
        for arm in trial.treatments:
            log_odds[held_out, arm] = fitted(train, [0, arm], is_treated).margin(features)

    assignment = _test_assignment(trial, log_odds)
    shares = trial.arm_sizes / len(trial)
    if assignment.is_random:
        propensities = np.tile(shares, (len(trial), 1))
    else:
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        propensities = np.maximum(odds / odds.sum(axis=1, keepdims=True), shares / MAX_WEIGHT)
    return UpliftTask(trial, propensities, expected, assignment, seed)


def _test_assignment(trial: Trial, log_odds: Floats) -> Assignment:
    aucs, sigmas = [], []
    for arm in trial.treatments:
        treated, control = log_odds[trial.arms == arm, arm], log_odds[trial.arms == 0, arm]
        test = stats.mannwhitneyu(treated, control, alternative="greater")
        aucs.append(float(test.statistic) / len(treated) / len(control))
        sigmas.append(stats.norm.isf(test.pvalue) / CROSS_FIT_SPREAD)
    balances = measure_balance(trial)
    can_tell = max(sigmas) > stats.norm.isf(FALSE_ALARM / len(sigmas))
    differs = any(each.is_uneven and each.distance > SLIGHT_DISTANCE for each in balances)
    return Assignment(aucs, balances, not (can_tell or differs))
