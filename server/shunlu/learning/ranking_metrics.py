"""NDCG, AUC and calibration error. Intervals resample whole groups, whose rows are correlated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shunlu.learning.bootstrap import Estimate, Statistic, bootstrap, resampled_counts
from shunlu.learning.examples import Examples

TOP = 5
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class CalibrationResult:
    error: Estimate
    predicted: NDArray[Any]  # Each row's probability.
    labels: NDArray[np.bool_]


def ndcg_by_group(examples: Examples, scores: NDArray[Any]) -> NDArray[np.float64]:
    """A row gains 2^grade − 1. A group with nothing to gain scores 1, or is left out.

    Rows that tie share their gains, or the order of the file would rank them.
    """
    groups, sizes = examples.group_numbers(), examples.group_sizes()
    gains = 2.0**examples.grades - 1
    ranks = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    discounts = np.where(ranks < TOP, 1 / np.log2(ranks + 2), 0)

    order = np.lexsort((-scores, groups))
    ties = np.cumsum((ranks == 0) | (np.diff(scores[order], prepend=0) != 0)) - 1
    shared_gains = (np.bincount(ties, gains[order]) / np.bincount(ties))[ties]
    reached = np.bincount(groups, shared_gains * discounts)
    ideal = np.bincount(groups, gains[np.lexsort((-gains, groups))] * discounts)
    ndcg = np.divide(reached, ideal, out=np.ones(len(sizes)), where=ideal > 0)
    return np.asarray(ndcg if examples.counts_ungraded_groups else ndcg[ideal > 0])


def auc(examples: Examples, scores: NDArray[Any]) -> Estimate:
    groups = examples.group_numbers()
    return bootstrap(weighted_auc(scores, examples.labels, groups), np.ones(groups[-1] + 1))


def weighted_auc(
    scores: NDArray[Any], labels: NDArray[np.bool_], groups: NDArray[Any] | None = None
) -> Statistic:
    """Returns the AUC as a function of the groups' weights, or the rows', sorting only once.

    The AUC is how often a positive outscores a negative, from any group. A tie counts half.
    """
    order = np.argsort(scores)
    yes, no = order[labels[order]], order[~labels[order]]
    below = np.searchsorted(scores[no], scores[yes], side="left")
    up_to = np.searchsorted(scores[no], scores[yes], side="right")
    yes_groups, no_groups = (yes, no) if groups is None else (groups[yes], groups[no])

    def weighted(counts: NDArray[np.float64]) -> float:
        yeses, noes = counts[yes_groups], np.r_[0, np.cumsum(counts[no_groups])]
        pairs = yeses.sum() * noes[-1]
        return float((yeses * (noes[below] + noes[up_to])).sum() / 2 / pairs) if pairs else np.nan

    return weighted


def calibration(examples: Examples, probabilities: NDArray[Any]) -> CalibrationResult:
    """Returns the expected calibration error, over bins with equal numbers of rows.

    Noise only ever adds to that gap, so percentiles of resamples would lie too high. The error
    is off by no more than the bins' own noise, and the interval is that wide on each side.
    """
    edges = np.quantile(probabilities, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1])
    _, bins = np.unique(np.searchsorted(edges, probabilities), return_inverse=True)
    sizes = examples.group_sizes()
    excess = sparse.csr_array((probabilities - examples.labels, (bins, examples.group_numbers())))

    def gaps(counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(excess @ counts / (sizes * counts).sum())

    found = gaps(np.ones(len(sizes)))
    noise = [np.abs(gaps(counts) - found).sum() for counts in resampled_counts(len(sizes))]
    error, margin = float(np.abs(found).sum()), float(np.quantile(noise, 0.95))
    interval = Estimate(error, max(0, error - margin), min(1, error + margin))
    return CalibrationResult(interval, probabilities, examples.labels)
