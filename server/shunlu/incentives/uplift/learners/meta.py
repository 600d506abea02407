"""The response model and the S-, T-, X- and R-learners."""

import warnings

import numpy as np
from sklearn.decomposition import PCA

from shunlu.incentives.uplift.design import fit_design, to_float32
from shunlu.incentives.uplift.regression import TreesOnly, under_arm, with_arms
from shunlu.incentives.uplift.residuals import residuals_of
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix, at_most
from shunlu.learning.graph import GraphBuilder

KEPT_VARIANCE, MAX_COMPONENTS, MAX_PCA_ROWS = 0.95, 30, 100_000
LEAST_EXPOSURE = 0.001


def response(task: UpliftTask) -> ArmModel:
    """Predicts the outcome under treatment, whether or not the treatment caused it."""
    return _for_each_arm(task, task.trial.treatments)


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
    return _against_control(_for_each_arm(task, range(len(task.trial.arm_names))), task)


def x_learner(task: UpliftTask) -> ArmModel:
    from econml.metalearners import XLearner  # It takes seconds to import.

    trial = task.trial
    learner = XLearner(
        models=task.regression(), propensity_model=task.regression(), allow_missing=True
    )
    # econml warns of every missing value, even where it is told to allow them.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        learner.fit(trial.outcomes, trial.arms, X=trial.features)

    def predict(rows: Matrix) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return np.reshape(learner.const_marginal_effect(rows), (len(rows), -1))

    stages = learner.propensity_models, learner.cate_controls_models, learner.cate_treated_models

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        probability, of_controls, of_treated = (
            joined(graph, [model.to_onnx(graph, features) for model in models]) for models in stages
        )
        towards_controls = graph.add("Mul", probability, graph.add("Sub", of_controls, of_treated))
        return graph.add("Add", of_treated, towards_controls)

    return ArmModel(predict, to_onnx)


def r_learner(task: UpliftTask) -> ArmModel:
    """Fits one score for all arms by the weighted R-loss. Strong arms follow it more steeply."""
    residuals = residuals_of(task)
    effects = residuals.average_effects()
    loadings = (1 + np.abs(effects) / (np.abs(effects).mean() or 1)) / 2
    exposures = residuals.treated @ loadings
    exposures[np.abs(exposures) < LEAST_EXPOSURE] = LEAST_EXPOSURE
    targets = (residuals.outcomes - residuals.treated @ effects) / exposures
    model = task.regression().fit(task.trial.features, targets, residuals.precisions * exposures**2)

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        loaded = graph.add("Mul", model.to_onnx(graph, features), graph.constant(loadings))
        return graph.add("Add", loaded, graph.constant(effects))

    return ArmModel(lambda rows: np.outer(model.predict(rows), loadings) + effects, to_onnx)


def _for_each_arm(task: UpliftTask, arms: range) -> ArmModel:
    trial, weights = task.trial, task.trial.stratum_weights()
    models = [
        task.regression().fit(trial.features[rows], trial.outcomes[rows], weights[rows])
        for rows in map(trial.rows_of, arms)
    ]
    return ArmModel(
        lambda features: np.column_stack([model.predict(features) for model in models]),
        lambda graph, features: joined(graph, [each.to_onnx(graph, features) for each in models]),
    )


def _single_model(task: UpliftTask, features: Matrix, categorical: list[int]) -> ArmModel:
    trial, count = task.trial, len(task.trial.arm_names)
    model = TreesOnly(categorical, task.seed)
    model.fit(with_arms(features, trial.arms, count), trial.outcomes, trial.stratum_weights())

    def predict(rows: Matrix) -> Floats:
        return np.column_stack([model.predict(with_arms(rows, a, count)) for a in range(count)])

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        inputs = (under_arm(graph, features, arm, count) for arm in range(count))
        return joined(graph, [model.to_onnx(graph, each) for each in inputs])

    return _against_control(ArmModel(predict, to_onnx), task)


def _against_control(outcomes: ArmModel, task: UpliftTask) -> ArmModel:
    count = len(task.trial.treatments)
    contrasts = np.vstack([-np.ones(count), np.eye(count)])

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        return graph.add("MatMul", outcomes.to_onnx(graph, features), graph.constant(contrasts))

    return ArmModel(lambda features: outcomes.predict(features) @ contrasts, to_onnx)


def joined(graph: GraphBuilder, columns: list[str]) -> str:
    return graph.add("Concat", *columns, axis=1)
