"""LightGBM: a booster for each target, and the random forest that gives the spread."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.eta.features import ATTRIBUTE_PREFIX, TEXT_CATEGORIES
from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel
from shunlu.learning.boosting import boost
from shunlu.learning.forest import read_forest
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.tree_graph import ensemble

# The trees are few and small, since a request evaluates those of every stage.
TREE_COUNTS = 15, 30, 60, 100
BOOSTING: dict[str, Any] = {
    "objective": "l1",
    "learning_rate": 0.1,
    "num_leaves": 16,
    "feature_fraction": 0.4,
    "max_bin": 63,
}
# A target that these underfit gets more and larger trees, if that cuts its error by LARGE_GAIN.
LARGE_TREE_COUNTS = 100, 200, 400
LARGE: dict[str, Any] = BOOSTING | {
    "num_leaves": 40,
    "feature_fraction": 0.8,
    "max_bin": 255,
    "min_data_in_leaf": 40,
}
LARGE_GAIN = 0.02
_UNDERFIT_GAIN, _MIN_ROWS_FOR_LARGE = 0.005, 4000
FOREST_TREES = 12
FOREST: dict[str, Any] = {
    "boosting": "rf",
    "objective": "l2",
    "num_leaves": 32,
    "bagging_fraction": 0.5,
    "bagging_freq": 1,
    "feature_fraction": 0.5,
    "max_bin": 63,
}


def boosted(task: EtaTask, tree_counts: Sequence[int] = TREE_COUNTS, **settings: Any) -> StageModel:
    best, targets = task.best_hyperparameters, range(task.train.targets.shape[1])
    large_counts: dict[int, int] = dict(best.get("large", {}))
    boosters = [
        _large(task, target, large_counts[target])
        if target in large_counts
        else boost(
            _dataset(task, target),
            best.get("trees", max(tree_counts)),
            **BOOSTING | settings,
            **_data_parameters(task),
        )
        for target in targets
    ]
    trees = best.get("trees") or _best_count(boosters, task.validation, tree_counts)
    for target, booster in enumerate(boosters):
        booster.best_iteration = large_counts.get(target, trees)
        if not best and (large := _larger_if_better(task, target, booster, tree_counts)):
            boosters[target], large_counts[target] = large, large.best_iteration

    def predict(rows: EtaRows) -> NDArray[Any]:
        return np.column_stack([_predict(booster, rows) for booster in boosters])

    def to_onnx(targets: Sequence[int]) -> onnx.ModelProto:
        graph, columns = GraphBuilder(), []
        for target in targets:
            forest = read_forest(boosters[target]).for_whole_codes()
            values = [leaf.value for leaf in forest.leaves]
            columns.append(ensemble(graph, forest, "features", [0] * len(values), values))
        graph.add("Concat", *columns, axis=1, output="scaled")
        return _model(graph, "boosted", task, len(targets))

    return StageModel(predict, to_onnx, {"trees": trees, "large": large_counts})


def spread_forest(task: EtaTask) -> StageModel:
    """Fits a random forest to the total, and predicts the standard deviation across its trees."""
    booster = boost(_dataset(task, -1), FOREST_TREES, **FOREST, **_data_parameters(task))
    forest = read_forest(booster).for_whole_codes()
    trees = len(forest.roots)

    def predict(rows: EtaRows) -> NDArray[Any]:
        leaves = np.reshape(_predict(booster, rows, pred_leaf=True), (len(rows), trees))
        outputs = trees * np.take_along_axis(forest.leaf_values(), leaves, axis=0)
        return np.asarray(outputs.std(axis=1, keepdims=True))

    def to_onnx(_: Sequence[int]) -> onnx.ModelProto:
        graph, values = GraphBuilder(), [trees * leaf.value for leaf in forest.leaves]
        outputs = ensemble(graph, forest, "features", [leaf.tree for leaf in forest.leaves], values)
        centring = (np.eye(trees) - 1 / trees) / np.sqrt(trees)
        deviations = graph.add("MatMul", outputs, graph.constant(centring))
        graph.add("ReduceL2", deviations, graph.constant([1], np.int64), output="scaled")
        return _model(graph, "forest", task, 1)

    return StageModel(predict, to_onnx)


def _large(task: EtaTask, target: int, trees: int) -> lightgbm.Booster:
    return boost(_dataset(task, target), trees, **LARGE, seed=task.seed)


def _larger_if_better(
    task: EtaTask, target: int, small: lightgbm.Booster, tree_counts: Sequence[int]
) -> lightgbm.Booster | None:
    """Tries for the total, and for a stage whose last small trees still helped."""

    def error(booster: lightgbm.Booster, trees: int) -> float:
        outputs = _predict(booster, task.validation, num_iteration=trees)
        return float(np.nanmean(np.abs(outputs - task.validation.targets[:, target])))

    fewer, most = (error(small, trees) for trees in tree_counts[-2:])
    is_total, is_underfit = (
        target == task.train.targets.shape[1] - 1,
        most < (1 - _UNDERFIT_GAIN) * fewer,
    )
    if len(task.train) < _MIN_ROWS_FOR_LARGE or not (is_total or is_underfit):
        return None
    large = _large(task, target, max(LARGE_TREE_COUNTS))
    large.best_iteration = min(LARGE_TREE_COUNTS, key=lambda trees: error(large, trees))
    return large if error(large, large.best_iteration) < (1 - LARGE_GAIN) * most else None


def _best_count(
    boosters: Sequence[lightgbm.Booster], validation: EtaRows, tree_counts: Sequence[int]
) -> int:
    """Chooses one tree count for all targets, since each by itself is too noisy to tune."""

    def error(trees: int) -> float:
        outputs = np.column_stack([_predict(b, validation, num_iteration=trees) for b in boosters])
        return float(np.nanmean(np.abs(outputs - validation.targets)))

    return min(tree_counts, key=error)


def _dataset(task: EtaTask, target: int) -> lightgbm.Dataset:
    rows = task.train
    known = rows[~np.isnan(rows.targets[:, target])]
    # Trees would overfit the merchant codes. The profiles hold the same information, smoothed.
    known = known.without(["merchant_code"])
    return lightgbm.Dataset(
        known.features, known.targets[:, target], categorical_feature=unordered_columns(rows)
    )


def unordered_columns(rows: EtaRows) -> list[int]:
    """Lists the columns that trees split as categories. The hour and the weekday have an order."""
    words = (n for n in rows.categorical if n in TEXT_CATEGORIES or n.startswith(ATTRIBUTE_PREFIX))
    return np.flatnonzero(np.isin(rows.names, list(words))).tolist()


def _data_parameters(task: EtaTask) -> dict[str, Any]:
    return {"min_data_in_leaf": int(np.clip(len(task.train) // 100, 10, 150)), "seed": task.seed}


def _predict(booster: lightgbm.Booster, rows: EtaRows, **options: Any) -> NDArray[Any]:
    return np.asarray(booster.predict(rows.features, num_threads=1, **options))


def _model(graph: GraphBuilder, name: str, task: EtaTask, columns: int) -> onnx.ModelProto:
    features = rows_of("features", TensorProto.FLOAT, len(task.train.names))
    return graph.model(name, [features], [rows_of("scaled", TensorProto.FLOAT, columns)])
