"""Calibrated trees for one outcome, from arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.errors import InvalidInput
from shunlu.learning.boosting import boost
from shunlu.learning.calibration import Platt, fit_platt

Matrix = NDArray[np.float32]

FOLDS = 4
MIN_OF_EACH = FOLDS
TREE_COUNTS = (20, 40, 70, 100, 150, 200, 300)
CONFIDENT = 0.9
# A guess counts for less than a label.
GUESS_WEIGHT = 0.5

_SETTINGS: dict[str, Any] = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 15,
    "max_depth": 6,
    "feature_fraction": 0.6,
    "lambda_l2": 5.0,
    "min_data_in_bin": 1,
}


@dataclass(frozen=True)
class Examples:
    """Labelled rows, in the order of their time if they have one."""

    features: Matrix
    happened: NDArray[np.bool_]
    weights: NDArray[np.float64] | None = None
    """How many cases each stands for, as `Label.weight` says. Default: one."""
    groups: NDArray[Any] | None = None
    """Rows of one group, such as the windows of a trip, stay in one fold."""

    def __len__(self) -> int:
        return len(self.happened)

    def take(self, rows: NDArray[Any]) -> "Examples":
        weights, groups = (a if a is None else a[rows] for a in (self.weights, self.groups))
        return Examples(self.features[rows], self.happened[rows], weights, groups)

    def scaled_weights(self) -> NDArray[np.float64]:
        """With a mean of 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()


@dataclass(frozen=True)
class Fitted:
    booster: lightgbm.Booster
    platt: Platt
    guessed: int = 0
    """How many positives self-training added."""

    def raw_scores(self, features: Matrix) -> NDArray[np.float64]:
        """Calibrated log odds."""
        if not len(features):
            return np.empty(0)
        return self.platt.slope * _raw(self.booster, features) + self.platt.shift

    def chances(self, features: Matrix) -> NDArray[np.float64]:
        return np.asarray(special.expit(self.raw_scores(features)))


def fit_trees(
    examples: Examples, categorical: Sequence[int] = (), guessed: Matrix | None = None
) -> Fitted:
    """Cross-validation picks the number of trees and calibrates; then all the rows are fitted.

    `guessed` rows are taken for positives in fitting. They neither pick nor calibrate anything.
    """
    folds, weights = _folds(examples), examples.scaled_weights()
    unseen = np.empty((len(TREE_COUNTS), len(examples)))
    for fold in range(FOLDS):
        booster = _boost(examples.take(folds != fold), categorical, guessed, TREE_COUNTS[-1])
        unseen[:, folds == fold] = _staged(booster, examples.features[folds == fold])
    losses = np.logaddexp(0, np.where(examples.happened, -unseen, unseen)) @ weights
    best = int(losses.argmin())
    platt = fit_platt(unseen[best], examples.happened, weights)
    if platt.slope <= 0:  # The trees have learned nothing that holds, so all get the usual rate.
        platt = Platt(0.0, float(special.logit(np.average(examples.happened, weights=weights))))
    booster = _boost(examples, categorical, guessed, TREE_COUNTS[best])
    return Fitted(booster, platt, 0 if guessed is None else len(guessed))


def self_train(examples: Examples, unlabelled: Matrix, categorical: Sequence[int] = ()) -> Fitted:
    """Fits, adds `confident_positives` of the unlabelled rows, and fits again.

    The guesses never leave this function, so they cannot enter an evaluation. Keep the rows of
    the test's period out of `unlabelled`.
    """
    first = fit_trees(examples, categorical)
    sure = confident_positives(first.chances(unlabelled), int(examples.happened.sum()))
    return fit_trees(examples, categorical, unlabelled[sure]) if len(sure) else first


def confident_positives(chances: NDArray[Any], labelled_positives: int) -> NDArray[np.intp]:
    """The surest rows. Their weight in all never passes that of the labelled positives."""
    surest = np.argsort(-chances, kind="stable")[: int(labelled_positives / GUESS_WEIGHT)]
    return surest[chances[surest] >= CONFIDENT]


def _folds(examples: Examples) -> NDArray[np.int64]:
    """Runs of neighbouring groups, so that a fold is a period, with its part of the positives."""
    groups = np.arange(len(examples)) if examples.groups is None else examples.groups
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    is_positive = np.bincount(group_of, examples.happened, len(firsts)) > 0
    positives = int(is_positive.sum())
    negatives = len(np.unique(group_of[~examples.happened]))
    if min(positives, negatives) < MIN_OF_EACH:
        message = (
            f"it happened in {positives:,} of the labelled cases and not in {negatives:,}; "
            f"training needs {MIN_OF_EACH} of each."
        )
        raise InvalidInput("TOO_FEW_LABELS", message)
    folds = np.empty(len(firsts), np.int64)
    in_order = np.argsort(firsts)
    for kind in (True, False):
        members = in_order[is_positive[in_order] == kind]
        folds[members] = np.arange(len(members)) * FOLDS // max(len(members), 1)
    return folds[group_of]


def _boost(
    examples: Examples, categorical: Sequence[int], guessed: Matrix | None, trees: int
) -> lightgbm.Booster:
    features, happened, weights = examples.features, examples.happened, examples.scaled_weights()
    if guessed is not None:
        weight = GUESS_WEIGHT * np.median(weights[happened])
        features = np.concatenate([features, guessed])
        weights = np.append(weights, np.full(len(guessed), weight))
        happened = np.append(happened, np.ones(len(guessed), np.bool_))
    rows = lightgbm.Dataset(features, happened, weight=weights, categorical_feature=[*categorical])
    return boost(rows, trees, min_data_in_leaf=min(30, max(2, len(happened) // 15)), **_SETTINGS)


def _staged(booster: lightgbm.Booster, features: Matrix) -> NDArray[np.float64]:
    """The scores after each of TREE_COUNTS."""
    steps = np.zeros((len(TREE_COUNTS), len(features)))
    for at, (first, last) in enumerate(zip((0, *TREE_COUNTS), TREE_COUNTS, strict=False)):
        if first < booster.num_trees():
            steps[at] = _raw(booster, features, start_iteration=first, num_iteration=last - first)
    return steps.cumsum(axis=0)


def _raw(booster: lightgbm.Booster, features: Matrix, **trees: Any) -> NDArray[np.float64]:
    return np.asarray(booster.predict(features, raw_score=True, num_threads=1, **trees))
