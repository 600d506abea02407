"""The base learner of the meta-learners: ridge regression, with boosted trees on its residuals.

An uplift is a difference of two models, and has the noise of both. So the linear part fits what is
smooth, and trees are added only while the validation loss falls.
"""

import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.linear_model import LogisticRegression, RidgeCV

from shunlu.incentives.uplift.design import DesignEncoder, fit_design, to_float64
from shunlu.incentives.uplift.trial import (
    Floats,
    Matrix,
    Rows,
    at_most,
    stratified_folds,
)
from shunlu.learning.boosting import boost
from shunlu.learning.forest import read_forest
from shunlu.learning.graph import GraphBuilder
from shunlu.learning.tree_graph import ensemble

PENALTIES = np.logspace(-1, 6, 15)
MAX_LINEAR_ROWS = 100_000
FEW_ROWS = 1_000  # With fewer, one validation fold is too noisy to choose the number of trees.
MAX_TREES, PATIENCE_TREES = 400, 20
LEAST_LEAF_ROWS = 10
LEARNING_RATE = 0.08
MIN_PROBABILITY = 1e-6


class Regression:
    """It has the methods that econml calls. Binary targets are fitted as log odds."""

    def __init__(self, categorical: Sequence[int], seed: int) -> None:
        self._categorical = list(categorical)
        self._seed = seed

    def fit(
        self, features: NDArray[Any], targets: NDArray[Any], weights: Floats | None = None
    ) -> Self:
        features, targets = np.asarray(features, np.float32), np.asarray(targets, np.float64)
        self._is_logistic = bool(np.isin(targets, (0, 1)).all())
        weights = np.ones(len(targets)) if weights is None else weights / weights.mean()
        self._design: DesignEncoder | None = None
        self._shift = self._intercept(targets)
        if np.ptp(targets):
            sample = at_most(np.arange(len(targets)), MAX_LINEAR_ROWS, self._seed)
            self._fit_linear(features[sample], targets[sample], weights[sample])
        can_split = np.ptp(targets) and len(targets) >= 2 * LEAST_LEAF_ROWS
        self._trees = self._fit_trees(features, targets, weights) if can_split else None
        return self

    def margin(self, features: NDArray[Any]) -> Floats:
        """Returns the log odds of a binary target, or else the predicted value."""
        features = np.asarray(features, np.float32)
        margin = self._linear(features)
        if self._trees:
            margin += np.asarray(self._trees.predict(features, raw_score=True, num_threads=1))
        return margin

    def predict(self, features: NDArray[Any]) -> Floats:
        margin = self.margin(features)
        return np.asarray(special.expit(margin)) if self._is_logistic else margin

    def predict_proba(self, features: NDArray[Any]) -> Floats:
        probabilities = self.predict(features)
        return np.column_stack([1 - probabilities, probabilities])

    def margin_to_onnx(self, graph: GraphBuilder, features: str) -> str:
        if self._design:
            design, slopes = self._design.to_onnx(graph, features), self._slopes
            linear = graph.add("MatMul", design, graph.constant(slopes[:, None]))
        else:
            rows = graph.add("Shape", features, end=1)
            shape = graph.add("Concat", rows, graph.constant([1], np.int64), axis=0)
            linear = graph.add("Expand", graph.constant(0), shape)
        margin = graph.add("Add", linear, graph.constant(self._shift))
        if not self._trees:
            return margin
        forest = read_forest(self._trees).for_whole_codes()
        values = [leaf.value for leaf in forest.leaves]
        trees = ensemble(graph, forest, to_float64(graph, features), [0] * len(values), values)
        return graph.add("Add", margin, trees)

    def to_onnx(self, graph: GraphBuilder, features: str) -> str:
        """Adds the nodes that compute `predict`, as one column."""
        margin = self.margin_to_onnx(graph, features)
        return graph.add("Sigmoid", margin) if self._is_logistic else margin

    def _linear(self, features: Matrix) -> Floats:
        if not self._design:
            return np.full(len(features), self._shift)
        batches = np.array_split(features, 1 + len(features) // MAX_LINEAR_ROWS)
        return np.concatenate([self._design.of(b) @ self._slopes for b in batches]) + self._shift

    def _fit_linear(self, features: Matrix, targets: Floats, weights: Floats) -> None:
        if not np.ptp(targets):
            return
        self._design = fit_design(features, self._categorical)
        design, mean = self._design.of(features).astype(np.float64), targets.mean()
        linear = RidgeCV(PENALTIES).fit(design, targets, weights)
        if self._is_logistic:
            # Leave-one-out is cheap only for ridge, so its penalty is converted to a logistic one.
            penalty = linear.alpha_ * mean * (1 - mean)
            linear = LogisticRegression(C=1 / penalty, solver="newton-cholesky")
            # The solver warns when features without signal leave it at its starting point.
            with warnings.catch_warnings(action="ignore"):
                linear.fit(design, targets, weights)
        self._slopes: Floats = linear.coef_.ravel()
        self._shift = float(np.ravel(linear.intercept_)[0])

    def _intercept(self, targets: Floats) -> float:
        mean = targets.mean()
        log_odds = special.logit(np.clip(mean, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        return float(log_odds if self._is_logistic else mean)

    def _fit_trees(self, features: Matrix, targets: Floats, weights: Floats) -> lightgbm.Booster:
        start, count = self._linear(features), len(targets)
        settings: dict[str, Any] = {
            "objective": "binary" if self._is_logistic else "regression",
            "learning_rate": LEARNING_RATE,
            "num_leaves": int(np.clip(count**0.5 / 25, 6, 31)),
            "min_data_in_leaf": int(np.clip(count / 100, LEAST_LEAF_ROWS, 200)),
            "lambda_l2": 5,
            "max_bin": 63,
            "seed": self._seed,
        }

        def dataset(rows: Rows, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                features[rows],
                targets[rows],
                reference=like,
                weight=weights[rows],
                init_score=start[rows],
                categorical_feature=self._categorical,
            )

        def trees_wanted(train: Rows, validation: Rows) -> int:
            rows = dataset(train)
            stopping = {"early_stopping_round": PATIENCE_TREES}
            return boost(
                rows, MAX_TREES, dataset(validation, rows), **settings | stopping
            ).num_trees()

        folds = islice(stratified_folds([targets], 4, self._seed), 3 if count < FEW_ROWS else 1)
        trees = round(np.mean([trees_wanted(*fold) for fold in folds]))
        return boost(dataset(np.arange(count)), trees, **settings)


class TreesOnly(Regression):
    """This base learner has no linear part, and serves a model with the arm as a feature.

    Trees find an interaction of the arm and a feature by first splitting on either. Once a linear
    part has fitted both main effects, no such split gains anything.
    """

    def _fit_linear(self, features: Matrix, targets: Floats, weights: Floats) -> None:
        pass


def with_arms(features: Matrix, arms: Rows | int, count: int) -> Matrix:
    """Follows the features with a 0 or 1 for each of `count` arms."""
    indicators = np.eye(count, dtype=np.float32)[arms]
    return np.hstack([features, np.broadcast_to(indicators, (len(features), count))])


def under_arm(graph: GraphBuilder, features: str, arm: int, count: int) -> str:
    """Adds the nodes that compute `with_arms` for one arm."""
    for value in np.eye(count)[arm]:
        one_more = graph.constant([0, 0, 0, 1], np.int64)
        features = graph.add("Pad", features, one_more, graph.constant(value, np.float32))
    return features
