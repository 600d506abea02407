"""What the trial's held-out rows show of a dose response, whatever the model believes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.uplift.dose.rows import DoseRows
from shunlu.incentives.uplift.dose.weights import balancing_weights, centred
from shunlu.incentives.uplift.strata import ranks_within
from shunlu.incentives.uplift.trial import CROSS_FIT_SPREAD, MIN_ROWS_IN_ARM, Floats, Rows
from shunlu.learning.bootstrap import Estimate

Z = 1.96
MAX_LEVELS, BINS = 30, 15

Mask = NDArray[np.bool_]


class Third(NamedTuple):
    """A trend is the linear part of the change in the outcome, from the least dose to the most."""

    rows: Mask
    predicted_trend: float
    trend: Estimate


class Effects(NamedTuple):
    trend: Estimate
    thirds: list[Third]
    """The most responsive users, by the model, come first."""
    lead: Estimate
    """The first third's trend goes this much further in the model's direction than the last's."""

    @property
    def is_significant(self) -> bool:
        return not self.trend.low <= 0 <= self.trend.high

    @property
    def can_target(self) -> bool:
        return self.lead.low > 0


class ObservedMean(NamedTuple):
    dose: float
    rows: int
    mean: Estimate


def measure_effects(rows: DoseRows, rises: bool, folds: Rows | None = None) -> Effects:
    """Users are ranked within their fold, since each fold's model has its own average."""
    spline, sign = rows.config.outcome.spline, 1 if rises else -1
    positions = centred(spline.positions(rows.doses), rows.strata)
    # This part of the expected outcome does not depend on the row's own dose.
    typical = rows.curves.at(np.quantile(rows.doses, np.linspace(0.05, 0.95, 10))).mean(axis=1)
    own = rows.curves.at_own(rows.doses)
    observed = centred(rows.outcomes - typical, rows.strata)

    def trend(among: Mask, values: Floats) -> Estimate:
        x, y = positions[among], values[among]
        spread = float(x @ x) or np.nan
        slope = float(x @ y) / spread
        return _around(slope, float(np.linalg.norm(x * (y - slope * x))) / spread)

    spans = sign * np.diff(rows.curves.at([spline.knots[0], spline.knots[-1]]))[:, 0]
    ties = np.random.default_rng(0).random(len(spans)) * 1e-9 * np.abs(spans).max()
    ranks = ranks_within(-spans + ties, np.zeros_like(rows.strata) if folds is None else folds)
    groups = [np.floor(3 * ranks) == third for third in range(3)]
    predicted = centred(own - typical, rows.strata)
    thirds = [Third(each, trend(each, predicted).value, trend(each, observed)) for each in groups]
    first, last = thirds[0].trend, thirds[-1].trend
    error = float(np.hypot(first.high - first.value, last.high - last.value)) / Z
    lead = _around(
        sign * (first.value - last.value), error * (1 if folds is None else CROSS_FIT_SPREAD)
    )
    return Effects(trend(np.ones(len(spans), bool), observed), thirds, lead)


def average_uplifts(rows: DoseRows, among: Mask | slice = slice(None)) -> list[Estimate]:
    """Returns the doubly robust uplift of each of the model's arms."""
    scores = rows.scores(rows.config.doses)[among]
    errors = scores.std(axis=0) / len(scores) ** 0.5
    return list(map(_around, scores.mean(axis=0).tolist(), errors.tolist()))


def mean_outcomes(rows: DoseRows, doses: Floats) -> list[Estimate]:
    """Returns the doubly robust mean outcome, had everyone been given each dose."""
    ramps = rows.config.outcome.spline.ramps
    predicted = rows.curves.at(doses).mean(axis=0)
    return _means(rows, ramps(rows.doses), ramps(doses), predicted, rows.outcomes - rows.expected)


def observed_means(rows: DoseRows) -> list[ObservedMean]:
    """Returns the mean outcome at each dose, or in bins of many, adjusted for the strata alone."""
    levels, bins, sizes = np.unique(rows.doses, return_inverse=True, return_counts=True)
    if len(levels) > MAX_LEVELS or sizes.min() < MIN_ROWS_IN_ARM / 2:
        count = int(np.clip(len(bins) // (2 * MIN_ROWS_IN_ARM), 2, BINS))
        cuts = np.quantile(rows.doses, np.arange(count) / count, method="lower")
        cuts = cuts if rows.config.outcome.spline.has_jump else cuts[1:]
        _, bins, sizes = np.unique(
            np.searchsorted(cuts, rows.doses), return_inverse=True, return_counts=True
        )
    each, overall = np.eye(len(sizes)), rows.outcomes.mean()
    means = _means(rows, each[bins], each, np.full(len(sizes), overall), rows.outcomes - overall)
    doses = np.bincount(bins, rows.doses) / sizes
    return list(map(ObservedMean, doses.tolist(), sizes.tolist(), means))


def _means(
    rows: DoseRows, basis: Floats, targets: Floats, predicted: Floats, residuals: Floats
) -> list[Estimate]:
    weights = 1 + balancing_weights(basis, rows.strata, targets - basis.mean(axis=0))
    values = predicted + residuals @ weights / len(weights)
    # A few rows may hold no event at all, and so seem to have no variance.
    variances = np.maximum(
        (rows.outcomes - rows.expected) ** 2 @ weights**2, rows.variances @ weights**2
    )
    return list(map(_around, values.tolist(), (variances**0.5 / len(weights)).tolist()))


def _around(value: float, error: float) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error)
