"""Transfer with no trees and no network: a line fitted to the log, and corrected by the trial."""

import numpy as np
from scipy import special

from shunlu.incentives.uplift.design import DesignEncoder, fit_design
from shunlu.incentives.uplift.model import ArmModel, FineTune
from shunlu.incentives.uplift.transfer.aligning import (
    ON_LOG,
    ON_TRIAL,
    SHARPNESS,
    align,
    centred_doses,
    rectified,
)
from shunlu.incentives.uplift.trial import Floats, Matrix, Trial
from shunlu.learning.graph import GraphBuilder


def linear(log: Trial, seed: int) -> FineTune:
    """It leaves nothing to probability, so the seed is not used."""
    design = fit_design(log.features, log.schema.categorical)
    nothing = np.zeros((len(log), 1 + len(log.arm_names)))
    _, line, shifts = align(nothing, design.of(log.features), log, ON_LOG)

    def fit(trial: Trial) -> ArmModel:
        numbers = design.of(trial.features)
        move = align(numbers @ line + shifts, numbers, trial, ON_TRIAL)
        weights = np.vstack([move.gains * line + move.line, move.gains * shifts + move.shifts])
        return _probabilities(
            design, weights[:, :1], weights[:, 1:2] + weights[:, 2:], centred_doses(log)
        )

    return fit


def _probabilities(
    design: DesignEncoder, of_odds: Floats, of_slopes: Floats, doses: Floats
) -> ArmModel:
    """The last row of the weights is the shift."""

    def predict(features: Matrix) -> Floats:
        numbers = design.of(features)
        odds, slopes = (numbers @ weights[:-1] + weights[-1] for weights in (of_odds, of_slopes))
        return np.asarray(special.expit(odds + rectified(slopes) @ doses.T))

    def to_onnx(graph: GraphBuilder, features: str) -> str:
        add, constant, numbers = graph.add, graph.constant, design.to_onnx(graph, features)
        odds, sharp = (
            add("Add", add("MatMul", numbers, constant(weights[:-1])), constant(weights[-1]))
            for weights in (of_odds, SHARPNESS * of_slopes)
        )
        # ONNX Runtime has no Softplus in float64.
        bend = add("Log", add("Add", add("Exp", add("Neg", add("Abs", sharp))), constant(1)))
        slopes = add("Add", add("Max", sharp, constant(0)), bend)
        rises = add("MatMul", slopes, constant(doses.T / SHARPNESS))
        return add("Sigmoid", add("Add", odds, rises))

    return ArmModel(predict, to_onnx, {"inputs": design.width})
