"""Feeds a user's ONNX graph from our one matrix of features: in NumPy, and as ONNX operators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from shunlu.learning.graph import GraphBuilder
from shunlu.learning.importing.decimals import as_written, as_written_in_onnx
from shunlu.learning.importing.onnx_edits import computing
from shunlu.learning.importing.source import MAX_FEATURES, ModelSource
from shunlu.limits import check_at_most
from shunlu.models.runtime import Session

_MAX_BATCH_CELLS = 10_000_000

Columns = list[NDArray[Any]]
"""Each feature has its values, as the user's model takes them."""


class Input(NamedTuple):
    name: str
    element_type: int
    row_shape: tuple[int, ...]
    features: range

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.element_type)


class Layout(NamedTuple):
    inputs: list[Input]
    batch_size: int | None
    """An exporter may have fixed the number of rows at that of its example."""

    @classmethod
    def of(cls, graph: onnx.GraphProto, source: ModelSource) -> "Layout":
        inputs, batch_size, start = list[Input](), None, 0
        for each in graph.input:
            kind = each.type.tensor_type
            rows, *shape = [dim.dim_value for dim in kind.shape.dim] or [0, 0]
            if len(graph.input) == 1 and shape == [0]:
                shape = [len(source.features)]
            if not kind.elem_type or min(shape, default=1) < 1 or (not shape and _is_row(graph)):
                raise source.unsupported(
                    f"has the input {each.name!r}, which is not rows of a fixed number of "
                    "features. Export it with an example of the shape [rows, features]."
                )
            width, batch_size = math.prod(shape), max(rows, batch_size or 0) or None
            check_at_most(start + width, MAX_FEATURES, "features", source.label)
            if (batch_size or 0) * (start + width) > _MAX_BATCH_CELLS:
                raise source.unsupported(
                    f"takes only batches of {batch_size:,} rows. Export it with a smaller example."
                )
            features, start = range(start, start + width), start + width
            inputs.append(Input(each.name, kind.elem_type, tuple(shape), features))
        if not inputs:
            raise source.unsupported("has a score that depends on no input.")
        return cls(inputs, batch_size)

    @property
    def dtypes(self) -> list[np.dtype[Any]]:
        return [each.dtype for each in self.inputs for _ in each.features]


def _is_row(graph: onnx.GraphProto) -> bool:
    """Tells whether the only input is one unbatched row."""
    return len(graph.input) == 1 and graph.input[0].type.tensor_type.shape.dim[0].dim_value > 1


class Runner:
    """Computes any values of the user's graph, for any number of rows."""

    def __init__(
        self, model: onnx.ModelProto, layout: Layout, values: Sequence[str], label: str
    ) -> None:
        part = computing(model, values)
        read = {each.name for each in part.graph.input}
        self._inputs = [each for each in layout.inputs if each.name in read]
        self._batch_size, self._values = layout.batch_size, values
        self._session = Session(label, part.SerializeToString())

    def run(self, columns: Columns) -> list[NDArray[Any]]:
        """Returns each value with a row for each row, or as one row if it has no such shape."""
        count = len(columns[0])
        size = self._batch_size or count
        filled = np.arange(math.ceil(count / size) * size) % count
        with np.errstate(invalid="ignore", over="ignore"):
            given = {
                each.name: np.column_stack([columns[at] for at in each.features])[filled]
                .astype(each.dtype)
                .reshape(-1, size, *each.row_shape)
                for each in self._inputs
            }
        batches = [
            self._session.run(self._values, {name: each[at] for name, each in given.items()})
            for at in range(len(filled) // size)
        ]
        return [
            np.concatenate([np.reshape(b, (1 if np.size(b) % size else size, -1)) for b in each])[
                :count
            ]
            for each in zip(*batches, strict=True)
        ]


@dataclass
class Feed:
    """Says how each feature reaches the user's graph. Mappings go by a feature's position."""

    layout: Layout
    restores_decimals: bool = False
    """Trees that read float64 need this; see decimals.py."""
    fills: dict[int, float] = field(default_factory=dict)
    """These stand in for NaN."""
    bounds: dict[int, tuple[float, float]] = field(default_factory=dict)
    tables: dict[int, NDArray[Any]] = field(default_factory=dict)
    """Each has the model's own value for each of our codes, and then the one for a blank."""

    def look_up(self, feature: int, table: NDArray[Any]) -> None:
        self.tables[feature] = table
        self.fills[feature], self.bounds[feature] = len(table) - 1, (0, len(table) - 1)

    def columns(self, rows: NDArray[np.float64]) -> Columns:
        fills, lows, highs = self._vectors()
        rows = np.where(np.isnan(rows), fills, rows).clip(lows, highs)
        columns = list((as_written(rows) if self.restores_decimals else rows).T)
        for at, table in self.tables.items():
            columns[at] = table[columns[at].astype(int)]
        return columns

    def to_onnx(self, graph: GraphBuilder, features: str) -> dict[str, str]:
        """Returns the value for each of the graph's inputs, by its name."""
        fills, lows, highs = self._vectors()
        if self.fills:
            is_blank = graph.add("IsNaN", features)
            features = graph.add("Where", is_blank, graph.constant(fills), features)
        if len(set(lows)) > 1 or len(set(highs)) > 1:
            features = graph.add("Max", features, graph.constant(lows))
            features = graph.add("Min", features, graph.constant(highs))
        elif self.bounds:
            features = graph.add("Clip", features, *map(graph.constant, self.bounds[0]))
        if self.restores_decimals:
            features = as_written_in_onnx(graph, features)
        return {each.name: self._input(graph, features, each) for each in self.layout.inputs}

    def _input(self, graph: GraphBuilder, features: str, wanted: Input) -> str:
        def part(positions: Sequence[int]) -> str:
            values = features
            if len(positions) < len(self.layout.dtypes):
                values = graph.add("Gather", features, graph.constant(positions, np.int64), axis=1)
            if (table := self.tables.get(positions[0])) is not None:
                codes = graph.add("Cast", values, to=TensorProto.INT64)
                return graph.add("Gather", graph.constant(table, wanted.dtype), codes)
            return graph.add("Cast", values, to=wanted.element_type)

        has_tables = any(at in self.tables for at in wanted.features)
        parts = [part([at]) for at in wanted.features] if has_tables else [part(wanted.features)]
        values = graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        if len(wanted.row_shape) == 1:
            return values
        return graph.add("Reshape", values, graph.constant([-1, *wanted.row_shape], np.int64))

    def _vectors(self) -> NDArray[np.float64]:
        unbounded, width = (-np.inf, np.inf), len(self.layout.dtypes)
        rows = [
            (self.fills.get(at, np.nan), *self.bounds.get(at, unbounded)) for at in range(width)
        ]
        return np.array(rows, np.float32).astype(np.float64).T
