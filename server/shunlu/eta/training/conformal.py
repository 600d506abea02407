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
MIN_RECENT_ROWS, MAX_ROWS, MAX_HISTORY_ROWS = 1000, 4000, 20_000
P90, HIGHEST_P90_LEVEL = 0.9, 0.94
# Every combination of this many inputs is calibrated: those whose absence costs most.
COMBINED_INPUTS = 5


class CalibrationRows(NamedTuple):
    actual_s: NDArray[np.float64]
    total_s: NDArray[np.float64]
    spread_s: NDArray[np.float64]

    def scale_s(self, spread_weight: float) -> NDArray[np.float64]:
        return np.maximum(self.total_s + spread_weight * self.spread_s, 1)

    def scores(self, spread_weight: float) -> NDArray[np.float64]:
        return (self.actual_s - self.total_s) / self.scale_s(spread_weight)

    def quantile(self, share: float, spread_weight: float) -> float:
        """Takes the rank among n + 1 scores, which is the finite-sample correction."""
        scores = np.sort(self.scores(spread_weight))
        return float(scores[min(math.ceil(share * (len(scores) + 1)), len(scores)) - 1])

    def pinball_loss_s(self, spread_weight: float) -> float:
        p90_s = self.total_s + self.quantile(P90, spread_weight) * self.scale_s(spread_weight)
        missed_s = self.actual_s - p90_s
        return float(np.maximum(P90 * missed_s, (P90 - 1) * missed_s).mean())

    def best_spread_weight(self) -> float:
        return min(SPREAD_WEIGHTS, key=self.pinball_loss_s)


Outcomes = Callable[[frozenset[str]], CalibrationRows]
"""This estimates recent deliveries, which the model did not train on, without the named inputs."""


def calibration_sample(actual_s: NDArray[np.float64], most: int = MAX_ROWS) -> NDArray[np.int64]:
    """Returns rows whose total is known, spread evenly over the period."""
    known = np.flatnonzero(~np.isnan(actual_s))
    return known[:: math.ceil(len(known) / most)]


def recent_sample(actual_s: NDArray[np.float64]) -> NDArray[np.int64]:
    """Returns such rows from the later half, or from more if that has too few."""
    known = np.flatnonzero(~np.isnan(actual_s))
    recent = known[-max(len(known) // 2, MIN_RECENT_ROWS) :]
    return recent[calibration_sample(actual_s[recent])]


def p90_level(recent: CalibrationRows, history: CalibrationRows) -> float:
    """Returns the share of the recent deliveries that the p90 must cover.

    They may come from a calm spell, so it is raised, up to a limit, until the p90 covers 90% of
    the whole history too. It is never lowered, since the model trained on most of that history.
    """
    weight = recent.best_spread_weight()
    covered = np.mean(recent.scores(weight) < history.quantile(P90, weight))
    return float(np.clip(covered, P90, HIGHEST_P90_LEVEL))


def calibrate(recent: CalibrationRows, level: float = P90) -> ConformalQuantiles:
    weight = recent.best_spread_weight()
    return ConformalQuantiles(weight, recent.quantile(0.5, weight), recent.quantile(level, weight))


def calibrations_of(
    outcomes: Outcomes,
    inputs: Sequence[str],
    level_of: Callable[[frozenset[str]], float] = lambda _: P90,
) -> list[Calibration]:
    """Calibrates with none of `inputs` missing, each, all, and each set of the costliest."""
    rows_of = cache(outcomes)

    @cache
    def loss_s(missing: frozenset[str]) -> float:
        return min(map(rows_of(missing).pinball_loss_s, SPREAD_WEIGHTS))

    costliest = sorted(inputs, key=lambda name: -loss_s(frozenset([name])))[:COMBINED_INPUTS]
    sets = (each for size in range(len(costliest) + 1) for each in combinations(costliest, size))
    cases = dict.fromkeys(map(frozenset, [*sets, *([name] for name in inputs), inputs]))
    hardest_first = sorted(cases, key=lambda missing: (-loss_s(missing), -len(missing)))
    return [
        Calibration(missing, calibrate(rows_of(missing), level_of(missing)))
        for missing in hardest_first
    ]
