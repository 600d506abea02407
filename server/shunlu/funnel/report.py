"""A comparison of funnel models, as tables, report.html and report.json."""

from pathlib import Path

from shunlu.funnel.comparison import FunnelComparison
from shunlu.funnel.kinds import TITLES
from shunlu.funnel.reading import FunnelData
from shunlu.learning.calibration import calibration_plot
from shunlu.learning.importance import add_importance
from shunlu.learning.report import Report

_METHOD = (
    "The figures measure the purchase probability over all impressions of the test set, clicked or "
    "not. Brackets hold 95% confidence intervals from a bootstrap of groups, and leave out the "
    "variation between seeds. Calibration error is the mean gap between the predicted probability "
    "and the purchase rate, over deciles. The reduction is against the first model."
)


def sets_table(data: FunnelData) -> list[list[str]]:
    steps, split = data.funnel.steps, data.split
    sets = {"training": split.train, "validation": split.validation, "test": split.test}
    return [["set", "impressions", *steps]] + [
        [name, f"{len(rows):,}", *(f"{rows.took(at).sum():,}" for at in range(len(steps)))]
        for name, rows in sets.items()
    ]


def models_table(comparison: FunnelComparison) -> list[list[str]]:
    header = "model", "AUC", "calibration error", "predicted / bought", "log loss"
    return [[*header, "log loss reduction", "click AUC"]] + [
        [
            TITLES[kind],
            f"{each.auc:.3f}",
            f"{each.calibration_error:.4f}",
            f"{each.predicted_over_observed:.2f}",
            f"{each.log_loss:.4f}",
            f"{each.log_loss_saved:+.1%}" if at else "–",
            "–" if each.click_auc is None else f"{each.click_auc:.3f}",
        ]
        for at, (kind, each) in enumerate(comparison.metrics.items())
    ]


def verdict(comparison: FunnelComparison) -> str:
    first, chosen = next(iter(comparison.metrics)), comparison.metrics[comparison.chosen]
    finding = f"The saved model is {TITLES[comparison.chosen]}, with a test AUC of {chosen.auc:.3f}"
    if chosen.log_loss_saved.high < 0:
        return (
            f"{finding}, but its test log loss is significantly worse than that of "
            f"{TITLES[first]}. Train again with more data, or with --kind {first}."
        )
    if comparison.chosen != first:
        degree = "a significant" if chosen.log_loss_saved.low > 0 else "no significant"
        finding += f" and {degree} gain in log loss over {TITLES[first]}"
    if chosen.auc.low <= 0.5:
        return f"{finding}. It may rank purchases no better than at random: add data or features."
    return f"{finding}. Use it with `shunlu funnel score`."


def write_reports(data: FunnelData, comparison: FunnelComparison, title: str, folder: Path) -> None:
    report, bought = Report(title, verdict(comparison)), data.split.test.labels
    report.heading("Models")
    report.table(models_table(comparison))
    report.text("The model with the lowest log loss on the validation set is saved.", _METHOD)
    add_importance(report, comparison.importance)
    report.heading("Data")
    report.table(sets_table(data))
    report.text(*data.notes)
    report.heading("Calibration")
    curves = {TITLES[kind]: (p, bought) for kind, p in comparison.test_probabilities.items()}
    caption = "Each point is a decile of the test set. A calibrated model lies on the dashed line."
    report.figure(calibration_plot(curves), caption)
    figures = {"chosen": comparison.chosen, "models": comparison.metrics, "notes": data.notes}
    report.save(folder, {**figures, "importance": comparison.importance})
