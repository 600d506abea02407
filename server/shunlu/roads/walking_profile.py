"""Interprets OpenStreetMap's tags for a walker."""

from typing import NamedTuple

from shunlu.roads.access import VEHICLES, Access, Tags, conditional, permission
from shunlu.roads.conditions import clauses
from shunlu.roads.tags import any_but, any_of, first_of, keeps_hours

ROADS = {
    *("trunk", "primary", "secondary", "tertiary"),
    *("trunk_link", "primary_link", "secondary_link", "tertiary_link"),
    *("unclassified", "residential", "road", "living_street", "service"),
}
FOOTPATHS = {"footway", "path", "steps", "pedestrian", "track", "cycleway", "bridleway"}
MOTORWAYS = {"motorway", "motorway_link"}
NEVER_WALKED_IF = {
    "highway": {
        *(*MOTORWAYS, "corridor", "elevator", "via_ferrata"),
        *("construction", "proposed", "abandoned", "razed", "disused"),
    },
    "route": {"ferry", "shuttle_train"},
    **{key: {"yes"} for key in ("impassable", "disused", "abandoned")},
    "sac_scale": {"alpine_hiking", "demanding_alpine_hiking", "difficult_alpine_hiking"},
}
# A building's hours are not known.
NEVER_WALKED_UNLESS = {"construction": {"no", "minor", "widening"}, "indoor": {"no"}}
# These are walked only with a sidewalk, or where `foot` allows it.
FOR_CARS_ONLY_IF = {"motorroad": {"yes"}, "expressway": {"yes"}}
HAS_SIDEWALK_IF = {
    "sidewalk": {"both", "left", "right", "yes"},
    **{f"sidewalk:{side}": {"yes"} for side in ("both", "left", "right")},
}
# These values mean something else for a walker than for a car.
FOR_WALKERS = {
    "foot": {"official": "yes", "use_sidepath": "no", "discouraged": "yes", "unknown": "yes"},
    "access": dict.fromkeys(
        ["foot", "destination", "delivery", "agricultural", "forestry", "unknown"], "yes"
    ),
}
SIDEWALK_IF = {
    **{key: {"sidewalk", "crossing", "traffic_island"} for key in ("footway", "path", "cycleway")},
    "area": {"yes"},
}
NO_DOORS_IF = {"location": {"underground", "underwater", "overground", "overhead", "elevated"}}
NO_DOORS_UNLESS = {
    "tunnel": {"no", "building_passage", "passage", "culvert"},
    "bridge": {"no", "culvert"},
}
LAST_RESORT_IF = {"service": {"parking_aisle"}}
# A car that waits on these blocks them, so they are a last resort even where a footpath ends.
BLOCKED_BY_A_STOP_IF = {
    "service": {"driveway", "drive-through"},
    "junction": {"roundabout", "circular"},
}
PRIVATE_FOR_CARS = {"private", "permit", "residents"}

WALLS = {"wall", "fence", "hedge", "retaining_wall", "city_wall", "ditch", "guard_rail", "yes"}
# A walker passes these whatever `access` says, since it speaks of vehicles there.
STOPS_ONLY_VEHICLES = {"bollard", "block", "kerb", "cycle_barrier", "bus_trap", "sump_buster"}
UNMARKED_CROSSINGS = {"unmarked", "informal", "no"}

NODE_KEYS = ("highway", "barrier", "foot", "access", "foot:conditional")
READ_KEYS = {
    *(*NODE_KEYS, *NEVER_WALKED_IF, *NEVER_WALKED_UNLESS, *FOR_CARS_ONLY_IF, *HAS_SIDEWALK_IF),
    *(*SIDEWALK_IF, *NO_DOORS_IF, *NO_DOORS_UNLESS, *LAST_RESORT_IF, *BLOCKED_BY_A_STOP_IF),
    *(*VEHICLES, "crossing", "locked", "opening_hours"),
}


class WalkingWayRules(NamedTuple):
    is_walked: bool = False
    is_private: bool = False
    is_footpath: bool = False
    # A crossing counts as one too, and so does a square's outline.
    is_sidewalk: bool = False
    has_doors: bool = False
    # A motorway or the like, at ground level, which nobody crosses to reach a way.
    is_motorway: bool = False
    # These speak of meeting points on the way, if a car may stop there.
    is_last_resort: bool = False
    is_blocked_by_a_stop: bool = False
    is_private_for_cars: bool = False
    is_for_destinations: bool = False


class WalkingNodeRules(NamedTuple):
    is_wall: bool = False
    is_private_gate: bool = False
    is_marked_crossing: bool = False
    has_signals: bool = False


def way_rules(tags: Tags) -> WalkingWayRules:
    highway = tags.get("highway")
    is_open = highway in ROADS or highway in FOOTPATHS or highway == "platform"
    if any_of(tags, FOR_CARS_ONLY_IF):
        is_open = any_of(tags, HAS_SIDEWALK_IF)
    access = _access(tags, ("foot", "access") if is_open else ("foot",), is_open)
    if any_of(tags, NEVER_WALKED_IF) or any_but(tags, NEVER_WALKED_UNLESS):
        access = Access.NO
    is_sidewalk = highway in FOOTPATHS and any_of(tags, SIDEWALK_IF)
    has_doors = not any_of(tags, NO_DOORS_IF) and not any_but(tags, NO_DOORS_UNLESS)
    is_motorway = highway in MOTORWAYS or any_of(tags, FOR_CARS_ONLY_IF)
    return WalkingWayRules(
        is_walked=access != Access.NO,
        is_private=access != Access.YES or keeps_hours(tags),
        is_footpath=highway in FOOTPATHS and not is_sidewalk,
        is_sidewalk=is_sidewalk,
        has_doors=has_doors,
        is_motorway=is_motorway and has_doors and access == Access.NO,
        is_last_resort=highway not in ROADS or any_of(tags, LAST_RESORT_IF),
        is_blocked_by_a_stop=any_of(tags, BLOCKED_BY_A_STOP_IF),
        is_private_for_cars=first_of(tags, *VEHICLES, "access") in PRIVATE_FOR_CARS,
        is_for_destinations=_limits_on_cars(tags) == {"destination"},
    )


def node_rules(tags: Tags) -> WalkingNodeRules:
    barrier = tags.get("barrier", "no")
    is_for_all = barrier not in STOPS_ONLY_VEHICLES
    access = _access(tags, ("foot", "access") if is_for_all else ("foot",), barrier not in WALLS)
    is_shut = barrier != "no" and is_for_all and (tags.get("locked") == "yes" or keeps_hours(tags))
    is_crossing = tags.get("highway") == "crossing"
    return WalkingNodeRules(
        # On a crossing, foot=no bars the way over the road and not the road.
        is_wall=access == Access.NO and not is_crossing,
        is_private_gate=access != Access.NO and (access != Access.YES or is_shut),
        is_marked_crossing=is_crossing and tags.get("crossing") not in UNMARKED_CROSSINGS,
        has_signals=tags.get("highway") == "traffic_signals",
    )


def _limits_on_cars(tags: Tags) -> set[str]:
    """Returns the access values that keep some cars out, at any time."""
    keys = (*VEHICLES, "access")
    timed = {value for key in keys for value, _ in clauses(conditional(tags, key))}
    return {first_of(tags, *keys), *timed} - {"", "yes", "permissive"}


def _access(tags: Tags, keys: tuple[str, ...], is_open: bool) -> Access:
    """A way that is closed at some times counts as private at all times."""
    read = tags | {k: values[tags[k]] for k, values in FOR_WALKERS.items() if tags.get(k) in values}
    access, schedules = permission(read, keys, Access.YES if is_open else Access.NO, (), set())
    return min(access, Access.PRIVATE) if schedules else access
