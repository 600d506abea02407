"""A backtest's figures, as JSON and as a page."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h3.api.basic_int as h3
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.backtest import Backtest, PolicyOutcome
from shunlu.incentives.planning.subsidy.clock import format_time
from shunlu.incentives.planning.subsidy.control import RATE_TOLERANCE
from shunlu.incentives.subsidy.cells import cells_of
from shunlu.learning.report import Report
from shunlu.tables.database import Values
from shunlu.units import DAY_S

MAX_MAP_CELLS = 1500
_MEANINGS = {
    "none": "no subsidy",
    "flat": "one subsidy for everyone",
    "open_loop": "planned once",
    "mpc": "replanned during the campaign",
    "hindsight": "the best plan by class, knowing the future",
    "oracle": "the best plan by query, knowing the future",
}
_COLOURS = dict(zip(_MEANINGS, ("0.7", "C1", "C3", "C0", "C2", "C4"), strict=True))
_MAPPED = ("mpc", "oracle")

Figures = dict[str, Any]


def figures_of(
    backtest: Backtest, target: SpendTarget, outcomes: Mapping[str, PolicyOutcome]
) -> Figures:
    slots, zone = backtest.slots, backtest.forecaster.zone
    return {
        "format_version": 1,
        "budget": None if target.rate else target.budget,
        "rate": target.rate or None,
        "start": format_time(slots.start_s, zone),
        "timezone": zone.key,
        "slot_s": slots.length_s,
        "amounts": backtest.scenario.amounts,
        "queries": len(backtest.scenario.future),
        "classes": len(backtest.forecast.queries),
        "policies": {name: _policy(outcome) for name, outcome in outcomes.items()},
        "map": _cells(backtest, outcomes),
    }


def summary(figures: Figures) -> list[list[str]]:
    """Returns a header, and a row for each policy."""
    budget, best = figures["budget"], figures["policies"]["hindsight"]["added_revenue"]
    header = [
        "policy",
        "spend",
        "of budget",
        "rate",
        "added revenue",
        "of hindsight",
        "stopped slots",
    ]
    return [header] + [
        [
            name,
            f"{each['spend']:,.0f}",
            f"{each['spend'] / budget:.2%}" if budget else "–",
            f"{each['rate']:.2%}",
            f"{each['added_revenue']:,.0f}",
            f"{each['added_revenue'] / best:.1%}" if best else "–",
            f"{each['stopped_slots']:,}",
        ]
        for name, each in figures["policies"].items()
    ]


def policy_columns(figures: Figures) -> dict[str, Values]:
    policies = figures["policies"]
    names = "spend", "revenue", "added_revenue", "rate", "stopped_slots"
    numbers = {name: np.array([each[name] for each in policies.values()]) for name in names}
    return {"policy": list(policies), **numbers}


def describe_target(figures: Figures) -> str:
    rate, budget = figures["rate"], figures["budget"]
    held_to = f"a rate of {rate:.2%}" if rate else f"a budget of {budget:,.0f}"
    return f"{figures['queries']:,} queries in {figures['classes']:,} classes, with {held_to}."


def verdict(figures: Figures) -> str:
    """Says in two sentences how replanning compared with a flat subsidy, and what to do."""
    flat, once, mpc = (figures["policies"][name] for name in ("flat", "open_loop", "mpc"))
    if figures["rate"]:
        spent = f"at a rate of {mpc['rate']:.2%}"
        is_over = mpc["rate"] > figures["rate"] + RATE_TOLERANCE
    else:
        spent, is_over = f"for a spend of {mpc['spend']:,.0f}", mpc["spend"] > figures["budget"]
    if is_over:
        advice = "That exceeds the target, so raise --reserve or lower --period."
    elif max(mpc["added_revenue"], once["added_revenue"]) <= flat["added_revenue"]:
        advice = "Planning by class gained nothing, so a flat subsidy will do."
    elif mpc["added_revenue"] <= flat["added_revenue"]:
        advice = (
            f"Only planning once (open_loop) did better, with {once['added_revenue']:,.0f}, so try "
            "other seeds before you choose."
        )
    else:
        advice = "Plan by class, and replan, if that lead holds under other seeds."
    return (
        f"In this simulated run, replanning (mpc) added {mpc['added_revenue']:,.0f} of revenue "
        f"{spent}, while a flat subsidy added {flat['added_revenue']:,.0f}. {advice}"
    )


def write_reports(folder: Path, figures: Figures, setting: str) -> None:
    title = "Subsidy backtest (simulated)" if figures["simulated"] else "Subsidy backtest"
    report = Report(title, verdict(figures))
    report.text(f"{setting} {describe_target(figures)}")
    header, *rows = summary(figures)
    report.table([[*header, "what it is"], *[[*row, _MEANINGS[row[0]]] for row in rows]])
    report.text(
        "Revenue is the fares of the orders, before subsidy. Added revenue is an expectation under "
        "the true order probabilities. The first four policies pay for randomly sampled orders, "
        "and a slot is stopped if they cannot cover its reserve. The last two are upper bounds, "
        "which meet the target in expectation. The figures come from one run, and have no interval."
    )
    report.heading("Spend over time")
    report.figure(_over_time(figures, "spend"), "Cumulative spend.")
    report.heading("Revenue")
    report.figure(_over_time(figures, "added_revenue"), "Cumulative added revenue.")
    report.heading("Where the subsidies went")
    report.figure(_maps(figures), "The mean subsidy offered, by the H3 cell of the origin.")
    report.save(folder, figures)


def _policy(outcome: PolicyOutcome) -> Figures:
    spend, revenue = float(outcome.spend.sum()), float(outcome.revenue.sum())
    return {
        "spend": spend,
        "revenue": revenue,
        "added_revenue": float(outcome.added_revenue.sum()),
        "rate": spend / revenue if revenue else 0.0,
        "stopped_slots": outcome.stopped_slots,
        "spend_by_slot": outcome.spend.round(2).tolist(),
        "added_revenue_by_slot": outcome.added_revenue.round(2).tolist(),
    }


def _cells(backtest: Backtest, outcomes: Mapping[str, PolicyOutcome]) -> list[Figures]:
    """Returns the busiest origins, since a stray one would shrink the map to a dot."""
    origins = cells_of(backtest.scenario.future.origins, backtest.forecaster.resolution)
    cells, cell_of, counts = np.unique(origins, return_inverse=True, return_counts=True)
    amounts = np.array(backtest.scenario.amounts)
    means = {
        name: np.bincount(cell_of, amounts[outcomes[name].levels]) / counts for name in _MAPPED
    }
    order = np.argsort(-counts, kind="stable")
    needed = 1 + np.searchsorted(np.cumsum(counts[order]), 0.99 * len(origins))
    return [
        {
            "cell": h3.int_to_str(int(cells[at])),
            "queries": int(counts[at]),
            "mean_subsidy": {name: round(float(mean[at]), 3) for name, mean in means.items()},
        }
        for at in order[: min(int(needed), MAX_MAP_CELLS)]
    ]


def _over_time(figures: Figures, what: str) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name, policy in figures["policies"].items():
        so_far = np.cumsum([0, *policy[f"{what}_by_slot"]])
        days = np.arange(len(so_far)) * figures["slot_s"] / DAY_S
        axes.plot(days, so_far, color=_COLOURS[name], label=name, lw=2.5 if name == "mpc" else 1.2)
    if what == "spend" and figures["budget"]:
        axes.axhline(figures["budget"], color="black", linestyle="--", lw=1, label="budget")
    axes.set(xlabel=f"days from {figures['start']}", ylabel=what.replace("_", " "))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _maps(figures: Figures) -> Figure:
    cells = figures["map"]
    outlines = [np.array(h3.cell_to_boundary(h3.str_to_int(c["cell"])))[:, ::-1] for c in cells]
    highest = max(mean for cell in cells for mean in cell["mean_subsidy"].values())
    figure = Figure(figsize=(9, 4), layout="compressed")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), _MAPPED, strict=True):
        means = [cell["mean_subsidy"][name] for cell in cells]
        shapes = PolyCollection(outlines, array=means, cmap="YlGnBu", edgecolors="0.8", lw=0.3)
        shapes.set_clim(0, highest or 1)
        axes.add_collection(shapes)
        axes.autoscale_view()
        axes.set(title=name, xlabel="longitude")
        axes.set_aspect(1 / math.cos(math.radians(outlines[0][0, 1])))
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(nbins=4)
    figure.axes[0].set_ylabel("latitude")
    figure.colorbar(shapes, ax=figure.axes, label="mean subsidy")
    return figure
