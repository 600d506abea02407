"""A study as report.html and report.json."""

from pathlib import Path

import numpy as np

from shunlu.incentives.uplift import findings
from shunlu.incentives.uplift.balance import suspects
from shunlu.incentives.uplift.comparison import UpliftComparison
from shunlu.incentives.uplift.learners import RESPONSE
from shunlu.incentives.uplift.pipeline import Study
from shunlu.incentives.uplift.plots import curves_plot, deciles_plot
from shunlu.incentives.uplift.trial import Floats
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.report import Report

_METHOD = (
    "Each row is scored by models that were fitted to other rows. Brackets and bands are 95% "
    "intervals. Error removed is how much lower the squared error of the uplifts is than with one "
    "uplift for everyone, as the R-loss estimates it. The choice goes by that, and takes the "
    "simplest learner within one standard error of the best. The table starts with the simplest.",
    "Among the best k users of an arm and control, let Nt and Nc be the treated and the controls, "
    "and Yt and Yc the sums of their outcomes. The Qini curve is Q(k) = Yt − Yc·Nt/Nc. The Qini "
    "coefficient is (area − random) / (perfect − random), where random is the area under a "
    "straight line, and perfect ranks the treated who responded first and the controls who did "
    "last. The uplift curve is (Yt/Nt − Yc/Nc)·k/N, and AUUC is its area over k/N from 0 to 1.",
    "A learner is said to beat another only if it does so after allowing for how many were tried, "
    "and to beat random targeting only after allowing too for the folds' dependence on each other. "
    "That is stricter than its interval. Luck still flatters the best of many a little.",
)


def write_reports(study: Study, title: str, folder: Path) -> None:
    report = Report(title)
    report.text(*findings.findings(study))
    report.heading("The data")
    report.table(findings.arms_table(study.task))
    report.text(*study.data.notes)
    report.heading("The learners")
    report.table(findings.learners_table(study.comparison, study.chosen))
    report.text(*_METHOD)
    for arm in study.task.trial.treatments:
        _add_arm(report, study, arm)
    _add_later_period(report, study)
    _add_balance(report, study)
    report.save(folder, _figures(study))


def kinds_of_user(untreated: Floats, treated: Floats) -> dict[str, tuple[float, float]]:
    """The least and the most that each share can be, given every user's two probabilities."""
    treated = treated.clip(0, 1)
    probabilities = {
        "Persuadables respond only if treated": (1 - untreated, treated),
        "Sure things respond either way": (untreated, treated),
        "Lost causes respond neither way": (1 - untreated, 1 - treated),
        "Those put off respond only if left alone": (untreated, 1 - treated),
    }
    return {
        kind: (float(np.maximum(a + b - 1, 0).mean()), float(np.minimum(a, b).mean()))
        for kind, (a, b) in probabilities.items()
    }


def _add_arm(report: Report, study: Study, arm: int) -> None:
    trial, results = study.task.trial, study.comparison.results
    spec = "z" + findings.amount_format(study.task)
    report.heading(f"{trial.arm_names[arm]} against {trial.arm_names[0] or 'control'}")
    _add_curves(report, study.comparison, study.chosen, arm, "On held-out rows.")
    curves = {name: result.curves[arm - 1] for name, result in results.items()}
    report.table(
        [
            ["learner", "AUUC", "Qini", "Qini, less the response model's"],
            *(
                [
                    name,
                    format(each.auuc.estimate(), spec),
                    f"{each.coefficient.estimate():z.3f}",
                    f"{(each.coefficient - curves[RESPONSE].coefficient).estimate():+z.3f}"
                    * (name != RESPONSE),
                ]
                for name, each in curves.items()
            ),
        ]
    )
    report.text(f"Random targeting has an AUUC of {curves[RESPONSE].uplift[-1].value / 2:{spec}}.")
    report.figure(
        deciles_plot(curves[study.chosen], trial.outcome),
        f"The uplift that {study.chosen} predicts for each tenth of the users, and what they show.",
    )
    _add_kinds(report, study, arm)
    if study.redemptions:
        redemption = study.redemptions[arm - 1]
        probabilities, happened = (
            {"redemption": redemption.held_out_probabilities},
            redemption.happened,
        )
        report.figure(
            calibration_plot({name: (each, happened) for name, each in probabilities.items()}),
            f"The probability of redemption, on held-out rows. {happened.mean():.1%} redeemed.",
        )


def _add_curves(
    report: Report, comparison: UpliftComparison, chosen: str, arm: int, caption: str
) -> None:
    curves = {name: comparison.results[name].curves[arm - 1] for name in (chosen, RESPONSE)}
    report.figure(curves_plot(curves, comparison.task.trial.outcome), caption)


def _add_kinds(report: Report, study: Study, arm: int) -> None:
    task, uplifts = (
        study.comparison.task,
        study.comparison.results[study.chosen].uplifts[:, arm - 1],
    )
    if task.trial.is_money:
        report.text(
            f"The model expects a gain from {(uplifts > 0).mean():.0%} of the users, and a loss "
            f"from {(uplifts < 0).mean():.0%}. Persuadables, sure things, lost causes and those "
            "put off can be counted only for an outcome that is a yes or no."
        )
        return
    kinds = kinds_of_user(task.expected[:, 0], task.expected[:, 0] + uplifts)
    report.table(
        [
            ["kind of user", "at least", "at most"],
            *([kind, f"{least:.1%}", f"{most:.1%}"] for kind, (least, most) in kinds.items()),
        ]
    )
    report.text(
        "No one is seen both treated and untreated, so the model's probabilities only bound these "
        "shares. If the treatment puts off as few as it can, persuadables and those put off are at "
        "their least, and the other two at their most."
    )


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
        f"Each learner was fitted to the earlier rows, and is tested here on {len(trial):,} later "
        "ones, which had no part in the choice."
    )
    report.table(findings.arms_table(study.later.task))
    report.table(findings.learners_table(study.later, study.chosen))
    for arm in trial.treatments:
        caption = f"{trial.arm_names[arm]}, in the later period."
        _add_curves(report, study.later, study.chosen, arm, caption)


def _add_balance(report: Report, study: Study) -> None:
    report.heading("Was treatment random?")
    report.text(findings.assignment(study))
    doubts = suspects(study.task.assignment.balances)
    report.table(
        [
            ["feature", "distance from control", "p-value", "outcome explained", "doubt"],
            *(
                [
                    each.feature,
                    f"{each.distance:.1%}",
                    f"{each.probability:.3f}",
                    f"{each.explained:.1%}",
                    doubts.get(each.feature, "it differs between the arms" * each.is_uneven),
                ]
                for each in study.task.assignment.balances
            ),
        ]
    )
    report.text(
        "The distance is the share of an arm whose values would have to change for it to look like "
        "control, in the arm that differs most. The p-value is from a chi-squared test."
    )


def _figures(study: Study) -> dict[str, object]:
    arms = study.task.trial.arm_names[1:]

    def of_learners(comparison: UpliftComparison) -> dict[str, object]:
        return {
            name: {
                "error_removed": result.gain(),
                "qini": {
                    a: c.coefficient.estimate() for a, c in zip(arms, result.curves, strict=True)
                },
                "auuc": {a: c.auuc.estimate() for a, c in zip(arms, result.curves, strict=True)},
            }
            for name, result in comparison.results.items()
        }

    return {
        "chosen": study.chosen,
        "findings": findings.findings(study),
        "treatment_was_random": study.task.assignment.is_random,
        "suspect_features": list(suspects(study.task.assignment.balances)),
        "average_uplift": {
            a: findings.average_uplift(study.task, at) for at, a in enumerate(arms, 1)
        },
        "learners": of_learners(study.comparison),
        "later": study.later and of_learners(study.later),
    }
