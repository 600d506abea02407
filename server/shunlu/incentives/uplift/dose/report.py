"""The report of a dose model: report.html with its plots, and report.json."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shunlu.incentives.persuadables import difference_rows
from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.dose import findings
from shunlu.incentives.uplift.dose.effects import average_uplifts, mean_outcomes, observed_means
from shunlu.incentives.uplift.dose.pipeline import DoseStudy
from shunlu.incentives.uplift.dose.rows import Curves, DoseRows
from shunlu.incentives.uplift.dose.spline import dose_name
from shunlu.incentives.uplift.trial import Floats
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.importance import add_importance
from shunlu.learning.report import Report

POINTS_PER_INTERVAL = 8

_CURVE = (
    "The line is the model's mean over all users. The band is the 95% confidence interval of a "
    "doubly robust estimate, which is not held to be monotone. The dots are the observed means, "
    "adjusted for any strata, with their intervals."
)
_TREND = (
    "A trend is the linear part of the change in the outcome, from the least dose to the greatest. "
    "Each user is ranked by a model that did not see them."
)


def write_reports(study: DoseStudy, title: str, folder: Path) -> None:
    report, outcome = Report(title, findings.verdict(study)), study.trial.outcome
    report.text(*findings.findings(study))
    report.heading("The dose-response curve")
    saved = study.fitted.outcome.curves(study.trial.features)
    report.figure(curve_plot(study.rows, saved, outcome), _CURVE)
    report.text(f"These are the model's default arms, against {dose_name(study.trial.reference)}.")
    report.table(findings.arms_table(study))
    _add_persuadables(report, study)
    if study.rows.redeemed is not None:
        given = study.trial.doses != study.trial.reference
        _, predicted, redeemed = study.rows.redemptions([])
        report.heading("Redemption")
        report.figure(
            calibration_plot({"redemption": (predicted[given], redeemed[given])}),
            f"Calibration of redemption, out of fold. {redeemed[given].mean():.1%} redeemed.",
        )
    metrics = study.manifest.metrics
    add_importance(report, metrics["importance"], "Feature importance for the uplift")
    heading = f"Feature importance for {outcome} at the reference dose"
    add_importance(report, metrics["baseline_importance"], heading)
    if study.later and study.later_effects:
        report.heading("A later period")
        caption = f"A model of the earlier rows, on {len(study.later.doses):,} later ones."
        report.figure(curve_plot(study.later, study.later.curves, outcome), caption)
        report.table(findings.thirds_table(study.later_effects))
    report.heading("The data")
    report.text(*study.data.notes)
    report.save(folder, _figures(study))


def curve_plot(rows: DoseRows, curves: Curves, outcome: str) -> Figure:
    figure, doses = Figure(figsize=(8, 4), layout="constrained"), _grid(rows)
    axes, band = figure.subplots(), mean_outcomes(rows, doses)
    axes.plot(doses, curves.at(doses).mean(axis=0), color="C0", label="model")
    lows, highs = [each.low for each in band], [each.high for each in band]
    axes.fill_between(doses, lows, highs, color="C0", alpha=0.18, linewidth=0)
    observed = observed_means(rows)
    _dots(axes, [each.dose for each in observed], [each.mean for each in observed], "0.3")
    axes.set(xlabel=rows.config.column, ylabel=f"mean {outcome}")
    return figure


def thirds_plot(study: DoseStudy) -> Figure:
    figure, rows = Figure(figsize=(8, 4), layout="constrained"), study.rows
    axes, doses = figure.subplots(), _grid(rows)
    uplift = rows.uplift(doses)
    for at, colour, side in (0, "C2", -1), (-1, "C1", 1):
        among = study.effects.thirds[at].rows
        axes.plot(doses, uplift[among].mean(axis=0), color=colour, label=findings.THIRDS[at])
        beside = [dose + side * 0.004 * float(np.ptp(doses)) for dose in rows.config.doses]
        _dots(axes, beside, average_uplifts(rows, among), colour)
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(xlabel=rows.config.column, ylabel=f"uplift in {study.trial.outcome}")
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def _add_persuadables(report: Report, study: DoseStudy) -> None:
    effects = study.effects
    report.heading("Who is persuadable")
    caption = "Lines are predicted out of fold. Dots are observed, with 95% confidence intervals."
    report.figure(thirds_plot(study), caption)
    report.table(findings.thirds_table(effects))
    report.text(_TREND)
    if rows := _persuadables(study):
        report.table([["feature", findings.THIRDS[0], "the others"], *rows])
    if not effects.can_target:
        report.text("The thirds do not differ significantly, so this may describe noise.")


def _persuadables(study: DoseStudy) -> list[list[str]]:
    return difference_rows(study.trial.schema, study.trial.features, study.effects.thirds[0].rows)


def _grid(rows: DoseRows) -> Floats:
    knots = rows.config.outcome.spline.knots
    return np.unique(np.linspace(knots[:-1], knots[1:], POINTS_PER_INTERVAL + 1))


def _dots(axes: Axes, doses: list[float], estimates: list[Estimate], colour: str) -> None:
    lows, highs = [each.low for each in estimates], [each.high for each in estimates]
    axes.vlines(doses, lows, highs, color=colour, linewidth=1, alpha=0.5)
    axes.plot(doses, [each.value for each in estimates], "o", color=colour, markersize=4)


def _figures(study: DoseStudy) -> dict[str, object]:
    arms, later = map(dose_name, study.rows.config.doses), study.later_effects
    return {
        "verdict": findings.verdict(study),
        "chosen": "dose",
        "findings": findings.findings(study),
        "treatment_was_random": study.manifest.data["treatment_was_random"],
        "suspect_features": list(suspects(study.balances)),
        "rises": study.fitted.outcome.rises,
        "trend": study.effects.trend,
        "lead": study.effects.lead,
        "average_uplift": dict(zip(arms, average_uplifts(study.rows), strict=True)),
        "observed_means": [each._asdict() for each in observed_means(study.rows)],
        "persuadables": _persuadables(study),
        "outcome_cap": study.trial.cap,
        "importance": study.manifest.metrics["importance"],
        "baseline_importance": study.manifest.metrics["baseline_importance"],
        "later": later and {"trend": later.trend, "lead": later.lead},
    }
