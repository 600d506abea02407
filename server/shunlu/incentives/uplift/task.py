"""A trial, with out-of-fold estimates of each row's propensities and outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from shunlu.incentives.uplift.balance import Balance, measure_balance
from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.strata import ranks_within
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD, Floats, Matrix, Rows, Trial, at_most
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.model import FittedModel
from shunlu.learning.parallel import in_threads

ArmModel = FittedModel[Matrix, Callable[[GraphBuilder, str], str]]
"""It predicts a column for each arm: uplifts, or for transfer learners order probabilities.

Its export adds nodes to a shared graph, from the named float32 features to float64 predictions.
"""


MAX_NUISANCE_ROWS = 50_000
SIGNIFICANCE = 0.002
MAX_WEIGHT = 20
SLIGHT_DISTANCE = 0.02  # Cluster randomisation leaves such differences in a large trial.


class Contrast(NamedTuple):
    """It holds the residuals of one arm and control, for which outcomes ≈ uplift × treated."""

    rows: Rows
    treated: Floats
    outcomes: Floats


class Assignment(NamedTuple):
    """It says how well the features predict each treatment against control."""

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
        """Returns stabilised inverse propensity weights, all 1 if randomised as a whole."""
        trial = self.trial
        shares = trial.arm_sizes / len(trial)
        return shares[trial.arms] / self.propensities[np.arange(len(trial)), trial.arms]

    def contrast(self, arm: int) -> Contrast:
        rows = self.trial.rows_of(0, arm)
        of_control, of_arm = self.propensities[rows][:, [0, arm]].T
        propensity = of_arm / (of_control + of_arm)
        expected = propensity * self.expected[rows, arm] + (1 - propensity) * self.expected[rows, 0]
        treated = self.trial.arms[rows] == arm
        return Contrast(rows, treated - propensity, self.trial.outcomes[rows] - expected)


def prepare(trial: Trial, seed: int) -> UpliftTask:
    """Cross-fits the outcome and propensity models.

    A randomised arm's propensity is its share of the row's stratum.
    """
    inputs, categorical = trial.features, list(trial.schema.categorical)
    if trial.strata is not None:
        categorical.append(inputs.shape[1])
        inputs = np.column_stack([inputs, trial.strata.astype(np.float32)])
    expected, log_odds = np.zeros((2, len(trial), len(trial.arm_names)))

    def fitted(among: Rows, arms: list[int], targets: Floats) -> Regression:
        rows = at_most(among[np.isin(trial.arms[among], arms)], MAX_NUISANCE_ROWS, seed)
        return Regression(categorical, seed).fit(inputs[rows], targets[rows])

    is_treated = (trial.arms > 0).astype(np.float64)

    def fill(fold: tuple[Rows, Rows]) -> None:
        train, held_out = fold
        features = inputs[held_out]
        for arm in range(len(trial.arm_names)):
            expected[held_out, arm] = fitted(train, [arm], trial.outcomes).predict(features)
        for arm in trial.treatments:
            log_odds[held_out, arm] = fitted(train, [0, arm], is_treated).margin(features)

    in_threads(fill, trial.folds(seed))
    assignment = _test_assignment(trial, log_odds)
    shares = trial.arm_sizes / len(trial)
    if assignment.is_random:
        # A sample of the rows may leave a stratum without some arm.
        sizes = trial.arm_sizes_by_stratum()[trial.stratum_codes].clip(min=1e-3)
        propensities = sizes / sizes.sum(axis=1, keepdims=True)
    else:
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        propensities = np.maximum(odds / odds.sum(axis=1, keepdims=True), shares / MAX_WEIGHT)
    return UpliftTask(trial, propensities, expected, assignment, seed)


def _test_assignment(trial: Trial, log_odds: Floats) -> Assignment:
    aucs, z_scores = [], []
    for arm in trial.treatments:
        rows = trial.rows_of(0, arm)
        ranks = ranks_within(log_odds[rows, arm], trial.stratum_codes[rows])
        treated, control = ranks[trial.arms[rows] == arm], ranks[trial.arms[rows] == 0]
        test = stats.mannwhitneyu(treated, control, alternative="greater")
        aucs.append(float(test.statistic) / len(treated) / len(control))
        z_scores.append(stats.norm.isf(test.pvalue) / CROSS_FIT_SPREAD)
    balances = measure_balance(trial)
    is_predictable = max(z_scores) > stats.norm.isf(SIGNIFICANCE / len(z_scores))
    differs = any(each.is_uneven and each.distance > SLIGHT_DISTANCE for each in balances)
    return Assignment(aucs, balances, not (is_predictable or differs))
