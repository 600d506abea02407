"""An allocation's gain and cost, as lines and tables."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.coupons.allocation import Allocation
from shunlu.incentives.planning.coupons.goal import Coded, Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.spend import CostCorrection, Spend

NOTHING_FITS = "No coupon with a positive gain fits the limits. Loosen them, or send none."
ROI = "ROI (added margin per unit spent)"
_MAX_LISTED_COUPONS = 30

Totals = Callable[[NDArray[np.intp]], dict[str, str]]
"""It describes some of the chosen options, with a cell under each heading."""


def return_name(options: Options) -> str:
    """ROI is the added margin over the spend, so any other ratio goes by its own name."""
    if options.order_margin is not None:
        return ROI
    return f"{options.gain_name if options.order_value is None else 'Added GMV'} per unit spent"


def describe(options: Options, goal: Goal, plan: Allocation) -> tuple[list[str], str]:
    """Returns the allocation's figures as lines, and its verdict."""
    users = np.count_nonzero(np.bincount(options.users[options.usable]))
    name = {"orders": "Gain", "gmv": "Added GMV", "roi": return_name(options)}[goal.objective]
    lines = [
        f"{len(plan.rows):,} of {users:,} users get a coupon.",
        f"{name}: {plan.value:,.7g}. Upper bound: {plan.bound:,.7g}, a gap of {plan.gap:.4%}.",
        f"Expected spend: {plan.spend:,.2f} of {goal.budget:,.2f}.",
    ]
    advice = "The gain is a forecast, so measure it against a holdout group."
    if options.redemption is None:
        lines.append("For the actual spend's range, add a column redemption with its probability.")
    else:
        actual = Spend.of(options, plan.rows, CostCorrection()).interval()
        lines.append(f"Actual spend: {actual.low:,.2f} to {actual.high:,.2f} (95% interval).")
        if actual.high > goal.budget:
            advice = f"The actual spend may reach {actual.high:,.2f}, so leave some headroom."
    if goal.objective != "roi" and plan.spend:
        lines.append(f"{return_name(options)}: {plan.returns / plan.spend:.4g}.")
    if not len(plan.rows):
        return lines, NOTHING_FITS
    gain = options.gain[plan.rows].sum()
    found = f"The plan expects a gain of {gain:,.6g} for a spend of {plan.spend:,.2f}."
    return lines, f"{found} {advice}"


def exact_totals(options: Options) -> Totals:
    return lambda rows: {
        "users": f"{len(rows):,}",
        "gain": f"{options.gain[rows].sum():,.6g}",
        "expected spend": f"{options.cost[rows].sum():,.2f}",
    }


def coupon_rows(options: Options, rows: NDArray[np.intp], totals: Totals) -> list[list[str]]:
    """Returns a table of the most used coupons, with its header."""
    groups = rows_by(options.coupons, rows)
    used = sorted(
        (at for at, own in enumerate(groups) if len(own)), key=lambda at: -len(groups[at])
    )
    names = options.coupons.names
    cells = ([names[at], *totals(groups[at]).values()] for at in used[:_MAX_LISTED_COUPONS])
    return [["coupon", *totals(rows[:0])], *cells]


def rows_by(groups: Coded, rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    codes = groups.codes[rows]
    ends = np.bincount(codes, minlength=len(groups.names)).cumsum()
    return np.split(rows[np.argsort(codes, kind="stable")], ends[:-1])
