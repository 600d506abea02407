"""The probability that a user who is given a coupon uses it."""

from dataclasses import dataclass

import numpy as np

from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial, at_most, stratified_folds
from shunlu.learning.calibration import Platt, fit_platt
from shunlu.learning.graph import GraphBuilder

MAX_ROWS = 200_000
FOLDS = 3


@dataclass(frozen=True)
class RedemptionModel:
    model: Regression
    platt: Platt
    out_of_fold: Floats
    happened: Floats

    def predict(self, features: Matrix) -> Floats:
        return self.platt.probabilities(self.model.margin(features))

    def to_onnx(self, graph: GraphBuilder, features: str) -> str:
        margin = self.model.margin_to_onnx(graph, features)
        sloped = graph.add("Mul", margin, graph.constant(self.platt.slope))
        return graph.add("Sigmoid", graph.add("Add", sloped, graph.constant(self.platt.shift)))


def fit_redemptions(trial: Trial, seed: int) -> list[RedemptionModel]:
    """Fits a calibrated model for each treatment, if the trial records redemptions."""
    if trial.redeemed is None:
        return []
    arms = (at_most(trial.rows_of(arm), MAX_ROWS, seed) for arm in trial.treatments)
    categorical = trial.schema.categorical
    return [_fit(trial.features[rows], trial.redeemed[rows], categorical, seed) for rows in arms]


def rate_errors(trial: Trial) -> tuple[float, ...]:
    """Returns the relative standard error of each treatment's redemption rate.

    If the trial does not record redemptions, every order counts as one.
    """
    if trial.redeemed is None and trial.is_money:
        return ()
    redeemed = trial.outcomes if trial.redeemed is None else trial.redeemed
    counts = np.bincount(trial.arms, redeemed).clip(min=1)
    return tuple(np.sqrt(1 / counts - 1 / trial.arm_sizes)[1:].tolist())


def _fit(features: Matrix, redeemed: Floats, categorical: list[int], seed: int) -> RedemptionModel:
    margins = np.empty(len(redeemed))
    for train, held_out in stratified_folds([redeemed], FOLDS, seed):
        model = Regression(categorical, seed).fit(features[train], redeemed[train])
        margins[held_out] = model.margin(features[held_out])
    # One fold's model is kept, since the calibration holds for those and not for a refit.
    platt = fit_platt(margins, redeemed)
    if platt.slope < 0:  # The features have no signal, so everyone gets the arm's rate.
        platt = fit_platt(np.zeros(len(margins)), redeemed)
    return RedemptionModel(model, platt, platt.probabilities(margins), redeemed)
