"""Real-time features enter as a correction: boosted trees on the ensemble's residuals.

The ensemble never sees them, so an order without them gets a model that was trained without them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.training.boosted import boosted
from shunlu.eta.training.rows import EtaRows, EtaTask, StageModel

MIN_ROWS = 20
TREE_COUNTS = 5, 10, 20
BOOSTING = {"learning_rate": 0.2, "feature_fraction": 0.7}
# The trees see these too, since what a queue means depends on them.
CONTEXT = "hour", "distance_m", "usual_wait_s"
PRESENCE = "merchant_orders_in"
"""This feature needs no signal, so it is blank only with no real-time features at all."""


@dataclass(frozen=True)
class RealTimeCorrection:
    trees: StageModel
    scales_s: NDArray[np.float64]

    def predictions_s(self, rows: EtaRows) -> NDArray[np.float64]:
        corrections_s, present = np.zeros(rows.targets.shape), _has_real_time(rows)
        if present.any():
            corrections_s[present] = self.trees.predict(rows[present]) * self.scales_s
        return corrections_s


def fit_correction(
    residuals: EtaTask, scales_s: NDArray[np.float64], varying: list[str]
) -> RealTimeCorrection | None:
    """The task's targets are in seconds. Returns None if too few rows have real-time features."""
    if not (real_time := [name for name in varying if name in residuals.train.groups["real_time"]]):
        return None
    used = [*real_time, *(name for name in CONTEXT if name in varying)]

    def prepared(rows: EtaRows) -> EtaRows:
        rows = rows[_has_real_time(rows)].only_values_of(used)
        return replace(rows, targets=rows.targets / scales_s)

    def fewest(rows: EtaRows) -> int:
        return int(np.isfinite(rows.targets).sum(axis=0).min())

    task = replace(
        residuals, train=prepared(residuals.train), validation=prepared(residuals.validation)
    )
    can_tune = residuals.best_hyperparameters or fewest(task.validation)
    if fewest(task.train) < MIN_ROWS or not can_tune:
        return None
    return RealTimeCorrection(boosted(task, TREE_COUNTS, **BOOSTING), scales_s)


def _has_real_time(rows: EtaRows) -> NDArray[np.bool_]:
    return ~np.isnan(rows.column(PRESENCE))
