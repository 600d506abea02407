"""Sums up each policy, and its gain over the baseline, with confidence intervals.

Orders compete for the same cars, so they are not independent. The bootstrap therefore resamples
blocks of time, alike for every policy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shunlu.learning.bootstrap import Estimate, Statistic, Weights, bootstrap, difference
from shunlu.matching.replay.history import History
from shunlu.matching.replay.outcome import Drive, Outcome, Ride
from shunlu_kernels.earth import Floats

BLOCKS = 16
# Fewer blocks with orders give no interval.
MIN_BLOCKS = 8


@dataclass(frozen=True)
class PolicyFigures:
    """The means are over the riders who were served, and the trips that took one."""

    served: int
    served_share: Estimate
    trips_with_riders: int
    mean_wait_s: Estimate
    p90_wait_s: float
    mean_extra_ride_s: Estimate
    mean_walk_m: Estimate
    mean_detour_s: Estimate
    saved_km: Estimate
    served_gain: Estimate
    """This is a share of the baseline's riders. The others are differences from the baseline."""
    wait_change_s: Estimate
    saved_km_change: Estimate
    batch_gain: Estimate
    """This is the gain in riders over booking in turn with the same walks."""


@dataclass(frozen=True)
class Figures:
    orders: int
    trips: int
    baseline: str
    policies: dict[str, PolicyFigures]


def figures_of(history: History, outcomes: Sequence[Outcome]) -> Figures:
    """The first outcome is the baseline."""
    sums = {outcome.policy: _BlockSums(history, outcome) for outcome in outcomes}
    baseline = outcomes[0].policy
    return Figures(
        len(history.orders),
        len(history.trips),
        baseline.name,
        {
            policy.name: _figures(own, sums[baseline], sums[policy.in_turn])
            for policy, own in sums.items()
        },
    )


class _BlockSums:
    """Each block has an equal share of the orders, by their times, and the trips of those."""

    def __init__(self, history: History, outcome: Outcome) -> None:
        orders_s, trips_s = (
            [posting.opens_s for posting in each] for each in (history.orders, history.trips)
        )
        ends_s = np.quantile(orders_s, np.arange(1, BLOCKS) / BLOCKS)
        self.columns = {
            **dict(zip(Ride._fields, np.array(outcome.rides).T, strict=True)),
            **dict(zip(Drive._fields, np.array(outcome.drives).T, strict=True)),
        }
        self._blocks = {
            **dict.fromkeys(Ride._fields, np.searchsorted(ends_s, orders_s)),
            **dict.fromkeys(Drive._fields, np.searchsorted(ends_s, trips_s)),
        }
        self.orders = self._sums("pickup_s", np.ones(len(orders_s)))
        self.served = self.counts("pickup_s")
        self.saved_km = (self.totals("direct_m") - self.totals("detour_m")) / 1000

    def counts(self, name: str) -> Floats:
        return self._sums(name, 1.0 * ~np.isnan(self.columns[name]))

    def totals(self, name: str) -> Floats:
        return self._sums(name, np.nan_to_num(self.columns[name]))

    def mean(self, name: str) -> Statistic:
        return _ratio(self.totals(name), self.counts(name))

    def _sums(self, name: str, values: Floats) -> Floats:
        return np.bincount(self._blocks[name], values, BLOCKS).astype(float)


def _figures(own: _BlockSums, baseline: _BlockSums, in_turn: _BlockSums) -> PolicyFigures:
    def estimate(statistic: Statistic) -> Estimate:
        found = bootstrap(statistic, np.ones(BLOCKS))
        has_enough = np.count_nonzero(own.orders) >= MIN_BLOCKS
        return found if has_enough else Estimate(found.value, np.nan, np.nan)

    served = round(own.served.sum())
    return PolicyFigures(
        served=served,
        served_share=estimate(_ratio(own.served, own.orders)),
        trips_with_riders=round(own.counts("detour_s").sum()),
        mean_wait_s=estimate(own.mean("wait_s")),
        p90_wait_s=float(np.nanquantile(own.columns["wait_s"], 0.9)) if served else np.nan,
        mean_extra_ride_s=estimate(own.mean("extra_ride_s")),
        mean_walk_m=estimate(own.mean("walk_m")),
        mean_detour_s=estimate(own.mean("detour_s")),
        saved_km=estimate(_total(own.saved_km)),
        served_gain=estimate(_ratio(own.served - baseline.served, baseline.served)),
        wait_change_s=estimate(difference(own.mean("wait_s"), baseline.mean("wait_s"))),
        saved_km_change=estimate(_total(own.saved_km - baseline.saved_km)),
        batch_gain=estimate(_ratio(own.served - in_turn.served, in_turn.served)),
    )


def _total(sums: Floats) -> Statistic:
    return lambda weights: float(weights @ sums)


def _ratio(sums: Floats, counts: Floats) -> Statistic:
    def ratio(weights: Weights) -> float:
        return float(weights @ sums / (weights @ counts or np.nan))

    return ratio
