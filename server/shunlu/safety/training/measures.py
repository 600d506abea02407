"""Estimates weighted proportions, and formats estimates."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shunlu.learning.bootstrap import Estimate, Weights


def proportion(is_true: NDArray[np.bool_], weights: Weights) -> Estimate:
    """Uses Wilson's interval, which unlike the bootstrap keeps its width at 0% and 100%."""
    if not len(weights):
        return Estimate(np.nan, np.nan, np.nan)
    share = float(np.average(is_true, weights=weights))
    # This is Kish's effective sample size.
    effective_size = round(weights.sum() ** 2 / (weights**2).sum())
    low, high = stats.binomtest(round(share * effective_size), effective_size).proportion_ci(
        method="wilson"
    )
    return Estimate(share, float(low), float(high))


def shown(estimate: Estimate, spec: str = ".3f") -> str:
    return "unknown" if np.isnan(estimate.value) else format(estimate, spec)
