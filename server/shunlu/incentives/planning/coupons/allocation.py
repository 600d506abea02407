"""Coupon allocation as a multiple-choice knapsack, with at most one coupon a user."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.coupons.goal import Floats, Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.optimize.knapsack import Limit, choose, net_gains
from shunlu.tasks import Tasks, locally

_ROI_ROUNDS = 8


@dataclass(frozen=True)
class FeasibleOptions:
    """It holds the options that could be in a plan, grouped by user."""

    rows: NDArray[np.intp]
    starts: NDArray[np.int64]
    cost: Floats
    objective: Floats
    returns: Floats
    """This is the numerator of ROI."""
    limits: list[Limit]


@dataclass(frozen=True)
class Allocation:
    rows: NDArray[np.intp]
    """These are the chosen options, in ascending order."""
    spend: float
    returns: float
    value: float
    """This is the objective's value."""
    bound: float
    """No plan within the limits has a higher value."""
    prices: list[Floats]
    """These are the limits' dual prices."""
    roi_to_beat: float = 0.0
    """Under the objective roi, this is a further price on each unit of spend."""

    @property
    def gap(self) -> float:
        return 1 - self.value / self.bound if self.bound else 0.0


def feasible_options(options: Options, goal: Goal) -> FeasibleOptions:
    """Keeps the options that have a positive gain, and that break no limit alone."""
    if goal.objective == "gmv" and options.order_value is None:
        message = "gmv needs a column order_value, to multiply each added order by."
        raise InvalidInput("MISSING_COLUMN", message, "--objective")
    stock = goal.stock_of(options.coupons)
    possible = options.usable & (options.gain > 0) & (options.cost <= goal.budget)
    possible &= (stock > 0)[options.coupons.codes]
    if options.cities:
        cities, budgets = goal.budgets_of(options.cities)
        possible &= options.cost <= budgets[cities.codes]

    rows = np.flatnonzero(possible)
    rows = rows[np.argsort(options.users[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(options.users[rows], prepend=-1, append=-2))
    gain, cost = options.gain[rows], options.cost[rows]
    returns = _times(gain, options.unit_return, rows)

    limits = [Limit("the budget", cost, goal.budget)]
    if goal.least_spend:
        limits.append(Limit("the least spend", -cost, -goal.least_spend))
    if goal.roi_floor:
        limits.append(Limit("the floor on ROI", goal.roi_floor * cost - returns, 0))
    if options.cities:
        room = np.minimum(budgets, goal.budget)
        limits.append(Limit("the cities' budgets", cost, room, cities.codes[rows]))
    if goal.stock:
        room = np.minimum(stock, len(rows))
        limits.append(Limit("the stock", np.ones(len(rows)), room, options.coupons.codes[rows]))
    objective = _times(gain, options.unit_value(goal), rows)
    return FeasibleOptions(rows, starts, cost, objective, returns, limits)


def _times(gain: Floats, units: Floats | None, rows: NDArray[np.intp]) -> Floats:
    return gain if units is None else gain * units[rows]


def net_values(options: Options, goal: Goal, plan: Allocation) -> Floats:
    """Returns the values of other users' options at a plan's prices, or -inf if infeasible.

    The plan would give such a user the option with the highest value, if that is positive.
    """
    feasible, values = feasible_options(options, goal), np.full(len(options.gain), -np.inf)
    objective = feasible.objective - plan.roi_to_beat * feasible.cost
    values[feasible.rows] = net_gains(objective, feasible.limits, plan.prices)
    return values


def allocate(
    feasible: FeasibleOptions, goal: Goal, tasks: Tasks = locally, *, exact: bool = True
) -> Allocation:
    """Without `exact`, the last few users are settled greedily."""
    maximise = partial(_maximise, feasible, tasks=tasks, exact=exact)
    if goal.objective != "roi":
        return maximise(feasible.objective)
    # Dinkelbach's method: a plan beats an ROI of r exactly if returns − r × spend is positive.
    best = maximise(feasible.returns)
    for _ in range(_ROI_ROUNDS):
        roi = best.returns / best.spend
        plan = maximise(feasible.returns - roi * feasible.cost)
        plan = replace(plan, roi_to_beat=roi)
        bound = roi + max(plan.bound, 0) / goal.least_spend
        best = max(best, plan, key=lambda each: each.returns / each.spend)
        if best.returns / best.spend <= roi * (1 + 1e-7):
            break
    roi = best.returns / best.spend
    # The last round's prices are those of the best ROI, whichever round first reached it.
    return Allocation(
        best.rows, best.spend, best.returns, roi, max(bound, roi), plan.prices, plan.roi_to_beat
    )


def _maximise(
    feasible: FeasibleOptions, objective: Floats, *, tasks: Tasks, exact: bool
) -> Allocation:
    solution = choose(feasible.starts, objective, feasible.limits, exact=exact, tasks=tasks)
    taken = solution.chosen[solution.chosen >= 0]
    spend, returns = feasible.cost[taken].sum(), feasible.returns[taken].sum()
    rows = np.sort(feasible.rows[taken])
    return Allocation(
        rows, float(spend), float(returns), solution.gain, solution.bound, solution.prices
    )
