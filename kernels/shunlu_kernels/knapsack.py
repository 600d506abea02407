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
    # [last limits, options]: the row of `room` that each use counts against. Each limit before
    # those has one row for all options, which is its own number.
    rows: Indices
    room: Floats


@inlined_kernel
def _row(sack: Knapsack, limit: int, option: int) -> int:
    shared = len(sack.uses) - len(sack.rows)
    return limit if limit < shared else int(sack.rows[limit - shared, option])


@inlined_kernel
def _worth(sack: Knapsack, prices: Floats, option: int) -> float:
    worth = sack.gain[option]
    for limit in range(len(sack.uses)):
        worth -= prices[_row(sack, limit, option)] * sack.uses[limit, option]
    return float(worth)


@kernel
def best_options(sack: Knapsack, prices: Floats, prices_of: Indices) -> Indices:
    """What each group takes if room is for sale at `prices[prices_of[group]]`; none at -1."""
    chosen = np.full(len(prices_of), -1, np.int32)
    for group in range(len(chosen)):
        if prices_of[group] >= 0:
            own, best, choice = prices[prices_of[group]], 0.0, -1
            for option in range(sack.starts[group], sack.starts[group + 1]):
                worth = _worth(sack, own, option)
                choice = option if worth > best else choice
                best = max(worth, best)
            chosen[group] = choice
    return chosen


@kernel
def totals(sack: Knapsack, options: Indices, blocks: Indices, block_count: int) -> Floats:
    """[blocks, rows + 1]: what each block's options use of each row, and lastly what they gain."""
    sums = np.zeros((block_count, len(sack.room) + 1))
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
    """The least worth that each group would lose, at these prices, by choosing otherwise."""
    least = np.empty(len(chosen), np.float32)
    for group, own in enumerate(chosen):
        other = 0.0 if own >= 0 else -np.inf
        for option in range(sack.starts[group], sack.starts[group + 1]):
            if option != own:
                other = max(other, _worth(sack, prices, option))
        least[group] = (_worth(sack, prices, own) if own >= 0 else 0.0) - other
    return least


@kernel
def moves(
    sack: Knapsack, prices: Floats, chosen: Indices, groups: Indices
) -> tuple[Indices, Indices, Floats]:
    """Every choice of these groups, none included: its group, its option and the worth it loses."""
    count = len(groups)
    for group in groups:
        count += sack.starts[group + 1] - sack.starts[group]
    owners, options, losses = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    at = 0
    for group in groups:
        own = _worth(sack, prices, chosen[group]) if chosen[group] >= 0 else 0.0
        owners[at], options[at], losses[at] = group, -1, own
        for option in range(sack.starts[group], sack.starts[group + 1]):
            at += 1
            owners[at], options[at], losses[at] = group, option, own - _worth(sack, prices, option)
        at += 1
    return owners, options, losses


@kernel
def take_moves(
    sack: Knapsack, chosen: Indices, left: Floats, scales: Floats, groups: Indices, options: Indices
) -> None:
    """Makes each move, in turn, that lessens the overdraft, or gains and adds nothing to it.

    `left` is the room that `chosen` leaves in each row, and `scales` makes the rows comparable.
    """
    limits = len(sack.uses)
    touched, before = np.empty(2 * limits, np.int64), np.empty(2 * limits)
    for at, group in enumerate(groups):
        count, gain, relief = 0, 0.0, 0.0
        for option, sign in ((chosen[group], -1.0), (options[at], 1.0)):
            if option >= 0:
                gain += sign * sack.gain[option]
                for limit in range(limits):
                    row = _row(sack, limit, option)
                    touched[count], before[count] = row, left[row]
                    left[row] -= sign * sack.uses[limit, option]
                    relief += (min(left[row], 0.0) - min(before[count], 0.0)) / scales[row]
                    count += 1
        if options[at] != chosen[group] and (relief > 0 or (relief == 0 and gain > 0)):
            chosen[group] = options[at]
        else:
            for undone in range(count - 1, -1, -1):
                left[touched[undone]] = before[undone]
