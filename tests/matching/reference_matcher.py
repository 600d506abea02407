"""The engine's slow reference: every pair of gaps, with the rules as docs/matching.md words them.

It drives each plan stop by stop, and finds its departure by trial. It knows no regular routes.
The road under a fix is the engine's choice, which test_tracking.py checks.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order
from shunlu.matching.tracking import Tracker
from tests.matching.engine import Match
from tests.matching.reference_roads import ReferenceRoads, RoadPosition, metres, seconds

MAX_STOPS = 16
ORDER_WINDOW_S = 900
SAME_PLACE_S = 1.5
AT_STOP_M = 25
# A limit that is met exactly holds, though Unix seconds in a float are rounded.
ROUNDING_S = 1e-5
SEARCHED_TO_S = 1e-6


@dataclass(frozen=True, eq=False, slots=True)
class Rider:
    order: Order
    pickup: RoadPosition
    dropoff: RoadPosition
    direct: float
    earliest_s: float
    latest_s: float
    dwell_s: float


class Visit(NamedTuple):
    rider: Rider
    is_pickup: bool

    @property
    def place(self):
        return self.rider.order.pickup if self.is_pickup else self.rider.order.dropoff

    @property
    def position(self):
        return self.rider.pickup if self.is_pickup else self.rider.dropoff


class Run(NamedTuple):
    """Holds the schedule that follows from one departure time."""

    departure_s: float
    times_s: dict[Visit, float]
    on_board_s: dict[Rider, float]
    wait_s: float
    arrival_s: float


class ReferenceMatcher:
    def __init__(self, roads, settings):
        self.roads = ReferenceRoads(roads)
        self.settings = settings
        self.traffic_factor = roads.traffic_factor
        self._snap = roads.snap
        self._tracker = Tracker(RoadCosts(roads, settings))

    def rider(self, order):
        pickup, dropoff = self.roads.position(order.pickup), self.roads.position(order.dropoff)
        dwell_s = _given(order.dwell_s, self.settings.dwell_s)
        window = _span(order.window, ORDER_WINDOW_S)
        if window[0] <= _given(order.promised_pickup_s, -1) <= window[1]:
            shifts_s = -self.settings.max_pickup_shift_s, self.settings.max_pickup_shift_s
            window = [sorted([*window, order.promised_pickup_s + s])[1] for s in shifts_s]
        return Rider(order, pickup, dropoff, self.roads.drive(pickup, dropoff), *window, dwell_s)

    def car(self, trip, now_s):
        return Car(self, trip, now_s)

    def road_under(self, progress, leg):
        """Locates a car that is driving between the places of `leg`."""
        points = [self._snap(place, "place") for place in leg]
        return self.roads.position_at(self._tracker.locate(points, progress).point)

    def is_at(self, car, stop):
        costs = self.roads.drive(car, stop), self.roads.drive(stop, car)
        return any(cost < math.inf and metres(cost) <= AT_STOP_M for cost in costs)


class Car:
    def __init__(self, reference, trip, now_s):
        self.trip = trip
        self._scene = scene = reference.settings.of(trip.scene)
        self._roads = roads = reference.roads
        riders = {order.id: reference.rider(order) for order in trip.booked}
        self._visits = [Visit(riders[stop.order_id], stop.is_pickup) for stop in trip.stops]
        self._on_board = [r for r in riders.values() if r.order.picked_up_s is not None]

        behind = [trip.origin]
        if trip.progress:
            behind += trip.progress.served
            earliest_s = trip.progress.time_s
            latest_s = max(earliest_s, trip.dwell_ends_s)
        else:
            earliest_s, latest_s = _span(trip.window, scene.window_s)
        self._is_silent = trip.progress and now_s - earliest_s > reference.settings.max_silence_s
        self._factor = reference.traffic_factor(earliest_s)
        self.earliest_s, self.latest_s = max(earliest_s, now_s), max(latest_s, now_s)

        leg = [behind[-1], *(visit.place for visit in self._visits), trip.destination][:2]
        behind = [roads.position(place) for place in behind]
        end = [roads.position(trip.destination)] if trip.destination else []
        self._arrived_s = math.inf
        if trip.progress:
            car = reference.road_under(trip.progress, [place for place in leg if place])
            next_positions = [*(visit.position for visit in self._visits), *end][:1]
            car = next(
                (stop for stop in [*next_positions, behind[-1]] if reference.is_at(car, stop)), car
            )
            behind.append(car)
            if self._visits and car is self._visits[0].position:
                self._arrived_s = trip.progress.time_s
        self.positions = [behind[-1], *(visit.position for visit in self._visits), *end]
        self._drives = {ends: roads.drive(*ends) for ends in pairwise(self.positions)}
        self._legs = [self._drives[ends] for ends in pairwise(self.positions)]
        self._driven = sum(roads.drive(*ends) for ends in pairwise(behind))
        self._max_approach_s = _given(trip.max_approach_s, scene.max_approach_s)
        self._spare_s = math.inf
        if end:
            solo_s = self._seconds(roads.drive(behind[0], *end))
            usual_s = max(scene.detour_share * solo_s, scene.min_detour_s)
            spent_s = self._seconds(self._driven + sum(self._legs)) - solo_s
            self._spare_s = max(_given(trip.max_detour_s, usual_s) - spent_s, 0)

        # What the trip already breaks may get no worse.
        soonest = self._run(self._visits, self._legs, self.earliest_s)
        self._soonest_s = soonest.times_s
        self._arrive_by_s = max(_given(trip.arrive_by_s, math.inf), soonest.arrival_s)
        self.as_it_stands = self._best_run(self._visits, self._legs)
        self._max_wait_s = max(scene.max_wait_s, self.as_it_stands.wait_s)

    @cached_property
    def last_pickup_s(self):
        """Assumes the last departure, and all the driving, dwell and waiting that is allowed."""
        further_s = self._spare_s if self.trip.destination else self._max_approach_s
        dwell_s = sum(visit.rider.dwell_s for visit in self._visits)
        driving_s = self._seconds(sum(self._legs)) + further_s
        return self.latest_s + driving_s + dwell_s + self._max_wait_s

    def best(self, rider):
        """Returns the feasible insertions with the least detour. Several can tie."""
        if not self._may_take(rider):
            return []
        drives = dict(self._drives)
        feasible = []
        for before, after in combinations_with_replacement(range(len(self._visits) + 1), 2):
            positions = list(self.positions)
            positions.insert(after + 1, rider.dropoff)
            positions.insert(before + 1, rider.pickup)
            for ends in pairwise(positions):
                if ends not in drives:
                    is_ride = ends == (rider.pickup, rider.dropoff)
                    drives[ends] = rider.direct if is_ride else self._roads.drive(*ends)
            legs = [drives[ends] for ends in pairwise(positions)]
            if match := self._try(rider, before, after + 1, legs):
                feasible.append((sum(legs), match))
        least = min((cost for cost, _ in feasible), default=None)
        return [match for cost, match in feasible if cost == least]

    def _may_take(self, rider):
        order, trip = rider.order, self.trip
        return (
            not self._is_silent
            and len(trip.stops) + 2 <= MAX_STOPS
            and all(order.id != booked.id for booked in trip.booked)
            and self._scene.min_ride_m <= metres(rider.direct) <= self._scene.max_ride_m
            and _may_meet(order.rider, trip.driver)
            and all(tag in trip.driver.offered_tags for tag in order.required_car_tags)
        )

    def _try(self, rider, pickup_index, dropoff_index, legs):
        added = sum(legs) - sum(self._legs)
        if added == math.inf or self._seconds(added) > self._spare_s + ROUNDING_S:
            return None
        approach_s = self._seconds(legs[pickup_index])
        if not self.trip.destination and approach_s > self._max_approach_s + ROUNDING_S:
            return None
        visits = list(self._visits)
        visits.insert(pickup_index, Visit(rider, True))
        visits.insert(dropoff_index, Visit(rider, False))
        if not self._has_room(visits, rider):
            return None
        run = self._best_run(visits, legs)
        if (
            self._is_late(run, ROUNDING_S)
            or run.wait_s > self._max_wait_s + ROUNDING_S
            or any(s > self._max_on_board_s(r) + ROUNDING_S for r, s in run.on_board_s.items())
        ):
            return None
        with_m = metres(self._driven + sum(legs))
        return Match(
            detour_s=max(self._seconds(added), 0),
            detour_m=metres(added),
            pickup_index=pickup_index,
            dropoff_index=dropoff_index,
            departure_time_s=run.departure_s,
            pickup_time_s=run.times_s[visits[pickup_index]],
            dropoff_time_s=run.times_s[visits[dropoff_index]],
            approach_s=approach_s,
            overlap=min(1 - metres(added) / with_m, 1) if self.trip.destination else math.nan,
            shared_fraction=metres(sum(legs[pickup_index + 1 : dropoff_index + 1])) / with_m,
            arrival_time_s=run.arrival_s,
        )

    def _has_room(self, visits, rider):
        """Checks every leg that the rider shares."""
        cabin = set(self._on_board)
        for visit in visits:
            cabin ^= {visit.rider}
            if rider not in cabin:
                continue
            if sum(each.order.seats for each in cabin) > self.trip.seats:
                return False
            for other in cabin - {rider}:
                a, b = rider.order, other.order
                if a.rides_alone or b.rides_alone or not _may_meet(a.rider, b.rider):
                    return False
        return True

    def _best_run(self, visits, legs):
        """Leaving later makes no stop earlier, and no wait or ride longer, so bisection finds
        the last departure that is in time and the first that waits no longer than that one."""

        def run(departure_s):
            return self._run(visits, legs, departure_s)

        if self._is_late(first := run(self.earliest_s), ROUNDING_S) or first.wait_s == 0:
            return first
        last = run(_furthest(self.earliest_s, self.latest_s, lambda s: not self._is_late(run(s))))
        least_s = last.wait_s + SEARCHED_TO_S
        return run(_furthest(last.departure_s, self.earliest_s, lambda s: run(s).wait_s <= least_s))

    def _run(self, visits, legs, departure_s):
        # The dwell of the stop at which the car stands began when it arrived.
        clock_s, wait_s, times_s, on_board_s = min(departure_s, self._arrived_s), 0, {}, {}
        boarded_s = {rider: rider.order.picked_up_s for rider in self._on_board}
        here = []  # The visits so far at the place where the car stands.
        for visit, leg in zip(visits, legs, strict=False):
            rider = visit.rider
            is_far = seconds(leg) > SAME_PLACE_S
            if is_far or Visit(rider, True) in here:
                clock_s += _dwell_s(here)
                here = []
            if is_far or visit not in self._visits:
                clock_s = max(clock_s, departure_s)
            here.append(visit)
            clock_s += self._seconds(leg)
            if visit.is_pickup and clock_s < rider.earliest_s:
                wait_s += max(rider.earliest_s - max(clock_s, departure_s), 0)
                clock_s = rider.earliest_s
            times_s[visit] = clock_s
            if not visit.is_pickup:
                on_board_s[rider] = clock_s - boarded_s[rider]
            boarded_s[rider] = max(clock_s + rider.dwell_s, departure_s)
        if self.trip.destination:
            clock_s = max(clock_s + _dwell_s(here), departure_s) + self._seconds(legs[-1])
        return Run(departure_s, times_s, on_board_s, wait_s, clock_s)

    def _is_late(self, run, by_s=SEARCHED_TO_S):
        for visit, time_s in run.times_s.items():
            rider = visit.rider
            due_s = rider.latest_s if visit.is_pickup else _given(rider.order.arrive_by_s, math.inf)
            if time_s > max(due_s, self._soonest_s.get(visit, 0)) + by_s:
                return True
        return run.arrival_s > self._arrive_by_s + by_s

    def _max_on_board_s(self, rider):
        direct_s = self._seconds(rider.direct)
        usual_s = self._scene.extra_ride_share * direct_s + self._scene.extra_ride_base_s
        promised_s = direct_s + _given(rider.order.max_extra_ride_s, usual_s)
        return max(promised_s, self.as_it_stands.on_board_s.get(rider, 0))

    def _seconds(self, cost):
        return self._factor * seconds(cost)


def _dwell_s(visits):
    return max((visit.rider.dwell_s for visit in visits), default=0)


def _furthest(good_s, towards_s, holds):
    """Finds by bisection how far from `good_s` a condition still holds."""
    if holds(towards_s):
        return towards_s
    while abs(towards_s - good_s) > SEARCHED_TO_S:
        middle_s = (good_s + towards_s) / 2
        good_s, towards_s = (middle_s, towards_s) if holds(middle_s) else (good_s, middle_s)
    return good_s


def _may_meet(a, b):
    return not (a.id and a.id == b.id) and _accepts(a, b) and _accepts(b, a)


def _accepts(requester, other):
    return other.id not in requester.blocked_ids and set(requester.required_tags) <= set(
        other.offered_tags
    )


def _span(window, usual_s):
    return window.earliest_s, _given(window.latest_s, window.earliest_s + usual_s)


def _given(value, default):
    return default if value is None else value
