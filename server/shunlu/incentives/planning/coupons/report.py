"""The HTML reports of an allocation and of a plan. The summaries then need no matplotlib."""

import math

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shunlu.incentives.persuadables import difference_rows
from shunlu.incentives.planning.audience import Audience
from shunlu.incentives.planning.coupons.allocation import feasible_options
from shunlu.incentives.planning.coupons.forecast import Forecast
from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.summary import Totals, coupon_rows, exact_totals, rows_by
from shunlu.learning.report import Report, interval_plot
from shunlu.optimize.knapsack import frontier

_FRONTIER = (
    "The most gain that each budget can buy, with no other limit. Where the curve flattens, more "
    "money adds little. A plan lies below the curve if its other limits cost it gain."
)


def allocation_report(
    options: Options, goal: Goal, rows: NDArray[np.intp], lines: list[str], verdict: str
) -> Report:
    report = Report("Coupon plan", verdict)
    report.text(*lines)
    report.table(coupon_rows(options, rows, exact_totals(options)))
    report.heading("Gain against budget")
    report.figure(_gain_plot(options, goal, rows), _FRONTIER)
    _add_cities(report, options, goal, rows, exact_totals(options))
    return report


def plan_report(forecast: Forecast, audience: Audience, notes: list[str]) -> Report:
    options, goal, plan = forecast.options, forecast.goal, forecast.plan
    report = Report("Coupon plan", forecast.verdict())
    report.text(" ".join(forecast.lines()))
    for table in forecast.tables():
        report.table(table)
    if len(plan.rows):
        _add_ranges(report, forecast)
        _add_users(report, forecast, audience)
        report.heading("Gain against budget")
        report.figure(
            _gain_plot(plan.audience, goal, plan.rows),
            f"{_FRONTIER} These are the model's predictions, with no correction.",
        )
        _add_cities(report, options, goal, plan.rows, forecast.totals)
    if notes:
        report.heading("Notes")
        report.text(*notes)
    return report


def _add_ranges(report: Report, forecast: Forecast) -> None:
    report.heading("Spend and gain")
    report.figure(
        interval_plot(["this plan"], [forecast.spend], "Spend", forecast.goal.budget),
        "The dashed line is the budget. The bar ends at the 97.5th percentile, so it may pass a "
        "budget that holds with 95% probability. It counts the luck of redemptions, the model's "
        "error, and the plan's preference for users whose cost the model underestimates.",
    )
    if flat := forecast.plan.flat:
        report.figure(
            interval_plot(
                ["targeting", f"flat: {flat.coupon}", "the difference"],
                [flat.targeted_value, flat.value, flat.lead],
                forecast.options.value_name(forecast.goal),
                0,
            ),
            "Both offers spend the same, and are estimated on the same rows of the trial. "
            "Targeting is clearly better only if the whole last bar lies above 0.",
        )


def _add_users(report: Report, forecast: Forecast, audience: Audience) -> None:
    plan, width = forecast.plan, len(forecast.options.coupons.names)
    is_given = np.bincount(plan.rows // width, minlength=len(audience.features)) > 0
    among = plan.audience.usable[::width]
    rows = difference_rows(audience.schema, audience.features[among], is_given[among])
    if rows and not plan.is_flat:
        report.heading("Who gets a coupon")
        report.text(
            "The model takes these users to be the most persuadable for the money. They differ "
            "from the others most in these features."
        )
        report.table([["", "with a coupon", "without"], *rows])


def _add_cities(
    report: Report, options: Options, goal: Goal, rows: NDArray[np.intp], totals: Totals
) -> None:
    if not options.cities:
        return
    cities, budgets = goal.budgets_of(options.cities)
    each_city = zip(cities.names, rows_by(cities, rows), budgets, strict=True)
    cells = (
        [name, *totals(own).values(), f"{budget:,.2f}" if budget < math.inf else "none"]
        for name, own, budget in sorted(each_city, key=lambda city: -options.cost[city[1]].sum())
        if name
    )
    report.heading("Cities")
    report.table([["city", *totals(rows[:0]), "budget"], *cells])


def _gain_plot(options: Options, goal: Goal, rows: NDArray[np.intp]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, feasible, units = (
        figure.subplots(),
        feasible_options(options, goal),
        options.unit_value(goal),
    )
    spends, gains = frontier(feasible.starts, feasible.objective, feasible.cost)
    axes.plot(spends, gains, label="the best plan for each budget")
    value = (options.gain[rows] * (1 if units is None else units[rows])).sum()
    axes.plot(options.cost[rows].sum(), value, "o", label="this plan")
    if goal.budget <= 2 * spends[-1]:
        axes.axvline(goal.budget, color="grey", linestyle="--", linewidth=1, label="the budget")
    axes.set(xlabel="Expected spend", ylabel=options.value_name(goal))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.legend(frameon=False, loc="lower right")
    return figure
