"""Lagrangian relaxation: put a price on room, and let each group take what is best for itself.

Any prices give a bound. Cutting planes find the least: the best mixture of the plans so far
proposes the next prices, until it is worth as much as the bound.
"""

import math
from typing import NamedTuple

import numpy as np

from shunlu.optimize.knapsack.mixing import Plans, mix
from shunlu.optimize.knapsack.pricing import pricer
from shunlu.optimize.knapsack.problem import Problem
from shunlu.tasks import Tasks
from shunlu_kernels.knapsack import Floats, Indices, best_options

_GAP_PER_ROW = 5e-8
_MAX_PASSES = 400
_IDLE_PASSES = 12
_PULL = 0.7
_NONE = -1


class Relaxed(NamedTuple):
    bound: float
    prices: Floats
    blocks: Indices
    alternatives: Indices
    """[plans, groups]. Some mixture of them, block by block, keeps to the limits."""


def relax(problem: Problem, tasks: Tasks) -> Relaxed:
    sack, blocks = problem.sack, _blocks(problem)
    plans_at = pricer(sack, blocks, tasks)
    plans = Plans.of(problem, np.full_like(blocks, -1), blocks, _NONE)
    last_used = np.zeros(len(plans.blocks))
    patience = _IDLE_PASSES * (1 + len(sack.room) // len(plans.blocks))
    tried = np.zeros((_MAX_PASSES, len(sack.room)))
    bound, best, value = math.inf, tried[0], -math.inf
    for step, prices in enumerate(tried):
        new = plans_at(prices, step)
        total = new.totals.sum(axis=0)
        if (here := total[-1] + prices @ (sack.room - total[:-1])) < bound:
            bound, best = here, prices

        kept = (step - last_used <= patience) | (plans.labels == _NONE)
        plans = plans.only(kept).joined(new)
        mixture = mix(problem, plans, sack.room)
        last_used = np.append(last_used[kept], np.full(len(new.blocks), step))
        last_used[mixture.used] = step
        gap = (bound - mixture.value) / max(abs(bound), problem.gain_scale)
        if gap <= _GAP_PER_ROW * len(sack.room):
            break
        # With many rows the proposals swing wildly, so while they help, stay near the best.
        pull = _PULL * (mixture.value > value and len(sack.room) > 1)
        tried[step + 1 : step + 2] = pull * best + (1 - pull) * mixture.prices
        value = mixture.value

    if (mixture.overdrawn & (sack.room < 0)).any():
        raise problem.conflict(mixture.prices * problem.scales > problem.gain_scale)
    steps = plans.only(mixture.used).labels_by_block()
    alternatives = np.array([best_options(sack, tried, each[blocks]) for each in steps])
    return Relaxed(float(bound), best, blocks, alternatives)


def _blocks(problem: Problem) -> Indices:
    """Groups that share a part, such as a city, form a block, which mixes its plans by itself."""
    sack = problem.sack
    blocks = np.zeros(problem.group_count, np.int32)
    firsts = sack.starts[:-1].clip(max=len(sack.gain) - 1)
    for rows in sack.rows if len(sack.gain) else ():
        parts = np.unique(rows[firsts], return_inverse=True)[1].astype(np.int32)
        blocks = max(blocks, parts, key=np.max)
    return blocks
