"""The back-off from fine to coarse pairs of H3 cells, by which a query finds its class."""

from functools import cache
from typing import NamedTuple, TypeVar

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int64]
OneOrMany = TypeVar("OneOrMany", int, Cells)

MIN_RESOLUTION, MAX_RESOLUTION = 2, 10
# At each back-off step, the origin and the destination are this many resolutions coarser.
_BACKOFF = ((0, 0), (0, 1), (1, 1), (1, 2), (2, 2))
_RESOLUTION_SHIFT = 52


class ParentMask(NamedTuple):
    """It is H3's `cell_to_parent` as two bit masks, for one cell or an array of them."""

    kept: int
    added: int

    @classmethod
    def to(cls, resolution: int) -> "ParentMask":
        unused_digits = (1 << 3 * (15 - resolution)) - 1
        return cls(~(15 << _RESOLUTION_SHIFT), resolution << _RESOLUTION_SHIFT | unused_digits)

    def of(self, cell: OneOrMany) -> OneOrMany:
        return cell & self.kept | self.added


ANYWHERE = ParentMask(0, 0)


@cache
def backoff_steps(resolution: int) -> tuple[tuple[ParentMask, ParentMask], ...]:
    """Returns each step's masks for origin and destination. The last matches every pair."""
    steps = ((ParentMask.to(resolution - a), ParentMask.to(resolution - b)) for a, b in _BACKOFF)
    return (*steps, (ANYWHERE, ANYWHERE))


@cache
def to_area(resolution: int) -> ParentMask:
    """Returns the mask for the cells that make up a dictionary's area."""
    return ParentMask.to(resolution - max(_BACKOFF[-1]))


def cells_of(places: NDArray[np.float64], resolution: int) -> Cells:
    cells = (h3.latlng_to_cell(lat, lng, resolution) for lat, lng in places.tolist())
    return np.fromiter(cells, np.int64, len(places))
