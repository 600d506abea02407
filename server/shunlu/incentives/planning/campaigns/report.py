"""A campaign's results in words, as a page, and as the next model's training data."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from shunlu.incentives.planning.campaigns.folder import SLICE, Designed
from shunlu.incentives.planning.campaigns.orders import Orders
from shunlu.incentives.planning.campaigns.results import Effect, Outcomes, Results, Terms
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report, interval_plot
from shunlu.tables import Column, read_table
from shunlu.units import DAY_S

PAGE, TRAINING = "report.html", "training.csv"


def findings(orders: Orders, results: Results, terms: Terms) -> list[str]:
    start_s = terms.send_time_s
    lines = [f"Orders in the {terms.window_days:g} days from {_when(start_s)}, with 95% intervals."]
    if orders.last_s < start_s + (terms.window_days - 1) * DAY_S:
        lines.append(
            f"The orders end early, at {_when(orders.last_s)}, so all this is provisional."
        )
    if orders.has_dates_only and ((start_s - orders.times_s) % DAY_S != 0).all():
        lines.append(
            "The orders have dates but no times, so those of the send's own day are left out. "
            "To count them, give that date as --send-time."
        )
    if lead := results.conversion_over_random:
        verdict = _by_sign(lead, 0, "beats", "does worse than", "cannot yet be told from")
        lines.append(f"The model {verdict} random choice: {lead:+.2%} in incremental conversion.")
    else:
        lines.append("The groups are too small to compare the model with random choice.")
    if results.roi_over_random:
        lines.append(f"Its incremental ROI differs by {results.roi_over_random:+.2f}.")
    if results.model and (roi := results.model.incremental_roi):
        verdict = _by_sign(roi, 1, "paid", "did not pay", "may or may not have paid")
        lines.append(f"Sending to the model's best {verdict}: each unit spent added {roi:.2f}.")
    elif results.model and not results.model.added_margin:
        lines.append("For ROI, give the orders a column margin, or give --order-margin.")
    if not orders.table.has("discount"):
        lines.append("The orders have no column discount, so only the sends count as cost.")
    return lines


def effect_rows(results: Results) -> list[list[str]]:
    """A table, with its header."""
    effects = _effects(results)
    figures = {
        "sent to": [f"{each.sent:,}" for each in effects.values()],
        "held out": [f"{each.held:,}" for each in effects.values()],
        "conversion, sent to": [f"{each.sent_conversion:.2%}" for each in effects.values()],
        "conversion, held out": [f"{each.held_conversion:.2%}" for each in effects.values()],
        "incremental conversion": [
            f"{each.incremental_conversion:+.2%}" for each in effects.values()
        ],
        "cost": [f"{each.cost:,.2f}" for each in effects.values()],
        "added margin": [_optional(each.added_margin, ",.0f") for each in effects.values()],
        "incremental ROI": [_optional(each.incremental_roi, ".2f") for each in effects.values()],
    }
    return [["", *effects], *([name, *cells] for name, cells in figures.items())]


def write_report(out: Path, name: str, lines: list[str], results: Results) -> None:
    report = Report(f"Campaign {name}")
    report.text(*lines)
    report.table(effect_rows(results))
    effects = _effects(results)
    points = [
        Estimate(100 * gain.value, 100 * gain.low, 100 * gain.high)
        for gain in (each.incremental_conversion for each in effects.values())
    ]
    report.figure(
        interval_plot(list(effects), points, "incremental conversion, in points", 0),
        "The share who ordered among those sent to, less the share among those held out.",
    )
    if rois := {name: e.incremental_roi for name, e in effects.items() if e.incremental_roi}:
        report.figure(
            interval_plot(list(rois), list(rois.values()), "incremental ROI", 1),
            "Added margin over the cost of sends and redemptions. Above 1, it paid.",
        )
    report.save(out, results)


def write_training(folder: Path, out: Path, design: Designed, outcomes: Outcomes) -> None:
    table = read_table(folder / SLICE, [Column("user_id", "text")], timezone="UTC")
    places = {id: at for at, id in enumerate(design.user_ids)}
    rows = [places[id] for id in table.texts("user_id")]
    added = {
        "ordered": (outcomes.orders[rows] > 0).astype(np.int8),
        "redeemed": (outcomes.discount[rows] > 0).astype(np.int8),
    }
    margin = {} if outcomes.margin is None else {"window_margin": outcomes.margin[rows]}
    table.write_with(out / TRAINING, {**added, **margin})


def _effects(results: Results) -> dict[str, Effect]:
    both = {"the model's best": results.model, "chosen at random": results.random}
    return {name: effect for name, effect in both.items() if effect}


def _by_sign(estimate: Estimate, even: float, above: str, below: str, unsure: str) -> str:
    return above if estimate.low > even else below if estimate.high < even else unsure


def _optional(estimate: Estimate | None, spec: str) -> str:
    return format(estimate, spec) if estimate else "unknown"


def _when(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%F %R} UTC"
