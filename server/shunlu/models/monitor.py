"""Watches a served model's inputs: one request's for faults, and recent ones for drift."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from math import isnan
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import is_expected, plausible_range

MISSING_FEATURES, OUT_OF_RANGE = "MISSING_FEATURES", "OUT_OF_RANGE"
"""These are the reasons of the fallbacks, in responses and in metrics."""
# With fewer rows, the index of an unchanged feature would be above 0.1 by sampling error alone.
MIN_ROWS = 500
_RECENT_ROWS = 10_000
_WAITING_BATCHES, _ROWS_A_BATCH = 1000, 100


class InputFaults(NamedTuple):
    missing: tuple[str, ...] = ()
    out_of_range: tuple[str, ...] = ()

    @property
    def reasons(self) -> tuple[str, ...]:
        named = (MISSING_FEATURES, self.missing), (OUT_OF_RANGE, self.out_of_range)
        return tuple(reason for reason, features in named if features)


NO_FAULTS = InputFaults()


class FeatureCheck(NamedTuple):
    column: int
    name: str
    is_expected: bool
    low: float
    high: float


class Drift(NamedTuple):
    stability_index: float
    blank_share: float


class InputMonitor:
    """`names` are the columns of the model's rows. `checked` are those that callers supply."""

    def __init__(
        self,
        model: str,
        names: Sequence[str],
        trained: Mapping[str, Distribution],
        checked: Collection[str],
    ) -> None:
        self.model = model
        self.checks = [
            FeatureCheck(at, name, is_expected(known), *plausible_range(known))
            for at, name in enumerate(names)
            if name in checked
            for known in [trained.get(name, Distribution())]
        ]
        self._plain_checks = [(*each,) for each in self.checks]  # These unpack faster.
        self._trained = [(at, n, trained[n]) for at, n in enumerate(names) if n in trained]
        self._waiting: deque[NDArray[np.float32]] = deque(maxlen=_WAITING_BATCHES)
        self._counts = {name: np.zeros(len(d.edges) + 2) for _, name, d in self._trained}
        self._row_count = 0.0

    def faults(self, row: Sequence[float]) -> InputFaults:
        missing = out_of_range = NO_FAULTS.missing
        for column, name, expected, low, high in self._plain_checks:
            if not low <= row[column] <= high:
                if not isnan(row[column]):
                    out_of_range += (name,)
                elif expected:
                    missing += (name,)
        return InputFaults(missing, out_of_range) if missing or out_of_range else NO_FAULTS

    def observe(self, rows: NDArray[np.float32]) -> None:
        """Keeps the rows, or a sample of many, for `drift`. They must not change afterwards."""
        if len(rows) > _ROWS_A_BATCH:
            rows = rows[_sample(len(rows), _ROWS_A_BATCH)]
        self._waiting.append(rows)

    def drift(self) -> dict[str, Drift]:
        """Compares recent rows with training, by feature. Only one thread may call this."""
        if batches := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            rows = np.concatenate(batches)
            if len(rows) > _RECENT_ROWS:
                rows = rows[_sample(len(rows), _RECENT_ROWS)]
            # Older rows fade exponentially.
            keep = np.exp(-len(rows) / _RECENT_ROWS)
            self._row_count = keep * self._row_count + len(rows)
            for at, name, trained in self._trained:
                self._counts[name] = keep * self._counts[name] + trained.counts(rows[:, at])
        if self._row_count < MIN_ROWS:
            return {}
        return {
            name: Drift(trained.stability_index(counts), counts[-1] / counts.sum())
            for _, name, trained in self._trained
            for counts in [self._counts[name]]
        }


def _sample(count: int, size: int) -> NDArray[np.intp]:
    """Spreads positions by the golden ratio, since a fixed step could take each list's first."""
    return (np.arange(size) * 0.6180339887 % 1 * count).astype(np.intp)


@runtime_checkable
class Monitored(Protocol):
    """The server exports the drift of every loaded model that has a monitor."""

    @property
    def monitor(self) -> InputMonitor: ...
