"""Lagrangian relaxation: each constraint gets a price, and each group picks its own best option.

Any prices give an upper bound. Column generation finds the lowest: the master problem proposes the
next prices, until its value meets the bound.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from shunlu.optimize.knapsack.master import Columns, solve_master
from shunlu.optimize.knapsack.pricing import pricer
from shunlu.optimize.knapsack.problem import Problem
from shunlu.tasks import Tasks
from shunlu_kernels.knapsack import Floats, Indices, best_options

_GAP_PER_ROW = 5e-8
_MAX_PASSES = 400
_IDLE_PASSES = 12
_SMOOTHING = 0.7
_PIECES = 8
_NONE = -1


class Relaxation(NamedTuple):
    bound: float
    prices: Floats
    blocks: Indices
    alternatives: Indices
    """It is [columns, groups]. A convex combination in each block is feasible."""


def relax(problem: Problem, tasks: Tasks) -> Relaxation:
    sack, blocks = problem.sack, _blocks(problem)
    columns_at = pricer(sack, blocks, tasks)
    columns = Columns.of(problem, np.full_like(blocks, -1), blocks, _NONE)
    last_used = np.zeros(len(columns.blocks))
    patience = _IDLE_PASSES * (1 + len(sack.capacity) // len(columns.blocks))
    tried = np.zeros((_MAX_PASSES, len(sack.capacity)))
    bound, best, value = math.inf, tried[0], -math.inf
    for step, prices in enumerate(tried):
        new = columns_at(prices, step)
        total = new.totals.sum(axis=0)
        if (here := total[-1] + prices @ (sack.capacity - total[:-1])) < bound:
            bound, best = here, prices

        kept = (step - last_used <= patience) | (columns.labels == _NONE)
        columns = columns.only(kept).joined(new)
        master = solve_master(problem, columns, sack.capacity)
        last_used = np.append(last_used[kept], np.full(len(new.blocks), step))
        last_used[master.used] = step
        gap = (bound - master.value) / max(abs(bound), problem.gain_scale)
        if gap <= _GAP_PER_ROW * len(sack.capacity):
            break
        # With many rows the dual prices oscillate, so they are smoothed while the value rises.
        smoothing = _SMOOTHING if master.value > value and len(sack.capacity) > 1 else 0
        tried[step + 1 : step + 2] = smoothing * best + (1 - smoothing) * master.prices
        value = master.value

    if (master.violated & (sack.capacity < 0)).any():
        raise problem.conflict(master.prices * problem.scales > problem.gain_scale)
    steps = columns.only(master.used).labels_by_block()
    alternatives = np.array([best_options(sack, tried, each[blocks]) for each in steps])
    return Relaxation(float(bound), best, blocks, alternatives)


def _blocks(problem: Problem) -> Indices:
    """Groups that share a part, such as a city, form a block with its own columns."""
    sack = problem.sack
    blocks = np.zeros(problem.group_count, np.int32)
    firsts = sack.starts[:-1].clip(max=len(sack.gain) - 1)
    for rows in sack.rows if len(sack.gain) else ():
        parts = np.unique(rows[firsts], return_inverse=True)[1].astype(np.int32)
        blocks = max(blocks, parts, key=np.max)
    return blocks


def round_down(problem: Problem, relaxed: Relaxation) -> Indices:
    """Returns each group's option, however many groups tie.

    Each fractional block is cut into pieces and the master is solved again, until at most one group
    a constraint row is fractional. Those groups get no option.
    """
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
