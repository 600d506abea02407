"""An integer program, solved by OR-Tools, over a few groups while the others stay fixed."""

import numpy as np
from ortools.linear_solver.python import model_builder
from scipy import sparse

from shunlu.optimize.knapsack.problem import Problem
from shunlu_kernels.knapsack import Indices, totals

# A node limit gives the same plan on a busy machine. The time limit is a last resort.
_SETTINGS = "numerics/feastol = 1e-9\nlimits/nodes = 5000\nlimits/time = 20\nlimits/absgap = {}"


def solve_groups(
    problem: Problem, chosen: Indices, groups: Indices, tolerance: float
) -> tuple[Indices, float] | None:
    """Returns every group's option, and a bound on the gain of `groups` alone."""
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
