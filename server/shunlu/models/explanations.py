"""Explains a model's output by TreeSHAP: on its own trees, or on surrogate trees."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.models.repository import Arrays
from shunlu_kernels.tree_shap import Nodes, tree_shap, tree_shap_of_rows

MAX_LEVELS = 1000
NAMED_FEATURES = 5
OTHERS, BASE, UNEXPLAINED = "(other features)", "(base)", "(unexplained)"
NO_EXPLANATION = "NO_EXPLANATION"
PREFIX = "shap_"
"""A model's arrays hold its explainer under names that start with this."""

LINKS: dict[str, Callable[[NDArray[Any]], NDArray[np.float64]]] = {
    "identity": lambda y: np.asarray(y, np.float64),
    "logit": lambda p: -np.log(1 / np.clip(p, 1e-7, 1 - 1e-7, dtype=np.float64) - 1),
    "log": lambda y: np.log(np.maximum(y, 1e-30, dtype=np.float64)),
}
"""Each takes a model's output to the scale on which its contributions add up."""

_DTYPES = (int, bool, float, int, float, bool, int, int, float)  # Of the fields of Nodes.


class Contribution(NamedTuple):
    feature: str
    value: str
    """This is the feature's value, or its category. It is empty for a blank."""
    contribution: float


class TreeShap:
    """Runs the kernel on the arrays of one tree ensemble."""

    def __init__(self, arrays: Arrays, width: int) -> None:
        """Raises KeyError or ValueError if the arrays are wrong."""
        typed = zip(Nodes._fields, _DTYPES, strict=True)
        self.nodes = Nodes(*(np.array(arrays[name], dtype) for name, dtype in typed))
        _check(self.nodes, width)
        self._width = width
        # The integrand has a degree for each other feature on a path.
        point_count = max(1, math.ceil(min(_depth(self.nodes), width) / 2))
        roots, weights = np.polynomial.legendre.leggauss(point_count)
        self._quadrature = (roots + 1) / 2, weights / 2

    def of_row(self, row: Sequence[float] | NDArray[Any]) -> list[float]:
        """Returns SHAP values and then the expected score, as LightGBM's `pred_contrib` does."""
        found: list[float] = tree_shap(self.nodes, self._seen(row), *self._quadrature).tolist()
        return found

    def of_rows(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        """Returns the same for each row, without the GIL."""
        return tree_shap_of_rows(self.nodes, self._seen(rows), *self._quadrature)

    def _seen(self, values: Sequence[float] | NDArray[Any]) -> NDArray[np.float64]:
        if np.shape(values)[-1] != self._width:
            raise ValueError("a row needs one value for each feature")
        # The model saw float32.
        return np.asarray(values, np.float32).astype(np.float64, order="C")


class ModelExplainer:
    """Gives each row's largest contributions. learning/explaining.py makes the arrays."""

    def __init__(
        self, arrays: Arrays, names: Sequence[str], codes: Mapping[str, Mapping[str, int]]
    ) -> None:
        own = {n.removeprefix(PREFIX): a for n, a in arrays.items() if n.startswith(PREFIX)}
        self._trees = TreeShap(own, len(names))
        self._link = LINKS[str(own["link"])]
        self._is_surrogate = bool(own["is_surrogate"])
        self._names = names
        self._words = {name: {c: w for w, c in words.items()} for name, words in codes.items()}

    @classmethod
    def stored_in(
        cls, arrays: Arrays, names: Sequence[str], codes: Mapping[str, Mapping[str, int]]
    ) -> "ModelExplainer | None":
        return cls(arrays, names, codes) if f"{PREFIX}link" in arrays else None

    def explain(
        self, rows: NDArray[np.float32], outputs: NDArray[Any] | None = None
    ) -> list[list[Contribution]]:
        """Lists the largest by size, then the rest together, then the base.

        With the model's `outputs`, a surrogate adds what it leaves unexplained.
        """
        parts = self._trees.of_rows(rows)
        lists = [
            self._largest(row, each)
            for row, each in zip(rows.tolist(), parts.tolist(), strict=True)
        ]
        if self._is_surrogate and outputs is not None:
            gaps = self._link(outputs) - parts.sum(axis=1)
            for listed, gap in zip(lists, gaps.tolist(), strict=True):
                listed.append(Contribution(UNEXPLAINED, "", gap))
        return lists

    def _largest(self, row: list[float], contributions: list[float]) -> list[Contribution]:
        *parts, base = contributions
        named, rest = largest(parts)
        listed = [Contribution(self._names[i], self._text(i, row[i]), parts[i]) for i in named]
        if rest is not None:
            listed.append(Contribution(OTHERS, "", rest))
        return [*listed, Contribution(BASE, "", base)]

    def _text(self, column: int, value: float) -> str:
        if not math.isfinite(value):
            return ""
        return self._words.get(self._names[column], {}).get(int(value), f"{value:.7g}")


def as_text(contributions: Sequence[Contribution], spec: str = "+.3g") -> str:
    """Writes them for one cell of a table, as in `order.rating=4.8 +0.52; (base) -1.3`."""
    return "; ".join(
        f"{feature}{f'={value}' if value else ''} {part:{spec}}"
        for feature, value, part in contributions
    )


def largest(parts: Sequence[float]) -> tuple[list[int], float | None]:
    """Returns the positions of the largest by size, and the sum of any others."""
    by_size = sorted((at for at, part in enumerate(parts) if part), key=lambda at: -abs(parts[at]))
    rest = [parts[at] for at in by_size[NAMED_FEATURES:]]
    return by_size[:NAMED_FEATURES], sum(rest) if rest else None


def _check(nodes: Nodes, width: int) -> None:
    """Validates the arrays, since the kernel checks no index."""
    splits, starts = len(nodes.feature), nodes.category_starts
    count = splits + len(nodes.value)
    shapes = (*[count] * 3, *[splits] * 3, splits + 1, len(nodes.categories), len(nodes.value))
    if [array.shape for array in nodes] != [(size,) for size in shapes]:
        raise ValueError("the trees' arrays differ in length")
    if not (
        ((nodes.parent >= -1) & (nodes.parent < splits)).all()
        and ((nodes.feature >= 0) & (nodes.feature < width)).all()
        and ((starts >= 0) & (starts <= len(nodes.categories))).all()
        and (nodes.share > 0).all()
    ):
        raise ValueError("the trees point outside their arrays")


def _depth(nodes: Nodes) -> int:
    ancestors = nodes.parent
    for depth in range(MAX_LEVELS + 1):
        if not len(ancestors := np.unique(ancestors[ancestors >= 0])):
            return depth
        ancestors = nodes.parent[ancestors]
    raise ValueError(f"the trees have more than {MAX_LEVELS:,} levels")
