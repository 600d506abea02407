"""A trip in the slow reference, with the limits as docs/matching.md words them.

It drives each plan stop by stop, and finds its departure by trial.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import astuple

from shunlu.matching.items import Order
from tests.matching.engine import Match
from tests.matching.reference_departures import ROUNDING_S, SEARCHED_TO_S, furthest, turning_points
from tests.matching.reference_roads import metres, seconds
from tests.matching.reference_stops import SAME_STOP_M, SHORTEST_WALK_M, End, fastest_directions

MAX_STOPS = 16
SAME_PLACE_S = 1.5
AT_STOP_M = 25


@dataclass(frozen=True, eq=False, slots=True)
class Rider:
    """Its times are those at the car's stops."""

    order: Order
    ends: tuple[End, End]
    direct: float
    earliest_s: float
    latest_s: float
    arrive_by_s: float
    dwell_s: float
    ready_s: tuple[float, float] | None = None
    """A booked rider can be at the stop between these times, whatever was promised."""
    promised_s: tuple[float, float] = (-math.inf, math.inf)


class Visit(NamedTuple):
    rider: Rider
    is_pickup: bool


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


class Car:
    def __init__(self, reference, trip, now_s):
        self.trip = trip
        self._scene = scene = reference.settings.of(trip.scene)
        self.roads = roads = reference.roads
        self._hours, self._reference, self.now_s = reference.hours, reference, now_s
        riders, self._stops = reference.booked(trip)
        self._visits = [Visit(riders[stop.order_id], stop.is_pickup) for stop in trip.stops]
        self._on_board = [r for r in riders.values() if r.order.picked_up_s is not None]

        behind = [trip.origin]
        if trip.progress:
            behind += trip.progress.served
            earliest_s = trip.progress.time_s
            latest_s = max(earliest_s, trip.dwell_ends_s)
        else:
            earliest_s, latest_s = span(trip.window, scene.window_s)
        self._is_silent = trip.progress and now_s - earliest_s > reference.settings.max_silence_s
        self.earliest_s, self.latest_s = max(earliest_s, now_s), max(latest_s, now_s)

        behind = [reference.position(place) for place in behind]
        end = [reference.position(trip.destination)] if trip.destination else []
        _, *ahead = fastest_directions(
            roads,
            [behind[-1:], *(stop.directions(roads) for stop in self._stops), *zip(end)],
            partial(reference.engines_places, trip, now_s, is_live=False),
        )
        self._arrived_s = math.inf
        if trip.progress:
            car = reference.road_under(trip, now_s)
            car = next((at for at in [*ahead[:1], behind[-1]] if _is_at(roads, car, at)), car)
            behind.append(car)
            if self._visits and car is ahead[0]:
                self._arrived_s = trip.progress.time_s
        self.positions = [behind[-1], *ahead]
        self._driven = sum(roads.drive(*ends) for ends in pairwise(behind))
        self._solo = roads.drive(behind[0], *end) if end else 0
        self.live = reference.live_roads(self.earliest_s, now_s)
        self.is_cut_off = self.live and not self._move_to_live_roads(behind[:-1])
        if self.is_cut_off:
            return
        self.legs = [self.roads.drive(*ends) for ends in pairwise(self.positions)]
        self._max_approach_s = given(trip.max_approach_s, scene.max_approach_s)
        self._factors = self._hours.factors(self.earliest_s, self.latest_s + ROUNDING_S)

        # What the trip already breaks may get no worse.
        self._soonest = self._run(self._visits, self.legs, self.earliest_s)
        self.as_it_stands = self._best_run(self._visits, self.legs)
        self._max_wait_s = max(scene.max_wait_s, self.as_it_stands.wait_s)

    def _move_to_live_roads(self, passed):
        """Returns whether the car can still drive its plan."""
        live, radius_m = self.live, self._reference.settings.snap_radius_m
        own, own_positions, self.roads = self.roads, self.positions, live
        car, *end = [live.moved(at, radius_m) for at in own_positions[:: len(self._stops) + 1]]
        stops = [s._replace(position=live.moved(s.position, radius_m)) for s in self._stops]
        if None in (*end, *(stop.position for stop in stops)):
            return False
        choices = [*(stop.directions(live) for stop in stops), *zip(end)]
        if self._arrived_s < math.inf:
            car = choices[0][0] if len(choices[0]) == 1 else stops[0].position
        ahead = choices[0] if choices else []
        is_blocked = not car or (ahead and all(live.drive(car, at) == math.inf for at in ahead))
        if self.trip.progress and own_positions[0].has_heading and is_blocked:
            car = live.anywhere_near(own_positions[0], radius_m)
        if not car:
            return False
        engines = partial(self._reference.engines_places, self.trip, self.now_s, is_live=True)
        _, *ahead = self.positions = fastest_directions(live, [[car], *choices], engines)
        if (legs := sum(live.drive(*ends) for ends in pairwise(self.positions))) == math.inf:
            return False

        riders = {}
        for rider in {visit.rider for visit in self._visits}:
            moved = self._reference.rider_on(live, rider) or rider
            is_on_board = rider.order.picked_up_s is not None
            riders[rider] = rider if is_on_board and moved.direct < rider.direct else moved
        moves = zip(self._visits, self._stops, own_positions[1:], ahead, strict=False)
        for (rider, is_pickup), stop, before, after in moves:
            if stop.walk_m and math.dist(before.point, after.point) > SAME_STOP_M:
                walk_m = self._reference.stops.booked_walk_m(rider.ends[not is_pickup], after)
                further_m = max(walk_m, SHORTEST_WALK_M) - stop.walk_m
                riders[rider] = self._reference.walking_further(riders[rider], is_pickup, further_m)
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
            further_s += factor * max(-self._detour_s(self.legs, 1), 0)
        dwell_s = sum(visit.rider.dwell_s for visit in self._visits)
        driving_s = factor * seconds(sum(self.legs)) + further_s
        return self.latest_s + driving_s + dwell_s + self._max_wait_s

    @cached_property
    def _least_factor(self):
        """No road is driven under a lesser factor before the last pickup."""
        factors = self._hours.factors(self.earliest_s, self.last_pickup_s)
        return min(*factors, self._hours.factor(self.now_s))

    @cached_property
    def most_added_s(self):
        """On the roads' weights, no feasible insertion adds more, whichever roads it takes."""
        if not self.trip.destination:
            return math.inf
        live = [self._hours.factor(self.now_s)] if self.live else []
        longest_s = max(
            (self._allowed_detour_s(factor) + seconds(self._solo - self._driven, factor))
            / min([factor, *live])
            for factor in self._factors
        )
        return longest_s - seconds(sum(self.legs)) + 0.1

    def may_meet_in_time(self, rider, gap, leg):
        """Drives the plan as far as a new pickup. Nothing after that changes its time."""
        visits, legs = [*self._visits[:gap], Visit(rider, True)], [*self.legs[:gap], leg]
        first, last = (self._run(visits, legs, s) for s in (self.earliest_s, self.latest_s))
        is_far = self._least_factor * seconds(leg) > self._max_approach_s + 0.1
        return (
            first.times_s[visits[-1]] <= rider.latest_s + ROUNDING_S
            and last.wait_s <= self._max_wait_s + ROUNDING_S
            and (self.trip.destination or not is_far)
        )

    def may_take(self, rider):
        order, trip = rider.order, self.trip
        return (
            not self._is_silent
            and len(trip.stops) + 2 <= MAX_STOPS
            and all(order.id != booked.id for booked in trip.booked)
            and self._scene.min_ride_m <= metres(rider.direct) <= self._scene.max_ride_m
            and _may_meet(order.rider, trip.driver)
            and all(tag in trip.driver.offered_tags for tag in order.required_car_tags)
        )

    def _visits_with(self, rider, pickup_index, dropoff_index):
        visits = list(self._visits)
        visits.insert(pickup_index, Visit(rider, True))
        visits.insert(dropoff_index, Visit(rider, False))
        return visits

    def match(self, rider, pickup_index, dropoff_index, stops, legs):
        """Returns None unless the plan meets every limit on driving and time."""
        added = sum(legs) - sum(self.legs)
        if not any(self._may_drive(legs, each) for each in self._factors):
            return None
        visits = self._visits_with(rider, pickup_index, dropoff_index)
        if self._fails_at_any_departure(visits, legs):
            return None
        run = self._best_run(visits, legs)
        factor, approach_s = self._factor_of(run), run.legs_s[visits[pickup_index]]
        if (
            not self._may_drive(legs, factor)
            or (not self.trip.destination and approach_s > self._max_approach_s + ROUNDING_S)
            or self._is_late(run, self._soonest, ROUNDING_S)
            or run.wait_s > self._max_wait_s + ROUNDING_S
            or any(self._rides_too_long(run, each) for each in run.on_board_s)
        ):
            return None
        with_m = max(metres(self._driven + sum(legs)), 0.1)
        return Match(
            max(seconds(added, factor), 0),
            metres(added),
            pickup_index,
            dropoff_index,
            run.departure_s,
            run.times_s[visits[pickup_index]],
            run.times_s[visits[dropoff_index]],
            approach_s,
            min(1 - metres(added) / with_m, 1) if self.trip.destination else math.nan,
            metres(sum(legs[pickup_index + 1 : dropoff_index + 1])) / with_m,
            run.arrival_s,
            *(n for at, walk_m in stops for n in (walk_m, *astuple(self.roads.place(at)))),
        )

    def _fails_at_any_departure(self, visits, legs):
        """Leaving later makes no stop earlier and no wait longer, nor under one factor any ride."""
        if self._is_late(self._run(visits, legs, self.earliest_s), self._soonest, ROUNDING_S):
            return True
        last = self._run(visits, legs, self.latest_s)
        return last.wait_s > self._max_wait_s + ROUNDING_S or (
            not self.trip.progress  # A rider who is on board sits through a later departure.
            and any(self._rides_too_long(last, each) for each in last.on_board_s)
            and len(self._hours.factors(self.earliest_s, last.arrival_s)) == 1
        )

    def _may_drive(self, legs, factor):
        return self._detour_s(legs, factor) <= self._allowed_detour_s(factor) + ROUNDING_S

    def _allowed_detour_s(self, factor):
        """A detour that is already too long may grow neither in driving nor in time."""
        factors = factor, self._factor_of(self.as_it_stands)
        spent_s = min(self._detour_s(self.legs, each) for each in factors)
        return max(self._max_detour_s(factor), spent_s)

    def _rides_too_long(self, run, rider):
        before = self.as_it_stands
        was_too_long = before.excess_ride_s.get(rider, 0) > ROUNDING_S
        if was_too_long and run.on_board_s[rider] <= before.on_board_s[rider] + ROUNDING_S:
            return False
        return run.excess_ride_s[rider] > ROUNDING_S

    def has_room(self, rider, pickup_index, dropoff_index):
        """Checks every leg that the rider shares."""
        cabin = set(self._on_board)
        for visit in self._visits_with(rider, pickup_index, dropoff_index):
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

        def is_in_time(departure_s):
            return not self._is_late(run(departure_s), first, SEARCHED_TO_S)

        def excesses_s(departure_s):
            return self._excesses_s(run(departure_s), legs)

        if self._is_late(first := run(self.earliest_s), self._soonest, ROUNDING_S) or not visits:
            return first
        if first.wait_s == 0 and max(self._excesses_s(first, legs)) <= ROUNDING_S:
            return first
        last = run(furthest(self.earliest_s, self.latest_s, is_in_time))
        least_s = last.wait_s + SEARCHED_TO_S
        best_s = furthest(last.departure_s, self.earliest_s, lambda s: run(s).wait_s <= least_s)
        if (
            self.trip.progress
            or max(excesses_s(best_s)) <= ROUNDING_S
            or len(self._hours.factors(self.earliest_s, last.arrival_s)) == 1
        ):
            return run(best_s)

        departures_s = turning_points(self.earliest_s, last.departure_s, excesses_s)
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

    def _is_late(self, run, soonest, by_s):
        """A stop that is late in the `soonest` run may be as late as it is there."""
        for visit, time_s in run.times_s.items():
            rider = visit.rider
            due_s = rider.latest_s if visit.is_pickup else rider.arrive_by_s
            if time_s > max(due_s, soonest.times_s.get(visit, 0)) + by_s:
                return True
        return run.arrival_s > max(given(self.trip.arrive_by_s, math.inf), soonest.arrival_s) + by_s

    def _ride_ends_by_s(self, rider, boarded_s):
        direct_s = self._drive_s(boarded_s, rider.direct)
        usual_s = self._scene.extra_ride_share * direct_s + self._scene.extra_ride_base_s
        return boarded_s + direct_s + given(rider.order.max_extra_ride_s, usual_s)

    def _detour_s(self, legs, factor):
        if not self.trip.destination:
            return 0
        return seconds(self._driven + sum(legs) - self._solo, factor)

    def _max_detour_s(self, factor):
        solo_s, scene = seconds(self._solo, factor), self._scene
        return given(self.trip.max_detour_s, max(scene.detour_share * solo_s, scene.min_detour_s))

    def _factor_of(self, run):
        return self._hours.factor(run.departure_s + ROUNDING_S)

    def _drive_s(self, departure_s, cost):
        return self._hours.arrival_s(departure_s, partial(seconds, cost)) - departure_s


def _is_at(roads, car, stop):
    costs = roads.drive(car, stop), roads.drive(stop, car)
    return any(cost < math.inf and metres(cost) <= AT_STOP_M for cost in costs)


def _dwell_s(visits):
    return max((visit.rider.dwell_s for visit in visits), default=0)


def _may_meet(a, b):
    return not (a.id and a.id == b.id) and _accepts(a, b) and _accepts(b, a)


def _accepts(requester, other):
    return other.id not in requester.blocked_ids and set(requester.required_tags) <= set(
        other.offered_tags
    )


def span(window, usual_s):
    return window.earliest_s, given(window.latest_s, window.earliest_s + usual_s)


def given(value, default):
    return default if value is None else value
