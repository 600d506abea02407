"""A plan's HTML report. It is apart from the summary, which then needs no matplotlib."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.planning.coupons.allocation import Allocation, FeasibleOptions
from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.summary import TOTALS, coupon_rows, totals_by
from shunlu.learning.report import Report
from shunlu.optimize.knapsack import frontier


def write_report(
    path: Path,
    options: Options,
    feasible: FeasibleOptions,
    goal: Goal,
    plan: Allocation,
    lines: list[str],
    verdict: str,
) -> None:
    report = Report("Coupon plan", verdict)
    report.text(*lines)
    report.table(coupon_rows(options, plan))
    report.heading("Gain against budget")
    report.figure(
        _gain_plot(options, feasible, goal, plan),
        "The most gain that each budget can buy, with no other limit. Where the curve flattens, "
        "more money adds little. A plan lies below the curve if its other limits cost it gain.",
    )
    if options.cities:
        report.heading("Cities")
        cities, budgets = goal.budgets_of(options.cities)
        rows = totals_by(cities, options, plan)
        for row, budget in zip(rows, budgets, strict=True):
            row.append(f"{budget:,.2f}" if budget < math.inf else "none")
        spends = np.bincount(cities.codes[plan.rows], options.cost[plan.rows], len(rows))
        order = np.argsort(-spends, kind="stable")
        report.table([["city", *TOTALS, "budget"], *(rows[at] for at in order if rows[at][0])])
    report.write(path)


def _gain_plot(options: Options, feasible: FeasibleOptions, goal: Goal, plan: Allocation) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    spends, gains = frontier(feasible.starts, feasible.objective, feasible.cost)
    axes.plot(spends, gains, label="the best plan for each budget")
    axes.plot(
        plan.spend, plan.returns if goal.objective == "roi" else plan.value, "o", label="this plan"
    )
    if goal.budget <= 2 * spends[-1]:
        axes.axvline(goal.budget, color="grey", linestyle="--", linewidth=1, label="the budget")
    is_gmv = goal.objective != "orders" and options.order_value is not None
    axes.set(xlabel="Expected spend", ylabel="Added GMV" if is_gmv else options.gain_name)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.legend(frameon=False, loc="lower right")
    return figure
