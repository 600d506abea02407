"""The choice of a level for each class, for the most revenue within a budget or an average rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.forecast import Levels
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT
from shunlu.optimize.knapsack import Limit, choose
from shunlu_kernels.earth import Floats

# This margin keeps a sum that is taken in another order within the budget too.
_ROUNDING = 1e-9
_BISECTIONS = 20


@dataclass(frozen=True)
class SpendTarget:
    """Spend is held to `budget + rate × revenue`. A user gives one of them, and the other is 0."""

    budget: float = 0.0
    rate: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.budget <= MAX_AMOUNT:
            fault = "is negative" if self.budget < 0 else f"is not from 0 to {MAX_AMOUNT:g}"
            raise InvalidInput("BAD_SETTING", f"{self.budget:g} {fault}.", "--budget")
        if not 0 <= self.rate < 1:
            message = f"{self.rate:g} cannot be met. It is a share of the fares: 0.05 is 5%."
            raise InvalidInput("BAD_SETTING", message, "--rate")

    def allowance(self, revenue: float) -> float:
        return self.budget + self.rate * revenue

    def after(self, spend: float, revenue: float) -> "RemainingBudget":
        return RemainingBudget(self.allowance(revenue) - spend, self.rate)


@dataclass(frozen=True)
class RemainingBudget:
    """The limit is `amount`, which may be negative, plus `rate` times future revenue."""

    amount: float
    rate: float

    def best_levels(self, cost: Floats, revenue: Floats) -> Levels:
        """The arrays are by class and level. A level with no gain is never chosen."""
        gain = revenue[:, 1:] - revenue[:, :1]
        room = self.amount + self.rate * float(revenue[:, 0].sum())
        levels = np.zeros(len(gain), np.uint8)
        pays = gain > 0
        if room <= 0 or not pays.any():
            return levels
        starts = np.concatenate([[0], np.cumsum(pays.sum(axis=1))])
        uses = cost[:, 1:][pays] - self.rate * gain[pays]
        limit = Limit("the budget", uses, room * (1 - _ROUNDING))
        chosen = choose(starts, gain[pays], [limit], exact=False).chosen
        levels[chosen >= 0] = 1 + np.nonzero(pays)[1][chosen[chosen >= 0]]
        return levels


def levels_by_bisection(cost: Floats, revenue: Floats, room: float) -> Levels:
    """It is fast, but may leave one class's cost unspent."""
    return levels_at(dual_price(cost, revenue, room), cost, revenue)


def dual_price(cost: Floats, revenue: Floats, room: float) -> float:
    """Bisects for the least revenue per unit of cost to ask, at which the spend fits the room."""
    gain = revenue - revenue[:, :1]
    low, high = 0.0, float((gain / np.where(cost > 0, cost, np.inf)).max(initial=0))
    high *= 1 + _ROUNDING
    for _ in range(_BISECTIONS if room > 0 else 0):
        price = (low + high) / 2
        if total(cost, levels_at(price, cost, gain)) <= room:
            high = price
        else:
            low = price
    return high


def levels_at(price: float | Floats, cost: Floats, revenue: Floats) -> Levels:
    return np.asarray((revenue - revenue[:, :1] - price * cost).argmax(axis=1), np.uint8)


def total(by_level: Floats, levels: NDArray[np.integer]) -> float:
    return float(by_level[np.arange(len(levels)), levels].sum())
