"""A row's terms, and the line in the features that fits them to all the rows at once.

The terms are the log odds of an order, its slope in the subsidy, and how each step's slope differs.
Their linear part holds most of a log's bias, and most of what rows can tell about slopes. Small
batches and early stopping would leave it noisy and half learnt.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from shunlu.incentives.uplift.transfer.levels import doses_of
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial

SHARPNESS = 5  # Of the softplus that keeps slopes above 0. From 0.5 up, it changes them little.
# Deviations in log odds: of the two main terms' means, and of a step's slope from the common one.
MAIN_DEVIATION, STEP_DEVIATION = 10.0, 0.3
START_SLOPE = 0.5
OUTCOME_VARIANCE = 0.2
SEARCH = {"maxiter": 60, "ftol": 1e-6}


class Prior(NamedTuple):
    """How far a term may move, as deviations. At 0 it stays."""

    stretch: float  # Of its spread about its mean, as a share.
    line: float  # Along the features, all together, in log odds.
    is_monotone: bool


# Under a biased policy, orders can seem to fall as the subsidy rises.
ON_LOG = Prior(stretch=0, line=0.3, is_monotone=False)
ON_TRIAL = Prior(stretch=0.3, line=0.15, is_monotone=True)
MEANS_ALONE = Prior(stretch=0, line=0, is_monotone=True)


class Move(NamedTuple):
    """Terms become `gains * terms + numbers @ line + shifts`."""

    gains: Floats
    line: Floats
    shifts: Floats


def centred_doses(rows: Trial) -> Floats:
    """Centred, so that an error in the slope is not also one in the log odds."""
    doses = doses_of(rows.arm_names)
    return np.asarray(doses - doses.mean(axis=0))


def rectified(slopes: Floats) -> Floats:
    sharp = SHARPNESS * slopes
    return np.asarray((np.maximum(sharp, 0) + np.log1p(np.exp(-np.abs(sharp)))) / SHARPNESS)


def align(terms: Floats | Matrix, numbers: Matrix, rows: Trial, prior: Prior) -> Move:
    """The move to the posterior mode."""
    term_means, number_means = terms.mean(0, np.float64), numbers.mean(0, np.float64)
    spreads, centred = terms - term_means, numbers - number_means
    doses = centred_doses(rows)
    deviations, taken = _deviations(numbers.shape[1], terms.shape[1], prior), doses[rows.arms]
    # Each unknown is counted in about its posterior deviation, so that the search is short.
    information = len(rows) * OUTCOME_VARIANCE * np.r_[1, doses.sum(1).var(), doses.var(0)]
    shrinkage = 1 / (1 + information * deviations**2)
    units = deviations * shrinkage**0.5

    def cost(flat: Floats) -> tuple[float, Floats]:
        unknowns = flat.reshape(units.shape)
        moves = unknowns * units
        moved = moves[0] + (1 + moves[1]) * spreads + centred @ moves[2:]
        misfit, by_term = _misfit(moved, taken, rows.outcomes, prior.is_monotone)
        by_move = np.vstack([by_term.sum(0), (by_term * spreads).sum(0), centred.T @ by_term])
        gradient = by_move * units + shrinkage * unknowns
        return misfit + (shrinkage * unknowns**2).sum() / 2, gradient.ravel()

    start = np.zeros(units.shape)
    start[0, :2] = np.array([term_means[0], START_SLOPE]) / units[0, :2]
    best = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=SEARCH)
    moves = best.x.reshape(units.shape) * units
    gains, line = 1 + moves[1], moves[2:]
    return Move(gains, line, moves[0] - gains * term_means - number_means @ line)


def _misfit(
    terms: Floats, doses: Floats, ordered: Floats, is_monotone: bool
) -> tuple[float, Floats]:
    """The summed log loss, and its gradient in the terms."""
    slopes = terms[:, 1:2] + terms[:, 2:]
    logits = terms[:, 0] + ((rectified(slopes) if is_monotone else slopes) * doses).sum(axis=1)
    errors = special.expit(logits) - ordered
    by_step = errors[:, None] * doses * (special.expit(SHARPNESS * slopes) if is_monotone else 1)
    loss = np.logaddexp(0, logits).sum() - logits @ ordered
    return float(loss), np.column_stack([errors, by_step.sum(axis=1), by_step])


def _deviations(width: int, terms: int, prior: Prior) -> Floats:
    """A column for each term. The rows are its mean, its stretch, and each feature's weight."""
    deviations = np.full((2 + width, terms), prior.line / width**0.5)
    deviations[2:, 2:] /= 2
    deviations[0, :2], deviations[0, 2:] = MAIN_DEVIATION, STEP_DEVIATION
    deviations[1] = prior.stretch
    return deviations
