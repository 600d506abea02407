"""At most one coupon a user, as a knapsack."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.coupons.goal import Goal
from shunlu.incentives.planning.coupons.options import Floats, Options
from shunlu.optimize.knapsack import Limit, choose
from shunlu.tasks import Tasks, locally

_ROI_ROUNDS = 8


@dataclass(frozen=True)
class Candidates:
    """The options that could be in a plan, each user's together."""

    rows: NDArray[np.intp]
    starts: NDArray[np.int64]
    cost: Floats
    worth: Floats
    """In the objective's unit."""
    returns: Floats
    """What ROI divides by the cost."""
    limits: list[Limit]


@dataclass(frozen=True)
class Allocation:
    rows: NDArray[np.intp]
    """The chosen options, in their order."""
    spend: float
    returns: float
    value: float
    """Of the objective."""
    bound: float
    """No plan within the limits has a higher value."""

    @property
    def gap(self) -> float:
        return 1 - self.value / self.bound if self.bound else 0.0


def candidates_of(options: Options, goal: Goal) -> Candidates:
    """Only options that gain something, and that no limit rules out by themselves."""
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
    rows = rows[np.argsort(options.users.codes[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(options.users.codes[rows], prepend=-1, append=-2))
    gain, cost = options.gain[rows], options.cost[rows]
    returns = gain if options.order_value is None else gain * options.order_value[rows]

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
    worth = gain if goal.objective == "orders" else returns
    return Candidates(rows, starts, cost, worth, returns, limits)


def allocate(candidates: Candidates, goal: Goal, tasks: Tasks = locally) -> Allocation:
    if goal.objective != "roi":
        return _most(candidates, candidates.worth, tasks)
    # Dinkelbach's method: a plan beats an ROI of r just if its returns less r times its spend
    # are above zero.
    best = _most(candidates, candidates.returns, tasks)
    for _ in range(_ROI_ROUNDS):
        roi = best.returns / best.spend
        plan = _most(candidates, candidates.returns - roi * candidates.cost, tasks)
        bound = roi + max(plan.bound, 0) / goal.least_spend
        best = max(best, plan, key=lambda each: each.returns / each.spend)
        if best.returns / best.spend <= roi * (1 + 1e-7):
            break
    roi = best.returns / best.spend
    return Allocation(best.rows, best.spend, best.returns, roi, max(bound, roi))


def _most(candidates: Candidates, worth: Floats, tasks: Tasks) -> Allocation:
    choice = choose(candidates.starts, worth, candidates.limits, tasks=tasks)
    taken = choice.chosen[choice.chosen >= 0]
    spend, returns = candidates.cost[taken].sum(), candidates.returns[taken].sum()
    rows = np.sort(candidates.rows[taken])
    return Allocation(rows, float(spend), float(returns), choice.gain, choice.bound)
