"""Speeds by OpenStreetMap id, which hold for any map, and the rule by which they are superseded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.pieces import FoundPieces, PieceIndex

Form = Literal["ways", "node_pairs"]
FORMS: tuple[Form, ...] = "ways", "node_pairs"


@dataclass(frozen=True, eq=False)
class SpeedRows:
    """Later rows win. A speed of 0 closes the road, and NaN gives it the map's own speed."""

    form: Form
    keys: NDArray[np.int64]
    """A row is a way's id and 1 for backward or 0 for forward, or else two nodes' ids."""
    speeds_kmh: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.speeds_kmh)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "SpeedRows":
        return SpeedRows(self.form, self.keys[rows], self.speeds_kmh[rows])

    def pieces(self, index: PieceIndex) -> FoundPieces:
        find = index.of_ways if self.form == "ways" else index.of_node_pairs
        return find(self.keys[:, 0], self.keys[:, 1])


def superseded(parts: Sequence[SpeedRows], expires_s: Sequence[float]) -> list[NDArray[np.bool_]]:
    """Marks each row that can never win again: a later one has its key, and lasts as long.

    The parts are of one form, oldest first, and each has one time of expiry.
    """
    sizes = [len(part) for part in parts]
    keys = np.concatenate([part.keys for part in parts])
    # Reversed, the stable sort has each key's latest row first.
    order = np.lexsort(keys.T[::-1])[::-1]
    keys = keys[order]
    group = np.zeros(len(keys), np.int64)
    group[1:] = np.cumsum((keys[1:] != keys[:-1]).any(axis=1))
    # Each key's ranks lie above those of the key before, so one running maximum serves all keys.
    rank = np.repeat(np.unique(expires_s, return_inverse=True)[1], sizes)[order]
    rank += group * len(parts)
    is_superseded = np.zeros(len(keys), np.bool_)
    is_superseded[order[1:]] = rank[1:] <= np.maximum.accumulate(rank)[:-1]
    return np.split(is_superseded, np.cumsum(sizes)[:-1])
