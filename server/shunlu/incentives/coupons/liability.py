"""What a campaign's granted coupons will cost in the end, and so whether it can grant another.

There are two projections, and the budget must cover both:

- The plan's forecast: face values times redemption probabilities. It needs no reports.
- The redemptions so far, plus those still to come. The latter are estimated by the additive method
  of loss reserving: grants that are too young for some delay will redeem at that delay as much, per
  unit of forecast, as the older grants did.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import NamedTuple

from shunlu.incentives.coupons.dictionary import Offer

# Delays are rounded down to these, from a minute to half a year.
_DELAYS_S = (0, *(round(60 * 2 ** (step / 4)) for step in range(73)))
# The first few grants alone have reached the longest delays, and must not speak for all.
_LEAST_EXPOSURE = 0.1
# The ratio of redemptions to the forecast starts at 1, with the weight of this many coupons.
_PRIOR_COUPONS = 5
_ROUNDING = 1e-9


class Granted(NamedTuple):
    """It holds sums over grants. The mean and the variance are those of the forecast spend."""

    grants: int = 0
    face_value: float = 0.0
    mean: float = 0.0
    variance: float = 0.0

    def plus(self, offer: Offer) -> "Granted":
        face_value, cost = offer.face_value, offer.face_value * offer.redemption
        return Granted(
            self.grants + 1,
            self.face_value + face_value,
            self.mean + cost,
            self.variance + cost * (face_value - cost),
        )


def rounded_delay_s(delay_s: float) -> int:
    return _DELAYS_S[bisect_right(_DELAYS_S, max(delay_s, 0)) - 1]


def still_to_come(
    redeemed_by_delay: Mapping[int, float], forecast: float, older_than: Callable[[int], float]
) -> float:
    """`older_than` gives the forecast spend of the grants that have reached an age in seconds."""
    total = 0.0
    for delay_s, amount in redeemed_by_delay.items():
        if delay_s and (exposed := older_than(delay_s)) < forecast:
            total += amount * (forecast - exposed) / max(exposed, _LEAST_EXPOSURE * forecast)
    return total


class Projection:
    """It starts from a campaign's stored state, and `grant` adds to it."""

    def __init__(self, granted: Granted, spent: float, to_come: float, deviations: float) -> None:
        self._deviations = deviations
        self.granted, self._spent, self._to_come = granted, spent, to_come
        self._beyond_face_value = max(spent - granted.face_value, 0)
        prior = _PRIOR_COUPONS * granted.face_value / (granted.grants or 1)
        self._ratio = max((spent + to_come + prior) / (granted.mean + prior), 1) if prior else 1

    @property
    def liability(self) -> float:
        return self._total(self.granted, self._to_come, least=0) - self._spent

    def grant(self, offer: Offer, budget: float | None) -> bool:
        """Adds the grant, unless the budget does not cover it."""
        granted = self.granted.plus(offer)
        to_come = self._to_come + self._ratio * offer.face_value * offer.redemption
        # There must be room for this coupon's whole face value.
        total = self._total(granted, to_come, least=offer.face_value)
        if budget is not None and total > budget * (1 + _ROUNDING):
            return False
        self.granted, self._to_come = granted, to_come
        return True

    def _total(self, granted: Granted, to_come: float, least: float) -> float:
        forecast = granted.mean + self._deviations * math.sqrt(granted.variance)
        variance = to_come * granted.variance / (granted.mean or 1)
        learned = self._spent + max(to_come + self._deviations * math.sqrt(variance), least)
        return min(max(forecast, learned), granted.face_value + self._beyond_face_value)
