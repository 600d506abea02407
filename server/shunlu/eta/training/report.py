"""report.html for people, and report.json for programs."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from shunlu.eta.model import EtaModel
from shunlu.eta.orders import Order
from shunlu.eta.stages import TOTAL
from shunlu.eta.training.judging import KEPT, MEDIAN, Accuracy, EtaEvaluation, accuracy
from shunlu.eta.training.pipeline import EtaTrainResult
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.learning.report import Report

PLOTTED_MERCHANTS, PLOTTED_GOODS = 4, 5


def write_reports(
    folder: Path,
    trained: EtaTrainResult,
    notes: Sequence[str],
    minutes: Sequence[int],
    merchants: Sequence[str] = (),
) -> None:
    """`merchants` are those to plot. Default: the busiest."""
    judgement = trained.judgement
    late_s = judgement.late_s[KEPT]

    def by_span(which: slice | np.ndarray) -> dict[str, Accuracy | None]:
        columns = zip(judgement.spans, late_s[which].T, strict=True)
        return {span: accuracy(column, minutes) for span, column in columns}

    stages = by_span(slice(None))
    slices = {
        by: {name: by_span(which) for name, which in groups.items() if which.any()}
        for by, groups in judgement.slices.items()
    }
    figures = {
        "notes": list(notes),
        "kept": dict(zip(judgement.spans, judgement.chosen, strict=True)),
        "mae_s": {
            model: dict(zip(judgement.spans, judgement.mae_s(model), strict=True))
            for model in judgement.late_s
        },
        "p50_coverage": judgement.p50_coverage,
        "p90_coverage": judgement.p90_coverage,
        "by_stage": stages,
        **{f"by_{by}": groups for by, groups in slices.items()},
    }

    report = Report("Delivery times")
    report.text(
        f"Of {len(trained.durations.deliveries):,} deliveries, the earliest 70% fitted the models "
        f"and the next 15% chose among them. Every figure is from the last {len(late_s):,}. "
        "The saved model has since learnt from them all."
    )
    report.text(*notes)
    _models(report, judgement)
    rates = [f"{kind} {n} min" for kind in ("within", "on time,") for n in minutes]
    report.heading("By stage")
    report.text(
        "Within N minutes: |actual − predicted| ≤ N. On time: actual − predicted ≤ N, so early "
        "counts as on time."
    )
    report.table(
        [
            ["stage", "orders", "MAE, s", *rates],
            *([span, f"{it.orders:,}", _mae(it), *_rates(it)] for span, it in stages.items() if it),
        ]
    )
    for by, groups in slices.items():
        report.heading(f"By {by}")
        totals = {name: it for name, found in groups.items() if (it := found[TOTAL])}
        report.text("MAE in seconds.")
        report.table(
            [
                [by, "orders", *judgement.spans],
                *(
                    [name, f"{it.orders:,}", *map(_mae, groups[name].values())]
                    for name, it in totals.items()
                ),
            ]
        )
        report.text("The rates of the total.")
        report.table([[by, *rates], *([name, *_rates(it)] for name, it in totals.items())])
    _waits(report, trained, merchants)
    report.save(folder, figures)


def _models(report: Report, judgement: EtaEvaluation) -> None:
    report.heading("Models")
    report.text("Mean absolute error (MAE), in seconds.")
    report.table(judgement.table())
    gains_s = np.abs(judgement.late_s[MEDIAN]) - np.abs(judgement.late_s[KEPT])
    report.table(
        [
            ["stage", "kept", "seconds better than the global median, with a 95% interval"],
            *(
                [span, name, f"{bootstrap_mean(gains[~np.isnan(gains)]):,.0f}"]
                for span, name, gains in zip(
                    judgement.spans, judgement.chosen, gains_s.T, strict=True
                )
            ),
        ]
    )
    report.text(
        f"The total's p50 covers {judgement.p50_coverage:.1%} of deliveries, and its p90 "
        f"{judgement.p90_coverage:.1%}."
    )


def _mae(found: Accuracy | None) -> str:
    return f"{found.mae_s:,.0f}" if found else ""


def _rates(found: Accuracy) -> list[str]:
    return [f"{rate:.0%}" for rate in (*found.within.values(), *found.on_time.values())]


def _waits(report: Report, trained: EtaTrainResult, merchants: Sequence[str]) -> None:
    model, orders = EtaModel(trained.version), [d.order for d in trained.durations.deliveries]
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
    model: EtaModel, wait_at: int, orders: Sequence[Order], colours: dict[str, str]
) -> Figure:
    seen = [datetime.fromtimestamp(order.placed_s, model.zone).hour for order in orders]
    hours, last = range(min(seen), max(seen) + 1), orders[-1]
    times_s = [datetime(2025, 1, 15, hour, 30, tzinfo=model.zone).timestamp() for hour in hours]
    figure = Figure(figsize=(7, 2.6), layout="constrained")
    axes = figure.subplots()
    for goods, _ in Counter(order.goods_type for order in orders).most_common(PLOTTED_GOODS):
        bare = Order("", last.merchant_id, 0, city_id=last.city_id, goods_type=goods)
        estimates = model.predict([replace(bare, placed_s=time_s) for time_s in times_s], None)
        waits = [estimate.stages_s[wait_at] / 60 for estimate in estimates]
        # A legend leaves out a label that starts with an underscore.
        label = f" {goods[:30] or 'any goods'}"
        axes.plot(hours, waits, marker="o", markersize=3, color=colours[goods], label=label)
    axes.set(xlabel="hour", ylabel="wait, minutes", xticks=hours)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.grid(alpha=0.3)
    return figure
