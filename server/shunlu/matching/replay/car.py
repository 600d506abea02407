"""A simulated car, which drives its latest plan on the roads, and keeps to its times."""

from bisect import bisect_left, bisect_right
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shunlu.geo import Place, along
from shunlu.matching.items import Stop
from shunlu.matching.plans import TripPlan
from shunlu_kernels.earth import Floats


class Visit(NamedTuple):
    stop: Stop
    arrives_s: float
    starts_s: float
    """The car may have to wait for the rider until this time."""
    leaves_s: float


class Car:
    def __init__(self, plan: TripPlan, now_s: float) -> None:
        self.trip_id = plan.trip.id
        self.track: Floats = np.empty((0, 3))
        """Its rows are (time_s, lat, lng): what the car has driven, and then what it is to."""
        self.visits = deque[Visit]()
        self._times_s: list[float] = []
        self.follow(plan, now_s)

    def follow(self, plan: TripPlan, now_s: float) -> None:
        driven = self.track[: bisect_left(self._times_s, now_s)]
        if len(driven):
            place = self.place_at(now_s)
            driven = np.vstack([driven, (now_s, place.lat, place.lng)])
        self.track = np.vstack([driven, *_timed_legs(plan, now_s)])
        self._times_s = self.track[:, 0].tolist()
        # Nothing follows the last stop of a trip with no destination.
        leaves_s = [*(leg.starts_s for leg in plan.legs[1:]), plan.arrival_s]
        stops = zip(plan.trip.stops, plan.legs, plan.stop_times_s, leaves_s, strict=False)
        self.visits = deque(
            Visit(stop, leg.starts_s + leg.duration_s, starts_s, max(left_s, now_s))
            for stop, leg, starts_s, left_s in stops
        )

    def has_left(self, now_s: float) -> bool:
        return bool(self._times_s) and self._times_s[0] < now_s

    def place_at(self, time_s: float) -> Place:
        """The place has a heading while the car moves."""
        after = min(max(bisect_right(self._times_s, time_s), 1), len(self._times_s) - 1)
        (from_s, *start), (to_s, *end) = self.track[after - 1 : after + 1].tolist()
        if from_s <= time_s < to_s and start != end:
            return along(Place(*start), Place(*end), (time_s - from_s) / (to_s - from_s))
        return Place(*(start if time_s < to_s else end))


def _timed_legs(plan: TripPlan, now_s: float) -> list[Floats]:
    day, roads = plan.route
    if not roads:
        return []
    legs = []
    for leg, ends in zip(plan.legs, pairwise(day.places), strict=True):
        shape = roads.map.timed_shape(*ends)
        times_s = leg.starts_s + leg.duration_s * shape[:, 2] / (shape[-1, 2] or 1)
        legs.append(np.column_stack([np.maximum(times_s, now_s), shape[:, :2]]))
    return legs
