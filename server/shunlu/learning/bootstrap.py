"""Confidence intervals by resampling."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import scipy  # It loads `stats`, which takes half a second, at first use.
from numpy.typing import ArrayLike, NDArray

from shunlu.errors import InvalidInput

RESAMPLES = 2_000
GROUP_RESAMPLES = 1_000
VALUES_PER_BATCH = 1_000_000

Weights = NDArray[np.float64]
Statistic = Callable[[Weights], float]
"""A figure as a function of the weight of each independent unit, such as a row or a user."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_resamples(cls, value: float, resamples: ArrayLike) -> "Estimate":
        """Takes the percentile interval of those resamples that define the value."""
        low, high = np.nanquantile(np.asarray(resamples), [0.025, 0.975]).tolist()
        return cls(float(value), low, high)

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.2f}"` is "0.67 (0.61 to 0.74)"."""
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def rounded(estimate: Estimate) -> str:
    """Prints the digits that are known: two of the margin of error, or else of the value."""
    if math.isnan(estimate.low):
        return f"about {to_digits(estimate.value, 2)}"
    if estimate.low == estimate.high:
        return f"{estimate.value:z,.2f}"
    margin = (estimate.high - estimate.low) / 2
    value, low, high = (to_digits(each, 2, margin) for each in astuple(estimate))
    return f"{value} ({low} to {high})"


def to_digits(value: float, digits: int, of: float | None = None) -> str:
    """Rounds where that many significant digits end: the value's own, or those of `of`."""
    size = abs(value if of is None else of)
    places = digits - 1 - math.floor(math.log10(size)) if size else 0
    return f"{round(value, places):z,.{max(places, 0)}f}"


def weighted_mean(values: NDArray[Any], sizes: NDArray[Any] | None = None) -> Statistic:
    """Each unit counts by its size, such as its sample weight. By default all are alike."""
    each = np.ones(len(values)) if sizes is None else sizes
    sums = values * each
    return lambda weights: float(weights @ sums / (weights @ each or np.nan))


def difference(first: Statistic, second: Statistic) -> Statistic:
    """Bootstrapping the result gives a paired confidence interval."""
    return lambda weights: first(weights) - second(weights)


def bootstrap(statistic: Statistic, weights: Weights) -> Estimate:
    """Resamples the units, alike for every statistic. The result is NaN where it is undefined."""
    if not len(weights) or np.isnan(value := statistic(weights)):
        return Estimate(np.nan, np.nan, np.nan)
    resamples = [statistic(weights * counts) for counts in resampled_counts(len(weights))]
    return Estimate.of_resamples(value, resamples)


def bootstrap_mean(values: NDArray[Any], *, seed: int = 0) -> Estimate:
    """Estimates the mean of independent values. Equal values give an interval of no width."""
    values = np.asarray(values, np.float64)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InvalidInput("BAD_SAMPLE", "a mean needs a list of one or more finite values")
    if values.min() == values.max():
        only = float(values[0])
        return Estimate(only, only, only)
    interval = scipy.stats.bootstrap(
        (values,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(1, VALUES_PER_BATCH // len(values)),
        method="percentile",  # The default, BCa, takes quadratic time for its jackknife.
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return Estimate(float(values.mean()), float(interval.low), float(interval.high))


def resampled_counts(groups: int, *, seed: int = 0) -> Iterator[NDArray[np.float64]]:
    """Yields how often each group is drawn in a resample. As weights, these avoid copying rows."""
    random = np.random.default_rng(seed)
    for _ in range(GROUP_RESAMPLES):
        yield np.bincount(random.integers(groups, size=groups), minlength=groups).astype(np.float64)
