"""A plan's gain and cost, as lines and tables."""

import math

import numpy as np

from shunlu.incentives.planning.coupons.allocation import Allocation
from shunlu.incentives.planning.coupons.goal import Coded, Floats, Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.learning.bootstrap import Estimate

_SIMULATIONS = 10_000
_MAX_SIMULATED_USERS = 2_000
TOTALS = "users", "gain", "expected spend"


def _actual_spend(options: Options, redemption: Floats, plan: Allocation) -> Estimate:
    """Returns a 95% prediction interval for the spend.

    Users redeem independently, and each coupon's rate has one error that they all share. Among many
    users that shared error dominates.
    """
    cost, coupons = options.cost[plan.rows], options.coupons.codes[plan.rows]
    rate_errors = options.rate_errors
    if rate_errors is None:
        rate_errors = np.zeros(len(options.coupons.names))
    face = np.divide(cost, redemption, out=np.zeros_like(cost), where=redemption > 0)
    mean = float(cost.sum())
    if len(cost) > _MAX_SIMULATED_USERS:
        errors = np.bincount(coupons, cost * rate_errors[coupons])
        margin = 1.96 * math.sqrt(face**2 @ (redemption * (1 - redemption)) + errors @ errors)
        return Estimate(mean, max(mean - margin, 0), min(mean + margin, float(face.sum())))
    random = np.random.default_rng(0)
    used, places = np.unique(coupons, return_inverse=True)
    spends = [
        face @ (random.random(len(face)) < redemption * random.normal(1, rate_errors[used])[places])
        for _ in range(_SIMULATIONS)
    ]
    return Estimate(mean, *np.quantile(spends, [0.025, 0.975], method="nearest").tolist())


def describe(
    options: Options, goal: Goal, plan: Allocation, *, has_cautions: bool
) -> tuple[list[str], str]:
    """Returns the plan's figures as lines, and its verdict."""
    users = np.count_nonzero(np.bincount(options.users[options.usable]))
    unit = options.gain_name if options.order_value is None else "GMV"
    roi = f"{unit} per unit spent (ROI)"
    name = {"orders": options.gain_name, "gmv": "Added GMV", "roi": roi}[goal.objective]
    lines = [
        f"{len(plan.rows):,} of {users:,} users get a coupon.",
        f"{name}: {plan.value:,.7g}. Upper bound: {plan.bound:,.7g}, a gap of {plan.gap:.4%}.",
        f"Expected spend: {plan.spend:,.2f} of {goal.budget:,.2f}.",
    ]
    advice = "The gain is a forecast, so measure it against a holdout group."
    if options.redemption is None:
        lines.append("For the actual spend's range, add a column redemption with its probability.")
    else:
        actual = _actual_spend(options, options.redemption[plan.rows], plan)
        lines.append(f"Actual spend: {actual.low:,.2f} to {actual.high:,.2f} (95% interval).")
        if actual.high > goal.budget:
            advice = f"The actual spend may reach {actual.high:,.2f}, so leave some headroom."
    if goal.objective != "roi" and plan.spend:
        lines.append(f"{roi}: {plan.returns / plan.spend:.4g}.")

    if not len(plan.rows):
        return lines, "No coupon with a positive gain fits the limits. Loosen them, or send none."
    if has_cautions:
        advice = "Training raised cautions about the model, so read them before you send."
    gain = options.gain[plan.rows].sum()
    found = f"The plan expects a gain of {gain:,.6g} for a spend of {plan.spend:,.2f}."
    return lines, f"{found} {advice}"


def coupon_rows(options: Options, plan: Allocation) -> list[list[str]]:
    """Returns a table of the most used coupons, with its header."""
    rows = totals_by(options.coupons, options, plan)
    counts = np.bincount(options.coupons.codes[plan.rows])
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 30)]
    return [["coupon", *TOTALS], *(rows[at] for at in order)]


def totals_by(groups: Coded, options: Options, plan: Allocation) -> list[list[str]]:
    codes, count = groups.codes[plan.rows], len(groups.names)
    gains, costs = (np.bincount(codes, v[plan.rows], count) for v in (options.gain, options.cost))
    totals = zip(groups.names, np.bincount(codes, minlength=count), gains, costs, strict=True)
    return [[name, f"{n:,}", f"{gain:,.6g}", f"{cost:,.2f}"] for name, n, gain, cost in totals]
