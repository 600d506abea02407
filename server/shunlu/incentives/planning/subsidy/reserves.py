"""The reserve that must remain for a slot to run, which exceeds its plausible spend."""

import math
from typing import NamedTuple

import numpy as np

from shunlu_kernels.earth import Floats

RESERVE_FACTOR = 2.0
_UNCORRECTED_FACTOR = 1.5
_DEVIATIONS = 4


class Reserves(NamedTuple):
    """A reserve is a multiple of the forecast, for a surge, plus some standard deviations.

    Poisson orders, none with a subsidy above `top_amount`, give a spend whose variance is at most
    that amount times its mean.
    """

    factor: float
    top_amount: float

    def uncorrected(self) -> "Reserves":
        """Returns a wider rule, for a forecast that no real spend has corrected yet."""
        return self._replace(factor=_UNCORRECTED_FACTOR * self.factor)

    def of(self, spend: Floats) -> Floats:
        noise: Floats = _DEVIATIONS * np.sqrt(self.top_amount * spend)
        return self.factor * spend + noise + self.top_amount * (spend > 0)

    def most_spend(self, reserve: float) -> float:
        """Inverts `of`, which is a quadratic in the square root of the spend."""
        half = _DEVIATIONS * math.sqrt(self.top_amount) / 2
        root = math.sqrt(half**2 + self.factor * max(reserve - self.top_amount, 0)) - half
        return (root / self.factor) ** 2
