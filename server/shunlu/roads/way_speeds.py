"""Reads speeds by OpenStreetMap way, from a traffic provider's file."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.roads.streets import Streets
from shunlu.tables import Column, Rows

SPEED_COLUMNS = (
    Column("way_id", "integer", synonyms=("osm_way_id", "osm_id", "way")),
    Column("speed_kmh", "number", synonyms=("speed_kph", "kmh", "kph")),
    Column("direction", "text", required=False),
)
_DIRECTIONS = {"": (0, 1), "both": (0, 1), "forward": (0,), "backward": (1,)}


def given_speeds_kmh(streets: Streets, speeds: Rows) -> NDArray[np.float32]:
    """Returns each segment's given speed, or NaN. Several rows take their harmonic mean."""
    links_of = defaultdict(list)
    for link, way_id in enumerate(streets.way_id.tolist()):
        links_of[way_id].append(link)
    pace, rows = np.zeros((2, len(streets.speed_kmh)))

    def add(row: int) -> None:
        speed_kmh = speeds.number("speed_kmh", row) or 0
        direction = speeds.text("direction", row).lower()
        if not 1 <= speed_kmh <= 200:
            raise InvalidInput("BAD_VALUE", f"{speed_kmh:g} is not from 1 to 200.", "speed_kmh")
        if direction not in _DIRECTIONS:
            raise InvalidInput(
                "BAD_VALUE", f"{direction!r} is not forward, backward or both.", "direction"
            )
        way_id = int(speeds.number("way_id", row) or 0)
        both = (2 * link + way for link in links_of[way_id] for way in _DIRECTIONS[direction])
        segments = [segment for segment in both if streets.speed_kmh[segment] > 0]
        if not segments:
            message = f"the map has no way {way_id} that cars drive in that direction."
            raise InvalidInput("UNKNOWN_WAY", message, "way_id")
        pace[segments] += 1 / speed_kmh
        rows[segments] += 1

    speeds.each(add)
    given: NDArray[np.float32] = (rows / np.where(rows > 0, pace, np.nan)).astype(np.float32)
    return given
