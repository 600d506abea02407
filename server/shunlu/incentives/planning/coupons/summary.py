"""What a plan gains and costs, for the terminal and as a page."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.planning.coupons.allocation import Allocation, Candidates
from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import Coded, Codes, Floats, Options
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report
from shunlu.optimize.knapsack import frontier

_DRAWS = 10_000
_DRAWN_UP_TO = 2_000


def real_spend(cost: Floats, redemption: Floats, coupons: Codes, rate_errors: Floats) -> Estimate:
    """The spend's 95% range. Users redeem independently, by chances that may be off together.

    Among many users luck evens out, and the error of each coupon's rate is what remains.
    """
    face = np.divide(cost, redemption, out=np.zeros_like(cost), where=redemption > 0)
    mean = float(cost.sum())
    if len(cost) > _DRAWN_UP_TO:
        errors = np.bincount(coupons, cost * rate_errors[coupons])
        reach = 1.96 * math.sqrt(face**2 @ (redemption * (1 - redemption)) + errors @ errors)
        return Estimate(mean, max(mean - reach, 0), min(mean + reach, float(face.sum())))
    random = np.random.default_rng(0)
    used, places = np.unique(coupons, return_inverse=True)
    spends = [
        face @ (random.random(len(face)) < redemption * random.normal(1, rate_errors[used])[places])
        for _ in range(_DRAWS)
    ]
    return Estimate(mean, *np.quantile(spends, [0.025, 0.975], method="nearest").tolist())


def summary_lines(options: Options, goal: Goal, plan: Allocation) -> list[str]:
    users = np.count_nonzero(np.bincount(options.users.codes[options.usable]))
    unit = options.gain_name if options.order_value is None else "GMV"
    roi = f"{unit} for each unit spent (ROI)"
    name = {"orders": options.gain_name, "gmv": "Added GMV", "roi": roi}[goal.objective]
    lines = [
        f"{len(plan.rows):,} of {users:,} users get a coupon.",
        f"{name}: {plan.value:,.7g}. No plan can pass {plan.bound:,.7g}, a gap of {plan.gap:.4%}.",
        f"Expected spend: {plan.spend:,.2f} of {goal.budget:,.2f}.",
    ]
    if options.redemption is None:
        lines.append("For the range of the real spend, add a column redemption, with its chance.")
    else:
        codes, errors = options.coupons.codes[plan.rows], options.rate_errors
        errors = np.zeros(len(options.coupons.names)) if errors is None else errors
        real = real_spend(options.cost[plan.rows], options.redemption[plan.rows], codes, errors)
        lines.append(f"Real spend: {real.low:,.2f} to {real.high:,.2f}, 19 times in 20.")
    if goal.objective != "roi" and plan.spend:
        lines.append(f"{roi}: {plan.returns / plan.spend:.4g}.")
    return lines


def coupon_rows(options: Options, plan: Allocation) -> list[list[str]]:
    """A table, with its header."""
    codes, names = options.coupons.codes[plan.rows], options.coupons.names
    counts = np.bincount(codes)
    gains, costs = (np.bincount(codes, each[plan.rows]) for each in (options.gain, options.cost))
    return [
        ["coupon", "users", "gain", "expected spend"],
        *(
            [names[at], f"{counts[at]:,}", f"{gains[at]:,.6g}", f"{costs[at]:,.2f}"]
            for at in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 30)]
        ),
    ]


def write_report(
    path: Path,
    options: Options,
    candidates: Candidates,
    goal: Goal,
    plan: Allocation,
    notes: list[str],
) -> None:
    report = Report("Coupon plan")
    report.text(*[*summary_lines(options, goal, plan), *notes])
    report.table(coupon_rows(options, plan))
    report.heading("Gain against budget")
    report.figure(
        _gain_plot(options, candidates, goal, plan),
        "The most that each budget could buy with no other limit. Where the curve flattens, more "
        "money adds little. A plan below it has paid for its other limits.",
    )
    if options.cities:
        report.heading("Cities")
        rows = _city_rows(options, *goal.budgets_of(options.cities), plan)
        report.table([["city", "users", "gain", "expected spend", "budget"], *rows])
    report.write(path)


def _city_rows(
    options: Options, cities: Coded, budgets: Floats, plan: Allocation
) -> list[list[str]]:
    codes, count = cities.codes[plan.rows], len(budgets)
    users = np.bincount(codes, minlength=count)
    gains, costs = (np.bincount(codes, v[plan.rows], count) for v in (options.gain, options.cost))
    limits = [f"{budget:,.2f}" if budget < math.inf else "none" for budget in budgets]
    return [
        [cities.names[at], f"{users[at]:,}", f"{gains[at]:,.6g}", f"{costs[at]:,.2f}", limits[at]]
        for at in np.argsort(-costs, kind="stable")
        if cities.names[at]
    ]


def _gain_plot(options: Options, candidates: Candidates, goal: Goal, plan: Allocation) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    spends, gains = frontier(candidates.starts, candidates.worth, candidates.cost)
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
