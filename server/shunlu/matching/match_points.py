"""Reads the pickup and drop-off points of ranked matches."""

import numpy as np
from numpy.typing import NDArray

from shunlu.geo import Datum, Place
from shunlu.matching.items import ENDS
from shunlu.matching.order_stops import from_native


def point_of(match: np.void, end: str) -> Place:
    return from_native(*(float(match[f"{end}_point_{n}"]) for n in ("lat", "lng", "heading_deg")))


def in_datum(matches: NDArray[np.void], datum: Datum) -> NDArray[np.void]:
    """Returns the matches with their points converted from WGS 84."""
    if datum is Datum.WGS84 or not len(matches):
        return matches
    converted = matches.copy()
    for end in ENDS:
        lat, lng = f"{end}_point_lat", f"{end}_point_lng"
        points = list(zip(matches[lat].tolist(), matches[lng].tolist(), strict=True))
        # A rider's matches share a few points.
        shifted = {point: datum.from_wgs84(*point) for point in set(points)}
        converted[lat], converted[lng] = zip(*map(shifted.__getitem__, points), strict=True)
    return converted
