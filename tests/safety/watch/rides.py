"""Builds rides on a plane, in metres east and north, and watches with a fake clock."""

from contextlib import closing, contextmanager
from itertools import cycle

import numpy as np

from shunlu.experiments.running import Experiments
from shunlu.geo import Place
from shunlu.models.live import ModelSnapshot
from shunlu.platform import Platform
from shunlu.safety.settings import WatchSettings
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.records import (
    WATCHES,
    Watch,
)
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.safety.watch.watches import Watches
from shunlu.store.sqlite import SqliteStore

START_S = 1_800_000_000  # A multiple of 15, so windows begin at 0, 15, 30...
METRES_A_DEGREE = 111_195


def place(east_m, north_m=0, lng=10):
    return Place(north_m / METRES_A_DEGREE, (lng + east_m / METRES_A_DEGREE + 180) % 360 - 180)


def stop(east_m, north_m=0, **fields):
    return PlannedStop(place(east_m, north_m), **fields)


def drive(*waypoints, every_s=5, start_s=START_S, lng=10):
    """Each waypoint is (seconds, east_m) or (seconds, east_m, north_m)."""
    times_s, easts, norths = np.array([(*each, 0)[:3] for each in waypoints], float).T
    points = []
    for t in np.arange(times_s[0], times_s[-1] + 1, every_s).tolist():
        at = place(*(float(np.interp(t, times_s, each)) for each in (easts, norths)), lng)
        points.append(Point(start_s + t, at.lat, at.lng))
    return points


# Bound for 5 km east at 10 m/s, it turns back at 2 km, goes 3 km the wrong way, and returns.
TURNING_BACK = (0, 0), (210, 2100), (510, -900), (1100, 5000)


def judged(driver, stops=None, riders=None, roads=None, model=None, said=None, **settings):
    trip = WatchedTrip.starting("t", START_S, stops or [stop(5000)])
    trip.add_points(0, driver)
    for rider_id, points in (riders or {}).items():
        trip.add_points(trip.phone_of(rider_id), points)
    if said:
        trip.add_conversation(said)
    AlertDetector(WatchSettings(**settings)).detect(trip, roads, model, may_wait=False)
    return trip.alerts


def timeline(alerts):
    """Gives each alert's kind, and the seconds at which it began, was raised and ended."""
    return [
        (each.kind, *(t and t - START_S for t in (each.start_s, each.time_s, each.end_s)))
        for each in alerts
    ]


@contextmanager
def watching(folder, now_s=START_S, roads=None, models=ModelSnapshot, is_shared=False, **settings):
    with closing(SqliteStore(folder, is_shared=is_shared)) as store:
        platform = Platform(store, Experiments(store, now_s), models, lambda: roads)
        yield Watches(WatchSettings(**settings), platform, now_s)


class Balancer:
    """Sends each call to the next of some processes."""

    def __init__(self, *processes):
        self.processes, self._turns = processes, cycle(processes)

    def __getattr__(self, name):
        return getattr(next(self._turns), name)

    def maintain(self, now_s):
        for watches in self.processes:
            watches.maintain(now_s)


@contextmanager
def two_processes(*arguments, **settings):
    with (
        watching(*arguments, is_shared=True, **settings) as first,
        watching(*arguments, is_shared=True, **settings) as second,
    ):
        yield Balancer(first, second)


def heard(watches, cursor=0):
    """Lists every alert event, as "+kind" or "-kind"."""
    _, events = watches.feed.after(cursor)
    return ["+-"[is_withdrawn] + alert.kind for _, (alert, is_withdrawn) in events]


def stored_trip(folder, id, now_s):
    with closing(SqliteStore(folder, is_shared=True)) as store:
        return Watch.of(store.read(WATCHES.kind, [id], now_s)[id]).trip
