"""Real-time features: one fold over events, in the order of their arrival."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from shunlu._native import Window

AnyEvent = TypeVar("AnyEvent")
Keys = list[str] | NDArray[np.int64]
# A key, a member, a time, and two figures if there are any.
Sighting = tuple[str | int, str, float, tuple[float, float] | None]

# A request reads the clock a little before it reads the windows.
_SLACK_S = 300


@dataclass(frozen=True, eq=False)
class Tally(Generic[AnyEvent]):
    """For each key: how many distinct members were sighted in the last whole `minutes`, counting
    the present one, and the means of two figures. Only a member's latest minute counts.
    """

    minutes: int
    sighting: Callable[[AnyEvent], Sighting | None]


class RealTime(Generic[AnyEvent]):
    def __init__(self, tallies: Iterable[Tally[AnyEvent]]) -> None:
        self.sequence = 0
        self._windows = {tally: Window(tally.minutes) for tally in tallies}
        self._lock = threading.Lock()
        self.memory_s = 60 * max(tally.minutes for tally in self._windows) + _SLACK_S
        """Events that arrived longer ago than this no longer matter."""

    def apply(self, sequence: int, arrived_s: float, events: Sequence[AnyEvent]) -> None:
        """An event from the future counts as of its arrival."""
        sightings = [
            (window, list(filter(None, map(tally.sighting, events))))
            for tally, window in self._windows.items()
        ]
        with self._lock:
            for window, found in sightings:
                if found:
                    window.add(found, arrived_s)
            self.sequence = sequence

    def fill(
        self,
        matrix: NDArray[np.float32],
        column: int,
        wanted: Iterable[tuple[Tally[AnyEvent], Keys, int]],
        now_s: float,
    ) -> int:
        """From that column on, each key's row gets so many of its count, first mean and second
        mean. Returns the sequence that all of them reflect.
        """
        with self._lock:
            for tally, keys, width in wanted:
                self._windows[tally].read(keys, now_s, matrix, column, width)
                column += width
            return self.sequence

    def forget(self, now_s: float) -> None:
        """It frees memory, and changes no value."""
        for window in self._windows.values():
            while window.forget(now_s - _SLACK_S):
                pass
