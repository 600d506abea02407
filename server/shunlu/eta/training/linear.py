"""Median regression on the encoder's numbers and ids. It needs no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from scipy import optimize, sparse

from shunlu.eta.training.rows import Rows
from shunlu.eta.training.task import Fit, Task
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import Graph, chain, rows_of

PENALTIES = 1000, 200, 40, 8
# The absolute error is rounded off within this of zero, so that it has a gradient.
_ROUNDING = 0.03


def linear(task: Task) -> Fit:
    encoder = fit_encoder(task.fitting.features, task.categorical)
    fitting, tuning = _design(encoder, task.fitting), _design(encoder, task.tuning)
    columns, penalties = [], []
    for at, targets in enumerate(task.fitting.targets.T):
        best, best_error, chosen = np.zeros(fitting.shape[1]), np.inf, 0
        for penalty in [task.effort[at]] if task.effort else PENALTIES:
            weights = _regress(fitting, targets, penalty, best)
            error = np.nanmean(np.abs(tuning @ weights - task.tuning.targets[:, at]))
            if error >= best_error:
                break
            best, best_error, chosen = weights, error, penalty
        columns.append(best)
        penalties.append(chosen)
    matrix = np.column_stack(columns)

    def export(targets: Sequence[int]) -> onnx.ModelProto:
        return chain(export_encoder(encoder), _export(encoder, matrix[:, targets]))

    return Fit(lambda rows: np.asarray(_design(encoder, rows) @ matrix), export, penalties)


def _design(encoder: Encoder, rows: Rows) -> sparse.csr_array:
    """A constant, the numbers, and then a column for each id."""
    numbers, ids = encoder.encode(rows.features)
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    shape = len(ids), sum(encoder.id_counts)
    chosen = sparse.csr_array((np.ones(ids.size), ids.ravel(), starts), shape)
    return sparse.hstack([np.ones((len(ids), 1)), numbers, chosen], format="csr")


def _regress(
    design: sparse.csr_array, targets: NDArray[Any], penalty: float, start: NDArray[Any]
) -> NDArray[Any]:
    is_known, targets = ~np.isnan(targets), np.nan_to_num(targets)

    def loss(weights: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        errors = (design @ weights - targets) * is_known
        sizes, shrunk = np.hypot(errors, _ROUNDING), np.append(0, weights[1:])
        total = sizes.sum() + penalty * (shrunk @ shrunk)
        return total, design.T @ (errors / sizes) + 2 * penalty * shrunk

    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.asarray(found.x)


def _export(encoder: Encoder, matrix: NDArray[Any]) -> onnx.ModelProto:
    graph, width = Graph(), len(encoder.centres)
    constant, of_numbers, of_ids = np.split(matrix.copy(), [1, 1 + width])
    of_ids[: encoder.id_counts[0]] += constant  # Every row has just one of these.
    gathered = graph.add("Gather", graph.constant(of_ids), "ids")
    from_ids = graph.add("ReduceSum", gathered, graph.constant([1], np.int64), keepdims=0)
    graph.add("Gemm", "numbers", graph.constant(of_numbers), from_ids, output="scaled")
    inputs = [
        rows_of("numbers", TensorProto.FLOAT, width),
        rows_of("ids", TensorProto.INT32, len(encoder.id_counts)),
    ]
    return graph.model("linear", inputs, [rows_of("scaled", TensorProto.FLOAT, matrix.shape[1])])
