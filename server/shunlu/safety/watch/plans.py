"""Tracks a trip's planned stops, and who should be on board on the way to each."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.limits import check_at_most
from shunlu_kernels.trace_points import Rows, project
from shunlu_kernels.trace_windows import STOP

MAX_STOPS, MAX_PLANS = 64, 200

Centre = tuple[float, float, float]


class PlannedStop(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    place: Place
    is_pickup: bool = False
    rider_id: str = ""


class StopPlan(msgspec.Struct, frozen=True, gc=False):
    """These stops were still to be made at that time. With none, the watch is paused."""

    from_s: float
    stops: tuple[PlannedStop, ...]


def checked_plan(from_s: float, stops: Sequence[PlannedStop]) -> StopPlan:
    if not stops:
        raise InvalidInput("BAD_STOPS", "needs one stop or more: the destination.", "stops")
    check_at_most(len(stops), MAX_STOPS, "stops", "stops")
    return StopPlan(from_s, tuple(stops))


def with_plan(plans: tuple[StopPlan, ...], new: StopPlan) -> tuple[StopPlan, ...]:
    """Inserts the plan in time order. A retry changes nothing, even if its time is later."""
    in_force = [plan for plan in plans if plan.from_s <= new.from_s]
    if in_force and in_force[-1].stops == new.stops:
        return plans
    earlier = [plan for plan in in_force if plan.from_s < new.from_s]
    check_at_most(len(plans) + 1, MAX_PLANS, "lists of stops", "trip_id")
    return (*earlier, new, *plans[len(in_force) :])


def centre_of(plans: Sequence[StopPlan]) -> Centre:
    place = plans[0].stops[0].place
    return place.lat, place.lng, math.cos(math.radians(place.lat))


def stop_rows(plans: Sequence[StopPlan], riders: Sequence[str], zero_s: float) -> Rows:
    """Packs the stops for the kernels. Riders' phones are numbered from 1, as in `riders`."""
    centre = centre_of(plans)
    rows: list[tuple[float, ...]] = []
    for plan in plans:
        from_ms, first = round(1000 * (plan.from_s - zero_s)), len(rows)
        rides = [_ride(plan.stops, rider_id) for rider_id in riders]
        for i, stop in enumerate(plan.stops):
            aboard = sum(1 << phone for phone, ride in enumerate(rides, 1) if i in ride)
            x, y = project(stop.place.lat, stop.place.lng, centre)
            rows.append((from_ms, x, y, first, first + len(plan.stops) - 1, aboard))
    return np.array(rows, STOP)


def _ride(stops: Sequence[PlannedStop], rider_id: str) -> range:
    """Returns the stops that this rider rides to. A stop that names no one is anyone's."""
    named = [i for i, stop in enumerate(stops) if stop.rider_id == rider_id or not rider_id]
    unnamed = [i for i, stop in enumerate(stops) if not stop.rider_id]

    def theirs(is_pickup: bool) -> list[int]:
        by_name = [i for i in named if stops[i].is_pickup == is_pickup]
        return by_name or [i for i in unnamed if stops[i].is_pickup == is_pickup]

    return range(min(theirs(True), default=-1) + 1, max(theirs(False), default=-1) + 1)
