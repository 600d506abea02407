"""The parts of XGBoost's JSON model that inference needs. Its UBJSON has the same layout."""

import math

import msgspec
import numpy as np

from shunlu.learning.forest import Child, FeatureView, Forest, Leaf, TreeSplit
from shunlu.learning.importing.tree_checks import nodes_from_root


class Tree(msgspec.Struct):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    """A leaf keeps its value here."""
    default_left: list[int | bool]
    sum_hessian: list[float]
    categories: list[int] = []
    categories_nodes: list[int] = []
    categories_segments: list[int] = []
    categories_sizes: list[int] = []

    def add_to(self, forest: Forest, weight: float, shift: float) -> None:
        """Raises ValueError or IndexError if the tree is damaged."""
        pairs = zip(self.left_children, self.right_children, strict=True)
        children = [() if left == -1 else (left, right) for left, right in pairs]
        spans = zip(self.categories_segments, self.categories_sizes, strict=True)
        sets = {
            node: tuple(self.categories[start : start + size])
            for node, (start, size) in zip(self.categories_nodes, spans, strict=True)
        }
        with np.errstate(over="ignore"):
            values = np.array(self.split_conditions, np.float32)
            # XGBoost goes left on `x < value`, in float32.
            thresholds = np.nextafter(values, np.float32(-np.inf)).tolist()
            scores = (values * np.float32(weight) + np.float32(shift)).tolist()
        added, first_leaf = dict[int, Child](), len(forest.leaves)
        for node in reversed(nodes_from_root(children)):
            if not (pair := children[node]):
                if not math.isfinite(scores[node] + self.sum_hessian[node]):
                    raise ValueError("a leaf is not a number")
                number, cover = len(forest.leaves) - first_leaf, max(self.sum_hessian[node], 1e-9)
                added[node] = Child(True, len(forest.leaves))
                forest.leaves.append(Leaf(len(forest.roots), number, scores[node], cover))
                continue
            left, right, feature = added[pair[0]], added[pair[1]], self.split_indices[node]
            if not 0 <= feature < forest.feature_count:
                raise ValueError("a split has no feature")
            nan_goes_left = bool(self.default_left[node])
            if node in sets:  # The categories of a set go right.
                if not sets[node] or not 0 <= min(sets[node]) <= max(sets[node]) < 2**24:
                    raise ValueError("a set of categories is wrong")
                view = FeatureView.CATEGORY
                split = TreeSplit(right, left, feature, view, 0.0, sets[node], not nan_goes_left)
            elif math.isnan(thresholds[node]):
                raise ValueError("a threshold is not a number")
            else:
                split = TreeSplit(
                    left, right, feature, threshold=thresholds[node], nan_goes_left=nan_goes_left
                )
            added[node] = Child(False, len(forest.splits))
            forest.splits.append(split)
        if added[0].is_leaf:  # In ONNX every tree starts with a split.
            forest.splits.append(TreeSplit(added[0], added[0], nan_goes_left=True))
        forest.roots.append(len(forest.splits) - 1)


class StoredCategories(msgspec.Struct):
    """These are whole numbers, or else the bytes of names that start at `offsets`."""

    values: list[int]
    offsets: list[int] | None = None


class Encoder(msgspec.Struct):
    enc: list[StoredCategories] = []


class Ensemble(msgspec.Struct):
    trees: list[Tree] = []
    iteration_indptr: list[int] = []
    gbtree_model_param: dict[str, str] = {}
    cats: Encoder = msgspec.field(default_factory=Encoder)


class Booster(msgspec.Struct):
    name: str
    model: Ensemble = msgspec.field(default_factory=Ensemble)
    gbtree: "Booster | None" = None
    """DART wraps a booster, and weighs each of its trees."""
    weight_drop: list[float] = []


class Objective(msgspec.Struct):
    name: str


class Parameters(msgspec.Struct):
    base_score: str
    num_feature: str
    num_class: str = "0"
    num_target: str = "1"


class Learner(msgspec.Struct):
    gradient_booster: Booster
    learner_model_param: Parameters
    objective: Objective
    attributes: dict[str, str] = {}
    feature_names: list[str] = []
    feature_types: list[str] = []

    @property
    def ensemble(self) -> Ensemble:
        return (self.gradient_booster.gbtree or self.gradient_booster).model


class Model(msgspec.Struct):
    learner: Learner
    version: list[int]
