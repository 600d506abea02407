"""Computes the features of a booking, for training and inference alike."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from shunlu.errors import InvalidInput
from shunlu.geo import Place, distance_m
from shunlu.safety.conversation import (
    CONVERSATION_SENTENCES,
    Conversation,
    Party,
)


class History(NamedTuple):
    """A history counts one user's bookings in one role, then outcomes in the order of RISKS."""

    trips: int = 0
    cancellations: int = 0
    complaints: int = 0
    incidents: int = 0
    off_platform_deals: int = 0
    detours: int = 0

    def checked(self, at: str) -> "History":
        for name, count in zip(self._fields, self, strict=True):
            if count > self.trips:
                raise InvalidInput("BAD_VALUE", f"is above the {self.trips:,} trips.", at + name)
        return self


class Booking(msgspec.Struct, frozen=True, gc=False):
    """A field that is None is unknown."""

    driver: History | None = None
    rider: History | None = None
    pickup: Place | None = None
    dropoff: Place | None = None
    pickup_s: float | None = None
    booked_s: float | None = None
    conversation: Conversation = Conversation()
    attributes: Mapping[str, str] = {}
    """The attributes are the values of the user's own columns."""


# These phrases are in the order of RISKS.
OUTCOME_PHRASES = (
    "a cancellation",
    "a complaint",
    "a serious incident",
    "a deal outside the app",
    "a detour to fetch others",
)
_PLACE_SENTENCES = {
    "pickup_lat": "The pickup is at latitude {value}.",
    "pickup_lng": "The pickup is at longitude {value}.",
    "dropoff_lat": "The drop-off is at latitude {value}.",
    "dropoff_lng": "The drop-off is at longitude {value}.",
    "ride_m": "The ride is {value} metres in a straight line.",
}
_TIME_SENTENCES = {
    "lead_s": "It was booked {minutes} minutes ahead.",
    "pickup_hour": "The pickup is at {clock}.",
    "pickup_weekday": "The pickup is on a {weekday}.",
    "booked_hour": "It was booked at {clock}.",
    "booked_weekday": "It was booked on a {weekday}.",
}
_HISTORY_SENTENCES = {
    party: {f"{party}_trips": f"The {party} has had {{value}} booking(s)."}
    | {
        f"{party}_{count}_rate": (
            f"After smoothing, {{percent}} of the {party}'s bookings lead to {ending}."
        )
        for count, ending in zip(History._fields[1:], OUTCOME_PHRASES, strict=True)
    }
    for party in Party
}
PLACE_FEATURES, TIME_FEATURES = tuple(_PLACE_SENTENCES), tuple(_TIME_SENTENCES)
HISTORY_FEATURES = {party: tuple(each) for party, each in _HISTORY_SENTENCES.items()}
BOOKING_SENTENCES = {
    **_PLACE_SENTENCES,
    **_TIME_SENTENCES,
    **_HISTORY_SENTENCES[Party.DRIVER],
    **_HISTORY_SENTENCES[Party.RIDER],
    **CONVERSATION_SENTENCES,
}
BOOKING_FEATURES = tuple(BOOKING_SENTENCES)
# Rates are smoothed by this many clean trips, so that one event in one trip is not 100%.
_PRIOR_TRIPS = 20
_UNKNOWN_PAIR = math.nan, math.nan


def booking_features(booking: Booking, zone: ZoneInfo) -> list[float]:
    """Returns one value for each of BOOKING_FEATURES."""
    pickup, dropoff = booking.pickup, booking.dropoff
    pickup_s, booked_s = booking.pickup_s, booking.booked_s
    return [
        *((pickup.lat, pickup.lng) if pickup else _UNKNOWN_PAIR),
        *((dropoff.lat, dropoff.lng) if dropoff else _UNKNOWN_PAIR),
        distance_m(pickup, dropoff) if pickup and dropoff else math.nan,
        math.nan if pickup_s is None or booked_s is None else pickup_s - booked_s,
        *_calendar(pickup_s, zone),
        *_calendar(booked_s, zone),
        *history_features(booking.driver),
        *history_features(booking.rider),
        *booking.conversation.features(),
    ]


def history_features(history: History | None) -> list[float]:
    if history is None:
        return [math.nan] * len(History._fields)
    trips, *counts = history
    return [trips, *(count / (trips + _PRIOR_TRIPS) for count in counts)]


def _calendar(time_s: float | None, zone: ZoneInfo) -> tuple[float, float]:
    if time_s is None:
        return _UNKNOWN_PAIR
    local = datetime.fromtimestamp(time_s, zone)
    return local.hour + local.minute / 60, local.weekday()
