"""What each class will bring and cost in each slot, from its past and the rhythm of the week."""

from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.subsidy.dictionary import Layout, Slots
from shunlu.incentives.training.subsidy.classes import OUTSIDE, Classes, Located
from shunlu.incentives.training.subsidy.clock import (
    DAY_S,
    Integers,
    local_s,
    place_in_week,
    slot_of,
    spelled,
)
from shunlu.incentives.training.subsidy.queries import Queries
from shunlu_kernels.earth import Floats

HISTORY_DAYS = 28
MAX_ROWS = 10_000_000
# A weekday's own figures count for half once they rest on this many queries.
_PRIOR_QUERIES = 20
_LEAST_WEEKLY_SWING = 0.1

Levels = NDArray[np.uint8]


class Grouping(NamedTuple):
    resolution: int = 8
    min_queries: int = 30


class Totals(NamedTuple):
    """By slot."""

    queries: Floats
    spend: Floats
    revenue: Floats


@dataclass(frozen=True)
class Forecast:
    """By row of the layout, and then by level. Revenue is the fares of orders, before subsidy."""

    slots: Slots
    amounts: tuple[float, ...]
    layout: Layout
    queries: Floats
    cost: Floats
    revenue: Floats

    def totals(self, levels: Levels) -> Totals:
        rows = np.arange(len(levels))
        by_row = self.queries, self.cost[rows, levels], self.revenue[rows, levels]
        # No slot is empty: each has the class of the ladder's top rung.
        return Totals(*(np.add.reduceat(each, self.layout.starts[:-1]) for each in by_row))


def logged_days(day: Integers) -> Integers:
    """Those of a log, in order. A few rows with stray dates do not make days without demand."""
    days, counts = np.unique(day, return_counts=True)
    usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    logged: Integers = days[counts >= 0.02 * usual]
    return logged


def recent(
    queries: Queries, slots: Slots, zone: ZoneInfo, days: int = HISTORY_DAYS
) -> NDArray[np.bool_]:
    """The queries of the last days that have any, before the campaign."""
    is_earlier = queries.time_s < slots.start_s
    if not is_earlier.any():
        message = f"no query is from before {spelled(slots.start_s, zone)}, so none is history."
        raise InvalidInput("NO_ROWS", message, "--start")
    day = local_s(queries.time_s, zone) // DAY_S
    return is_earlier & np.isin(day, logged_days(day[is_earlier])[-days:])


def describe(history: Queries, zone: ZoneInfo) -> list[str]:
    first, last = (spelled(at_s, zone) for at_s in (history.time_s.min(), history.time_s.max()))
    lines = [f"The history is {len(history):,} queries, from {first} to {last}."]
    if np.ptp(history.time_s) < 6.5 * DAY_S:
        lines.append("That is less than a week. Weekdays that it lacks are taken to be average.")
    return lines


@dataclass(frozen=True)
class Forecaster:
    slots: Slots
    zone: ZoneInfo
    grouping: Grouping

    def forecast(
        self, history: Queries, chances: Floats, amounts: tuple[float, ...]
    ) -> tuple[Forecast, Classes]:
        slot = slot_of(history.time_s, self.slots)
        slot_of_day, weekday = place_in_week(slot, self.slots, self.zone)
        past = Located.of(history, slot_of_day, self.grouping.resolution)
        classes = Classes.fit(past, *self.grouping, self._slots_a_day)
        times_of_day, weekdays = place_in_week(np.arange(self.slots.count), self.slots, self.zone)
        if (rows := np.bincount(classes.slot_of_day)[times_of_day].sum()) > MAX_ROWS:
            message = f"The plan would have {rows:,} classes; the limit is {MAX_ROWS:,}."
            raise InvalidInput("TOO_LARGE", f"{message} Raise --min-queries, or lower --days.")
        layout, class_of = classes.laid_out(times_of_day)
        ahead = class_of, weekdays[layout.slot_of_rows()]

        week = _Week(classes.of(past), weekday, classes.slot_of_day)
        queries, fare = (
            week.volume(self._usual_volume(slot))[ahead],
            week.mean(history.price)[ahead],
        )
        chance = np.column_stack([week.mean(column)[ahead] for column in chances.T])
        takings = np.column_stack([week.mean(history.price * c)[ahead] for c in chances.T])
        # A level that would make the ride free is worth nothing.
        takings = np.where(np.array(amounts) < fare[:, None], takings, takings[:, :1])
        cost, revenue = queries[:, None] * chance * amounts, queries[:, None] * takings
        return Forecast(self.slots, amounts, layout, queries, cost, revenue), classes

    def rows_of(self, queries: Queries, classes: Classes, layout: Layout) -> Integers:
        """The row of each query of the campaign, or OUTSIDE."""
        slot = slot_of(queries.time_s, self.slots)
        slot_of_day, _ = place_in_week(slot, self.slots, self.zone)
        found = classes.of(Located.of(queries, slot_of_day, classes.resolution))
        rows = layout.starts[slot] + found - np.searchsorted(classes.slot_of_day, slot_of_day)
        return np.where(found == OUTSIDE, OUTSIDE, rows)

    @property
    def _slots_a_day(self) -> int:
        return DAY_S // self.slots.length_s

    def _spanned(self, slot: Integers) -> tuple[Integers, Integers]:
        """The slots that the history spans, and their queries. A gap of days is no lull."""
        busy, counts = np.unique(slot, return_counts=True)
        runs = np.split(busy, np.flatnonzero(np.diff(busy) > self._slots_a_day) + 1)
        spanned = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs])
        queries = np.zeros_like(spanned)
        queries[np.searchsorted(spanned, busy)] = counts
        return spanned, queries

    def _usual_volume(self, slot: Integers) -> Floats:
        """By slot of the day and weekday: the weekday's level, times its shape through the day."""
        spanned, queries = self._spanned(slot)
        when = slot_of_day, weekday = place_in_week(spanned, self.slots, self.zone)
        seen, times = np.zeros((2, self._slots_a_day, 7))
        np.add.at(seen, when, queries)
        np.add.at(times, when, 1)
        usual = _ratio(_all_week(seen), _all_week(times))
        by_weekday = usual * _shrunk(seen.sum(axis=0), (usual * times).sum(axis=0))
        by_weekday *= _shrunk(seen, by_weekday * times)
        day = np.cumsum(np.diff(weekday, prepend=weekday[0]) != 0)
        by_day = _shrunk(np.bincount(day, queries), np.bincount(day, usual[slot_of_day, 0]))
        levels = _weekday_levels(by_day, weekday[np.searchsorted(day, np.arange(len(by_day)))])
        return levels * by_weekday * _ratio(usual.sum(axis=0), by_weekday.sum(axis=0))


def _weekday_levels(by_day: Floats, weekday: Integers) -> Floats:
    """A weekday's mean counts only as far as weekdays differ by more than its own days do."""
    days = np.bincount(weekday, minlength=7)
    means = (np.bincount(weekday, by_day, 7) + (days == 0)) / np.maximum(days, 1)
    repeats = len(by_day) - np.count_nonzero(days)
    noise = ((by_day - means[weekday]) ** 2).sum() / max(repeats, 1) / np.maximum(days, 1)
    signal = max(np.mean((means - 1) ** 2 - noise), _LEAST_WEEKLY_SWING**2)
    levels: Floats = 1 + (means - 1) * signal / (signal + noise)
    return levels


class _Week:
    """Figures by class and weekday. Where a class has few queries, it follows its slot's rhythm."""

    def __init__(self, class_of: Integers, weekday: Integers, slot_of_class: Integers) -> None:
        self._bins = 7 * class_of + weekday
        self._slot = slot_of_class
        self._firsts = np.flatnonzero(np.diff(slot_of_class, prepend=-1))
        self._counts = self._sums(np.ones(len(class_of)))

    def volume(self, usual: Floats) -> Floats:
        """Each slot's, shared out among its classes."""
        counts, by_slot = self._counts, self._by_slot(self._counts)
        share = _ratio(_all_week(counts), _all_week(by_slot)[self._slot])
        share = share * _shrunk(counts, share * by_slot[self._slot])
        volume: Floats = usual[self._slot] * _ratio(share, self._by_slot(share)[self._slot])
        return volume

    def mean(self, values: Floats) -> Floats:
        counts, sums = self._counts, self._sums(values)
        usual = _ratio(_all_week(sums), _all_week(counts))
        prior = _PRIOR_QUERIES * values.mean()
        seasonal = _shrunk(self._by_slot(sums), self._by_slot(usual * counts), prior)
        usual = usual * seasonal[self._slot]
        mean: Floats = (sums + _PRIOR_QUERIES * usual) / (counts + _PRIOR_QUERIES)
        return mean

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self._bins, values, 7 * len(self._slot)).reshape(-1, 7).astype(float)

    def _by_slot(self, by_class: Floats) -> Floats:
        return np.add.reduceat(by_class, self._firsts)


def _all_week(by_weekday: Floats) -> Floats:
    return np.asarray(by_weekday.sum(axis=1, keepdims=True))


def _shrunk(seen: Floats, expected: Floats, prior: float = _PRIOR_QUERIES) -> Floats:
    """Their ratio, drawn towards 1 while both are small."""
    return _ratio(seen + prior, expected + prior)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)
