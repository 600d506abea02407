"""Comparisons of doses within the strata in which they were randomised."""

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.uplift.trial import Floats, Rows

PRIOR_ROWS = 10
# A stratum's covariance is shrunk towards the pooled one, by these rows and by this share.
POOLED_ROWS, POOLED_SHARE = 100, 0.1


def centred(values: Floats, strata: Rows) -> Floats:
    """Subtracts each stratum's mean. What is left of a dose is independent of every confounder."""
    sizes = np.bincount(strata).clip(min=1)
    columns = values.reshape(len(values), -1).T
    means = np.column_stack([np.bincount(strata, column) / sizes for column in columns])
    return np.asarray(values - means[strata].reshape(values.shape))


def mix_weights(strata: Rows, among: NDArray[np.bool_]) -> Floats:
    """Returns weights for the rows of `among`, which give them the whole trial's mix of strata."""
    own = strata[among]
    weights = np.bincount(strata)[own] / np.bincount(own)[own]
    return np.asarray(weights / weights.mean())


def stratum_effects(residuals: Floats, strata: Rows, among: NDArray[np.bool_]) -> Floats:
    """Returns, for the rows of `among`, how far the others of their stratum lie above the trial."""
    excess = residuals[among] - np.average(residuals[among], weights=mix_weights(strata, among))
    strata = strata[among]
    sums, sizes = np.bincount(strata, excess), np.bincount(strata)
    return np.asarray((sums[strata] - excess) / (sizes[strata] - 1 + PRIOR_ROWS))


def balancing_weights(basis: Floats, strata: Rows, contrasts: Floats) -> Floats:
    """Returns [rows, contrasts], such that mean(weights × outcomes) estimates each contrast.

    A contrast is the difference of `basis` between two doses. The weights are those of a regression
    spline in each stratum. They sum to 0 there, and are unbiased for any curve that the basis
    spans. With a knot at each dose and one stratum, they are the inverse propensities. Where a
    stratum lacks a range of doses, the strata that have it stand in.
    """
    within = centred(basis, strata)
    pooled = within.T @ within / len(within)
    sizes, leverage = np.bincount(strata), within @ np.linalg.pinv(pooled, 1e-10)
    for stratum in np.flatnonzero(sizes >= POOLED_ROWS):
        rows = within[strata == stratum]
        own = (rows.T @ rows + POOLED_ROWS * pooled) / (len(rows) + POOLED_ROWS)
        shrunk = own + POOLED_SHARE * (pooled - own)
        leverage[strata == stratum] = rows @ np.linalg.pinv(shrunk, 1e-10)
    balance = np.linalg.pinv(within.T @ leverage / len(within), 1e-10)
    return np.asarray(leverage @ (balance @ contrasts.T))
