"""Passes over a multiple-choice knapsack. An option of -1 stands for choosing none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.jit import inlined_kernel, kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]


class Knapsack(NamedTuple):
    starts: NDArray[np.int64]  # Group g has the options starts[g]:starts[g + 1].
    gain: Floats
    uses: Floats  # [limits, options]
    # [last limits, options]: the row of `capacity` that each use counts against. Each limit before
    # those has one row for all options, which is its own number.
    rows: Indices
    capacity: Floats


@inlined_kernel
def _row(sack: Knapsack, limit: int, option: int) -> int:
    shared = len(sack.uses) - len(sack.rows)
    return limit if limit < shared else int(sack.rows[limit - shared, option])


@inlined_kernel
def _reduced_gain(sack: Knapsack, prices: Floats, option: int) -> float:
    reduced = sack.gain[option]
    for limit in range(len(sack.uses)):
        reduced -= prices[_row(sack, limit, option)] * sack.uses[limit, option]
    return float(reduced)


@kernel
def best_options(sack: Knapsack, prices: Floats, prices_of: Indices) -> Indices:
    """Returns each group's best option at `prices[prices_of[group]]`, or none if that is -1."""
    chosen = np.full(len(prices_of), -1, np.int32)
    for group in range(len(chosen)):
        if prices_of[group] >= 0:
            own, best, choice = prices[prices_of[group]], 0.0, -1
            for option in range(sack.starts[group], sack.starts[group + 1]):
                reduced = _reduced_gain(sack, own, option)
                choice = option if reduced > best else choice
                best = max(reduced, best)
            chosen[group] = choice
    return chosen


@kernel
def totals(sack: Knapsack, options: Indices, blocks: Indices, block_count: int) -> Floats:
    """Returns [blocks, rows + 1]: each block's use of each row, followed by its gain."""
    sums = np.zeros((block_count, len(sack.capacity) + 1))
    # Kahan's sums, since a plan may fill a budget to the last digit.
    lost = np.zeros_like(sums)
    for at, option in enumerate(options):
        if option >= 0:
            block = blocks[at]
            sums[block, -1] += sack.gain[option]
            for limit in range(len(sack.uses)):
                row = _row(sack, limit, option)
                step = sack.uses[limit, option] - lost[block, row]
                total = sums[block, row] + step
                lost[block, row] = (total - sums[block, row]) - step
                sums[block, row] = total
    return sums


@kernel
def regrets(sack: Knapsack, prices: Floats, chosen: Indices) -> NDArray[np.float32]:
    """Returns the least reduced gain that each group would lose by choosing another option."""
    least = np.empty(len(chosen), np.float32)
    for group, own in enumerate(chosen):
        other = 0.0 if own >= 0 else -np.inf
        for option in range(sack.starts[group], sack.starts[group + 1]):
            if option != own:
                other = max(other, _reduced_gain(sack, prices, option))
        least[group] = (_reduced_gain(sack, prices, own) if own >= 0 else 0.0) - other
    return least


@kernel
def moves(
    sack: Knapsack, prices: Floats, chosen: Indices, groups: Indices
) -> tuple[Indices, Indices, Floats]:
    """Returns the group, option and loss of reduced gain of every choice, including none."""
    count = len(groups)
    for group in groups:
        count += sack.starts[group + 1] - sack.starts[group]
    owners, options, losses = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    at = 0
    for group in groups:
        own = _reduced_gain(sack, prices, chosen[group]) if chosen[group] >= 0 else 0.0
        owners[at], options[at], losses[at] = group, -1, own
        for option in range(sack.starts[group], sack.starts[group + 1]):
            at += 1
            owners[at], options[at], losses[at] = (
                group,
                option,
                own - _reduced_gain(sack, prices, option),
            )
        at += 1
    return owners, options, losses


@kernel
def take_moves(
    sack: Knapsack,
    chosen: Indices,
    slack: Floats,
    scales: Floats,
    groups: Indices,
    options: Indices,
) -> None:
    """Makes each move, in turn, that lessens the violation, or gains without adding to it.

    `slack` is the capacity that `chosen` leaves in each row, and `scales` makes the rows
    comparable.
    """
    limits = len(sack.uses)
    touched, before = np.empty(2 * limits, np.int64), np.empty(2 * limits)
    for at, group in enumerate(groups):
        count, gain, repair = 0, 0.0, 0.0
        for option, sign in ((chosen[group], -1.0), (options[at], 1.0)):
            if option >= 0:
                gain += sign * sack.gain[option]
                for limit in range(limits):
                    row = _row(sack, limit, option)
                    touched[count], before[count] = row, slack[row]
                    slack[row] -= sign * sack.uses[limit, option]
                    repair += (min(slack[row], 0.0) - min(before[count], 0.0)) / scales[row]
                    count += 1
        if options[at] != chosen[group] and (repair > 0 or (repair == 0 and gain > 0)):
            chosen[group] = options[at]
        else:
            for undone in range(count - 1, -1, -1):
                slack[touched[undone]] = before[undone]
