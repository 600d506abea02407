"""Brings a roads folder of an earlier format up to date, in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shunlu.roads.folder import FORMAT_VERSION, RoadsManifest
from shunlu.roads.streets import ROAD_CLASSES


def from_format_1(
    manifest: RoadsManifest, arrays: Mapping[str, NDArray[Any]]
) -> tuple[RoadsManifest, dict[str, NDArray[Any]]]:
    """Format 1 kept no tags, so only motorways are known to be no place to stop."""
    added: dict[str, NDArray[Any]] = {
        "streets.may_stop": arrays["streets.road_class"] != ROAD_CLASSES.index("motorway"),
        "streets.node_id": np.empty(0, np.int64),
        "streets.banned": np.empty((0, 2), np.uint32),
        "streets.ban_schedule": np.empty(0, np.uint32),
    }
    return replace(manifest, format_version=FORMAT_VERSION), {**arrays, **added}
