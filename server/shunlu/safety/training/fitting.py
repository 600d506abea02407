"""Calibrated trees for one outcome, from arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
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

_GAP_SHARE = 0.08
_PERIODS = 10 * FOLDS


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
    examples: Examples,
    categorical: Sequence[int] = (),
    guessed: Matrix | None = None,
    rising: Sequence[int] = (),
) -> Fitted:
    """Cross-validation picks the number of trees and calibrates; then all the rows are fitted.

    `guessed` rows are taken for positives in fitting. They neither pick nor calibrate anything.
    More of a `rising` column never lowers the chance.
    """
    folds, weights = _folds(examples), examples.scaled_weights()
    grow = partial(_boost, categorical=categorical, guessed=guessed, rising=rising)
    # Most tables want few trees, and are spared the long run.
    for counts in (TREE_COUNTS[:4], TREE_COUNTS):
        unseen = np.empty((len(counts), len(examples)))
        for fold in range(FOLDS):
            booster = grow(examples.take(folds != fold), counts[-1])
            unseen[:, folds == fold] = _staged(booster, examples.features[folds == fold], counts)
        losses = np.logaddexp(0, np.where(examples.happened, -unseen, unseen)) @ weights
        if (best := int(losses.argmin())) < len(counts) - 1:
            break
    platt = fit_platt(unseen[best], examples.happened, weights)
    if platt.slope <= 0:  # The trees have learned nothing that holds, so all get the usual rate.
        platt = Platt(0.0, float(special.logit(np.average(examples.happened, weights=weights))))
    booster = grow(examples, TREE_COUNTS[best])
    return Fitted(booster, platt, 0 if guessed is None else len(guessed))


def with_gaps(examples: Examples, parts: Sequence[Sequence[int]]) -> Examples:
    """A copy stays in the fold of its source."""
    features, sources = gapped(examples.features, parts)
    if examples.groups is None:
        examples = replace(examples, groups=np.arange(len(examples)))
    return replace(examples.take(sources), features=features)


def gapped(features: Matrix, parts: Sequence[Sequence[int]]) -> tuple[Matrix, NDArray[np.intp]]:
    """Adds copies of some rows that lack one part, such as chat. Says which row each came from.

    A model that never saw a value missing would take it for zero.
    """
    random, end = np.random.default_rng(0), len(features)
    copied = [
        (np.flatnonzero(random.random(end) < _GAP_SHARE), part)
        for part in parts
        if part and np.isnan(features[:, part]).all(axis=1).mean() < _GAP_SHARE
    ]
    sources = np.concatenate([np.arange(end), *(rows for rows, _ in copied)])
    result = features[sources]
    for rows, part in copied:
        result[end : end + len(rows), part] = np.nan
        end += len(rows)
    return result, sources


def self_train(
    examples: Examples,
    unlabelled: Matrix,
    categorical: Sequence[int] = (),
    rising: Sequence[int] = (),
) -> Fitted:
    """Fits, adds `confident_positives` of the unlabelled rows, and fits again.

    The guesses never leave this function, so they cannot enter an evaluation. Keep the rows of
    the test's period out of `unlabelled`.
    """
    first = fit_trees(examples, categorical, None, rising)
    sure = confident_positives(first.chances(unlabelled), int(examples.happened.sum()))
    return fit_trees(examples, categorical, unlabelled[sure], rising) if len(sure) else first


def confident_positives(chances: NDArray[Any], labelled_positives: int) -> NDArray[np.intp]:
    """The surest rows. Their weight in all never passes that of the labelled positives."""
    surest = np.argsort(-chances, kind="stable")[: int(labelled_positives / GUESS_WEIGHT)]
    return surest[chances[surest] >= CONFIDENT]


def _folds(examples: Examples) -> NDArray[np.int64]:
    """Periods, dealt out in turn, since neighbours in time share more than the future will."""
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
    ranks = firsts.argsort().argsort()
    folds = ranks * _PERIODS // len(ranks) % FOLDS
    for kind in (is_positive, ~is_positive):
        if 2 * np.bincount(folds[kind], minlength=1).max() > kind.sum():
            # One fold would hold most of what there is to learn from.
            folds[np.lexsort((ranks, is_positive))] = np.arange(len(ranks)) % FOLDS
            break
    return folds[group_of]


def _boost(
    examples: Examples,
    trees: int,
    *,
    categorical: Sequence[int],
    guessed: Matrix | None,
    rising: Sequence[int],
) -> lightgbm.Booster:
    features, happened, weights = examples.features, examples.happened, examples.scaled_weights()
    if guessed is not None:
        weight = GUESS_WEIGHT * np.median(weights[happened])
        features = np.concatenate([features, guessed])
        weights = np.append(weights, np.full(len(guessed), weight))
        happened = np.append(happened, np.ones(len(guessed), np.bool_))
    rows = lightgbm.Dataset(features, happened, weight=weights, categorical_feature=[*categorical])
    settings = _settings(happened)
    if rising:
        settings["monotone_constraints"] = [int(at in rising) for at in range(features.shape[1])]
    return boost(rows, trees, **settings)


def _settings(happened: NDArray[np.bool_]) -> dict[str, Any]:
    """Labels are scarce, so the trees stay small until the rarer outcome has many rows."""
    leaves = int(np.clip(min(happened.sum(), (~happened).sum()) // 60, 6, 31))
    return {
        "objective": "binary",
        "learning_rate": 0.08,
        "num_leaves": leaves,
        "max_depth": 3 if leaves <= 8 else 6,
        "feature_fraction": 0.7,
        "lambda_l2": 5.0,
        "min_data_in_bin": 1,
        "min_data_in_leaf": min(10, max(2, len(happened) // 15)),
    }


def _staged(
    booster: lightgbm.Booster, features: Matrix, counts: Sequence[int]
) -> NDArray[np.float64]:
    """The scores after each count of trees."""
    steps = np.zeros((len(counts), len(features)))
    for at, (first, last) in enumerate(pairwise((0, *counts))):
        if first < booster.num_trees():
            steps[at] = _raw(booster, features, start_iteration=first, num_iteration=last - first)
    return steps.cumsum(axis=0)


def _raw(booster: lightgbm.Booster, features: Matrix, **trees: Any) -> NDArray[np.float64]:
    return np.asarray(booster.predict(features, raw_score=True, num_threads=1, **trees))
