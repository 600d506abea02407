"""Lays the stored updates on a map."""

import threading
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from shunlu.live_traffic.stored_updates import StoredSpeeds, StoredUpdates
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads
from shunlu.roads.pieces import PieceIndex

_PieceSpeeds = tuple[NDArray[np.uint32], NDArray[np.float32]]


class MapSpeeds:
    """Holds the live speeds of one map, and looks up the ids of each record only once."""

    def __init__(self, roads: Roads) -> None:
        self.index = PieceIndex(roads.streets)
        self.latest: LiveSpeeds | None = None
        self._computing = threading.Lock()
        self._in_force: tuple[StoredSpeeds, ...] = ()
        self._found: dict[StoredSpeeds, _PieceSpeeds] = {}

    def at(self, updates: StoredUpdates, now_s: float) -> LiveSpeeds | None:
        with self._computing:
            in_force = updates.in_force(now_s)
            if in_force is not self._in_force:
                self._found = {each: self._found.get(each) or self._find(each) for each in in_force}
                speeds = self._combined()
                # A new object makes the book build weights, which an equal one does not need.
                if not _are_equal(speeds, self.latest):
                    self.latest = speeds
                self._in_force = in_force
            return self.latest

    def _find(self, stored: StoredSpeeds) -> _PieceSpeeds:
        found = stored.rows.pieces(self.index)
        return found.pieces, stored.rows.speeds_kmh[found.rows]

    def _combined(self) -> LiveSpeeds | None:
        if not self._found:
            return None
        pieces, speeds_kmh = zip(*self._found.values(), strict=True)
        return self.index.live_speeds(np.concatenate(pieces), np.concatenate(speeds_kmh))


class SpeedsByMap:
    """During a reload there are two maps. What is cached for a map is freed with it."""

    def __init__(self, updates: StoredUpdates) -> None:
        self.updates = updates
        self._by_map: WeakKeyDictionary[Roads, MapSpeeds] = WeakKeyDictionary()

    def on(self, roads: Roads) -> MapSpeeds:
        return self._by_map.get(roads) or self._by_map.setdefault(roads, MapSpeeds(roads))

    def live_speeds(self, roads: Roads, now_s: float) -> LiveSpeeds | None:
        """Returns those in force, as the same object until they change."""
        return self.on(roads).at(self.updates, now_s)


def _are_equal(a: LiveSpeeds | None, b: LiveSpeeds | None) -> bool:
    if a is None or b is None:
        return a is b
    return all(map(np.array_equal, vars(a).values(), vars(b).values()))
