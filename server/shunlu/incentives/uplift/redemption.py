"""The probability that a user who is given a coupon uses it."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from shunlu.incentives.uplift.regression import Regression, under_arm, with_arms
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial, at_most
from shunlu.learning.graph import GraphBuilder

MAX_ROWS = 400_000
MAX_SHIFT = 30


@dataclass(frozen=True)
class RedemptionModel:
    """One model serves all the treatments, with the arm as a feature."""

    model: Regression
    shifts: Floats
    """These are added to each treatment's log odds, so that its mean is its observed rate."""
    is_given_order: bool
    """If so, the model is of those who order, and is multiplied by the probability of an order."""

    def predict(self, features: Matrix, orders: Floats) -> Floats:
        """`orders` is the outcome expected under each treatment."""
        count = len(self.shifts)
        margins = [self.model.margin(with_arms(features, arm, count)) for arm in range(count)]
        probabilities = special.expit(np.column_stack(margins) + self.shifts)
        return np.asarray(probabilities * orders if self.is_given_order else probabilities)

    def to_onnx(self, graph: GraphBuilder, features: str, orders: str) -> str:
        count = len(self.shifts)
        inputs = (under_arm(graph, features, arm, count) for arm in range(count))
        margins = [self.model.margin_to_onnx(graph, each) for each in inputs]
        joined = graph.add("Concat", *margins, axis=1)
        probabilities = graph.add("Sigmoid", graph.add("Add", joined, graph.constant(self.shifts)))
        return graph.add("Mul", probabilities, orders) if self.is_given_order else probabilities


def fit_redemption(trial: Trial, seed: int) -> RedemptionModel | None:
    """Returns None if the trial does not record redemptions.

    Where only an order redeems a coupon, a user whose uplift is predicted to be high also costs
    more. A separate model of redemption would miss that, and a plan picks just those users.
    """
    if trial.redeemed is None:
        return None
    is_given_order = not trial.is_money and 0 < trial.redeemed.sum() == (
        trial.redeemed @ trial.outcomes
    )
    is_used = (trial.arms > 0) & (trial.outcomes > 0 if is_given_order else True)
    rows, count = at_most(np.flatnonzero(is_used), MAX_ROWS, seed), len(trial.treatments)
    arms, redeemed = trial.arms[rows] - 1, trial.redeemed[rows]
    features = with_arms(trial.features[rows], arms, count)
    weights = trial.stratum_weights()[rows]
    model = Regression(trial.schema.categorical, seed).fit(features, redeemed, weights)
    margins = model.margin(features)
    shifts = [
        _shift(margins[arms == arm], redeemed[arms == arm], weights[arms == arm])
        for arm in range(count)
    ]
    return RedemptionModel(model, np.array(shifts), bool(is_given_order))


def rate_errors(trial: Trial) -> tuple[float, ...]:
    """Returns the relative standard error of each treatment's redemption rate.

    If the trial does not record redemptions, every order counts as one.
    """
    if trial.redeemed is None and trial.is_money:
        return ()
    redeemed = trial.outcomes if trial.redeemed is None else trial.redeemed
    counts = np.bincount(trial.arms, redeemed).clip(min=1)
    return tuple(np.sqrt(1 / counts - 1 / trial.arm_sizes)[1:].tolist())


def _shift(margins: Floats, redeemed: Floats, weights: Floats) -> float:
    """Returns the posterior mode under a standard normal prior, which is finite for any rate."""

    def gradient(shift: float) -> float:
        return float(weights @ (redeemed - special.expit(margins + shift)) - shift)

    return float(optimize.brentq(gradient, -MAX_SHIFT, MAX_SHIFT))
