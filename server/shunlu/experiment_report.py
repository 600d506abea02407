"""An experiment's results, for the terminal and as an HTML report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from shunlu.experiments import analysis
from shunlu.experiments.analysis import EffectEstimate
from shunlu.experiments.design import Experiment
from shunlu.experiments.units import METRICS, PRIMARY_METRIC, Units
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot
from shunlu.plain_text import aligned

_DEFINITIONS = {
    "acceptance": "The share of the shown items that were accepted.",
    "cancellation": "The share of the accepted items that were cancelled. Lower is better.",
}
_PRIMARY_DEFINITIONS = {
    "user": "The share that led to a ride, of the trips or orders that users searched for. "
    "The arms compete for the same items, so part of a gain may be the control's loss.",
    "switchback": "The share completed, of the items posted for an area and slot, shown or not.",
}
_METHOD = (
    "A lift is relative: from 20% to 22% is +10%. Confidence intervals treat each unit as one "
    "observation, by the delta method. CUPED removes the variance that a unit's pre-experiment "
    "results explain. The intervals hold for one analysis of one metric: reading the report every "
    "day, and stopping at the first significant lift, raises the false-positive rate."
)
_HEADER = "arm", "rate", "control", "lift with CUPED", "lift without"


@dataclass(frozen=True)
class ExperimentReport:
    experiment: Experiment
    units: Units
    rankers: Sequence[Mapping[str, int]]
    """Each arm has the number of responses that each ranker gave."""
    simulated: bool

    @cached_property
    def _effects(self) -> list[EffectEstimate]:
        return analysis.findings(self.units, len(self.experiment.arms))

    def lines(self) -> list[str]:
        rows = [(effect.metric, *self._cells(effect)[:-1]) for effect in self._effects]
        table = aligned([("metric", *_HEADER[:-1]), *rows])
        return [self._title(), self._verdict(), *self._notes(), *table]

    def write(self, path: Path) -> None:
        report = Report(self._title(), self._verdict())
        report.text(*self._notes())
        for metric in METRICS:
            effects = [effect for effect in self._effects if effect.metric == metric]
            report.heading(metric.capitalize())
            report.text(_DEFINITIONS.get(metric) or _PRIMARY_DEFINITIONS[self.experiment.unit])
            report.table([_HEADER, *map(self._cells, effects)])
            if lifts := {self._name(e): e.cuped for e in effects if not math.isnan(e.cuped.low)}:
                percents = [
                    Estimate(100 * x.value, 100 * x.low, 100 * x.high) for x in lifts.values()
                ]
                figure = interval_plot(list(lifts), percents, f"Lift in {metric}, %", reference=0)
                report.figure(figure, f"Lifts over {self.experiment.arms[0].name}, with CUPED.")
        report.heading("Arms")
        header = "arm", "weight", "units", "with outcomes due", "ranked by", "settings"
        report.table([header, *self._arm_rows()])
        report.heading("Method")
        report.text(_METHOD)
        report.write(path)

    def _title(self) -> str:
        return f"Experiment {self.experiment.name}{' (simulated)' if self.simulated else ''}"

    def _verdict(self) -> str:
        if analysis.sample_ratio_p(self.experiment, self.units) < analysis.SAMPLE_RATIO_ALPHA:
            return (
                "The arms' sizes do not match their weights, which is a sample ratio mismatch. "
                "Trust no lift until you know why."
            )
        lifts = {self._name(e): e.cuped for e in self._effects if e.metric == PRIMARY_METRIC}
        measured = {name: lift for name, lift in lifts.items() if not math.isnan(lift.low)}
        if not measured:
            return (
                "There is too little data for a confidence interval. "
                f"Wait until each arm has {analysis.MIN_UNITS} units, and some completed rides."
            )
        name, best = max(measured.items(), key=lambda pair: (pair[1].low > 0, pair[1].value))
        effect, advice = "does not significantly change", "Keep the control, or collect more data."
        if best.low > 0:
            effect, advice = "raises", "Adopt it, if its other metrics are acceptable."
        elif best.high < 0:
            effect, advice = "lowers", "Keep the control."
        subject = f"The best arm, {name}," if len(lifts) > 1 else f"Arm {name}"
        return f"{subject} {effect} the {PRIMARY_METRIC.replace(' ', '-')} rate: {best}. {advice}"

    def _notes(self) -> Iterator[str]:
        experiment = self.experiment
        units = "users" if experiment.unit == "user" else "time slots of an area"
        end = f"until {_time(experiment.stopped_s)}" if experiment.stopped_s else "and still runs"
        yield (
            f"It ran in the scene {experiment.scene} from {_time(experiment.started_s)} {end}. "
            f"{len(self.units.ids):,} {units} have outcomes due."
        )
        for arm, counts in zip(experiment.arms, self.rankers, strict=True):
            if arm.settings.get("ranker", "rule") != "rule" and "rule" in counts:
                yield (
                    f"In arm {arm.name} the rule stood in for {arm.settings['ranker']} in "
                    f"{counts['rule']:,} of {sum(counts.values()):,} responses."
                )
            if len(models := [name for name in counts if name != "rule"]) > 1:
                yield f"Arm {arm.name} mixes {' and '.join(models)}, since a promotion changed it."
        yield (
            f"The sample ratio test gives p = {analysis.sample_ratio_p(experiment, self.units):.2g}"
            f". A p-value below {analysis.SAMPLE_RATIO_ALPHA} is a mismatch."
        )
        if not self.units.before["posted"].any():
            yield "The logs hold no pre-experiment data, so CUPED changes nothing."
        yield analysis.interval_note(len(experiment.arms))

    def _cells(self, effect: EffectEstimate) -> list[str]:
        rates = ("–" if math.isnan(r) else f"{r:.2%}" for r in (effect.rate, effect.control_rate))
        return [self._name(effect), *rates, str(effect.cuped), str(effect.plain)]

    def _arm_rows(self) -> Iterator[list[str]]:
        for number, arm in enumerate(self.experiment.arms):
            yield [
                arm.name,
                f"{arm.weight:g}",
                f"{self.units.enrolled[number]:,}",
                f"{(self.units.arms == number).sum():,}",
                ", ".join(f"{name} ({count:,})" for name, count in self.rankers[number].items()),
                ", ".join(_assignments(arm.settings)) or "the server's",
            ]

    def _name(self, effect: EffectEstimate) -> str:
        return self.experiment.arms[effect.arm].name


def _assignments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {f'{value:g}' if isinstance(value, float) else value}"


def _time(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M} UTC"
