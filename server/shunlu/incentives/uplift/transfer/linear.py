"""The monotone model of dose/monotone.py, with terms that are linear in the features.

Their linear part holds most of a log's bias, and most of the signal about slopes. Minibatches and
early stopping would leave it noisy and underfitted, so the networks also fit it here, on all the
rows at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from shunlu.incentives.uplift.design import DesignEncoder, fit_design
from shunlu.incentives.uplift.dose.monotone import (
    MAIN_DEVIATION,
    AffineUpdate,
    Likelihood,
    MonotoneResponse,
    fit_terms,
)
from shunlu.incentives.uplift.levels import doses_of
from shunlu.incentives.uplift.task import ArmModel
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder

FineTune = Callable[[Trial], ArmModel]
"""A transfer learner that is pre-trained on the log, so that the trial's folds share that work."""

STEP_DEVIATION = 0.3  # This is the prior standard deviation of each step's own slope, in log odds.


class Prior(NamedTuple):
    """It holds the standard deviations of a Gaussian prior on an update. A 0 freezes that part."""

    stretch: float  # For the relative change of a term's spread about its mean.
    weights: float  # For the sum of all the features' weights, in log odds.
    is_monotone: bool


# Under a biased policy, orders can seem to fall as the subsidy rises.
ON_LOG = Prior(stretch=0, weights=0.3, is_monotone=False)
ON_TRIAL = Prior(stretch=0.3, weights=0.15, is_monotone=True)
INTERCEPTS_ONLY = Prior(stretch=0, weights=0, is_monotone=True)


def centred_doses(rows: Trial) -> Floats:
    """Centring decorrelates the error in the slope from that in the log odds."""
    doses = doses_of(rows.arm_names)
    return np.asarray(doses - doses.mean(axis=0))


def fit_update(terms: Floats | Matrix, numbers: Matrix, rows: Trial, prior: Prior) -> AffineUpdate:
    doses = centred_doses(rows)
    likelihood = Likelihood(doses[rows.arms], rows.outcomes, prior.is_monotone)
    deviations = _deviations(numbers.shape[1], terms.shape[1], prior)
    return fit_terms(terms, numbers, likelihood, deviations, doses)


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
        response = MonotoneResponse(betas[:, :1], betas[:, 1:2] + betas[:, 2:])
        return _probabilities(design, response, centred_doses(log))

    return fit


def _probabilities(design: DesignEncoder, response: MonotoneResponse, doses: Floats) -> ArmModel:
    def predict(features: Matrix) -> Floats:
        odds, slopes = response.terms(design.of(features))
        return np.asarray(special.expit(odds + slopes @ doses.T))

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        numbers = design.to_onnx(graph, features)
        return graph.add("Sigmoid", response.to_onnx(graph, numbers, graph.constant(doses.T)))

    return ArmModel(predict, to_onnx, {"inputs": design.width})
