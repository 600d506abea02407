"""Brings a roads folder of an earlier format up to date, in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.streets import ROAD_CLASSES


def arrays_since_format_1(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Makes the arrays of streets that format 1 lacks.

    It kept no tags, so only motorways are known to be no place to stop.
    """
    classes = arrays["streets.road_class"]
    return {
        "streets.may_stop": np.isin(classes, ROAD_CLASSES.index("motorway"), invert=True),
        "streets.node_id": np.empty(0, np.int64),
        "streets.banned": np.empty((0, 2), np.uint32),
        "streets.ban_schedule": np.empty(0, np.uint32),
    }
