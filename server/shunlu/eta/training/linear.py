"""Median regression on the encoder's numbers and ids. It needs no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy import optimize, sparse

from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.linear import design_matrix, linear_to_onnx

PENALTIES = 1000, 200, 40, 8
# The absolute error is smoothed within this of zero, so that it has a gradient.
_SMOOTHING = 0.03


def linear(task: EtaTask) -> StageModel:
    encoder = fit_encoder(task.train.features, task.categorical)
    train, validation = _design(encoder, task.train), _design(encoder, task.validation)
    best_penalties = task.best_hyperparameters.get("penalties")
    columns, penalties = [], []
    for at, targets in enumerate(task.train.targets.T):
        best, best_error, chosen = np.zeros(train.shape[1]), np.inf, 0
        for penalty in [best_penalties[at]] if best_penalties else PENALTIES:
            weights = _regress(train, targets, penalty, best)
            error = np.nanmean(np.abs(validation @ weights - task.validation.targets[:, at]))
            if error >= best_error:
                break
            best, best_error, chosen = weights, error, penalty
        columns.append(best)
        penalties.append(chosen)
    matrix = np.column_stack(columns)

    def to_onnx(targets: Sequence[int]) -> onnx.ModelProto:
        return linear_to_onnx(encoder, matrix[1:, targets], matrix[0, targets], "scaled")

    return StageModel(
        lambda rows: np.asarray(_design(encoder, rows) @ matrix), to_onnx, {"penalties": penalties}
    )


def _design(encoder: Encoder, rows: EtaRows) -> sparse.csr_array:
    """Returns the design matrix, with a constant column first."""
    constant = np.ones((len(rows), 1))
    return sparse.hstack([constant, design_matrix(encoder, rows.features)], format="csr")


def _regress(
    design: sparse.csr_array, targets: NDArray[Any], penalty: float, start: NDArray[Any]
) -> NDArray[Any]:
    is_known, targets = ~np.isnan(targets), np.nan_to_num(targets)

    def loss(weights: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        errors = (design @ weights - targets) * is_known
        sizes, penalised = np.hypot(errors, _SMOOTHING), np.append(0, weights[1:])
        total = sizes.sum() + penalty * (penalised @ penalised)
        return total, design.T @ (errors / sizes) + 2 * penalty * penalised

    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.asarray(found.x)
