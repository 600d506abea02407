"""Simulated cars that follow their plans to the second, and report noisy fixes to a stored book."""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from shunlu import _native
from shunlu.geo import Place
from shunlu.matching.booking import BookingRequest, book_order
from shunlu.matching.life_cycle import complete_stop
from shunlu.matching.plans import TripPlan
from shunlu.matching.progress import FixReport, report_progress
from shunlu.simulator import trace_driving
from shunlu.simulator.trace_driving import Path
from shunlu.stopwatch import Stopwatch
from shunlu_kernels.trace_points import METRES_A_DEGREE
from tests.matching.reference_car import SAME_PLACE_S

NOISE_M, NOISE_DEG = 10, 15
SEARCH_EVERY_S = 60


@dataclass
class Record:
    """Records what the server reported about one car."""

    fixes: int = 0
    bookings_under_way: int = 0
    broken: set[str] = field(default_factory=set)
    most_added_s: float = 0
    """This is the most that a fix added to the plan's detour or arrival time."""


class Fleet:
    """Cars take the orders with the longest detours, so that their limits are tight. Half of them
    set off with the shortest instead, which leaves room for bookings under way."""

    def __init__(self, book, every_s, *, has_headings, seed=0):
        self.book, self.every_s, self.has_headings = book, every_s, has_headings
        self.random = np.random.default_rng(seed)
        self.driver_on = cache(lambda roads: trace_driving.Car(roads, self.random))

    def drive(self, trips):
        """Drives stored trips, and returns a record of each that found a rider."""
        waiting = sorted(trips, key=lambda trip: -trip.window.earliest_s)
        now_s, cars, records = waiting[-1].window.earliest_s, [], []
        while waiting or cars:
            while waiting and waiting[-1].window.earliest_s <= now_s + self.every_s:
                car = _Car(self, waiting.pop().id)
                if car.take_rider(now_s, np.argmax if len(waiting) % 2 else np.argmin):
                    cars.append(car)
                    records.append(car.record)
            now_s += self.every_s
            cars = [car for car in cars if now_s <= car.path.end_s]
            self._tick([car for car in cars if car.path.start_s <= now_s], now_s)
        return records

    def _tick(self, cars, now_s):
        for car in cars:
            car.complete_stops(now_s)
        errors = report_progress(self.book, [car.fix(now_s) for car in cars], now_s)
        assert not any(errors), errors
        for car in cars:
            car.observe(now_s)
            if self.random.random() < self.every_s / SEARCH_EVERY_S:
                car.record.bookings_under_way += car.take_rider(now_s)


class _Car:
    def __init__(self, fleet, id):
        self._fleet, self._book, self._id = fleet, fleet.book, id
        self.record = Record()

    def take_rider(self, now_s, choose=np.argmax):
        ranking, _ = self._book.matcher.match_orders(self._id, 1000, now_s, Stopwatch())
        if not ranking.ids:
            return False
        order_id = ranking.ids[choose(ranking.rows["detour_s"])]
        plan = book_order(self._book, BookingRequest(self._id, order_id), now_s)
        if not isinstance(plan, TripPlan):
            assert plan[0].reason == "TURN_TOO_SOON", plan
            return False
        self._follow(plan, now_s)
        return True

    def complete_stops(self, now_s):
        while self._completions and self._completions[0][0] <= now_s:
            time_s, stop = self._completions.pop(0)
            complete_stop(self._book, self._id, stop, time_s, None, now_s)

    def fix(self, now_s):
        random = self._fleet.random
        before, here = self.path.places(np.array([now_s - 0.1, now_s]))
        metres = METRES_A_DEGREE * np.array([1, math.cos(math.radians(here[0]))])
        north, east = (here - before) * metres
        heading_deg = None
        if self._fleet.has_headings:
            # The heading of a standing car is noise.
            error_deg = random.normal(0, NOISE_DEG) if north or east else random.uniform(0, 360)
            heading_deg = (math.degrees(math.atan2(east, north)) + error_deg) % 360
        lat, lng = (here + random.normal(0, NOISE_M, 2) / metres).tolist()
        return FixReport(self._id, Place(lat, lng, heading_deg), now_s)

    def observe(self, now_s):
        record, day = self.record, self._weighted(now_s).trip
        itinerary = _native.Itinerary(day, now_s)
        record.fixes += 1
        record.broken |= {each.reason for each in itinerary.broken_limits()}
        record.most_added_s = max(
            record.most_added_s,
            itinerary.detour_s - self._plan.total_detour_s,
            itinerary.arrival_s - self._plan.arrival_s,
        )

    def _weighted(self, now_s):
        view = self._book.view
        return view.cost_model.weighted(view.trips[self._id].snapped.days, now_s)[0]

    def _follow(self, plan, now_s):
        """The driver taps "picked up" or "dropped off" at any moment of the dwell."""
        (day, roads), fleet = self._weighted(now_s), self._fleet
        places, dwell_s = day.places, self._book.view.settings.dwell_s
        path, self._completions = Path.at(plan.departure_s, *places[0].lat_lng), []
        for i, stop in enumerate(plan.trip.stops):
            path = self._driven_on(roads, path, places[i], places[i + 1])
            road = roads.cost(places[i + 1], places[i + 2], "")
            is_near = road.duration_s <= SAME_PLACE_S
            stays = is_near and i + 1 < len(plan.trip.stops)
            begins_s = max(plan.stop_times_s[i], path.end_s)
            leaves_s = max(plan.stop_times_s[i] + (0 if stays else dwell_s), begins_s)
            self._completions.append((fleet.random.uniform(begins_s, leaves_s), stop))
            path = Path(np.vstack([path.rows, [leaves_s, *places[i + 1].lat_lng]]))
        self._plan = plan
        self.path = self._driven_on(roads, path, places[-2], places[-1])

    def _driven_on(self, roads, path, start, end):
        rows = self._fleet.driver_on(roads).drive(start, end, 1).rows
        rows[:, 0] = [roads.drive_s(path.end_s, map_s) for map_s in rows[:, 0]]
        return path.then(Path(rows))
