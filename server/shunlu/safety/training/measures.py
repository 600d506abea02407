"""Estimates weighted proportions, and formats estimates."""

from collections.abc import Sequence

import numpy as np
import scipy  # It loads `stats` at first use, which `safety rules` never reaches.
from numpy.typing import NDArray

from shunlu.learning.bootstrap import Estimate, Weights
from shunlu.safety.classifier import DistilledRule


def proportion(is_true: NDArray[np.bool_], weights: Weights) -> Estimate:
    """Uses Wilson's interval, which unlike the bootstrap keeps its width at 0% and 100%."""
    if not len(weights):
        return Estimate(np.nan, np.nan, np.nan)
    share = float(np.average(is_true, weights=weights))
    # This is Kish's effective sample size.
    effective_size = round(weights.sum() ** 2 / (weights**2).sum())
    low, high = scipy.stats.binomtest(round(share * effective_size), effective_size).proportion_ci(
        method="wilson"
    )
    return Estimate(share, float(low), float(high))


def shown(estimate: Estimate, spec: str = ".3f") -> str:
    return "unknown" if np.isnan(estimate.value) else format(estimate, spec)


def rule_table(rules: Sequence[DistilledRule]) -> list[list[str]]:
    table = [["precision", "recall", "rows", "if"]]
    for r in rules:
        text = "unknown" if r.precision is None else f"{Estimate(r.precision, r.low, r.high):.0%}"
        table.append([text, f"{r.recall:.0%}", f"{r.rows:,}", ", and ".join(r.conditions)])
    return table
