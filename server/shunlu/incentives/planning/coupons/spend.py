"""The distribution of what a plan will really spend."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.coupons.goal import Floats
from shunlu.incentives.planning.coupons.options import Options
from shunlu.learning.bootstrap import Estimate

_SIMULATIONS = 10_000
_MAX_SIMULATED_USERS = 300


class CostCorrection(NamedTuple):
    """The chosen users' true costs are `factor` times the predicted ones."""

    factor: float = 1.0
    error: float = 0.0
    """This is the factor's relative standard error. Among many users it outweighs their luck."""


@dataclass(frozen=True)
class Spend:
    """Users redeem independently, at probabilities that share one error."""

    face_values: Floats
    probabilities: Floats
    error: float

    @classmethod
    def of(cls, options: Options, rows: NDArray[np.intp], correction: CostCorrection) -> "Spend":
        assert options.redemption is not None
        cost, redemption = options.cost[rows], options.redemption[rows]
        face_values = np.divide(cost, redemption, out=np.zeros_like(cost), where=redemption > 0)
        return cls(face_values, np.minimum(redemption * correction.factor, 1), correction.error)

    def among(self, users: NDArray[np.intp]) -> "Spend":
        return Spend(self.face_values[users], self.probabilities[users], self.error)

    @property
    def expected(self) -> float:
        return float(self.face_values @ self.probabilities)

    @property
    def variance(self) -> float:
        """Returns the part of the variance that comes from the users' luck."""
        return float(self.face_values**2 @ (self.probabilities * (1 - self.probabilities)))

    @property
    def is_simulated(self) -> bool:
        return len(self.face_values) <= _MAX_SIMULATED_USERS

    def interval(self) -> Estimate:
        return Estimate(self.expected, *self.quantiles([0.025, 0.975]))

    def quantiles(self, levels: Sequence[float]) -> list[float]:
        if self.is_simulated:
            random = np.random.default_rng(0)
            factors = random.normal(1, self.error, (_SIMULATIONS, 1))
            draws = random.random((_SIMULATIONS, len(self.face_values)), np.float32)
            spends = (draws < factors * self.probabilities) @ self.face_values
            return list(np.quantile(spends, levels, method="inverted_cdf").tolist())
        return self.normal_quantiles(levels)

    def normal_quantiles(self, levels: Sequence[float]) -> list[float]:
        deviation = (self.variance + (self.error * self.expected) ** 2) ** 0.5
        spends = (self.expected + NormalDist().inv_cdf(level) * deviation for level in levels)
        return [min(max(spend, 0), float(self.face_values.sum())) for spend in spends]

    def allowance(self, probability: float) -> float:
        """Returns how far a quantile may lie above the normal one, whatever the number of users.

        It is the Cornish-Fisher term for skewness, plus a continuity correction of half a coupon.
        """
        rates, z = self.probabilities, NormalDist().inv_cdf(probability)
        cubes = self.face_values**3 * rates * (1 - rates) / (self.variance or 1)
        return float(cubes @ ((z**2 - 1) / 6 * (1 - 2 * rates) + 1 / 2))

    def upper_quantile(self, probability: float) -> float:
        """It errs upwards for few users, and is quick enough for each of many cities."""
        quantile = self.normal_quantiles([probability])[0] + self.allowance(probability)
        return min(quantile, float(self.face_values.sum()))

    def affordable(self, budgets: Floats, probability: float) -> Floats:
        """Returns the expected spend at which a plan like this one just keeps to each budget.

        It solves budget = x + z √(x variance / expected + (x error)²) for x.
        """
        z, by_unit = NormalDist().inv_cdf(probability), self.variance / (self.expected or 1)
        half = budgets + z**2 * by_unit / 2
        root = np.sqrt(np.maximum(half**2 - (1 - (z * self.error) ** 2) * budgets**2, 0))
        return np.asarray(budgets**2 / np.maximum(half + root, 1e-300))
