"""The forecast of each class's revenue and cost in each slot, with weekly seasonality."""

from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.classes import OUTSIDE, Classes, QueryCells
from shunlu.incentives.planning.subsidy.clock import (
    Integers,
    format_time,
    local_s,
    place_in_week,
    slot_of,
)
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.incentives.planning.subsidy.seasonality import WeeklyProfile, seasonal_volume
from shunlu.incentives.subsidy.dictionary import ClassLayout, Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

HISTORY_DAYS = 28
MAX_ROWS = 10_000_000

Levels = NDArray[np.uint8]


class Totals(NamedTuple):
    """Each array has a value for each slot."""

    queries: Floats
    spend: Floats
    revenue: Floats


@dataclass(frozen=True)
class Forecast:
    """The arrays are by row of the layout, and then by level. Revenue is fares before subsidy."""

    slots: Slots
    amounts: tuple[float, ...]
    layout: ClassLayout
    queries: Floats
    cost: Floats
    revenue: Floats

    def totals(self, levels: Levels) -> Totals:
        rows = np.arange(len(levels))
        by_row = self.queries, self.cost[rows, levels], self.revenue[rows, levels]
        # No slot is empty: each has its catch-all class.
        return Totals(*(np.add.reduceat(each, self.layout.starts[:-1]) for each in by_row))


def logged_days(day: Integers) -> Integers:
    """Returns a log's days in order, without those that hold only a few stray rows."""
    days, counts = np.unique(day, return_counts=True)
    usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    logged: Integers = days[counts >= 0.02 * usual]
    return logged


def recent(
    queries: Queries, slots: Slots, zone: ZoneInfo, days: int = HISTORY_DAYS
) -> NDArray[np.bool_]:
    """Marks the queries of the last logged days before the campaign."""
    is_earlier = queries.time_s < slots.start_s
    if not is_earlier.any():
        message = (
            f"no query is from before {format_time(slots.start_s, zone)}, so there is no history."
        )
        raise InvalidInput("NO_ROWS", message, "--start")
    day = local_s(queries.time_s, zone) // DAY_S
    return is_earlier & np.isin(day, logged_days(day[is_earlier])[-days:])


def describe(history: Queries, zone: ZoneInfo) -> list[str]:
    first, last = (format_time(at_s, zone) for at_s in (history.time_s.min(), history.time_s.max()))
    lines = [f"The history is {len(history):,} queries, from {first} to {last}."]
    if np.ptp(history.time_s) < 6.5 * DAY_S:
        lines.append("That is less than a week. Weekdays that it lacks are taken to be average.")
    return lines


@dataclass(frozen=True)
class Forecaster:
    slots: Slots
    zone: ZoneInfo
    resolution: int = 8
    min_queries: int = 30

    def forecast(
        self, history: Queries, probabilities: Floats, amounts: tuple[float, ...]
    ) -> tuple[Forecast, Classes]:
        slot = slot_of(history.time_s, self.slots)
        slot_of_day, weekday = place_in_week(slot, self.slots, self.zone)
        past = QueryCells.of(history, slot_of_day, self.resolution)
        classes = Classes.fit(past, self.resolution, self.min_queries, DAY_S // self.slots.length_s)
        times_of_day, weekdays = place_in_week(np.arange(self.slots.count), self.slots, self.zone)
        if (rows := np.bincount(classes.slot_of_day)[times_of_day].sum()) > MAX_ROWS:
            message = f"The plan would have {rows:,} classes; the limit is {MAX_ROWS:,}."
            raise InvalidInput("TOO_LARGE", f"{message} Raise --min-queries, or lower --days.")
        layout, class_of = classes.laid_out(times_of_day)
        ahead = class_of, weekdays[layout.slot_of_rows()]

        week = WeeklyProfile(classes.of(past), weekday, classes.slot_of_day)
        queries = week.volume(seasonal_volume(slot, self.slots, self.zone))[ahead]
        fare = week.mean(history.price)[ahead]
        order_rate = np.column_stack([week.mean(column)[ahead] for column in probabilities.T])
        fares = np.column_stack([week.mean(history.price * c)[ahead] for c in probabilities.T])
        # A level that would make the ride free is worth nothing.
        fares = np.where(np.array(amounts) < fare[:, None], fares, fares[:, :1])
        cost, revenue = queries[:, None] * order_rate * amounts, queries[:, None] * fares
        return Forecast(self.slots, amounts, layout, queries, cost, revenue), classes

    def rows_of(self, queries: Queries, classes: Classes, layout: ClassLayout) -> Integers:
        """Returns the layout's row for each query of the campaign, or OUTSIDE."""
        slot = slot_of(queries.time_s, self.slots)
        slot_of_day, _ = place_in_week(slot, self.slots, self.zone)
        found = classes.of(QueryCells.of(queries, slot_of_day, classes.resolution))
        rows = layout.starts[slot] + found - np.searchsorted(classes.slot_of_day, slot_of_day)
        return np.where(found == OUTSIDE, OUTSIDE, rows)
