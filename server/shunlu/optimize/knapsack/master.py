"""The restricted master problem of a Dantzig-Wolfe decomposition.

This linear program finds the best convex combination of known columns. It stays small however many
groups they cover.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from shunlu.optimize.knapsack.problem import Problem
from shunlu_kernels.knapsack import Floats, Indices, totals

# A big-M penalty on violations, in typical gains per typical use, keeps the program feasible.
_VIOLATION_PENALTY = 1e6
_NEGLIGIBLE = 1e-9


class Columns(NamedTuple):
    """Each column is a choice of options for all the groups of one block."""

    blocks: Indices
    labels: Indices  # The caller's id for each column.
    totals: sparse.csr_array

    @staticmethod
    def of(problem: Problem, options: Indices, blocks: Indices, label: int) -> "Columns":
        count = int(blocks.max(initial=0)) + 1
        sums = sparse.csr_array(totals(problem.sack, options, blocks, count))
        return Columns(np.arange(count, dtype=np.int32), np.full(count, label, np.int32), sums)

    def joined(self, other: "Columns") -> "Columns":
        blocks, labels = np.hstack([self[:2], other[:2]])
        return Columns(blocks, labels, sparse.vstack([self.totals, other.totals], "csr"))

    def only(self, kept: NDArray[np.bool_]) -> "Columns":
        return Columns(self.blocks[kept], self.labels[kept], self.totals[kept])

    def labels_by_block(self) -> Indices:
        """Returns [most columns of a block, blocks], padded with each block's last."""
        counts = np.bincount(self.blocks)
        places = np.cumsum(counts) - counts + np.minimum.outer(np.arange(counts.max()), counts - 1)
        return np.asarray(self.labels[np.argsort(self.blocks, kind="stable")][places])


class MasterSolution(NamedTuple):
    used: NDArray[np.bool_]
    value: float
    prices: Floats
    violated: NDArray[np.bool_]


def solve_master(problem: Problem, columns: Columns, capacity: Floats) -> MasterSolution:
    """The solution is a vertex, so no more blocks are fractional than there are constraints."""
    count, rows = len(columns.blocks), len(capacity)
    scaled = columns.totals.multiply(1 / np.append(problem.scales, problem.gain_scale)).tocsc()
    blocks = sparse.coo_array(
        (np.ones(count), (columns.blocks, np.arange(count))),
        (columns.blocks.max() + 1, count + rows),
    )
    result = optimize.linprog(
        np.append(-scaled[:, [-1]].toarray(), np.full(rows, _VIOLATION_PENALTY)),
        sparse.hstack([scaled[:, :-1].T, -sparse.eye_array(rows)]),
        capacity / problem.scales,
        blocks,
        np.ones(blocks.shape[0]),
        method="highs-ds",
    )
    if not result.success:
        raise ArithmeticError(result.message)
    prices = np.maximum(-result.ineqlin.marginals, 0) * problem.gain_scale / problem.scales
    used, violations = np.split(result.x, [count])
    return MasterSolution(
        used > _NEGLIGIBLE, -result.fun * problem.gain_scale, prices, violations > 1e-6
    )
