"""Weekly seasonality. An estimate from few queries is shrunk towards a broader one."""

from zoneinfo import ZoneInfo

import numpy as np

from shunlu.incentives.planning.subsidy.clock import Integers, place_in_week
from shunlu.incentives.subsidy.dictionary import Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

# A weekday's own figures get half the weight once they rest on this many queries.
_PRIOR_QUERIES = 20
_LEAST_WEEKLY_SWING = 0.1


def seasonal_volume(slot: Integers, slots: Slots, zone: ZoneInfo) -> Floats:
    """Returns queries by slot of the day and weekday: a day's level times its profile."""
    slots_a_day = DAY_S // slots.length_s
    spanned, queries = _spanned(slot, slots_a_day)
    when = slot_of_day, weekday = place_in_week(spanned, slots, zone)
    seen, times = np.zeros((2, slots_a_day, 7))
    np.add.at(seen, when, queries)
    np.add.at(times, when, 1)
    usual = _ratio(_all_week(seen), _all_week(times))
    by_weekday = usual * _shrunk(seen.sum(axis=0), (usual * times).sum(axis=0))
    by_weekday *= _shrunk(seen, by_weekday * times)
    day = np.cumsum(np.diff(weekday, prepend=weekday[0]) != 0)
    by_day = _shrunk(_by(day, queries), _by(day, usual[slot_of_day, 0]))
    levels = _weekday_levels(by_day, weekday[np.searchsorted(day, np.arange(len(by_day)))])
    return levels * by_weekday * _ratio(usual.sum(axis=0), by_weekday.sum(axis=0))


def _spanned(slot: Integers, slots_a_day: int) -> tuple[Integers, Integers]:
    """Returns the history's slots and their queries. A gap of days is not zero demand."""
    busy, counts = np.unique(slot, return_counts=True)
    runs = np.split(busy, np.flatnonzero(np.diff(busy) > slots_a_day) + 1)
    spanned = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs])
    queries = np.zeros_like(spanned)
    queries[np.searchsorted(spanned, busy)] = counts
    return spanned, queries


def _weekday_levels(by_day: Floats, weekday: Integers) -> Floats:
    """Shrinks each weekday's mean by the variance within and between weekdays."""
    days = np.bincount(weekday, minlength=7)
    means = (np.bincount(weekday, by_day, 7) + (days == 0)) / np.maximum(days, 1)
    repeats = len(by_day) - np.count_nonzero(days)
    noise = ((by_day - means[weekday]) ** 2).sum() / max(repeats, 1) / np.maximum(days, 1)
    signal = max(np.mean((means - 1) ** 2 - noise), _LEAST_WEEKLY_SWING**2)
    levels: Floats = 1 + (means - 1) * signal / (signal + noise)
    return levels


class WeeklyProfile:
    """It estimates by class and weekday. A small class is shrunk towards its slot's profile."""

    def __init__(self, class_of: Integers, weekday: Integers, slot_of_class: Integers) -> None:
        self._bins = 7 * class_of + weekday
        self._slot = slot_of_class
        self._firsts = np.flatnonzero(np.diff(slot_of_class, prepend=-1))
        self._counts = self._sums(np.ones(len(class_of)))

    def volume(self, usual: Floats) -> Floats:
        """Shares each slot's queries out among its classes."""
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


def _by(group: Integers, values: Floats | Integers) -> Floats:
    return np.bincount(group, values).astype(np.float64)


def _all_week(by_weekday: Floats) -> Floats:
    return np.asarray(by_weekday.sum(axis=1, keepdims=True))


def _shrunk(seen: Floats, expected: Floats, prior: float = _PRIOR_QUERIES) -> Floats:
    """Returns the ratio, which is shrunk towards 1 while both terms are small."""
    return _ratio(seen + prior, expected + prior)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)
