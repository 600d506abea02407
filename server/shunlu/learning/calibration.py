"""Probability calibration: Platt scaling, and the reliability diagram."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

_BINS = 10


class Platt(NamedTuple):
    """Platt scaling is linear in the log odds, so it keeps the order and contributions add up."""

    slope: float = 1.0
    shift: float = 0.0

    def probabilities(self, log_odds: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(special.expit(self.slope * log_odds + self.shift), np.float64)


def fit_platt(
    log_odds: NDArray[Any], happened: NDArray[Any], weights: NDArray[Any] | None = None
) -> Platt:
    """Fits on held-out rows. If they have only one class, the result changes nothing."""
    if len(np.unique(happened)) < 2:
        return Platt()
    line = LogisticRegression(C=100).fit(log_odds[:, None], happened, weights)
    return Platt(float(line.coef_[0, 0]), float(line.intercept_[0]))


def calibration_plot(models: Mapping[str, tuple[NDArray[Any], NDArray[Any]]]) -> Figure:
    """Plots each model's probabilities against its outcomes, by decile."""
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, (predicted, happened) in models.items():
        bins = np.array_split(np.argsort(predicted), min(_BINS, len(predicted)))
        means = [predicted[rows].mean() for rows in bins]
        (line,) = axes.plot(means, [happened[rows].mean() for rows in bins], "o-", label=name)
        tests = (stats.binomtest(int(happened[rows].sum()), len(rows)) for rows in bins)
        low, high = zip(*(test.proportion_ci(method="wilson") for test in tests), strict=True)
        axes.vlines(means, low, high, color=line.get_color(), alpha=0.5)
    axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1)
    axes.set(xlabel="predicted probability", ylabel="observed rate")
    axes.locator_params(axis="x", nbins=6)  # Rare events have long labels.
    axes.legend(frameon=False, loc="upper left")
    return figure
