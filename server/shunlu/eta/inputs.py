"""Inputs are the features that a caller supplies. Only they are checked against training.

The other features follow the clock, the profiles or the traffic, and so change by themselves.
"""

from collections.abc import Mapping, Sequence
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.eta.features import ATTRIBUTE_PREFIX, PRICE, PROMISED_LEAD, TEXT_CATEGORIES
from shunlu.eta.orders import RANGES, DeliveryOrder
from shunlu.models.distribution import Distribution, distributions_of

CUSTOMER = "customer_id"
# Of a customer's id, a trained model can only say whether it is there, as this feature is then.
_CUSTOMER_FEATURE = "customer_trust"
_PLACES = "pickup_lat", "pickup_lng", "dropoff_lat", "dropoff_lng"
_COLUMNS = {
    **{name: name for name in (*_PLACES, *RANGES, *TEXT_CATEGORIES, "has_lift", CUSTOMER, PRICE)},
    PROMISED_LEAD: "promised_at",
}
DERIVED = "log_price", "straight_m", "north_m", "east_m"
"""These count as inputs of an imported model, which may not have the fields that they come from."""


def column_of(name: str) -> str | None:
    """Returns the table's column for an input, and None for any other feature."""
    is_attribute = name.startswith(ATTRIBUTE_PREFIX)
    return name.removeprefix(ATTRIBUTE_PREFIX) if is_attribute else _COLUMNS.get(name)


class Inputs:
    """Finds the inputs in a model's rows of features, which have the columns `features`."""

    def __init__(
        self, features: Sequence[str], *, has_fixed_pickups: bool = False, is_imported: bool = False
    ) -> None:
        self._derived = DERIVED if is_imported else ()
        self.names = [CUSTOMER if name == _CUSTOMER_FEATURE else name for name in features]
        self._is_customer_a_profile = _CUSTOMER_FEATURE in features
        self.optional = _PLACES[:2] if has_fixed_pickups else ()
        """The defaults of these are as good as the inputs themselves."""
        pickup = {*_PLACES[:2]} - {*self.optional}
        self._pickup = [at for at, name in enumerate(features) if name in pickup]
        self._distance = [at for at, name in enumerate(features) if name == "distance_m"]

    def given(self, order: DeliveryOrder, values: list[float]) -> list[float]:
        """Returns the values, with a blank for each default that stands in for an input."""
        if order.pickup and not isnan(order.distance_m):
            return values
        values = values.copy()
        for at in () if order.pickup else self._pickup:
            values[at] = nan
        for at in self._distance if isnan(order.distance_m) else ():
            values[at] = nan
        return values

    def columns(
        self, orders: Sequence[DeliveryOrder], rows: Sequence[list[float]]
    ) -> dict[str, NDArray[np.float32]]:
        given = np.array(list(map(self.given, orders, rows)), np.float32)
        named = zip(self.names, given.T, strict=False)
        columns = {n: c for n, c in named if column_of(n) or n in self._derived}
        if self._is_customer_a_profile:
            columns[CUSTOMER] = 0 * columns[CUSTOMER]
        return columns

    def distributions(
        self, columns: Mapping[str, NDArray[Any]], categorical: Sequence[str]
    ) -> dict[str, Distribution]:
        if not columns:
            return {}
        found = distributions_of(list(columns), np.column_stack([*columns.values()]), categorical)
        if self._is_customer_a_profile and CUSTOMER in found:
            found[CUSTOMER] = Distribution(blank_share=found[CUSTOMER].blank_share, shares=(1.0,))
        return found
