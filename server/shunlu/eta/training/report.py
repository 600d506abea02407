"""Writes an ETA model's report.html and report.json."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from shunlu.eta.model import EtaModel
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.stages import TOTAL
from shunlu.eta.training.evaluation import KEPT, StageAccuracy, accuracy
from shunlu.eta.training.pipeline import EtaTrainResult
from shunlu.learning.importance import add_importance
from shunlu.learning.report import Report

PLOTTED_MERCHANTS, PLOTTED_GOODS = 4, 5


def write_reports(
    trained: EtaTrainResult,
    notes: Sequence[str],
    minutes: Sequence[int],
    merchants: Sequence[str],
    folder: Path,
) -> None:
    """The report plots the waits of `merchants`, or else those of the busiest."""
    evaluation = trained.evaluation
    residuals_s, spans = evaluation.residuals_s[KEPT], list(evaluation.chosen)

    def by_span(which: slice | np.ndarray) -> dict[str, StageAccuracy | None]:
        columns = zip(spans, residuals_s[which].T, strict=True)
        return {span: accuracy(column, minutes) for span, column in columns}

    stages = by_span(slice(None))
    slices = {
        by: {name: by_span(which) for name, which in groups.items() if which.any()}
        for by, groups in evaluation.slices.items()
    }
    report = Report("Delivery times", evaluation.verdict())
    report.text(
        f"The {len(trained.examples.rows):,} deliveries are split by time: 70% for training, 15% "
        f"for validation, and the latest {len(residuals_s):,} for the test set, which gives every "
        "figure here. The saved model was then refitted on them all.",
        *notes,
    )
    report.heading("Models")
    report.text(
        "The table gives the mean absolute error (MAE), in seconds. Only the kept model has the "
        "correction from real-time features."
    )
    report.table(evaluation.table())
    report.text(*evaluation.summary())
    add_importance(report, importance := trained.version.manifest.metrics["importance"])
    report.heading("With an input missing")
    report.text("Each row takes one input from every test delivery, and has its own calibration.")
    fallbacks = (
        [name, f"{it.mae_s:,.0f}", f"{it.p90_coverage:.1%}"]
        for name, it in evaluation.without.items()
    )
    report.table([["fallback or input", "the total's MAE, s", "its p90 covers"], *fallbacks])
    report.heading("By stage")
    report.text(
        "The gain is how much lower the kept model's MAE is than the global median's. An order is "
        "within N minutes if |actual − predicted| ≤ N, and on time if actual − predicted ≤ N."
    )
    rates = [f"{kind} {n} min" for kind in ("within", "on time,") for n in minutes]
    rows = (
        [span, f"{it.orders:,}", _mae(it), f"{evaluation.gain_s(at):,.0f}", *_rates(it)]
        for at, (span, it) in enumerate(stages.items())
        if it
    )
    report.table([["stage", "orders", "MAE, s", "gain, s", *rates], *rows])
    for by, groups in slices.items():
        report.heading(f"By {by}")
        totals = {name: it for name, found in groups.items() if (it := found[TOTAL])}
        report.text("The first table has the MAE in seconds, and the second the total's rates.")
        rows = ([n, f"{it.orders:,}", *map(_mae, groups[n].values())] for n, it in totals.items())
        report.table([[by, "orders", *spans], *rows])
        report.table([[by, *rates], *([name, *_rates(it)] for name, it in totals.items())])
    _waits(report, trained, merchants)
    figures = {
        "notes": list(notes),
        "kept": evaluation.chosen,
        "mae_s": {model: evaluation.mae_s(model) for model in evaluation.residuals_s},
        "p50_coverage": evaluation.p50_coverage,
        "p90_coverage": evaluation.p90_coverage,
        "importance": importance,
        "without": evaluation.without,
        "by_stage": stages,
        **{f"by_{by}": groups for by, groups in slices.items()},
    }
    report.save(folder, figures)


def _mae(found: StageAccuracy | None) -> str:
    return f"{found.mae_s:,.0f}" if found else ""


def _rates(found: StageAccuracy) -> list[str]:
    return [f"{rate:.0%}" for rate in (*found.within.values(), *found.on_time.values())]


def _waits(report: Report, trained: EtaTrainResult, merchants: Sequence[str]) -> None:
    model = EtaModel(trained.version)
    orders = [each.order for each in trained.examples.durations.deliveries]
    if model.wait_at is None:
        return
    busiest = Counter(order.merchant_id for order in orders).most_common(PLOTTED_MERCHANTS)
    all_goods = Counter(order.goods_type for order in orders).most_common()
    colours = {goods: f"C{rank}" for rank, (goods, _) in enumerate(all_goods)}
    report.heading("A merchant's predicted wait")
    for merchant in merchants or [name for name, _ in busiest]:
        own = [order for order in orders if order.merchant_id == merchant]
        caption = f"{merchant}, from {len(own):,} orders: a Wednesday, without real-time features."
        report.figure(_wait_plot(model, model.wait_at, own, colours), caption)


def _wait_plot(
    model: EtaModel, wait_at: int, orders: Sequence[DeliveryOrder], colours: dict[str, str]
) -> Figure:
    seen = [datetime.fromtimestamp(order.placed_s, model.zone).hour for order in orders]
    hours, last = range(min(seen), max(seen) + 1), orders[-1]
    times_s = [datetime(2025, 1, 15, hour, 30, tzinfo=model.zone).timestamp() for hour in hours]
    figure = Figure(figsize=(7, 2.6), layout="constrained")
    axes = figure.subplots()
    for goods, _ in Counter(order.goods_type for order in orders).most_common(PLOTTED_GOODS):
        bare = DeliveryOrder("", last.merchant_id, 0, city_id=last.city_id, goods_type=goods)
        estimates = model.predict([replace(bare, placed_s=time_s) for time_s in times_s])
        waits = [estimate.stages_s[wait_at] / 60 for estimate in estimates]
        # A legend leaves out a label that starts with an underscore.
        label = f" {goods[:30] or 'any goods'}"
        axes.plot(hours, waits, marker="o", markersize=3, color=colours[goods], label=label)
    axes.set(xlabel="hour", ylabel="wait, minutes", xticks=hours)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.grid(alpha=0.3)
    return figure
