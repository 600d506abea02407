"""Model predictive control: plan the rest of the campaign with what is left, again and again."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.training.subsidy.allocation import Target, trimmed
from shunlu.incentives.training.subsidy.feedback import Correction, Observed, correction
from shunlu.incentives.training.subsidy.forecast import Forecast, Levels, Totals
from shunlu_kernels.earth import Floats

RESERVE_FACTOR = 3.0
RATE_TOLERANCE = 0.001
_RESERVE_DEVIATIONS = 4
# By this share of its forecast a slot may overspend without stopping the next.
_OVERRUN = 0.5
# The share of the budget that the last reserves may leave unspent, and the tries to get there.
_LEFT_OVER, _TRIES = 0.005, 3


class Plan(NamedTuple):
    levels: Levels  # By row of the layout.
    reserves: Floats  # By slot.
    budget: float  # Under a rate, that share of the revenue now expected.


class Planned(NamedTuple):
    plan: Plan
    expected: Totals  # For a slot that is over, what happened.
    correction: Correction


@dataclass(frozen=True)
class Controller:
    forecast: Forecast
    target: Target
    reserve_factor: float = RESERVE_FACTOR

    def __post_init__(self) -> None:
        if not 1 <= self.reserve_factor <= 100:
            raise InvalidInput("BAD_SETTING", "must be from 1 to 100.", "--reserve")

    def plan(self) -> Planned:
        if self.target.rate > (highest := self.highest_rate()) + RATE_TOLERANCE:
            message = (
                f"{self.target.rate:.2%} cannot be met: with every class at its best level, "
                f"subsidies come to {highest:.2%} of the fares."
            )
            raise InvalidInput("INFEASIBLE", message, "--rate")
        slots = self.forecast.slots
        idle = Plan(np.zeros(len(self.forecast.queries), np.uint8), np.zeros(slots.count), 0.0)
        return self.replan(idle, Observed.nothing(slots), 0)

    def replan(self, running: Plan, observed: Observed, first: int, spent: float = 0.0) -> Planned:
        """From the slot `first`. Those before it keep their levels. `spent` is the ledger's sum."""
        forecast = self.forecast
        was_stopped = observed.is_over & (observed.totals.queries > 0) & ~observed.was_offered
        offered = running.levels * ~was_stopped[forecast.layout.slot_of_rows()]
        expected = forecast.totals(offered)
        corrected = correction(observed, expected, forecast.slots)
        past = _committed(running, observed, expected, corrected, first, spent)

        rows = slice(forecast.layout.starts[first], None)
        demand = corrected.demand[forecast.layout.slot_of_rows()[rows], None]
        cost = forecast.cost[rows] * (demand * corrected.spend)
        revenue = forecast.revenue[rows] * (demand * corrected.revenue)
        room = self.target.after(past.spend.sum(), past.revenue.sum())
        levels = running.levels.copy()
        for _ in range(_TRIES):
            levels[rows] = room.best_levels(cost, revenue)
            budget = self.target.allowance(self._totals(levels, past, corrected).revenue.sum())
            cut = self._taper(levels, self._totals(levels, past, corrected), first, budget)
            totals = self._totals(levels, past, corrected)
            if min(cut, budget - totals.spend.sum()) <= _LEFT_OVER * budget:
                break
            # The last slots cannot use all that is left for them, so the earlier ones take more.
            room = replace(room, amount=room.amount + 3 * (budget - totals.spend.sum()))
        reserves = np.concatenate([running.reserves[:first], self.reserves(totals.spend[first:])])
        return Planned(Plan(levels, reserves, budget), totals, corrected)

    def highest_rate(self) -> float:
        totals = self.forecast.totals(self.forecast.revenue.argmax(axis=1).astype(np.uint8))
        return float(totals.spend.sum() / totals.revenue.sum()) if totals.revenue.any() else 0.0

    def reserves(self, spend: Floats) -> Floats:
        """A multiple of the forecast, for a surge, and some deviations of the orders' own chance.

        Orders that come at random, none for more than `top`, have a variance below top × spend.
        """
        top = self.forecast.amounts[-1]
        chance: Floats = _RESERVE_DEVIATIONS * np.sqrt(top * spend) + top * (spend > 0)
        return self.reserve_factor * spend + chance

    def _affordable(self, reserve: float) -> float:
        """The inverse of `reserves`."""
        top, factor = self.forecast.amounts[-1], self.reserve_factor
        half = _RESERVE_DEVIATIONS * math.sqrt(top) / 2
        return ((math.sqrt(half**2 + factor * max(reserve - top, 0)) - half) / factor) ** 2

    def _totals(self, levels: Levels, past: Totals, corrected: Correction) -> Totals:
        ahead = corrected.applied(self.forecast.totals(levels))
        return Totals(*(np.append(a, b[len(a) :]) for a, b in zip(past, ahead, strict=True)))

    def _taper(self, levels: Levels, totals: Totals, first: int, budget: float) -> float:
        """Trims each slot whose reserve would not be covered, and gives the spend so cut."""
        forecast, spend = self.forecast, totals.spend.copy()
        left = budget - spend[:first].sum()
        for slot in range(first, forecast.slots.count):
            most = self._affordable(left - _OVERRUN * spend[slot - 1] * (slot > 0))
            if spend[slot] > most:
                rows = forecast.layout.rows(slot)
                cost = forecast.cost[rows]
                cost = cost * (spend[slot] / _at(cost, levels[rows]))
                levels[rows] = trimmed(levels[rows], cost, forecast.revenue[rows], most)
                spend[slot] = _at(cost, levels[rows])
            left -= spend[slot]
        return float(totals.spend.sum() - spend.sum())


def _committed(
    running: Plan,
    observed: Observed,
    expected: Totals,
    corrected: Correction,
    first: int,
    spent: float,
) -> Totals:
    """The slots before `first`. One that the log does not wholly cover counts as forecast."""
    is_known = observed.is_known(expected.queries)
    pairs = zip(observed.totals, corrected.applied(expected), strict=True)
    past = Totals(*(np.where(is_known, real, np.maximum(real, due))[:first] for real, due in pairs))
    is_running = first and not is_known[first - 1] and is_known[: first - 1].all()
    if is_running and running.budget - past.spend[:-1].sum() < running.reserves[first - 1]:
        past.spend[-1] = observed.totals.spend[first - 1]  # The server has stopped it.
    past.spend[:1] += max(spent - past.spend.sum(), 0)
    return past


def _at(by_level: Floats, levels: Levels) -> float:
    return float(by_level[np.arange(len(levels)), levels].sum())
