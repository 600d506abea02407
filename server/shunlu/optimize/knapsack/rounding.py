"""Rounding of the master problem's fractional solution, however many groups tie.

Each fractional block is cut into pieces and the master is solved again, which leaves only a few
pieces fractional.
"""

from functools import reduce

import numpy as np

from shunlu.optimize.knapsack.master import Columns, solve_master
from shunlu.optimize.knapsack.problem import Problem
from shunlu.optimize.knapsack.relaxation import Relaxation
from shunlu_kernels.knapsack import Indices

_PIECES = 8


def round_down(problem: Problem, relaxed: Relaxation) -> Indices:
    """Returns each group's option. The last fractional groups, at most one a row, get none."""
    chosen = np.full(problem.group_count, -1, np.int32)
    groups = np.arange(problem.group_count, dtype=np.int32)
    blocks, alternatives, capacity = relaxed.blocks, relaxed.alternatives, problem.sack.capacity
    while True:
        undecided = (alternatives != alternatives[0]).any(axis=0)
        chosen[groups[~undecided]] = settled = alternatives[0, ~undecided]
        capacity = capacity - problem.total(settled)[:-1]
        groups, blocks = groups[undecided], blocks[undecided]
        alternatives = alternatives.compress(undecided, axis=1)
        if np.bincount(blocks).max(initial=0) <= 1:
            return chosen
        blocks = _cut(blocks)
        each = (Columns.of(problem, row, blocks, at) for at, row in enumerate(alternatives))
        columns = reduce(Columns.joined, each)
        used = columns.only(solve_master(problem, columns, capacity).used).labels_by_block()
        alternatives = np.take_along_axis(alternatives, used[:, blocks], axis=0)


def _cut(blocks: Indices) -> Indices:
    pieces = np.empty_like(blocks)
    # Pieces are assigned round-robin, so that a tie is not won by coming first in the file.
    pieces[np.argsort(blocks, kind="stable")] = np.arange(len(blocks)) % _PIECES
    return np.unique(blocks * _PIECES + pieces, return_inverse=True)[1].astype(np.int32)
