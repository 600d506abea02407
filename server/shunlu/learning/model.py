"""What every learner returns, and its checked export."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray

from shunlu.learning.examples import Examples
from shunlu.learning.forest import Forest
from shunlu.learning.parity import check_parity, edge_case_rows

Inputs = TypeVar("Inputs")
Exporter = TypeVar("Exporter", bound=Callable[..., Any])


@dataclass(frozen=True)
class FittedModel(Generic[Inputs, Exporter]):
    """A trained model in two forms that must agree: its own library's, and ONNX.

    The export is deferred, since most models in a comparison are never saved.
    """

    predict: Callable[[Inputs], NDArray[Any]]
    to_onnx: Exporter
    parameters: dict[str, Any] = field(default_factory=dict)
    """What training settled, such as the number of trees, as plain JSON values."""
    forest: Forest | None = None
    """A model that is a sum of trees has them here, so that TreeSHAP can be exact."""


TabularModel = FittedModel[NDArray[np.float32], Callable[[], onnx.ModelProto]]
"""A model whose export is a whole graph, from raw "features" to one output."""


def export_checked(model: TabularModel, sample: Examples, trainer: str) -> tuple[bytes, float]:
    """Returns the graph, and its largest error against `predict` on ordinary and extreme rows."""
    graph, rows = model.to_onnx(), edge_case_rows(sample.features, sample.categorical_columns)
    expected = {graph.graph.output[0].name: model.predict(rows)}
    error = check_parity(graph, {"features": rows}, expected, trainer)
    return graph.SerializeToString(), error
