"""The uplift report: report.html with its plots, and report.json."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.uplift import findings
from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.comparison import UpliftComparison
from shunlu.incentives.uplift.curves import STEPS, Curves
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.pipeline import Study
from shunlu.incentives.uplift.top_users import TOP_SHARE
from shunlu.incentives.uplift.trial import Floats
from shunlu.learning.bootstrap import Estimate, rounded
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.importance import add_importance
from shunlu.learning.report import Report

_METHOD = (
    "Each row is scored out of fold. Brackets and bands are 95% confidence intervals. The R-loss "
    "reduction estimates how much lower the uplifts' squared error is than with one uplift for "
    "everyone. Of several candidates, the simplest within one standard error of the largest "
    "reduction is saved. The table starts with the simplest.",
    "Among the best k users of an arm and control, let Nt and Nc be the treated and the controls, "
    "and Yt and Yc the sums of their outcomes. The Qini curve is Q(k) = Yt − Yc·Nt/Nc. The Qini "
    "coefficient is (area − random) / (perfect − random), where random is the area under a "
    "straight line, and perfect ranks the treated who responded first and the controls who did "
    "last. The uplift curve is (Yt/Nt − Yc/Nc)·k/N, and AUUC is its area over k/N from 0 to 1.",
    "“Beats” is a significance test at 5%, corrected for the number of learners and of arms, and "
    "against random targeting also for the dependence between folds. It is stricter than the "
    "table's uncorrected intervals. The best of many learners still looks slightly too good.",
)


def write_reports(study: Study, title: str, folder: Path) -> None:
    report = Report(title, findings.verdict(study))
    report.text(*findings.findings(study))
    _add_persuadables(report, study)
    report.heading("The data")
    report.table(findings.arms_table(study.task))
    report.text(*study.data.notes)
    report.heading("The learners")
    report.table(findings.learners_table(study.comparison, study.chosen))
    report.text(*_METHOD)
    for arm in study.task.trial.treatments:
        _add_arm(report, study, arm)
    _add_importance(report, study)
    _add_later_period(report, study)
    _add_balance(report, study)
    report.save(folder, _figures(study))


def kinds_of_user(untreated: Floats, treated: Floats) -> dict[str, tuple[float, float]]:
    """Returns the Fréchet bounds of each kind's share, from each user's two probabilities."""
    treated = treated.clip(0, 1)
    probabilities = {
        "Persuadables respond only if treated": (1 - untreated, treated),
        "Sure things respond either way": (untreated, treated),
        "Lost causes respond neither way": (1 - untreated, 1 - treated),
        "Sleeping dogs respond only if untreated": (untreated, 1 - treated),
    }
    return {
        kind: (float(np.maximum(a + b - 1, 0).mean()), float(np.minimum(a, b).mean()))
        for kind, (a, b) in probabilities.items()
    }


def _add_persuadables(report: Report, study: Study) -> None:
    trial, top_share = study.task.trial, f"{TOP_SHARE:.0%}"
    unit = (
        f"of {trial.outcome} a user" if trial.is_money else f"points to the rate of {trial.outcome}"
    )

    def added(uplift: Estimate) -> str:
        scale = 1 if trial.is_money else 100
        return rounded(Estimate(*(scale * each for each in astuple(uplift))))

    report.heading("Who the persuadable users are")
    for arm in trial.treatments:
        name = repr(trial.arm_names[arm])
        if not (top := findings.persuadables(study, arm)):
            report.text(
                f"For {name}, the model finds no group that reliably gains more than others."
            )
            continue
        report.text(
            f"Among the {top_share} of users whom the model ranks highest, {name} added "
            f"{added(top.uplift)} {unit}. Among the others, it added {added(top.others_uplift)}."
        )
        if top.differences:
            report.table([["feature", f"the top {top_share}", "the others"], *top.differences])
    report.text(
        "These uplifts were observed in the trial, on users who were ranked out of fold. Brackets "
        "are 95% confidence intervals. A feature that marks a group need not cause its uplift."
    )


def _add_arm(report: Report, study: Study, arm: int) -> None:
    trial, results = study.task.trial, study.comparison.results
    spec = "z" + findings.amount_format(study.task)
    report.heading(f"Arm {trial.arm_names[arm]!r} against control")
    _add_curves(report, study.comparison, study.chosen, arm, "On out-of-fold predictions.")
    curves = {name: result.curves[arm - 1] for name, result in results.items()}
    rows = [["learner", "AUUC", "Qini", "Qini minus the response model's"]]
    for name, each in curves.items():
        lead = f"{(each.coefficient - curves[RESPONSE].coefficient).estimate():+z.3f}"
        auuc, qini = format(each.auuc.estimate(), spec), f"{each.coefficient.estimate():z.3f}"
        rows.append([name, auuc, qini, "" if name == RESPONSE else lead])
    report.table(rows)
    report.text(f"Random targeting has an AUUC of {curves[RESPONSE].uplift[-1].value / 2:{spec}}.")
    report.figure(
        deciles_plot(curves[study.chosen], trial.outcome),
        "The saved learner's predicted uplift and the observed uplift, by decile of prediction.",
    )
    _add_kinds(report, study, arm)
    if trial.redeemed is not None:
        kept = study.out_of_fold
        predicted, redeemed = (
            x[kept.arms == arm - 1] for x in (kept.own_redemption, kept.redeemed)
        )
        report.figure(
            calibration_plot({"redemption": (predicted, redeemed)}),
            f"Calibration of redemption, out of fold. {redeemed.mean():.1%} redeemed.",
        )


def _add_curves(
    report: Report, comparison: UpliftComparison, chosen: str, arm: int, caption: str
) -> None:
    curves = {name: comparison.results[name].curves[arm - 1] for name in (chosen, RESPONSE)}
    report.figure(curves_plot(curves, comparison.task.trial.outcome), caption)


def _add_kinds(report: Report, study: Study, arm: int) -> None:
    task = study.comparison.task
    uplifts = study.comparison.results[study.chosen].uplifts[:, arm - 1]
    if task.trial.is_money:
        report.text(
            f"The predicted uplift is positive for {(uplifts > 0).mean():.0%} of the users, and "
            f"negative for {(uplifts < 0).mean():.0%}. Persuadables, sure things, lost causes and "
            "sleeping dogs are defined only for a binary outcome."
        )
        return
    kinds = kinds_of_user(task.expected[:, 0], task.expected[:, 0] + uplifts)
    rows = ([kind, f"{least:.1%}", f"{most:.1%}"] for kind, (least, most) in kinds.items())
    report.table([["kind of user", "at least", "at most"], *rows])
    report.text(
        "No user is observed both treated and untreated, so the model only bounds these shares. "
        "If the treatment deters as few users as possible, persuadables and sleeping dogs are at "
        "their lower bounds, and the other two kinds at their upper bounds."
    )


def _add_importance(report: Report, study: Study) -> None:
    metrics = study.manifest.metrics
    add_importance(report, metrics["importance"], "Feature importance for the uplift")
    report.text(
        "These shares describe the saved model, over all arms. If it does not beat random "
        "targeting, they may describe noise."
    )
    heading = f"Feature importance for {study.task.trial.outcome} under control"
    add_importance(report, metrics["baseline_importance"], heading)


def _add_later_period(report: Report, study: Study) -> None:
    report.heading("A later period")
    if not study.later:
        report.text(
            "None was given. Some learners collapse when the population shifts, and only later "
            "rows can show it. Name a column with --time, or a second file with --later."
        )
        return
    trial = study.later.task.trial
    report.text(
        f"Each learner was trained on the earlier rows, and is tested here on {len(trial):,} later "
        "ones, which had no part in model selection."
    )
    report.table(findings.arms_table(study.later.task))
    report.table(findings.learners_table(study.later, study.chosen))
    for arm in trial.treatments:
        caption = f"Arm {trial.arm_names[arm]!r}, in the later period."
        _add_curves(report, study.later, study.chosen, arm, caption)


def _add_balance(report: Report, study: Study) -> None:
    report.heading("Was treatment randomised?")
    report.text(findings.assignment(study))
    doubts = suspects(study.task.assignment.balances)
    rows = [["feature", "distance from control", "p-value", "outcome's R²", "warning"]]
    for each in study.task.assignment.balances:
        doubt = doubts.get(each.feature, "it differs between the arms" if each.is_uneven else "")
        figures = f"{each.distance:.1%}", f"{each.p_value:.3f}", f"{each.explained:.1%}"
        rows.append([each.feature, *figures, doubt])
    report.table(rows)
    report.text(
        "The distance is the total variation distance between the feature's bins in control and "
        "in the arm that differs most. The p-value is from a chi-squared test, and is uncorrected."
    )


def _figures(study: Study) -> dict[str, object]:
    arms = study.task.trial.arm_names[1:]
    tops = (findings.persuadables(study, arm) for arm in study.task.trial.treatments)

    def of_learners(comparison: UpliftComparison) -> dict[str, object]:
        learners: dict[str, object] = {}
        for name, result in comparison.results.items():
            curves = dict(zip(arms, result.curves, strict=True))
            learners[name] = {
                "error_removed": result.gain(),
                "qini": {arm: each.coefficient.estimate() for arm, each in curves.items()},
                "auuc": {arm: each.auuc.estimate() for arm, each in curves.items()},
            }
        return learners

    return {
        "verdict": findings.verdict(study),
        "chosen": study.chosen,
        "findings": findings.findings(study),
        "treatment_was_random": study.task.assignment.is_random,
        "suspect_features": list(suspects(study.task.assignment.balances)),
        "average_uplift": {
            a: findings.average_uplift(study.task, at) for at, a in enumerate(arms, 1)
        },
        "persuadables": {arm: top and top._asdict() for arm, top in zip(arms, tops, strict=True)},
        "outcome_cap": study.task.trial.cap,
        "importance": study.manifest.metrics["importance"],
        "baseline_importance": study.manifest.metrics["baseline_importance"],
        "learners": of_learners(study.comparison),
        "later": study.later and of_learners(study.later),
    }


def curves_plot(curves: Mapping[str, Curves], outcome: str) -> Figure:
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    shares = np.linspace(0, 100, STEPS + 1)
    panels = {
        ("Qini curve", f"gain in {outcome} among the treated"): [c.qini for c in curves.values()],
        ("Uplift curve", f"gain in {outcome} per user"): [c.uplift for c in curves.values()],
    }
    for axes, ((title, label), lines) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, points in zip(curves, lines, strict=True):
            (line,) = axes.plot(shares, [point.value for point in points], label=name)
            band = [point.low for point in points], [point.high for point in points]
            axes.fill_between(shares, *band, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.plot([0, 100], [0, lines[0][-1].value], "--", color="grey", label="random")
        axes.set(title=title, xlabel="% of users targeted, best first", ylabel=label)
    figure.axes[0].legend(frameon=False)
    return figure


def deciles_plot(curves: Curves, outcome: str) -> Figure:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes, deciles, observed = figure.subplots(), range(1, 11), curves.observed_by_decile
    axes.bar(deciles, [each.value for each in observed], color="C0", alpha=0.4, label="observed")
    axes.vlines(deciles, [each.low for each in observed], [each.high for each in observed])
    axes.plot(deciles, curves.predicted_by_decile, "o-", color="C3", label="predicted")
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(xticks=deciles, xlabel="decile, best first", ylabel=f"uplift in {outcome}")
    axes.legend(frameon=False)
    return figure
