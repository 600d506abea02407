"""Measures how much of one route another drives too. A route is an array of points in space."""

import math

import numpy as np

from shunlu_kernels.earth import EQUATOR_RADIUS_M, Floats
from shunlu_kernels.jit import inlined_kernel, kernel

# Both routes follow one map's geometry. This covers its rounding, and no road alongside.
SAME_ROAD_M = 1.0
_PIECES_A_BOX = 32


@kernel
def route_overlap(own: Floats, other: Floats) -> float:
    """Returns the share of `own`'s length that `other` drives, in the same direction.

    A stretch that `other` drives twice counts once. If `own` has no length, the share is 1.
    """
    boxes = _boxes(other)
    spans_m = np.empty((len(other), 2))
    total_m = shared_m = 0.0
    for i in range(len(own) - 1):
        length_m = _apart_m(own, i, i + 1)
        if length_m == 0:
            continue
        # A point on the ground lies above the straight line between two others.
        within_m = SAME_ROAD_M + length_m**2 / (8 * EQUATOR_RADIUS_M)
        count = 0
        for box in range(len(boxes)):
            if not _meets(boxes, box, own, i, within_m):
                continue
            for j in range(box * _PIECES_A_BOX, min((box + 1) * _PIECES_A_BOX, len(other) - 1)):
                from_m, until_m = _span_m(own, i, length_m, other, j, within_m)
                if from_m < until_m:
                    spans_m[count, 0], spans_m[count, 1] = from_m, until_m
                    count += 1
        total_m += length_m
        shared_m += _union_m(spans_m[:count])
    return min(shared_m / total_m, 1.0) if total_m > 0 else 1.0


@inlined_kernel
def _apart_m(route: Floats, i: int, j: int) -> float:
    x, y, z = route[j, 0] - route[i, 0], route[j, 1] - route[i, 1], route[j, 2] - route[i, 2]
    return math.sqrt(x * x + y * y + z * z)


@inlined_kernel
def _boxes(route: Floats) -> Floats:
    """Returns the low and the high corner of a box around each run of the route's pieces."""
    boxes = np.empty(((len(route) + _PIECES_A_BOX - 2) // _PIECES_A_BOX, 2, 3))
    for box in range(len(boxes)):
        points = route[box * _PIECES_A_BOX : (box + 1) * _PIECES_A_BOX + 1]
        for axis in range(3):
            boxes[box, 0, axis], boxes[box, 1, axis] = points[:, axis].min(), points[:, axis].max()
    return boxes


@inlined_kernel
def _meets(boxes: Floats, box: int, route: Floats, i: int, within_m: float) -> bool:
    for axis in range(3):
        a, b = route[i, axis], route[i + 1, axis]
        if max(boxes[box, 0, axis] - max(a, b), min(a, b) - boxes[box, 1, axis]) > within_m:
            return False
    return True


@inlined_kernel
def _span_m(
    own: Floats, i: int, length_m: float, other: Floats, j: int, within_m: float
) -> tuple[float, float]:
    """Returns from and until how far along `own`'s piece i `other`'s piece j runs with it."""
    start_m = end_m = 0.0
    for axis in range(3):
        direction = (own[i + 1, axis] - own[i, axis]) / length_m
        start_m += (other[j, axis] - own[i, axis]) * direction
        end_m += (other[j + 1, axis] - own[i, axis]) * direction
    from_m, until_m = max(start_m, 0.0), min(end_m, length_m)
    if from_m >= until_m:
        return 0.0, 0.0
    for along_m in (from_m, until_m):
        own_share, other_share = along_m / length_m, (along_m - start_m) / (end_m - start_m)
        gap_m2 = 0.0
        for axis in range(3):
            a = own[i, axis] + own_share * (own[i + 1, axis] - own[i, axis])
            b = other[j, axis] + other_share * (other[j + 1, axis] - other[j, axis])
            gap_m2 += (a - b) ** 2
        if gap_m2 > within_m**2:
            return 0.0, 0.0
    return from_m, until_m


@inlined_kernel
def _union_m(spans_m: Floats) -> float:
    """Returns the length that the spans cover. They are few, so it does not sort them."""
    covered_m = reached_m = 0.0
    while True:
        from_m, until_m = math.inf, 0.0
        for k in range(len(spans_m)):
            if spans_m[k, 1] > reached_m and spans_m[k, 0] < from_m:
                from_m, until_m = spans_m[k, 0], spans_m[k, 1]
        if from_m == math.inf:
            return covered_m
        covered_m += until_m - max(from_m, reached_m)
        reached_m = until_m
