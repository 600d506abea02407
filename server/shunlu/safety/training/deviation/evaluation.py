"""Compares a model's alerts with those of the rules, on labelled trips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.bootstrap import Estimate, Statistic, bootstrap, difference
from shunlu.learning.report import Report, interval_plot
from shunlu.safety.training.deviation.examples import TripExample
from shunlu.safety.training.measures import proportion


@dataclass(frozen=True)
class PrecisionRecall:
    precision: Estimate
    recall: Estimate


@dataclass(frozen=True)
class RulesComparison:
    rules: PrecisionRecall
    model: PrecisionRecall
    f1_gain: Estimate
    """This is the model's F1 less that of the rules, by a paired bootstrap."""

    def add_plot(self, report: Report) -> None:
        rules, model = self.rules, self.model
        labels = ["precision, rules", "precision, model", "recall, rules", "recall, model"]
        estimates = [rules.precision, model.precision, rules.recall, model.recall]
        plot = interval_plot(labels, estimates, "share of trips")
        report.figure(plot, "Test trips, with 95% confidence intervals.")


def f1(trips: Sequence[TripExample], alerts: NDArray[np.bool_]) -> Statistic:
    deviated = np.array([trip.deviated for trip in trips], np.bool_)
    weights = np.array([trip.weight for trip in trips])
    hits, either = 2 * weights * (alerts & deviated), weights * alerts + weights * deviated
    return lambda counts: float(counts @ hits / (counts @ either or 1))


def rule_alerts(trips: Sequence[TripExample]) -> NDArray[np.bool_]:
    return np.array([trip.rules_alert for trip in trips], np.bool_)


def compare(trips: Sequence[TripExample], alerts: NDArray[np.bool_]) -> RulesComparison:
    """Each trip counts by its label's weight."""
    deviated = np.array([trip.deviated for trip in trips], np.bool_)
    weights, by_rules = np.array([trip.weight for trip in trips]), rule_alerts(trips)

    def measured(flagged: NDArray[np.bool_]) -> PrecisionRecall:
        precision = proportion(deviated[flagged], weights[flagged])
        return PrecisionRecall(precision, proportion(flagged[deviated], weights[deviated]))

    f1_gain = bootstrap(difference(f1(trips, alerts), f1(trips, by_rules)), np.ones(len(trips)))
    return RulesComparison(measured(by_rules), measured(alerts), f1_gain)
