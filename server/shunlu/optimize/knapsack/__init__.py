"""At most one option from each of millions of groups, for the most gain within limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shunlu.optimize.knapsack.finishing import finish
from shunlu.optimize.knapsack.problem import Limit, Problem
from shunlu.optimize.knapsack.relaxation import relax
from shunlu.optimize.knapsack.rounding import round_down
from shunlu.tasks import Tasks, locally
from shunlu_kernels.knapsack import best_options

__all__ = ["Choice", "Limit", "choose", "frontier"]

_FRONTIER_POINTS = 30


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
    tasks: Tasks = locally,
) -> Choice:
    """Group g has the options `starts[g]:starts[g + 1]`. Choosing none uses and gains nothing.

    Without `exact`, the undecided groups are settled greedily, and not by an integer program.
    """
    problem = Problem(starts, gain, limits)
    relaxed = relax(problem, tasks)
    plan, bound = finish(problem, relaxed, round_down(problem, relaxed), exact=exact)
    prices = [float(relaxed.prices[rows].max(initial=0)) for rows in problem.rows_of_limits]
    return Choice(plan.chosen.astype(np.int64), plan.gain, max(bound, plan.gain), prices)


def frontier(
    starts: NDArray[np.int64], gain: NDArray[np.float64], cost: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Spends from zero upwards, and in a second row the most that each can gain."""
    problem = Problem(starts, gain, [Limit("the budget", cost, 0)])
    first = np.zeros(problem.group_count, np.int32)

    def point(price: float) -> tuple[float, ...]:
        """Any price gives a plan that is the best for what it spends."""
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
