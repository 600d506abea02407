"""Interprets OpenStreetMap's tags for a car. Most figures are those of OSRM's car profile."""

import math
from typing import NamedTuple

from shunlu.roads.access import (
    VEHICLES,
    Access,
    Tags,
    conditional,
    conditions_of,
    is_too_small,
    permission,
)
from shunlu.roads.conditions import CAR, Times, When, clauses, when_banned
from shunlu.roads.notes import Note
from shunlu.roads.quantities import duration_s, speed_limit_kmh
from shunlu.roads.streets import ROAD_CLASSES
from shunlu.roads.tags import any_but, any_of, first_of, keeps_hours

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
    "road": 20,
    "living_street": 10,
    "service": 15,
}
LOCAL = {"unclassified", "residential", "road", "living_street"}
# Tracks and the like, where a tag lets cars in.
OTHER_SPEED_KMH = 10
SHARE_OF_MAXSPEED = 0.8
LIMIT_KEYS = ("maxspeed:advisory", "maxspeed")
# These name the limit's zone, or something else, such as "sign".
ZONE_KEYS = ("source:maxspeed", "maxspeed:type", "zone:maxspeed")
TOP_KMH = {
    "surface": {
        **dict.fromkeys(["cement", "compacted", "fine_gravel"], 80),
        **dict.fromkeys(["paving_stones", "metal", "bricks"], 60),
        **dict.fromkeys(["sett", "gravel", "unpaved", "ground", "dirt", "grass"], 40),
        "pebblestone": 40,
        **dict.fromkeys(["cobblestone", "clay"], 30),
        **dict.fromkeys(["earth", "stone", "sand"], 20),
        "mud": 10,
    },
    "tracktype": {"grade1": 60, "grade2": 40, "grade3": 30, "grade4": 25, "grade5": 20},
    "smoothness": {
        "intermediate": 80,
        "bad": 40,
        "very_bad": 20,
        "horrible": 10,
        "very_horrible": 5,
    },
}

FERRY_ROUTES = ("ferry", "shuttle_train")
FERRY_SPEED_KMH = 10
FERRY_WAIT_S = 600.0

UNUSABLE_IF = {
    **{key: {"yes"} for key in ("area", "impassable", "disused", "abandoned")},
    **{key: {"impassable"} for key in ("smoothness", "status")},
    "highway": {"construction", "proposed", "abandoned", "razed", "disused"},
}
UNUSABLE_UNLESS = {"construction": {"no", "minor", "widening"}}
NEVER_FOR_CARS = {"service": {"emergency_access"}, "highway": {"steps", "platform"}}
NO_STOPPING_IF = {
    # The links of lesser roads are slip roads at street level, and some have houses.
    "highway": {"motorway", "motorway_link", "trunk_link", "primary_link"},
    "motorroad": {"yes"},
    "expressway": {"yes"},
    "location": {"overground", "overhead", "elevated", "bridge"},
}
NO_STOPPING_UNLESS = {"bridge": {"no", "culvert"}}
TUNNEL_IF = {"location": {"underground", "underwater"}}
# A passage through a building is at street level, and a culvert lies under the road.
TUNNEL_UNLESS = {"tunnel": {"no", "building_passage", "passage", "culvert"}}

ONE_WAY_BY_DEFAULT = {"highway": {"motorway"}, "junction": {"roundabout", "circular"}}
ONEWAY_KEYS = (*(f"oneway:{vehicle}" for vehicle in VEHICLES), "oneway")
TWO_WAY = {"no", "false", "0", "alternating"}
# The values of `oneway` that close each direction.
CLOSED_BY_ONEWAY = {
    "forward": {"-1", "reverse", "reversible"},
    "backward": {"yes", "true", "1", "reversible"},
}

SIGN_DELAY_S = {"traffic_signals": 2.0, "stop": 2.0, "give_way": 1.0}
GATE_S = 60.0
# Any other barrier stops a car, unless an access tag lets it through.
BARRIER_DELAY_S = {
    **dict.fromkeys(["no", "entrance", "cattle_grid", "toll_booth", "border_control"], 0.0),
    **dict.fromkeys(["sally_port", "height_restrictor", "arch"], 0.0),
    **dict.fromkeys(["gate", "lift_gate", "swing_gate", "sliding_gate"], GATE_S),
    **dict.fromkeys(["sliding_beam", "hampshire_gate", "bump_gate"], GATE_S),
}
PASSABLE_BY = {
    "bollard": {"bollard": {"rising"}},
    "kerb": {"kerb": {"lowered", "flush"}, "highway": {"crossing"}},
}

ACCESS_KEYS = (*VEHICLES, "access")
RESTRICTION_KEYS = (*(f"restriction:{vehicle}" for vehicle in VEHICLES), "restriction")
RESTRICTION_TYPES = (*RESTRICTION_KEYS, "restriction:conditional")
_SIZE_KEYS = tuple(f"max{size}" for size in CAR)
# A node with none of these keys has no effect on a car.
NODE_KEYS = (
    *("highway", "barrier", *ACCESS_KEYS, *(f"{key}:conditional" for key in ACCESS_KEYS)),
    *(*_SIZE_KEYS, *(f"{key}:physical" for key in _SIZE_KEYS)),
)
# The rules read only these keys, some with suffixes. Objects that agree on them share one result.
READ_KEYS = {
    *(*NODE_KEYS, *LIMIT_KEYS, *ZONE_KEYS, *TOP_KMH, *UNUSABLE_IF, *UNUSABLE_UNLESS),
    *(*NEVER_FOR_CARS, *NO_STOPPING_IF, *NO_STOPPING_UNLESS, *ONE_WAY_BY_DEFAULT, *PASSABLE_BY),
    *("oneway", "hov", "route", "ferry", "duration", "seasonal", "covered", "layer", "foot"),
    *("locked", "opening_hours", "direction", "traffic_signals:direction"),
}


class Direction(NamedTuple):
    """Describes one direction of a way."""

    speed_kmh: float = 0.0
    ends_only: bool = False
    is_private_drive: bool = False
    # Whether it would be open to through traffic if every driver were a customer.
    is_for_customers: bool = False
    ban_schedules: tuple[str, ...] = ()


CLOSED = Direction()


class WayRules(NamedTuple):
    # Along the way's nodes, and against them.
    directions: tuple[Direction, Direction] = (CLOSED, CLOSED)
    road_class: int = 0
    may_stop: bool = False
    is_tunnel: bool = False
    # A ferry's, or zero.
    duration_s: float = 0.0
    notes: frozenset[Note] = frozenset()


class NodeRules(NamedTuple):
    # Along the node's way, and against it. A barrier's delay is infinite.
    delays_s: tuple[float, float] = (0.0, 0.0)
    ends_only: bool = False
    is_for_customers: bool = False
    ban_schedules: tuple[str, ...] = ()
    notes: frozenset[Note] = frozenset()


def way_rules(tags: Tags) -> WayRules:
    if any_of(tags, UNUSABLE_IF) or any_but(tags, UNUSABLE_UNLESS):
        is_road = tags.get("highway") in SPEED_KMH or tags.get("construction") in SPEED_KMH
        return WayRules(notes=frozenset({Note.UNUSABLE if is_road else Note.NOT_FOR_CARS}))
    if any_of(tags, NEVER_FOR_CARS):
        return WayRules(notes=frozenset({Note.NOT_FOR_CARS}))
    notes: set[Note] = set()
    forward, backward = _directions(tags, notes)
    if forward.ban_schedules or backward.ban_schedules:
        notes.add(Note.DATED_BAN)
    if any(f"{key}:conditional" in tags for key in ("maxspeed", *_SIZE_KEYS)):
        notes.add(Note.CONDITIONAL_LIMIT)
    if _is_ferry(tags) and keeps_hours(tags) and (forward, backward) != (CLOSED, CLOSED):
        notes.add(Note.FERRY_HOURS)
    return WayRules(
        directions=(forward, backward),
        road_class=ROAD_CLASSES.index(_road_class(tags)),
        may_stop=_may_stop(tags),
        is_tunnel=_is_tunnel(tags),
        duration_s=(duration_s(tags.get("duration", "")) or 0) if _is_ferry(tags) else 0,
        notes=frozenset(notes),
    )


def node_rules(tags: Tags) -> NodeRules:
    notes: set[Note] = set()
    barrier = tags.get("barrier", "no")
    is_lowered = any_of(tags, PASSABLE_BY.get(barrier, {}))
    delay_s = 0.0 if is_lowered else BARRIER_DELAY_S.get(barrier, math.inf)
    default = Access.YES if math.isfinite(delay_s) else Access.NO
    locked_when = conditions_of(tags, "locked", {"yes"})
    access, schedules = permission(tags, ACCESS_KEYS, default, locked_when, notes)
    if access == Access.NO or is_too_small(tags, "", notes):
        return NodeRules((math.inf, math.inf), notes=frozenset({*notes, Note.BARRIER}))

    is_private = access != Access.YES or tags.get("locked") == "yes"
    if is_private:
        notes.add(Note.PRIVATE_GATE)
    if has_hours := delay_s > 0 and keeps_hours(tags):
        notes.add(Note.WEEKLY_BAN)
    if schedules:
        notes.add(Note.DATED_BAN)
    # One that opens for some cars only is no quicker than a gate.
    delay_s = 0.0 if first_of(tags, *ACCESS_KEYS) and not is_private else min(delay_s, GATE_S)
    sign_s = SIGN_DELAY_S.get(tags.get("highway", ""), 0.0)
    facing = first_of(tags, "traffic_signals:direction", "direction")
    delays_s = delay_s + sign_s * (facing != "backward"), delay_s + sign_s * (facing != "forward")
    is_for_customers = "customers" in tags.values() and not node_rules(_as_customer(tags)).ends_only
    ends_only = is_private or has_hours
    return NodeRules(delays_s, ends_only, is_for_customers, schedules, frozenset(notes))


def restriction_kinds(tags: Tags) -> list[tuple[str, When]]:
    """Returns each kind, such as no_left_turn, that binds a car, and when it does."""
    if {name.strip() for name in tags.get("except", "").split(";")} & set(VEHICLES):
        return []
    kinds = [(first_of(tags, *RESTRICTION_KEYS), When(Times.ALWAYS))]
    for key in RESTRICTION_KEYS:
        kinds += [(kind, when_banned(text)) for kind, text in clauses(conditional(tags, key))]
    return [
        (kind, when)
        for kind, when in kinds
        if kind.startswith(("no_", "only_")) and not kind.endswith("_on_red")
        if when.times != Times.NEVER
    ]


def _directions(tags: Tags, notes: set[Note]) -> list[Direction]:
    oneway = first_of(tags, *ONEWAY_KEYS).lower()
    if oneway not in TWO_WAY.union(*CLOSED_BY_ONEWAY.values()):
        oneway = "yes" if any_of(tags, ONE_WAY_BY_DEFAULT) else "no"
    if oneway == "reversible":
        notes.add(Note.REVERSIBLE)
    if oneway not in TWO_WAY and any(conditions_of(tags, key, TWO_WAY) for key in ONEWAY_KEYS):
        notes.add(Note.WEEKLY_ONEWAY)
    directions, at_all_hours = [], []
    for name, closing in CLOSED_BY_ONEWAY.items():
        direction = CLOSED if oneway in closing else _direction(tags, name, notes)
        whens = [when_banned(c) for key in ONEWAY_KEYS for c in conditions_of(tags, key, closing)]
        whens = [when for when in whens if when.times != Times.NEVER and direction != CLOSED]
        schedules = (*direction.ban_schedules, *(when.schedule for when in whens if when.schedule))
        direction = direction._replace(ban_schedules=schedules)
        if is_weekly := any(when.times != Times.DATED for when in whens):
            notes.add(Note.WEEKLY_ONEWAY)
        directions.append(direction._replace(ends_only=True) if is_weekly else direction)
        at_all_hours.append(CLOSED if is_weekly else direction)
    # A road whose flow turns round with the hour would otherwise serve nobody who lives on it.
    return directions if at_all_hours == [CLOSED, CLOSED] else at_all_hours


def _direction(tags: Tags, direction: str, notes: set[Note]) -> Direction:
    highway, is_ferry = tags.get("highway", ""), _is_ferry(tags)
    is_road = highway in SPEED_KMH or (is_ferry and tags.get("ferry") in SPEED_KMH)
    # On a footway or a ferry, access=yes speaks of walkers.
    keys = _directed(ACCESS_KEYS if is_road else VEHICLES, direction)
    bans = conditions_of(tags, "hov", {"designated"})
    if tags.get("seasonal", "no") != "no":
        # It gives no dates, so this ban cannot be read.
        bans.append("out of season")
    if is_ferry:
        # Whoever boards is a customer.
        tags = _as_customer(tags)
    access, schedules = permission(tags, keys, Access.YES if is_road else Access.NO, bans, notes)
    if access == Access.NO:
        notes.add(
            Note.NO_CAR_FERRY if is_ferry else Note.NO_ACCESS if is_road else Note.NOT_FOR_CARS
        )
        return CLOSED
    if _is_for_hov(tags, direction):
        notes.add(Note.HOV)
        return CLOSED
    if is_too_small(tags, direction, notes):
        return CLOSED
    if keeps_hours(tags) and not is_ferry:
        access = min(access, Access.DESTINATION)
        notes.add(Note.WEEKLY_BAN)
    return Direction(
        speed_kmh=FERRY_SPEED_KMH if is_ferry else _speed_kmh(tags, direction, notes),
        ends_only=access != Access.YES,
        is_private_drive=access == Access.PRIVATE and _road_class(tags) == "service",
        is_for_customers="customers" in tags.values()
        and not _direction(_as_customer(tags), direction, set()).ends_only,
        ban_schedules=schedules,
    )


def _as_customer(tags: Tags) -> Tags:
    return {key: "yes" if value == "customers" else value for key, value in tags.items()}


def _is_for_hov(tags: Tags, direction: str) -> bool:
    if lanes := first_of(tags, *_directed(("hov:lanes",), direction)):
        return set(lanes.split("|")) == {"designated"}
    is_for_all = first_of(tags, *VEHICLES) == "yes"
    return first_of(tags, *_directed(("hov",), direction)) == "designated" and not is_for_all


def _speed_kmh(tags: Tags, direction: str, notes: set[Note]) -> float:
    limits = (tags[key] for key in _directed(LIMIT_KEYS + ZONE_KEYS, direction) if key in tags)
    if limit_kmh := next(filter(None, map(speed_limit_kmh, limits)), None):
        speed_kmh = SHARE_OF_MAXSPEED * limit_kmh
    else:
        speed_kmh = SPEED_KMH.get(tags.get("highway", ""), OTHER_SPEED_KMH)
        if first_of(tags, *_directed(LIMIT_KEYS, direction)):
            notes.add(Note.UNREADABLE_LIMIT)
    return min(speed_kmh, *(top.get(tags.get(key, ""), math.inf) for key, top in TOP_KMH.items()))


def _road_class(tags: Tags) -> str:
    if _is_ferry(tags):
        return "ferry"
    highway = tags.get("highway", "")
    if highway in LOCAL:
        return "local"
    return highway.removesuffix("_link") if highway in SPEED_KMH else "service"


def _is_tunnel(tags: Tags) -> bool:
    is_below_ground = tags.get("covered", "no") != "no" and tags.get("layer", "").startswith("-")
    return is_below_ground or any_of(tags, TUNNEL_IF) or any_but(tags, TUNNEL_UNLESS)


def _may_stop(tags: Tags) -> bool:
    # A trunk road may be a high street or a motorway in all but name. On lesser roads, mappers
    # also write foot=no where they have drawn the pavement beside it.
    bars_walkers = tags.get("highway") == "trunk" and tags.get("foot") == "no"
    return not (
        _is_ferry(tags)
        or bars_walkers
        or _is_tunnel(tags)
        or any_of(tags, NO_STOPPING_IF)
        or any_but(tags, NO_STOPPING_UNLESS)
    )


def _is_ferry(tags: Tags) -> bool:
    return tags.get("route") in FERRY_ROUTES


def _directed(keys: tuple[str, ...], direction: str) -> tuple[str, ...]:
    return tuple(name for key in keys for name in (f"{key}:{direction}", key))
