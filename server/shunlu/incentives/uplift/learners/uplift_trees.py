"""Uplift trees and forests, which split where the arms' outcomes diverge.

A split criterion is a function of each arm's mean outcome, [control and treatments, ...].
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.incentives.uplift.design import fit_design
from shunlu.incentives.uplift.learners.multi_output_forest import NO_CHILD, Tree, mean_to_onnx
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows, at_most

Criterion = Callable[[Floats], Floats]

BINS = 16
TREES, MAX_ROWS_PER_TREE = 40, 50_000
TREE_DEPTH, FOREST_DEPTH = 3, 5


def kullback_leibler(means: Floats) -> Floats:
    probabilities = means.clip(1e-6, 1 - 1e-6)
    yes, no = (special.rel_entr(each[1:], each[0]) for each in (probabilities, 1 - probabilities))
    return np.asarray((yes + no).sum(axis=0))


def squared_distance(means: Floats) -> Floats:
    return np.asarray(((means[1:] - means[0]) ** 2).sum(axis=0))


def best_arm(means: Floats) -> Floats:
    """Contextual treatment selection (CTS) scores a node by its best arm's mean outcome."""
    return np.asarray(means.max(axis=0))


def divergence_tree(task: UpliftTask) -> ArmModel:
    return _fit(task, _divergence(task), 1, TREE_DEPTH)


def divergence_forest(task: UpliftTask) -> ArmModel:
    return _fit(task, _divergence(task), TREES, FOREST_DEPTH)


def cts_tree(task: UpliftTask) -> ArmModel:
    return _fit(task, best_arm, 1, TREE_DEPTH)


def cts_forest(task: UpliftTask) -> ArmModel:
    return _fit(task, best_arm, TREES, FOREST_DEPTH)


def _divergence(task: UpliftTask) -> Criterion:
    return squared_distance if task.trial.is_money else kullback_leibler


def _fit(task: UpliftTask, criterion: Criterion, count: int, depth: int) -> ArmModel:
    trial, random = task.trial, np.random.default_rng(task.seed)
    everyone = np.arange(len(trial))
    sample = trial.features[at_most(everyone, MAX_ROWS_PER_TREE, task.seed)]
    design = fit_design(sample, trial.schema.categorical)
    cuts = np.quantile(design.of(sample), np.arange(BINS) / BINS, axis=0, method="lower").T
    bins = [
        np.searchsorted(edges, column).astype(np.uint8)
        for edges, column in zip(cuts, design.of(trial.features).T, strict=True)
    ]
    outcomes = trial.outcomes
    if trial.is_money:  # What is the same under every arm is only noise to an uplift.
        outcomes = outcomes - (task.propensities * task.expected).sum(axis=1)
    least = float(np.clip(trial.arm_sizes.min() / 50, 5, 200))
    builder = _TreeBuilder(
        np.column_stack(bins), cuts, task, task.weights(), outcomes, criterion, least
    )

    width = len(cuts)
    if count == 1:
        trees = [builder.grow(everyone, depth, lambda: np.arange(width))]
    else:
        size, tried = min(len(trial) // 2, MAX_ROWS_PER_TREE), max(width // 3, min(width, 5))
        samples = (random.choice(len(trial), size, replace=False) for _ in range(count))
        trees = [builder.grow(s, depth, lambda: random.permutation(width)[:tried]) for s in samples]

    def predict(features: Matrix) -> Floats:
        rows = design.of(features)
        return np.asarray(sum(tree.predict(rows) for tree in trees) / len(trees))

    return ArmModel(
        predict,
        lambda graph, features: mean_to_onnx(graph, trees, design.to_onnx(graph, features)),
        {"trees": count, "depth": depth, "split": criterion.__name__},
    )


@dataclass(frozen=True)
class _TreeBuilder:
    bins: NDArray[np.uint8]
    cuts: Matrix  # [columns, BINS]: the largest value in each bin but the last.
    task: UpliftTask
    weights: Floats
    outcomes: Floats
    criterion: Criterion
    least_rows: float  # The minimum of each arm in a leaf, and the weight of the parent's prior.

    def grow(self, rows: Rows, depth: int, columns_to_try: Callable[[], Rows]) -> Tree:
        nodes: list[Any] = []
        trial = self.task.trial

        def add(rows: Rows, prior: Floats, depth: int) -> int:
            arms, weights, count = trial.arms[rows], self.weights[rows], len(prior)
            sums = np.bincount(arms, weights * self.outcomes[rows], count)
            means = self._shrunk(sums, np.bincount(arms, weights, count), prior)
            node, uplifts = len(nodes), means[1:] - means[0]
            nodes.append((NO_CHILD, NO_CHILD, 0, 0.0, uplifts))
            if depth and (split := self._best_split(rows, means, columns_to_try())):
                column, last_bin = split
                goes_left = self.bins[rows, column] <= last_bin
                children = [add(rows[side], means, depth - 1) for side in (goes_left, ~goes_left)]
                nodes[node] = (*children, column, self.cuts[column, last_bin], uplifts)
            return node

        add(rows, np.full(len(trial.arm_names), self.outcomes[rows].mean()), depth)
        return Tree(*map(np.array, zip(*nodes, strict=True)))

    def _best_split(self, rows: Rows, means: Floats, columns: Rows) -> tuple[int, int] | None:
        shape = len(means), len(columns), BINS + 1
        histograms = self.task.trial.arms[rows, None] * len(columns) + np.arange(len(columns))
        slots = (histograms * (BINS + 1) + self.bins[rows][:, columns]).ravel()
        weights = self.weights[rows]
        histogram_sums = [
            np.bincount(slots, np.repeat(each, len(columns)), np.prod(shape)).reshape(shape)
            for each in (weights * self.outcomes[rows], weights)
        ]
        left = np.cumsum(histogram_sums, axis=-1)
        after, is_allowed = np.zeros(shape[1:]), np.ones(shape[1:], bool)
        for sums, sizes in (left, left[..., -1:] - left):
            side_means = self._shrunk(sums, sizes, means[:, None, None])
            after += sizes.sum(axis=0) / weights.sum() * self.criterion(side_means)
            is_allowed &= (sizes >= self.least_rows).all(axis=0)
        gains = np.where(is_allowed, after - self.criterion(means), 0)
        column, last_bin = np.unravel_index(gains.argmax(), gains.shape)
        return (int(columns[column]), int(last_bin)) if gains.max() > 0 else None

    def _shrunk(self, sums: NDArray[Any], sizes: NDArray[Any], prior: Floats) -> Floats:
        return np.asarray((sums + self.least_rows * prior) / (sizes + self.least_rows))
