"""Settling the groups that care least what they get: greedily, then by an integer program."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.optimize.knapsack.integer_program import solve_groups
from shunlu.optimize.knapsack.problem import Problem
from shunlu.optimize.knapsack.relaxation import Relaxed
from shunlu_kernels.knapsack import Floats, Indices, moves, regrets, take_moves

WHOLE_UP_TO_OPTIONS = 500
_GAP_PER_ROW = 3e-6
_GREEDY_GROUPS = 100_000
_PROGRAM_GROUPS, _PROGRAM_GROUPS_PER_ROW = 40, 4
# 0.1 + 0.2 fits in 0.3, though not in binary.
_LAST_DIGIT = 5e-16


class Plan(NamedTuple):
    chosen: Indices
    gain: float
    left: Floats

    @property
    def fits(self) -> bool:
        return bool((self.left >= 0).all())


def finish(
    problem: Problem, relaxed: Relaxed, chosen: Indices, *, exact: bool
) -> tuple[Plan, float]:
    """A plan that fits, and the bound."""
    rows, bound = len(problem.sack.room), relaxed.bound
    groups = _least_decided(problem, relaxed.prices, chosen)
    plans = [_filled(problem, relaxed.prices, chosen, groups)]
    is_small = len(problem.sack.gain) <= WHOLE_UP_TO_OPTIONS
    close_enough = 0 if is_small else _GAP_PER_ROW * rows**0.5 * abs(bound)
    if not plans[0].fits or (exact and bound - plans[0].gain > close_enough):
        few = groups if is_small else groups[: _PROGRAM_GROUPS + _PROGRAM_GROUPS_PER_ROW * rows]
        if solved := solve_groups(problem, chosen, few, close_enough):
            # It allows itself a tiny overdraft, which this mends.
            plans.append(_filled(problem, relaxed.prices, solved.chosen, groups))
            bound = min(bound, solved.bound) if is_small else bound
    plans.append(_assessed(problem, np.full_like(chosen, -1)))
    if not any(plan.fits for plan in plans):
        raise problem.too_tight((plans[0].left < 0) | (relaxed.prices > 0) | (plans[-1].left < 0))
    return max((plan for plan in plans if plan.fits), key=lambda plan: plan.gain), bound


def _least_decided(problem: Problem, prices: Floats, chosen: Indices) -> Indices:
    regret = regrets(problem.sack, prices, chosen)
    groups: NDArray[np.intp] = np.arange(min(len(regret), _GREEDY_GROUPS))
    if len(regret) > _GREEDY_GROUPS:
        groups = np.argpartition(regret, _GREEDY_GROUPS)[:_GREEDY_GROUPS]
    return groups[np.argsort(regret[groups], kind="stable")].astype(np.int32)


def _filled(problem: Problem, prices: Floats, chosen: Indices, groups: Indices) -> Plan:
    owners, options, losses = moves(problem.sack, prices, chosen, groups)
    order = np.argsort(losses, kind="stable")
    plan = _assessed(problem, chosen.copy())
    for _ in range(2):
        take_moves(
            problem.sack, plan.chosen, plan.left, problem.scales, owners[order], options[order]
        )
        if (plan := _assessed(problem, plan.chosen)).fits:
            break
    return plan


def _assessed(problem: Problem, chosen: Indices) -> Plan:
    total, room = problem.total(chosen), problem.sack.room
    # Where the room is zero, uses of both signs cancel, and rounding goes by their size.
    size = np.where(room == 0, 4 * problem.scales * np.count_nonzero(chosen >= 0), np.abs(room))
    return Plan(chosen, float(total[-1]), room - total[:-1] + _LAST_DIGIT * size)
