"""Validates stored arrays, since a checksum covers neither an array's type nor its shape.

cpp/roads/check.cpp looks inside `map.*`. The others matter too, since the C++ builds a map from
them again in calibration and migration.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.streets import NO_SEGMENT, ROAD_CLASSES

# Far beyond any road, and well within what a cost can hold.
_SLOWEST_KMH, _FASTEST_KMH = 0.001, 100_000
_MAX_DELAY_S = 3600
MAX_FACTOR = 100

Arrays = Mapping[str, NDArray[Any]]


def first_invalid_array(arrays: Arrays) -> str | None:
    """Returns the name of the first array of streets or traffic that does not fit the others."""
    for name, (dtype, shape) in _layouts(arrays).items():
        array = arrays[name]
        if array.dtype != dtype or array.shape != shape or not array.flags.aligned:
            return name
    return next((name for name, holds in _rules(arrays) if not np.all(holds)), None)


def first_invalid_index_array(arrays: Arrays) -> str | None:
    """Does the same for `map.*` and `walk.*`, given valid streets."""
    for name, array in arrays.items():
        if name.startswith(("map.", "walk.")) and not _is_records(array):
            return name
    if len(arrays["map.segments"]) != len(arrays["streets.speed_kmh"]):
        return "map.segments"
    own, maps = (arrays[f"{part}.shape_starts"].tobytes() for part in ("streets", "map"))
    return None if own == maps else "map.shape_starts"


def _is_records(array: NDArray[Any]) -> bool:
    is_aligned = array.ctypes.data % 8 == 0
    return array.dtype == np.uint8 and array.ndim == 2 and array.flags.c_contiguous and is_aligned


def _layouts(arrays: Arrays) -> dict[str, tuple[type, tuple[int, ...]]]:
    links, points = arrays["streets.way_id"].size, arrays["streets.lat_lng"].size // 2
    segments = 2 * links
    return {
        "streets.way_id": (np.int64, (links,)),
        "streets.road_class": (np.uint8, (links,)),
        "streets.may_stop": (np.bool_, (links,)),
        "streets.is_tunnel": (np.bool_, (links,)),
        "streets.shape_starts": (np.uint64, (links + 1,)),
        "streets.node_id": (np.int64, (points if arrays["streets.node_id"].size else 0,)),
        "streets.banned": (np.uint32, (arrays["streets.ban_schedule"].size, 2)),
        "streets.ban_schedule": (np.uint32, (arrays["streets.ban_schedule"].size,)),
        "streets.lat_lng": (np.float64, (points, 2)),
        "streets.start_junction": (np.uint32, (segments,)),
        "streets.speed_kmh": (np.float32, (segments,)),
        "streets.end_delay_s": (np.float32, (segments,)),
        "streets.ends_only": (np.bool_, (segments,)),
        "streets.forbidden_starts": (np.uint64, (arrays["streets.forbidden_starts"].size or 1,)),
        "streets.forbidden": (np.uint32, (arrays["streets.forbidden"].size,)),
        "traffic.speed_kmh": (np.float32, (segments,)),
        "traffic.turn_factor": (np.float32, (segments,)),
    }


def _rules(arrays: Arrays) -> Iterator[tuple[str, Any]]:
    """Checks the arrays' values. Every check fails for NaN."""
    segments = len(arrays["streets.speed_kmh"])
    yield "streets.road_class", arrays["streets.road_class"] < len(ROAD_CLASSES)
    lat_lng, starts = arrays["streets.lat_lng"], arrays["streets.shape_starts"]
    yield "streets.shape_starts", starts[0] == 0 and 0 < starts[-1] == len(lat_lng)
    yield "streets.shape_starts", (starts[:-1] < starts[1:]) & (np.diff(starts) >= 2)
    yield "streets.lat_lng", (np.abs(lat_lng) <= (90, 180)) & lat_lng.flags.c_contiguous
    for name in ("streets.start_junction", "streets.forbidden"):
        yield name, arrays[name] < segments
    starts, run_ends = arrays["streets.forbidden_starts"], len(arrays["streets.forbidden"])
    yield "streets.forbidden_starts", starts[0] == 0 and starts[-1] == run_ends
    yield "streets.forbidden_starts", starts[:-1] <= starts[1:]
    for name in ("streets.speed_kmh", "traffic.speed_kmh"):
        yield name, (arrays[name] == 0) | _within(arrays[name], _SLOWEST_KMH, _FASTEST_KMH)
    delays_s = arrays["streets.end_delay_s"]
    yield "streets.end_delay_s", (delays_s == np.inf) | _within(delays_s, 0, _MAX_DELAY_S)
    for name in ("streets.ends_only", "streets.may_stop", "streets.is_tunnel"):
        yield name, arrays[name].view(np.uint8) <= 1
    first, then = arrays["streets.banned"].T
    yield "streets.banned", (first < segments) & ((then < segments) | (then == NO_SEGMENT))
    yield "traffic.turn_factor", _within(arrays["traffic.turn_factor"], 1 / MAX_FACTOR, MAX_FACTOR)


def _within(values: NDArray[Any], low: float, high: float) -> NDArray[np.bool_]:
    return (values >= low) & (values <= high)
