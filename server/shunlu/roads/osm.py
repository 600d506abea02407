"""Reads what a car needs from an OpenStreetMap file."""

import math
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
from osmium.filter import KeyFilter, TagFilter
from osmium.osm import NODE, RELATION, WAY

from shunlu.errors import InvalidInput
from shunlu.roads import profile
from shunlu_kernels.earth import Floats


class Way(NamedTuple):
    id: int
    highway: str
    directions: tuple[profile.Direction, profile.Direction]
    node_count: int


class TurnRestriction(NamedTuple):
    is_only: bool
    from_ways: list[int]
    via_nodes: list[int]
    via_ways: list[int]
    to_ways: list[int]


@dataclass
class Extract:
    ways: list[Way] = field(default_factory=list)
    # The nodes of each way in turn. One that the file lacks is at NaN.
    node_ids: "array[int]" = field(default_factory=lambda: array("q"))
    coordinates: "array[float]" = field(default_factory=lambda: array("d"))
    node_delays_s: dict[int, tuple[float, float]] = field(default_factory=dict)
    restrictions: list[TurnRestriction] = field(default_factory=list)
    conditional_restrictions: int = 0

    @property
    def lat_lng(self) -> Floats:
        return np.frombuffer(self.coordinates).reshape(-1, 2)


def read_extract(path: Path) -> Extract:
    if not path.is_file():
        raise InvalidInput("BAD_MAP", f"{path}: there is no such file.")
    if path.stat().st_size == 0:
        raise InvalidInput("BAD_MAP", f"{path} is empty.")
    extract = Extract()
    # One pass for each kind of object, since some exports put the ways before their nodes.
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    try:
        _read_nodes(path, locations, extract)
        _read_ways(path, locations, extract)
        _locate_new_nodes(path, extract)
        _read_restrictions(path, extract)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InvalidInput(
            "BAD_MAP", f"{path} is cut short, or is not an .osm.pbf or .osm file: {error}"
        ) from error
    return extract


def _objects(path: Path, kind: osmium.osm.osm_entity_bits, *filters: Any) -> Any:
    # Absolute, because the library would fetch a name that looks like a URL.
    objects = osmium.FileProcessor(path.absolute(), kind)
    for each in filters:
        objects = objects.with_filter(each)
    return objects


def _read_nodes(path: Path, locations: osmium.NodeLocationsForWays, extract: Extract) -> None:
    tagged = KeyFilter("highway", "barrier", "access", *profile.VEHICLES)
    for node in _objects(path, NODE, locations, tagged):
        if any(delays_s := profile.node_delays_s(dict(node.tags))):
            extract.node_delays_s[node.id] = delays_s


def _read_ways(path: Path, locations: osmium.NodeLocationsForWays, extract: Extract) -> None:
    for way in _objects(path, WAY, KeyFilter("highway"), locations):
        tags = dict(way.tags)
        directions = profile.directions(tags)
        if directions == (profile.CLOSED, profile.CLOSED):
            continue
        extract.ways.append(Way(way.id, tags["highway"], directions, len(way.nodes)))
        for node in way.nodes:
            at = node.location
            extract.node_ids.append(node.ref)
            extract.coordinates.extend((at.lat, at.lon) if at.valid() else (math.nan, math.nan))


def _locate_new_nodes(path: Path, extract: Extract) -> None:
    """Locates the nodes with negative ids, which map editors create and osmium does not index."""
    positions = np.flatnonzero(np.asarray(extract.node_ids) < 0)
    if len(positions) == 0:
        return
    new = {
        node.id: (node.lat, node.lon)
        for node in _objects(path, NODE)
        if node.id < 0 and node.location.valid()
    }
    extract.lat_lng[positions] = [new.get(extract.node_ids[i], (math.nan,) * 2) for i in positions]


def _read_restrictions(path: Path, extract: Extract) -> None:
    types = TagFilter(("type", "restriction"), ("type", "restriction:motorcar"))
    for relation in _objects(path, RELATION, types):
        tags = dict(relation.tags)
        extract.conditional_restrictions += "restriction:conditional" in tags
        if kind := profile.restriction_kind(tags):
            members = [(member.role, member.type, member.ref) for member in relation.members]
            refs = (
                [ref for *found, ref in members if found == wanted]
                for wanted in (["from", "w"], ["via", "n"], ["via", "w"], ["to", "w"])
            )
            extract.restrictions.append(TurnRestriction(kind.startswith("only_"), *refs))
