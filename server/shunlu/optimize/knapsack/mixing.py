"""The best mixture of known plans: a small linear program, however many groups they cover."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from shunlu.optimize.knapsack.problem import Problem
from shunlu_kernels.knapsack import Floats, Indices, totals

# What a typical use beyond the room costs, in typical gains. With it there is always an answer.
_OVERDRAFT_PRICE = 1e6
_NEGLIGIBLE = 1e-9


class Plans(NamedTuple):
    """Each is a choice for all groups of one block."""

    blocks: Indices
    labels: Indices  # By which its maker knows it.
    totals: sparse.csr_array

    @staticmethod
    def of(problem: Problem, options: Indices, blocks: Indices, label: int) -> "Plans":
        count = int(blocks.max(initial=0)) + 1
        sums = sparse.csr_array(totals(problem.sack, options, blocks, count))
        return Plans(np.arange(count, dtype=np.int32), np.full(count, label, np.int32), sums)

    def joined(self, other: "Plans") -> "Plans":
        blocks, labels = np.hstack([self[:2], other[:2]])
        return Plans(blocks, labels, sparse.vstack([self.totals, other.totals], "csr"))

    def only(self, kept: NDArray[np.bool_]) -> "Plans":
        return Plans(self.blocks[kept], self.labels[kept], self.totals[kept])

    def labels_by_block(self) -> Indices:
        """[most plans of a block, blocks]. A block with fewer repeats its last."""
        counts = np.bincount(self.blocks)
        places = np.cumsum(counts) - counts + np.minimum.outer(np.arange(counts.max()), counts - 1)
        return np.asarray(self.labels[np.argsort(self.blocks, kind="stable")][places])


class Mixture(NamedTuple):
    used: NDArray[np.bool_]
    value: float
    prices: Floats
    overdrawn: NDArray[np.bool_]


def mix(problem: Problem, plans: Plans, room: Floats) -> Mixture:
    """It is a vertex, so no more blocks mix plans than there are rows of room."""
    count, rows = len(plans.blocks), len(room)
    scaled = plans.totals.multiply(1 / np.append(problem.scales, problem.gain_scale)).tocsc()
    blocks = sparse.coo_array(
        (np.ones(count), (plans.blocks, np.arange(count))), (plans.blocks.max() + 1, count + rows)
    )
    result = optimize.linprog(
        np.append(-scaled[:, [-1]].toarray(), np.full(rows, _OVERDRAFT_PRICE)),
        sparse.hstack([scaled[:, :-1].T, -sparse.eye_array(rows)]),
        room / problem.scales,
        blocks,
        np.ones(blocks.shape[0]),
        method="highs-ds",
    )
    if not result.success:
        raise ArithmeticError(result.message)
    prices = np.maximum(-result.ineqlin.marginals, 0) * problem.gain_scale / problem.scales
    used, overdrafts = np.split(result.x, [count])
    return Mixture(used > _NEGLIGIBLE, -result.fun * problem.gain_scale, prices, overdrafts > 1e-6)
