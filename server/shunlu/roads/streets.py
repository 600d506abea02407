"""Cuts ways into links, as plain arrays. cpp/roads/streets.h explains links and segments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.osm import Extract
from shunlu.roads.restrictions import forbidden_runs
from shunlu_kernels.earth import Floats

# Stored by position, so new ones go at the end.
ROAD_CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary", "local", "service")
NO_SEGMENT = 2**32 - 1


@dataclass(frozen=True)
class Streets:
    # By link.
    way_id: NDArray[np.int64]
    road_class: NDArray[np.uint8]
    may_stop: NDArray[np.bool_]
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

    def middles(self) -> Floats:
        """Returns one point of each link."""
        return self.lat_lng[(self.shape_starts[:-1] + self.shape_starts[1:]) // 2]


def cut_into_links(extract: Extract) -> tuple[Streets, int]:
    """Returns the streets, and how many turn restrictions could be applied to them."""
    node_ids, lat_lng = np.asarray(extract.node_ids), extract.lat_lng
    way_of = np.repeat(np.arange(len(extract.ways)), [way.node_count for way in extract.ways])
    is_repeat = np.r_[False, (np.diff(node_ids) == 0) & (np.diff(way_of) == 0)]
    node_ids, lat_lng, way_of = node_ids[~is_repeat], lat_lng[~is_repeat], way_of[~is_repeat]

    # A way is broken wherever the file lacks a node, so that no road is drawn across the gap.
    is_known = ~np.isnan(lat_lng[:, 0])
    joins_next = np.r_[is_known[:-1] & is_known[1:] & (np.diff(way_of) == 0), False]
    joins_last = np.roll(joins_next, 1)
    _, node_of, uses = np.unique(node_ids, return_inverse=True, return_counts=True)
    is_junction = (
        (uses[node_of] > 1)
        | ~(joins_next & joins_last)
        | np.isin(node_ids, list(extract.node_delays_s))
    )
    firsts = np.flatnonzero(is_junction & joins_next)
    lasts = np.flatnonzero(is_junction & joins_last)

    sizes = lasts - firsts + 1
    shape_starts = np.r_[0, np.cumsum(sizes)]
    points = np.arange(shape_starts[-1]) + np.repeat(firsts - shape_starts[:-1], sizes)
    start_node = node_ids[np.column_stack([firsts, lasts]).ravel()]
    end_node = node_ids[np.column_stack([lasts, firsts]).ravel()]
    ways = [extract.ways[way] for way in way_of[firsts]]
    way_id = np.array([way.id for way in ways], np.int64)
    directions = np.array([way.directions for way in ways], np.float32).reshape(-1, 2)
    delays_s = extract.node_delays_s
    runs, applied = forbidden_runs(extract.restrictions, way_id, start_node, directions[:, 0] > 0)
    return Streets(
        way_id=way_id,
        road_class=np.array([_road_class(way.highway) for way in ways], np.uint8),
        may_stop=np.array([not way.highway.startswith("motorway") for way in ways], np.bool_),
        shape_starts=shape_starts.astype(np.uint64),
        lat_lng=lat_lng[points],
        node_id=node_ids[points],
        start_junction=np.unique(start_node, return_inverse=True)[1].astype(np.uint32),
        speed_kmh=directions[:, 0].copy(),
        end_delay_s=np.array(
            [delays_s.get(node, (0, 0))[i % 2] for i, node in enumerate(end_node.tolist())],
            np.float32,
        ),
        ends_only=directions[:, 1] > 0,
        forbidden_starts=np.cumsum([0, *map(len, runs)], dtype=np.uint64),
        forbidden=np.array([segment for run in runs for segment in run], np.uint32),
        banned=np.empty((0, 2), np.uint32),
        ban_schedule=np.empty(0, np.uint32),
    ), applied


def _road_class(highway: str) -> int:
    name = highway.removesuffix("_link")
    if name in ("unclassified", "residential", "living_street"):
        name = "local"
    return ROAD_CLASSES.index(name if name in ROAD_CLASSES else "service")
