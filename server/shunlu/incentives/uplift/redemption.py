"""The probability that a user who is given a coupon uses it."""

from dataclasses import dataclass

import numpy as np

from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial, at_most, dealt_folds
from shunlu.learning.calibration import Platt, fit_platt
from shunlu.learning.graph import GraphBuilder

MAX_ROWS = 200_000
FOLDS = 3


@dataclass(frozen=True)
class RedemptionModel:
    model: Regression
    line: Platt
    held_out_probabilities: Floats
    happened: Floats

    def predict(self, features: Matrix) -> Floats:
        return self.line.probabilities(self.model.margin(features))

    def to_onnx(self, graph: GraphBuilder, features: str) -> str:
        margin = self.model.draw_margin(graph, features)
        sloped = graph.add("Mul", margin, graph.constant(self.line.slope))
        return graph.add("Sigmoid", graph.add("Add", sloped, graph.constant(self.line.shift)))


def fit_redemptions(trial: Trial, seed: int) -> list[RedemptionModel]:
    """One for each treatment, if the trial says who redeemed."""
    if trial.redeemed is None:
        return []
    arms = (at_most(trial.rows_of(arm), MAX_ROWS, seed) for arm in trial.treatments)
    categorical = trial.schema.categorical
    return [_fit(trial.features[rows], trial.redeemed[rows], categorical, seed) for rows in arms]


def rate_errors(trial: Trial) -> tuple[float, ...]:
    """Each treatment's, as a share of its rate. Without a record, whoever orders redeems."""
    if trial.redeemed is None and trial.is_money:
        return ()
    redeemed = trial.outcomes if trial.redeemed is None else trial.redeemed
    counts = np.bincount(trial.arms, redeemed).clip(min=1)
    return tuple(np.sqrt(1 / counts - 1 / trial.arm_sizes)[1:].tolist())


def _fit(features: Matrix, redeemed: Floats, categorical: list[int], seed: int) -> RedemptionModel:
    margins = np.empty(len(redeemed))
    for train, held_out in dealt_folds([redeemed], FOLDS, seed):
        model = Regression(categorical, seed).fit(features[train], redeemed[train])
        margins[held_out] = model.margin(features[held_out])
    # One of the folds' own models is kept, since the line is true of those and not of a refit.
    line = fit_platt(margins, redeemed)
    if line.slope < 0:  # The features tell nothing, and everyone gets the arm's rate.
        line = fit_platt(np.zeros(len(margins)), redeemed)
    return RedemptionModel(model, line, line.probabilities(margins), redeemed)
