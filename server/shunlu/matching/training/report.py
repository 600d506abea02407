"""Puts a trained ranker's test figures into words and into a report."""

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.funnel import MATCHING
from shunlu.learning.importance import add_importance, importance_line
from shunlu.learning.promotion import MIN_UNITS_FOR_INTERVAL
from shunlu.learning.report import Report, interval_plot
from shunlu.models.repository import Manifest


def notes_of(manifest: Manifest) -> list[str]:
    notes = []
    if grades := manifest.parameters.get("step_grades"):
        steps = " → ".join(MATCHING.steps[grade - 1] for grade in grades)
        notes.append(
            f"The logs' funnel is shown → {steps}. The score is the probability of the last step."
        )
    if manifest.parameters["log_odds_by_position"] is None:
        notes.append("There was too little data to correct for position bias.")
    return notes


def figure_lines(manifest: Manifest) -> list[str]:
    return [
        importance_line(manifest.metrics["importance"]),
        f"{_method(manifest)}:",
        *(
            f"  {name:<6}{each.value:7.3f}  ({each.low:.3f} to {each.high:.3f})"
            for name, each in _ndcgs(manifest).items()
        ),
    ]


def verdict(manifest: Manifest, clicked_count: int) -> str:
    gain = _ndcgs(manifest)["gain"]
    if clicked_count < MIN_UNITS_FOR_INTERVAL:
        return "Too few test requests had a click to compare the model with the rule."
    if gain.low <= 0 <= gain.high:
        return "The test set shows no clear difference between the model and the rule."
    return f"The model is clearly {'better' if gain.low > 0 else 'worse'} than the rule."


def training_report(manifest: Manifest, verdict: str, notes: list[str]) -> Report:
    title = f"{manifest.parameters['ranker']} for {manifest.data['scene']}"
    report = Report(title + (" (simulated)" if manifest.data["simulated"] else ""), verdict)
    report.text(*notes)
    ndcgs = _ndcgs(manifest)
    report.table([["", "NDCG@5"], *([name, f"{each:.3f}"] for name, each in ndcgs.items())])
    plot = interval_plot(["model", "rule"], [ndcgs["model"], ndcgs["rule"]], "NDCG@5")
    report.figure(plot, f"{_method(manifest)}.")
    add_importance(report, manifest.metrics["importance"])
    return report


def _ndcgs(manifest: Manifest) -> dict[str, Estimate]:
    return {n: Estimate(**manifest.metrics[f"ndcg_at_5_{n}"]) for n in ("model", "rule", "gain")}


def _method(manifest: Manifest) -> str:
    requests = "simulated requests" if manifest.data["simulated"] else "requests"
    return (
        f"NDCG@5 on the last 20% of the {requests}, without those that had no click, "
        "with 95% confidence intervals"
    )
