"""From a mixture of plans to one plan, however many groups tie.

Cut each mixed block into pieces, and mix again: all but a few pieces settle on one plan.
"""

from functools import reduce

import numpy as np

from shunlu.optimize.knapsack.mixing import Plans, mix
from shunlu.optimize.knapsack.problem import Problem
from shunlu.optimize.knapsack.relaxation import Relaxed
from shunlu_kernels.knapsack import Indices

_PIECES = 8


def round_down(problem: Problem, relaxed: Relaxed) -> Indices:
    """Each group's option. The last undecided ones, one a row of room at most, get none."""
    chosen = np.full(problem.group_count, -1, np.int32)
    groups = np.arange(problem.group_count, dtype=np.int32)
    blocks, alternatives, room = relaxed.blocks, relaxed.alternatives, problem.sack.room
    while True:
        undecided = (alternatives != alternatives[0]).any(axis=0)
        chosen[groups[~undecided]] = settled = alternatives[0, ~undecided]
        room = room - problem.total(settled)[:-1]
        groups, blocks = groups[undecided], blocks[undecided]
        alternatives = alternatives.compress(undecided, axis=1)
        if np.bincount(blocks).max(initial=0) <= 1:
            return chosen
        blocks = _cut(blocks)
        each = (Plans.of(problem, row, blocks, at) for at, row in enumerate(alternatives))
        plans = reduce(Plans.joined, each)
        used = plans.only(mix(problem, plans, room).used).labels_by_block()
        alternatives = np.take_along_axis(alternatives, used[:, blocks], axis=0)


def _cut(blocks: Indices) -> Indices:
    turns = np.empty_like(blocks)
    # In turn and not in runs, so that a tie is not won by coming first in the file.
    turns[np.argsort(blocks, kind="stable")] = np.arange(len(blocks)) % _PIECES
    return np.unique(blocks * _PIECES + turns, return_inverse=True)[1].astype(np.int32)
