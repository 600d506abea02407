"""A traveller's interests, habits and price tier, as GetUserState reports them."""

from collections import defaultdict
from enum import IntEnum
from itertools import pairwise
from math import isnan
from statistics import median
from typing import NamedTuple

from shunlu.travel.actions import FACETS, STRENGTH, Action
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.state import TravellerState
from shunlu.travel.traveller import ActionGroup
from shunlu.units import DAY_S
from shunlu_kernels.travel_history import INTEREST_HALF_LIFE_S

LISTED = 10
_HABIT_GAPS = 8
_HABIT_TOLERANCE = 0.2


class PriceTier(IntEnum):
    UNKNOWN = 0
    BUDGET = 1
    MIDDLE = 2
    PREMIUM = 3


class Habit(NamedTuple):
    item_id: str
    """The id is empty if the habit is a destination."""
    destination: str
    period_s: float
    next_s: float
    times: int


def price_tier(state: TravellerState) -> PriceTier:
    rank = state.price_rank
    return PriceTier.UNKNOWN if isnan(rank) else PriceTier(1 + min(int(3 * rank), 2))


def interest_weight(action: Action, now_s: float) -> float:
    decay: float = 0.5 ** (max(now_s - action.time_s, 0) / INTEREST_HALF_LIFE_S)
    return STRENGTH[action.kind] * decay


def interests(state: TravellerState, catalogue: Catalogue) -> list[list[tuple[str, float]]]:
    """Returns each facet's strongest topics. The catalogue's topics override an action's."""
    weights: list[dict[str, float]] = [defaultdict(float) for _ in FACETS]
    for action in state.traveller.actions:
        listed = (catalogue.find(action.item_id) or action).topics
        for facet, ours, theirs in zip(weights, listed, action.topics, strict=True):
            if (topic := ours or theirs) and STRENGTH[action.kind]:
                facet[topic] += interest_weight(action, state.now_s)
    return [sorted(facet.items(), key=lambda pair: -pair[1])[:LISTED] for facet in weights]


def habits(state: TravellerState) -> list[Habit]:
    """Returns the items and destinations that recur at a steady interval, soonest first."""
    times_s = defaultdict(list)
    for action in (*state.bookings, *state.traveller.groups[ActionGroup.VISITS]):
        times_s[action.item_id, ""].append(action.start_s or action.time_s)
    for trip in state.trips:
        if trip.destination:
            times_s["", trip.destination].append(trip.start_s)
    found = []
    for (item_id, destination), each_s in times_s.items():
        gaps_s = [b - a for a, b in pairwise(sorted(each_s)) if b - a > DAY_S / 2]
        if period_s := _steady_period_s(gaps_s[-_HABIT_GAPS:]):
            next_s = max(each_s) + period_s
            if state.now_s < next_s + 2 * period_s:
                found.append(Habit(item_id, destination, period_s, next_s, len(gaps_s) + 1))
    return sorted(found, key=lambda habit: habit.next_s)[:LISTED]


def _steady_period_s(gaps_s: list[float]) -> float | None:
    if len(gaps_s) < 2:
        return None
    period_s = median(gaps_s)
    steady = sum(abs(gap_s - period_s) <= _HABIT_TOLERANCE * period_s for gap_s in gaps_s)
    return period_s if 3 * steady >= 2 * len(gaps_s) else None
