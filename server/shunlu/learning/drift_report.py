"""Sets a model's recent inputs beside its training set, feature by feature."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shunlu.learning.report import Report
from shunlu.models.distribution import Distribution

# By convention, a population stability index above this is a major shift.
MAJOR_SHIFT = 0.25
_DRAWN = 20


class FeatureDrift(NamedTuple):
    feature: str
    psi: float
    training_blank_share: float
    blank_share: float
    training_median: float
    median: float
    fault: str
    """This says how the feature looks wrong, and not merely shifted. It is usually empty."""


def feature_drifts(
    trained: Mapping[str, Distribution],
    columns: Mapping[str, NDArray[Any]],
    faults: Mapping[str, str],
) -> list[FeatureDrift]:
    """Lists the faults first, and then the largest shifts."""
    drifts = []
    for name, values in columns.items():
        was, known = trained.get(name, Distribution()), values[~np.isnan(values)]
        drifts.append(
            FeatureDrift(
                feature=name,
                psi=was.stability_index(was.counts(values)),
                training_blank_share=np.nan if was.blank_share is None else was.blank_share,
                blank_share=1 - len(known) / len(values),
                training_median=_median(was),
                median=float(np.median(known)) if len(known) and not was.is_categorical else np.nan,
                fault=faults.get(name, ""),
            )
        )
    return sorted(drifts, key=lambda each: (not each.fault, -np.nan_to_num(each.psi)))


def drift_table(drifts: list[FeatureDrift]) -> list[list[str]]:
    def cell(value: float, spec: str) -> str:
        return "–" if np.isnan(value) else format(value, spec)

    return [
        ["feature", "PSI", "blank in training", "blank now", "median in training", "median now"],
        *(
            [
                name,
                cell(psi, ".2f"),
                cell(a, ".0%"),
                cell(b, ".0%"),
                cell(c, ",.5g"),
                cell(d, ",.5g"),
            ]
            for name, psi, a, b, c, d, _ in drifts
        ),
    ]


def drift_verdict(model: str, drifts: list[FeatureDrift]) -> str:
    if wrong := [each.feature for each in drifts if each.fault]:
        return f"{model} gets wrong values of {', '.join(wrong)}. Mend what the backend sends."
    if shifted := [each.feature for each in drifts if each.psi > MAJOR_SHIFT]:
        return (
            f"No input of {model} looks wrong, but these have shifted: {', '.join(shifted)}. "
            "If that lasts, train it again."
        )
    if all(np.isnan(each.psi) for each in drifts):
        return (
            f"No input of {model} looks wrong. It knows too little of its training to show drift."
        )
    return f"The inputs of {model} are like its training data. Nothing needs doing."


def drift_report(title: str, verdict: str, drifts: list[FeatureDrift]) -> Report:
    report = Report(title, verdict)
    report.text(*(each.fault for each in drifts if each.fault))
    if drawn := sorted((d for d in drifts if not np.isnan(d.psi)), key=lambda d: -d.psi)[:_DRAWN]:
        figure = Figure(figsize=(7, 0.9 + 0.28 * len(drawn)), layout="constrained")
        axes = figure.subplots()
        axes.barh(range(len(drawn)), [each.psi for each in drawn])
        axes.axvline(MAJOR_SHIFT, color="grey", linestyle="--", linewidth=1)
        axes.set_yticks(range(len(drawn)), [each.feature for each in drawn])
        axes.set_ylim(len(drawn) - 0.5, -0.5)
        axes.set_xlabel("Population stability index (PSI)")
        report.figure(figure, f"Beyond the line, at {MAJOR_SHIFT}, a feature has shifted much.")
    report.table(drift_table(drifts))
    return report


def _median(trained: Distribution) -> float:
    """Returns the median to within a bin."""
    if trained.is_categorical or not trained.shares:
        return np.nan
    at = int(np.searchsorted(np.cumsum(trained.shares), 0.5 - 1e-4))
    return trained.edges[min(at, len(trained.edges) - 1)]
