"""Road maps drawn in ASCII, and taken through the real importer."""

import math
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from shunlu._native import SnapTo
from shunlu.geo import Place, distance_m
from shunlu.roads.build import build_roads
from shunlu.roads.live_speeds import LiveSpeeds
from shunlu.roads.network import Roads

# Of WGS 84 at the equator, where the towns lie.
METRES_A_DEGREE_NORTH, METRES_A_DEGREE_EAST = 110_574.3, 111_319.5
COLUMNS_AN_EDGE, ROWS_AN_EDGE = 3, 2
# 0.8 × 45 km/h is 10 m/s, so an edge of 100 m takes 10 s.
TEN_METRES_A_SECOND = {"highway": "residential", "maxspeed": "45"}


class Drive(NamedTuple):
    duration_s: float
    distance_m: float


@dataclass(frozen=True)
class Town:
    places: dict[str, Place]
    osm_file: Path
    folder: Path
    roads: Roads
    _scratch: tempfile.TemporaryDirectory

    def at(self, name, *, north_m=0.0, east_m=0.0, heading_deg=None):
        place = self.places[name]
        lat = place.lat + north_m / METRES_A_DEGREE_NORTH
        return Place(lat, place.lng + east_m / METRES_A_DEGREE_EAST, heading_deg)

    def live_speeds(self, **speeds_kmh):
        """Each keyword names the two ends of a link, in the direction meant. 0 closes it."""
        streets, found = self.roads.streets, {}
        ends = np.column_stack([streets.shape_starts[:-1], streets.shape_starts[1:] - 1])
        for link, nodes in enumerate(streets.node_id[ends].tolist()):
            shape = streets.lat_lng[ends[link, 0] : ends[link, 1] + 1].tolist()
            length_m = sum(distance_m(Place(*a), Place(*b)) for a, b in pairwise(shape))
            for backward, name in enumerate("".join(map(chr, nodes))[::step] for step in (1, -1)):
                if (speed_kmh := speeds_kmh.pop(name, None)) is not None:
                    found[2 * link + backward] = (
                        3.6 * length_m / speed_kmh if speed_kmh else math.inf
                    )
        assert not speeds_kmh, "these are no links"
        return LiveSpeeds(np.uint32([*found]), np.array([*found.values()]), np.ones(len(found)))

    def route(self, start, end):
        """Between two names, or two places, on any road."""
        ends = (self.at(each) if isinstance(each, str) else each for each in (start, end))
        points = (self.roads.snap(place, "place", to=SnapTo.ANY_ROAD) for place in ends)
        cost = self.roads.cost(*points, "place")
        return Drive(cost.duration_s, cost.distance_m)


def draw(picture, *, ways, metres_per_edge=100, nodes=None, restrictions=(), lng=10.0):
    """Letters are nodes, digits are places that no way need pass, and the rest is decoration.

    An edge is three columns wide or two rows high. `ways` gives each run of letters its tags, on
    top of TEN_METRES_A_SECOND; a tag of None is left out. `nodes` gives letters their tags. A
    restriction is (from way, via node or list of ways, to way, tags). Times are free-flow.
    """
    places = {
        name: Place(
            0.01 - row * metres_per_edge / ROWS_AN_EDGE / METRES_A_DEGREE_NORTH,
            math.remainder(
                lng + column * metres_per_edge / COLUMNS_AN_EDGE / METRES_A_DEGREE_EAST, 360
            ),
        )
        for row, line in enumerate(picture.splitlines())
        for column, name in enumerate(line)
        if name.isalnum()
    }
    scratch = tempfile.TemporaryDirectory()
    osm_file, folder = Path(scratch.name, "town.osm"), Path(scratch.name, "roads")
    ElementTree(_as_osm(places, ways, nodes or {}, restrictions)).write(osm_file)
    build_roads(osm_file, folder, free_flow=True, timezone="UTC")
    return Town(places, osm_file, folder, Roads.load(folder), scratch)


def _as_osm(places, ways, nodes, restrictions):
    osm = Element("osm", version="0.6")
    way_ids = {name: str(id) for id, name in enumerate(ways, 1)}

    def add(kind, id, tags, **attributes):
        element = SubElement(osm, kind, id=str(id), **attributes)
        for key, value in tags.items():
            if value is not None:
                SubElement(element, "tag", k=key, v=value)
        return element

    for name, place in sorted(places.items()):
        add("node", ord(name), nodes.get(name, {}), lat=f"{place.lat:.7f}", lon=f"{place.lng:.7f}")
    for name, tags in ways.items():
        way = add("way", way_ids[name], TEN_METRES_A_SECOND | tags)
        for node in name:
            SubElement(way, "nd", ref=str(ord(node)))
    for id, (start, via, end, tags) in enumerate(restrictions, 1):
        relation = add("relation", id, {"type": "restriction"} | tags)
        if isinstance(via, str):
            vias = [("node", str(ord(via)), "via")]
        else:
            vias = [("way", way_ids[way], "via") for way in via]
        for kind, ref, role in [
            ("way", way_ids[start], "from"),
            *vias,
            ("way", way_ids[end], "to"),
        ]:
            SubElement(relation, "member", type=kind, ref=ref, role=role)
    return osm


def rebuilt(town, folder):
    """The same places, on the roads of another folder."""
    return Town(town.places, town.osm_file, folder, Roads.load(folder), town._scratch)
