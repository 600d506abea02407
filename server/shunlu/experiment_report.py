"""What an experiment has found, for the terminal and as a page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from shunlu.experiments import analysis
from shunlu.experiments.analysis import EffectEstimate, Lift
from shunlu.experiments.design import Experiment
from shunlu.experiments.units import HEADLINE, METRICS, Units
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot
from shunlu.plain_text import aligned

_MEANINGS = {
    "acceptance": "Of the items shown, the share accepted.",
    "cancellation": "Of the items accepted, the share cancelled. Lower is better.",
}
_HEADLINES = {
    "user": "Of the users' own postings that they searched for, the share that led to a ride. "
    "The arms compete for the same items, so part of a gain may be the control's loss.",
    "switchback": "Of the items posted for an area and slot, shown or not, the share completed.",
}


@dataclass(frozen=True)
class ExperimentReport:
    experiment: Experiment
    units: Units
    rankers: Sequence[Mapping[str, int]]
    """By arm, how many responses each gave."""
    simulated: bool

    @cached_property
    def findings(self) -> list[EffectEstimate]:
        return analysis.findings(self.units, len(self.experiment.arms))

    def lines(self) -> list[str]:
        rows: list[tuple[str, ...]] = [
            ("", "arm", "rate", "control", "lift with CUPED (95% interval)")
        ]
        rows += [(f.metric, *self._cells(f)[:3], _shown(f.cuped)) for f in self.findings]
        return [self._title(), *self._summary(), *aligned(rows)]

    def write(self, path: Path) -> None:
        report = Report(self._title())
        report.text(*self._summary())
        for metric in METRICS:
            found = [finding for finding in self.findings if finding.metric == metric]
            report.heading(metric.capitalize())
            report.text(_MEANINGS.get(metric) or _HEADLINES[self.experiment.unit])
            report.table(
                [
                    ["Arm", "Rate", "Control", "Lift, with CUPED", "Lift, without"],
                    *map(self._cells, found),
                ]
            )
            if drawn := [finding for finding in found if not math.isnan(finding.cuped.low)]:
                percents = [Estimate(*(100 * v for v in vars(f.cuped).values())) for f in drawn]
                names = [self._name(finding) for finding in drawn]
                figure = interval_plot(names, percents, f"Lift in {metric}, %", reference=0)
                report.figure(
                    figure, f"Against {self.experiment.arms[0].name}, with 95% intervals."
                )
        report.heading("Arms")
        report.table(
            [
                ["Arm", "Weight", "Units", "With outcomes due", "Ranked by", "Settings"],
                *self._arms(),
            ]
        )
        report.heading("Method")
        report.text(
            "A lift is relative: from 20% to 22% is +10%. "
            "Intervals treat each unit as one observation. CUPED takes away what a unit's own "
            "results before the start explain. Each interval is meant to be read once: with many "
            "arms, or a look every day, some will exclude zero by chance."
        )
        report.write(path)

    def _title(self) -> str:
        return f"Experiment {self.experiment.name}{' (simulated)' if self.simulated else ''}"

    def _summary(self) -> list[str]:
        experiment, p = self.experiment, analysis.sample_ratio_p(self.experiment, self.units)
        units = "users" if experiment.unit == "user" else "slots of an area"
        until = f"to {_day(experiment.stopped_s)}" if experiment.stopped_s else "and still running"
        lines = [
            f"In {experiment.scene}, from {_day(experiment.started_s)} {until}. "
            f"{len(self.units.ids):,} {units} have outcomes due.",
            *self._fallbacks(),
        ]
        if p < analysis.SAMPLE_RATIO_ALARM:
            return [
                *lines,
                f"The arms' sizes do not match their weights (p = {p:.1g}). "
                "Trust no lift until you know why.",
            ]
        lines.append(f"The arms' sizes match their weights (p = {p:.2f}).")
        if not self.units.before["posted"].any():
            lines.append("The logs hold nothing from before the start, so CUPED changes nothing.")
        return [self._verdict(f) for f in self.findings if f.metric == HEADLINE] + lines

    def _fallbacks(self) -> Iterator[str]:
        for arm, counts in zip(self.experiment.arms, self.rankers, strict=True):
            if arm.settings.get("ranker", "rule") != "rule" and "rule" in counts:
                yield (
                    f"In arm {arm.name} the rule stood in for {arm.settings['ranker']} in "
                    f"{counts['rule']:,} of {sum(counts.values()):,} responses."
                )

    def _verdict(self, finding: EffectEstimate) -> str:
        if math.isnan(finding.cuped.low):
            return f"Arm {self._name(finding)} has too little data to judge."
        direction = "raises" if finding.cuped.value > 0 else "lowers"
        verb = direction if finding.cuped.is_clear else "does not clearly change"
        rate = f"the {HEADLINE.replace(' ', '-')} rate"
        return f"Arm {self._name(finding)} {verb} {rate}: {_shown(finding.cuped)}."

    def _cells(self, finding: EffectEstimate) -> list[str]:
        rates = (
            "–" if math.isnan(rate) else f"{rate:.2%}"
            for rate in (finding.rate, finding.control_rate)
        )
        return [self._name(finding), *rates, _shown(finding.cuped), _shown(finding.plain)]

    def _arms(self) -> list[list[str]]:
        return [
            [
                arm.name,
                f"{arm.weight:g}",
                f"{self.units.enrolled[number]:,}",
                f"{(self.units.arms == number).sum():,}",
                ", ".join(f"{name} ({count:,})" for name, count in self.rankers[number].items()),
                ", ".join(_assignments(arm.settings)) or "the server's",
            ]
            for number, arm in enumerate(self.experiment.arms)
        ]

    def _name(self, finding: EffectEstimate) -> str:
        return self.experiment.arms[finding.arm].name


def _assignments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {f'{value:g}' if isinstance(value, float) else value}"


def _shown(lift: Lift) -> str:
    if math.isnan(lift.low):
        return "too little data"
    return f"{lift.value:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})"


def _day(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M} UTC"
