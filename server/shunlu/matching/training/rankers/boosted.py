"""Trains the LightGBM rankers, and the trees whose leaves are features of other rankers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit

from shunlu.errors import InvalidInput
from shunlu.learning.boosting import boost
from shunlu.learning.examples import Examples
from shunlu.learning.forest import read_forest
from shunlu.learning.model import TabularModel
from shunlu.learning.parity import TOLERANCE
from shunlu.learning.tree_graph import build_model
from shunlu.matching.training.rankers.position_bias import PositionBias, RankingTask

TREES = 100
LEAF_CHOICES = (2, 4, 8, 16, 32, 64)
ENCODER_TREES, ENCODER_LEAVES = 20, 50
MAX_ROWS_IN_GROUP = 10_000  # LightGBM's limit for lambdarank.
_BINARY: dict[str, Any] = {"objective": "binary", "metric": "binary_logloss", "lambda_l2": 10}
_LAMBDARANK = {"objective": "lambdarank", "metric": "ndcg", "eval_at": [5], "lambda_l2": 1}


def gbdt(task: RankingTask) -> TabularModel:
    return _model_of(classifier(task))


def lambdarank(task: RankingTask) -> TabularModel:
    train = _graded(task.train, task.bias)
    grow = partial(
        boost, train, TREES, _graded(task.validation, task.bias), seed=task.seed, **_LAMBDARANK
    )
    return _model_of(_best_size(grow, lambda metrics: -metrics["ndcg@5"]))


def classifier(task: RankingTask) -> lightgbm.Booster:
    train = _labelled(task.train, task.bias)
    grow = partial(
        boost, train, TREES, _labelled(task.validation, task.bias), seed=task.seed, **_BINARY
    )
    return _best_size(grow, lambda metrics: metrics["binary_logloss"])


def trees_of_continuous_features(task: RankingTask) -> lightgbm.Booster:
    examples = task.train
    features = examples.features.copy()
    features[:, examples.categorical_columns] = 0
    data = lightgbm.Dataset(features, examples.labels, weight=task.bias.weights(task.train))
    return boost(data, ENCODER_TREES, num_leaves=ENCODER_LEAVES, seed=task.seed, **_BINARY)


def _best_size(
    grow: Callable[..., lightgbm.Booster], loss: Callable[[dict[str, float]], float]
) -> lightgbm.Booster:
    """Doubles the number of leaves until the validation loss has failed to fall twice in a row."""
    grown, losses = [], []
    for leaves in LEAF_CHOICES:
        grown.append(grow(num_leaves=leaves))
        losses.append(loss(grown[-1].best_score["validation"]))
        if np.argmin(losses) < len(losses) - 2:
            break
    return grown[np.argmin(losses)]


def _labelled(examples: Examples, bias: PositionBias) -> lightgbm.Dataset:
    return lightgbm.Dataset(
        examples.features,
        examples.labels,
        weight=bias.weights(examples),
        categorical_feature=examples.categorical_columns,
        free_raw_data=False,
    )


def _graded(examples: Examples, bias: PositionBias) -> lightgbm.Dataset:
    sizes = examples.group_sizes()
    if sizes.max() > MAX_ROWS_IN_GROUP:
        message = (
            f"lambdarank takes groups of up to {MAX_ROWS_IN_GROUP:,} rows, not {sizes.max():,}."
        )
        raise InvalidInput("BAD_GROUPS", message)
    if not np.diff(examples.grades)[np.diff(examples.groups) == 0].any():
        message = "lambdarank needs groups whose rows differ in grade. Is the group column right?"
        raise InvalidInput("BAD_GROUPS", message)
    return lightgbm.Dataset(
        examples.features,
        examples.grades,
        group=sizes,
        # The trees learn only what the positions leave unexplained.
        init_score=bias.offsets(examples),
        categorical_feature=examples.categorical_columns,
        free_raw_data=False,
    )


def _model_of(trees: lightgbm.Booster) -> TabularModel:
    forest = replace(read_forest(trees).for_whole_codes(), is_logistic=True)
    return TabularModel(
        lambda features: expit(trees.predict(features, raw_score=True, num_threads=1)),
        lambda: build_model(forest, TOLERANCE, leaves=False),
        {"trees": trees.num_trees(), "leaves": trees.params["num_leaves"]},
        forest,
    )
