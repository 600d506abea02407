"""The questions that matching answers. None of them changes anything."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput
from shunlu.events.responses import Query
from shunlu.geo import Line
from shunlu.matching.checks import check_open_order, check_trip
from shunlu.matching.days import one_day
from shunlu.matching.index import Index
from shunlu.matching.items import Item, Order, Stop, Trip
from shunlu.matching.obstacles import NEW_ORDER, Obstacle, in_words
from shunlu.matching.placing import Placed
from shunlu.matching.ranking.ranker import Situation
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.settings import ORDER_WINDOW_S, RIDER_SIDE
from shunlu.matching.stopwatch import Stopwatch

DEFAULT_LIMIT = 20
MAX_LIMIT = 1000


@dataclass(frozen=True)
class Plan:
    trip: Trip
    departure_s: float
    stop_times_s: list[float]
    arrival_s: float
    line: Line
    total_detour_s: float
    obstacles: list[Obstacle]


@dataclass(frozen=True)
class Fitted:
    ranking: Ranking
    """Of this one match."""
    plan: Plan


@dataclass(frozen=True)
class Matcher:
    index: Index
    rankers: Rankers

    def match_orders(
        self, trip: Trip, limit: int, now_s: float, watch: Stopwatch, at: str = "trip."
    ) -> tuple[Ranking, list[Obstacle]]:
        """The best orders, and what the trip breaks as it stands."""
        placed = self._trip(trip, now_s, at)
        broken = []
        if trip.stops or trip.progress or trip.arrive_by_s:
            itinerary = _native.Itinerary(placed.days[0], now_s)
            broken = in_words([*itinerary.silence(), *itinerary.broken_limits()])
        watch.lap("place")
        fits = self.index.orders_that_fit(placed.days, now_s)
        watch.lap_search(fits)
        return self._rank(fits, self.situation(trip, placed, now_s), limit, watch), broken

    def match_trips(self, order: Order, limit: int, now_s: float, watch: Stopwatch) -> Ranking:
        placed = self._order(order, now_s)
        watch.lap("place")
        fits = self.index.trips_that_fit(placed.days, now_s)
        watch.lap_search(fits)
        return self._rank(fits, self.situation(order, placed, now_s), limit, watch)

    def check_pair(self, trip: Trip, order: Order, now_s: float) -> Fitted | list[Obstacle]:
        order = order if order.id else replace(order, id=NEW_ORDER)
        placed = self._trip(trip, now_s)
        pairs = _native.Pairs(placed.days, self._order(order, now_s).days, now_s)
        self.index.terrain.measure(pairs)
        ranking = self._rank(pairs.fits(now_s), self.situation(trip, placed, now_s), 1, Stopwatch())
        if not ranking.ids:
            return in_words(pairs.obstacles(now_s)) or [Obstacle("NO_DAY", self._no_day())]

        fit = ranking.rows[0]
        order = one_day(order, fit["pickup_time_s"], ORDER_WINDOW_S)
        stops = list(trip.stops)
        stops.insert(fit["pickup_index"], Stop(order.id, is_pickup=True))
        stops.insert(fit["dropoff_index"], Stop(order.id, is_pickup=False))
        trip = self._on_day(trip, fit["departure_time_s"])
        booked = replace(trip, stops=tuple(stops), booked=(*trip.booked, order))
        return Fitted(ranking, self.plan_stored(booked, now_s))

    def plan_trip(self, trip: Trip, now_s: float) -> Plan:
        """For a regular route, the plan of its next day."""
        days = self._trip(trip, now_s).days
        if not days:
            raise InvalidInput("NO_DAY", self._no_day(), "trip.recurrence")
        return self.plan_stored(self._on_day(trip, days[0].earliest_s), now_s)

    def plan_stored(self, trip: Trip, now_s: float) -> Plan:
        """For a one-off trip that has been checked. If its window has passed, it leaves now."""
        (placed,) = self.index.place.trip(trip, now_s, "trip.").days
        itinerary = _native.Itinerary(placed, now_s)
        return Plan(
            trip=trip,
            departure_s=itinerary.departure_s,
            stop_times_s=itinerary.stop_times_s,
            arrival_s=itinerary.arrival_s,
            line=self.index.terrain.line(placed),
            total_detour_s=max(placed.detour_s, 0),
            obstacles=in_words(itinerary.broken_limits()),
        )

    def situation(self, asker: Item, placed: Placed[Any], now_s: float) -> Situation:
        if isinstance(asker, Trip):
            about = Order.KIND, asker.scene.value, asker.driver.id
        else:
            about = Trip.KIND, RIDER_SIDE, asker.rider.id
        query = Query(*about, asker.id, *placed.cells, placed.starts_s, now_s)
        return Situation(
            query, placed.distance_m, self.index.terrain.zone, self.index.cells.numbers
        )

    def _rank(
        self, fits: _native.Fits, situation: Situation, limit: int, watch: Stopwatch
    ) -> Ranking:
        return self.rankers.of(situation.query).rank(fits, situation, limit, watch)

    def _trip(self, trip: Trip, now_s: float, at: str = "trip.") -> Placed[_native.Trip]:
        check_trip(trip, at)
        return self.index.place.trip(trip, now_s, at).still_open(now_s)

    def _order(self, order: Order, now_s: float) -> Placed[_native.Order]:
        check_open_order(order, "order.")
        return self.index.place.order(order, now_s, "order.").still_open(now_s)

    def _on_day(self, trip: Trip, time_s: float) -> Trip:
        return one_day(trip, time_s, self.index.settings.of(trip.scene).window_s)

    def _no_day(self) -> str:
        return f"The regular route runs on none of the next {self.index.settings.days_ahead} days."
