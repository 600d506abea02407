"""Explains a score by reason codes with plain sentences, from rules or by TreeSHAP."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from numpy.typing import NDArray

from shunlu.models.explanations import TreeShap, largest
from shunlu.models.repository import Arrays

RULES = "rules"
"""This is the `source` of an answer that no model gave."""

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
        trees = TreeShap(arrays, len(features))
        self.contributions = trees.of_row
        self._features = features
        self.split_features = frozenset(features[at] for at in trees.nodes.feature.tolist())
        self._wording = wording
        self.contributions([0.0] * len(features))

    def reasons(self, row: Sequence[float] | NDArray[Any]) -> list[Reason]:
        """Lists the largest contributions in falling order, then the rest, then the base rate."""
        *parts, base = self.contributions(row)
        named, rest = largest(parts)
        reasons = [
            self._wording.reason(self._features[at], float(row[at]), parts[at])
            for at in sorted(named, key=lambda at: -parts[at])
        ]
        if rest is not None:
            reasons.append(Reason("OTHER_FEATURES", "The other features add up to this.", rest))
        return [*reasons, base_rate(base)]
