"""A forest as ONNX operators."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto

from shunlu.learning.forest import ZERO_BAND, FeatureView, Forest
from shunlu.learning.graph import ML, GraphBuilder, rows_of

BRANCH_LEQ, BRANCH_MEMBER = 0, 6


def build_model(forest: Forest, tolerance: float, *, leaves: bool) -> onnx.ModelProto:
    """Computes in float32, which is faster, unless that could move the score by `tolerance`."""
    is_wide = forest.float32_error() > tolerance
    graph = GraphBuilder(np.float64 if is_wide else np.float32)
    score = (_sum_through_leaves if leaves else summed)(graph, forest)
    if forest.is_logistic:
        score = graph.add("Sigmoid", score)
    if is_wide:
        graph.add("Cast", score, to=TensorProto.FLOAT)
    graph.nodes[-1].output[0] = "score"

    outputs = [rows_of("score", TensorProto.FLOAT)]
    if leaves:
        outputs.append(rows_of("leaves", TensorProto.INT64, len(forest.roots)))
    inputs = [rows_of("features", TensorProto.FLOAT, forest.feature_count)]
    return graph.model("trees", inputs, outputs)


def _features(graph: GraphBuilder) -> str:
    is_wide = graph.floats is np.float64
    return graph.add("Cast", "features", to=TensorProto.DOUBLE) if is_wide else "features"


def summed(graph: GraphBuilder, forest: Forest) -> str:
    """Adds the sum of the trees over "features", in the graph's floats."""
    values, features = [leaf.value for leaf in forest.leaves], _features(graph)
    column = ensemble(graph, forest, features, targets=[0] * len(values), weights=values)
    return graph.add("Squeeze", column, graph.constant([1], np.int64))


def _sum_through_leaves(graph: GraphBuilder, forest: Forest) -> str:
    """Walks the trees once, for "leaves", and looks their values up."""
    trees = [leaf.tree for leaf in forest.leaves]
    numbers = [leaf.number for leaf in forest.leaves]
    reached = ensemble(graph, forest, _features(graph), targets=trees, weights=numbers)
    leaves = graph.add("Cast", reached, to=TensorProto.INT64, output="leaves")
    values = graph.add("GatherElements", graph.constant(forest.leaf_values()), leaves, axis=0)
    return graph.add("ReduceSum", values, graph.constant([1], np.int64), keepdims=0)


def ensemble(
    graph: GraphBuilder, forest: Forest, features: str, targets: list[int], weights: ArrayLike
) -> str:
    """Each leaf that a row reaches adds its weight to its target, a column of the result."""
    splits = forest.splits
    views = [view for view in FeatureView if any(split.view is view for split in splits)]
    blocks = [_view(graph, features, view) for view in views]
    nan_goes_left = [split.nan_goes_left for split in splits]
    if views == [FeatureView.PLAIN] and all(s.nan_goes_left == (s.threshold >= 0) for s in splits):
        # NaN goes wherever zero does. Replacing it once is faster than asking at every split.
        blocks = [graph.add("Where", graph.add("IsNaN", features), graph.constant(0), features)]
        nan_goes_left = []
    modes = [BRANCH_MEMBER if split.categories else BRANCH_LEQ for split in splits]
    members = [member for s in splits if s.categories for member in (*s.categories, np.nan)]
    # Rounding down keeps `x <= threshold` true for the same x.
    exact = np.array([split.threshold for split in splits])
    nearest = exact.astype(graph.floats)
    thresholds = np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest)
    return graph.add(
        "TreeEnsemble",
        graph.add("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0],
        domain=ML,
        n_targets=max(targets) + 1,
        tree_roots=forest.roots,
        nodes_featureids=[views.index(s.view) * forest.feature_count + s.feature for s in splits],
        nodes_modes=graph.tensor(modes, np.uint8),
        nodes_splits=graph.tensor(thresholds),
        membership_values=graph.tensor(members) if members else None,
        nodes_missing_value_tracks_true=nan_goes_left if any(nan_goes_left) else None,
        nodes_trueleafs=[split.left.is_leaf for split in splits],
        nodes_truenodeids=[split.left.index for split in splits],
        nodes_falseleafs=[split.right.is_leaf for split in splits],
        nodes_falsenodeids=[split.right.index for split in splits],
        leaf_targetids=targets,
        leaf_weights=graph.tensor(weights),
    )


def _view(graph: GraphBuilder, features: str, view: FeatureView) -> str:
    match view:
        case FeatureView.PLAIN:
            return features
        case FeatureView.ZERO_AS_NAN:
            is_zero = graph.add(
                "LessOrEqual", graph.add("Abs", features), graph.constant(ZERO_BAND)
            )
            return graph.add("Where", is_zero, graph.constant(np.nan), features)
        case FeatureView.CATEGORY:
            # Not a cast to integers, which ONNX leaves undefined for NaN.
            fraction = graph.add("Mod", features, graph.constant(1), fmod=1)
            return graph.add("Sub", features, fraction)
