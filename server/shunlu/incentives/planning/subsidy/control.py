"""Model predictive control, which repeatedly plans the rest of a campaign with what is left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.allocation import SpendTarget, levels_by_bisection, total
from shunlu.incentives.planning.subsidy.control_group import withheld_levels
from shunlu.incentives.planning.subsidy.feedback import Correction, Observed, correction
from shunlu.incentives.planning.subsidy.forecast import Forecast, Levels, Totals
from shunlu.incentives.planning.subsidy.reserves import RESERVE_FACTOR, Reserves
from shunlu_kernels.earth import Floats

RATE_TOLERANCE = 0.001
# A slot may overspend its forecast by this share without stopping the next slot.
_OVERRUN = 0.35
# The last reserves may leave unspent this share of the budget, or that share of what remains.
_LEFT_OF_ALL, _LEFT_OF_REST = 0.002, 0.02
# If they leave more, the plan is solved again with that amount times `_STEP_FACTOR` added.
_TRIES, _STEP_FACTOR = 3, 7
# Doing so takes from the last slots. It may lose this share of the budget in revenue, or more if
# it brings the spend within the same share of the budget.
_MAX_LOSS = 0.01


class SubsidyPlan(NamedTuple):
    levels: Levels  # By row of the layout.
    reserves: Floats  # By slot.
    budget: float  # Under a rate, that share of the revenue now expected.
    withheld: Levels | None = None  # By row: what the control group would otherwise get.


class PlanResult(NamedTuple):
    plan: SubsidyPlan
    expected: Totals  # For a slot that is over, what happened.
    correction: Correction
    logged_slots: int = 0  # The log covers this many first slots.


@dataclass(frozen=True)
class Controller:
    forecast: Forecast
    target: SpendTarget
    reserve_factor: float = RESERVE_FACTOR
    control: NDArray[np.bool_] | None = None  # By row: the control group, which gets nothing.

    def __post_init__(self) -> None:
        if not 1 <= self.reserve_factor <= 100:
            raise InvalidInput("BAD_SETTING", "must be from 1 to 100.", "--reserve")

    def plan(self) -> PlanResult:
        if self.target.rate > (highest := self.highest_rate()) + RATE_TOLERANCE:
            message = (
                f"{self.target.rate:.2%} cannot be met: with every class at its best level, "
                f"subsidies come to {highest:.2%} of the fares."
            )
            raise InvalidInput("INFEASIBLE", message, "--rate")
        slots = self.forecast.slots
        idle = SubsidyPlan(
            np.zeros(len(self.forecast.queries), np.uint8), np.zeros(slots.count), 0.0
        )
        return self.replan(idle, Observed.nothing(slots), 0)

    def replan(
        self, running: SubsidyPlan, observed: Observed, first: int, spent: float = 0.0
    ) -> PlanResult:
        """Plans from the slot `first` on. `spent` is the ledger's total."""
        forecast = self.forecast
        was_stopped = observed.is_over & (observed.totals.queries > 0) & ~observed.was_offered
        offered = running.levels * ~was_stopped[forecast.layout.slot_of_rows()]
        expected = forecast.totals(offered)
        corrected = correction(observed, expected, forecast.slots)
        past = _committed(running, observed, expected, corrected, first, spent)

        rows = slice(forecast.layout.starts[first], None)
        slot_of_rows = forecast.layout.slot_of_rows()[rows]
        demand = corrected.demand[slot_of_rows, None]
        cost = forecast.cost[rows] * (demand * corrected.spend)
        revenue = forecast.revenue[rows] * (demand * corrected.revenue)
        worth = self._without_control(revenue, rows)
        room = self.target.after(past.spend.sum(), past.revenue.sum())
        rule = self.reserves(corrected.is_informed)

        def with_more(extra: float) -> tuple[PlanResult, float]:
            """Returns a plan with `extra` budget, and the spend that its reserves cut."""
            levels = running.levels.copy()
            levels[rows] = replace(room, amount=room.amount + extra).best_levels(cost, worth)
            untapered_levels = levels[rows].copy()
            totals = self._totals(levels, past, corrected)
            untapered = totals.spend.sum()
            # Under a rate a cut loses revenue, and so budget, which calls for a smaller cut again.
            for _ in range(_TRIES if self.target.rate else 1):
                budget = self.target.allowance(totals.revenue.sum())
                self._taper(levels, totals.spend, first, budget, rule)
                totals = self._totals(levels, past, corrected)
            reserves = np.concatenate([running.reserves[:first], rule.of(totals.spend[first:])])
            withheld = None
            if self.control is not None:
                withheld = 0 * levels if running.withheld is None else running.withheld.copy()
                withheld[rows] = withheld_levels(
                    cost, revenue, slot_of_rows, self.control[rows], untapered_levels, levels[rows]
                )
            plan = SubsidyPlan(levels, reserves, budget, withheld)
            return PlanResult(plan, totals, corrected), untapered - totals.spend.sum()

        logged = int(np.cumprod(observed.is_known(expected.queries)[:first]).sum())
        return _use_up_budget(with_more, past.spend.sum())._replace(logged_slots=logged)

    def highest_rate(self) -> float:
        worth = self._without_control(self.forecast.revenue, slice(None))
        totals = self.forecast.totals(worth.argmax(axis=1).astype(np.uint8))
        return float(totals.spend.sum() / totals.revenue.sum()) if totals.revenue.any() else 0.0

    def reserves(self, is_informed: bool = False) -> Reserves:
        rule = Reserves(self.reserve_factor, self.forecast.amounts[-1])
        return rule if is_informed else rule.uncorrected()

    def _without_control(self, revenue: Floats, rows: slice) -> Floats:
        """No level gains anything in the control group, so none is chosen there."""
        if self.control is None:
            return revenue
        return np.where(self.control[rows, None], revenue[:, :1], revenue)

    def _totals(self, levels: Levels, past: Totals, corrected: Correction) -> Totals:
        ahead = corrected.applied(self.forecast.totals(levels))
        return Totals(*(np.append(a, b[len(a) :]) for a, b in zip(past, ahead, strict=True)))

    def _taper(
        self, levels: Levels, planned: Floats, first: int, budget: float, rule: Reserves
    ) -> None:
        """Lowers each slot whose reserve would not be covered."""
        forecast, spend = self.forecast, planned.copy()
        left = budget - spend[:first].sum()
        for slot in range(first, forecast.slots.count):
            most = rule.most_spend(left - _OVERRUN * spend[slot - 1] * (slot > 0))
            if spend[slot] > most:
                rows = forecast.layout.rows(slot)
                cost = forecast.cost[rows] * spend[slot] / total(forecast.cost[rows], levels[rows])
                worth = self._without_control(forecast.revenue[rows], rows)
                levels[rows] = levels_by_bisection(cost, worth, most)
                spend[slot] = total(cost, levels[rows])
            left -= spend[slot]


def _use_up_budget(
    with_more: Callable[[float], tuple[PlanResult, float]], spent: float
) -> PlanResult:
    """Reserves keep the last slots from spending all that is left, so earlier ones get more."""
    extra, damping = 0.0, 1.0
    kept, cut = with_more(extra)
    least_revenue = kept.expected.revenue.sum() - _MAX_LOSS * kept.plan.budget
    for _ in range(_TRIES - 1):
        budget = kept.plan.budget
        left = budget - kept.expected.spend.sum()
        if min(cut, left) <= max(_LEFT_OF_ALL * budget, _LEFT_OF_REST * (budget - spent)):
            break
        more = extra + _STEP_FACTOR * left / damping
        tried, its_cut = with_more(more)
        meets_budget = tried.plan.budget - tried.expected.spend.sum() <= _MAX_LOSS * budget < left
        if meets_budget or tried.expected.revenue.sum() >= least_revenue:
            kept, cut, extra = tried, its_cut, more
        else:
            damping = _STEP_FACTOR / 2
    return kept


def _committed(
    running: SubsidyPlan,
    observed: Observed,
    expected: Totals,
    corrected: Correction,
    first: int,
    spent: float,
) -> Totals:
    """Totals the slots before `first`. One that the log does not cover counts as forecast."""
    is_known = observed.is_known(expected.queries)
    pairs = zip(observed.totals, corrected.applied(expected), strict=True)
    past = Totals(*(np.where(is_known, real, np.maximum(real, due))[:first] for real, due in pairs))
    is_running = first and not is_known[first - 1] and is_known[: first - 1].all()
    if is_running and running.budget - past.spend[:-1].sum() < running.reserves[first - 1]:
        past.spend[-1] = observed.totals.spend[first - 1]  # The server has stopped it.
    past.spend[:1] += max(spent - past.spend.sum(), 0)
    return past
