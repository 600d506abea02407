"""A forest as ONNX operators."""

from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper

from shunlu.learning.forest import ZERO_BAND, FeatureView, Forest, TreeSplit
from shunlu.learning.graph import ML, GraphBuilder, rows_of

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
_FEW_CATEGORIES, _MAX_LOOKED_UP_SPLITS, _MAX_TABLE_CELLS = 4, 2_000, 2_000_000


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
    views = [view for view in FeatureView if any(split.view is view for split in forest.splits)]
    blocks = [_view(graph, features, view) for view in views]
    width = forest.feature_count
    splits = [replace(s, feature=views.index(s.view) * width + s.feature) for s in forest.splits]
    splits, looked_up = _look_up_categories(graph, splits, blocks, width)
    nan_goes_left = [split.nan_goes_left for split in splits]
    if views == [FeatureView.PLAIN] and all(s.nan_goes_left == (s.threshold >= 0) for s in splits):
        # NaN goes wherever zero does. Replacing it once is faster than asking at every split.
        blocks = [graph.add("Where", graph.add("IsNaN", features), graph.constant(0), features)]
        nan_goes_left = []
    blocks += looked_up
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
        nodes_featureids=[split.feature for split in splits],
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


def _look_up_categories(
    graph: GraphBuilder, splits: list[TreeSplit], blocks: list[str], width: int
) -> tuple[list[TreeSplit], list[str]]:
    """Turns each categorical split into a numeric one, on a column that is 0 where it goes left.

    ONNX Runtime tries a split's categories one by one, so where they are many a table is faster.
    Returns the splits, and the blocks of new columns.
    """
    tests = sorted({(s.feature, s.categories, s.nan_goes_left) for s in splits if s.categories})
    sizes = [len(categories) for _, categories, _ in tests]
    known = {(feature, code) for feature, categories, _ in tests for code in categories}
    if (
        sum(sizes) <= _FEW_CATEGORIES * len(tests)
        or len(tests) > _MAX_LOOKED_UP_SPLITS
        or len(tests) * len(known) > _MAX_TABLE_CELLS
    ):
        return splits, []
    looked_up = []
    for feature, group in groupby(tests, key=itemgetter(0)):
        own = list(group)
        codes = sorted(code for each, code in known if each == feature)
        # The last two rows are for NaN, and for any other value.
        goes_left = [[*np.isin(codes, left), nan_is_left, False] for _, left, nan_is_left in own]
        column = graph.constant(feature % width, np.int64)
        rows = graph.add(
            "LabelEncoder",
            graph.add("Gather", blocks[feature // width], column, axis=1),
            domain=ML,
            keys_tensor=graph.tensor([*codes, np.nan]),
            values_tensor=graph.tensor(range(len(codes) + 1), np.int64),
            default_tensor=graph.tensor([len(codes) + 1], np.int64),
        )
        # The table is stored as bytes, and cast once, when the model loads.
        table = graph.constant(~np.array(goes_left).T, np.bool_)
        floats = helper.np_dtype_to_tensor_dtype(np.dtype(graph.floats))
        looked_up.append(graph.add("Gather", graph.add("Cast", table, to=floats), rows))
    columns = {test: at for at, test in enumerate(tests, len(blocks) * width)}
    return [
        TreeSplit(s.left, s.right, columns[test], threshold=0.5, nan_goes_left=True)
        if (test := (s.feature, s.categories, s.nan_goes_left)) in columns
        else s
        for s in splits
    ], looked_up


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
