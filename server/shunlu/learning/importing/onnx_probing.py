"""Learns what a user's ONNX graph knows of each feature: its categories, range and blanks.

Exporters slice, join and scale their inputs in many ways. So in place of following those
operators, this changes one feature at a time and sees which column of a value moves with it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper
from scipy.special import ndtri

from shunlu.errors import InvalidInput
from shunlu.learning.importing.categories import Category
from shunlu.learning.importing.marginals import estimate_marginals
from shunlu.learning.importing.onnx_edits import (
    attributes_of,
    constants_of,
    downstream,
    producers_of,
)
from shunlu.learning.importing.onnx_inputs import Columns, Layout, Runner
from shunlu.learning.importing.onnx_trees import OldTrees
from shunlu.learning.importing.sampling import LEVELS

_DENSE = frozenset(
    ["Gemm", "MatMul", "Einsum", "Conv", "Scan", "LSTM", "GRU"]
    + [kind + task for kind in ("Linear", "SVM") for task in ("Classifier", "Regressor")]
)
_STEP = 1024.0
_MARK = "\x1f"  # It starts a text that stands for a number.
_RANGE_IN_DEVIATIONS = 4


class Link(NamedTuple):
    """A column of some value in the graph is `slope` times one feature, plus `shift`."""

    column: int
    feature: int
    slope: float
    shift: float

    def feature_at(self, values: Any) -> NDArray[np.float64]:
        return np.asarray((np.asarray(values, np.float64) - self.shift) / self.slope)


class Spread(NamedTuple):
    typical_values: NDArray[np.float64]
    range: tuple[float, float] | None


class Prober:
    """Mappings go by a feature's position."""

    def __init__(self, model: onnx.ModelProto, layout: Layout, label: str) -> None:
        self._model, self._layout, self._label = model, layout, label
        graph = model.graph
        self._constants, self._producers = constants_of(graph), producers_of(graph)
        self._varying = downstream(graph, (each.name for each in graph.input))
        dense = [node for node in graph.node if node.op_type in _DENSE]
        self._mixed = downstream(graph, (name for node in dense for name in node.output))
        self._links: dict[str, list[Link]] = {}
        self._sizes: dict[int, int] = {}
        self._sizes = self._embedding_sizes()

    @property
    def embedding_sizes(self) -> dict[int, int]:
        """A feature that picks a row of a table has this many codes."""
        return self._sizes

    def categories(self) -> dict[int, list[Category]]:
        found = defaultdict[int, dict[Category, None]](dict)
        for node in self._nodes("OneHotEncoder", "LabelEncoder"):
            lists = (v for k, v in attributes_of(node).items() if k.startswith(("cats_", "keys_")))
            values = [x.decode() if isinstance(x, bytes) else x for x in next(lists, ())]
            for link in self._links_of(node.input[0]):
                if (link.slope, link.shift) == (1, 0):
                    found[link.feature] |= dict.fromkeys(values)
        return {at: list(values) for at, values in found.items()}

    def spreads(self, trees: Sequence[OldTrees]) -> dict[int, Spread]:
        """Takes the best that is known: from trees, or else a scaler, or else an imputer."""
        found = dict(self._imputed())
        found |= dict(self._scaled())
        for each in sorted(trees, key=lambda each: len(each.forest.splits))[-1:]:
            marginals = estimate_marginals(each.forest, {}, {}, ())
            for link in self._links_of(each.node.input[0]):
                if marginal := marginals.get(link.column):
                    known = found[link.feature].range if link.feature in found else None
                    bulk = _range(link.feature_at(marginal.bulk)) if marginal.bulk else None
                    values = link.feature_at(marginal.typical_values)
                    found[link.feature] = Spread(values, known or bulk)
        return found

    def fragile_values(self) -> list[str]:
        """Returns the values that must hold no NaN, since the next operator may hide one."""
        nodes = [node for node in self._model.graph.node if _is_fragile(node)]
        return list(dict.fromkeys(n for node in nodes for n in node.input if n in self._varying))

    def passes_nan(self, values: Sequence[str], ordinary: Columns) -> list[int]:
        """Returns the features whose NaN, in an ordinary row, reaches any of those values."""
        runner, found = Runner(self._model, self._layout, values, self._label), []
        for at, dtype in enumerate(self._layout.dtypes):
            if dtype.kind == "f":
                try:
                    results = runner.run([*ordinary[:at], np.array([np.nan]), *ordinary[at + 1 :]])
                except InvalidInput:
                    results = [np.array(np.nan)]
                if any(each.dtype.kind == "f" and np.isnan(each).any() for each in results):
                    found.append(at)
        return found

    def _nodes(self, *operators: str) -> list[onnx.NodeProto]:
        return [node for node in self._model.graph.node if node.op_type in operators]

    def _embedding_sizes(self) -> dict[int, int]:
        sizes: dict[int, int] = {}
        for node in self._nodes("Gather"):
            if (table := self._constants.get(node.input[0])) is not None:
                links = [link for link in self._links_of(node.input[1]) if link.slope == 1]
                # Several features may share a table, each from an offset of its own.
                ends = [table.shape[attributes_of(node).get("axis", 0)], *(x.shift for x in links)]
                for link in links:
                    size = round(min(end for end in ends if end > link.shift) - link.shift)
                    sizes[link.feature] = min(size, sizes.get(link.feature, size))
        return sizes

    def _imputed(self) -> Iterator[tuple[int, Spread]]:
        for node in self._nodes("Imputer"):
            values = attributes_of(node).get("imputed_value_floats", [])
            for link in self._links_of(node.input[0]) if values else ():
                centre = link.feature_at(values[link.column % len(values)])
                yield link.feature, Spread(centre + ndtri(LEVELS) * (abs(centre) / 3 or 1), None)

    def _scaled(self) -> Iterator[tuple[int, Spread]]:
        for node in reversed(self._nodes("Scaler", "Div", "Add", "BatchNormalization")):
            before = self._producers.get(node.input[0], onnx.NodeProto()).op_type
            if node.op_type == "BatchNormalization":
                means, variances = (self._constants.get(name) for name in node.input[3:5])
                if means is not None and variances is not None:
                    for link in self._links_of(node.input[0]):
                        at = link.column % len(means)
                        yield link.feature, _normal(link, means[at], np.sqrt(variances[at]))
            elif node.op_type == "Scaler" or (before, node.op_type) == ("Sub", "Div"):
                for link in self._links_of(node.output[0]):
                    yield link.feature, _normal(link, 0, 1)
            elif (before, node.op_type, self._model.producer_name) == ("Mul", "Add", "skl2onnx"):
                for link in self._links_of(node.output[0]):  # This is MinMaxScaler.
                    ends = _range(link.feature_at([0, 1]))
                    yield link.feature, Spread(link.feature_at(LEVELS), ends)

    def _links_of(self, value: str) -> list[Link]:
        if value not in self._links:
            is_traceable = value in self._varying and value not in self._mixed
            self._links[value] = self._trace(value) if is_traceable else []
        return self._links[value]

    def _trace(self, value: str) -> list[Link]:
        """Row 0 is all zeros. Each feature then has a row with one step, and a row with two."""
        dtypes = self._layout.dtypes
        steps = np.diag([0 if at in self._sizes else _STEP for at in range(len(dtypes))])
        rows = np.concatenate([np.zeros((1, len(dtypes))), steps, 2 * steps])
        columns = [
            np.array([f"{_MARK}{x}" for x in column], object) if dtype.kind == "O" else column
            for column, dtype in zip(rows.T, dtypes, strict=True)
        ]
        try:
            (seen,) = Runner(self._model, self._layout, [value], self._label).run(columns)
        except InvalidInput:
            return []
        if seen.dtype.kind == "O":
            seen = np.vectorize(lambda x: x[1:] if x.startswith(_MARK) else "nan")(seen)
        if len(seen) != len(rows):
            return []
        base, once, twice = np.split(seen.astype(np.float64), [1, 1 + len(dtypes)])
        with np.errstate(invalid="ignore"):
            once, twice = once - base, twice - base
        links = []
        for column in np.flatnonzero((once != 0).sum(axis=0) == 1).tolist():
            feature = int(np.flatnonzero(once[:, column])[0])
            rise = float(twice[feature, column])
            if np.isfinite(rise) and np.isclose(rise, 2 * once[feature, column], 0.01, 0):
                links.append(Link(column, feature, rise / (2 * _STEP), float(base[0, column])))
        return links


def _is_fragile(node: onnx.NodeProto) -> bool:
    if node.op_type == "Cast":
        kind = attributes_of(node)["to"]
        return kind != TensorProto.STRING and helper.tensor_dtype_to_np_dtype(kind).kind in "iu"
    return node.op_type in _DENSE or node.op_type == "OneHotEncoder"


def _normal(link: Link, mean: float, deviation: float) -> Spread:
    ends = link.feature_at(mean + deviation * _RANGE_IN_DEVIATIONS * np.array([-1, 1]))
    # A scaler that does not centre, or that saw no data, tells nothing of the range.
    is_centred = bool(link.feature_at(mean))
    values = link.feature_at(mean + deviation * ndtri(LEVELS))
    return Spread(values, _range(ends) if is_centred else None)


def _range(ends: NDArray[np.float64]) -> tuple[float, float]:
    return float(ends.min()), float(ends.max())
