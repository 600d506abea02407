"""The engine's slow reference: every pair of candidate stops, in every pair of gaps.

It follows the words of docs/matching.md and docs/meeting_points.md, and knows no regular routes.
The road under a fix is the engine's choice, which test_tracking.py checks.
"""

import math
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from shunlu.geo import distance_m
from shunlu.matching.order_stops import from_native
from shunlu.matching.tracking import Tracker
from shunlu.roads.weights import NO_BANS, WeightSelector
from tests.matching.engine import NOW, Engine
from tests.matching.reference_car import Car, Rider, given, span
from tests.matching.reference_hours import ReferenceHours
from tests.matching.reference_roads import ONE_MS, ReferenceRoads, metres
from tests.matching.reference_stops import NEAR_TIE, ReferenceStops

ORDER_WINDOW_S = 900
SHARING_CREDIT_S = 120
ONE_S = 1000 * ONE_MS


class ReferenceMatcher:
    def __init__(self, roads, settings, live_speeds=None, now_s=NOW):
        self.roads = ReferenceRoads(roads)
        self.settings = settings
        self.hours = ReferenceHours(roads)
        self.stops = ReferenceStops(roads, self.roads, settings.snap_radius_m)
        self._engine = Engine(roads, now_s=now_s, **dict(settings))
        self._live = None
        if live_speeds:
            self._engine.index.use_live_speeds(live_speeds, now_s)
            selector = WeightSelector(roads).with_live_speeds(live_speeds, now_s)
            live = selector.select(NO_BANS, now_s, now_s)
            self._live = ReferenceRoads(live, live_speeds, self.hours.factor(now_s))
        self.rider_on, self.candidates = cache(self.rider_on), cache(self.candidates)

    def live_roads(self, departure_s, now_s):
        """Returns the roads of a trip that leaves soon, or None if it has the map's own."""
        is_soon = math.floor(departure_s) <= now_s + self.settings.live_horizon_s
        return self._live if is_soon else None

    def position(self, place):
        return self.roads.position(place, self.settings.snap_radius_m)

    def rider(self, order):
        ends = self.stops.ends(order)
        return Rider(
            order,
            ends,
            self.roads.drive(*(end.door for end in ends)),
            *span(order.window, ORDER_WINDOW_S),
            given(order.arrive_by_s, math.inf),
            given(order.dwell_s, self.settings.dwell_s),
        )

    def rider_on(self, live, rider):
        """Returns None if a closure leaves no ride."""
        ends = tuple(end.on(live, self.settings.snap_radius_m) for end in rider.ends)
        doors = [end.door for end in ends]
        direct = live.drive(*doors) if all(doors) else math.inf
        if direct < math.inf:
            return replace(rider, ends=ends, direct=direct) if metres(direct) > 0 else None
        return replace(rider, ends=ends) if any(end.max_walk_m for end in ends) else None

    def walking_further(self, rider, is_pickup, further_m):
        """Returns a booked rider whose stop a closure has moved."""
        further_s = further_m / self.settings.walk_speed_mps
        if not is_pickup:
            return replace(rider, arrive_by_s=rider.arrive_by_s - further_s)
        ready_s = tuple(time_s + further_s for time_s in rider.ready_s)
        return _within_promise(replace(rider, ready_s=ready_s))

    def booked(self, trip):
        """Returns a trip's riders by their ids, and its stops."""
        riders = {order.id: self.rider(order) for order in trip.booked}
        stops, walks_m = [], {id: [0, 0] for id in riders}
        for stop in trip.stops:
            rider, end = riders[stop.order_id], not stop.is_pickup
            stops.append(self.stops.booked(stop, rider.order, rider.ends[end]))
            walks_m[stop.order_id][end] = stops[-1].walk_m
        return {id: self._booked_rider(riders[id], walks_m[id]) for id in riders}, stops

    def _booked_rider(self, rider, walks_m):
        order = rider.order
        rider = self._walking(rider, walks_m, given(order.booked_s, -math.inf))
        window = rider.earliest_s, rider.latest_s
        rider = replace(rider, ready_s=window)
        if not window[0] <= given(order.promised_pickup_s, -1) <= window[1]:
            return rider
        shifts_s = -self.settings.max_pickup_shift_s, self.settings.max_pickup_shift_s
        promised_s = tuple(order.promised_pickup_s + shift_s for shift_s in shifts_s)
        return _within_promise(replace(rider, promised_s=promised_s))

    def _walking(self, rider, walks_m, not_before_s):
        """Turns a rider's times at the doors into those at the stops."""
        first_s, last_s = (walk_m / self.settings.walk_speed_mps for walk_m in walks_m)
        return replace(
            rider,
            earliest_s=max(rider.earliest_s, min(not_before_s, rider.latest_s)) + first_s,
            latest_s=rider.latest_s + first_s,
            arrive_by_s=rider.arrive_by_s - last_s,
        )

    def car(self, trip, now_s):
        return Car(self, trip, now_s)

    def road_under(self, trip, now_s):
        points = self._engine.snapper.trip(trip, now_s).points
        tracker = Tracker(self._engine.cost_model)
        return self.roads.position_at(tracker.locate(points, trip.progress).point)

    def engines_places(self, trip, now_s, *, is_live):
        """Returns where the engine puts a trip's stops, which serves only to break ties."""
        (day,) = self._engine.snapper.trip(trip, now_s).days
        if is_live:
            day = self._engine.cost_model.weighted([day], now_s)[0].trip
        return [from_native(*place) for place, _ in day.stop_places]

    def best(self, car, rider):
        """Returns the feasible insertions with the least objective. Several can tie."""
        return self.feasible(car, rider, NEAR_TIE if rider.order.max_walk_m else 0)

    def feasible(self, car, rider, within=math.inf):
        """Returns the feasible insertions whose objectives are that near the least."""
        if car.live:
            rider = self.rider_on(car.live, rider)
        if car.is_cut_off or not rider or not car.may_take(rider):
            return []
        drive, has_room = cache(car.roads.drive), cache(car.has_room)

        @cache
        def walking(*walks_m):
            return self._walking(rider, walks_m, car.now_s if walks_m[0] else -math.inf)

        @cache
        def may_meet_in_time(gap, position, walk_m):
            leg = drive(car.positions[gap], position)
            return car.may_meet_in_time(walking(walk_m, 0), gap, leg)

        best, least = [], math.inf
        for objective, before, after, pickup, dropoff, ride in self._insertions(car, rider):
            if objective > least + within:
                break
            if not (has_room(rider, before, after + 1) and may_meet_in_time(before, *pickup)):
                continue
            positions = list(car.positions)
            positions.insert(after + 1, dropoff.position)
            positions.insert(before + 1, pickup.position)
            # On live speeds, only a drive knows how much of it is measured.
            known = {} if car.live else {(pickup.position, dropoff.position): ride}
            legs = [known.get(ends) or drive(*ends) for ends in pairwise(positions)]
            walker = walking(pickup.walk_m, dropoff.walk_m)
            if match := car.match(walker, before, after + 1, (pickup, dropoff), legs):
                best.append(match)
                least = min(least, objective)
        return best

    def candidates(self, roads, rider):
        """Returns those of each end, and the cost of the ride between each pair."""
        ends = [end.candidates(roads) for end in rider.ends]
        return ends, roads.table(*map(_positions, ends)) if all(ends) else math.inf

    def _insertions(self, car, rider):
        """Lists by their objective all that keep to the limits on walking and on the detour.

        Its arrays are by the pickup's gap, the drop-off's gap, the pickup and the drop-off.
        """
        roads, places, gap_count = car.roads, tuple(car.positions), len(car.trip.stops) + 1
        own, own_rides = self.candidates(roads, rider)
        # A pickup may be directly after one of the trip's stops, and a drop-off directly before it.
        shared = [
            {
                place - is_dropoff: candidate
                for place in range(1, gap_count)
                if (candidate := self.stops.shared(end, places[place]))
            }
            for is_dropoff, end in enumerate(rider.ends)
        ]
        pickups, dropoffs = ([*own[end], *shared[end].values()] for end in (0, 1))
        if not (pickups and dropoffs):
            return

        positions, count = _positions([*pickups, *dropoffs]), len(pickups)
        there = roads.table(places[:gap_count], positions)
        # A trip with no destination ends at its last stop.
        onward, legs = np.zeros_like(there), np.zeros((gap_count, 1))
        if car.legs:
            onward[: len(car.legs)] = roads.table(positions, places[1:]).T
            legs[: len(car.legs), 0] = car.legs
        rides = np.empty((count, len(dropoffs)))
        rides[: len(own[0]), : len(own[1])] = own_rides
        rides[len(own[0]) :] = there[list(shared[0]), count:]
        rides[:, len(own[1]) :] = onward[list(shared[1]), :count].T
        for first, of_end in zip((len(own[0]), count + len(own[1])), shared, strict=True):
            for column, gap in enumerate(of_end, first):
                elsewhere = np.arange(gap_count) != gap
                there[elsewhere, column] = onward[elsewhere, column] = math.inf

        alone = there + onward - legs
        added = alone[:, None, :count, None] + alone[None, :, None, count:]
        for gap in range(gap_count):
            added[gap, :gap] = math.inf
            added[gap, gap] = there[gap, :count, None] + rides + onward[gap, count:] - legs[gap]
        is_allowed = added < car.most_added_s * ONE_S
        objective = added
        if rider.order.max_walk_m:
            walks_m = np.add.outer(*([each.walk_m for each in end] for end in (pickups, dropoffs)))
            is_allowed &= walks_m <= distance_m(rider.order.pickup, rider.order.dropoff) / 2
            gaps = np.arange(gap_count)[:, None]
            shares = ((there[:, :count] == 0) & (gaps > 0)).astype(int)[:, None, :, None]
            shares = shares + ((onward[:, count:] == 0) & (gaps < gap_count - 1))[None, :, None]
            terms_s = self.settings.walk_weight_s_per_m * walks_m - SHARING_CREDIT_S * shares
            objective = added + ONE_S * terms_s / self.hours.factor(car.earliest_s)
        objectives, indexes = objective[is_allowed], np.argwhere(is_allowed)
        for i in np.argsort(objectives):
            before, after, pickup, dropoff = indexes[i].tolist()
            ride = rides.item(pickup, dropoff)
            yield objectives[i], before, after, pickups[pickup], dropoffs[dropoff], ride


def _within_promise(rider):
    (ready_s, ready_until_s), (from_s, until_s) = rider.ready_s, rider.promised_s
    return replace(rider, earliest_s=max(ready_s, from_s), latest_s=min(ready_until_s, until_s))


def _positions(candidates):
    return tuple(candidate.position for candidate in candidates)
