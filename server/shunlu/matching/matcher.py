"""The questions that matching answers. None of them changes anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from shunlu import _native
from shunlu.errors import InvalidInput, attempt
from shunlu.events.responses import Query
from shunlu.geo import Line
from shunlu.matching.checks import check_open_order, check_trip, is_same_fix
from shunlu.matching.days import day_ids, one_day, split_day_id, without_dates
from shunlu.matching.index import Index
from shunlu.matching.items import Item, Order, Stop, Trip
from shunlu.matching.obstacles import NEW_ORDER, Obstacle, in_words, off_road
from shunlu.matching.placing import Placed
from shunlu.matching.ranking.ranker import Situation
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.records import not_stored
from shunlu.matching.settings import ORDER_WINDOW_S, RIDER_SIDE
from shunlu.matching.stored_trips import StoredTrip
from shunlu.stopwatch import Stopwatch

DEFAULT_LIMIT = 20
MAX_LIMIT = 1000

BookedDay = tuple[Trip, _native.Trip]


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
    stored_trips: Mapping[str, StoredTrip] = field(default_factory=dict)

    def match_orders(
        self, trip: Trip, limit: int, now_s: float, watch: Stopwatch, at: str = "trip."
    ) -> tuple[Ranking, list[Obstacle]]:
        """The best orders, and what the trip breaks as it stands."""
        placed, booked_days = self._with_booked_days(trip, None, now_s, at)
        return self._orders_for(trip, placed, booked_days, limit, now_s, watch)

    def match_stored_trip(
        self, id: str, limit: int, now_s: float, watch: Stopwatch
    ) -> tuple[Ranking, list[Obstacle]]:
        stored = self.stored_trips.get(id)
        if not (stored and stored.record.is_live(now_s)):
            raise not_stored(Trip.KIND, id)
        if not stored.placed or stored.placed.is_regular:
            return self.match_orders(stored.trip, limit, now_s, watch, at="")
        placed = stored.placed.still_open(now_s)
        return self._orders_for(stored.trip, placed, [], limit, now_s, watch)

    def match_trips(self, order: Order, limit: int, now_s: float, watch: Stopwatch) -> Ranking:
        placed = self._order(order, now_s)
        watch.lap("place")
        fits = self.index.trips_that_fit(placed.days, now_s)
        watch.lap_search(fits)
        return self._rank(fits, self.situation(order, placed, now_s), limit, watch)

    def check_pair(
        self, trip: Trip, order: Order, now_s: float, booked_days: Sequence[Trip] | None = None
    ) -> Fitted | list[Obstacle]:
        """`booked_days` are those of a regular trip. Default: as this process knows them."""
        order = order if order.id else replace(order, id=NEW_ORDER)
        placed, others = self._with_booked_days(trip, booked_days, now_s)
        days = [*placed.days, *(day for _, day in others)]
        pairs = _native.Pairs(days, self._order(order, now_s).days, now_s)
        self.index.terrain.measure(pairs)
        ranking = self._rank(pairs.fits(now_s), self.situation(trip, placed, now_s), 1, Stopwatch())
        if not ranking.ids:
            return in_words(pairs.obstacles(now_s)) or [Obstacle("NO_DAY", self._no_day())]

        fit = ranking.rows[0]
        order = one_day(order, fit["pickup_time_s"], ORDER_WINDOW_S)
        for booked_day, day in others:
            if day.earliest_s <= fit["departure_time_s"] <= max(day.latest_s, now_s):
                trip = booked_day
        if trip.progress:
            # The new stops must not change the road that the car is taken to be on.
            trip, order = self._tracked(trip, now_s), replace(order, booked_s=now_s)
        stops = list(trip.stops)
        stops.insert(fit["pickup_index"], Stop(order.id, is_pickup=True))
        stops.insert(fit["dropoff_index"], Stop(order.id, is_pickup=False))
        trip = self._on_day(trip, fit["departure_time_s"])
        booked = replace(trip, stops=tuple(stops), booked=(*trip.booked, order))
        return Fitted(ranking, self.plan_stored(booked, now_s))

    def plan_trip(self, trip: Trip, now_s: float) -> Plan:
        """For a regular route, the plan of its next day. A driver who is late leaves now."""
        check_trip(trip, "trip.")
        if not trip.recurrence:
            return self.plan_stored(trip, now_s)
        days = self.index.place.trip(trip, now_s, "trip.").still_open(now_s).days
        if not days:
            raise InvalidInput("NO_DAY", self._no_day(), "trip.recurrence")
        return self.plan_stored(self._on_day(trip, days[0].earliest_s), now_s)

    def plan_stored(self, trip: Trip, now_s: float) -> Plan:
        """For a one-off trip that has been checked. If its window has passed, it leaves now."""
        placed = self.index.place.trip(self._tracked(trip, now_s), now_s, "trip.")
        (day,) = placed.days
        itinerary = _native.Itinerary(day, now_s)
        return Plan(
            trip=trip,
            departure_s=itinerary.departure_s,
            stop_times_s=itinerary.stop_times_s,
            arrival_s=itinerary.arrival_s,
            line=self.index.terrain.line(day),
            total_detour_s=max(day.detour_s, 0),
            obstacles=off_road(placed.off_road) + in_words(itinerary.broken_limits()),
        )

    def situation(self, asker: Item, placed: Placed[Any], now_s: float) -> Situation:
        if isinstance(asker, Trip):
            about = Order.KIND, asker.scene.value, asker.driver.id
        else:
            about = Trip.KIND, RIDER_SIDE, asker.rider.id
        query = Query(*about, asker.id, *placed.cells, max(placed.starts_s, now_s), now_s)
        return Situation(
            query, placed.distance_m, self.index.terrain.zone, self.index.cells.numbers
        )

    def _orders_for(
        self,
        trip: Trip,
        placed: Placed[_native.Trip],
        booked_days: list[BookedDay],
        limit: int,
        now_s: float,
        watch: Stopwatch,
    ) -> tuple[Ranking, list[Obstacle]]:
        broken = []
        if trip.stops or trip.progress or trip.arrive_by_s:
            itinerary = _native.Itinerary(placed.days[0], now_s)
            found = [*itinerary.silence(), *itinerary.broken_limits()]
            broken = off_road(placed.off_road) + in_words(found)
        watch.lap("place")
        days = [*placed.days, *(day for _, day in booked_days)] if booked_days else placed.days
        fits = self.index.orders_that_fit(days, now_s)
        watch.lap_search(fits)
        return self._rank(fits, self.situation(trip, placed, now_s), limit, watch), broken

    def _with_booked_days(
        self, trip: Trip, booked_days: Sequence[Trip] | None, now_s: float, at: str = "trip."
    ) -> tuple[Placed[_native.Trip], list[BookedDay]]:
        """The days of a regular trip that have become trips of their own take riders as those."""
        check_trip(trip, at)
        place = self.index.place
        if not trip.recurrence:
            return place.trip(self._tracked(trip, now_s), now_s, at).still_open(now_s), []
        if booked_days is None:
            ids = day_ids(trip, self.index.settings.days_ahead, now_s)
            stored = filter(None, map(self.stored_trips.get, ids))
            booked_days = [each.trip for each in stored if each.record.is_live(now_s)]
        dates = [day for each in booked_days if (day := split_day_id(each.id)[1])]
        placings = ((each, attempt(place.trip, each, now_s)) for each in booked_days)
        return place.trip(without_dates(trip, dates), now_s, at).still_open(now_s), [
            (each, placed.days[0])
            for each, placed in placings
            if isinstance(placed, Placed) and not placed.is_regular
        ]

    def _tracked(self, trip: Trip, now_s: float) -> Trip:
        """A stored trip that is sent whole is placed with what is known of its car."""
        if not (progress := trip.progress) or progress.track:
            return trip
        stored = self.stored_trips.get(trip.id)
        known = None
        if stored and stored.moving:
            known = stored.moving.progress
            trip = replace(trip, dwell_ends_s=stored.moving.dwell_ends_s)
        if known and known.track and is_same_fix(progress, known):
            return replace(trip, progress=replace(progress, track=known.track))
        is_earlier = known and known.time_s < progress.time_s
        return self.index.place.tracked(trip, known if is_earlier else None, now_s)

    def _rank(
        self, fits: _native.Fits, situation: Situation, limit: int, watch: Stopwatch
    ) -> Ranking:
        return self.rankers.of(situation.query).rank(fits, situation, limit, watch)

    def _order(self, order: Order, now_s: float) -> Placed[_native.Order]:
        check_open_order(order, "order.")
        return self.index.place.order(order, now_s, "order.").still_open(now_s)

    def _on_day(self, trip: Trip, time_s: float) -> Trip:
        return one_day(trip, time_s, self.index.settings.of(trip.scene).window_s)

    def _no_day(self) -> str:
        return f"The regular route runs on none of the next {self.index.settings.days_ahead} days."
