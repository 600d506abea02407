"""Builds a roads folder from an OpenStreetMap extract."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tzfpy

from shunlu.errors import InvalidInput
from shunlu.roads.folder import RoadsManifest, check_writable, write_folder
from shunlu.roads.indexing import indexed_arrays
from shunlu.roads.links import where
from shunlu.roads.network import Roads
from shunlu.roads.notes import Note
from shunlu.roads.osm import READING_STAGES, check_size, read_extract
from shunlu.roads.street_import import import_streets
from shunlu.roads.streets import Streets
from shunlu.roads.traffic import HOURS_A_WEEK, TYPICAL_WEEK, RoadTraffic, typical_factors
from shunlu.roads.walking_import import walking_arrays
from shunlu.zones import time_zone

STAGES = (*READING_STAGES, "Joining the roads", "Building the index", "Writing the folder")


@dataclass(frozen=True)
class BuildReport:
    timezone: str
    drivable_segments: int
    cut_off_segments: int
    missing_nodes: int
    restrictions_applied: int
    restrictions_unusable: int
    restrictions_conditional: int
    notes: Counter[Note]


def build_roads(
    map_file: Path,
    out: Path,
    *,
    free_flow: bool = False,
    timezone: str | None = None,
    begin_stage: Callable[[str], None] = lambda stage: None,
) -> BuildReport:
    """Builds the folder, and calls `begin_stage` with each of `STAGES` in turn."""
    check_writable(out)
    if timezone:
        time_zone(timezone, "--timezone")
    extract, walking = read_extract(map_file, begin_stage)
    no_roads = InvalidInput("BAD_MAP", f"{map_file} has no roads on which a car can go and return.")
    if np.isnan(extract.lat_lng).all():
        raise no_roads
    missing_nodes, restrictions = (
        int(np.isnan(extract.lat_lng[:, 0]).sum()),
        len(extract.restrictions),
    )
    joining, indexing, writing = STAGES[len(READING_STAGES) :]

    begin_stage(joining)
    streets, ban_schedules, turn_bans, notes, first_point = import_streets(extract)
    del extract  # The index needs the memory.
    segments = int(np.count_nonzero(streets.speed_kmh))
    check_size(map_file, segments)
    if segments == 0:
        raise no_roads

    begin_stage(indexing)
    middle = len(streets.lat_lng) // 2
    lat, lng = streets.lat_lng[np.argpartition(streets.lat_lng[:, 1], middle)[middle]]
    manifest = RoadsManifest(
        source=map_file.name,
        ban_schedules=ban_schedules,
        timezone=timezone or tzfpy.get_tz(lng, lat) or "UTC",
        traffic="free-flow" if free_flow else "typical",
        hour_factors=[1.0] * HOURS_A_WEEK if free_flow else list(TYPICAL_WEEK),
    )
    traffic = RoadTraffic.slowed(streets, 1.0 if free_flow else typical_factors(streets))
    roads = index_streets(streets, traffic, manifest)
    drivable = int(roads.map.drivable().sum())
    if len(roads.arrays["map.pieces"]) == 0:
        raise no_roads

    walk = walking_arrays(walking, where(walking.is_driven)[first_point], roads)

    begin_stage(writing)
    write_folder(out, manifest, {**roads.arrays, **walk})
    return BuildReport(
        timezone=manifest.timezone,
        drivable_segments=drivable,
        cut_off_segments=segments - drivable,
        missing_nodes=missing_nodes,
        restrictions_applied=turn_bans.restrictions,
        restrictions_unusable=restrictions - turn_bans.restrictions,
        restrictions_conditional=turn_bans.conditional_restrictions,
        notes=+notes,
    )


def reindexed(roads: Roads, traffic: RoadTraffic, manifest: RoadsManifest) -> Roads:
    """Returns the same streets and walking network, with other traffic."""
    arrays = index_streets(roads.streets, traffic, manifest).arrays
    return Roads(manifest, {**roads.arrays, **arrays})


def index_streets(streets: Streets, traffic: RoadTraffic, manifest: RoadsManifest) -> Roads:
    try:
        return Roads(manifest, indexed_arrays(streets, traffic))
    except ValueError as error:
        raise InvalidInput("BAD_MAP", f"{manifest.source} is no real map ({error}).") from error
