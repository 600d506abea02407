"""The encoded-polyline format, as arrays of ASCII bytes.

Each coordinate is a step from the one before, in units of 10**-precision degrees. Its sign moves to
the lowest bit, and it is written five bits to a character, lowest first.
"""

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats
from shunlu_kernels.jit import kernel

FIRST_CHARACTER = ord("?")
BITS = 5
MORE = 1 << BITS  # Set in every character of a number but its last.
MAX_PRECISION = 7
MAX_CHARACTERS = 7  # Enough for a step of 360 degrees at that precision.


@kernel
def encode(lat_lng: Floats, precision: int) -> NDArray[np.uint8]:
    units_per_degree = _units_per_degree(precision)
    text = np.empty(lat_lng.size * MAX_CHARACTERS, np.uint8)
    previous = np.zeros(2, np.int64)
    length = 0
    for i, degrees in enumerate(lat_lng.ravel()):
        if not abs(degrees) <= 360:
            raise ValueError("a coordinate is not a number of degrees")
        # The format rounds halves away from zero, where `round` would go to the even side.
        units = int(degrees * units_per_degree + np.copysign(0.5, degrees))
        step = units - previous[i % 2]
        previous[i % 2] = units
        number = ~(step << 1) if step < 0 else step << 1
        while number >= MORE:
            text[length] = FIRST_CHARACTER + MORE + number % MORE
            length += 1
            number >>= BITS
        text[length] = FIRST_CHARACTER + number
        length += 1
    return text[:length].copy()


@kernel
def decode(text: NDArray[np.uint8], precision: int) -> Floats:
    """Returns rows of (lat, lng), which may lie off the globe if the precision is wrong."""
    units = np.empty(len(text), np.int64)
    count = number = shift = 0
    for character in text:
        chunk = np.int64(character) - FIRST_CHARACTER
        if not 0 <= chunk < 2 * MORE:
            raise ValueError("the polyline has a character outside '?' to '~'")
        if shift == BITS * MAX_CHARACTERS:
            raise ValueError("the polyline has a number too long to be a coordinate")
        number |= int(chunk % MORE) << shift
        shift += BITS
        if chunk < MORE:
            step = ~(number >> 1) if number & 1 else number >> 1
            units[count] = step + (units[count - 2] if count >= 2 else 0)
            count += 1
            number = shift = 0
    if shift or count % 2:
        raise ValueError("the polyline is cut short")
    return units[:count].reshape(-1, 2) / _units_per_degree(precision)


@kernel
def _units_per_degree(precision: int) -> float:
    if not 0 <= precision <= MAX_PRECISION:
        raise ValueError("a polyline's precision is from 0 to 7")
    return 10.0**precision
