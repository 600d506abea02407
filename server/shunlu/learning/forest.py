"""A LightGBM model as plain splits and leaves, with its quirks spelled out."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput

ZERO_BAND = float(np.float32(1e-35))  # LightGBM reads anything this near to zero as zero.
DUMPED_INFINITY = 1e300
RAW_OBJECTIVES = frozenset(
    [
        "regression",
        "regression_l1",
        "huber",
        "fair",
        "quantile",
        "mape",
        "lambdarank",
        "rank_xendcg",
    ]
)


class FeatureView(Enum):
    """How a split reads its feature."""

    PLAIN = auto()
    ZERO_AS_NAN = auto()
    CATEGORY = auto()  # Cut to a whole number, towards zero.


@dataclass(frozen=True)
class Leaf:
    tree: int
    number: int  # Within its tree, as `pred_leaf` gives it.
    value: float
    cover: float = 1  # How many training rows reached it, or their weight. Above 0.


@dataclass(frozen=True)
class Child:
    is_leaf: bool
    index: int  # Into the forest's leaves or its splits.


@dataclass(frozen=True)
class TreeSplit:
    """Goes left if the feature is at most `threshold` or, as a category, among `categories`."""

    left: Child
    right: Child
    feature: int = 0
    view: FeatureView = FeatureView.PLAIN
    threshold: float = 0.0
    categories: tuple[int, ...] = ()
    nan_goes_left: bool = False


@dataclass
class Forest:
    """The score is the sum of one leaf a tree, through the sigmoid if `is_logistic`."""

    feature_count: int
    is_logistic: bool
    roots: list[int] = field(default_factory=list)
    splits: list[TreeSplit] = field(default_factory=list)
    leaves: list[Leaf] = field(default_factory=list)

    def leaf_values(self) -> NDArray[np.float64]:
        """Returns a row for each leaf number and a column for each tree."""
        table = np.zeros((max(leaf.number for leaf in self.leaves) + 1, len(self.roots)))
        for leaf in self.leaves:
            table[leaf.number, leaf.tree] = leaf.value
        return table

    def for_whole_codes(self) -> "Forest":
        """Returns a forest that exports three nodes fewer, as its categories are whole numbers."""
        splits = [replace(s, view=FeatureView.PLAIN) if s.categories else s for s in self.splits]
        return replace(self, splits=splits)

    def float32_error(self) -> float:
        """Estimates cautiously, by taking the largest sum as rounded at random once a tree."""
        largest_sum = float(np.abs(self.leaf_values()).max(axis=0).sum())
        steepest_slope = 0.25 if self.is_logistic else 1
        return largest_sum * 2**-24 * math.sqrt(len(self.roots)) * steepest_slope


def read_forest(booster: lightgbm.Booster) -> Forest:
    """Reads the trees that `booster.predict` uses: those up to any best iteration."""
    model = booster.dump_model()
    if not model["tree_info"]:
        raise InvalidInput("UNSUPPORTED_MODEL", "the model has no trees; train it first")
    slope = _sigmoid_slope(model.get("objective", "custom"))
    return replace(dumped_forest(model, slope or 1.0), is_logistic=slope is not None)


def dumped_forest(model: dict[str, Any], slope: float = 1.0) -> Forest:
    """Reads what `dump_model` gives, whatever its objective, as `slope` times the raw score."""
    trees = model["tree_info"]
    scale = slope / (len(trees) if model["average_output"] else 1)
    forest = Forest(model["max_feature_idx"] + 1, is_logistic=False)

    def add(node: dict[str, Any]) -> Child:
        if "leaf_coeff" in node:
            raise InvalidInput("UNSUPPORTED_MODEL", "linear trees do not export; unset linear_tree")
        if "leaf_value" in node:
            number, cover = node.get("leaf_index", 0), node.get("leaf_count") or 1
            forest.leaves.append(Leaf(len(forest.roots), number, node["leaf_value"] * scale, cover))
            return Child(True, len(forest.leaves) - 1)
        forest.splits.append(_split(node, add(node["left_child"]), add(node["right_child"])))
        return Child(False, len(forest.splits) - 1)

    for tree in trees:
        root = add(tree["tree_structure"])
        if root.is_leaf:  # In ONNX every tree starts with a split.
            forest.splits.append(TreeSplit(root, root, nan_goes_left=True))
        forest.roots.append(len(forest.splits) - 1)
    return forest


def _sigmoid_slope(objective: str) -> float | None:
    if objective.startswith("binary sigmoid:"):
        return float(objective.partition(":")[2])
    if objective in RAW_OBJECTIVES:
        return None
    raise InvalidInput(
        "UNSUPPORTED_MODEL",
        f"the objective '{objective}' does not export; "
        f"use binary, {', '.join(sorted(RAW_OBJECTIVES))}",
    )


def _split(node: dict[str, Any], left: Child, right: Child) -> TreeSplit:
    feature, missing = node["split_feature"], node["missing_type"]
    if node["decision_type"] == "==":
        categories = tuple(map(int, node["threshold"].split("||")))
        return TreeSplit(left, right, feature, FeatureView.CATEGORY, categories=categories)
    threshold = _threshold(node["threshold"])
    view = FeatureView.ZERO_AS_NAN if missing == "Zero" else FeatureView.PLAIN
    # A column that had no NaN in training reads NaN as zero.
    nan_goes_left = threshold >= 0 if missing == "None" else node["default_left"]
    return TreeSplit(left, right, feature, view, threshold, nan_goes_left=nan_goes_left)


def _threshold(dumped: float) -> float:
    if abs(dumped) >= DUMPED_INFINITY:
        return math.copysign(math.inf, dumped)
    if abs(dumped) <= ZERO_BAND:  # The whole band must go the way that zero goes.
        return ZERO_BAND if dumped >= 0 else math.nextafter(-ZERO_BAND, -math.inf)
    return dumped
