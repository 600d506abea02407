"""Quantiles of the total, by split conformal calibration."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.model import Promise

SPREAD_WEIGHTS = 0, 2, 5, 10, 30


class CalibrationRows(NamedTuple):
    actual_s: NDArray[np.float64]
    total_s: NDArray[np.float64]
    spread_s: NDArray[np.float64]

    def scale_s(self, spread_weight: float) -> NDArray[np.float64]:
        return np.maximum(self.total_s + spread_weight * self.spread_s, 1)

    def quantile(self, share: float, spread_weight: float) -> float:
        """The next order is one of n + 1, so a few rows give a cautious answer."""
        scores = np.sort((self.actual_s - self.total_s) / self.scale_s(spread_weight))
        return float(scores[min(math.ceil(share * (len(scores) + 1)), len(scores)) - 1])


def calibrate(held_out: CalibrationRows, whole: CalibrationRows) -> Promise:
    """Held-out rows are honest, but are a few weeks that may have been calm. The whole history
    has every season, but was fitted. The p90 covers both.
    """

    def pinball_loss(weight: float) -> float:
        p90_s = held_out.total_s + held_out.quantile(0.9, weight) * held_out.scale_s(weight)
        missed_s = held_out.actual_s - p90_s
        return float(np.maximum(0.9 * missed_s, -0.1 * missed_s).mean())

    weight = min(SPREAD_WEIGHTS, key=pinball_loss)
    p90 = max(each.quantile(0.9, weight) for each in (held_out, whole))
    return Promise(weight, whole.quantile(0.5, weight), p90)
