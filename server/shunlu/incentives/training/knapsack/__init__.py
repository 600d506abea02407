"""At most one option from each of millions of groups, for the most gain within limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.training.knapsack.finishing import finish
from shunlu.incentives.training.knapsack.problem import Limit, Problem
from shunlu.incentives.training.knapsack.relaxation import relax
from shunlu.incentives.training.knapsack.rounding import round_down
from shunlu_kernels.knapsack import best_options

__all__ = ["Choice", "Limit", "choose", "frontier"]

_FRONTIER_POINTS = 50


@dataclass(frozen=True)
class Choice:
    chosen: NDArray[np.int64]
    """For each group, its option, or -1 for none."""
    gain: float
    bound: float
    """No choice within the limits gains more."""
    prices: list[float]
    """For each limit, the gain of one more unit of room; of its dearest part, if it has parts."""


def choose(
    starts: NDArray[np.int64],
    gain: NDArray[np.float64],
    limits: Sequence[Limit],
    *,
    exact: bool = True,
) -> Choice:
    """Group g has the options `starts[g]:starts[g + 1]`. Choosing none uses and gains nothing.

    Without `exact`, the undecided groups are settled greedily, and not by an integer program.
    """
    problem = Problem(starts, gain, limits)
    relaxed = relax(problem)
    plan, bound = finish(problem, relaxed, round_down(problem, relaxed), exact=exact)
    prices = [float(relaxed.prices[rows].max(initial=0)) for rows in problem.rows_of_limits]
    return Choice(plan.chosen.astype(np.int64), plan.gain, max(bound, plan.gain), prices)


def frontier(
    starts: NDArray[np.int64], gain: NDArray[np.float64], cost: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Spends from zero upwards, and in a second row the most that each can gain."""
    problem = Problem(starts, gain, [Limit("the budget", cost, 0)])
    ratios = gain[cost > 0] / cost[cost > 0] if cost.any() else np.zeros(1)
    # Any price gives a plan that is the best for what it spends.
    prices = np.quantile(ratios, 1 - np.linspace(0, 1, _FRONTIER_POINTS) ** 2) * (1 + 1e-9)
    first = np.zeros(problem.group_count, np.int32)
    plans = (best_options(problem.sack, np.array([[price]]), first) for price in [*prices, 0.0])
    return np.array([problem.total(plan) for plan in plans]).T
