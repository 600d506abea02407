"""From a traveller's state to a shortlist, and to the features by which it is ranked."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.travel.actions import FACETS
from shunlu.travel.calendar import CLOCK, Calendar
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.interests import weight_of
from shunlu.travel.points import NOWHERE, first_known, point_of
from shunlu.travel.popularity import Board, Popularity
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.state import NUMBERS, State, Whereabouts, state_of
from shunlu.travel.towers import Towers
from shunlu.travel.traveller import Shelf, Traveller
from shunlu.travel.trips import Phase, Trip, end_of
from shunlu.travel.words import user_words
from shunlu.units import DAY_S
from shunlu_kernels import travel_features
from shunlu_kernels.earth import Floats
from shunlu_kernels.travel_history import Point, Rows, Singles, latest_actions
from shunlu_kernels.travel_recall import FILTER, shortlist

CONTEXT = (*NUMBERS, *CLOCK)
FEATURES = (*travel_features.HISTORY, *travel_features.ITEMS, *travel_features.STATE, *CONTEXT)

_NO_ROWS = np.zeros(0, np.int64)
_NO_VECTORS = np.zeros((1, 0), np.float32)


@dataclass(frozen=True)
class Query:
    limit: int = 10
    place: Place | None = None
    trip: Trip | None = None
    """One that is being planned, in place of any that is booked."""
    anywhere: bool = False
    category: str = ""
    only_new: bool = False


@dataclass(frozen=True)
class Outlook:
    """A state, seen for one query."""

    state: State
    trip: Trip | None
    """The one for which items must be reachable."""
    focus: Point
    context: Singles

    def tower_inputs(self) -> tuple[Singles, list[str], Rows, Singles]:
        state = self.state
        words = user_words(state, self.focus, self.trip.destination if self.trip else "")
        return (
            self.context,
            words,
            *latest_actions(state.deeds, state.rows, self.focus, state.now_s),
        )


class Candidates(NamedTuple):
    state: State
    rows: Rows
    channels: Rows
    features: Singles
    limit: int


@dataclass(frozen=True)
class Recall:
    catalogue: Catalogue
    calendar: Calendar
    prior: Floats
    """The items' counts at the end of training."""
    towers: Towers | None

    @cached_property
    def prior_totals(self) -> list[float]:
        return list(self.prior.sum(axis=1).tolist())

    def candidates(
        self,
        traveller: Traveller,
        popularity: Popularity,
        query: Query,
        settings: RecommendSettings,
        now_s: float,
    ) -> Candidates:
        board = popularity.board(self.catalogue, now_s)
        outlook = self.outlook(traveller, query, now_s)
        taste = self.taste(outlook)
        rows, channels = self.shortlist(outlook, taste, board, query, settings)
        features = self.features(outlook, taste, board, rows)
        return Candidates(outlook.state, rows, channels, features, query.limit)

    def outlook(self, traveller: Traveller, query: Query, now_s: float) -> Outlook:
        state = state_of(traveller, self.catalogue, self.calendar, now_s, query.place)
        trip = None
        if query.trip:
            trip = state.trip = query.trip
            state.phase = Phase.BEFORE if now_s < trip.start_s else Phase.DURING
            state.purpose = trip.purpose(self.calendar)
        elif not query.anywhere and state.phase in (Phase.BEFORE, Phase.DURING):
            trip = state.trip
        there = self._where(trip)
        if query.trip and query.trip.destination and isnan(there[0]):
            message = (
                f"no item with a place is in {query.trip.destination[:64]!r}. Give trip.place."
            )
            raise InvalidInput("UNKNOWN_DESTINATION", message, "trip.destination")
        # During a trip the user may have moved on from where it was booked, or never have left.
        is_there = not query.trip and state.phase is Phase.DURING
        is_there = is_there and state.whereabouts is Whereabouts.AWAY
        focus = first_known(state.here, there) if is_there else first_known(there, state.here)
        context = np.array([*state.numbers(), *self.calendar.clock(now_s)], np.float32)
        return Outlook(state, trip, focus, context)

    def taste(self, outlook: Outlook) -> Singles:
        return self.towers.taste(*outlook.tower_inputs()) if self.towers else _NO_VECTORS

    def shortlist(
        self,
        outlook: Outlook,
        taste: Singles,
        board: Board,
        query: Query,
        settings: RecommendSettings,
    ) -> tuple[Rows, Rows]:
        """Items that pass every filter, and the bits of the channels that found each."""
        state, size = outlook.state, max(settings.shortlist, query.limit)
        repeats = 0 if query.only_new else round(size * settings.repeats_share)
        similar = round((size - repeats) * settings.towers_share)
        # Twice the shortlist, since the filters and the repeats will take some.
        found = (
            self.towers.index.search(taste, 2 * size)[0] if self.towers and similar else _NO_ROWS
        )
        return shortlist(
            state.deeds,
            state.rows,
            self.catalogue.records,
            board.closed,
            np.array(self._booked_rows(state, settings), np.int64),
            found,
            board.counts[2],
            self.prior[2],
            board.shares(self.prior_totals, state.now_s)[2],
            np.array([self._filter(outlook, query, settings)], FILTER),
            outlook.focus,
            (repeats, similar, size),
            state.now_s,
        )

    def features(self, outlook: Outlook, taste: Singles, board: Board, found: Rows) -> Singles:
        state = outlook.state
        return travel_features.describe(
            state.deeds,
            state.rows,
            self.catalogue.records,
            found,
            self.towers.index.vectors if self.towers else _NO_VECTORS,
            taste[0],
            board.counts,
            self.prior,
            np.array(board.shares(self.prior_totals, state.now_s)),
            np.array(self._searched(state), np.float64),
            outlook.focus,
            state.home,
            state.price_rank,
            outlook.context,
            state.now_s,
        )

    def _booked_rows(self, state: State, settings: RecommendSettings) -> list[int]:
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

    def _where(self, trip: Trip | None) -> Point:
        if trip is None:
            return NOWHERE
        centre = self.catalogue.centres.get(trip.destination, NOWHERE)
        return first_known(point_of(trip.place), centre)

    def _filter(
        self, outlook: Outlook, query: Query, settings: RecommendSettings
    ) -> tuple[float, ...]:
        trip, now_s = outlook.trip, outlook.state.now_s
        category = self.catalogue.codes.get(("category", query.category), -1)
        if query.category and category < 0:
            message = f"no item of the catalogue is a {query.category[:64]!r}."
            raise InvalidInput("UNKNOWN_CATEGORY", message, "category")
        dates_s = (max(trip.start_s, now_s), trip.end_s) if trip else (now_s, inf)
        centre = NOWHERE if isnan(self._where(trip)[0]) else outlook.focus
        return *centre, settings.reach_m / 1000, *dates_s, category, query.only_new

    def _searched(self, state: State) -> list[float]:
        return [
            figure
            for search in state.traveller.shelves[Shelf.SEARCHES]
            for topic in zip(FACETS, search.topics, strict=True)
            if (code := self.catalogue.codes.get(topic)) is not None
            for figure in (code, weight_of(search, state.now_s))
        ]
