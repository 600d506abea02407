"""Spreads links over a grid that is fixed to the Earth, for smoothing what lies along the roads.

The grid is a reduced one: its rows are parallels, and each holds as many cells as go round the
Earth there. A place belongs to the nine cells about it, by the weights of a quadratic B-spline, so
nothing jumps at a cell's edge or at the antimeridian.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shunlu.roads.streets import Streets
from shunlu_kernels.earth import EQUATOR_RADIUS_M, Floats

_METRES_A_DEGREE = np.radians(EQUATOR_RADIUS_M)
_NEIGHBOURS = np.array([-1, 0, 1])
# This bounds the memory for a country's links.
_SAMPLES_A_BATCH = 250_000


class LinkGrid:
    """Measures a map's links once, and spreads them over cells of any size."""

    def __init__(self, streets: Streets) -> None:
        self._lat = streets.lat_lng[:, 0].copy()
        self._lng = np.unwrap(streets.lat_lng[:, 1], period=360)
        starts = streets.shape_starts.astype(np.int64)
        east = np.diff(self._lng) * np.cos(np.radians((self._lat[:-1] + self._lat[1:]) / 2))
        steps_m = _METRES_A_DEGREE * np.hypot(np.diff(self._lat), east)
        # The links are laid end to end, with a gap so that no position belongs to two.
        steps_m[starts[1:-1] - 1] = 1
        self._along_m = np.r_[0, np.cumsum(steps_m)]
        self._start_m = self._along_m[starts[:-1]]
        self.length_m: Floats = self._along_m[starts[1:] - 1] - self._start_m

    def shares(self, cell_m: float, is_wanted: NDArray[np.bool_] | bool = True) -> sparse.csr_array:
        """Returns the matrix of links by cells that holds each wanted link's share in each cell."""
        counts = np.where(is_wanted, 1 + 2 * self.length_m // cell_m, 0).astype(np.int64)
        ends = np.cumsum(counts)
        cuts = np.searchsorted(ends, np.arange(_SAMPLES_A_BATCH, ends[-1], _SAMPLES_A_BATCH))
        batches = [links for links in np.split(np.arange(len(counts)), cuts) if len(links)]
        blocks = [self._block(links, counts[links], cell_m) for links in batches]
        cells = np.unique(np.concatenate([own for own, _ in blocks]))
        for own, block in blocks:
            block.resize(block.shape[0], len(cells))
            block.indices[:] = np.searchsorted(cells, own)[block.indices]
        return sparse.vstack([block for _, block in blocks], format="csr")

    def density_per_km2(self, by_link: Floats, cell_m: float) -> Floats:
        """Returns the kernel density of an amount on each link, averaged along each link.

        The kernel is close to a Gaussian of 0.7 cells, and ends within 3 cells on either axis.
        """
        shares = self.shares(cell_m)
        density: Floats = shares @ (by_link @ shares) / (cell_m / 1000) ** 2
        return density

    def _block(
        self, links: NDArray[np.int64], counts: NDArray[np.int64], cell_m: float
    ) -> tuple[NDArray[np.int64], sparse.csr_array]:
        """Samples the links evenly, and returns their cells' ids and their shares in those."""
        starts = np.r_[0, np.cumsum(counts)]
        of_link = np.repeat(np.arange(len(links)), counts)
        part = (np.arange(starts[-1]) - starts[of_link] + 0.5) / counts[of_link]
        at_m = self._start_m[links][of_link] + part * self.length_m[links][of_link]
        lat, lng = (np.interp(at_m, self._along_m, axis) for axis in (self._lat, self._lng))
        ids, weights = _cells_about(lat, lng, cell_m)
        cells, columns = np.unique(ids.ravel(), return_inverse=True)
        shares = (weights / counts[of_link, None]).astype(np.float32).ravel()
        row_starts = (ids.shape[1] * starts).astype(np.int32)
        block = sparse.csr_array(
            (shares, columns.astype(np.int32), row_starts), shape=(len(links), len(cells))
        )
        block.sum_duplicates()
        return cells, block


def _cells_about(lat: Floats, lng: Floats, cell_m: float) -> tuple[NDArray[np.int64], Floats]:
    """Returns the ids of the nine cells about each place, and its weights in them."""
    cell_deg = cell_m / _METRES_A_DEGREE
    rows, row_weights = _spline(lat / cell_deg)
    cells_a_row = np.maximum(360 / cell_deg * np.cos(np.radians(rows * cell_deg)), 1).astype(int)
    columns, column_weights = _spline(lng[:, None] / 360 * cells_a_row)
    ids = (rows[..., None] << 32) + columns % cells_a_row[..., None]
    return ids.reshape(-1, 9), (row_weights[..., None] * column_weights).reshape(-1, 9)


def _spline(at: Floats) -> tuple[NDArray[np.int64], Floats]:
    """Returns the three whole numbers nearest to each value, and their weights, which sum to 1."""
    nearest = np.rint(at)
    off = at - nearest
    weights = np.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], axis=-1)
    return nearest.astype(np.int64)[..., None] + _NEIGHBOURS, weights
