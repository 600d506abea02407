"""A traveller's state at one time, computed from the kept actions and the catalogue alone."""

from dataclasses import dataclass
from enum import IntEnum
from math import dist, isnan, log1p
from typing import cast

import numpy as np

from shunlu.geo import Place
from shunlu.travel.actions import Action, Purpose
from shunlu.travel.calendar import Calendar
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.points import NOWHERE, first_known, point_of
from shunlu.travel.traveller import ActionGroup, Traveller
from shunlu.travel.trips import Phase, TravelTrip, active_bookings, current_trip, trips_of
from shunlu.units import DAY_S
from shunlu_kernels.travel_history import (
    Indices,
    Point,
    StructArray,
    fill_item_places,
    find_home,
    summarise_actions,
)

NEW_S = 7 * DAY_S
DORMANT_S = 180 * DAY_S
LOYAL_PURCHASES = 3
HOME_KM = 50.0
LOCATION_LIFE_S = 3 * DAY_S


class Stage(IntEnum):
    NEW = 1
    EXPLORING = 2
    CUSTOMER = 3
    LOYAL = 4
    DORMANT = 5


class Whereabouts(IntEnum):
    UNKNOWN = 0
    HOME = 1
    AWAY = 2


# Stored models name their features after these classes and their members.
_FLAGS = (*Stage, *Whereabouts, *Phase, *Purpose)
_AMOUNTS = ("price_rank", "repurchase_rate", "from_home", "tenure", "idle", "met", "purchases")
STATE_FEATURES = (
    *(f"{type(flag).__name__}_{flag.name}".lower() for flag in _FLAGS),
    *(f"user_{name}" for name in _AMOUNTS),
)


@dataclass(slots=True)
class TravellerState:
    traveller: Traveller
    now_s: float
    action_array: StructArray
    rows: Indices
    """Each action has its item's row in the catalogue, or -1."""
    stage: Stage
    whereabouts: Whereabouts
    home: Point
    here: Point
    """This is the user's likeliest location, or else the place of their last interaction."""
    bookings: list[Action]
    trips: list[TravelTrip]
    trip: TravelTrip | None
    phase: Phase
    purpose: Purpose
    price_rank: float
    repurchase_rate: float
    interactions: int
    purchases: int

    def features(self) -> list[float]:
        """Returns the values of STATE_FEATURES."""
        actions = self.traveller.actions
        tenure_s = self.now_s - self.traveller.profile.first_s if actions else 0
        idle_s = self.now_s - actions[-1].time_s if actions else 0
        from_home_km = dist(self.here, self.home)
        stage, whereabouts, phase, purpose = self.stage, self.whereabouts, self.phase, self.purpose
        return [
            *[f is stage or f is whereabouts or f is phase or f is purpose for f in _FLAGS],
            0.5 if isnan(self.price_rank) else self.price_rank,
            self.repurchase_rate,
            0 if isnan(from_home_km) else log1p(from_home_km) / 3,
            log1p(max(tenure_s, 0) / DAY_S) / 3,
            log1p(max(idle_s, 0) / 600) / 3,
            log1p(self.interactions) / 3,
            log1p(self.purchases) / 3,
        ]


def state_of(
    traveller: Traveller,
    catalogue: Catalogue,
    calendar: Calendar,
    now_s: float,
    place: Place | None = None,
) -> TravellerState:
    """`place` is where the user is now, if the caller knows."""
    actions, action_array, row_of = traveller.actions, traveller.action_array(), catalogue.rows.get
    rows = np.array([row_of(action.item_id, -1) for action in actions], np.int64)
    fill_item_places(action_array, rows, catalogue.records)
    interactions, price_rank, last_location, placed = summarise_actions(
        action_array, rows, catalogue.records, now_s
    )

    bookings = active_bookings(traveller.groups[ActionGroup.BOOKINGS])
    trips = trips_of(bookings, catalogue)
    phase, trip = current_trip(trips, now_s)
    trips_s = np.array([end for each in trips for end in (each.start_s, each.end_s)], np.float64)
    home = find_home(action_array, trips_s, HOME_KM)

    under_way = trip if phase is Phase.DURING else None
    fresh_from_s = max(now_s - LOCATION_LIFE_S, under_way.start_s if under_way else 0)
    is_fresh = last_location >= 0 and actions[last_location].time_s >= fresh_from_s
    known = first_known(
        point_of(place),
        _point_at(action_array, last_location) if is_fresh else NOWHERE,
        point_of(under_way.place if under_way else None),
    )
    last_seen = _point_at(action_array, last_location)
    guess = last_seen if dist(last_seen, home) <= HOME_KM else home

    bought = [action.item_id for action in (*bookings, *traveller.groups[ActionGroup.VISITS])]
    return TravellerState(
        traveller,
        now_s,
        action_array,
        rows,
        stage=_stage(traveller, len(bought), now_s),
        whereabouts=_whereabouts(known, home, phase),
        home=home,
        here=first_known(known, guess, _point_at(action_array, placed)),
        bookings=bookings,
        trips=trips,
        trip=trip,
        phase=phase,
        purpose=trip.purpose(calendar) if trip else Purpose.UNKNOWN,
        price_rank=price_rank,
        repurchase_rate=1 - len(set(bought)) / len(bought) if bought else 0.0,
        interactions=interactions,
        purchases=len(bought),
    )


def _point_at(action_array: StructArray, index: int) -> Point:
    return cast(Point, action_array.item(index)[-3:]) if index >= 0 else NOWHERE


def _stage(traveller: Traveller, purchases: int, now_s: float) -> Stage:
    if traveller.actions and now_s - traveller.actions[-1].time_s > DORMANT_S:
        return Stage.DORMANT
    if purchases:
        return Stage.LOYAL if purchases >= LOYAL_PURCHASES else Stage.CUSTOMER
    return Stage.NEW if now_s - traveller.profile.first_s < NEW_S else Stage.EXPLORING


def _whereabouts(known: Point, home: Point, phase: Phase) -> Whereabouts:
    from_home_km = dist(known, home)
    if isnan(from_home_km):
        return Whereabouts.AWAY if phase is Phase.DURING else Whereabouts.UNKNOWN
    return Whereabouts.HOME if from_home_km <= HOME_KM else Whereabouts.AWAY
