"""Runs simulated riders and drivers against the real matching engine, on a simulated clock."""

import heapq
import itertools
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.errors import ShunluError
from shunlu.events.event import Event, Kind
from shunlu.events.recorder import Recorder
from shunlu.geo import Place
from shunlu.matching.book import Book
from shunlu.matching.booking import BookingRequest, book_order
from shunlu.matching.items import Order, Trip
from shunlu.matching.matcher import DEFAULT_LIMIT
from shunlu.matching.plans import TripPlan
from shunlu.simulator.demand import Demand, draw_orders
from shunlu.simulator.drivers import Driver, draw_drivers
from shunlu.stopwatch import Stopwatch
from shunlu.units import HOUR_S

# A day's first order or search comes at most this long before its midnight.
LEAD_S = 2 * HOUR_S
_BATCH_S = 60
_MAINTAIN_EVERY_S = 4 * HOUR_S

Action = Callable[[float], object]


class Market:
    """A discrete-event simulation. `maintain` runs the server's background tasks once."""

    def __init__(
        self,
        book: Book,
        recorder: Recorder,
        maintain: Action,
        demand: Demand,
        *,
        orders_a_day: int,
        drivers: int,
        seed: int,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.book = book
        self.dropoffs: ChainMap[str, Place] = ChainMap()
        """This maps the id of each order of the last three days to its drop-off."""
        self._recorder = recorder
        self._maintain = maintain
        self._demand = demand
        self._orders_a_day = orders_a_day
        self._seed = seed
        self._drivers = draw_drivers(demand, drivers, np.random.default_rng(seed))
        self._queue: list[tuple[float, int, Action]] = []
        self._tie_breakers = itertools.count()

    def schedule_day(self, day: date) -> None:
        """Schedules a day's orders and searches. Call it LEAD_S before that day's midnight."""
        midnight_s = midnight_of(day, self.book.matcher.cost_model.zone)
        random = np.random.default_rng([self._seed, day.toordinal()])
        orders = draw_orders(self._demand, self._orders_a_day, midnight_s, random, f"order-{day}")
        self.dropoffs.maps = [{each.id: each.dropoff for each in orders}, *self.dropoffs.maps[:2]]
        batches = defaultdict(list)
        for order, lead_s in zip(
            orders, random.uniform(600, 3600, len(orders)).tolist(), strict=True
        ):
            assert order.window
            batches[(order.window.earliest_s - lead_s) // _BATCH_S * _BATCH_S].append(order)
        for posted_s, batch in batches.items():
            self._at(posted_s, partial(self._post, batch))

        others = self._demand.journeys(len(self._drivers), random)
        # Each driver has a random stream, so a change of ranker leaves the others' draws alone.
        streams = random.spawn(len(others))
        for driver, other, stream in zip(self._drivers, others, streams, strict=True):
            if stream.random() < driver.drive_probability:
                trip = driver.trip(f"trip-{day}-{driver.id}", midnight_s, other, stream)
                assert trip.window
                search_s = trip.window.earliest_s - stream.uniform(300, 1500)
                self._at(search_s, partial(self.search, driver, trip, stream))
        for hours_s in range(0, 24 * HOUR_S, _MAINTAIN_EVERY_S):
            self._at(midnight_s + hours_s, self._maintain)

    def run_until(self, end_s: float) -> None:
        while self._queue and self._queue[0][0] < end_s:
            now_s, _, action = heapq.heappop(self._queue)
            action(now_s)

    def _at(self, time_s: float, action: Action) -> None:
        heapq.heappush(self._queue, (time_s, next(self._tie_breakers), action))

    def _post(self, orders: list[Order], now_s: float) -> None:
        outcomes = self.book.upsert(Order.KIND, orders, now_s)
        self.counts["orders"] += sum(not isinstance(each, ShunluError) for each in outcomes)

    def search(self, driver: Driver, trip: Trip, random: np.random.Generator, now_s: float) -> None:
        """Posts a driver's trip, searches for orders, and schedules the driver's decision."""
        if isinstance(self.book.upsert(Trip.KIND, [trip], now_s)[0], ShunluError):
            return
        ranking, _ = self.book.matcher.match_orders(trip, DEFAULT_LIMIT, now_s, Stopwatch())
        request_id = trip.id.replace("trip", "request", 1)
        self._recorder.responses.add(ranking.response(request_id))
        visit = driver.look_at(ranking.rows, [self.dropoffs[id] for id in ranking.ids], random)
        self.counts.update(searches=1, shown=visit.shown)

        def report(kind: Kind, rows: list[int], time_s: float) -> None:
            events = [
                Event(kind, time_s, ranking.ids[row], request_id=request_id, position=row + 1)
                for row in rows
            ]
            self._recorder.record(events, time_s)

        def decide(time_s: float) -> None:
            report(Kind.CLICKED, visit.clicked, time_s)
            if (row := visit.accepted) is None:
                return
            outcome = book_order(self.book, BookingRequest(trip.id, ranking.ids[row]), time_s)
            # Another driver may have been quicker.
            if isinstance(outcome, TripPlan):
                report(Kind.ACCEPTED, [row], time_s)
                kind, end = (
                    (Kind.CANCELLED, "pickup_time_s")
                    if visit.cancels
                    else (Kind.COMPLETED, "dropoff_time_s")
                )
                self._at(max(float(ranking.rows[row][end]), time_s), partial(report, kind, [row]))
                self.counts.update(["accepted", kind.value])

        report(Kind.SHOWN, list(range(visit.shown)), now_s)
        self._at(now_s + random.uniform(10, 90), decide)


def midnight_of(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()
