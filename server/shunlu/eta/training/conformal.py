"""Quantiles of the total, by split conformal calibration for each case of missing inputs."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.config import Calibration, ConformalQuantiles

SPREAD_WEIGHTS = 0, 2, 5, 10, 30
MAX_ROWS = 6000
# Every combination of this many inputs is calibrated: those whose absence costs most.
COMBINED_INPUTS = 5


class CalibrationRows(NamedTuple):
    """The model did not train on these deliveries. They are in the order of time."""

    actual_s: NDArray[np.float64]
    total_s: NDArray[np.float64]
    spread_s: NDArray[np.float64]

    def scale_s(self, spread_weight: float) -> NDArray[np.float64]:
        return np.maximum(self.total_s + spread_weight * self.spread_s, 1)

    def quantile(self, share: float, spread_weight: float) -> float:
        """Takes the rank among n + 1 scores, which is the finite-sample correction."""
        scores = np.sort((self.actual_s - self.total_s) / self.scale_s(spread_weight))
        return float(scores[min(math.ceil(share * (len(scores) + 1)), len(scores)) - 1])

    def pinball_loss_s(self, spread_weight: float) -> float:
        p90_s = self.total_s + self.quantile(0.9, spread_weight) * self.scale_s(spread_weight)
        missed_s = self.actual_s - p90_s
        return float(np.maximum(0.9 * missed_s, -0.1 * missed_s).mean())


Outcomes = Callable[[frozenset[str]], CalibrationRows]
"""This estimates the held-out deliveries without the named inputs."""


def calibration_sample(actual_s: NDArray[np.float64]) -> NDArray[np.int64]:
    """Returns rows whose total is known, spread evenly over the period."""
    known = np.flatnonzero(~np.isnan(actual_s))
    return known[:: math.ceil(len(known) / MAX_ROWS)]


def calibrate(held_out: CalibrationRows) -> ConformalQuantiles:
    weight = min(SPREAD_WEIGHTS, key=held_out.pinball_loss_s)
    return ConformalQuantiles(
        weight, held_out.quantile(0.5, weight), held_out.quantile(0.9, weight)
    )


def calibrations_of(outcomes: Outcomes, inputs: Sequence[str]) -> list[Calibration]:
    """Calibrates with none of `inputs` missing, each, all, and each set of the costliest."""
    rows_of = cache(outcomes)

    @cache
    def loss_s(missing: frozenset[str]) -> float:
        return min(map(rows_of(missing).pinball_loss_s, SPREAD_WEIGHTS))

    costliest = sorted(inputs, key=lambda name: -loss_s(frozenset([name])))[:COMBINED_INPUTS]
    sets = (each for size in range(len(costliest) + 1) for each in combinations(costliest, size))
    cases = dict.fromkeys(map(frozenset, [*sets, *([name] for name in inputs), inputs]))
    hardest_first = sorted(cases, key=lambda missing: (-loss_s(missing), -len(missing)))
    return [Calibration(missing, calibrate(rows_of(missing))) for missing in hardest_first]
