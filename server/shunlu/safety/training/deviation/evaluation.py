"""A model's alerts beside the rules', on labelled trips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shunlu.learning.bootstrap import Estimate, Statistic, Weights, bootstrap
from shunlu.learning.report import Report, interval_plot
from shunlu.safety.training.deviation.cases import Case
from shunlu.safety.training.measures import gain, proportion, shown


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
        figures = (
            [name, shown(each.precision, ".2f"), shown(each.recall, ".2f")] for name, each in sides
        )
        return [["", "precision", "recall"], *figures]

    def verdict(self) -> str:
        by = f"F1 differs by {self.f1_gain:+.2f}"
        if self.f1_gain.low > 0:
            return f"The model beats the rules: {by}."
        if self.f1_gain.high < 0:
            return f"The rules beat the model, so keep them: {by}."
        return f"These labels cannot tell the model from the rules: {by}."

    def report(self, generation: str, about: str) -> Report:
        report = Report("Deviation: the model beside the rules")
        report.text(about)
        report.table(self.rows(generation))
        report.text(self.verdict())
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

    def f1(flagged: NDArray[np.bool_]) -> Statistic:
        def measure(weights: Weights) -> float:
            either = weights @ flagged + weights @ deviated
            return float(2 * weights @ (flagged & deviated) / either) if either else 0.0

        return measure

    def accuracy(flagged: NDArray[np.bool_]) -> Accuracy:
        precision = proportion(deviated[flagged], weights[flagged])
        return Accuracy(precision, proportion(flagged[deviated], weights[deviated]))

    f1_gain = bootstrap(gain(f1(alerts), f1(by_rules)), weights)
    return Comparison(accuracy(by_rules), accuracy(alerts), f1_gain)
