"""The constraints of a knapsack, and their conversion to the kernels' arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu_kernels.knapsack import Floats, Indices, Knapsack, totals

_SAMPLE = 100_000


@dataclass(frozen=True)
class Limit:
    """The chosen options' `uses` add up to at most `capacity`. Either may be negative."""

    name: str
    uses: Floats
    capacity: float | Floats
    parts: NDArray[np.integer] | None = None
    """It gives each option's part, such as a city. Each part then has its own capacity."""


class Problem:
    def __init__(self, starts: NDArray[np.int64], gain: Floats, limits: Sequence[Limit]) -> None:
        ordered = sorted(limits, key=lambda limit: limit.parts is not None)
        capacities = [np.atleast_1d(limit.capacity).astype(np.float64) for limit in ordered]
        sizes = [len(capacity) for capacity in capacities]
        firsts = {id(limit): sum(sizes[:at]) for at, limit in enumerate(ordered)}
        self.rows_of_limits = [firsts[id(x)] + np.arange(np.size(x.capacity)) for x in limits]
        self.names = np.repeat([limit.name for limit in ordered], sizes)
        self.scales = np.repeat([_typical(limit.uses) for limit in ordered], sizes)
        self.gain_scale = _typical(gain)
        self.group_count = len(starts) - 1

        uses = [np.ascontiguousarray(limit.uses, np.float64) for limit in ordered]
        parts = [firsts[id(each)] + each.parts for each in ordered if each.parts is not None]
        self.sack = Knapsack(
            np.ascontiguousarray(starts, np.int64),
            np.ascontiguousarray(gain, np.float64),
            uses[0][None] if len(uses) == 1 else np.stack(uses),
            np.array(parts, np.int32).reshape(len(parts), len(gain)),
            np.concatenate(capacities),
        )

    def total(self, options: Indices) -> Floats:
        """Returns the options' use of each constraint row, followed by their gain."""
        whole: Floats = totals(self.sack, options, np.zeros(len(options), np.int32), 1)[0]
        return whole

    def conflict(self, rows: NDArray[np.bool_]) -> InvalidInput:
        return InvalidInput("INFEASIBLE", f"No plan keeps to {self._listed(rows)}.")

    def too_tight(self, rows: NDArray[np.bool_]) -> InvalidInput:
        """The relaxation is feasible, so a plan may exist that the search missed."""
        message = (
            f"No plan was found that keeps to {self._listed(rows)}. "
            "The limits leave almost no room between them: loosen one a little."
        )
        return InvalidInput("INFEASIBLE", message)

    def _listed(self, rows: NDArray[np.bool_]) -> str:
        *others, last = dict.fromkeys(self.names[rows].tolist())
        return f"{', '.join(others)} and {last} together" if others else str(last)


def _typical(values: Floats) -> float:
    # An odd step, so that it does not meet the same option of every group.
    sample = np.abs(values[:: len(values) // _SAMPLE | 1])
    return float(sample.mean()) if sample.any() else 1.0
