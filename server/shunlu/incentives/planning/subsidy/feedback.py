"""Correction of the forecast and the model by the slots that have been observed so far."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.incentives.planning.subsidy.clock import slot_of
from shunlu.incentives.planning.subsidy.forecast import Totals
from shunlu.incentives.planning.subsidy.queries import QueryOutcomes
from shunlu.incentives.subsidy.dictionary import Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

# These are the half-lives of evidence for a surge, of the surge itself, and of evidence for a bias.
_SURGE_SEEN_S, _SURGE_LASTS_S, _BIAS_SEEN_S = 2 * 3600, 12 * 3600, 2 * DAY_S
# A ratio starts at 1, with the weight of this many queries.
_PRIOR_QUERIES = 100
# A slot with no query, where more were due than this, is a gap in the log.
_GAP_QUERIES = 10
# A log whose last query is this near the end of a slot has all of that slot.
_LAST_SHARE = 0.05


class Observed(NamedTuple):
    """It holds the log's totals by slot."""

    totals: Totals
    was_offered: NDArray[np.bool_]
    is_over: NDArray[np.bool_]

    @classmethod
    def nothing(cls, slots: Slots) -> "Observed":
        return cls(Totals(*np.zeros((3, slots.count))), *np.zeros((2, slots.count), bool))

    @classmethod
    def of(cls, log: QueryOutcomes, slots: Slots, now_s: float) -> "Observed":
        is_ours = (log.time_s >= slots.start_s) & (log.time_s < min(now_s, slots.end_s))
        log = QueryOutcomes(*(column[is_ours] for column in log))
        slot = slot_of(log.time_s, slots)
        weights = (
            np.ones(len(slot)),
            log.subsidy * log.ordered,
            log.price * log.ordered,
            log.subsidy,
        )
        *totals, offered = (np.bincount(slot, each, slots.count).astype(float) for each in weights)
        until_s = min(now_s, log.time_s.max(initial=slots.start_s) + _LAST_SHARE * slots.length_s)
        return cls(Totals(*totals), offered > 0, np.arange(slots.count) < slots.index(until_s))

    def is_known(self, expected_queries: Floats) -> NDArray[np.bool_]:
        return self.is_over & ((self.totals.queries > 0) | (expected_queries < _GAP_QUERIES))


class Correction(NamedTuple):
    """These factors multiply the forecast."""

    demand: Floats  # By slot.
    spend: float  # Per query, as is `revenue`.
    revenue: float
    is_informed: bool = True

    def applied(self, forecast: Totals) -> Totals:
        factors = 1, self.spend, self.revenue
        return Totals(*(self.demand * f * each for f, each in zip(factors, forecast, strict=True)))


def correction(observed: Observed, expected: Totals, slots: Slots) -> Correction:
    """`expected` is the uncorrected forecast, for the levels that were really on offer."""
    real, is_known = observed.totals, observed.is_known(expected.queries)
    if not real.queries[is_known].any() or not expected.queries.any():
        return Correction(np.ones(slots.count), 1.0, 1.0, is_informed=False)
    apart_s = np.abs(np.arange(slots.count) - np.flatnonzero(is_known)[-1]) * slots.length_s

    def ratio(seen: Floats, due: Floats, half_life_s: float, prior: float) -> float:
        weights = is_known * 0.5 ** (apart_s / half_life_s)
        return float((weights @ seen + prior) / (weights @ due + prior)) if prior else 1.0

    # One day's surge says little of the days after it, so a lasting shift has a strong prior.
    a_day = expected.queries.mean() * DAY_S / slots.length_s
    lasting = ratio(real.queries, expected.queries, np.inf, 2 * a_day)
    surge = ratio(real.queries, lasting * expected.queries, _SURGE_SEEN_S, _PRIOR_QUERIES)
    demand = lasting * (1 + (surge - 1) * 0.5 ** (apart_s / _SURGE_LASTS_S))

    def bias(seen: Floats, due: Floats) -> float:
        demand_ratio = real.queries / np.where(expected.queries > 0, expected.queries, np.inf)
        prior = _PRIOR_QUERIES * due.sum() / expected.queries.sum()
        return ratio(seen * (demand_ratio > 0), due * demand_ratio, _BIAS_SEEN_S, prior)

    spend, revenue = bias(real.spend, expected.spend), bias(real.revenue, expected.revenue)
    return Correction(demand, spend, revenue)
