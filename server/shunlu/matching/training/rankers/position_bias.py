"""Estimates position bias: the effect on an outcome of where in the list its row was shown.

Rows at the top do better for two reasons: people look there, and the ranker that made the log put
good rows there. Rates by position confound the two. The effect is identifiable because similar rows
land in different positions, depending on what else is in their group.
"""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shunlu.learning.boosting import boost
from shunlu.learning.examples import Examples

KNOTS = (1, 2, 3, 5, 10, 20, 50, 100)
MIN_ROWS = 200
MIN_OF_EACH_CLASS = 20


@dataclass(frozen=True)
class PositionBias:
    """Holds log odds relative to position 1, as a linear spline in the position's logarithm."""

    at_knots: tuple[float, ...] = (0.0,) * len(KNOTS)

    def offsets(self, examples: Examples) -> NDArray[np.float64]:
        if examples.positions is None:
            return np.zeros(len(examples))
        return np.interp(np.log(examples.positions), np.log(KNOTS), self.at_knots)

    def weights(self, examples: Examples) -> NDArray[np.float32]:
        """Down-weights each negative by the factor that restores the odds of position 1."""
        return np.where(examples.labels, 1, np.exp(self.offsets(examples))).astype(np.float32)

    def by_position(self) -> dict[str, float]:
        return {str(knot): round(x, 3) for knot, x in zip(KNOTS, self.at_knots, strict=True)}


@dataclass(frozen=True)
class RankingTask:
    """Holds what every ranker learns from, and the position bias that it must correct for."""

    train: Examples
    validation: Examples
    bias: PositionBias
    seed: int


def estimate_position_bias(examples: Examples, seed: int = 0) -> PositionBias | None:
    """Returns the bias, or None if there are no positions or too few rows.

    It is a logistic regression of the label on the position, which controls for the label and the
    position that the features predict. What one control misses of a row's relevance, the other
    tends to catch.
    """
    is_odd = examples.group_numbers() % 2 == 1
    halves = examples.labels[is_odd], examples.labels[~is_odd]
    if examples.positions is None or any(
        len(half) < MIN_ROWS / 2 or min(half.sum(), (~half).sum()) < MIN_OF_EACH_CLASS / 2
        for half in halves
    ):
        return None
    depth = np.log(examples.positions)
    relevance = _cross_fitted(examples, is_odd, examples.labels, "binary", seed)
    expected_depth = _cross_fitted(examples, is_odd, depth, "regression", seed)
    controls = np.column_stack(
        [np.ones(len(depth)), relevance - relevance.mean(), _ramps(expected_depth)]
    )
    drops = _fit_drops(controls, _ramps(depth), examples.labels)
    return PositionBias((0.0, *(0 - np.cumsum(drops)).tolist()))


def _cross_fitted(
    examples: Examples, is_odd: NDArray[np.bool_], target: NDArray[Any], objective: str, seed: int
) -> NDArray[np.float64]:
    """Returns out-of-fold predictions of the target, from two folds."""
    predicted = np.empty(len(examples))
    for half in (is_odd, ~is_odd):
        data = lightgbm.Dataset(
            examples.features[half], target[half], categorical_feature=examples.categorical_columns
        )
        trees = boost(data, 100, objective=objective, num_leaves=8, lambda_l2=10, seed=seed)
        predicted[~half] = trees.predict(examples.features[~half], raw_score=True, num_threads=1)
    return predicted


def _ramps(depth: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the spline's basis: a column for each segment, which rises from 0 to 1 along it."""
    knots = np.log(KNOTS)
    return np.clip((depth[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _fit_drops(
    controls: NDArray[np.float64], ramps: NDArray[np.float64], labels: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Fits each segment's drop in log odds. scikit-learn cannot keep the drops non-negative."""
    design = np.column_stack([controls, -ramps])
    free = controls.shape[1]
    ridge = np.r_[0, np.ones(design.shape[1] - 1)]

    def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ weights
        loss = np.logaddexp(0, logits).sum() - logits[labels].sum() + ridge @ weights**2 / 2
        return loss, (special.expit(logits) - labels) @ design + ridge * weights

    bounds = [(None, None)] * free + [(0, None)] * ramps.shape[1]
    fit = optimize.minimize(loss_and_gradient, np.zeros(len(ridge)), jac=True, bounds=bounds)
    return np.asarray(fit.x[free:])
