"""Backtests of subsidy policies in a market whose true order probabilities are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.classes import OUTSIDE
from shunlu.incentives.planning.subsidy.clock import campaign_slots, local_s, slot_of
from shunlu.incentives.planning.subsidy.control import Controller, SubsidyPlan
from shunlu.incentives.planning.subsidy.control_group import HOLDOUT, draw_control
from shunlu.incentives.planning.subsidy.feedback import Observed
from shunlu.incentives.planning.subsidy.forecast import Forecaster, Levels, logged_days, recent
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.incentives.planning.subsidy.reserves import RESERVE_FACTOR
from shunlu.incentives.subsidy.dictionary import Slots
from shunlu.units import DAY_S
from shunlu_kernels.earth import Floats

DEFAULT_BUDGET_SHARE = 0.02
_GOLDEN = (5**0.5 - 1) / 2
HISTORY_DAYS = 14


class Scenario(NamedTuple):
    amounts: tuple[float, ...]
    history: Queries
    predicted: Floats  # The model's probabilities for the history, by query and level.
    future: Queries  # In the order of time.
    truth: Floats  # The true probabilities for the future.

    def biased(self, bias: float) -> "Scenario":
        return self._replace(predicted=(self.predicted * (1 + bias)).clip(0, 1))


def last_days(queries: Queries, days: int, slot_minutes: int, zone: ZoneInfo) -> Slots:
    """Returns slots for the last whole days of a log, which must have a history before them."""
    day, clock_s = np.divmod(local_s(queries.time_s, zone), DAY_S)
    logged = logged_days(day)
    if clock_s[day == logged[-1]].max() < np.quantile(clock_s, 0.95):
        logged = logged[:-1]
    if len(logged) < HISTORY_DAYS + days or logged[-1] - logged[-days] >= days:
        message = (
            f"The queries cover {len(logged)} whole days. A backtest needs {HISTORY_DAYS} of "
            f"history, and then {days} in a row to replay (--days)."
        )
        raise InvalidInput("NO_ROWS", message)
    start = datetime.fromtimestamp(logged[-days] * DAY_S, UTC).replace(tzinfo=zone)
    return campaign_slots(start.timestamp(), days, slot_minutes, zone)


def modelled_scenario(
    queries: Queries,
    probabilities: Floats,
    amounts: tuple[float, ...],
    slots: Slots,
    zone: ZoneInfo,
) -> Scenario:
    """Uses a user's own queries, with a model's probabilities taken as the truth."""
    past = recent(queries, slots, zone, HISTORY_DAYS)
    order = np.argsort(queries.time_s, kind="stable")
    played = order[slice(*np.searchsorted(queries.time_s[order], [slots.start_s, slots.end_s]))]
    return Scenario(
        amounts, queries[past], probabilities[past], queries[played], probabilities[played]
    )


Revise = Callable[[SubsidyPlan, Observed, int], SubsidyPlan]
"""Given the log as a slot begins, and that slot, it returns the plan for the later slots."""


class PolicyOutcome(NamedTuple):
    levels: Levels  # By query.
    spend: Floats  # By slot, as are the next two.
    revenue: Floats
    added_revenue: Floats
    stopped_slots: int = 0


@dataclass
class Backtest:
    """A policy is given the controller and the log so far. Only the bounds see the scenario."""

    scenario: Scenario
    forecaster: Forecaster
    seed: int
    _uniforms: Floats = field(init=False)

    def __post_init__(self) -> None:
        amounts, history, predicted, future, _ = self.scenario
        self.slots = self.forecaster.slots
        self.forecast, classes = self.forecaster.forecast(history, predicted, amounts)
        self._rows = self.forecaster.rows_of(future, classes, self.forecast.layout)
        self._slot = slot_of(future.time_s, self.slots)
        # Common random numbers keep sampling noise out of the policies' differences.
        self._uniforms = np.random.default_rng([self.seed, 1]).random(len(future))

    def default_target(self) -> SpendTarget:
        """Returns a share of the expected prices, capped at half the top level's cost."""
        asked = self.forecast.queries.sum() * self.scenario.history.price.mean()
        budget = min(DEFAULT_BUDGET_SHARE * asked, self.forecast.cost[:, -1].sum() / 2)
        return SpendTarget(budget=float(f"{budget:.3g}"))

    def compare(
        self,
        target: SpendTarget,
        period: int,
        reserve_factor: float = RESERVE_FACTOR,
        holdout: float = HOLDOUT,
    ) -> dict[str, PolicyOutcome]:
        """Only the planned policies pay for a control group."""
        control = draw_control(self.forecast, holdout, self.seed)
        controller = Controller(self.forecast, target, reserve_factor, control)
        plan = controller.plan().plan
        return {
            "none": self.play(plan._replace(levels=0 * plan.levels, reserves=0 * plan.reserves)),
            "flat": self.play(flat_plan(controller)),
            "open_loop": self.play(plan),
            "mpc": self.play(plan, replanning(controller, period)),
            "hindsight": self._hindsight(target),
            "oracle": self._expected(target.after(0, 0).best_levels(*self._true_values)),
        }

    def play(self, plan: SubsidyPlan, revise: Revise = lambda plan, *_: plan) -> PolicyOutcome:
        """Runs a plan as a server would: stops and new plans apply only at slot boundaries."""
        future, truth, slots = self.scenario.future, self.scenario.truth, self.slots
        starts = np.searchsorted(self._slot, np.arange(slots.count + 1))
        levels, stopped = np.zeros(len(future), np.uint8), 0
        log = Observed.nothing(slots)
        for slot in range(slots.count):
            at = np.arange(starts[slot], starts[slot + 1])
            if max(plan.budget - log.totals.spend.sum(), 0) < plan.reserves[slot]:
                stopped += 1
            else:
                levels[at] = plan.levels[self._rows[at]] * (self._rows[at] != OUTSIDE)
            plan = revise(plan, log, slot) if slot + 1 < slots.count else plan
            ordered = self._uniforms[at] < truth[at, levels[at]]
            log.totals.queries[slot] = len(at)
            log.totals.spend[slot] = np.array(self.scenario.amounts)[levels[at]] @ ordered
            log.totals.revenue[slot] = future.price[at] @ ordered
            log.was_offered[slot], log.is_over[slot] = levels[at].any(), True
        return self._expected(levels)._replace(
            spend=log.totals.spend, revenue=log.totals.revenue, stopped_slots=stopped
        )

    @cached_property
    def _true_values(self) -> tuple[Floats, Floats]:
        """Returns the expected cost and revenue, by query and level."""
        truth = self.scenario.truth
        return truth * self.scenario.amounts, truth * self.scenario.future.price[:, None]

    def _hindsight(self, target: SpendTarget) -> PolicyOutcome:
        is_inside = self._rows != OUTSIDE
        cost, revenue = np.zeros((2, *self.forecast.cost.shape))
        for by_row, by_query in zip((cost, revenue), self._true_values, strict=True):
            np.add.at(by_row, self._rows[is_inside], by_query[is_inside])
        room = target.after(0, self._true_values[1][~is_inside, 0].sum())
        return self._expected(room.best_levels(cost, revenue)[self._rows] * is_inside)

    def _expected(self, levels: Levels) -> PolicyOutcome:
        cost, revenue = (each[np.arange(len(levels)), levels] for each in self._true_values)
        by_query = cost, revenue, revenue - self._true_values[1][:, 0]
        spend, revenue, added = (
            np.bincount(self._slot, each, self.slots.count).astype(float) for each in by_query
        )
        return PolicyOutcome(levels, spend, revenue, added)


def replanning(controller: Controller, period: int) -> Revise:
    """Replans every `period` slots, and more often near the end, when errors are final."""
    slots = controller.forecast.slots
    due, last = set(), slots.count - 2
    while last > 0:
        due.add(last)
        last -= min(period, 1 + (slots.count - last) // 8)

    def revise(plan: SubsidyPlan, log: Observed, slot: int) -> SubsidyPlan:
        return controller.replan(plan, log, slot + 1).plan if slot in due else plan

    return revise


def flat_plan(controller: Controller) -> SubsidyPlan:
    """Gives everyone the same level. Between two levels, it alternates from slot to slot."""
    forecast, target = controller.forecast, controller.target
    cost, revenue = forecast.cost.sum(axis=0), forecast.revenue.sum(axis=0)
    excess = np.maximum.accumulate(cost - target.rate * revenue)
    level = np.interp(target.budget, excess, np.arange(len(cost)))
    levels = (level + forecast.layout.slot_of_rows() * _GOLDEN % 1).astype(np.uint8)
    totals = forecast.totals(levels)
    reserves = controller.reserves().of(totals.spend)
    return SubsidyPlan(levels, reserves, target.allowance(totals.revenue.sum()))
