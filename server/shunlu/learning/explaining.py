"""Makes the arrays from which a served model's outputs are explained."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from shunlu.learning.boosting import boost
from shunlu.learning.forest import Forest, read_forest
from shunlu.models.explanations import LINKS, PREFIX
from shunlu.models.repository import Arrays
from shunlu_kernels.tree_shap import Nodes

_SURROGATE_TREES, _SURROGATE_ROWS = 150, 30_000


def exact_explainer(forest: Forest, link: str) -> Arrays:
    """The forest's leaves sum to the model's output on the scale of `link`, one of LINKS."""
    return _arrays(forest, link, is_surrogate=False)


def surrogate_explainer(
    rows: NDArray[np.float32], outputs: NDArray[Any], categorical: Sequence[int], link: str
) -> Arrays:
    """Fits trees to the outputs of a model that is no sum of trees, such as a network."""
    kept = np.random.default_rng(0).permutation(len(rows))[:_SURROGATE_ROWS]
    data = lightgbm.Dataset(
        rows[kept], LINKS[link](outputs[kept]), categorical_feature=list(categorical)
    )
    booster = boost(
        data, _SURROGATE_TREES, objective="regression", num_leaves=24, min_data_in_leaf=5
    )
    return _arrays(read_forest(booster), link, is_surrogate=True)


def tree_nodes(forest: Forest) -> Nodes:
    """Converts a forest for the TreeSHAP kernel."""
    splits = forest.splits
    covers = [0.0] * len(splits) + [leaf.cover for leaf in forest.leaves]
    parent, is_left = np.full(len(covers), -1), np.zeros(len(covers), bool)
    share = np.ones(len(covers))
    for at, split in enumerate(splits):  # Children come before their parents.
        left, right = (c.index + len(splits) * c.is_leaf for c in (split.left, split.right))
        if left != right:  # Or else it only stands in for a tree of one leaf.
            covers[at] = covers[left] + covers[right]
            parent[left] = parent[right] = at
            is_left[left] = True
            share[left], share[right] = covers[left] / covers[at], covers[right] / covers[at]
    return Nodes(
        parent,
        is_left,
        share,
        np.array([split.feature for split in splits]),
        np.array([split.threshold for split in splits], np.float64),
        np.array([split.nan_goes_left for split in splits]),
        np.cumsum([0, *(len(split.categories) for split in splits)]),
        np.array([each for split in splits for each in split.categories], np.int64),
        np.array([leaf.value for leaf in forest.leaves], np.float64),
    )


def _arrays(forest: Forest, link: str, *, is_surrogate: bool) -> Arrays:
    arrays = tree_nodes(forest)._asdict()
    arrays |= {"link": np.array(link), "is_surrogate": np.array(is_surrogate)}
    return {PREFIX + name: array for name, array in arrays.items()}
