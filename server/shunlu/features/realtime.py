"""Computes real-time features: sliding-window aggregates over events, in order of arrival."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from shunlu._native import Window

AnyEvent = TypeVar("AnyEvent")
Keys = list[str] | NDArray[np.int64]
# An observation is a key, a member, a time, and optionally two values.
Observation = tuple[str | int, str, float, tuple[float, float] | None]

# A request reads the clock a little before it reads the windows.
_SLACK_S = 300


@dataclass(frozen=True, eq=False)
class WindowedAggregate(Generic[AnyEvent]):
    """Counts each key's distinct members over a sliding window, and averages two values.

    The window is the last whole `minutes`, the present one included. Only a member's latest minute
    counts.
    """

    minutes: int
    observation: Callable[[AnyEvent], Observation | None]


class RealTime(Generic[AnyEvent]):
    def __init__(self, aggregates: Iterable[WindowedAggregate[AnyEvent]]) -> None:
        self.sequence = 0
        self._windows = {aggregate: Window(aggregate.minutes) for aggregate in aggregates}
        self._lock = threading.Lock()
        self.memory_s = 60 * max(aggregate.minutes for aggregate in self._windows) + _SLACK_S
        """Events that arrived longer ago than this no longer matter."""

    def apply(
        self, events: Sequence[AnyEvent], *, arrived_s: float = math.inf, sequence: int = 0
    ) -> None:
        """Adds events to the windows. An event from the future counts as of its arrival.

        `sequence` is their position in the journal, for a caller that logs what a request saw.
        """
        observations = [
            (window, list(filter(None, map(aggregate.observation, events))))
            for aggregate, window in self._windows.items()
        ]
        with self._lock:
            for window, found in observations:
                if found:
                    window.add(found, arrived_s)
            self.sequence = sequence

    def fill(
        self,
        matrix: NDArray[np.float32],
        column: int,
        wanted: Iterable[tuple[WindowedAggregate[AnyEvent], Keys, int]],
        now_s: float,
    ) -> int:
        """Writes the aggregates into the matrix from `column` on, and returns their sequence.

        Each key has a row. Each aggregate fills `width` columns, of its count, its first mean and
        its second mean.
        """
        with self._lock:
            for aggregate, keys, width in wanted:
                self._windows[aggregate].read(keys, now_s, matrix, column, width)
                column += width
            return self.sequence

    def forget(self, now_s: float) -> None:
        """Frees the memory of expired minutes, which changes no feature."""
        for window in self._windows.values():
            while window.forget(now_s - _SLACK_S):
                pass
