"""The monotone dose-response model that coupons and subsidies share: its link, fit and export.

A row's terms are its margin, its slope in the dose, and each step's deviation from that slope. A
dose includes a part of each step, and a softplus keeps every step's slope positive. The margin is
the log odds of a binary outcome, or else an amount.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.graph import GraphBuilder

SHARPNESS = 5  # The softplus that keeps slopes positive barely changes those above 0.5.
MAIN_DEVIATION = 10.0  # This is the prior standard deviation of the mean margin and mean slope.
START_SLOPE = 0.5
OUTCOME_VARIANCE = 0.2
"""A typical binary outcome has this information. Amounts are scaled to have the same."""
SEARCH = {"maxiter": 60, "ftol": 1e-6}


class AffineUpdate(NamedTuple):
    """Terms become `gains * terms + numbers @ weights + shifts`."""

    gains: Floats
    weights: Floats
    shifts: Floats


class Likelihood(NamedTuple):
    steps: Floats  # [rows, steps], how much of each step a row's dose includes, centred.
    outcomes: Floats
    is_monotone: bool = True
    is_money: bool = False

    def loss(self, terms: Floats) -> tuple[float, Floats]:
        """Returns the negative log likelihood, and its gradient in the terms."""
        slopes = terms[:, 1:2] + terms[:, 2:]
        rises = (softplus(slopes) if self.is_monotone else slopes) * self.steps
        loss, errors, _ = margin_loss(terms[:, 0] + rises.sum(axis=1), self.outcomes, self.is_money)
        by_step = errors[:, None] * self.steps
        if self.is_monotone:
            by_step *= special.expit(SHARPNESS * slopes)
        return loss, np.column_stack([errors, by_step.sum(axis=1), by_step])


def margin_loss(
    margins: Floats, outcomes: Floats, is_money: bool, weights: Floats | float = 1.0
) -> tuple[float, Floats, Floats]:
    """Returns the summed log loss or squared error, and its two derivatives in each margin."""
    if is_money:
        curvatures = np.full(len(margins), OUTCOME_VARIANCE) * weights
        errors = curvatures * (margins - outcomes)
        return float(errors @ (margins - outcomes)) / 2, errors, curvatures
    means = special.expit(margins)
    loss = (weights * np.logaddexp(0, margins)).sum() - margins @ (weights * outcomes)
    return float(loss), weights * (means - outcomes), weights * means * (1 - means)


def softplus(slopes: Floats) -> Floats:
    sharp = SHARPNESS * slopes
    return np.asarray((np.maximum(sharp, 0) + np.log1p(np.exp(-np.abs(sharp)))) / SHARPNESS)


def fit_terms(
    terms: Floats | Matrix,
    numbers: Matrix,
    likelihood: Likelihood,
    deviations: Floats,
    steps: Floats,
    search: Mapping[str, float] = SEARCH,
) -> AffineUpdate:
    """Returns the maximum a posteriori (MAP) update of the terms, under a Gaussian prior.

    `deviations` has a column for each term, with rows for its mean, the relative change of its
    spread, and each number's weight. A 0 freezes that part. `steps` are those of typical doses.
    """
    term_means, number_means = terms.mean(0, np.float64), numbers.mean(0, np.float64)
    spreads, centred = terms - term_means, numbers - number_means
    # Scaling each unknown by its approximate posterior deviation preconditions the search.
    information = len(terms) * OUTCOME_VARIANCE * np.r_[1, steps.sum(1).var(), steps.var(0)]
    shrinkage = 1 / (1 + information * deviations**2)
    units = deviations * shrinkage**0.5

    def cost(flat: Floats) -> tuple[float, Floats]:
        unknowns = flat.reshape(units.shape)
        updates = unknowns * units
        updated = updates[0] + (1 + updates[1]) * spreads + centred @ updates[2:]
        outcome_loss, by_term = likelihood.loss(updated)
        by_update = np.vstack([by_term.sum(0), (by_term * spreads).sum(0), centred.T @ by_term])
        gradient = by_update * units + shrinkage * unknowns
        return outcome_loss + (shrinkage * unknowns**2).sum() / 2, gradient.ravel()

    start = np.zeros(units.shape)
    start[0, :2] = np.array([term_means[0], START_SLOPE]) / units[0, :2]
    best = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=search)
    updates = best.x.reshape(units.shape) * units
    gains, weights = 1 + updates[1], updates[2:]
    return AffineUpdate(gains, weights, updates[0] - gains * term_means - number_means @ weights)


class MonotoneResponse(NamedTuple):
    """The margin and the steps' slopes are linear in the numbers. A last row is the intercept."""

    of_margin: Floats
    of_slopes: Floats

    def terms(self, numbers: Matrix) -> tuple[Floats, Floats]:
        """Returns a column of margins, and the positive slopes."""
        margins, slopes = (numbers @ betas[:-1] + betas[-1] for betas in self)
        return margins, softplus(slopes)

    def to_onnx(self, graph: GraphBuilder, numbers: str, steps: str) -> str:
        """Adds the nodes that give margins by row and dose. `steps` is [steps, doses]."""
        add, constant = graph.add, graph.constant
        margins, sharp = (
            add("Add", add("MatMul", numbers, constant(betas[:-1])), constant(betas[-1]))
            for betas in (self.of_margin, SHARPNESS * self.of_slopes)
        )
        # ONNX Runtime has no Softplus in float64.
        bend = add("Log", add("Add", add("Exp", add("Neg", add("Abs", sharp))), constant(1)))
        slopes = add("Add", add("Max", sharp, constant(0)), bend)
        return add("Add", margins, add("MatMul", slopes, add("Div", steps, constant(SHARPNESS))))
