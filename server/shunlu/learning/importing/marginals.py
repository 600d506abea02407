"""Estimates each feature's training distribution from a forest's splits and covers.

A leaf says that so many training rows had the feature within an interval, or a set of categories.
That is interval-censored data, and Turnbull's estimator fits a distribution to it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.forest import Child, Forest, TreeSplit
from shunlu.learning.importing.sampling import LEVELS

_MAX_CUTS, _MAX_LEAVES, _ITERATIONS = 255, 20_000, 40
_MAX_CATEGORIES = 1_000


class Marginal(NamedTuple):
    typical_values: NDArray[np.float64]
    """These are equally likely, and NaN has its share of them."""
    blank_share: float
    bulk: tuple[float, float] | None
    """These are the outermost thresholds, if nearly all values lie between them."""


def estimate_marginals(
    forest: Forest,
    codes: Mapping[int, Sequence[int]],
    ranges: Mapping[int, tuple[float, float]],
    had_blanks: Collection[int],
) -> dict[int, Marginal]:
    """Each argument goes by a feature's position. A feature with no split or range is left out."""
    cuts = {at: _thinned(each) for at, each in thresholds_of(forest).items() if at not in codes}
    listed = {at: np.unique(each)[:_MAX_CATEGORIES] for at, each in codes.items()}
    cuts |= {at: np.empty(0) for at in ranges if at not in cuts and at not in codes}
    # A cell is a category, or the values between two cuts. Its upper end stands for it.
    cells = listed | {at: np.append(each, np.inf) for at, each in cuts.items()}
    observed = _censored_counts(forest, cells)
    marginals = {}
    for at, each in cells.items():
        *known, blank_share = _turnbull(observed[at], len(each), at in had_blanks)
        shares, bulk = np.array(known) / sum(known), None
        levels = LEVELS[: max(1, round(len(LEVELS) * (1 - blank_share)))]
        levels = levels / (levels[-1] + levels[0])
        if at in listed:
            values = each[np.searchsorted(shares.cumsum(), levels).clip(max=len(each) - 1)]
        else:
            values = _quantiles(cuts[at], shares, ranges.get(at), levels)
            if len(cuts[at]) > 1 and max(shares[0], shares[-1]) < 0.05:
                bulk = float(cuts[at][0]), float(cuts[at][-1])
        blanks = np.full(len(LEVELS) - len(values), np.nan)
        marginals[at] = Marginal(np.append(values, blanks), float(blank_share), bulk)
    return marginals


def thresholds_of(forest: Forest) -> dict[int, NDArray[np.float64]]:
    """Returns each feature's finite thresholds, distinct and in order."""
    found = defaultdict[int, set[float]](set)
    for split in forest.splits:
        if not split.categories and split.left != split.right and abs(split.threshold) < 1e38:
            found[split.feature].add(split.threshold)
    return {at: np.array(sorted(each)) for at, each in found.items()}


def _thinned(cuts: NDArray[np.float64]) -> NDArray[np.float64]:
    kept = np.linspace(0, len(cuts) - 1, min(len(cuts), _MAX_CUTS)).round()
    return np.asarray(cuts[kept.astype(int)])


def _censored_counts(
    forest: Forest, cells: Mapping[int, NDArray[np.float64]]
) -> dict[int, Counter[int]]:
    """Counts rows by the cells that they may lie in, as bits, with NaN after the last cell."""
    counts = defaultdict[int, Counter[int]](Counter)
    step = 1 + len(forest.leaves) // _MAX_LEAVES
    stack = [(Child(False, root), dict[int, int]()) for root in forest.roots[::step]]
    while stack:
        node, allowed = stack.pop()
        if node.is_leaf:
            for at, bits in allowed.items():
                counts[at][bits] += forest.leaves[node.index].cover  # type: ignore[assignment]
            continue
        split = forest.splits[node.index]
        if split.feature not in cells or split.left == split.right:
            stack += [(child, allowed) for child in {split.left, split.right}]
            continue
        so_far = allowed.get(split.feature, (2 << len(cells[split.feature])) - 1)
        left = _bits_going_left(split, cells[split.feature])
        stack.append((split.left, allowed | {split.feature: so_far & left}))
        stack.append((split.right, allowed | {split.feature: so_far & ~left}))
    return counts


def _bits_going_left(split: TreeSplit, cells: NDArray[np.float64]) -> int:
    if split.categories:
        bits = sum(1 << at for at in np.flatnonzero(np.isin(cells, split.categories)).tolist())
    else:
        bits = (1 << int(cells.searchsorted(split.threshold, "right"))) - 1
    return bits | split.nan_goes_left << len(cells)


def _turnbull(counts: Counter[int], cell_count: int, had_blanks: bool) -> NDArray[np.float64]:
    """Returns the share of each cell and then of NaN, by expectation-maximisation."""
    shares = np.append(np.ones(cell_count), 0.1 * cell_count * had_blanks)
    shares /= shares.sum()
    size = cell_count // 8 + 1
    packed = np.frombuffer(b"".join(bits.to_bytes(size, "little") for bits in counts), np.uint8)
    allowed = np.unpackbits(packed.reshape(-1, size), axis=1, bitorder="little")[:, : len(shares)]
    is_possible = allowed @ shares > 0
    sets, rows = allowed[is_possible].astype(float), np.array(list(counts.values()))[is_possible]
    for _ in range(_ITERATIONS if len(sets) else 0):
        shares = shares * ((rows / (sets @ shares)) @ sets) / rows.sum()
    shares[:-1] += 1e-9
    return shares


def _quantiles(
    cuts: NDArray[np.float64],
    shares: NDArray[np.float64],
    known_range: tuple[float, float] | None,
    levels: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Spreads each cell's share evenly over it."""
    short = cuts.astype(np.float32).astype(np.float64)
    # LightGBM cuts whole numbers at a half, and XGBoost just below the next one.
    are_whole = bool(np.allclose(2 * short, np.round(2 * short), rtol=3e-7, atol=1e-30))
    if known_range:
        low, high = known_range
        are_whole = are_whole and low.is_integer() and high.is_integer()
    else:
        gap = float(np.median(np.diff(cuts))) if len(cuts) > 1 else 1.0
        low, high = cuts[0] - gap, cuts[-1] + gap
        low = max(low, 0) if cuts[0] >= 0 else low
    ends = np.concatenate([[low], cuts.clip(low, high), [high]])
    if are_whole:
        ends = np.append(np.ceil(low - 1e-3), np.floor(ends[1:]) + 1)
    values = np.interp(levels, np.append(0, shares.cumsum()), ends)
    return np.asarray(np.floor(values) if are_whole else values)
