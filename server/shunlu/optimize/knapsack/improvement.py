"""Improvement of a rounded solution's low-regret groups, greedily and by an integer program."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shunlu.optimize.knapsack.problem import Problem
from shunlu.optimize.knapsack.relaxation import Relaxation
from shunlu_kernels.knapsack import Floats, Indices, moves, regrets, take_moves, totals

_MAX_EXACT_OPTIONS = 500
_GAP_PER_ROW = 3e-6
_GREEDY_GROUPS = 100_000
_PROGRAM_GROUPS, _PROGRAM_GROUPS_PER_ROW = 40, 4
# A node limit gives the same plan on a busy machine. The time limit is a last resort.
_SETTINGS = "numerics/feastol = 1e-9\nlimits/nodes = 5000\nlimits/time = 20\nlimits/absgap = {}"
# 0.1 + 0.2 fits in 0.3, though not in binary.
_LAST_DIGIT = 5e-16


class Incumbent(NamedTuple):
    chosen: Indices
    gain: float
    slack: Floats

    @property
    def fits(self) -> bool:
        return bool((self.slack >= 0).all())


def improve(
    problem: Problem, relaxed: Relaxation, chosen: Indices, *, exact: bool
) -> tuple[Incumbent, float]:
    """Returns a feasible solution, and the upper bound."""
    rows, bound = len(problem.sack.capacity), relaxed.bound
    groups = _lowest_regret(problem, relaxed.prices, chosen)
    plans = [_greedy(problem, relaxed.prices, chosen, groups)]
    is_small = len(problem.sack.gain) <= _MAX_EXACT_OPTIONS
    tolerance = 0 if is_small else _GAP_PER_ROW * rows**0.5 * abs(bound)
    if not plans[0].fits or (exact and bound - plans[0].gain > tolerance):
        few = groups if is_small else groups[: _PROGRAM_GROUPS + _PROGRAM_GROUPS_PER_ROW * rows]
        if solved := _solve_exactly(problem, chosen, few, tolerance):
            options, exact_bound = solved
            # The solver's tolerance allows a tiny violation, which the greedy pass repairs.
            plans.append(_greedy(problem, relaxed.prices, options, groups))
            bound = min(bound, exact_bound) if is_small else bound
    plans.append(_evaluate(problem, np.full_like(chosen, -1)))
    if not any(plan.fits for plan in plans):
        raise problem.too_tight((plans[0].slack < 0) | (relaxed.prices > 0) | (plans[-1].slack < 0))
    return max((plan for plan in plans if plan.fits), key=lambda plan: plan.gain), bound


def _lowest_regret(problem: Problem, prices: Floats, chosen: Indices) -> Indices:
    regret = regrets(problem.sack, prices, chosen)
    groups: NDArray[np.intp] = np.arange(min(len(regret), _GREEDY_GROUPS))
    if len(regret) > _GREEDY_GROUPS:
        groups = np.argpartition(regret, _GREEDY_GROUPS)[:_GREEDY_GROUPS]
    return groups[np.argsort(regret[groups], kind="stable")].astype(np.int32)


def _greedy(problem: Problem, prices: Floats, chosen: Indices, groups: Indices) -> Incumbent:
    owners, options, losses = moves(problem.sack, prices, chosen, groups)
    order = np.argsort(losses, kind="stable")
    plan = _evaluate(problem, chosen.copy())
    for _ in range(2):
        take_moves(
            problem.sack, plan.chosen, plan.slack, problem.scales, owners[order], options[order]
        )
        if (plan := _evaluate(problem, plan.chosen)).fits:
            break
    return plan


def _evaluate(problem: Problem, chosen: Indices) -> Incumbent:
    total, capacity = problem.total(chosen), problem.sack.capacity
    # Where the capacity is zero, uses of both signs cancel, and rounding goes by their size.
    size = np.where(
        capacity == 0, 4 * problem.scales * np.count_nonzero(chosen >= 0), np.abs(capacity)
    )
    return Incumbent(chosen, float(total[-1]), capacity - total[:-1] + _LAST_DIGIT * size)


def _solve_exactly(
    problem: Problem, chosen: Indices, groups: Indices, tolerance: float
) -> tuple[Indices, float] | None:
    """Returns every group's option, and a bound on the gain of `groups` alone."""
    # OR-Tools imports pandas, and most plans are close enough to their bound without it.
    from ortools.linear_solver.python import model_builder

    sack, chosen = problem.sack, chosen.copy()
    chosen[groups] = -1
    capacity = (sack.capacity - problem.total(chosen)[:-1]) / problem.scales
    spans = [np.arange(*sack.starts[group : group + 2], dtype=np.int32) for group in groups]
    options = np.concatenate([np.empty(0, np.int32), *spans])
    owners = np.repeat(np.arange(len(groups)), [len(span) for span in spans])
    count, each = len(options), np.arange(len(options), dtype=np.int32)
    scaled = totals(sack, options, each, count) / np.append(problem.scales, problem.gain_scale)
    one_each = sparse.coo_array((np.ones(count), (owners, each)), (len(groups), count))

    model = model_builder.Model()
    model.helper.fill_model_from_sparse_data(
        np.zeros(count),
        np.ones(count),
        scaled[:, -1],
        np.full(len(capacity) + len(groups), -np.inf),
        np.append(capacity, np.ones(len(groups))),
        sparse.csr_matrix(sparse.vstack([sparse.coo_array(scaled[:, :-1].T), one_each])),
    )
    model.helper.set_maximize(True)
    for variable in range(count):
        model.helper.set_var_integrality(variable, True)
    solver = model_builder.Solver("scip")
    solver.set_solver_specific_parameters(_SETTINGS.format(tolerance / problem.gain_scale / 2))
    status = model_builder.SolveStatus
    if solver.solve(model) not in (status.OPTIMAL, status.FEASIBLE):
        return None
    taken = np.array([solver.value(model.var_from_index(at)) > 0.5 for at in range(count)], bool)
    chosen[groups[owners[taken]]] = options[taken]
    return chosen, float(solver.best_objective_bound) * problem.gain_scale
