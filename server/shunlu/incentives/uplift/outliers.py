"""Winsorising of a numeric outcome, so that a few huge amounts cannot decide every uplift."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DEFAULT_QUANTILE = 0.995
FENCE_RANGES = 3  # Tukey's outer fences are this many interquartile ranges beyond the quartiles.
LEAST_BEYOND = 3  # In a small file, the quantile could itself be an outlier.
NAMED_OUTLIERS = 10


@dataclass(frozen=True)
class OutcomeCap:
    """It holds the limits, and what they did to the outcomes that they were fitted to."""

    quantile: float
    low: float
    high: float
    capped_rows: int
    removed_share: float
    """This is a share of the total of the outcomes' absolute values."""
    outliers: tuple[tuple[int, float], ...]
    """The farthest few have their row number and their outcome here."""

    def applied(self, outcomes: NDArray[np.float64]) -> NDArray[np.float64]:
        return outcomes.clip(self.low, self.high)

    def note(self, outcome: str) -> str:
        values = [value for _, value in self.outliers]
        limits = f"at {_amount(self.high)}"
        if min(values) < self.low:
            limits = f"to the range from {_amount(self.low)} to {_amount(self.high)}"
        named = ", ".join(f"row {row} ({_amount(value)})" for row, value in self.outliers)
        if more := self.capped_rows - len(self.outliers):
            named += f", and {more:,} more"
        return (
            f"The outcome {outcome} is capped {limits} (--cap-quantile {self.quantile:g}), which "
            f"removes {self.removed_share:.1%} of its total. All figures are of the capped "
            f"outcome. Outliers: {named}."
        )


def fit_cap(
    outcomes: NDArray[np.float64], row_numbers: NDArray[np.int64], quantile: float
) -> OutcomeCap | None:
    """Caps both tails at a quantile of the non-zero outcomes, but never inside Tukey's fences.

    It returns None if no outcome is beyond the limits, as with a binary one or a quantile of 1.
    """
    amounts = np.sort(outcomes[outcomes != 0])
    if quantile == 1 or len(amounts) <= 2 * LEAST_BEYOND:
        return None
    beyond = max(round((1 - quantile) * len(amounts)), LEAST_BEYOND)
    first, third = np.quantile(amounts, [0.25, 0.75], method="nearest")
    reach = FENCE_RANGES * (third - first)
    low = float(min(amounts[beyond], first - reach, 0))
    high = float(max(amounts[-1 - beyond], third + reach, 0))
    capped = outcomes.clip(low, high)
    excess = np.abs(outcomes - capped)
    if not (count := int(np.count_nonzero(excess))) or not np.ptp(capped):
        return None
    farthest = np.argsort(-excess, kind="stable")[: min(count, NAMED_OUTLIERS)]
    outliers = tuple((int(row_numbers[at]), float(outcomes[at])) for at in farthest)
    share = float(excess.sum() / np.abs(outcomes).sum())
    return OutcomeCap(quantile, low, high, count, share, outliers)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
