"""Candidate generation: from a traveller's state to a shortlist and its ranking features."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.travel.actions import FACETS
from shunlu.travel.calendar import TIME_FEATURES, Calendar
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.interests import interest_weight
from shunlu.travel.points import NOWHERE, first_known, point_of
from shunlu.travel.popularity import Popularity, PopularityTable
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.state import STATE_FEATURES, TravellerState, Whereabouts, state_of
from shunlu.travel.towers import Towers, user_tokens
from shunlu.travel.traveller import ActionGroup, Traveller
from shunlu.travel.trips import Phase, TravelTrip, end_of
from shunlu.units import DAY_S
from shunlu_kernels import travel_features
from shunlu_kernels.earth import Floats
from shunlu_kernels.travel_history import Float32Array, Indices, Point, latest_actions
from shunlu_kernels.travel_recall import FILTER, shortlist

CONTEXT = (*STATE_FEATURES, *TIME_FEATURES)
FEATURES = (*travel_features.HISTORY, *travel_features.ITEMS, *travel_features.STATE, *CONTEXT)

_NO_ROWS = np.zeros(0, np.int64)
_NO_VECTORS = np.zeros((1, 0), np.float32)


@dataclass(frozen=True)
class RecommendQuery:
    limit: int = 10
    place: Place | None = None
    trip: TravelTrip | None = None
    """A trip that is being planned takes the place of any booked one."""
    anywhere: bool = False
    category: str = ""
    only_new: bool = False


class QueryContext(NamedTuple):
    """What recall and ranking know about the user and the time of one query."""

    query: RecommendQuery
    state: TravellerState
    trip: TravelTrip | None
    """Items must be reachable during this trip."""
    focus: Point
    """Distances are measured from this point, which is the trip's place or else the user's."""
    features: Float32Array
    """These are the values of CONTEXT."""

    def tower_inputs(self) -> tuple[Float32Array, list[str], Indices, Float32Array]:
        state = self.state
        tokens = user_tokens(state, self.focus, self.trip.destination if self.trip else "")
        latest, features = latest_actions(state.action_array, state.rows, self.focus, state.now_s)
        return self.features, tokens, latest, features


@dataclass(frozen=True)
class Recall:
    """The stages before the ranker. The server and the trainer run the same ones."""

    catalogue: Catalogue
    calendar: Calendar
    prior: Floats
    """These are the items' decayed counts at the end of training."""
    towers: Towers | None

    @cached_property
    def prior_totals(self) -> list[float]:
        return list(self.prior.sum(axis=1).tolist())

    def context(self, traveller: Traveller, query: RecommendQuery, now_s: float) -> QueryContext:
        state = state_of(traveller, self.catalogue, self.calendar, now_s, query.place)
        trip = None
        if query.trip:
            trip = state.trip = query.trip
            state.phase = Phase.BEFORE if now_s < trip.start_s else Phase.DURING
            state.purpose = trip.purpose(self.calendar)
        elif not query.anywhere and state.phase in (Phase.BEFORE, Phase.DURING):
            trip = state.trip
        there = self._trip_point(trip)
        if query.trip and query.trip.destination and isnan(there[0]):
            message = (
                f"no item with a place is in {query.trip.destination[:64]!r}. Give trip.place."
            )
            raise InvalidInput("UNKNOWN_DESTINATION", message, "trip.destination")
        # During a trip the user may have moved on from where it was booked, or never have left.
        is_there = not query.trip and state.phase is Phase.DURING
        is_there = is_there and state.whereabouts is Whereabouts.AWAY
        focus = first_known(state.here, there) if is_there else first_known(there, state.here)
        features = np.array([*state.features(), *self.calendar.time_features(now_s)], np.float32)
        return QueryContext(query, state, trip, focus, features)

    def user_embedding(self, context: QueryContext) -> Float32Array:
        return self.towers.user_embedding(*context.tower_inputs()) if self.towers else _NO_VECTORS

    def candidates(
        self, context: QueryContext, popularity: Popularity, settings: RecommendSettings
    ) -> tuple[Indices, Indices, Float32Array]:
        """Returns the shortlist's catalogue rows, with each one's channels and features."""
        table = popularity.table(self.catalogue, context.state.now_s)
        embedding = self.user_embedding(context)
        rows, channels = self.shortlist(context, embedding, table, settings)
        return rows, channels, self.features(context, embedding, table, rows)

    def shortlist(
        self,
        context: QueryContext,
        embedding: Float32Array,
        table: PopularityTable,
        settings: RecommendSettings,
    ) -> tuple[Indices, Indices]:
        """Returns items that pass every filter, and a bit mask of the channels that found each."""
        state, size = context.state, max(settings.shortlist, context.query.limit)
        repeats = 0 if context.query.only_new else round(size * settings.repeats_share)
        similar = round((size - repeats) * settings.towers_share)
        # The search fetches twice the shortlist, since filters and repeats will remove some.
        towers = self.towers
        neighbours = towers.index.search(embedding, 2 * size)[0] if towers and similar else _NO_ROWS
        return shortlist(
            state.action_array,
            state.rows,
            self.catalogue.records,
            table.closed,
            np.array(self._booked_rows(state, settings), np.int64),
            neighbours,
            table.counts[2],
            self.prior[2],
            table.blend_weights(self.prior_totals, state.now_s)[2],
            np.array([self._filter(context, settings)], FILTER),
            context.focus,
            (repeats, similar, size),
            state.now_s,
        )

    def features(
        self, context: QueryContext, embedding: Float32Array, table: PopularityTable, rows: Indices
    ) -> Float32Array:
        state = context.state
        return travel_features.candidate_features(
            state.action_array,
            state.rows,
            self.catalogue.records,
            rows,
            self.towers.index.vectors if self.towers else _NO_VECTORS,
            embedding[0],
            table.counts,
            self.prior,
            np.array(table.blend_weights(self.prior_totals, state.now_s)),
            np.array(self._searched_topics(state), np.float64),
            context.focus,
            state.home,
            state.price_rank,
            context.features,
            state.now_s,
        )

    def _booked_rows(self, state: TravellerState, settings: RecommendSettings) -> list[int]:
        rows, undated_s = self.catalogue.rows, settings.undated_booking_days * DAY_S
        return [
            rows[booking.item_id]
            for booking in state.bookings
            if booking.item_id in rows
            if (
                max(state.now_s - booking.time_s, 0) < undated_s
                if booking.start_s is None
                else state.now_s < end_of(booking.start_s, booking.end_s)
            )
        ]

    def _trip_point(self, trip: TravelTrip | None) -> Point:
        if trip is None:
            return NOWHERE
        centre = self.catalogue.centres.get(trip.destination, NOWHERE)
        return first_known(point_of(trip.place), centre)

    def _filter(self, context: QueryContext, settings: RecommendSettings) -> tuple[float, ...]:
        query, trip, now_s = context.query, context.trip, context.state.now_s
        category = self.catalogue.codes.get(("category", query.category), -1)
        if query.category and category < 0:
            message = f"no item of the catalogue is a {query.category[:64]!r}."
            raise InvalidInput("UNKNOWN_CATEGORY", message, "category")
        dates_s = (max(trip.start_s, now_s), trip.end_s) if trip else (now_s, inf)
        centre = NOWHERE if isnan(self._trip_point(trip)[0]) else context.focus
        return *centre, settings.reach_m / 1000, *dates_s, category, query.only_new

    def _searched_topics(self, state: TravellerState) -> list[float]:
        return [
            value
            for search in state.traveller.groups[ActionGroup.SEARCHES]
            for topic in zip(FACETS, search.topics, strict=True)
            if (code := self.catalogue.codes.get(topic)) is not None
            for value in (code, interest_weight(search, state.now_s))
        ]
