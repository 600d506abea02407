"""Probabilities by level as the parts of an ordinary uplift model."""

from functools import partial

import numpy as np

from shunlu.incentives.uplift.export import UpliftComponents
from shunlu.incentives.uplift.model import ArmModel
from shunlu.incentives.uplift.redemption import fit_redemptions
from shunlu.incentives.uplift.scaling import Scaling
from shunlu.incentives.uplift.transfer.levels import doses_of
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder


def uplifts_of(model: ArmModel, features: Matrix) -> Floats:
    """Returns what each level adds to the probability of an order under control."""
    by_level = model.predict(features)
    return np.asarray(by_level[:, 1:] - by_level[:, :1])


def parts_of(probabilities: ArmModel, trial: Trial, seed: int) -> UpliftComponents:
    """The uplifts are not scaled: a line for each arm could put a level under a lower one."""
    doses, count = doses_of(trial.arm_names), len(trial.treatments)
    drawn: dict[int, str] = {}  # By graph, so that baseline and uplift share one network.

    def to_onnx(columns: Floats, graph: GraphBuilder, features: str) -> str:
        if id(graph) not in drawn:
            drawn[id(graph)] = _never_falling(graph, probabilities.to_onnx(graph, features), doses)
        return graph.add("MatMul", drawn[id(graph)], graph.constant(columns))

    control, treatments = np.hsplit(np.eye(1 + count), [1])
    return UpliftComponents(
        ArmModel(lambda rows: probabilities.predict(rows)[:, 0], partial(to_onnx, control)),
        ArmModel(
            partial(uplifts_of, probabilities),
            partial(to_onnx, treatments - control),
            probabilities.parameters,
        ),
        Scaling(np.ones(count), np.zeros(count)),
        fit_redemptions(trial, seed),
    )


def _never_falling(graph: GraphBuilder, probabilities: str, doses: Floats) -> str:
    """The greatest probability at or below each level: rounding can undo a very small rise."""
    is_below = (doses[None, :] <= doses[:, None]).all(axis=2)
    rows = graph.add("Unsqueeze", probabilities, graph.constant([1], np.int64))
    below = graph.add("Mul", rows, graph.constant(is_below))
    return graph.add("ReduceMax", below, graph.constant([2], np.int64), keepdims=0)
