"""Converts places to Earth-centred (ECEF) coordinates in metres, on the WGS 84 ellipsoid.

Straight lines between such points need no special case at the antimeridian or the poles.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.jit import kernel

Floats = NDArray[np.float64]

EQUATOR_RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3


@kernel
def to_space(lat_lng: Floats) -> Floats:
    """Converts rows of (lat, lng) in degrees to rows of (x, y, z)."""
    points = np.empty((len(lat_lng), 3))
    for i in range(len(lat_lng)):
        lat, lng = math.radians(lat_lng[i, 0]), math.radians(lat_lng[i, 1])
        sin_lat = math.sin(lat)
        normal_m = EQUATOR_RADIUS_M / math.sqrt(1 - ECCENTRICITY_SQUARED * sin_lat**2)
        from_axis_m = normal_m * math.cos(lat)
        points[i, 0] = from_axis_m * math.cos(lng)
        points[i, 1] = from_axis_m * math.sin(lng)
        points[i, 2] = normal_m * (1 - ECCENTRICITY_SQUARED) * sin_lat
    return points
