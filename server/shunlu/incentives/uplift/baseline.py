"""The outcome expected under control."""

from typing import NamedTuple

import numpy as np

from shunlu.incentives.uplift.regression import Regression
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.graph import GraphBuilder


class Baseline(NamedTuple):
    """It is a model of the outcome in a mix of arms, less the uplifts that the mix includes."""

    model: Regression | ArmModel
    shares: Floats  # Of each treatment in the mix.

    def predict(self, features: Matrix, uplifts: Floats) -> Floats:
        return np.asarray(self.model.predict(features) - uplifts @ self.shares)

    def to_onnx(self, graph: GraphBuilder, features: str, uplifts: str) -> str:
        included = graph.add("MatMul", uplifts, graph.constant(self.shares[:, None]))
        return graph.add("Sub", self.model.to_onnx(graph, features), included)


def fit_baseline(task: UpliftTask) -> Baseline:
    """Learns from every row of a randomised trial, and else from control alone."""
    trial, shares, weights = task.trial, task.propensities[0, 1:], task.trial.stratum_weights()
    if trial.strata is not None:
        shares = trial.arm_sizes[1:] / len(trial)
    if not pools_arms(task):
        rows = trial.rows_of(0)
        trial, shares, weights = trial.take(rows), np.zeros(len(shares)), weights[rows]
    return Baseline(task.regression().fit(trial.features, trial.outcomes, weights), shares)


def pools_arms(task: UpliftTask) -> bool:
    return task.assignment.is_random
