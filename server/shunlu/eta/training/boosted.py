"""LightGBM: a booster for each target, and the random forest that gives the spread."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.eta.features import TEXT_CATEGORIES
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


def boosted(task: EtaTask) -> StageModel:
    best_trees = task.best_hyperparameters.get("trees")
    boosters = [
        boost(
            _dataset(task, target),
            best_trees or max(TREE_COUNTS),
            **BOOSTING,
            **_data_parameters(task),
        )
        for target in range(task.train.targets.shape[1])
    ]
    trees = best_trees or _best_count(boosters, task.validation)
    for booster in boosters:
        booster.best_iteration = trees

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

    return StageModel(predict, to_onnx, {"trees": trees})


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


def _best_count(boosters: Sequence[lightgbm.Booster], validation: EtaRows) -> int:
    """Chooses one tree count for all targets, since each by itself is too noisy to tune."""

    def error(trees: int) -> float:
        outputs = np.column_stack([_predict(b, validation, num_iteration=trees) for b in boosters])
        return float(np.nanmean(np.abs(outputs - validation.targets)))

    return min(TREE_COUNTS, key=error)


def _dataset(task: EtaTask, target: int) -> lightgbm.Dataset:
    rows = task.train
    known = rows[~np.isnan(rows.targets[:, target])]
    # Trees would overfit the merchant codes. The profiles hold the same information, smoothed.
    known = known.without(["merchant_code"])
    categorical = [at for at in task.categorical if rows.names[at] in TEXT_CATEGORIES]
    return lightgbm.Dataset(
        known.features, known.targets[:, target], categorical_feature=categorical
    )


def _data_parameters(task: EtaTask) -> dict[str, Any]:
    return {"min_data_in_leaf": int(np.clip(len(task.train) // 100, 10, 150)), "seed": task.seed}


def _predict(booster: lightgbm.Booster, rows: EtaRows, **options: Any) -> NDArray[Any]:
    return np.asarray(booster.predict(rows.features, num_threads=1, **options))


def _model(graph: GraphBuilder, name: str, task: EtaTask, columns: int) -> onnx.ModelProto:
    features = rows_of("features", TensorProto.FLOAT, len(task.train.names))
    return graph.model(name, [features], [rows_of("scaled", TensorProto.FLOAT, columns)])
