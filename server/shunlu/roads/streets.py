"""The street network as plain arrays. cpp/roads/streets.h explains links and segments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats

# Stored by position, so new ones go at the end.
ROAD_CLASSES = (
    "motorway",
    "trunk",
    "primary",
    "secondary",
    "tertiary",
    "local",
    "service",
    "ferry",
)
MAIN_CLASSES = ("trunk", "primary", "secondary")
NO_SEGMENT = 2**32 - 1


@dataclass(frozen=True)
class Streets:
    # By link.
    way_id: NDArray[np.int64]
    road_class: NDArray[np.uint8]
    may_stop: NDArray[np.bool_]
    is_tunnel: NDArray[np.bool_]
    shape_starts: NDArray[np.uint64]
    # By shape point. A folder of format 1 has no node ids.
    lat_lng: Floats
    node_id: NDArray[np.int64]
    # By segment.
    start_junction: NDArray[np.uint32]
    speed_kmh: NDArray[np.float32]
    end_delay_s: NDArray[np.float32]
    ends_only: NDArray[np.bool_]
    # Runs of segments that may not be driven in one go.
    forbidden_starts: NDArray[np.uint64]
    forbidden: NDArray[np.uint32]
    # By dated ban: a segment and the next one, or NO_SEGMENT if the segment itself is closed; and
    # which of the manifest's `ban_schedules` says when.
    banned: NDArray[np.uint32]
    ban_schedule: NDArray[np.uint32]

    def is_main(self) -> NDArray[np.bool_]:
        """Flags the links on which a car leaves a stop in the direction in which it arrived."""
        return np.isin(self.road_class, [ROAD_CLASSES.index(name) for name in MAIN_CLASSES])

    def middles(self) -> Floats:
        """Returns one point of each link."""
        return self.lat_lng[(self.shape_starts[:-1] + self.shape_starts[1:]) // 2]
