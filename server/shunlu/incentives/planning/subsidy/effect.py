"""A campaign's effect, measured against its control group.

A class in a slot is one cluster, since it was randomised whole. The control clusters show how real
outcomes compare with the forecast without subsidy. That ratio, applied to the subsidised clusters'
forecast, is what they would have done: a ratio estimator, which needs no correct model.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
from shunlu.incentives.planning.subsidy.classes import OUTSIDE, Classes, QueryCells
from shunlu.incentives.planning.subsidy.clock import format_time, slot_of
from shunlu.incentives.planning.subsidy.control import SubsidyPlan
from shunlu.incentives.planning.subsidy.forecast import Forecast
from shunlu.incentives.planning.subsidy.queries import Queries
from shunlu.learning.bootstrap import Estimate
from shunlu_kernels.earth import Floats

MIN_CLUSTERS = 5


class Group(NamedTuple):
    classes: int
    queries: int
    orders: float
    revenue: float
    spend: float
    subsidised_queries: int


class Effect(NamedTuple):
    treated: Group
    control: Group
    added_orders: Estimate
    added_revenue: Estimate
    forecast_added_revenue: float
    """The first plan's model expects this of the same number of queries."""
    other_spend: float
    """The log has this much in the campaign's dates, outside the treated classes."""
    last_query_s: float


def measure(campaign: SubsidyCampaign, plan: SubsidyPlan, log: Queries) -> Effect:
    """Compares the classes that the plan subsidised with those that it withheld a subsidy from."""
    forecast, slots = campaign.controller.forecast, campaign.slots
    if plan.withheld is None:
        message = "This campaign has no control group. Plan the next one with --holdout above 0."
        raise InvalidInput("NO_CONTROL_GROUP", message)
    log = log[(log.time_s >= slots.start_s) & (log.time_s < slots.end_s)]
    if not len(log):
        start, end = (format_time(at_s, campaign.zone) for at_s in (slots.start_s, slots.end_s))
        raise InvalidInput("NO_ROWS", f"No query is from the campaign's dates, {start} to {end}.")
    all_spend, last_query_s = float(log.subsidy @ log.ordered), float(log.time_s.max())
    slot = slot_of(log.time_s, slots)
    classes = Classes.of_layout(forecast.layout, campaign.resolution)
    row = classes.of(QueryCells.of(log, slot, campaign.resolution))
    # A slot that was stopped, or not yet in effect, treated no one.
    has_run = np.bincount(slot, log.subsidy)[slot] > 0
    is_compared = has_run & (row != OUTSIDE) & ((plan.levels | plan.withheld)[row] > 0)
    log, row = log[is_compared], row[is_compared]

    rows, cluster = np.unique(row, return_inverse=True)
    is_control = campaign.control[rows]
    if min(is_control.sum(), (~is_control).sum()) < MIN_CLUSTERS:
        message = (
            f"The log has {(~is_control).sum():,} subsidised classes and {is_control.sum():,} "
            f"control classes in slots that ran. A comparison needs {MIN_CLUSTERS} of each: wait "
            "for more slots, or plan with a larger --holdout."
        )
        raise InvalidInput("NO_ROWS", message)

    def added(value: Floats) -> Estimate:
        baseline = _order_rates(forecast, rows)[cluster] * value
        real, due = (np.bincount(cluster, x).astype(float) for x in (log.ordered * value, baseline))
        return ratio_effect(real, due, is_control)

    def group(is_in: NDArray[np.bool_]) -> Group:
        its = log[is_in[cluster]]
        sums = its.ordered.sum(), its.ordered @ its.price, its.ordered @ its.subsidy
        orders, revenue, spend = map(float, sums)
        return Group(
            int(is_in.sum()), len(its), orders, revenue, spend, int((its.subsidy > 0).sum())
        )

    gains = forecast.revenue[row, plan.levels[row]] - forecast.revenue[row, 0]
    expected = float((gains / np.maximum(forecast.queries[row], 1e-300)).sum())
    treated, orders, revenue = group(~is_control), added(np.ones(len(log))), added(log.price)
    other_spend = max(all_spend - treated.spend, 0)
    return Effect(treated, group(is_control), orders, revenue, expected, other_spend, last_query_s)


def ratio_effect(real: Floats, baseline: Floats, is_control: NDArray[np.bool_]) -> Estimate:
    """Estimates the treated clusters' total effect, from each cluster's outcome and baseline.

    The variance is the jackknife's over each group's clusters. A few large clusters make it noisy,
    so the t distribution has Satterthwaite's degrees of freedom.
    """

    def ratio(is_in: NDArray[np.bool_]) -> tuple[float, float, float]:
        y, x = real[is_in], baseline[is_in]
        without_each = (y.sum() - y) / (x.sum() - x)
        return y.sum() / x.sum(), (len(x) - 1) * without_each.var(), x.sum() ** 2 / (x @ x)

    baseline = np.maximum(baseline, 1e-6 * baseline.mean() or 1)
    (treated, control), variances, sizes = np.array([ratio(~is_control), ratio(is_control)]).T
    spread = (variances**2 / np.maximum(sizes - 1, 1)).sum()
    freedom = variances.sum() ** 2 / spread if spread else 1
    half = scipy.stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum())
    bounds = baseline[~is_control].sum() * (treated - control + np.array([0, -half, half]))
    return Estimate(*bounds.tolist())


def _order_rates(forecast: Forecast, rows: NDArray[np.intp]) -> Floats:
    """Infers the probability of an order without subsidy, from the lowest subsidy's forecast."""
    revenue, queries = forecast.revenue[rows], forecast.queries[rows]
    due = queries * forecast.amounts[1] * revenue[:, 1]
    return np.asarray(forecast.cost[rows, 1] * revenue[:, 0] / np.where(due > 0, due, np.inf))
