"""Answers searches, pair checks and trip plans, none of which writes to the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shunlu import _native
from shunlu._native import MatchFilter
from shunlu.errors import InvalidInput, attempt
from shunlu.events.responses import Query
from shunlu.features.attributes import NO_ATTRIBUTES, Attributes
from shunlu.geo import Place
from shunlu.matching.batches import Failure, for_each, only, with_inputs
from shunlu.matching.checks import check_open_order, check_trip, is_same_fix
from shunlu.matching.cost_model import CostModel, WeightedDay
from shunlu.matching.days import SAME_DAY_S, day_ids, one_day, split_day_id, without_dates
from shunlu.matching.index import Index
from shunlu.matching.items import ENDS, Item, Order, Trip
from shunlu.matching.match_points import point_of
from shunlu.matching.obstacles import NEW_ORDER, Obstacle, in_words, off_road
from shunlu.matching.order_stops import as_native
from shunlu.matching.plans import (
    NewStop,
    PlanLeg,
    TripPlan,
    riders_by_leg,
    with_rider,
    with_stops_placed,
)
from shunlu.matching.ranking.options import NO_OPTIONS, SearchOptions
from shunlu.matching.ranking.ranker import RankingContext, RankingRequest
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.result import Ranking
from shunlu.matching.records import not_stored
from shunlu.matching.road_index import index_for
from shunlu.matching.settings import ORDER_WINDOW_S, RIDER_SIDE, MatchingSettings
from shunlu.matching.snapped import Snapped
from shunlu.matching.snapping import Snapper
from shunlu.matching.stored_trips import StoredTrip
from shunlu.stopwatch import Stopwatch

DEFAULT_LIMIT = 20
MAX_LIMIT = 1000

BookedDay = tuple[Trip, _native.Trip]


class SearchRequest(Struct, frozen=True):
    requester: Trip | Order | str
    """An id stands for a stored trip."""
    limit: int
    now_s: float
    options: SearchOptions = NO_OPTIONS
    at: str = "trip."
    """This is the field path that prefixes an error of a trip."""


class Found(NamedTuple):
    ranking: Ranking
    obstacles: list[Obstacle]
    """These are the limits that a driver's trip already breaks."""


class _Placed(Struct):
    request: SearchRequest
    snapped: Snapped[Any]
    days: list[WeightedDay] | None
    """These are a trip's."""
    context: RankingContext
    obstacles: list[Obstacle]


@dataclass(frozen=True)
class FeasiblePair:
    ranking: Ranking
    """This ranking lists only the pair's own match."""
    plan: TripPlan


@dataclass(frozen=True)
class Matcher:
    snapper: Snapper
    index: Index
    rankers: Rankers
    stored_trips: Mapping[str, StoredTrip] = field(default_factory=dict)

    @classmethod
    def empty(
        cls, cost_model: CostModel, settings: MatchingSettings, rankers: Rankers
    ) -> "Matcher":
        """Makes a matcher that follows no store. `add` fills its index."""
        return cls(Snapper(cost_model, settings), index_for(cost_model), rankers)

    @property
    def cost_model(self) -> CostModel:
        return self.snapper.cost_model

    @property
    def settings(self) -> MatchingSettings:
        return self.snapper.settings

    def add(self, item: Item, now_s: float) -> None:
        """Makes an item searchable without storing it."""
        self.index.put(item.KIND, item.id, self.snapper.item(item, now_s))

    def search(
        self, requests: Sequence[SearchRequest | Failure], stopwatch: Stopwatch
    ) -> list[Found | Failure]:
        """Finds the best orders for each trip, and the best trips for each order. Each stage takes
        the whole batch. No answer depends on the rest of its batch.
        """
        placed = for_each(self._place, requests)
        stopwatch.lap("place")
        asked = for_each(self._ranking_request, placed)
        valid = [each for each in asked if isinstance(each, RankingRequest)]
        rankings = iter(self.rankers.rank(valid, stopwatch))
        ranked = [next(rankings) if isinstance(each, RankingRequest) else each for each in asked]
        return for_each(self._found, with_inputs(placed, ranked))

    def match_orders(
        self,
        trip: Trip | str,
        limit: int,
        now_s: float,
        stopwatch: Stopwatch,
        at: str = "trip.",
        options: SearchOptions = NO_OPTIONS,
    ) -> Found:
        return only(self.search([SearchRequest(trip, limit, now_s, options, at)], stopwatch))

    def match_trips(
        self,
        order: Order,
        limit: int,
        now_s: float,
        stopwatch: Stopwatch,
        options: SearchOptions = NO_OPTIONS,
    ) -> Ranking:
        return only(self.search([SearchRequest(order, limit, now_s, options)], stopwatch)).ranking

    def check_pair(
        self,
        trip: Trip,
        order: Order,
        now_s: float,
        booked_days: Sequence[Trip] | None = None,
        offered: Sequence[Place | None] = (None, None),
        pickup_s: float | None = None,
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> FeasiblePair | list[Obstacle]:
        """Returns the match and its plan if the pair is feasible, or else the obstacles.

        `booked_days` are a regular trip's. By default they are those that this process knows.
        `offered` has the pickup point and the drop-off point that the match must have, if any.
        `pickup_s` says which day of a regular trip. By default it is the first that is feasible.
        `attributes` are the request's.
        """
        order = order if order.id else replace(order, id=NEW_ORDER)
        snapped, others = self._with_booked_days(trip, booked_days, now_s)
        days = self.cost_model.weighted([*snapped.days, *(day for _, day in others)], now_s)
        points = [as_native(place) if place else None for place in offered]
        pairs = self.cost_model.pairs(days, self._order(order, now_s).days, now_s, points)
        context = self.ranking_context(trip, snapped, now_s)
        options = _on_day_of(pickup_s) if trip.recurrence and pickup_s is not None else NO_OPTIONS
        request = RankingRequest(
            pairs.search(now_s), context, 1, options._replace(attributes=attributes)
        )
        ranking = only(self.rankers.rank([request], Stopwatch()))
        if ranking.filtered_count:
            message = "The pair does not fit on the day of `pickup_time`, but it does on another."
            return [Obstacle("OUTSIDE_TIME", message)]
        if not ranking.ids:
            return in_words(pairs.obstacles(now_s)) or [Obstacle("NO_DAY", self._no_day())]

        match = ranking.rows[0]
        order = one_day(order, match["pickup_time_s"], ORDER_WINDOW_S)
        matched = days[0]
        for (booked_day, day), weighted in zip(others, days[len(snapped.days) :], strict=True):
            if day.earliest_s <= match["departure_time_s"] <= max(day.latest_s, now_s):
                trip, matched = booked_day, weighted
        if trip.progress:
            # The new stops must not change the road that the car is taken to be on.
            trip = self._tracked(trip, now_s)
        trip = with_stops_placed(self.on_day(trip, match["departure_time_s"]), matched)
        new_stops = [
            NewStop(match[f"{end}_index"], point_of(match, end), float(match[f"{end}_walk_m"]))
            for end in ENDS
        ]
        booked = with_rider(trip, order, new_stops, now_s)
        return FeasiblePair(ranking, self.plan_stored(booked, now_s))

    def plan_trip(self, trip: Trip, now_s: float) -> TripPlan:
        """Plans a trip, or the next day of a regular one. A driver who is late leaves now."""
        check_trip(trip, "trip.")
        if trip.recurrence:
            days = self.snapper.trip(trip, now_s, "trip.").still_open(now_s).days
            if not days:
                raise InvalidInput("NO_DAY", self._no_day(), "trip.recurrence")
            trip = self.on_day(trip, days[0].earliest_s)
        plan = self.plan_stored(trip, now_s)
        if any(obstacle.reason == "NO_ROUTE" for obstacle in plan.obstacles):
            _refuse_unless_booked(trip, "trip.")
        return plan

    def plan_stored(self, trip: Trip, now_s: float) -> TripPlan:
        """Plans a one-off trip that is already validated. A driver who is late leaves now."""
        snapped = self.snapped(self._tracked(trip, now_s), now_s, "trip.")
        (day,) = self.cost_model.weighted(snapped.days, now_s)
        itinerary = _native.Itinerary(day.trip, now_s)
        # No line on these weights leads to a place that is cut off.
        drawn = WeightedDay(snapped.days[0], None) if day.trip.cut_off else day
        legs = zip(itinerary.legs, riders_by_leg(trip), strict=False)
        return TripPlan(
            trip=with_stops_placed(trip, day),
            departure_s=itinerary.departure_s,
            stop_times_s=itinerary.stop_times_s,
            arrival_s=itinerary.arrival_s,
            legs=[PlanLeg(*costs, order_ids) for costs, order_ids in legs],
            total_detour_s=max(itinerary.detour_s, 0),
            obstacles=off_road(snapped.off_road) + in_words(itinerary.broken_limits()),
            route=drawn,
            cost_model=self.cost_model,
        )

    def snapped(self, trip: Trip, now_s: float, at: str = "") -> Snapped[_native.Trip]:
        """Snaps a trip, unless this process already holds the same trip under way."""
        stored = self.stored_trips.get(trip.id)
        if stored and stored.moving == trip and stored.snapped and not stored.snapped.off_road:
            return stored.snapped
        return self.snapper.trip(trip, now_s, at)

    def on_day(self, trip: Trip, time_s: float) -> Trip:
        return one_day(trip, time_s, self.settings.of(trip.scene).window_s)

    def ranking_context(
        self, requester: Item, snapped: Snapped[Any], now_s: float
    ) -> RankingContext:
        if isinstance(requester, Trip):
            topic, scene, user = Order.KIND, requester.scene.value, requester.driver
        else:
            topic, scene, user = Trip.KIND, RIDER_SIDE, requester.rider
        query = Query(
            topic=topic,
            scene=scene,
            user_id=user.id,
            query_id=requester.id,
            cell=snapped.cells[0],
            end_cell=snapped.cells[1],
            starts_s=max(snapped.starts_s, now_s),
            time_s=now_s,
        )
        return RankingContext(
            query,
            snapped.distance_m,
            self.cost_model.zone,
            self.index.cells.numbers,
            requester.attributes,
        )

    def _place(self, request: SearchRequest) -> _Placed:
        requester, now_s, at = request.requester, request.now_s, request.at
        if isinstance(requester, Order):
            order = self._order(requester, now_s)
            return _Placed(request, order, None, self.ranking_context(requester, order, now_s), [])
        if isinstance(requester, Trip):
            trip, (snapped, booked_days) = (
                requester,
                self._with_booked_days(requester, None, now_s, at),
            )
        else:
            (trip, snapped, booked_days), at = self._stored_trip(requester, now_s), ""
        own = [*snapped.days, *(day for _, day in booked_days)] if booked_days else snapped.days
        days, broken = self.cost_model.weighted(own, now_s), []
        if days and all(day.trip.cut_off for day in days):
            _refuse_unless_booked(trip, at)
        if trip.stops or trip.progress or trip.arrive_by_s:
            itinerary = _native.Itinerary(days[0].trip, now_s)
            found = [*itinerary.silence(), *itinerary.broken_limits()]
            broken = off_road(snapped.off_road) + in_words(found)
        return _Placed(request, snapped, days, self.ranking_context(trip, snapped, now_s), broken)

    def _stored_trip(
        self, id: str, now_s: float
    ) -> tuple[Trip, Snapped[_native.Trip], list[BookedDay]]:
        stored = self.stored_trips.get(id)
        if not (stored and stored.record.is_live(now_s)):
            raise not_stored(Trip.KIND, id)
        trip = stored.trip
        if not stored.snapped or stored.snapped.is_regular:
            return trip, *self._with_booked_days(trip, None, now_s, "")
        return trip, stored.snapped.still_open(now_s), []

    def _ranking_request(self, placed: _Placed) -> RankingRequest:
        request = placed.request
        if placed.days is None:
            search = self.index.feasible_trips(placed.snapped.days, request.now_s)
        else:
            search = self.index.feasible_orders(placed.days, request.now_s)
        return RankingRequest(search, placed.context, request.limit, request.options)

    def _found(self, ranked: tuple[_Placed, Ranking]) -> Found:
        placed, ranking = ranked
        snapped = placed.snapped
        if placed.days is None and not (
            ranking.ids or ranking.filtered_count or snapped.is_regular
        ):
            ends = list(zip(snapped.points, ("order.pickup", "order.dropoff"), strict=True))
            self.cost_model.check_open(ends, snapped.closes_s, placed.request.now_s)
        return Found(ranking, placed.obstacles)

    def _with_booked_days(
        self, trip: Trip, booked_days: Sequence[Trip] | None, now_s: float, at: str = "trip."
    ) -> tuple[Snapped[_native.Trip], list[BookedDay]]:
        """Snaps a trip. A regular trip's booked days come back apart, each with its own riders."""
        check_trip(trip, at)
        snapper = self.snapper
        if not trip.recurrence:
            return snapper.trip(self._tracked(trip, now_s), now_s, at).still_open(now_s), []
        if booked_days is None:
            ids = day_ids(trip, self.settings.days_ahead, now_s)
            stored = filter(None, map(self.stored_trips.get, ids))
            booked_days = [each.trip for each in stored if each.record.is_live(now_s)]
        dates = [day for each in booked_days if (day := split_day_id(each.id)[1])]
        attempts = ((each, attempt(snapper.trip, each, now_s)) for each in booked_days)
        return snapper.trip(without_dates(trip, dates), now_s, at).still_open(now_s), [
            (each, snapped.days[0])
            for each, snapped in attempts
            if isinstance(snapped, Snapped) and not snapped.is_regular
        ]

    def _tracked(self, trip: Trip, now_s: float) -> Trip:
        """Fills in the trip's track, using what is stored about the same car."""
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
        return self.snapper.tracked(trip, known if is_earlier else None, now_s)

    def _order(self, order: Order, now_s: float) -> Snapped[_native.Order]:
        check_open_order(order, "order.")
        return self.snapper.order(order, now_s, "order.").still_open(now_s)

    def _no_day(self) -> str:
        return f"The regular route runs on none of the next {self.settings.days_ahead} days."


def _on_day_of(pickup_s: float) -> SearchOptions:
    earliest_s, latest_s = pickup_s - SAME_DAY_S, pickup_s + SAME_DAY_S
    return SearchOptions(MatchFilter(earliest_pickup_s=earliest_s, latest_pickup_s=latest_s))


def _refuse_unless_booked(trip: Trip, at: str) -> None:
    """Refuses a trip that a closure cuts off. One with riders, or under way, gets obstacles."""
    if not (trip.stops or trip.progress):
        field = "destination" if trip.destination else "origin"
        raise InvalidInput("NO_ROUTE", "is cut off by a closed road.", at + field)
