"""The control group: whole classes, drawn anew in each slot, so that it treats no rider apart."""

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.subsidy.allocation import dual_price, levels_at, total
from shunlu.incentives.planning.subsidy.forecast import Forecast, Levels
from shunlu_kernels.earth import Floats

HOLDOUT = 0.05
_SAMPLED_ROWS = 20_000


def draw_control(forecast: Forecast, share: float, seed: int = 0) -> NDArray[np.bool_] | None:
    """Marks each row with that probability. Planning the same campaign again gives the same."""
    random = np.random.default_rng([abs(forecast.slots.start_s), seed])
    control = random.random(len(forecast.queries)) < share
    return control if control.any() else None


def withheld_levels(
    cost: Floats,
    revenue: Floats,
    slots: NDArray[np.int64],
    is_control: NDArray[np.bool_],
    untapered: Levels,
    levels: Levels,
) -> Levels:
    """Returns what the control rows would get at the others' dual price, and 0 for the others.

    A report compares subsidised classes only with those that the same rule would subsidise. The
    arrays are by row. A slot whose `levels` were lowered for its reserve has a price of its own.
    """

    def price_of(chosen: Levels, first: int, end: int) -> float:
        rows = first + np.flatnonzero(~is_control[first:end])
        rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
        return dual_price(cost[rows], revenue[rows], total(cost[rows], chosen[rows]))

    prices = np.full(len(levels), price_of(untapered, 0, len(levels)))
    for slot in np.unique(slots[levels != untapered]):
        first, end = np.searchsorted(slots, [slot, slot + 1])
        prices[first:end] = max(prices[first], price_of(levels, first, end))
    withheld = np.zeros_like(levels)
    withheld[is_control] = levels_at(
        prices[is_control, None], cost[is_control], revenue[is_control]
    )
    return withheld
