"""Turns an extract into streets: links, with their speeds, delays, restrictions and bans."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.roads.links import Indices, Links, Mask, where
from shunlu.roads.notes import Note
from shunlu.roads.osm import Extract
from shunlu.roads.private_roads import (
    any_point,
    closed_to_through_traffic,
    enclosed,
    private_drives,
)
from shunlu.roads.profile import FERRY_WAIT_S
from shunlu.roads.restrictions import DatedBan, TurnBans, turn_bans
from shunlu.roads.streets import NO_SEGMENT, ROAD_CLASSES, Streets
from shunlu_kernels.earth import to_space

# A duration that gives any other speed is a slip, such as minutes and seconds for hh:mm.
_SLOWEST_FERRY_KMH, _FASTEST_FERRY_KMH = 0.2, 150


class ImportedStreets(NamedTuple):
    streets: Streets
    ban_schedules: list[str]
    turn_bans: TurnBans
    notes: Counter[Note]
    # By link: the point of the extract at which it starts.
    first_point: Indices


def import_streets(extract: Extract) -> ImportedStreets:
    notes = extract.notes.copy()
    links, may_stop = _needed_links(extract, notes)
    turns = turn_bans(extract.restrictions, links)
    notes[Note.DATED_BAN] += turns.dated_restrictions
    bans = sorted({*turns.dated, *_dated_closures(links)})
    schedules = sorted({ban.schedule for ban in bans})
    number_of = {schedule: number for number, schedule in enumerate(schedules)}

    road_class = links.of_links("road_class", np.uint8)
    is_ferry = road_class == ROAD_CLASSES.index("ferry")
    ends_only = closed_to_through_traffic(links, is_ferry)
    is_enclosed = enclosed(links, ends_only, turns.forbidden)
    notes[Note.ENCLOSED] = int(is_enclosed.sum())

    end_delay_s = links.end_delays_s()
    end_delay_s[_lands(links, is_ferry)] += FERRY_WAIT_S
    streets = Streets(
        way_id=extract.way_id[links.way],
        road_class=road_class,
        may_stop=may_stop,
        is_tunnel=links.of_links("is_tunnel", np.bool_),
        shape_starts=links.shape_starts.astype(np.uint64),
        lat_lng=extract.lat_lng[links.shape_node],
        node_id=extract.node_id[links.shape_node],
        start_junction=np.unique(links.start_node, return_inverse=True)[1].astype(np.uint32),
        speed_kmh=_speeds_kmh(links, is_ferry, notes),
        end_delay_s=end_delay_s,
        ends_only=ends_only | is_enclosed,
        forbidden_starts=np.cumsum([0, *map(len, turns.forbidden)], dtype=np.uint64),
        forbidden=np.array([segment for run in turns.forbidden for segment in run], np.uint32),
        banned=np.array([ban[:2] for ban in bans], np.uint32).reshape(-1, 2),
        ban_schedule=np.array([number_of[ban.schedule] for ban in bans], np.uint32),
    )
    return ImportedStreets(streets, schedules, turns, notes, links.first_point)


def _needed_links(extract: Extract, notes: Counter[Note]) -> tuple[Links, Mask]:
    """Returns the links without needless private drives, and whether a car may stop on each."""
    links = Links(extract, np.ones(len(extract.way_id), np.bool_), np.empty(0, np.int32))
    if not links.of_segments("is_private_drive", np.bool_).any():
        return links, links.of_links("may_stop", np.bool_)
    drives = private_drives(links)
    notes[Note.PRIVATE_DRIVE] = int((~drives.is_kept).sum())
    # Cut again, so that a driveway that is left out leaves no junction in its street.
    links = Links(extract, drives.is_kept, drives.cuts)
    is_beside_street = drives.is_behind[links.way] & ~any_point(links, drives.is_remote)
    return links, links.of_links("may_stop", np.bool_) & ~is_beside_street


def _dated_closures(links: Links) -> Iterator[DatedBan]:
    """Yields the dated bans of ways, and those of nodes as bans on each turn through the node."""
    extract = links.extract
    is_dated = np.array([[bool(d.ban_schedules) for d in r.directions] for r in extract.way_rules])
    rules_of_link = extract.rules_of_way[links.way]
    for segment in where(is_dated[rules_of_link].ravel()).tolist():
        direction = extract.way_rules[rules_of_link[segment // 2]].directions[segment % 2]
        yield from (DatedBan(segment, NO_SEGMENT, each) for each in direction.ban_schedules)
    is_dated = np.array([bool(rules.ban_schedules) for rules in extract.node_rules])
    rules_at_end = extract.rules_of_node[links.end_node]
    for segment in where(is_dated[rules_at_end] & links.is_open).tolist():
        for schedule in extract.node_rules[rules_at_end[segment]].ban_schedules:
            onward = set(links.exits(segment)) - {segment ^ 1}
            yield from (DatedBan(segment, exit, schedule) for exit in onward)


def _speeds_kmh(links: Links, is_ferry: Mask, notes: Counter[Note]) -> NDArray[np.float32]:
    """Returns each segment's speed. A ferry's is its whole way's length over its duration."""
    extract, ferries = links.extract, where(is_ferry)
    is_ferry_way = np.zeros(len(extract.way_id), np.bool_)
    is_ferry_way[links.way[ferries]] = True
    points = where(is_ferry_way[extract.way_of_point])
    ways = extract.way_of_point[points]
    steps = np.diff(to_space(extract.lat_lng[extract.node_of_point[points]]), axis=0)
    # NaN for a way that lacks a node, since its duration is that of more than the file holds.
    steps_m = np.where(ways[1:] == ways[:-1], np.linalg.norm(steps, axis=1), 0)
    lengths_m = np.bincount(ways[1:], steps_m, len(extract.way_id))[links.way[ferries]]
    durations_s = links.of_links("duration_s", np.float64)[ferries]
    timed_kmh = 3.6 * lengths_m / np.where(durations_s > 0, durations_s, np.nan)
    is_timed = (timed_kmh >= _SLOWEST_FERRY_KMH) & (timed_kmh <= _FASTEST_FERRY_KMH)
    notes[Note.NO_DURATION] = len(np.unique(links.way[ferries[~is_timed]]))

    speeds_kmh = links.of_segments("speed_kmh", np.float32)
    speeds_kmh.reshape(-1, 2)[ferries[is_timed]] = timed_kmh[is_timed, None]
    speeds_kmh[~links.is_open] = 0
    return speeds_kmh


def _lands(links: Links, is_ferry: Mask) -> Mask:
    """Finds the ferry segments that end at a road.

    The wait to board is charged there. On the road to the quay it would also delay the cars that
    only drive past, and on every ferry segment it would count more than once.
    """
    is_afloat = np.repeat(is_ferry, 2)
    has_road = np.zeros(len(links.extract.node_id), np.bool_)
    has_road[links.start_node[~is_afloat]] = True
    return is_afloat & has_road[links.end_node]
