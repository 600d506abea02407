"""Bounds the area of a trip's feasible orders by rectangles, and finds the cells under them.

Points are in space (see `earth`). A rectangle is a row of eight numbers: its centre, the unit
vector along it, half its length and half its width. One with no direction is a disc.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import brief_kernel

_HALF_LENGTH, _HALF_WIDTH = 6, 7


@brief_kernel
def _between(starts: Floats, ends: Floats) -> Floats:
    """Returns a rectangle of no width from each start to its end."""
    rectangles = np.zeros((len(starts), 8))
    for i in range(len(starts)):
        length_m = 0.0
        for axis in range(3):
            length_m += (ends[i, axis] - starts[i, axis]) ** 2
        length_m = math.sqrt(length_m)
        for axis in range(3):
            rectangles[i, axis] = (starts[i, axis] + ends[i, axis]) / 2
            if length_m > 0:
                rectangles[i, 3 + axis] = (ends[i, axis] - starts[i, axis]) / length_m
        rectangles[i, _HALF_LENGTH] = length_m / 2
    return rectangles


@brief_kernel
def expand_lines(starts: Floats, ends: Floats, margin_m: float) -> Floats:
    """Returns rectangles that hold every point within the margin of a line or a point."""
    rectangles = _between(starts, ends)
    rectangles[:, _HALF_LENGTH:] += margin_m
    return rectangles


@brief_kernel
def cells_under(rectangles: Floats, cells: Floats) -> NDArray[np.bool_]:
    """Says whether each cell, a row of its centre and its radius, may touch some rectangle."""
    under = np.zeros(len(cells), np.bool_)
    for i in range(len(cells)):
        radius_m = cells[i, 3]
        for r in range(len(rectangles)):
            along_m = apart_m2 = 0.0
            for axis in range(3):
                step_m = cells[i, axis] - rectangles[r, axis]
                along_m += step_m * rectangles[r, 3 + axis]
                apart_m2 += step_m**2
            if (
                abs(along_m) <= rectangles[r, _HALF_LENGTH] + radius_m
                and apart_m2 - along_m**2 <= (rectangles[r, _HALF_WIDTH] + radius_m) ** 2
            ):
                under[i] = True
                break
    return under
