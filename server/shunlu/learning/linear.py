"""Linear models of an encoder's numbers and ids: their design matrix, and their ONNX graph."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from scipy import sparse

from shunlu.learning.encoder import Encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder, chain, rows_of


def design_matrix(encoder: Encoder, features: NDArray[np.float32]) -> sparse.csr_array:
    """Returns the numbers, followed by a one-hot column for each id."""
    numbers, ids = encoder.encode(features)
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    shape = len(ids), sum(encoder.id_counts)
    one_hot = sparse.csr_array((np.ones(ids.size), ids.ravel(), starts), shape)
    return sparse.hstack([sparse.csr_array(numbers), one_hot], format="csr")


def linear_to_onnx(
    encoder: Encoder, weights: NDArray[Any], bias: NDArray[Any], output: str, link: str = "Identity"
) -> onnx.ModelProto:
    """Returns a graph from raw "features" to `output`, which passes through the operator `link`.

    `weights` has a row for each column of the design matrix. A vector gives one value a row.
    """
    graph, width = GraphBuilder(), len(encoder.centres)
    of_numbers, of_ids = np.split(weights.reshape(len(weights), -1).copy(), [width])
    of_ids[: encoder.id_counts[0]] += bias  # Every row has exactly one of these ids.
    across = graph.constant([1], np.int64)
    gathered = graph.add("Gather", graph.constant(of_ids), "ids")
    from_ids = graph.add("ReduceSum", gathered, across, keepdims=0)
    values = graph.add("Gemm", "numbers", graph.constant(of_numbers), from_ids)
    if weights.ndim == 1:
        values = graph.add("Squeeze", values, across)
    graph.add(link, values, output=output)
    inputs = [
        rows_of("numbers", TensorProto.FLOAT, width),
        rows_of("ids", TensorProto.INT32, len(encoder.id_counts)),
    ]
    outputs = [rows_of(output, TensorProto.FLOAT, *weights.shape[1:])]
    return chain(export_encoder(encoder), graph.model("linear", inputs, outputs))
