"""Interprets OpenStreetMap's tags for a car. The figures are those of OSRM's car profile."""

import math
import re
from enum import IntEnum
from typing import NamedTuple

SPEED_KMH = {
    "motorway": 90,
    "motorway_link": 45,
    "trunk": 85,
    "trunk_link": 40,
    "primary": 65,
    "primary_link": 30,
    "secondary": 55,
    "secondary_link": 25,
    "tertiary": 40,
    "tertiary_link": 20,
    "unclassified": 25,
    "residential": 25,
    "living_street": 10,
    "service": 15,
}
# Tracks and the like, where a tag lets cars in.
OTHER_SPEED_KMH = 10
SHARE_OF_MAXSPEED = 0.8
UNIT_KMH = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": 1.609344}
# For values such as DE:urban; a country's own entry wins.
ZONE_KMH = {
    **{"urban": 50, "rural": 90, "trunk": 110, "motorway": 130, "none": 140, "walk": 7},
    **{"at:rural": 100, "de:rural": 100, "ch:rural": 80, "fr:rural": 80, "nl:rural": 80},
    **{"ru:urban": 60, "ru:motorway": 110, "gb:nsl_single": 96.5, "gb:nsl_dual": 112.6},
}
SURFACE_TOP_KMH = {
    **dict.fromkeys(["cement", "compacted", "fine_gravel"], 80),
    **dict.fromkeys(["paving_stones", "metal", "bricks"], 60),
    **dict.fromkeys(["sett", "gravel", "unpaved", "ground", "dirt", "grass", "pebblestone"], 40),
    **dict.fromkeys(["cobblestone", "clay"], 30),
    **dict.fromkeys(["earth", "stone", "sand"], 20),
    "mud": 10,
}


class Access(IntEnum):
    NO = 0
    PRIVATE = 1
    DESTINATION = 2
    YES = 3


# The most specific first.
VEHICLES = ("motorcar", "motor_vehicle", "vehicle")
ACCESS = {
    **dict.fromkeys(["yes", "permissive", "designated", "hov", *VEHICLES], Access.YES),
    **dict.fromkeys(["destination", "delivery", "customers", "unknown"], Access.DESTINATION),
    **dict.fromkeys(["private", "permit", "residents"], Access.PRIVATE),
    **dict.fromkeys(["no", "agricultural", "forestry", "emergency", "military"], Access.NO),
    **dict.fromkeys(["psv", "bus", "taxi", "foot", "official", "restricted"], Access.NO),
}
CLOSED_BY = {
    "area": {"yes"},
    "oneway": {"reversible"},
    "service": {"emergency_access"},
    "impassable": {"yes"},
    "smoothness": {"impassable"},
    "highway": {"construction", "proposed", "abandoned", "razed", "steps", "platform"},
}
ONE_WAY_BY_DEFAULT = {"highway": {"motorway"}, "junction": {"roundabout", "circular"}}
# Whether (forward, backward) may be driven.
ONEWAY = {
    **dict.fromkeys(["yes", "true", "1"], (True, False)),
    **dict.fromkeys(["-1", "reverse"], (False, True)),
    **dict.fromkeys(["no", "false", "0", "alternating"], (True, True)),
}

SIGN_DELAY_S = {"traffic_signals": 2.0, "stop": 2.0, "give_way": 1.0}
GATE_S = 60.0
# Any other barrier stops a car, unless an access tag lets it through.
BARRIER_DELAY_S = {
    **dict.fromkeys(["no", "entrance", "cattle_grid", "toll_booth", "border_control"], 0.0),
    **dict.fromkeys(["sally_port", "height_restrictor", "arch"], 0.0),
    **dict.fromkeys(["gate", "lift_gate"], GATE_S),
}
PASSABLE_BY = {
    "bollard": {"bollard": {"rising"}},
    "kerb": {"kerb": {"lowered", "flush"}, "highway": {"crossing"}},
}

Tags = dict[str, str]


class Direction(NamedTuple):
    """Describes one direction of a way."""

    speed_kmh: float
    ends_only: bool


CLOSED = Direction(0.0, False)


def directions(tags: Tags) -> tuple[Direction, Direction]:
    """Returns the way's two directions: along its nodes, and against them."""
    if _any_of(tags, CLOSED_BY):
        return CLOSED, CLOSED
    oneway = _first(tags, *(f"oneway:{vehicle}" for vehicle in VEHICLES), "oneway")
    forward, backward = ONEWAY.get(oneway, (True, not _any_of(tags, ONE_WAY_BY_DEFAULT)))
    return (
        _direction(tags, "forward") if forward else CLOSED,
        _direction(tags, "backward") if backward else CLOSED,
    )


def node_delays_s(tags: Tags) -> tuple[float, float]:
    """Returns a node's delay along its way and against it. A barrier's delay is infinite."""
    sign_s = SIGN_DELAY_S.get(tags.get("highway", ""), 0.0)
    facing = _first(tags, "traffic_signals:direction", "direction")
    barrier_s = _barrier_delay_s(tags)
    return barrier_s + sign_s * (facing != "backward"), barrier_s + sign_s * (facing != "forward")


def restriction_kind(tags: Tags) -> str:
    """Returns a kind such as no_left_turn, or "" unless the restriction always binds cars."""
    if {name.strip() for name in tags.get("except", "").split(";")} & set(VEHICLES):
        return ""
    kind = _first(tags, *(f"restriction:{vehicle}" for vehicle in VEHICLES), "restriction")
    return kind if kind.startswith(("no_", "only_")) and not kind.endswith("_on_red") else ""


def _direction(tags: Tags, direction: str) -> Direction:
    highway = tags["highway"]
    if highway in SPEED_KMH:
        access = _access(tags, _directed((*VEHICLES, "access"), direction), Access.YES)
    else:
        # On a footway, access=yes speaks of walkers.
        access = _access(tags, _directed(VEHICLES, direction), Access.NO)
    is_private_drive = access == Access.PRIVATE and (
        highway == "service" or highway not in SPEED_KMH
    )
    if access == Access.NO or is_private_drive:
        return CLOSED
    keys = _directed(
        ("maxspeed:advisory", "maxspeed", "source:maxspeed", "maxspeed:type"), direction
    )
    limit_kmh = _maxspeed_kmh(_first(tags, *keys))
    speed_kmh = SHARE_OF_MAXSPEED * limit_kmh or SPEED_KMH.get(highway, OTHER_SPEED_KMH)
    top_kmh = SURFACE_TOP_KMH.get(tags.get("surface", ""), math.inf)
    return Direction(min(speed_kmh, top_kmh), access != Access.YES)


def _barrier_delay_s(tags: Tags) -> float:
    barrier = tags.get("barrier", "no")
    is_lowered = _any_of(tags, PASSABLE_BY.get(barrier, {}))
    delay_s = 0.0 if is_lowered else BARRIER_DELAY_S.get(barrier, math.inf)
    if not _first(tags, *VEHICLES, "access"):
        return delay_s
    access = _access(tags, (*VEHICLES, "access"), Access.YES)
    # One that opens for some cars only is no quicker than a gate.
    return {Access.NO: math.inf, Access.YES: 0.0}.get(access, min(delay_s, GATE_S))


def _access(tags: Tags, keys: tuple[str, ...], default: Access) -> Access:
    values = _first(tags, *keys).split(";")
    return max(ACCESS.get(value.strip(), default) for value in values)


def _maxspeed_kmh(value: str) -> float:
    """Parses a speed limit. Returns zero if it is missing or unreadable."""
    value = value.split(";")[0].strip().lower()
    if number := re.fullmatch(r"(\d+(?:\.\d+)?) *(km/h|kmh|kph|mph|)", value):
        limit_kmh = float(number[1]) * UNIT_KMH[number[2]]
        return limit_kmh if 1 <= limit_kmh <= 200 else 0
    return ZONE_KMH.get(value) or ZONE_KMH.get(value.partition(":")[2], 0)


def _directed(keys: tuple[str, ...], direction: str) -> tuple[str, ...]:
    return tuple(name for key in keys for name in (f"{key}:{direction}", key))


def _first(tags: Tags, *keys: str) -> str:
    return next((tags[key] for key in keys if key in tags), "")


def _any_of(tags: Tags, table: dict[str, set[str]]) -> bool:
    return any(tags.get(key) in values for key, values in table.items())
