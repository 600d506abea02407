"""Trajectory compression: the few points of a trace that keep its shape and its turns.

Each shortcut is tested in a local flat projection, which never understates a distance. That needs
one cosine for each kept point; `to_space` alone would take longer than all of this.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M, Floats
from shunlu_kernels.jit import kernel

# At the poles, where the Earth is flattest.
LONGEST_DEGREE_M = math.radians(EQUATOR_RADIUS_M / math.sqrt(1 - ECCENTRICITY_SQUARED))


@kernel
def compress(lat_lng: Floats, tolerance_m: float) -> NDArray[np.int64]:
    """Returns the indices to keep, ends included. No point is over `tolerance_m` from their line.

    Takes O(n log n) time on any shape, where Douglas-Peucker is quadratic on a zigzag.
    """
    lat_lng = _unwrapped(lat_lng)
    kept = np.zeros(len(lat_lng), np.int64)
    count = min(1, len(lat_lng))
    while count and kept[count - 1] < len(lat_lng) - 1:
        kept[count] = _furthest_end(lat_lng, kept[count - 1], tolerance_m / LONGEST_DEGREE_M)
        count += 1
    return kept[:count].copy()


@kernel
def _unwrapped(lat_lng: Floats) -> Floats:
    """Returns the trace with longitudes that run on past 180 degrees, where they would jump."""
    unwrapped = lat_lng.copy()
    shift = 0.0
    for i in range(1, len(lat_lng)):
        step = lat_lng[i, 1] - lat_lng[i - 1, 1]
        if abs(step) > 180:
            shift -= math.copysign(360, step)
        unwrapped[i, 1] += shift
    return unwrapped


@kernel
def _furthest_end(lat_lng: Floats, start: int, tolerance_deg: float) -> int:
    """Finds a far end for the shortcut from `start`, by doubling its span and then bisecting."""
    cos_lat = math.cos(math.radians(lat_lng[start, 0]))
    good, bad = start + 1, len(lat_lng)
    while bad - good > 1:
        end = min(2 * good - start, bad - 1) if bad == len(lat_lng) else (good + bad) // 2
        if _is_within_tolerance(lat_lng, start, end, cos_lat, tolerance_deg):
            good = end
        else:
            bad = end
    return good


@kernel
def _is_within_tolerance(
    lat_lng: Floats, start: int, end: int, cos_lat: float, tolerance_deg: float
) -> bool:
    """Tests a Fréchet-like distance: a point moving forwards on the shortcut must stay near.

    Plain distance to the line would miss a U-turn along it.
    """
    lat, lng = lat_lng[start, 0], lat_lng[start, 1]
    north, lng_step = lat_lng[end, 0] - lat, lat_lng[end, 1] - lng
    # The most that the cosine can grow to anywhere near the shortcut.
    widest = cos_lat + math.radians(abs(north) + tolerance_deg)
    east = lng_step * widest
    length_squared = north**2 + east**2
    # The great circle between the ends bows away from the map's straight line by at most this.
    bow_deg = (abs(north) + abs(east)) * math.radians(abs(lng_step)) / 4
    if bow_deg > tolerance_deg:
        return False
    per_length_squared = 1 / length_squared if length_squared else 0.0
    walked = 0.0
    for i in range(start + 1, end):
        y, x = lat_lng[i, 0] - lat, (lat_lng[i, 1] - lng) * widest
        walked = max(walked, min((y * north + x * east) * per_length_squared, 1.0))
        gap_squared = (y - walked * north) ** 2 + (x - walked * east) ** 2
        if not gap_squared <= (tolerance_deg - bow_deg) ** 2:
            return False
    return True
