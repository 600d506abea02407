"""The pricing step of column generation, in shards that may run on other machines.

The shards are the same wherever they run and are summed in order, so the result is reproducible.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from shunlu.optimize.knapsack.master import Columns
from shunlu.tasks import Tasks
from shunlu_kernels.knapsack import Floats, Indices, Knapsack, best_options, totals

GROUPS_IN_A_SHARD = 500_000


def pricer(sack: Knapsack, blocks: Indices, tasks: Tasks) -> Callable[[Floats, int], Columns]:
    """Returns a function from dual prices and a label to each block's best column."""
    count = int(blocks.max(initial=0)) + 1
    firsts = range(0, max(len(blocks), 1), GROUPS_IN_A_SHARD)
    price_shards = tasks(_price, (sack, blocks, count))

    def columns_at(prices: Floats, label: int) -> Columns:
        sums = price_shards((first, first + GROUPS_IN_A_SHARD, prices) for first in firsts)
        labels = np.full(count, label, np.int32)
        return Columns(np.arange(count, dtype=np.int32), labels, reduce(add, sums))

    return columns_at


def _price(
    whole: tuple[Knapsack, Indices, int], shard: tuple[int, int, Floats]
) -> sparse.csr_array:
    (sack, blocks, block_count), (first, end, prices) = whole, shard
    sack, blocks = sack._replace(starts=sack.starts[first : end + 1]), blocks[first:end]
    options = best_options(sack, prices[None], np.zeros_like(blocks))
    return sparse.csr_array(totals(sack, options, blocks, block_count))
