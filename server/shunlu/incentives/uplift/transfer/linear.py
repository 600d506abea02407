"""A logistic dose-response model whose terms are linear in the features, and its MAP fit.

A row's terms are the log odds of an order, its slope in the subsidy, and each step's deviation from
that slope. Their linear part holds most of a log's bias, and most of the signal about slopes.
Minibatches and early stopping would leave it noisy and underfitted, so the networks also fit it
here, on all the rows at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from shunlu.incentives.uplift.design import DesignEncoder, fit_design
from shunlu.incentives.uplift.levels import doses_of
from shunlu.incentives.uplift.task import ArmModel
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder

FineTune = Callable[[Trial], ArmModel]
"""A transfer learner that is pre-trained on the log, so that the trial's folds share that work."""

SHARPNESS = 5  # The softplus that keeps slopes positive barely changes those above 0.5.
# Prior standard deviations, in log odds: of the two main terms, and of each step's own slope.
MAIN_DEVIATION, STEP_DEVIATION = 10.0, 0.3
START_SLOPE = 0.5
OUTCOME_VARIANCE = 0.2
SEARCH = {"maxiter": 60, "ftol": 1e-6}


class Prior(NamedTuple):
    """It holds the standard deviations of a Gaussian prior on an update. A 0 freezes that part."""

    stretch: float  # For the relative change of a term's spread about its mean.
    weights: float  # For the sum of all the features' weights, in log odds.
    is_monotone: bool


# Under a biased policy, orders can seem to fall as the subsidy rises.
ON_LOG = Prior(stretch=0, weights=0.3, is_monotone=False)
ON_TRIAL = Prior(stretch=0.3, weights=0.15, is_monotone=True)
INTERCEPTS_ONLY = Prior(stretch=0, weights=0, is_monotone=True)


class AffineUpdate(NamedTuple):
    """Terms become `gains * terms + numbers @ weights + shifts`."""

    gains: Floats
    weights: Floats
    shifts: Floats


def centred_doses(rows: Trial) -> Floats:
    """Centring decorrelates the error in the slope from that in the log odds."""
    doses = doses_of(rows.arm_names)
    return np.asarray(doses - doses.mean(axis=0))


def softplus(slopes: Floats) -> Floats:
    sharp = SHARPNESS * slopes
    return np.asarray((np.maximum(sharp, 0) + np.log1p(np.exp(-np.abs(sharp)))) / SHARPNESS)


def fit_update(terms: Floats | Matrix, numbers: Matrix, rows: Trial, prior: Prior) -> AffineUpdate:
    """Returns the maximum a posteriori (MAP) update of the terms."""
    term_means, number_means = terms.mean(0, np.float64), numbers.mean(0, np.float64)
    spreads, centred = terms - term_means, numbers - number_means
    doses = centred_doses(rows)
    deviations, taken = _deviations(numbers.shape[1], terms.shape[1], prior), doses[rows.arms]
    # Scaling each unknown by its approximate posterior deviation preconditions the search.
    information = len(rows) * OUTCOME_VARIANCE * np.r_[1, doses.sum(1).var(), doses.var(0)]
    shrinkage = 1 / (1 + information * deviations**2)
    units = deviations * shrinkage**0.5

    def cost(flat: Floats) -> tuple[float, Floats]:
        unknowns = flat.reshape(units.shape)
        updates = unknowns * units
        updated = updates[0] + (1 + updates[1]) * spreads + centred @ updates[2:]
        outcome_loss, by_term = _log_loss(updated, taken, rows.outcomes, prior.is_monotone)
        by_update = np.vstack([by_term.sum(0), (by_term * spreads).sum(0), centred.T @ by_term])
        gradient = by_update * units + shrinkage * unknowns
        return outcome_loss + (shrinkage * unknowns**2).sum() / 2, gradient.ravel()

    start = np.zeros(units.shape)
    start[0, :2] = np.array([term_means[0], START_SLOPE]) / units[0, :2]
    best = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=SEARCH)
    updates = best.x.reshape(units.shape) * units
    gains, weights = 1 + updates[1], updates[2:]
    return AffineUpdate(gains, weights, updates[0] - gains * term_means - number_means @ weights)


def _log_loss(
    terms: Floats, doses: Floats, ordered: Floats, is_monotone: bool
) -> tuple[float, Floats]:
    """Returns the summed log loss, and its gradient in the terms."""
    slopes = terms[:, 1:2] + terms[:, 2:]
    logits = terms[:, 0] + ((softplus(slopes) if is_monotone else slopes) * doses).sum(axis=1)
    errors = special.expit(logits) - ordered
    by_step = errors[:, None] * doses * (special.expit(SHARPNESS * slopes) if is_monotone else 1)
    loss = np.logaddexp(0, logits).sum() - logits @ ordered
    return float(loss), np.column_stack([errors, by_step.sum(axis=1), by_step])


def _deviations(width: int, terms: int, prior: Prior) -> Floats:
    """Returns a column for each term, with rows for its mean, its stretch and each feature."""
    deviations = np.full((2 + width, terms), prior.weights / width**0.5)
    deviations[2:, 2:] /= 2
    deviations[0, :2], deviations[0, 2:] = MAIN_DEVIATION, STEP_DEVIATION
    deviations[1] = prior.stretch
    return deviations


def linear(log: Trial, seed: int) -> FineTune:
    """Fits the log, for the trial to correct. The fit is deterministic, so the seed is unused."""
    design = fit_design(log.features, log.schema.categorical)
    zeros = np.zeros((len(log), 1 + len(log.arm_names)))
    _, weights, shifts = fit_update(zeros, design.of(log.features), log, ON_LOG)

    def fit(trial: Trial) -> ArmModel:
        numbers = design.of(trial.features)
        update = fit_update(numbers @ weights + shifts, numbers, trial, ON_TRIAL)
        betas = np.vstack(
            [update.gains * weights + update.weights, update.gains * shifts + update.shifts]
        )
        return _probabilities(
            design,
            betas[:, :1],
            betas[:, 1:2] + betas[:, 2:],
            centred_doses(log),
        )

    return fit


def _probabilities(
    design: DesignEncoder, of_odds: Floats, of_slopes: Floats, doses: Floats
) -> ArmModel:
    """The last row of each matrix is the intercept."""

    def predict(features: Matrix) -> Floats:
        numbers = design.of(features)
        odds, slopes = (numbers @ betas[:-1] + betas[-1] for betas in (of_odds, of_slopes))
        return np.asarray(special.expit(odds + softplus(slopes) @ doses.T))

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        add, constant, numbers = graph.add, graph.constant, design.to_onnx(graph, features)
        odds, sharp = (
            add(
                "Add",
                add("MatMul", numbers, constant(betas[:-1])),
                constant(betas[-1]),
            )
            for betas in (of_odds, SHARPNESS * of_slopes)
        )
        # ONNX Runtime has no Softplus in float64.
        bend = add("Log", add("Add", add("Exp", add("Neg", add("Abs", sharp))), constant(1)))
        slopes = add("Add", add("Max", sharp, constant(0)), bend)
        rises = add("MatMul", slopes, constant(doses.T / SHARPNESS))
        return add("Sigmoid", add("Add", odds, rises))

    return ArmModel(predict, to_onnx, {"inputs": design.width})
