"""The best choice for a few groups while the others keep theirs, from OR-Tools."""

from typing import NamedTuple

import numpy as np
from ortools.linear_solver.python import model_builder
from scipy import sparse

from shunlu.optimize.knapsack.problem import Problem
from shunlu_kernels.knapsack import Indices, totals

# Nodes and not seconds, so that a busy machine gives the same plan. The time is a last resort.
_SETTINGS = "numerics/feastol = 1e-9\nlimits/nodes = 5000\nlimits/time = 20\nlimits/absgap = {}"


class Solved(NamedTuple):
    chosen: Indices
    bound: float  # On the gain of these groups alone.


def solve_groups(
    problem: Problem, chosen: Indices, groups: Indices, close_enough: float
) -> Solved | None:
    sack, chosen = problem.sack, chosen.copy()
    chosen[groups] = -1
    room = (sack.room - problem.total(chosen)[:-1]) / problem.scales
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
        np.full(len(room) + len(groups), -np.inf),
        np.append(room, np.ones(len(groups))),
        sparse.csr_matrix(sparse.vstack([sparse.coo_array(scaled[:, :-1].T), one_each])),
    )
    model.helper.set_maximize(True)
    for variable in range(count):
        model.helper.set_var_integrality(variable, True)
    solver = model_builder.Solver("scip")
    solver.set_solver_specific_parameters(_SETTINGS.format(close_enough / problem.gain_scale / 2))
    if solver.solve(model) not in (
        model_builder.SolveStatus.OPTIMAL,
        model_builder.SolveStatus.FEASIBLE,
    ):
        return None
    taken = np.array([solver.value(model.var_from_index(at)) > 0.5 for at in range(count)], bool)
    chosen[groups[owners[taken]]] = options[taken]
    return Solved(chosen, float(solver.best_objective_bound) * problem.gain_scale)
