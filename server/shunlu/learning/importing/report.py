"""Reports what was read from a user's model, and where each of its features will come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shunlu.learning.importance import add_importance
from shunlu.learning.imported import ImportedModel
from shunlu.learning.report import Report
from shunlu.models.repository import Manifest

_SCORES = {"logit": "a probability", "log": "a positive amount", "identity": "a number"}


@dataclass(frozen=True)
class ImportReport:
    label: str
    model: ImportedModel
    manifest: Manifest
    own_names: Sequence[str]
    origins: Sequence[str]
    """Each of the model's features has its name in the model, and where its value comes from."""
    notes: Sequence[str]

    def summary(self) -> list[str]:
        model, count = self.model, len(self.model.schema.names)
        trees = f"{len(model.forest.roots):,} trees and " if model.forest else ""
        lines = [
            f"Read {self.label}: {model.library}, with {trees}{count:,} "
            f"feature{'' if count == 1 else 's'}. Its score is {_SCORES[model.link]}."
        ]
        if model.parity_error is not None:
            original = model.library if model.library in ("LightGBM", "XGBoost") else "its graph"
            lines.append(
                f"Parity with {original}: the largest difference is {model.parity_error:.1g}, "
                "on sample rows, blanks and edge cases."
            )
        return lines

    def table(self) -> list[list[str]]:
        names = zip(self.own_names, self.model.schema.names, self.origins, strict=True)
        rows = [[own, origin, self._values(name)] for own, name, origin in names]
        return [["feature", "comes from", "in training"], *rows]

    def write(self, folder: Path) -> None:
        advice = "Check that each feature comes from where you expect, in the unit it trained in."
        report = Report("An imported model", f"{self.summary()[0].rpartition('. ')[0]}. {advice}")
        report.text(*self.summary()[1:], *self.notes)
        report.heading("Features")
        report.table(self.table())
        importance = self.manifest.metrics["importance"]
        add_importance(report, importance)
        figures = {
            "library": self.model.library,
            "link": self.model.link,
            "parity_error": self.model.parity_error,
            "features": dict(zip(self.own_names, self.origins, strict=True)),
            "importance": importance,
        }
        report.save(folder, figures)

    def _values(self, name: str) -> str:
        known = self.model.inputs.get(name)
        if words := self.model.categories.get(name):
            values = ", ".join(words[:5]) + (f" and {len(words) - 5:,} more" if words[5:] else "")
        elif known and known.low is not None and known.high is not None:
            is_exact = known.edges or self.model.library == "LightGBM"
            values = f"{'' if is_exact else 'roughly '}{known.low:.6g} to {known.high:.6g}"
        else:
            values = "not known"
        if known and (known.blank_share or 0) > 0.005:
            return f"{values}; {'' if known.edges else 'about '}{known.blank_share:.0%} blank"
        return values
