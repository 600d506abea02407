"""What a safety trainer returns: the model, its report, and the inputs of the promotion gate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.promotion import Holdout
from shunlu.learning.report import Report
from shunlu.models.repository import Artifact
from shunlu.safety.classifier import DistilledRule
from shunlu.safety.training.outcomes import OutcomeModel

BEATS, TIES, LOSES = "beats", "is not clearly different from", "loses to"
ADVICE = {
    BEATS: "Promote it, and train it again as new labels arrive.",
    TIES: "Gather more labels before you prefer it to the rules.",
    LOSES: "Keep the rules.",
}


@dataclass(frozen=True, kw_only=True)
class SafetyTrainResult:
    artifact: Artifact
    verdict: str
    notes: list[str]
    """The last note is the table's caption."""
    table: list[list[str]]
    add_details: Callable[[Report], None]
    holdouts: Iterable[Holdout]
    leaks: Sequence[str] = ()

    def write_reports(self, folder: Path) -> None:
        manifest = self.artifact.manifest
        report = Report(f"The {manifest.kind} model against the rules", self.verdict)
        report.text(*self.leaks, *self.notes)
        report.table(self.table)
        self.add_details(report)
        report.save(folder, {"data": manifest.data, "metrics": manifest.metrics})


def relation_to_rules(gain: Estimate) -> str:
    """Words the model's gain over the rules by its 95% confidence interval."""
    return BEATS if gain.low > 0 else LOSES if gain.high < 0 else TIES


def add_outcomes(models: Mapping[str, OutcomeModel], report: Report) -> None:
    for outcome, model in models.items():
        report.heading(outcome)
        counts = ", ".join(f"{count:,} from {name}" for name, count in model.label_counts.items())
        report.text(f"Labels: {counts}.")
        if len(test := model.test):
            if np.ptp(test.weights):  # The plot counts rows, so they are resampled by weight.
                shares = test.weights / test.weights.sum()
                test = test.take(np.random.default_rng(0).choice(len(test), len(test), p=shares))
            curve = model.trees.probabilities(test.features), test.happened
            caption = "Out-of-sample calibration on the test set, with 95% confidence intervals."
            report.figure(calibration_plot({"model": curve}), caption)
        report.table(rule_table(model.rules))


def rule_table(rules: Sequence[DistilledRule]) -> list[list[str]]:
    table = [["precision", "recall", "rows", "if"]]
    for r in rules:
        shown = "unknown" if r.precision is None else f"{Estimate(r.precision, r.low, r.high):.0%}"
        table.append([shown, f"{r.recall:.0%}", f"{r.rows:,}", ", and ".join(r.conditions)])
    return table
