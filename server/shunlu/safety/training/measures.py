"""How good chances are, with intervals from resampling the same rows for every model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shunlu.learning.bootstrap import Estimate, resampled_counts

Weights = NDArray[np.float64]
Measure = Callable[[Weights], float]


def auc(scores: NDArray[Any], happened: NDArray[np.bool_]) -> Measure:
    """As a function of the rows' weights, so that the scores are sorted only once."""
    ranks = np.unique(scores, return_inverse=True)[1]

    def measure(weights: Weights) -> float:
        yes, no = (np.bincount(ranks, weights * kind) for kind in (happened, ~happened))
        return _ratio(yes @ (no.cumsum() - no / 2), yes.sum() * no.sum())

    return measure


def mean(values: NDArray[Any]) -> Measure:
    return lambda weights: _ratio(weights @ values, weights.sum())


def gain(ours: Measure, theirs: Measure) -> Measure:
    return lambda weights: ours(weights) - theirs(weights)


def estimate(measure: Measure, weights: Weights) -> Estimate:
    """NaN where the rows do not define it."""
    if not len(weights) or np.isnan(value := measure(weights)):
        return Estimate(np.nan, np.nan, np.nan)
    resampled = [measure(weights * counts) for counts in resampled_counts(len(weights))]
    return Estimate(value, *np.nanpercentile(resampled, [2.5, 97.5]).tolist())


def proportion(is_so: NDArray[np.bool_], weights: Weights) -> Estimate:
    """With Wilson's interval, which unlike resampling does not shrink to nothing at 100%."""
    if not len(weights):
        return Estimate(np.nan, np.nan, np.nan)
    share = float(np.average(is_so, weights=weights))
    # Unequal weights are worth fewer rows (Kish).
    worth = round(weights.sum() ** 2 / (weights**2).sum())
    low, high = stats.binomtest(round(share * worth), worth).proportion_ci(method="wilson")
    return Estimate(share, float(low), float(high))


def shown(estimate: Estimate, spec: str = ".3f") -> str:
    return "unknown" if np.isnan(estimate.value) else format(estimate, spec)


def _ratio(above: Any, below: Any) -> float:
    return float(above / below) if below else np.nan
