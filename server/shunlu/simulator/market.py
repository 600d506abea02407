"""Plays days of riders and drivers against the real engine, on a clock of its own."""

import heapq
import itertools
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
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
from shunlu.matching.matcher import DEFAULT_LIMIT, TripPlan
from shunlu.simulator.demand import Demand, draw_orders
from shunlu.simulator.drivers import Driver, draw_drivers
from shunlu.stopwatch import Stopwatch
from shunlu.units import HOUR_S

# Nothing of a day happens earlier than this before its midnight.
LEAD_S = 2 * HOUR_S
_BATCH_S = 60
_TIDY_EVERY_S = 4 * HOUR_S

Action = Callable[[float], object]


@dataclass(frozen=True)
class Town:
    demand: Demand
    zone: ZoneInfo
    orders_a_day: int
    drivers: int
    seed: int


class Market:
    def __init__(self, town: Town, book: Book, recorder: Recorder, tidy: Action) -> None:
        self.counts: Counter[str] = Counter()
        self._town = town
        self._book = book
        self._recorder = recorder
        self._tidy = tidy
        self._drivers = draw_drivers(town.demand, town.drivers, np.random.default_rng(town.seed))
        self._dropoffs: list[dict[str, Place]] = []  # By day, the latest first.
        self._agenda: list[tuple[float, int, Action]] = []
        self._turns = itertools.count()

    def plan(self, day: date) -> None:
        """It must be planned LEAD_S before it begins."""
        town, midnight_s = self._town, midnight_of(day, self._town.zone)
        random = np.random.default_rng([town.seed, day.toordinal()])
        orders = draw_orders(town.demand, town.orders_a_day, midnight_s, random, f"order-{day}")
        self._dropoffs = [{order.id: order.dropoff for order in orders}, *self._dropoffs[:2]]
        batches = defaultdict(list)
        for order, lead_s in zip(
            orders, random.uniform(600, 3600, len(orders)).tolist(), strict=True
        ):
            assert order.window
            batches[(order.window.earliest_s - lead_s) // _BATCH_S * _BATCH_S].append(order)
        for posted_s, batch in batches.items():
            self._at(posted_s, partial(self._post, batch))

        others = town.demand.journeys(len(self._drivers), random)
        for driver, other, own in zip(
            self._drivers, others, random.spawn(len(others)), strict=True
        ):
            # Each has their own chance, so a change of ranker leaves the others' days alone.
            if own.random() < driver.drives_share:
                trip = driver.trip(f"trip-{day}-{driver.id}", midnight_s, other, own)
                assert trip.window
                self._at(
                    trip.window.earliest_s - own.uniform(300, 1500),
                    partial(self._search, driver, trip, own),
                )
        for hours_s in range(0, 24 * HOUR_S, _TIDY_EVERY_S):
            self._at(midnight_s + hours_s, self._tidy)

    def play_until(self, end_s: float) -> None:
        while self._agenda and self._agenda[0][0] < end_s:
            now_s, _, action = heapq.heappop(self._agenda)
            action(now_s)

    def _at(self, time_s: float, action: Action) -> None:
        heapq.heappush(self._agenda, (time_s, next(self._turns), action))

    def _post(self, orders: list[Order], now_s: float) -> None:
        outcomes = self._book.upsert(Order.KIND, orders, now_s)
        self.counts["orders"] += sum(not isinstance(each, ShunluError) for each in outcomes)

    def _search(
        self, driver: Driver, trip: Trip, random: np.random.Generator, now_s: float
    ) -> None:
        if isinstance(self._book.upsert(Trip.KIND, [trip], now_s)[0], ShunluError):
            return
        ranking, _ = self._book.matcher.match_orders(trip, DEFAULT_LIMIT, now_s, Stopwatch())
        request_id = trip.id.replace("trip", "request", 1)
        self._recorder.responses.add(ranking.response(request_id))
        dropoffs = ChainMap(*self._dropoffs)
        visit = driver.look_at(ranking.rows, [dropoffs[id] for id in ranking.ids], random)
        self.counts.update(searches=1, shown=visit.seen)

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
            # Another driver may have been quicker.
            if isinstance(
                book_order(self._book, BookingRequest(trip.id, ranking.ids[row]), time_s), TripPlan
            ):
                report(Kind.ACCEPTED, [row], time_s)
                kind, end = (
                    (Kind.CANCELLED, "pickup_time_s")
                    if visit.cancels
                    else (Kind.COMPLETED, "dropoff_time_s")
                )
                self._at(max(float(ranking.rows[row][end]), time_s), partial(report, kind, [row]))
                self.counts.update(["accepted", kind.value])

        report(Kind.SHOWN, list(range(visit.seen)), now_s)
        self._at(now_s + random.uniform(10, 90), decide)


def midnight_of(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()
