"""econml's generalised random forest, one for each treatment, on residualised outcomes."""

from typing import TYPE_CHECKING

import numpy as np

from shunlu.incentives.uplift.design import fit_design
from shunlu.incentives.uplift.learners.multi_output_forest import Tree, mean_to_onnx
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.graph import GraphBuilder

if TYPE_CHECKING:
    from econml.grf import CausalForest

TREES, MAX_DEPTH, MAX_ROWS_PER_TREE = 60, 8, 40_000


def causal_forest(task: UpliftTask) -> ArmModel:
    from econml.grf import CausalForest  # It takes seconds to import.

    trial = task.trial
    design = fit_design(trial.features, trial.schema.categorical)
    forests = []
    for arm in trial.treatments:
        rows, treated, outcomes = task.contrast(arm)
        per_tree = min(len(rows) // 2, MAX_ROWS_PER_TREE)
        forest = CausalForest(
            TREES,
            max_depth=MAX_DEPTH,
            min_samples_leaf=max(5, per_tree // 100),
            max_features=0.5,
            max_samples=per_tree,
            inference=False,
            fit_intercept=False,
            n_jobs=1,
            random_state=task.seed,
        )
        forests.append(forest.fit(design.of(trial.features[rows]), treated, outcomes))

    def predict(features: Matrix) -> Floats:
        rows = design.of(features)
        return np.hstack([forest.predict(rows) for forest in forests])

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        rows = design.to_onnx(graph, features)
        return graph.add("Concat", *(_to_onnx(forest, graph, rows) for forest in forests), axis=1)

    return ArmModel(predict, to_onnx, {"trees": TREES, "depth": MAX_DEPTH})


def _to_onnx(forest: "CausalForest", graph: GraphBuilder, design: str) -> str:
    """The forest averages its trees' moments and Jacobians, and only then solves for the effect."""
    trees = [
        Tree(t.children_left, t.children_right, t.feature, t.threshold, np.c_[t.precond, t.jac])
        for t in (estimator.tree_ for estimator in forest.estimators_)
    ]
    means = mean_to_onnx(graph, trees, design)
    moment, jacobian = (
        graph.add("Gather", means, graph.constant([at], np.int64), axis=1) for at in (0, 1)
    )
    return graph.add("Div", moment, jacobian)
