"""Covariate balance between the arms, and the search for post-treatment features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shunlu.incentives.uplift.trial import Floats, Rows, Trial

BINS = 10
SIGNIFICANCE = 0.001
MIN_EXPECTED_ROWS = 15


@dataclass(frozen=True)
class Balance:
    feature: str
    distance: float  # The largest total variation distance between an arm and control.
    p_value: float
    is_uneven: bool
    explained: float  # The share of the outcome's variance.
    has_treated_only_values: bool
    has_no_outcome_without_it: bool


def measure_balance(trial: Trial) -> list[Balance]:
    return [_balance(trial, column) for column in range(len(trial.schema.names))]


def suspects(balances: list[Balance]) -> dict[str, str]:
    """Returns the features that look like consequences of the treatment, each with the reason."""
    even = [each.explained for each in balances if not each.is_uneven]
    found = {}
    for each in balances:
        if each.has_treated_only_values:
            found[each.feature] = "some of its values occur only among the treated"
        elif each.has_no_outcome_without_it:
            found[each.feature] = "at its most common value the outcome never occurs"
        elif each.is_uneven and each.explained > max(even, default=1):
            found[each.feature] = "it differs between the arms, and strongly predicts the outcome"
    return found


def _balance(trial: Trial, column: int) -> Balance:
    bins = _bins(trial.features[:, column], column in trial.schema.categorical)
    counts = _crosstab(trial.arms, bins)
    sizes, expected = counts.sum(axis=0), _expected_counts(trial, bins)
    excess = (counts - expected) / counts.sum(axis=1, keepdims=True)
    # The chi-squared test is unreliable on bins that expect few rows.
    is_populated = (expected.min(axis=0) >= 5)[bins]
    p_value = _p_value(trial.take(is_populated), bins[is_populated])

    outcomes = trial.outcomes
    means = np.bincount(bins, outcomes) / sizes
    events, usual = np.bincount(bins, outcomes != 0), sizes.argmax()
    return Balance(
        trial.schema.names[column],
        float(np.abs(excess[1:] - excess[0]).sum(axis=1).max() / 2),
        p_value,
        p_value < SIGNIFICANCE / len(trial.schema.names),
        float(means[bins].var() / outcomes.var()),
        bool(((expected[0] >= MIN_EXPECTED_ROWS) & (counts[0] <= 0.01 * expected[0])).any()),
        bool(
            not events[usual]
            and sizes[usual] >= len(trial) / 2
            and events.sum() * sizes[usual] / len(trial) >= MIN_EXPECTED_ROWS
        ),
    )


def _crosstab(rows: Rows, columns: Rows) -> Floats:
    height, width = rows.max() + 1, columns.max() + 1
    counts = np.bincount(rows * width + columns, minlength=height * width)
    return counts.reshape(height, width).astype(np.float64)


def _expected_counts(trial: Trial, bins: Rows) -> Floats:
    """Returns [arms, bins], were the arm independent of the bin within each stratum."""
    sizes = trial.arm_sizes_by_stratum()
    shares = sizes / sizes.sum(axis=1, keepdims=True).clip(min=1)
    return np.asarray(shares.T @ _crosstab(trial.stratum_codes, bins))


def _p_value(trial: Trial, bins: Rows) -> float:
    """Pearson's chi-squared test is a little conservative if there are strata."""
    if not trial.arm_sizes.all() or not np.ptp(bins):
        return 1.0
    bins = np.unique(bins, return_inverse=True)[1]
    counts, expected = _crosstab(trial.arms, bins), _expected_counts(trial, bins)
    statistic = ((counts - expected) ** 2 / expected.clip(min=1e-9)).sum()
    return float(stats.chi2.sf(statistic, (len(counts) - 1) * bins.max()))


def _bins(values: NDArray[Any], is_categorical: bool) -> NDArray[np.int64]:
    """Bins by decile or by common category. The minimum and missing values have their own bins."""
    is_missing = np.isnan(values)
    known = values[~is_missing]
    if is_categorical:
        codes, counts = np.unique(known, return_counts=True)
        bins = np.where(np.isin(values, codes[np.argsort(-counts)[: 3 * BINS]]), values, -2)
    elif len(known):
        bins = np.searchsorted(np.quantile(known, np.arange(BINS) / BINS, method="lower"), values)
    else:
        bins = values
    return np.unique(np.where(is_missing, -1, bins), return_inverse=True)[1]
