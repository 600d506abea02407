"""The default learner: an average of the T-, S- and R-learners, whose errors partly cancel."""

import numpy as np

from shunlu.incentives.uplift.learners import meta
from shunlu.incentives.uplift.task import ArmModel, UpliftTask
from shunlu.incentives.uplift.trial import Floats, Matrix
from shunlu.learning.graph import GraphBuilder

# The T-learner shares nothing between the arms, so it is the noisiest, and counts for less.
WEIGHTS = {meta.t_learner: 0.2, meta.s_learner: 0.4, meta.r_learner: 0.4}


def ensemble(task: UpliftTask) -> ArmModel:
    members = [(fit(task), weight) for fit, weight in WEIGHTS.items()]

    def predict(features: Matrix) -> Floats:
        return np.asarray(sum(weight * model.predict(features) for model, weight in members))

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        parts = [
            graph.add("Mul", model.to_onnx(graph, features), graph.constant(weight))
            for model, weight in members
        ]
        return graph.add("Sum", *parts)

    return ArmModel(predict, to_onnx)
