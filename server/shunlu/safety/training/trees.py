"""Trains calibrated LightGBM trees for one binary outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shunlu.errors import InvalidInput
from shunlu.learning.boosting import boost
from shunlu.learning.calibration import Platt, fit_platt

Matrix = NDArray[np.float32]

FOLDS = 4
MIN_OF_EACH = FOLDS
TREE_COUNTS = (20, 40, 70, 100, 150, 200, 300)

_DROPOUT_SHARE = 0.08
_PERIODS = 10 * FOLDS
# This is the prior's standard deviation in log odds. It keeps a few rows from moving a model far.
_INTERCEPT_PRIOR_STD = 0.5


@dataclass(frozen=True)
class LabelledRows:
    """The rows are in time order, if they have times."""

    features: Matrix
    happened: NDArray[np.bool_]
    weights: NDArray[np.float64]
    """Each row stands for this many cases, as `Label.weight` says."""
    groups: NDArray[Any] | None = None
    """Rows of one group, such as the windows of a trip, stay in one fold."""

    def __len__(self) -> int:
        return len(self.happened)

    def take(self, rows: NDArray[Any]) -> "LabelledRows":
        groups = None if self.groups is None else self.groups[rows]
        return LabelledRows(self.features[rows], self.happened[rows], self.weights[rows], groups)


@dataclass(frozen=True)
class CalibratedTrees:
    booster: lightgbm.Booster
    platt: Platt

    def raw_scores(self, features: Matrix) -> NDArray[np.float64]:
        """Returns calibrated log odds."""
        if not len(features):
            return np.empty(0)
        return self.platt.slope * _raw(self.booster, features) + self.platt.shift

    def probabilities(self, features: Matrix) -> NDArray[np.float64]:
        return np.asarray(special.expit(self.raw_scores(features)))

    def intercept_shift(self, rows: LabelledRows) -> float:
        """Returns the most probable change of intercept given those rows, in log odds."""
        if not len(rows):
            return 0.0
        scores = self.raw_scores(rows.features)
        # Unequal weights are scaled to their effective sample size.
        weights = rows.weights * rows.weights.sum() / (rows.weights**2).sum()

        def gradient(shift: float) -> float:
            residuals = rows.happened - special.expit(scores + shift)
            return float(weights @ residuals - shift / _INTERCEPT_PRIOR_STD**2)

        return float(optimize.brentq(gradient, -100, 100))

    def shifted(self, shift: float) -> "CalibratedTrees":
        return replace(self, platt=Platt(self.platt.slope, self.platt.shift + shift))


def fit_trees(
    rows: LabelledRows,
    categorical: Sequence[int] = (),
    monotone: Sequence[int] = (),
    train_only: LabelledRows | None = None,
) -> CalibratedTrees:
    """Cross-validation chooses the number of trees and calibrates. The final fit uses every row.

    More of a `monotone` column never lowers the probability. `train_only` rows never validate.
    """
    folds, weights = _folds(rows), rows.weights / rows.weights.mean()
    grow = partial(_boost, categorical=categorical, monotone=monotone, extra=train_only)
    # Most tables need few trees, so the longer run is tried only if the shorter one was too short.
    for counts in (TREE_COUNTS[:4], TREE_COUNTS):
        out_of_fold = np.empty((len(counts), len(rows)))
        for fold in range(FOLDS):
            booster = grow(rows.take(folds != fold), counts[-1])
            out_of_fold[:, folds == fold] = _staged(booster, rows.features[folds == fold], counts)
        losses = np.logaddexp(0, np.where(rows.happened, -out_of_fold, out_of_fold)) @ weights
        if (best := int(losses.argmin())) < len(counts) - 1:
            break
    platt = fit_platt(out_of_fold[best], rows.happened, weights)
    if platt.slope <= 0:  # The trees do not generalise, so every row gets the base rate.
        platt = Platt(0.0, float(special.logit(np.average(rows.happened, weights=weights))))
    return CalibratedTrees(grow(rows, TREE_COUNTS[best]), platt)


def with_dropout(rows: LabelledRows, parts: Sequence[Sequence[int]]) -> LabelledRows:
    """Applies `drop_groups`, keeping each copy in the fold of its source row."""
    features, sources = drop_groups(rows.features, parts)
    if rows.groups is None:
        rows = replace(rows, groups=np.arange(len(rows)))
    return replace(rows.take(sources), features=features)


def drop_groups(
    features: Matrix, parts: Sequence[Sequence[int]]
) -> tuple[Matrix, NDArray[np.intp]]:
    """Adds copies of some rows with one feature group blanked, and gives each row's source.

    A model that never saw a group such as the chat missing would take missing for zero.
    """
    random, end = np.random.default_rng(0), len(features)
    copied = [
        (np.flatnonzero(random.random(end) < _DROPOUT_SHARE), part)
        for part in parts
        if part and np.isnan(features[:, part]).all(axis=1).mean() < _DROPOUT_SHARE
    ]
    sources = np.concatenate([np.arange(end), *(rows for rows, _ in copied)])
    result = features[sources]
    for rows, part in copied:
        result[end : end + len(rows), part] = np.nan
        end += len(rows)
    return result, sources


def _folds(rows: LabelledRows) -> NDArray[np.int64]:
    """Assigns blocks of time to folds in turn, since neighbouring rows are correlated."""
    groups = np.arange(len(rows)) if rows.groups is None else rows.groups
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    is_positive = np.bincount(group_of, rows.happened, len(firsts)) > 0
    positives = int(is_positive.sum())
    negatives = len(np.unique(group_of[~rows.happened]))
    if min(positives, negatives) < MIN_OF_EACH:
        message = (
            f"it happened in {positives:,} of the labelled cases and not in {negatives:,}; "
            f"training needs {MIN_OF_EACH} of each."
        )
        raise InvalidInput("TOO_FEW_LABELS", message)
    ranks = firsts.argsort().argsort()
    folds = ranks * _PERIODS // len(ranks) % FOLDS
    for kind in (is_positive, ~is_positive):
        if 2 * np.bincount(folds[kind], minlength=1).max() > kind.sum():
            # One fold would hold most of a class, so the folds are stratified instead.
            folds[np.lexsort((ranks, is_positive))] = np.arange(len(ranks)) % FOLDS
            break
    return folds[group_of]


def _boost(
    rows: LabelledRows,
    trees: int,
    *,
    categorical: Sequence[int],
    monotone: Sequence[int],
    extra: LabelledRows | None,
) -> lightgbm.Booster:
    parts = [rows] if extra is None else [rows, extra]
    features = np.concatenate([part.features for part in parts])
    happened = np.concatenate([part.happened for part in parts])
    weights = np.concatenate([part.weights for part in parts]) / rows.weights.mean()
    # Labels are scarce, so the trees stay small until the rarer class has many rows.
    leaves = int(np.clip(min(happened.sum(), (~happened).sum()) // 60, 6, 31))
    constraints = [int(at in monotone) for at in range(features.shape[1])]
    return boost(
        lightgbm.Dataset(features, happened, weight=weights, categorical_feature=[*categorical]),
        trees,
        objective="binary",
        learning_rate=0.08,
        num_leaves=leaves,
        max_depth=3 if leaves <= 8 else 6,
        feature_fraction=0.7,
        lambda_l2=5.0,
        min_data_in_bin=1,
        min_data_in_leaf=min(10, max(2, len(happened) // 15)),
        monotone_constraints=constraints if monotone else None,
    )


def _staged(
    booster: lightgbm.Booster, features: Matrix, counts: Sequence[int]
) -> NDArray[np.float64]:
    """Returns the raw scores after each count of trees."""
    steps = np.zeros((len(counts), len(features)))
    for at, (first, last) in enumerate(pairwise((0, *counts))):
        if first < booster.num_trees():
            steps[at] = _raw(booster, features, start_iteration=first, num_iteration=last - first)
    return steps.cumsum(axis=0)


def _raw(booster: lightgbm.Booster, features: Matrix, **trees: Any) -> NDArray[np.float64]:
    return np.asarray(booster.predict(features, raw_score=True, num_threads=1, **trees))
