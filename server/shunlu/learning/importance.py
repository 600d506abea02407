"""Measures permutation importance, and adds it to a training report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shunlu.learning.report import Report

MAX_ROWS = 2000
_DRAWN, _PRINTED = 20, 5

Importance = dict[str, float]
"""Each feature has its share of the total, largest first. A manifest's metrics keep this."""


def permutation_importance(
    predict: Callable[[NDArray[np.float32]], NDArray[Any]],
    features: NDArray[np.float32],
    names: Sequence[str],
) -> Importance:
    """Measures the mean absolute change in the prediction when a feature is shuffled.

    It needs no labels, so it serves uplift too. Of more than MAX_ROWS rows, it takes a sample.
    """
    random = np.random.default_rng(0)
    rows = features[np.sort(random.permutation(len(features))[:MAX_ROWS])]
    usual, changes = np.asarray(predict(rows), np.float64), np.zeros(len(names))
    for column in range(len(names)):
        shuffled = rows.copy()
        shuffled[:, column] = random.permutation(rows[:, column])
        if not np.array_equal(shuffled[:, column], rows[:, column], equal_nan=True):
            changes[column] = np.abs(predict(shuffled) - usual).mean()
    shares = changes / (changes.sum() or 1)
    return {names[at]: round(float(shares[at]), 4) for at in np.argsort(-shares, kind="stable")}


def importance_line(importance: Mapping[str, float]) -> str:
    top = [f"{name} {share:.0%}" for name, share in importance.items() if share >= 0.005]
    return f"Feature importance: {', '.join(top[:_PRINTED]) or 'no feature moves the model'}."


def add_importance(
    report: Report, importance: Mapping[str, float], heading: str = "Feature importance"
) -> None:
    names = list(importance)[:_DRAWN]
    figure = Figure(figsize=(7, 0.9 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(names)), [100 * importance[name] for name in names])
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.set_xlabel("Share of the total importance, %")
    axes.grid(axis="x", alpha=0.3)
    caption = "Permutation importance: how far predictions move when a feature is shuffled."
    if len(importance) > len(names):
        caption += f" These are the largest {len(names)} of {len(importance):,}."
    report.heading(heading)
    report.figure(figure, caption)
