"""Moves the cars of a replay, and tells the book what their drivers' phones would."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from shunlu.matching import life_cycle
from shunlu.matching.book import Book
from shunlu.matching.items import Trip, Window
from shunlu.matching.plans import TripPlan
from shunlu.matching.progress import FixReport, report_progress
from shunlu.matching.replay.car import Car, Visit
from shunlu.store.records import Removal


class Fleet:
    def __init__(self, book: Book) -> None:
        self.cars: dict[str, Car] = {}
        self.visits = defaultdict[str, list[Visit]](list)
        """By order id, these are the pickup and the drop-off that have been made."""
        self._book = book
        self._open_until_s: dict[str, float] = {}
        self._window_ends_s: dict[str, float] = {}

    @property
    def is_idle(self) -> bool:
        return not self._open_until_s

    def add(self, trip: Trip, now_s: float) -> None:
        """Takes a trip that has just been stored. With no riders, it leaves as late as it may."""
        stored = self._book.view.trips[trip.id].snapped
        assert stored
        last_s = self._window_ends_s[trip.id] = stored.closes_s
        alone = self._book.matcher.plan_stored(replace(trip, window=Window(last_s, last_s)), now_s)
        if trip.arrive_by_s and (late_s := alone.arrival_s - trip.arrive_by_s) > 0:
            leaves_s = max(last_s - late_s, stored.starts_s)
            sooner = replace(trip, window=Window(leaves_s, leaves_s))
            alone = self._book.matcher.plan_stored(sooner, now_s)
        self.cars[trip.id] = Car(alone, now_s)
        self._open_until_s[trip.id] = alone.arrival_s

    def follow(self, plan: TripPlan, now_s: float) -> None:
        self.cars[plan.trip.id].follow(plan, now_s)
        # With no destination, the driver waits at the last drop-off until the window has ended.
        waits_until_s = 0 if plan.trip.destination else self._window_ends_s[plan.trip.id]
        self._open_until_s[plan.trip.id] = max(plan.arrival_s, waits_until_s)

    def report_all(self, now_s: float) -> None:
        self.report(list(self._open_until_s), now_s)

    def report(self, trip_ids: Iterable[str], now_s: float) -> None:
        """Completes the stops that these cars have left, and reports where they now are."""
        fixes, ended = list[FixReport](), list[Removal]()
        for id in trip_ids:
            car = self.cars[id]
            while car.visits and car.visits[0].leaves_s <= now_s:
                visit = car.visits.popleft()
                life_cycle.complete_stop(self._book, id, visit.stop, visit.leaves_s, None, now_s)
                self.visits[visit.stop.order_id].append(visit)
            if self._open_until_s[id] <= now_s:
                del self._open_until_s[id]
                ended.append(Removal(Trip.KIND, id))
            elif car.has_left(now_s):
                fixes += self._fixes(car, now_s)
        if ended:
            self._book.remove(ended, now_s)
        report_progress(self._book, fixes, now_s)

    def _fixes(self, car: Car, now_s: float) -> list[FixReport]:
        times_s = [now_s]
        # The dwell at a stop counts from the first fix there.
        if car.visits and (arrives_s := car.visits[0].arrives_s) < now_s:
            moving = self._book.view.trips[car.trip_id].moving
            if not (moving and moving.progress and moving.progress.time_s >= arrives_s):
                times_s.insert(0, arrives_s)
        return [FixReport(car.trip_id, car.place_at(time_s), time_s) for time_s in times_s]
