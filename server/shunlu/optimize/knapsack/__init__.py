"""A multiple-choice knapsack solver for millions of groups and several constraints.

It solves the Lagrangian dual by column generation, rounds the fractional solution, and improves the
result greedily and by a small integer program.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shunlu.optimize.knapsack.improvement import improve
from shunlu.optimize.knapsack.problem import Limit, Problem
from shunlu.optimize.knapsack.relaxation import relax, round_down
from shunlu.tasks import Tasks, locally
from shunlu_kernels.knapsack import best_options

__all__ = ["KnapsackSolution", "Limit", "choose", "frontier", "net_gains"]

_FRONTIER_POINTS = 30


@dataclass(frozen=True)
class KnapsackSolution:
    chosen: NDArray[np.int64]
    """It has each group's option, or -1 for none."""
    gain: float
    bound: float
    """No choice within the limits gains more."""
    prices: list[NDArray[np.float64]]
    """Each limit has a dual price for each of its parts."""


def choose(
    starts: NDArray[np.int64],
    gain: NDArray[np.float64],
    limits: Sequence[Limit],
    *,
    exact: bool = True,
    tasks: Tasks = locally,
) -> KnapsackSolution:
    """Group g has the options `starts[g]:starts[g + 1]`. Choosing none uses and gains nothing.

    Without `exact`, the undecided groups are settled greedily, and not by an integer program.
    """
    problem = Problem(starts, gain, limits)
    relaxed = relax(problem, tasks)
    plan, bound = improve(problem, relaxed, round_down(problem, relaxed), exact=exact)
    prices = [relaxed.prices[rows] for rows in problem.rows_of_limits]
    return KnapsackSolution(plan.chosen.astype(np.int64), plan.gain, max(bound, plan.gain), prices)


def net_gains(
    gain: NDArray[np.float64], limits: Sequence[Limit], prices: Sequence[NDArray[np.float64]]
) -> NDArray[np.float64]:
    """Charges options for what they use, at the prices of a solution with limits of these kinds."""
    for limit, price in zip(limits, prices, strict=True):
        gain = gain - limit.uses * (price if limit.parts is None else price[limit.parts])
    return gain


def frontier(
    starts: NDArray[np.int64], gain: NDArray[np.float64], cost: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Returns the efficient frontier: a row of spends from zero, and a row of their best gains."""
    problem = Problem(starts, gain, [Limit("the budget", cost, 0)])
    first = np.zeros(problem.group_count, np.int32)

    def point(price: float) -> tuple[float, ...]:
        """At any price, the groups' best options are optimal for what they spend."""
        return tuple(problem.total(best_options(problem.sack, np.array([[price]]), first)))

    points = {point(1e200), point(0.0)}
    straight: set[object] = set()
    for _ in range(_FRONTIER_POINTS):
        if not (chords := set(pairwise(sorted(points))) - straight):
            break
        # The curve lies furthest above a chord at the price that is the chord's slope.
        left, right = max(chords, key=lambda ends: np.prod(np.subtract(*ends)))
        straight.add((left, right))
        points.add(point((right[1] - left[1]) / (right[0] - left[0])))
    return np.array(sorted(points)).T
