"""The engine's slow reference: every pair of gaps, with the rules as docs/matching.md words them.

It drives each plan stop by stop, and finds its departure by trial. It knows no regular routes.
The road under a fix is the engine's choice, which test_tracking.py checks.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.items import Order
from shunlu.matching.tracking import Tracker
from shunlu.roads.weights import NO_BANS, WeightSelector
from tests.matching.engine import NOW, Match
from tests.matching.reference_hours import ReferenceHours, steps_between
from tests.matching.reference_roads import ReferenceRoads, RoadPosition, metres, seconds

MAX_STOPS = 16
ORDER_WINDOW_S = 900
SAME_PLACE_S = 1.5
AT_STOP_M = 25
# A limit that is met exactly holds, though Unix seconds in a float are rounded.
ROUNDING_S = 1e-5
SEARCHED_TO_S = 1e-6
TRIED_EVERY_S = 60
LAST_OF_AN_HOUR_S = 1e-3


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
    legs_s: dict[Visit, float]
    on_board_s: dict[Rider, float]
    excess_ride_s: dict[Rider, float]
    """Each ride is this much longer than its limit."""
    wait_s: float
    arrival_s: float


class ReferenceMatcher:
    def __init__(self, roads, settings, live_speeds=None, now_s=NOW):
        self.roads = ReferenceRoads(roads)
        self.settings = settings
        self.hours = ReferenceHours(roads)
        self._snap = roads.snap
        self._tracker = Tracker(RoadCosts(roads, settings))
        self._live = None
        if live_speeds:
            selector = WeightSelector(roads).with_live_speeds(live_speeds, now_s)
            live = selector.select(NO_BANS, now_s, now_s)
            self._live = ReferenceRoads(live, live_speeds, self.hours.factor(now_s))
        self.rider_on = cache(self.rider_on)

    def live_roads(self, departure_s, now_s):
        """Returns the roads of a trip that leaves soon, or None if it has the map's own."""
        is_soon = math.floor(departure_s) <= now_s + self.settings.live_horizon_s
        return self._live if is_soon else None

    def rider_on(self, live, rider):
        """Returns None if a closure leaves no ride."""
        ends = [
            live.moved(end, self.settings.snap_radius_m) for end in (rider.pickup, rider.dropoff)
        ]
        if None in ends or (direct := live.drive(*ends)) == math.inf or metres(direct) == 0:
            return None
        return replace(rider, pickup=ends[0], dropoff=ends[1], direct=direct)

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
        self._hours = reference.hours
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
        self._driven = sum(roads.drive(*ends) for ends in pairwise(behind))
        self._solo = roads.drive(behind[0], *end) if end else 0
        self._reference, self._live = reference, reference.live_roads(self.earliest_s, now_s)
        self.is_cut_off = self._live and not self._move_to_live_roads(behind[:-1])
        if self.is_cut_off:
            return
        self._drives = {ends: self._roads.drive(*ends) for ends in pairwise(self.positions)}
        self._legs = [self._drives[ends] for ends in pairwise(self.positions)]
        self._max_approach_s = _given(trip.max_approach_s, scene.max_approach_s)
        self._factors = self._hours.factors(self.earliest_s, self.latest_s + ROUNDING_S)

        # What the trip already breaks may get no worse.
        soonest = self._run(self._visits, self._legs, self.earliest_s)
        self._soonest_s = soonest.times_s
        self._arrive_by_s = max(_given(trip.arrive_by_s, math.inf), soonest.arrival_s)
        self.as_it_stands = self._best_run(self._visits, self._legs)
        self._max_wait_s = max(scene.max_wait_s, self.as_it_stands.wait_s)

    def _move_to_live_roads(self, passed):
        """Returns whether the car can still drive its plan."""
        live, radius_m = self._live, self._reference.settings.snap_radius_m
        own, own_positions = self._roads, self.positions
        self._roads, self.positions = live, [live.moved(at, radius_m) for at in own_positions]
        car, *ahead = self.positions
        if None in ahead:
            return False
        is_blocked = not car or (ahead and live.drive(car, ahead[0]) == math.inf)
        if self.trip.progress and own_positions[0].has_heading and is_blocked:
            car = self.positions[0] = live.anywhere_near(own_positions[0], radius_m)
        if not car or (legs := sum(live.drive(*e) for e in pairwise(self.positions))) == math.inf:
            return False

        riders = {}
        for rider in {visit.rider for visit in self._visits}:
            moved = self._reference.rider_on(live, rider) or rider
            is_on_board = rider.order.picked_up_s is not None
            riders[rider] = rider if is_on_board and moved.direct < rider.direct else moved
        self._visits = [Visit(riders[visit.rider], visit.is_pickup) for visit in self._visits]
        self._on_board = [riders[rider] for rider in self._on_board]
        if not self.trip.destination:
            return True

        onward, own_onward = (
            live.drive(car, ahead[-1]),
            own.drive(own_positions[0], own_positions[-1]),
        )
        if not self.trip.progress:
            self._solo = legs if onward == math.inf else onward
        elif math.inf not in (onward, own_onward):
            passed, driven, solo = [live.moved(at, radius_m) for at in passed], math.inf, math.inf
            if None not in passed:
                driven = sum(live.drive(*ends) for ends in pairwise([*passed, car]))
                solo = live.drive(passed[0], ahead[-1])
            if math.inf in (driven, solo):
                # The car has then spent the detour that it has on the map's own weights.
                spent = self._driven + own_onward - self._solo
                solo = max(self._driven + onward - spent, 0)
                driven = solo + spent - onward
            self._driven, self._solo = driven, solo
        return True

    @cached_property
    def last_pickup_s(self):
        """Assumes the last departure, and all the driving, dwell and waiting that is allowed."""
        factor = self._hours.greatest
        further_s = self._max_approach_s
        if self.trip.destination:
            further_s = factor * max(self._max_detour_s(each) / each for each in self._factors)
            further_s += factor * max(-self._detour_s(self._legs, 1), 0)
        dwell_s = sum(visit.rider.dwell_s for visit in self._visits)
        driving_s = factor * seconds(sum(self._legs)) + further_s
        return self.latest_s + driving_s + dwell_s + self._max_wait_s

    def best(self, rider):
        """Returns the feasible insertions with the least detour. Several can tie."""
        if self._live:
            rider = self._reference.rider_on(self._live, rider)
        if self.is_cut_off or not rider or not self._may_take(rider):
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
        if added == math.inf or not any(self._may_drive(legs, each) for each in self._factors):
            return None
        visits = list(self._visits)
        visits.insert(pickup_index, Visit(rider, True))
        visits.insert(dropoff_index, Visit(rider, False))
        if not self._has_room(visits, rider):
            return None
        run = self._best_run(visits, legs)
        factor, approach_s = self._factor_of(run), run.legs_s[visits[pickup_index]]
        if (
            not self._may_drive(legs, factor)
            or (not self.trip.destination and approach_s > self._max_approach_s + ROUNDING_S)
            or self._is_late(run, ROUNDING_S)
            or run.wait_s > self._max_wait_s + ROUNDING_S
            or any(self._rides_too_long(run, each) for each in run.on_board_s)
        ):
            return None
        with_m = metres(self._driven + sum(legs))
        return Match(
            detour_s=max(seconds(added, factor), 0),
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

    def _may_drive(self, legs, factor):
        """A detour that is already too long may grow neither in driving nor in time."""
        spent_s = min(
            self._detour_s(self._legs, f) for f in (factor, self._factor_of(self.as_it_stands))
        )
        return self._detour_s(legs, factor) <= max(self._max_detour_s(factor), spent_s) + ROUNDING_S

    def _rides_too_long(self, run, rider):
        before = self.as_it_stands
        was_too_long = before.excess_ride_s.get(rider, 0) > ROUNDING_S
        if was_too_long and run.on_board_s[rider] <= before.on_board_s[rider] + ROUNDING_S:
            return False
        return run.excess_ride_s[rider] > ROUNDING_S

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
        """Leaving later makes no stop earlier and no wait longer, so bisection finds the last
        departure that is in time and the first that waits no longer than that one."""

        def run(departure_s):
            return self._run(visits, legs, departure_s)

        def excesses_s(departure_s):
            return self._excesses_s(run(departure_s), legs)

        if self._is_late(first := run(self.earliest_s), ROUNDING_S) or not visits:
            return first
        if first.wait_s == 0 and max(self._excesses_s(first, legs)) <= ROUNDING_S:
            return first
        last = run(_furthest(self.earliest_s, self.latest_s, lambda s: not self._is_late(run(s))))
        least_s = last.wait_s + SEARCHED_TO_S
        best_s = _furthest(last.departure_s, self.earliest_s, lambda s: run(s).wait_s <= least_s)
        if (
            self.trip.progress
            or max(excesses_s(best_s)) <= ROUNDING_S
            or len(self._hours.factors(self.earliest_s, last.arrival_s)) == 1
        ):
            return run(best_s)

        departures_s = _turning_points(self.earliest_s, last.departure_s, excesses_s)
        feasible = [run(s) for s in departures_s if max(excesses_s(s)) <= ROUNDING_S]
        least_s = min((each.wait_s for each in feasible), default=0) + SEARCHED_TO_S
        return next((each for each in feasible if each.wait_s <= least_s), run(best_s))

    def _excesses_s(self, run, legs):
        """Says by how much the run passes each limit that another departure might meet."""
        excesses_s = [run.wait_s - self._scene.max_wait_s, *run.excess_ride_s.values()]
        if self.trip.destination:
            factor = self._factor_of(run)
            return [*excesses_s, self._detour_s(legs, factor) - self._max_detour_s(factor)]
        pickups = {visit.rider.order.id: visit for visit in run.legs_s if visit.is_pickup}
        booked = [order.id for order in self.trip.booked]
        newest = next((id for id in pickups if id not in booked), None) or booked[-1]
        approach_s = run.legs_s[pickups[newest]] if newest in pickups else 0
        return [*excesses_s, approach_s - self._max_approach_s]

    def _run(self, visits, legs, departure_s):
        # The dwell of the stop at which the car stands began when it arrived.
        clock_s, wait_s = min(departure_s, self._arrived_s), 0
        times_s, legs_s, on_board_s, excess_ride_s = {}, {}, {}, {}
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
            legs_s[visit] = self._drive_s(clock_s, leg)
            clock_s += legs_s[visit]
            if visit.is_pickup and clock_s < rider.earliest_s:
                wait_s += max(rider.earliest_s - max(clock_s, departure_s), 0)
                clock_s = rider.earliest_s
            times_s[visit] = clock_s
            if not visit.is_pickup:
                on_board_s[rider] = clock_s - boarded_s[rider]
                excess_ride_s[rider] = clock_s - self._ride_ends_by_s(rider, boarded_s[rider])
            boarded_s[rider] = max(clock_s + rider.dwell_s, departure_s)
        if self.trip.destination:
            clock_s = max(clock_s + _dwell_s(here), departure_s)
            clock_s += self._drive_s(clock_s, legs[-1])
        return Run(departure_s, times_s, legs_s, on_board_s, excess_ride_s, wait_s, clock_s)

    def _is_late(self, run, by_s=SEARCHED_TO_S):
        for visit, time_s in run.times_s.items():
            rider = visit.rider
            due_s = rider.latest_s if visit.is_pickup else _given(rider.order.arrive_by_s, math.inf)
            if time_s > max(due_s, self._soonest_s.get(visit, 0)) + by_s:
                return True
        return run.arrival_s > self._arrive_by_s + by_s

    def _ride_ends_by_s(self, rider, boarded_s):
        direct_s = self._drive_s(boarded_s, rider.direct)
        usual_s = self._scene.extra_ride_share * direct_s + self._scene.extra_ride_base_s
        return boarded_s + direct_s + _given(rider.order.max_extra_ride_s, usual_s)

    def _detour_s(self, legs, factor):
        if not self.trip.destination:
            return 0
        return seconds(self._driven + sum(legs) - self._solo, factor)

    def _max_detour_s(self, factor):
        solo_s, scene = seconds(self._solo, factor), self._scene
        return _given(self.trip.max_detour_s, max(scene.detour_share * solo_s, scene.min_detour_s))

    def _factor_of(self, run):
        return self._hours.factor(run.departure_s + ROUNDING_S)

    def _drive_s(self, departure_s, cost):
        return self._hours.arrival_s(departure_s, partial(seconds, cost)) - departure_s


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


def _turning_points(first_s, last_s, excesses_s):
    """Lists in order the departures at which a limit may begin or cease to hold, by trial."""
    steps_s = steps_between(first_s, last_s)
    tried_s = {first_s, last_s, *range(math.ceil(first_s), math.ceil(last_s), TRIED_EVERY_S)}
    tried_s |= {*steps_s, *(max(step_s - LAST_OF_AN_HOUR_S, first_s) for step_s in steps_s)}
    at = {s: excesses_s(s) for s in tried_s}
    # Between two near misses, a limit may hold for a few seconds only.
    gaps = list(pairwise(sorted(at)))
    for a_s, b_s in gaps:
        misses_s = max(at[a_s]), max(at[b_s])
        if min(misses_s) > ROUNDING_S and max(sum(misses_s), 1) < b_s - a_s:
            middle_s = (a_s + b_s) / 2
            at[middle_s] = excesses_s(middle_s)
            gaps += [(a_s, middle_s), (middle_s, b_s)]
    holds = {s: [excess_s <= ROUNDING_S for excess_s in each] for s, each in at.items()}
    found_s = set(at)
    for a_s, b_s in pairwise(sorted(at)):
        for i, (at_a, at_b) in enumerate(zip(holds[a_s], holds[b_s], strict=True)):
            if at_a != at_b and b_s - a_s > 2 * LAST_OF_AN_HOUR_S:
                ends_s = (a_s, b_s) if at_a else (b_s, a_s)
                found_s.add(_furthest(*ends_s, lambda s, i=i: excesses_s(s)[i] <= SEARCHED_TO_S))
    return sorted(found_s)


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
