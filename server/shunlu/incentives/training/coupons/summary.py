"""What a plan gains and costs, for the terminal and as a page."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shunlu.incentives.training.coupons.allocation import Allocation, Candidates
from shunlu.incentives.training.coupons.goal import Goal
from shunlu.incentives.training.coupons.options import Floats, Options
from shunlu.incentives.training.knapsack import frontier
from shunlu.learning.bootstrap import Estimate
from shunlu.learning.report import Report

_DRAWS = 2_000
_DRAWN_UP_TO = 5_000


def real_spend(cost: Floats, redemption: Floats) -> Estimate:
    """The spend's 95% range, if each coupon is redeemed by its own chance, apart from the rest."""
    face = np.divide(cost, redemption, out=np.zeros_like(cost), where=redemption > 0)
    mean = float(cost.sum())
    if len(cost) > _DRAWN_UP_TO:
        reach = 1.96 * math.sqrt(face**2 @ (redemption * (1 - redemption)))
        return Estimate(mean, max(mean - reach, 0), mean + reach)
    random = np.random.default_rng(0)
    spends = [face @ (random.random(len(face)) < redemption) for _ in range(_DRAWS)]
    return Estimate(mean, *np.quantile(spends, [0.025, 0.975], method="nearest").tolist())


def summary_lines(options: Options, goal: Goal, plan: Allocation) -> list[str]:
    users = np.count_nonzero(np.bincount(options.users.codes[options.usable]))
    name = {"orders": "Gain", "gmv": "Added GMV", "roi": "ROI"}[goal.objective]
    lines = [
        f"{len(plan.rows):,} of {users:,} users get a coupon.",
        f"{name}: {plan.value:,.7g}. No plan can pass {plan.bound:,.7g}, a gap of {plan.gap:.4%}.",
        f"Expected spend: {plan.spend:,.2f} of {goal.budget:,.2f}.",
    ]
    if options.redemption is None:
        lines.append("For the range of the real spend, add a column redemption, with its chance.")
    else:
        real = real_spend(options.cost[plan.rows], options.redemption[plan.rows])
        lines.append(f"Real spend: {real.low:,.2f} to {real.high:,.2f}, 19 times in 20.")
    if goal.objective != "roi" and plan.spend:
        unit = "Gain" if options.order_value is None else "GMV"
        lines.append(f"{unit} for each unit spent (ROI): {plan.returns / plan.spend:.4g}.")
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
    path: Path, options: Options, candidates: Candidates, goal: Goal, plan: Allocation
) -> None:
    report = Report("Coupon plan")
    for line in summary_lines(options, goal, plan):
        report.paragraph(line)
    header, *rows = coupon_rows(options, plan)
    report.table(header, rows)
    report.heading("Gain against budget")
    report.figure(
        _gain_plot(options, candidates, goal, plan),
        "The most that each budget could buy with no other limit. Where the curve flattens, more "
        "money adds little. A plan below it has paid for its other limits.",
    )
    report.write(path)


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
    axes.set(xlabel="expected spend", ylabel="added GMV" if is_gmv else "gain")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
