from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shunlu.errors import InvalidInput
from shunlu.geo.datums import Datum
from shunlu_kernels import polyline
from shunlu_kernels.compression import compress
from shunlu_kernels.earth import Floats

Line = tuple[tuple[float, float], ...]


def compress_line(lat_lng: ArrayLike, tolerance_m: float) -> Line:
    points = np.ascontiguousarray(lat_lng, np.float64)
    return tuple(zip(*points[compress(points, float(tolerance_m))].T.tolist(), strict=True))


def encode_line(line: Sequence[tuple[float, float]], datum: Datum) -> str:
    """Returns the line as an encoded polyline of precision 6."""
    points = np.array([datum.from_wgs84(*point) for point in line], np.float64).reshape(-1, 2)
    return polyline.encode(points, 6).tobytes().decode()


def decode_line(text: str, precision: int, field: str) -> Floats:
    """Returns rows of (lat, lng). The caller must still convert the datum and check the range."""
    try:
        return polyline.decode(np.frombuffer(text.encode(), np.uint8), precision)
    except ValueError as error:
        raise InvalidInput("BAD_POLYLINE", f"is not an encoded polyline: {error}", field) from error
