"""Explains a score by reason codes with plain sentences, from rules or by TreeSHAP."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.models.repository import Arrays
from shunlu_kernels.tree_shap import Nodes, tree_shap

RULES = "rules"
"""This is the `source` of an answer that no model gave."""
MAX_DEPTH = 8
NAMED_FEATURES = 5

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(MAX_DEPTH // 2)
_QUADRATURE = (_ROOTS + 1) / 2, _WEIGHTS / 2
_DTYPES = (int, bool, float, int, float, bool, int, int, float)  # Of the fields of Nodes.

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SLOTS: dict[str, Callable[[float], str]] = {
    "{minutes}": lambda seconds: plain_number(round(seconds / 60, 1)),
    "{percent}": lambda share: f"{100 * share:.3g}%",
    "{clock}": lambda hours: f"{round(60 * hours) // 60:02}:{round(60 * hours) % 60:02}",
    "{weekday}": lambda day: _DAYS[int(day) % 7],
}


class Reason(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    code: str
    sentence: str
    contribution: float | None = None
    """The contribution is in log odds, or None for a rule that only fires or does not."""


def base_rate(log_odds: float) -> Reason:
    return Reason("BASE_RATE", "This is the base rate, before any feature.", log_odds)


class Wording(msgspec.Struct, frozen=True):
    """These templates put a feature's value in words."""

    sentences: Mapping[str, str] = {}
    """Each feature's template has {value}, one of _SLOTS, or two sides as "if 0|if 1"."""
    categories: Mapping[str, Sequence[str]] = {}
    """Each categorical feature lists its categories in the order of their codes."""

    def reason(self, name: str, value: float, contribution: float | None = None) -> Reason:
        code = re.sub(r"\W+", "_", name).strip("_").upper()
        return Reason(code, self._sentence(name, value), contribution)

    def _sentence(self, name: str, value: float) -> str:
        subject = re.sub(r"_[sm]$", "", name).replace("_", " ")
        if math.isnan(value):
            return f"Nothing is known of {subject}."
        words = self.categories.get(name, ())
        shown = words[int(value)] if 0 <= value < len(words) else plain_number(value, name)
        if name not in self.sentences:
            return f"The {name.replace('_', ' ')} is {shown}."
        # `str.format` is avoided, since the templates come from a file.
        sentence = self.sentences[name].split("|")[-1 if value else 0].replace("{value}", shown)
        for slot, fill in _SLOTS.items():
            if slot in sentence and math.isfinite(value):
                sentence = sentence.replace(slot, fill(value))
        return sentence.replace("(s)", "" if value == 1 else "s")


def plain_number(value: float, name: str = "") -> str:
    if name.endswith(("lat", "lng")):
        return f"{value:.4f}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4g}"


class Explainer:
    """Runs TreeSHAP on the arrays of one tree ensemble. Construction warms the kernel."""

    def __init__(self, arrays: Arrays, features: Sequence[str], wording: Wording) -> None:
        """Raises KeyError or ValueError if the arrays are wrong."""
        typed = zip(Nodes._fields, _DTYPES, strict=True)
        self._nodes = Nodes(*(np.array(arrays[name], dtype) for name, dtype in typed))
        _check(self._nodes, len(features))
        self._features = features
        self.split_features = frozenset(features[at] for at in self._nodes.feature.tolist())
        self._wording = wording
        self.contributions([0.0] * len(features))

    def contributions(self, row: Sequence[float] | NDArray[Any]) -> list[float]:
        """Returns SHAP values and then the expected score, as LightGBM's `pred_contrib` does."""
        if len(row) != len(self._features):
            raise ValueError("a row needs one value for each feature")
        # The model saw float32.
        values = np.asarray(row, np.float32).astype(np.float64)
        found: list[float] = tree_shap(self._nodes, values, *_QUADRATURE).tolist()
        return found

    def reasons(self, row: Sequence[float] | NDArray[Any]) -> list[Reason]:
        """Lists the largest contributions in falling order, then the rest, then the base rate."""
        *parts, base = self.contributions(row)
        by_size = sorted(
            (at for at, part in enumerate(parts) if part), key=lambda at: -abs(parts[at])
        )
        named = sorted(by_size[:NAMED_FEATURES], key=lambda at: -parts[at])
        reasons = [
            self._wording.reason(self._features[at], float(row[at]), parts[at]) for at in named
        ]
        if rest := [parts[at] for at in by_size[NAMED_FEATURES:]]:
            reasons.append(
                Reason("OTHER_FEATURES", "The other features add up to this.", sum(rest))
            )
        return [*reasons, base_rate(base)]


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
    ancestors = nodes.parent
    for _ in range(MAX_DEPTH):
        ancestors = nodes.parent[ancestors[ancestors >= 0]]
    if (ancestors >= 0).any():
        raise ValueError(f"the trees have more than {MAX_DEPTH} levels")
