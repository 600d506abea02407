"""The reports of `shunlu travel train` and `evaluate`, for the terminal, as HTML and as JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shunlu.learning.bootstrap import Estimate
from shunlu.learning.importance import add_importance
from shunlu.learning.report import Report, interval_plot
from shunlu.models.repository import Manifest
from shunlu.travel.training.evaluation import OWN, POPULAR, SERVED, RecallEvaluation


def write_training_report(
    manifest: Manifest, title: str, notes: Sequence[str], folder: Path
) -> None:
    verdict = (
        "The model has trained on the whole log, so it has no test figures. "
        "`shunlu travel evaluate` measures it against baselines."
    )
    page = Report(title, verdict)
    page.text(*notes)
    add_importance(page, manifest.metrics["importance"])
    page.save(folder, {"data": manifest.data, **manifest.metrics})


def write_report(
    result: RecallEvaluation,
    folder: Path,
    title: str,
    notes: Sequence[str],
    about: Mapping[str, Any],
    importance: Mapping[str, float],
) -> tuple[list[Sequence[str]], list[str]]:
    """Writes report.html and report.json. Returns the table, and the findings with the verdict."""
    overall = {name: each for name in result.hits if (each := result.recall(name))}
    first = {name: result.recall(name, first_only=True) for name in (SERVED, POPULAR)}
    without_only_new = result.mean(result.hits[SERVED], first_only=True)
    gains = {name: gain for name in (POPULAR, OWN) if (gain := result.gain(SERVED, name))}
    verdict = _verdict(overall, result.baseline, gains[result.baseline])

    table: list[Sequence[str]] = [("recommender", "Recall@10", "on first visits")]
    table += [(name, cell(each), cell(first.get(name))) for name, each in overall.items()]
    by_channel = ", ".join(f"{name} {count:,}" for name, count in result.channels.most_common())
    findings = [
        f"The test set has {len(result.users):,} actions, and {result.is_first.sum():,} are first "
        "visits. Brackets hold 95% confidence intervals, from resampling users.",
        *(f'Gain over "{name}": {gain:+.3f}.' for name, gain in gains.items()),
        f"Hits by recall channel: {by_channel or 'none'}. Several channels can find one item.",
    ]
    if without_only_new:
        findings.append(
            "A first visit is an action on an item that is new to the user. It is scored against "
            "lists of new items alone, as Recommend gives with only_new. Without only_new, "
            f"Recall@10 on first visits is {without_only_new:.3f}."
        )

    page = Report(title, verdict)
    page.table(table)
    page.text(*findings)
    plot = interval_plot([*overall], [*overall.values()], "Recall@10")
    page.figure(plot, "The share of test actions whose item was in the top ten of the catalogue.")
    add_importance(page, importance)
    page.heading("The log and the training")
    page.text(*notes)
    figures = {
        "recall_at_10": overall[SERVED].value,
        "first_visit_recall_at_10": (with_only_new := first[SERVED]) and with_only_new.value,
        "first_visit_recall_at_10_without_only_new": without_only_new and without_only_new.value,
        "predicted": len(result.users),
        "first_visits": result.is_first.sum(),
        "overall": overall,
        "on_first_visits": first,
        "gain_over": gains,
        "hits_by_channel": result.channels,
        "importance": importance,
    }
    page.save(folder, {**figures, **about})
    return table, [*findings, "", verdict]


def cell(estimate: Estimate | None, spec: str = ".3f") -> str:
    return format(estimate, spec) if estimate else "-"


def _verdict(recalls: Mapping[str, Estimate], baseline: str, gain: Estimate) -> str:
    if gain.low > 0:
        advice = f'clearly beats "{baseline}", so `shunlu travel train --promote` can serve it'
    elif gain.high < 0:
        advice = f'clearly loses to "{baseline}", so check the filters, or train on a longer log'
    else:
        advice = f'is within noise of "{baseline}", so test on a longer log before you rely on it'
    rivals = " and ".join(f'{recalls[name].value:.3f} for "{name}"' for name in (POPULAR, OWN))
    return f"The model's Recall@10 is {recalls[SERVED].value:.3f}, against {rivals}. It {advice}."
