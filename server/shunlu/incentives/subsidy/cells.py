"""The ladder of ever coarser pairs of H3 cells, up which a query climbs to find its class."""

from functools import cache
from typing import NamedTuple, TypeVar

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int64]
OneOrMany = TypeVar("OneOrMany", int, Cells)

MIN_RESOLUTION, MAX_RESOLUTION = 2, 10
# How many resolutions above the finest the origin and the destination are, on each rung.
_CLIMBS = ((0, 0), (0, 1), (1, 1), (1, 2), (2, 2))
_RESOLUTION_SHIFT = 52


class Coarsening(NamedTuple):
    """H3's `cell_to_parent` as two masks, so that it serves one cell or an array of them."""

    kept: int
    added: int

    @classmethod
    def to(cls, resolution: int) -> "Coarsening":
        unused_digits = (1 << 3 * (15 - resolution)) - 1
        return cls(~(15 << _RESOLUTION_SHIFT), resolution << _RESOLUTION_SHIFT | unused_digits)

    def of(self, cell: OneOrMany) -> OneOrMany:
        return cell & self.kept | self.added


ANYWHERE = Coarsening(0, 0)


@cache
def ladder(resolution: int) -> tuple[tuple[Coarsening, Coarsening], ...]:
    """For the origin and the destination. The last rung holds every pair."""
    rungs = ((Coarsening.to(resolution - a), Coarsening.to(resolution - b)) for a, b in _CLIMBS)
    return (*rungs, (ANYWHERE, ANYWHERE))


@cache
def to_area(resolution: int) -> Coarsening:
    """To the cells that make up a dictionary's area."""
    return Coarsening.to(resolution - max(_CLIMBS[-1]))


def cells_of(places: NDArray[np.float64], resolution: int) -> Cells:
    cells = (h3.latlng_to_cell(lat, lng, resolution) for lat, lng in places.tolist())
    return np.fromiter(cells, np.int64, len(places))
