"""What must remain of the budget for a slot to run: more than it could plausibly spend."""

import math
from typing import NamedTuple

import numpy as np

from shunlu_kernels.earth import Floats

RESERVE_FACTOR = 2.0
_UNTRIED_FACTOR = 1.5
_DEVIATIONS = 4


class Reserves(NamedTuple):
    """A multiple of the forecast, for a surge, and some deviations for the chance of each order.

    Orders that come at random, none for more than `top_amount`, give a spend whose variance is
    at most that amount times its mean.
    """

    factor: float
    top_amount: float

    def untried(self) -> "Reserves":
        """For a forecast that no real spend has corrected yet."""
        return self._replace(factor=_UNTRIED_FACTOR * self.factor)

    def of(self, spend: Floats) -> Floats:
        chance: Floats = _DEVIATIONS * np.sqrt(self.top_amount * spend)
        return self.factor * spend + chance + self.top_amount * (spend > 0)

    def most_spend(self, reserve: float) -> float:
        """The inverse, which is a quadratic in the root of the spend."""
        half = _DEVIATIONS * math.sqrt(self.top_amount) / 2
        root = math.sqrt(half**2 + self.factor * max(reserve - self.top_amount, 0)) - half
        return (root / self.factor) ** 2
