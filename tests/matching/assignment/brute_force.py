"""Tiny random assignments, which the slow reference solves by trying every plan."""

from dataclasses import dataclass
from functools import cached_property

import pytest
from msgspec.structs import replace

from shunlu.errors import InvalidInput, attempt
from shunlu.matching.items import Stop, Window
from shunlu.matching.order_stops import from_native
from tests.matching.engine import NOW, Engine
from tests.matching.random_towns import RandomTown
from tests.matching.reference_cases import are_same_points
from tests.matching.reference_matcher import ORDER_WINDOW_S, ReferenceMatcher

TRIPS, ORDERS = 3, 5
# A trip that most of the town's orders fit has more plans than brute force can try.
POOL, MAX_FITTING = 40, 8


@dataclass(frozen=True)
class TinyCase:
    engine: Engine
    reference: ReferenceMatcher
    trips: list
    orders: list

    @cached_property
    def solved(self):
        return self.engine.assign(self.trips, self.orders)

    @property
    def served_count(self):
        return sum(len(each.riders) for each in self.solved[1])

    def most_riders(self):
        served = {frozenset()}
        for trip in self.trips:
            sets = set(self._sets_of(self._placed(trip), self.orders, set()))
            served = {some | more for some in served for more in sets if not some & more}
        return max(map(len, served))

    def check_plans(self):
        """The reference must allow each insertion, and agree with the plan's times."""
        by_id, (_, assigned) = {order.id: order for order in self.orders}, self.solved
        ids = [id for each in assigned for id in each.order_ids]
        assert len(ids) == len(set(ids))
        for each in assigned:
            # A car that must turn at once is refused, as by Book.
            assert not each.obstacles or "TURN_TOO_SOON" in {o.reason for o in each.obstacles}
            trip = self._placed(each.proposal.day.trip)
            for rider in each.riders:
                order = by_id[rider.order_id]
                points = [from_native(*point) for point in rider.points]
                match, *_ = (
                    match
                    for match in self.reference.best(
                        self.reference.car(trip, NOW), self._rider(order)
                    )
                    if [match.pickup_index, match.dropoff_index] == rider.indices
                    and are_same_points(match.points, points)
                )
                order = replace(order, promised_pickup_s=rider.promised_pickup_s)
                trip = _with_rider(trip, order, match)
            if each.plan and not trip.progress:
                assert each.plan.arrival_s == pytest.approx(match.arrival_time_s, abs=0.01)

    def _sets_of(self, trip, orders, seen):
        if trip.stops in seen:
            return
        seen.add(trip.stops)
        yield frozenset()
        car = self.reference.car(trip, NOW)
        for order in orders:
            others = [each for each in orders if each is not order]
            for match in self.reference.feasible(car, self._rider(order)):
                for more in self._sets_of(_with_rider(trip, order, match), others, seen):
                    yield more | {order.id}

    @cached_property
    def _riders(self):
        return {}

    def _rider(self, order):
        if (key := repr(order)) not in self._riders:
            self._riders[key] = self.reference.rider(order)
        return self._riders[key]

    def _placed(self, trip):
        """Booking fixes the stops that a trip has."""
        return self.engine.plan_trip(trip).trip


def tiny_cases(town: RandomTown, count, live_speeds=None):
    """Each has trips with up to two stops, and orders of which most fit one of them."""
    reference = ReferenceMatcher(town.roads, town.engine().settings, live_speeds)
    pool = [town.order(f"order-{i}") for i in range(POOL)]
    scout = _engine(town, pool, live_speeds)
    for _ in range(count):
        trips, fitting = [], set()
        while len(trips) < TRIPS:
            trip = town.trip(f"trip-{len(trips)}", town.random.choice([0, 0, 0, 1, 2]))
            trip = scout.snapper.tracked(trip, None, NOW)
            found = attempt(scout.match_orders, trip)
            if not isinstance(found, InvalidInput) and 1 < len(found.matches) <= MAX_FITTING:
                trips.append(trip)
                fitting |= found.matches.keys()
        ranked = sorted(pool, key=lambda o: town.random.random() - 0.9 * (o.id in fitting))
        orders = ranked[:ORDERS]
        yield TinyCase(_engine(town, orders, live_speeds), reference, trips, orders)


def _engine(town, orders, live_speeds):
    engine = town.engine(orders)
    engine.index.use_live_speeds(live_speeds, NOW)
    return engine


def _with_rider(trip, order, match):
    stops = list(trip.stops)
    for is_pickup, index, point, walk_m in zip(
        (True, False), match[2:4], match.points, match.walks_m, strict=True
    ):
        stops.insert(index, Stop(order.id, is_pickup, point, walk_m))
    if trip.progress:
        order = replace(order, booked_s=NOW)
    if match.pickup_walk_m and order.window.earliest_s < NOW:
        latest_s = order.window.latest_s or order.window.earliest_s + ORDER_WINDOW_S
        order = replace(order, window=Window(NOW, latest_s))
    return replace(trip, stops=tuple(stops), booked=(*trip.booked, order))
