"""A subsidy campaign as versions in the model repository.

Each version is a whole dictionary. Only the first also holds the forecast, which later ones name.
"""

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import h3.api.basic_int as h3
import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, NotFound
from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.clock import format_time
from shunlu.incentives.planning.subsidy.control import (
    RATE_TOLERANCE,
    Controller,
    PlanResult,
    SubsidyPlan,
)
from shunlu.incentives.planning.subsidy.feedback import Observed
from shunlu.incentives.planning.subsidy.forecast import Forecast
from shunlu.incentives.subsidy.cells import Cells
from shunlu.incentives.subsidy.dictionary import (
    KIND,
    LAYOUT_VERSION,
    Dictionary,
    Slots,
    SubsidyConfig,
)
from shunlu.models.config import config_of
from shunlu.models.repository import Artifact, Manifest, Repository
from shunlu.tables.database import Values
from shunlu.zones import time_zone

_FORECAST_ARRAYS = ("queries", "cost", "revenue")
_SHORTFALL = 0.02


class _Parameters(SubsidyConfig, frozen=True, kw_only=True):
    timezone: str
    rate: float
    reserve_factor: float
    forecast_version: int | None
    """It is None if this version holds the forecast."""


@dataclass(frozen=True)
class SubsidyCampaign:
    controller: Controller
    resolution: int
    zone: ZoneInfo
    forecast_version: int | None = None

    @property
    def slots(self) -> Slots:
        return self.controller.forecast.slots

    @property
    def control(self) -> NDArray[np.bool_]:
        control = self.controller.control
        return np.zeros(len(self.controller.forecast.queries), bool) if control is None else control

    def with_target(self, target: SpendTarget) -> "SubsidyCampaign":
        return replace(self, controller=replace(self.controller, target=target))

    def next_slot(self, now_s: float) -> int:
        if (slot := max(self.slots.index(now_s) + 1, 0)) >= self.slots.count:
            message = (
                f"The campaign has no slot after {format_time(now_s, self.zone)}: its end is "
                f"{format_time(self.slots.end_s, self.zone)}. Run `shunlu subsidy plan` again."
            )
            raise InvalidInput("BAD_TIME", message)
        return slot

    def artifact(self, planned: PlanResult) -> Artifact:
        controller, forecast, plan = self.controller, self.controller.forecast, planned.plan
        parameters = _Parameters(
            slots=forecast.slots,
            resolution=self.resolution,
            amounts=forecast.amounts,
            budget=float(plan.budget),
            logged_slots=planned.logged_slots,
            logged_spend=float(planned.expected.spend[: planned.logged_slots].sum()),
            timezone=self.zone.key,
            rate=controller.target.rate,
            reserve_factor=controller.reserve_factor,
            forecast_version=self.forecast_version,
        )
        cost = forecast.cost[np.arange(len(plan.levels)), plan.levels] * planned.correction.spend
        costs = (cost / np.where(forecast.queries > 0, forecast.queries, np.inf)).astype(np.float32)
        dictionary = Dictionary(
            KIND, parameters, forecast.layout, plan.levels, plan.reserves, costs, self.control
        )
        arrays = dict(dictionary.arrays())
        if plan.withheld is not None:
            arrays["withheld"] = plan.withheld
        if self.forecast_version is None:
            arrays |= {name: getattr(forecast, name) for name in _FORECAST_ARRAYS}
        manifest = Manifest(
            kind=KIND,
            parameters=msgspec.to_builtins(parameters),
            data={"classes": len(plan.levels)},
            metrics={
                f"expected_{k}": float(v.sum()) for k, v in planned.expected._asdict().items()
            },
        )
        return Artifact(manifest, arrays=arrays)

    def columns(self, planned: PlanResult) -> dict[str, Values]:
        """Returns the plan as a table, with a row for each class in each slot."""
        forecast, levels = self.controller.forecast, planned.plan.levels
        layout, rows = forecast.layout, np.arange(len(levels))
        starts_s = self.slots.start_s + layout.slot_of_rows() * self.slots.length_s

        def names(cells: Cells) -> list[str]:
            return [h3.int_to_str(cell) if cell else "any" for cell in cells.tolist()]

        return {
            "slot_start": starts_s.astype("datetime64[s]"),
            "origin_cell": names(layout.origins),
            "destination_cell": names(layout.destinations),
            "subsidy": np.take(forecast.amounts, levels),
            "control": self.control,
            "forecast_queries": forecast.queries,
            "forecast_spend": forecast.cost[rows, levels],
            "forecast_revenue": forecast.revenue[rows, levels],
        }

    def outlook(self, planned: PlanResult, first: int = 0) -> list[str]:
        """Returns lines on the plan's expected spend and revenue."""
        forecast, target, plan = self.controller.forecast, self.controller.target, planned.plan
        spend, revenue = planned.expected.spend.sum(), planned.expected.revenue.sum()
        rate = spend / revenue if revenue else 0.0
        rows = slice(forecast.layout.starts[first], None)
        queries = np.bincount(plan.levels[rows], forecast.queries[rows], len(forecast.amounts))
        shares = zip(forecast.amounts, queries / (queries.sum() or 1), strict=True)
        lines = [
            f"Planned {len(plan.levels[rows]):,} classes in {self.slots.count - first:,} slots, "
            f"from {format_time(self.slots.start_of(first), self.zone)} to "
            f"{format_time(self.slots.end_s, self.zone)} ({self.zone.key}).",
            f"Share of queries by subsidy: {', '.join(f'{a:g}: {s:.0%}' for a, s in shares)}.",
            f"Expected in total: spend {spend:,.0f} of {plan.budget:,.0f}, which is {rate:.2%} of "
            f"revenue {revenue:,.0f}.",
        ]
        if held := int(self.control[rows].sum()):
            lines.append(f"{held:,} random classes get nothing, as a control for `subsidy report`.")
        is_missed = abs(rate - target.rate) > RATE_TOLERANCE if target.rate else spend > plan.budget
        if is_missed:
            lines.append(f"The {'rate' if target.rate else 'budget'} can no longer be met.")
        elif spend < (1 - _SHORTFALL) * plan.budget:
            lines.append("The rest would add no revenue, or covers the last slots' reserves.")
        return lines

    def review(self, observed: Observed, planned: PlanResult, first: int) -> list[str]:
        """Returns lines on how the log differs from the forecast."""
        real, correction = observed.totals, planned.correction
        lines = [
            f"The log has {real.queries.sum():,.0f} queries of the campaign, and a spend of "
            f"{real.spend.sum():,.2f}.",
            f"Against the forecast: demand ×{correction.demand[first]:.2f}, spend per query "
            f"×{correction.spend:.2f}, revenue per query ×{correction.revenue:.2f}.",
        ]
        due = self.controller.forecast.totals(planned.plan.levels).queries
        if unseen := (~observed.is_known(due))[: max(first - 1, 0)].sum():
            lines.append(f"The log lacks {unseen:,} past slots, which count as spent as planned.")
        return lines


def promoted_campaign(repository: Repository) -> tuple[SubsidyCampaign, SubsidyPlan]:
    if not (promoted := repository.state(KIND).promoted):
        message = (
            f"{repository.folder} has no promoted subsidies. Run `shunlu subsidy plan --promote`."
        )
        raise NotFound("NO_DICTIONARY", message)
    return stored_campaign(repository, promoted[-1])


def stored_campaign(repository: Repository, number: int) -> tuple[SubsidyCampaign, SubsidyPlan]:
    version = repository.load(KIND, repository.find(KIND, number))
    dictionary = Dictionary.of(version)
    parameters = config_of(version, _Parameters, LAYOUT_VERSION)
    try:
        number = parameters.forecast_version or version.number
        source = version if number == version.number else repository.load(KIND, number)
        queries, cost, revenue = (source.arrays[name] for name in _FORECAST_ARRAYS)
        if not cost.shape == revenue.shape == (len(dictionary.levels), len(parameters.amounts)):
            raise ValueError(f"{source} is of another campaign")
        withheld = version.arrays["withheld"] if dictionary.control.any() else None
        if withheld is not None and withheld.shape != dictionary.levels.shape:
            raise ValueError("its control group is of another campaign")
    except (LookupError, ValueError) as error:
        message = f"{version} has no forecast to plan from: {error}."
        raise InvalidInput("BAD_MODEL", message) from error
    slots, amounts = parameters.slots, parameters.amounts
    forecast = Forecast(slots, amounts, dictionary.layout, queries, cost, revenue)
    target = (
        SpendTarget(rate=parameters.rate) if parameters.rate else SpendTarget(parameters.budget)
    )
    control = None if withheld is None else dictionary.control
    controller = Controller(forecast, target, parameters.reserve_factor, control)
    zone = time_zone(parameters.timezone, "timezone")
    plan = SubsidyPlan(dictionary.levels, dictionary.reserves, parameters.budget, withheld)
    return SubsidyCampaign(controller, parameters.resolution, zone, number), plan


def interrupted_version(repository: Repository, slots: Slots, now_s: float) -> str | None:
    """Returns the promoted version, if it has slots to serve before `slots` begin."""
    for number in repository.state(KIND).promoted[-1:]:
        try:
            running = config_of(repository.load(KIND, number), SubsidyConfig, LAYOUT_VERSION).slots
        except InvalidInput:
            return None
        next_s = running.start_of(max(running.index(now_s) + 1, 0))
        if next_s < min(running.end_s, slots.start_s):
            return f"{KIND}/{number}"
    return None
