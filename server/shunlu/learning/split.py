"""Train on earlier rows, and validate and test on later ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.int64]

TRAIN_SHARE, VALIDATION_SHARE = 0.6, 0.2


def split_by_time(times: ArrayLike, shares: Sequence[float]) -> list[Indices]:
    """Returns the rows of consecutive periods with those shares, and of a last with the rest.

    Rows of the same time stay together, and the last period has at least the latest time.
    """
    times = np.asarray(times)
    ends = np.quantile(times, np.cumsum(shares), method="lower")
    periods = np.where(times == times.max(), len(shares), np.searchsorted(ends, times))
    return [np.flatnonzero(periods == period) for period in range(len(shares) + 1)]


def order_by_time(
    rows: Indices, times: NDArray[np.float64], groups: NDArray[np.integer]
) -> tuple[Indices, Indices]:
    """Sorts the rows by their group's earliest time, and numbers those groups from 0.

    Rows with no time stay in the order given.
    """
    rows = rows[np.argsort(times[rows], kind="stable")]
    numbers = numbered(groups[rows])
    order = np.argsort(numbers, kind="stable")
    return rows[order], numbers[order]


def numbered(keys: NDArray[np.integer]) -> Indices:
    """Numbers the keys from 0, in order of first appearance."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
