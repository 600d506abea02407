"""Off-policy evaluation: what a plan's rule would have gained and spent on the trial's rows.

The rule is the plan's dual prices. Each row gets the coupon that they pick from its out-of-fold
predictions, so the estimates count the plan's preference for the model's errors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.persuadables import mid_ranks
from shunlu.incentives.planning.coupons.goal import Coded, Floats
from shunlu.incentives.planning.coupons.options import Options, options_by_user
from shunlu.incentives.planning.coupons.spend import CostCorrection
from shunlu.learning.bootstrap import Estimate

Z = 1.96
MIN_CHOSEN_ROWS = 200
# These are prior standard deviations, in log odds, of the errors in the redemption probabilities.
_OF_COUPON, _OF_TREND, _OF_CHOSEN = 1.0, 0.1, 0.05


@dataclass(frozen=True)
class Gain:
    """An estimate that is linear in the trial's scores, so that two of them can be paired."""

    rows: OutOfFoldRows
    predicted: float
    weights: Floats
    """Each pair of a row and a coupon stands for this much of the plan."""

    def __sub__(self, other: "Gain") -> "Gain":
        return Gain(self.rows, self.predicted - other.predicted, self.weights - other.weights)

    def estimate(self) -> Estimate:
        rows = self.rows
        of_residuals = (self.weights * rows.weights).sum(axis=1)
        errors = (self.weights * (rows.expected_uplift - rows.uplift)).sum(axis=1)
        errors += of_residuals * rows.residuals
        # A few rows may hold no order at all, and so seem to have no variance.
        variance = max(len(errors) * errors.var(), of_residuals**2 @ rows.variances)
        value, margin = self.predicted + float(errors.sum()), Z * float(variance) ** 0.5
        return Estimate(value, value - margin, value + margin)


class Choices(NamedTuple):
    """Both have a row for each of the trial's rows, and a column for each coupon."""

    is_chosen: NDArray[np.bool_]
    net_values: Floats

    @classmethod
    def at(cls, net_values: Floats) -> "Choices":
        """A plan for very few is judged on a somewhat wider top, as few rows would say nothing."""
        best, is_chosen = net_values.max(axis=1), np.zeros(net_values.shape, bool)
        lowest = np.sort(best)[-min(MIN_CHOSEN_ROWS, len(best))]
        rows = np.flatnonzero(((best > 0) | (best >= lowest)) & np.isfinite(best))
        is_chosen[rows, net_values[rows].argmax(axis=1)] = True
        return cls(is_chosen, net_values)


class TrialRows:
    """The trial's rows as a second audience. `rows` has a column for each of the coupons."""

    def __init__(
        self, rows: OutOfFoldRows, audience: Options, face_values: Mapping[str, float]
    ) -> None:
        self._rows, width = rows, len(face_values)
        # What the trial did not record of a user is borrowed from a random one of the audience.
        usable = np.flatnonzero(audience.usable[::width]) * width
        lenders = np.random.default_rng(0).choice(usable, len(rows.arms))

        def per_row(name: str, of_audience: Floats | None) -> Floats | None:
            if of_audience is None:
                return None
            own = rows.values.get(name, of_audience[lenders])
            return np.where(own >= 0, own, of_audience[lenders])

        self.options = options_by_user(
            rows.uplift,
            rows.redemption,
            face_values,
            per_row("order_value", audience.order_value),
            per_row("order_margin", audience.order_margin),
            audience.cities and Coded(audience.cities.codes[lenders], audience.cities.names),
        )

    def gain(self, predicted: float, weights: Floats) -> Gain:
        """Corrects the model's prediction for the audience by its errors on the weighted rows."""
        return Gain(self._rows, predicted, weights.reshape(self._rows.uplift.shape))

    def cost_correction(self, choices: Choices) -> CostCorrection:
        """Regresses the errors in redemption on what makes the plan prefer a user.

        The rows that were both chosen and given that coupon are few. One Newton step of a Bayesian
        logistic regression also learns from the rest, through the trends that they share.
        """
        rows, (count, width) = self._rows, choices.is_chosen.shape
        redemption = rows.redemption.astype(np.float64)
        ranks = np.column_stack([mid_ranks(each) for each in choices.net_values.T])
        log_odds = np.log(redemption.clip(1e-3) / (1 - redemption).clip(1e-3))
        trends = (ranks - 0.5) * 12**0.5, log_odds - log_odds.mean(axis=0)

        def design(at: NDArray[np.intp], coupons: NDArray[np.integer]) -> Floats:
            own = (each[at, coupons] for each in (*trends, choices.is_chosen))
            return np.column_stack([np.eye(width)[coupons], *own])

        treated = np.flatnonzero(rows.arms >= 0)
        seen, rates = design(treated, rows.arms[treated]), rows.own_redemption[treated]
        priors = np.array([*[_OF_COUPON] * width, _OF_TREND, _OF_TREND, _OF_CHOSEN])
        precision = (seen.T * rates * (1 - rates)) @ seen + np.diag(priors**-2)
        shifts = np.linalg.solve(precision, seen.T @ (rows.redeemed[treated] - rates))

        at, coupons = np.nonzero(choices.is_chosen)
        costs = self.options.cost.reshape(count, width)[at, coupons]
        slopes = costs * (1 - redemption[at, coupons]) @ design(at, coupons) / (costs.sum() or 1)
        error = (slopes @ np.linalg.solve(precision, slopes)) ** 0.5
        return CostCorrection(float(np.exp(slopes @ shifts)), float(error))
