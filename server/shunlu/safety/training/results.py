"""What a safety trainer returns: the model, its report, and the inputs of the promotion gate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.importance import Importance, add_importance, importance_line
from shunlu.learning.promotion import Holdout
from shunlu.learning.report import Report
from shunlu.models.repository import Artifact
from shunlu.safety.training.export import with_manifest
from shunlu.safety.training.measures import rule_table
from shunlu.safety.training.outcomes import OutcomeModel

BEATS, TIES, LOSES = "beats", "is not clearly different from", "loses to"
UNTESTED = "cannot be compared with"
ADVICE = {
    BEATS: "Promote it, and train it again as new labels arrive.",
    TIES: "Gather more labels before you prefer it to the rules.",
    LOSES: "Keep the rules.",
    UNTESTED: "Keep the rules until the test set has more labels.",
}


@dataclass(frozen=True, kw_only=True)
class SafetyTrainResult:
    artifact: Artifact
    verdict: str
    notes: list[str]
    """The last note is the table's caption."""
    table: list[list[str]]
    importance: Importance
    """It is empty for a model of text, which has no named features."""
    add_details: Callable[[Report], None]
    holdouts: Iterable[Holdout]
    baseline_name: str = "the rules"
    objections: Sequence[str] = ()
    """Each sentence names a suspected leak or an inadequate test set, and blocks promotion."""

    def completed(self, columns: Mapping[str, str]) -> "SafetyTrainResult":
        """Puts the user's names of columns, and the importance, into the manifest."""
        metrics = {**self.artifact.manifest.metrics, "importance": self.importance}
        artifact = with_manifest(self.artifact, columns=dict(columns), metrics=metrics)
        return replace(self, artifact=artifact)

    def write_reports(self, folder: Path) -> None:
        manifest = self.artifact.manifest
        report = Report(f"The {manifest.kind} model against {self.baseline_name}", self.verdict)
        report.text(*self.objections, *self.notes)
        report.table(self.table)
        if self.importance:
            add_importance(report, self.importance)
        self.add_details(report)
        report.save(folder, {"data": manifest.data, "metrics": manifest.metrics})


def relation_to_rules(gain: Estimate) -> str:
    """Words the model's gain over the rules by its 95% confidence interval."""
    if np.isnan(gain.value):
        return UNTESTED
    return BEATS if gain.low > 0 else LOSES if gain.high < 0 else TIES


def add_outcomes(
    models: Mapping[str, OutcomeModel], report: Report, refitted: Mapping[str, OutcomeModel] = {}
) -> None:
    """`refitted` has the models that were changed after the test, as they are saved."""
    for outcome, model in models.items():
        report.heading(outcome)
        counts = ", ".join(f"{count:,} from {name}" for name, count in model.label_counts.items())
        report.text(f"Labels: {counts}.")
        if len(models) > 1:
            report.text(importance_line(model.importance))
        if len(test := model.test):
            if np.ptp(test.weights):  # The plot counts rows, so they are resampled by weight.
                shares = test.weights / test.weights.sum()
                test = test.take(np.random.default_rng(0).choice(len(test), len(test), p=shares))
            predicted = {"out of sample": model.trees.probabilities(test.features)}
            if saved := refitted.get(outcome):
                predicted["as saved (in sample)"] = saved.trees.probabilities(test.features)
            plot = calibration_plot({name: (p, test.happened) for name, p in predicted.items()})
            report.figure(plot, "Calibration on the test set, with 95% confidence intervals.")
        if model.rules:
            report.text("These rules approximate the model, and are measured on the test set.")
            report.table(rule_table(model.rules))
