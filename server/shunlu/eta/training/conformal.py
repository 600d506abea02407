"""Quantiles of the total, by split conformal calibration."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.model import ConformalQuantiles

SPREAD_WEIGHTS = 0, 2, 5, 10, 30


class CalibrationRows(NamedTuple):
    actual_s: NDArray[np.float64]
    total_s: NDArray[np.float64]
    spread_s: NDArray[np.float64]

    def scale_s(self, spread_weight: float) -> NDArray[np.float64]:
        return np.maximum(self.total_s + spread_weight * self.spread_s, 1)

    def quantile(self, share: float, spread_weight: float) -> float:
        """Takes the rank among n + 1 scores, which is the finite-sample correction."""
        scores = np.sort((self.actual_s - self.total_s) / self.scale_s(spread_weight))
        return float(scores[min(math.ceil(share * (len(scores) + 1)), len(scores)) - 1])


def calibrate(held_out: CalibrationRows, whole: CalibrationRows) -> ConformalQuantiles:
    """Takes the larger p90 of two sets. The held-out rows are unbiased, but cover a few weeks that
    may have been calm. The whole history has every season, but the model was trained on it.
    """

    def pinball_loss(weight: float) -> float:
        p90_s = held_out.total_s + held_out.quantile(0.9, weight) * held_out.scale_s(weight)
        missed_s = held_out.actual_s - p90_s
        return float(np.maximum(0.9 * missed_s, -0.1 * missed_s).mean())

    weight = min(SPREAD_WEIGHTS, key=pinball_loss)
    p90 = max(each.quantile(0.9, weight) for each in (held_out, whole))
    return ConformalQuantiles(weight, whole.quantile(0.5, weight), p90)
