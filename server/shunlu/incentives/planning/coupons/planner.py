"""From a model's predictions to a plan that keeps its budget, and an estimate of its gain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, attempt
from shunlu.incentives.out_of_fold import OutOfFoldRows
from shunlu.incentives.planning.audience import arm_numbers
from shunlu.incentives.planning.coupons.allocation import Allocation, net_values
from shunlu.incentives.planning.coupons.budgeting import Budgeted, within_budgets
from shunlu.incentives.planning.coupons.goal import Floats, Goal
from shunlu.incentives.planning.coupons.off_policy import Choices, Gain, TrialRows
from shunlu.incentives.planning.coupons.options import Options
from shunlu.incentives.planning.coupons.spend import CostCorrection, Spend
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.learning.bootstrap import Estimate
from shunlu.tasks import Tasks, locally

Rows = NDArray[np.intp]
UnitsOf = Callable[[Options], Floats | None]
"""It picks what a unit of gain is worth, such as an order's value. None stands for 1."""

# Users with equal predictions are ranked at random, by lowering each gain by up to this share.
_TIE_BREAK = 1e-3
# With no trial rows to measure it on, selection may have moved the costs by about this share.
_SELECTION_ERROR = 0.05


class FlatOffer(NamedTuple):
    """One coupon for a random share of the users, compared in the objective's unit."""

    coupon: str
    share: float
    value: Estimate
    targeted_value: Estimate
    lead: Estimate
    """Targeting gains this much more. The interval is paired."""

    @property
    def is_better(self) -> bool:
        return self.lead.high < 0 < self.value.value


@dataclass(frozen=True)
class Plan:
    """An estimate of a model that has no trial rows is its prediction, with NaN for an interval."""

    audience: Options
    """Only the options of users outside the holdout are usable here."""
    rows: Rows
    """These are the options that are given."""
    held_out: Rows
    """These would be given, were their users not in the holdout."""
    spend: Spend
    gain: Estimate
    added_gmv: Estimate | None
    added_margin: Estimate | None
    flat: FlatOffer | None
    is_flat: bool

    @property
    def user_count(self) -> int:
        return int(self.audience.usable.sum()) // len(self.audience.coupons.names)


@dataclass(frozen=True)
class Planner:
    """`options` have a row for each user and coupon, as `options_of` gives them."""

    options: Options
    face_values: Mapping[str, float]
    trial_rows: OutOfFoldRows | None
    rate_errors: Floats
    """Without trial rows, each coupon's rate of redemption has this relative standard error."""
    probability: float | None
    """The budgets hold with this probability, or with None in expectation."""
    tasks: Tasks = locally

    @classmethod
    def of_model(
        cls,
        model: UpliftModel,
        options: Options,
        face_values: Mapping[str, float],
        probability: float | None,
        tasks: Tasks,
    ) -> "Planner":
        arms, rows = arm_numbers(model, list(face_values), "--coupon"), model.out_of_fold_rows()
        errors = model.redemption_errors[arms]
        return cls(options, face_values, rows and rows.of_arms(arms), errors, probability, tasks)

    def plan(self, goal: Goal, is_held_out: NDArray[np.bool_]) -> Plan:
        """Plans by the model, unless the trial shows that a flat offer is better."""
        is_held_out = is_held_out.repeat(len(self.face_values))
        trial = self.trial_rows and TrialRows(self.trial_rows, self.options, self.face_values)
        targeted = _Rule(self, trial, is_held_out)
        solved = targeted.solve(goal)
        flat = self._flat_offer(targeted, solved, goal)
        if not flat or not flat.is_better:
            return targeted.plan(solved, flat)
        rule = _Rule(self, trial, is_held_out, list(self.face_values).index(flat.coupon))
        of_flat = attempt(rule.solve, goal)
        if isinstance(of_flat, InvalidInput) or not len(of_flat.allocation.rows):
            return targeted.plan(solved, flat)  # No flat offer keeps to the floors.
        return rule.plan(of_flat, flat)

    def _flat_offer(self, targeted: "_Rule", solved: Budgeted, goal: Goal) -> FlatOffer | None:
        """The model picks the coupon, so that the trial's rows are left to judge it."""
        options, trial, width = self.options, targeted.trial, len(self.face_values)
        if not trial or not (of_plan := targeted.gain(solved, lambda o: o.unit_value(goal))):
            return None
        usable = targeted.options.usable[::width].astype(np.float64)
        units = options.unit_value(goal)
        worth = options.gain if units is None else np.nan_to_num(options.gain * units)
        values = usable @ worth.reshape(-1, width)
        costs = usable @ options.cost.reshape(-1, width)
        shares = np.minimum(
            np.divide(solved.spend.expected, costs, out=np.ones(width), where=costs > 0),
            np.minimum(goal.stock_of(options.coupons) / usable.sum(), 1),
        )
        best = int(np.argmax(shares * values))
        is_given = trial.options.coupons.codes == best
        weights = _weighted(is_given, trial.options.unit_value(goal), shares[best] * usable.sum())
        of_flat = trial.gain(shares[best] * values[best], weights)
        estimates = (each.estimate() for each in (of_flat, of_plan, of_plan - of_flat))
        return FlatOffer(options.coupons.names[best], float(shares[best]), *estimates)


class _Rule:
    """Ranks options by the model, or gives the coupon `flat` to users in a random order."""

    def __init__(
        self,
        planner: Planner,
        trial: TrialRows | None,
        is_held_out: NDArray[np.bool_],
        flat: int | None = None,
    ) -> None:
        self._planner, self.trial, self._flat = planner, trial, flat
        ranked, self._is_held_out = self._ranked(planner.options), is_held_out
        self.options = replace(ranked, usable=ranked.usable & ~is_held_out)
        self._of_holdout = replace(ranked, usable=ranked.usable & is_held_out)
        self._of_trial = trial and self._ranked(trial.options)

    def solve(self, goal: Goal) -> Budgeted:
        planner = self._planner
        return within_budgets(self.options, goal, self._correct, planner.probability, planner.tasks)

    def plan(self, solved: Budgeted, flat: FlatOffer | None) -> Plan:
        options, rows = self._planner.options, solved.allocation.rows
        values = self._net_values(self._of_holdout, solved.goal, solved.allocation)
        users = np.flatnonzero(values.max(axis=1) > 0) if len(rows) else rows
        has_margin = options.order_margin is not None

        def estimate(units_of: UnitsOf) -> Estimate:
            if gain := self.gain(solved, units_of):
                return gain.estimate()
            return Estimate(_predicted(options, rows, units_of), np.nan, np.nan)

        return Plan(
            audience=replace(options, usable=options.usable & ~self._is_held_out),
            rows=rows,
            held_out=users * values.shape[1] + values[users].argmax(axis=1),
            spend=solved.spend,
            gain=estimate(lambda _: None),
            added_gmv=None if options.order_value is None else estimate(lambda o: o.order_value),
            added_margin=estimate(lambda o: o.order_margin) if has_margin else None,
            flat=flat,
            is_flat=self._flat is not None,
        )

    def gain(self, solved: Budgeted, units_of: UnitsOf) -> Gain | None:
        rows, choices = solved.allocation.rows, self._choices(solved.goal, solved.allocation)
        if not self.trial or not choices:
            return None
        weights = _weighted(choices.is_chosen.ravel(), units_of(self.trial.options), len(rows))
        return self.trial.gain(_predicted(self._planner.options, rows, units_of), weights)

    def _ranked(self, options: Options) -> Options:
        draws = np.random.default_rng(0).random(len(options.gain), np.float32)
        options = options if self._flat is None else _alike(options, self._flat)
        return replace(options, gain=options.gain * (1 - _TIE_BREAK * draws))

    def _net_values(self, options: Options, goal: Goal, allocation: Allocation) -> Floats:
        return net_values(options, goal, allocation).reshape(-1, len(options.coupons.names))

    def _choices(self, goal: Goal, allocation: Allocation) -> Choices | None:
        if not self._of_trial or not len(allocation.rows):
            return None
        if self._flat is not None:
            is_flat = self._of_trial.usable.reshape(-1, len(self._planner.face_values))
            return Choices(is_flat, np.zeros(is_flat.shape))
        choices = Choices.at(self._net_values(self._of_trial, goal, allocation))
        return choices if choices.is_chosen.any() else None

    def _correct(self, goal: Goal, allocation: Allocation) -> CostCorrection:
        if self.trial and (choices := self._choices(goal, allocation)):
            return self.trial.cost_correction(choices)
        errors = self._planner.rate_errors
        return CostCorrection(1, float(np.hypot(errors.max(), _SELECTION_ERROR * errors.any())))


def _alike(options: Options, coupon: int) -> Options:
    """Keeps one coupon, and gives every user its average gain per unit spent."""
    is_kept = options.usable & (options.coupons.codes == coupon)
    costs = options.cost + 1e-9

    def average(values: Floats | None) -> Floats | None:
        return None if values is None else np.full(len(values), values[is_kept].mean())

    return replace(
        options,
        usable=is_kept,
        gain=costs * abs(options.gain[is_kept].sum()) / costs[is_kept].sum(),
        order_value=average(options.order_value),
        order_margin=average(options.order_margin),
    )


def _predicted(options: Options, rows: Rows, units_of: UnitsOf) -> float:
    units = units_of(options)
    return float((options.gain[rows] * (1 if units is None else units[rows])).sum())


def _weighted(is_given: NDArray[np.bool_], units: Floats | None, users: float) -> Floats:
    """Lets the trial's options that are given stand for that many users."""
    return np.asarray(is_given * (1 if units is None else units) * (users / is_given.sum()))
