"""The dense design matrix, for learners that take neither categories nor missing values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from shunlu.incentives.uplift.trial import Matrix
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder

MAX_INDICATORS = 100


@dataclass(frozen=True)
class DesignEncoder:
    """It standardises numbers, and one-hot encodes common categories and missingness."""

    encoder: Encoder
    number_columns: NDArray[np.int64]
    id_columns: NDArray[np.int64]
    ids: NDArray[np.int64]

    @property
    def width(self) -> int:
        return len(self.number_columns) + len(self.ids)

    def of(self, features: Matrix) -> Matrix:
        numbers, ids = self.encoder.encode(features)
        return np.hstack([numbers[:, self.number_columns], ids[:, self.id_columns] == self.ids])

    def to_onnx(self, graph: GraphBuilder, features: str) -> str:
        """Adds the nodes that compute the design matrix, in float64."""
        encoded = graph.include(export_encoder(self.encoder), features=features)
        numbers, ids = (
            graph.add("Gather", encoded[name], graph.constant(columns, np.int64), axis=1)
            for name, columns in (("numbers", self.number_columns), ("ids", self.id_columns))
        )
        indicators = graph.add("Equal", ids, graph.constant(self.ids, np.int32))
        return graph.add(
            "Concat", to_float64(graph, numbers), to_float64(graph, indicators), axis=1
        )


def fit_design(features: Matrix, categorical: Sequence[int]) -> DesignEncoder:
    encoder = fit_encoder(features, categorical)
    counts = np.bincount(encoder.encode(features).ids.ravel())
    ids = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_INDICATORS, (counts > 0).sum())])
    columns = np.searchsorted(encoder.first_ids, ids, side="right") - 1
    return DesignEncoder(encoder, np.flatnonzero(encoder.scales), columns, ids)


def to_float64(graph: GraphBuilder, values: str) -> str:
    """An uplift is a small difference of large numbers, so these graphs compute in float64."""
    return graph.add("Cast", values, to=TensorProto.DOUBLE)


def to_float32(graph: GraphBuilder, values: str, output: str = "") -> str:
    return graph.add("Cast", values, to=TensorProto.FLOAT, output=output)
