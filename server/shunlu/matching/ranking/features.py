"""Defines the ranking features and their column order, for training and serving alike.

A new real-time or calendar feature is added here alone. A new CONTEXT feature is declared in
cpp/book/match.h and computed in cpp/book/insertion.cpp.
"""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu._native import MEASURES
from shunlu.events.event import Event, Kind
from shunlu.features.realtime import Keys, Observation, RealTime, WindowedAggregate
from shunlu.matching.items import Order, Trip

CONTEXT = tuple(MEASURES)
WALKS = ("pickup_walk_m", "dropoff_walk_m")
OF_VIEWERS = ("viewers", "viewers_overlap", "viewers_approach_m")
REAL_TIME = (*OF_VIEWERS, "cell_demand", "cell_supply")
CALENDAR = ("hour", "weekday")
# Beside the rates, the mean of each of these over the orders that the driver accepted.
HABIT_MEASURES = ("detour_s", "approach_m", "overlap", "ride_m", "price_minor")
HABITS = tuple(
    f"habit.{name}" for name in ("accepted", "acceptance", "cancellation", *HABIT_MEASURES)
)
PROFILE_PREFIX = "profile."
# Before a profile's or a habit's name, this makes it that of the listed item's owner.
LISTED_PREFIX = "listed."
REQUEST = "request"
# An attribute's feature is named <party>.<key>.
PARTIES = Order.KIND, Trip.KIND, REQUEST

# A shown event carries these, for OF_VIEWERS.
FIGURE_COLUMNS = np.array([CONTEXT.index("overlap"), CONTEXT.index("approach_m")])
VIEWERS_COLUMN = len(CONTEXT)

Matrix = NDArray[np.float32]


def feature_names(profile_names: Sequence[str]) -> tuple[str, ...]:
    """Returns the columns of the feature matrix, in order. The C++ writes CONTEXT itself."""
    return (*CONTEXT, *REAL_TIME, *CALENDAR, *profile_names)


def is_attribute(name: str) -> bool:
    party, _, key = name.partition(".")
    return party in PARTIES and bool(key)


def is_users_own(name: str) -> bool:
    """Says whether the user supplies the feature, as an attribute or in a table of profiles."""
    return is_attribute(name) or name.removeprefix(LISTED_PREFIX).startswith(PROFILE_PREFIX)


def _viewers(topic: str) -> WindowedAggregate[Event]:
    def viewer(event: Event) -> Observation | None:
        if event.kind is Kind.SHOWN and event.topic == topic:
            return event.item_id, event.user_id or event.request_id, event.time_s, event.figures
        return None

    return WindowedAggregate(30, viewer)


def _demand(event: Event) -> Observation | None:
    if event.kind is Kind.POSTED and event.topic == Order.KIND:
        return event.cell, event.item_id, event.time_s, None
    return None


def _supply(event: Event) -> Observation | None:
    """Counts a driver who has posted a trip from the cell, or searched for orders from it."""
    if event.kind is Kind.POSTED and event.topic == Trip.KIND:
        return event.cell, event.user_id or event.item_id, event.time_s, None
    if event.kind is Kind.SHOWN and event.topic == Order.KIND:
        return event.cell, event.user_id or event.request_id, event.time_s, None
    return None


_VIEWERS = {topic: _viewers(topic) for topic in (Order.KIND, Trip.KIND)}
_DEMAND, _SUPPLY = WindowedAggregate(15, _demand), WindowedAggregate(15, _supply)


def empty_real_time() -> RealTime[Event]:
    return RealTime([*_VIEWERS.values(), _DEMAND, _SUPPLY])


def fill_real_time(
    features: Matrix,
    real_time: RealTime[Event],
    topic: str,
    item_ids: Keys,
    cells: NDArray[np.int64],
    now_s: float,
) -> int:
    """Fills in REAL_TIME, after CONTEXT, for items that start in those cells. Returns the
    journal's sequence.
    """
    wanted = (_VIEWERS[topic], item_ids, 3), (_DEMAND, cells, 1), (_SUPPLY, cells, 1)
    return real_time.fill(features, len(CONTEXT), wanted, now_s)


def calendar(starts_s: float, zone: ZoneInfo) -> list[float]:
    local = datetime.fromtimestamp(starts_s, zone)
    return [local.hour, local.weekday()]
