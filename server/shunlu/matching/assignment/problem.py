"""Defines what an assignment is asked, and what it proposes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from shunlu import _native
from shunlu.errors import InvalidInput
from shunlu.matching.cost_model import OfferedStops
from shunlu.matching.items import Trip
from shunlu.matching.obstacles import Obstacle
from shunlu.matching.snapped import Snapped

DEFAULT_TIME_LIMIT_S = 1.0
MAX_TIME_LIMIT_S = 600
MAX_TRIPS = 20_000
MAX_ORDERS = 200_000


class Objective(StrEnum):
    MOST_RIDERS = "most_riders"
    HIGHEST_SCORE = "highest_score"


@dataclass(frozen=True)
class AssignOptions:
    objective: Objective = Objective.MOST_RIDERS
    time_limit_s: float = DEFAULT_TIME_LIMIT_S
    steps: int | None = None
    """With 0, each order is booked in turn. With None, the search goes by the time limit."""
    seed: int = 0
    order_ids: Sequence[str] | None = None
    """None stands for all."""
    from_s: float = -math.inf
    until_s: float = math.inf
    """An order's window must meet this period."""


class TripDay(NamedTuple):
    """A one-off trip, or one day of a regular trip."""

    trip: Trip
    snapped: Snapped[_native.Trip]
    day: _native.Trip


class Offer(NamedTuple):
    order_id: str
    """That of a regular order has its day."""
    stops: OfferedStops = (None, None)
    is_promised: bool = False
    """If so, the riders who are inserted later must keep to this one's pickup time."""


class Proposal(NamedTuple):
    day: TripDay
    offers: list[Offer]
    """These are in the order of their insertion."""
    score: float | None = None


@dataclass(frozen=True)
class Solution:
    proposals: list[Proposal]
    trip_count: int
    order_count: int
    pair_count: int = 0
    upper_bound: int = 0
    in_turn_count: int = 0
    step_count: int = 0
    fallbacks: list[Obstacle] = field(default_factory=list)
    missing_order_ids: list[str] = field(default_factory=list)


def check_time_limit(time_limit_s: float, field: str) -> None:
    if not 0 < time_limit_s <= MAX_TIME_LIMIT_S:
        message = f"is {time_limit_s:g} s. It must be above 0, and at most {MAX_TIME_LIMIT_S}."
        raise InvalidInput("BAD_VALUE", message, field)


def too_large(limit: int, things: str) -> InvalidInput:
    message = f"An assignment takes at most {limit:,} {things}. Assign a shorter period at a time."
    return InvalidInput("TOO_LARGE", message)
