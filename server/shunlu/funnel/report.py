"""A study as tables, report.html and report.json."""

from pathlib import Path

from shunlu.funnel.kinds import TITLES
from shunlu.funnel.reading import Impressions
from shunlu.funnel.study import FunnelStudy
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.report import Report

_METHOD = (
    "Figures are for the probability of a purchase, over all impressions of the test part, clicked "
    "or not. Brackets hold 95% confidence intervals, from resampling groups; they leave out the "
    "variation between seeds. Calibration error is the mean gap between probability and outcome, "
    "over tenths of the rows."
)


def parts_table(data: Impressions) -> list[list[str]]:
    steps = data.funnel.steps
    return [["part", "impressions", *steps]] + [
        [name, f"{len(part):,}", *(f"{part.took(at).sum():,}" for at in range(len(steps)))]
        for name, part in data.split.parts().items()
    ]


def models_table(study: FunnelStudy) -> list[list[str]]:
    header = "model", "AUC", "calibration error", "predicted / bought", "log loss", "loss saved"
    return [[*header, "click AUC"]] + [
        [
            TITLES[kind],
            f"{each.auc:.3f}",
            f"{each.calibration_error:.4f}",
            f"{each.predicted_over_observed:.2f}",
            f"{each.log_loss:.4f}",
            f"{each.log_loss_saved:+.1%}" if at else "–",
            "–" if each.click_auc is None else f"{each.click_auc:.3f}",
        ]
        for at, (kind, each) in enumerate(study.figures.items())
    ]


def findings(study: FunnelStudy) -> list[str]:
    first, *others = study.figures
    chosen = study.figures[study.chosen]
    lines = []
    if others:
        lines.append(f"{TITLES[study.chosen]} is saved: its log loss was the least in tuning.")
    if study.chosen != first and chosen.log_loss_saved.low <= 0:
        lines.append(f"In testing it is not clearly better than {TITLES[first]}.")
    if chosen.auc.low <= 0.5:
        lines.append("It ranks purchases no better than chance might. Give more data or features.")
    return lines


def write_reports(data: Impressions, study: FunnelStudy, title: str, folder: Path) -> None:
    report = Report(title)
    for heading, rows, lines in (
        ("The models", models_table(study), [*findings(study), _METHOD]),
        ("The data", parts_table(data), data.notes),
    ):
        report.heading(heading)
        report.table(rows)
        report.text(*lines)
    report.heading("Calibration")
    bought = data.split.test.labels
    probabilities = {TITLES[kind]: (each, bought) for kind, each in study.buy_probabilities.items()}
    caption = "Purchases, by tenths of the impressions. True probabilities lie on the dashed line."
    report.figure(calibration_plot(probabilities), caption)
    figures = {"chosen": study.chosen, "models": study.figures, "notes": data.notes}
    report.save(folder, figures)
