"""Numbers the H3 cells of the search index, and finds those that a trip can reach."""

from collections.abc import Iterable

import h3.api.basic_int as h3
import numpy as np
from numpy.typing import NDArray

from shunlu._native import SnappedPoint, check_deadline
from shunlu_kernels.earth import Floats, to_space
from shunlu_kernels.rectangles import cells_under

# A cell is about 1.4 km a side. Lower bounds by road do the fine work,
# so cells need only rule out districts.
RESOLUTION = 7
# So many rectangle-cell tests take about a millisecond, during which the kernel holds the GIL.
_TESTS_AT_ONCE = 300_000


def cell_of(point: SnappedPoint) -> int:
    return cell_at(*point.lat_lng)


def cell_at(lat: float, lng: float) -> int:
    cell: int = h3.latlng_to_cell(lat, lng, RESOLUTION)
    return cell


class Cells:
    """Numbers the H3 cells that orders have used, from 0. One thread writes while others read."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}
        self._buffer = np.empty((256, 4))
        self._discs = self._buffer[:0]

    def number(self, cell: int) -> int:
        if cell not in self.numbers:
            self._add(cell)
        return self.numbers[cell]

    def under(self, days: Iterable[Floats]) -> NDArray[np.bool_]:
        """Flags, by cell number, the cells that touch any rectangle of any day."""
        discs, under = self._discs, None
        step = _TESTS_AT_ONCE // (len(discs) + 1) + 1
        for rectangles in days:
            for first in range(0, len(rectangles), step):
                more = cells_under(rectangles[first : first + step], discs)
                if under is not None:
                    check_deadline(ahead_s=0)
                    more |= under
                under = more
        return np.zeros(len(discs), np.bool_) if under is None else under

    def _add(self, cell: int) -> None:
        points = to_space(np.array([h3.cell_to_latlng(cell), *h3.cell_to_boundary(cell)]))
        radius_m = 1.01 * np.linalg.norm(points[1:] - points[0], axis=1).max()
        number = len(self.numbers)
        if number == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, self._buffer])
        self._buffer[number] = *points[0], radius_m
        self._discs = self._buffer[: number + 1]
        self.numbers[cell] = number
