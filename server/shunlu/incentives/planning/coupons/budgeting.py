"""Finds the limit on the expected spend at which the real spend keeps to the budget."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.coupons.allocation import Allocation, allocate, feasible_options
from shunlu.incentives.planning.coupons.goal import Floats, Goal
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.spend import CostCorrection, Spend
from shunlu.tasks import Tasks

PROBABILITY = 0.95
_SAMPLED_USERS = 50_000
_EXACT_OPTIONS = 500  # With more, an integer program gains far less than the model's error.
_ROUNDS, _PATIENT_ROUNDS = 16, 3
_MARGIN, _NEAR = 0.003, 0.01

Correct = Callable[[Goal, Allocation], CostCorrection]
"""It says how far the predicted costs of a plan are off."""


class Budgeted(NamedTuple):
    goal: Goal
    """This has the limits on the predicted spend, under which the allocation was solved."""
    allocation: Allocation
    spend: Spend


def within_budgets(
    options: Options, goal: Goal, correct: Correct, probability: float | None, tasks: Tasks
) -> Budgeted:
    """The budget and each city's hold with that probability, or with None in expectation."""
    budgets = np.array([goal.budget, *(goal.city_budgets or {}).values()])
    is_limited = np.isfinite(budgets)

    def solved(options: Options, goal: Goal) -> tuple[Budgeted, CostCorrection]:
        feasible = feasible_options(options, goal)
        allocation = allocate(feasible, goal, tasks, exact=len(feasible.rows) <= _EXACT_OPTIONS)
        correction = correct(goal, allocation)
        return Budgeted(
            goal, allocation, Spend.of(options, allocation.rows, correction)
        ), correction

    def affordable(spend: Spend, correction: CostCorrection) -> Floats:
        limits = budgets.copy()
        if probability:
            # A simulated spend needs no allowance, and no city's is simulated.
            approximated = slice(1 if spend.is_simulated else 0, None)
            limits[approximated] = (limits[approximated] - spend.allowance(probability)).clip(0)
            limits[is_limited] = spend.affordable(limits[is_limited], probability)
        return np.asarray(limits / correction.factor)

    limits = budgets
    if (step := len(options.users) // len(options.coupons.names) // _SAMPLED_USERS) > 1:
        # The correction depends on the prices, which a sample gives almost exactly.
        sample = options.only(np.flatnonzero(options.users % step == 0))
        for _ in range(2):
            plan, correction = solved(sample, _sampled(_limited(goal, limits), 1 / step))
            limits = affordable(plan.spend, correction) * (1 - _MARGIN)

    best, caution = None, np.ones(len(budgets))
    for number in range(_ROUNDS):
        plan, correction = solved(options, _limited(goal, limits))
        reached = _reached(plan, options, goal, probability)
        is_over = reached > budgets * (1 + 1e-12)
        if not is_over.any() and (not best or plan.allocation.value > best.allocation.value):
            best = plan
        # Few users, or a city's own mix of them, do not follow the normal approximation.
        if number:
            caution[is_over] *= budgets[is_over] / reached[is_over] * (1 - _MARGIN * 2**number / 2)
        wanted = affordable(plan.spend, correction) * caution.clip(0) * (1 - _MARGIN)
        if best and (wanted[0] <= limits[0] * (1 + _NEAR) or number >= _PATIENT_ROUNDS):
            return best
        limits = wanted
    return best or solved(options, _limited(goal, np.where(is_limited, 0, budgets)))[0]


def _reached(plan: Budgeted, options: Options, goal: Goal, probability: float | None) -> Floats:
    """Returns the spend that each budget must cover."""

    def of(spend: Spend) -> float:
        return spend.upper_quantile(probability) if probability else spend.expected

    whole = plan.spend
    reached = whole.quantiles([probability]) if probability and whole.is_simulated else [of(whole)]
    if options.cities:
        cities, budgets = goal.budgets_of(options.cities)
        codes = cities.codes[plan.allocation.rows]
        users = np.split(np.argsort(codes), np.bincount(codes, minlength=len(budgets)).cumsum())
        # The first is the blank city, which has no budget.
        reached += [of(whole.among(each)) for each in users[1:-1]]
    return np.array(reached)


def _limited(goal: Goal, limits: Floats) -> Goal:
    budget, *of_cities = limits.tolist()
    if budget < goal.least_spend:
        message = (
            f"to keep to the budget, the plan can expect to spend only {budget:,.2f}. "
            "Lower it, or give --expected-spend."
        )
        raise InvalidInput("INFEASIBLE", message, "--least-spend")
    cities = goal.city_budgets and dict(zip(goal.city_budgets, of_cities, strict=True))
    return replace(goal, budget=budget, city_budgets=cities)


def _sampled(goal: Goal, share: float) -> Goal:
    """The floors are left out, since a sample may miss one that the whole can meet."""
    return Goal(
        budget=share * goal.budget,
        objective="gmv" if goal.objective == "gmv" else "orders",
        stock={name: share * count for name, count in goal.stock.items()},
        city_budgets=goal.city_budgets and {c: share * x for c, x in goal.city_budgets.items()},
    )
