"""Measures what became of each order and each trip of a replay."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shunlu.matching.items import Order, Trip
from shunlu.matching.replay.dispatch import Played
from shunlu.matching.replay.history import History, Policy, Posting
from shunlu.matching.snapping import Snapper
from shunlu.roads.network import Roads
from shunlu_kernels.earth import Floats, to_space

_NO_TRACK = np.empty((0, 3))


class Ride(NamedTuple):
    """An order that was not served has NaN in each."""

    pickup_s: float = math.nan
    wait_s: float = math.nan
    """This counts from the opening of the window, or a later posting, and leaves out the walk."""
    extra_ride_s: float = math.nan
    walk_m: float = math.nan
    direct_m: float = math.nan


class Drive(NamedTuple):
    """A trip that took no rider has NaN in each."""

    detour_s: float = math.nan
    detour_m: float = math.nan


@dataclass(frozen=True)
class Outcome:
    """Its lists are in the order of the history."""

    policy: Policy
    rides: list[Ride]
    drives: list[Drive]
    tracks: list[Floats]
    """By trip, each is a `Car.track`."""
    on_board_s: list[list[tuple[float, float]]]
    """By trip, these are the times of each rider's pickup and drop-off."""
    refused_count: int
    """So many orders and trips were posted after their windows had passed."""


def outcome_of(
    history: History, policy: Policy, played: Played, roads: Roads, snapper: Snapper
) -> Outcome:
    cars, on_board_s = played.fleet.cars, defaultdict(list)
    for order_id, (pickup, dropoff) in played.fleet.visits.items():
        on_board_s[played.trip_ids[order_id]].append((pickup.starts_s, dropoff.starts_s))
    tracks = [car.track if (car := cars.get(t.item.id)) else _NO_TRACK for t in history.trips]
    return Outcome(
        policy,
        [_ride(each, played, roads, snapper) for each in history.orders],
        [
            _drive(trip, track, roads) if trip.item.id in on_board_s else Drive()
            for trip, track in zip(history.trips, tracks, strict=True)
        ],
        tracks,
        [on_board_s.get(trip.item.id, []) for trip in history.trips],
        played.refused_count,
    )


def _ride(posting: Posting[Order], played: Played, roads: Roads, snapper: Snapper) -> Ride:
    order = posting.item
    if not (visits := played.fleet.visits.get(order.id)):
        return Ride()
    pickup, dropoff = visits
    walks_m = [each.stop.walk_m or 0 for each in visits]
    boarded_s = pickup.starts_s + snapper.dwell_s(order)
    direct_s = roads.drive_s(boarded_s, posting.drive.duration_s)
    return Ride(
        pickup_s=pickup.starts_s,
        wait_s=pickup.starts_s - posting.opens_s - walks_m[0] / snapper.settings.walk_speed_mps,
        extra_ride_s=dropoff.starts_s - boarded_s - direct_s,
        walk_m=sum(walks_m),
        direct_m=posting.drive.distance_m,
    )


def _drive(posting: Posting[Trip], track: Floats, roads: Roads) -> Drive:
    steps_m = np.linalg.norm(np.diff(to_space(track[:, 1:]), axis=0), axis=1)
    # A car that stands is at one place, but for the rounding of its stops.
    driving_s = np.diff(track[:, 0])[steps_m > 0.2].sum()
    solo_s = roads.drive_s(track[0, 0], posting.drive.duration_s)
    return Drive(driving_s - solo_s, steps_m.sum() - posting.drive.distance_m)
