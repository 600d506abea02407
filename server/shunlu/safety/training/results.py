"""A trained model, and what there is to say of it on the terminal and in its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shunlu.learning.calibration import calibration_plot
from shunlu.learning.report import Report
from shunlu.models.repository import Artifact
from shunlu.safety.classifier import Rule
from shunlu.safety.training.fitting import Examples, Fitted
from shunlu.safety.training.targets import Target


@dataclass(frozen=True)
class Tested:
    """One outcome."""

    target: Target
    fitted: Fitted
    held_out: Examples
    rules: list[Rule]

    @property
    def sources(self) -> dict[str, int]:
        guessed = {"self_training": self.fitted.guessed} if self.fitted.guessed else {}
        return dict(self.target.sources) | guessed


@dataclass(frozen=True)
class SafetyTrainResult:
    artifact: Artifact
    tested: Mapping[str, Tested]
    notes: list[str]
    caption: str
    table: list[list[str]]
    """With its header."""

    def write_reports(self, folder: Path) -> None:
        manifest = self.artifact.manifest
        report = Report(f"The model of {manifest.kind}")
        report.text(*(*self.notes, self.caption))
        report.table(self.table)
        for outcome, each in self.tested.items():
            report.heading(outcome)
            counts = ", ".join(f"{count:,} from {name}" for name, count in each.sources.items())
            report.text(f"Labels: {counts}.")
            if len(each.held_out):
                report.figure(_calibration(each), "On the test, with 95% intervals.")
            report.table(rule_table(each.rules))
        report.save(folder, {"data": manifest.data, "metrics": manifest.metrics})


def completed(
    artifact: Artifact,
    layout: msgspec.Struct,
    tested: Mapping[str, Tested],
    metrics: dict[str, Any],
) -> Artifact:
    """With the layout of its own kind, the sources of its labels, and its figures."""
    manifest = msgspec.structs.replace(
        artifact.manifest,
        parameters=artifact.manifest.parameters
        | {artifact.manifest.kind: msgspec.to_builtins(layout)},
        data={"labels": {outcome: each.sources for outcome, each in tested.items()}},
        metrics=msgspec.to_builtins(metrics),
    )
    return artifact._replace(manifest=manifest)


def rule_table(rules: Sequence[Rule]) -> list[list[str]]:
    def precision(rule: Rule) -> str:
        if rule.precision is None:
            return "unknown"
        return f"{rule.precision:.0%} ({rule.low:.0%} to {rule.high:.0%})"

    return [
        ["precision", "recall", "rows", "if"],
        *(
            [precision(r), f"{r.recall:.0%}", f"{r.rows:,}", ", and ".join(r.conditions)]
            for r in rules
        ),
    ]


def _calibration(tested: Tested) -> Any:
    held_out = tested.held_out
    if np.ptp(weights := held_out.scaled_weights()):
        # The plot counts rows, so draw them as often as they stand for.
        draws = np.random.default_rng(0).choice(
            len(weights), len(weights), p=weights / len(weights)
        )
        held_out = held_out.take(draws)
    return calibration_plot(
        {"model": (tested.fitted.chances(held_out.features), held_out.happened)}
    )
