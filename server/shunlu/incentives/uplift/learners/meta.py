"""The response model and the S-, T- and X-learners. econml fits them, and we export their parts."""

import warnings
from collections.abc import Callable

import numpy as np
from econml.metalearners import SLearner, TLearner, XLearner
from sklearn.decomposition import PCA

from shunlu.incentives.uplift.design import fit_design, to_float32
from shunlu.incentives.uplift.regression import TreesOnly
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial, at_most
from shunlu.learning.graph import GraphBuilder

KEPT_VARIANCE, MAX_COMPONENTS, MAX_PCA_ROWS = 0.95, 30, 100_000


def response(task: UpliftTask) -> ArmModel:
    """Predicts the outcome under treatment, whether or not the treatment caused it."""
    trial = task.trial
    arms = (trial.take(trial.rows_of(arm)) for arm in trial.treatments)
    models = [task.regression().fit(arm.features, arm.outcomes) for arm in arms]
    return ArmModel(
        lambda features: np.column_stack([model.predict(features) for model in models]),
        lambda graph, features: _joined(graph, [each.to_onnx(graph, features) for each in models]),
    )


def s_learner(task: UpliftTask) -> ArmModel:
    return _single_model(task, task.trial.features, task.trial.schema.categorical)


def pca_s_learner(task: UpliftTask) -> ArmModel:
    trial = task.trial
    sample = trial.features[at_most(np.arange(len(trial)), MAX_PCA_ROWS, task.seed)]
    design = fit_design(sample, trial.schema.categorical)
    with np.errstate(invalid="ignore"):  # Features that never vary have no variance to share out.
        pca = PCA(svd_solver="covariance_eigh").fit(design.of(sample).astype(np.float64))
    count = np.searchsorted(pca.explained_variance_ratio_.cumsum(), KEPT_VARIANCE) + 1
    axes = pca.components_[: min(count, MAX_COMPONENTS)].T

    def project(features: Matrix) -> Matrix:
        return np.asarray(design.of(features) @ axes, np.float32)

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        projected = graph.add("MatMul", design.to_onnx(graph, features), graph.constant(axes))
        return inner.to_onnx(graph, to_float32(graph, projected))

    inner = _single_model(task, project(trial.features), [])
    return ArmModel(
        lambda rows: inner.predict(project(rows)), to_onnx, {"components": axes.shape[1]}
    )


def t_learner(task: UpliftTask) -> ArmModel:
    trial = task.trial
    learner = TLearner(models=task.regression(), allow_missing=True)
    predict = _fit(learner, trial, trial.features)

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        control, *treated = (model.to_onnx(graph, features) for model in learner.models)
        return graph.add("Sub", _joined(graph, treated), control)

    return ArmModel(predict, to_onnx)


def x_learner(task: UpliftTask) -> ArmModel:
    trial = task.trial
    learner = XLearner(
        models=task.regression(), propensity_model=task.regression(), allow_missing=True
    )
    predict = _fit(learner, trial, trial.features)
    stages = learner.propensity_models, learner.cate_controls_models, learner.cate_treated_models

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        probability, of_controls, of_treated = (
            _joined(graph, [model.to_onnx(graph, features) for model in models])
            for models in stages
        )
        towards_controls = graph.add("Mul", probability, graph.add("Sub", of_controls, of_treated))
        return graph.add("Add", of_treated, towards_controls)

    return ArmModel(predict, to_onnx)


def _single_model(task: UpliftTask, features: Matrix, categorical: list[int]) -> ArmModel:
    trial = task.trial
    learner = SLearner(overall_model=TreesOnly(categorical, task.seed), allow_missing=True)
    predict = _fit(learner, trial, features)

    def under(arm: int, graph: GraphBuilder, features: str) -> str:
        # econml follows the features with a 0 or 1 for each arm.
        for value in np.eye(len(trial.arm_names))[arm]:
            one_more = graph.constant([0, 0, 0, 1], np.int64)
            features = graph.add("Pad", features, one_more, graph.constant(value, np.float32))
        return str(learner.overall_model.to_onnx(graph, features))

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        treated = [under(arm, graph, features) for arm in trial.treatments]
        return graph.add("Sub", _joined(graph, treated), under(0, graph, features))

    return ArmModel(predict, to_onnx)


def _fit(
    learner: SLearner | TLearner | XLearner, trial: Trial, features: Matrix
) -> Callable[[Matrix], Floats]:
    """econml warns of every missing value, even where it is told to allow them."""

    def predict(rows: Matrix) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return np.reshape(learner.const_marginal_effect(rows), (len(rows), -1))

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        learner.fit(trial.outcomes, trial.arms, X=features)
    return predict


def _joined(graph: GraphBuilder, columns: list[str]) -> str:
    return graph.add("Concat", *columns, axis=1)
