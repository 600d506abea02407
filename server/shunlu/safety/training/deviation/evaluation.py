"""A model's alerts beside the rules', on labelled trips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

from shunlu.learning.bootstrap import Estimate, resampled_counts
from shunlu.learning.report import Report, interval_plot
from shunlu.safety.training.deviation.cases import Case


@dataclass(frozen=True)
class Accuracy:
    precision: Estimate
    recall: Estimate


@dataclass(frozen=True)
class Comparison:
    rules: Accuracy
    model: Accuracy
    f1_gain: Estimate
    """The model's less the rules', on the same resamples."""

    def rows(self, generation: str) -> list[list[str]]:
        sides = (("rules", self.rules), (generation, self.model))
        figures = ([name, f"{each.precision:.2f}", f"{each.recall:.2f}"] for name, each in sides)
        return [["", "precision", "recall"], *figures]

    def verdict(self) -> str:
        gain = f"F1 differs by {self.f1_gain:+.2f}"
        if self.f1_gain.low > 0:
            return f"The model beats the rules: {gain}."
        if self.f1_gain.high < 0:
            return f"The rules beat the model, so keep them: {gain}."
        return f"These labels cannot tell the model from the rules: {gain}."

    def report(self, generation: str, about: str) -> Report:
        report = Report("Deviation: the model beside the rules")
        report.paragraph(about)
        header, *rows = self.rows(generation)
        report.table(header, rows)
        report.paragraph(self.verdict())
        report.figure(self._plot(generation), "With 95% intervals, on trips that shaped nothing.")
        return report

    def _plot(self, generation: str) -> Figure:
        labels = [
            f"{what}, {who}" for what in ("precision", "recall") for who in ("rules", generation)
        ]
        rules, model = self.rules, self.model
        estimates = [rules.precision, model.precision, rules.recall, model.recall]
        return interval_plot(labels, estimates, "share of trips")


def compare(cases: Sequence[Case], alerts: NDArray[np.bool_]) -> Comparison:
    """Each trip counts for as many as its label's weight says."""
    deviated = np.array([case.deviated for case in cases], np.bool_)
    weights = np.array([case.weight for case in cases])
    by_rules = np.array([case.rules_alert for case in cases], np.bool_)

    def gain(counted: NDArray[np.float64]) -> float:
        ours, theirs = (
            2 * counted @ (each & deviated) / (counted @ each + counted @ deviated + 1e-12)
            for each in (alerts, by_rules)
        )
        return float(ours - theirs)

    gains = [gain(counts * weights) for counts in resampled_counts(len(cases))]
    rules, model = (
        Accuracy(_share(deviated[each], weights[each]), _share(each[deviated], weights[deviated]))
        for each in (by_rules, alerts)
    )
    return Comparison(
        rules, model, Estimate(gain(weights), *np.quantile(gains, [0.025, 0.975]).tolist())
    )


def _share(hits: NDArray[np.bool_], weights: NDArray[np.float64]) -> Estimate:
    """Wilson's interval, which stays wide on a few trips, for as many as the weights are worth."""
    if not len(hits):
        return Estimate(0.0, 0.0, 1.0)
    share = float(np.average(hits, weights=weights))
    worth = round(weights.sum() ** 2 / (weights**2).sum())
    low, high = stats.binomtest(round(share * worth), worth).proportion_ci(method="wilson")
    return Estimate(share, min(float(low), share), max(float(high), share))
