"""A campaign's incremental effects: each treated group against its holdout."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.campaigns.design import CampaignDesign, Group
from shunlu.incentives.planning.campaigns.orders import Orders
from shunlu.learning.bootstrap import Estimate
from shunlu.units import DAY_S

Floats = NDArray[np.float64]

_SAMPLES = 20_000


class ReportSettings(NamedTuple):
    send_time_s: float
    window_days: float
    send_cost: float
    order_margin: float | None
    """It applies to orders that have no margin of their own."""


class UserOutcomes(NamedTuple):
    """It holds the totals within the window, for each user of the design."""

    orders: Floats
    margin: Floats | None
    discount: Floats
    has_costs: bool
    """It is false if coupons were given, and the orders do not say what they cost."""


@dataclass(frozen=True)
class Effect:
    sent: int
    held: int
    sent_conversion: float
    held_conversion: float
    incremental_conversion: Estimate
    added_conversions: Estimate
    cost: float
    added_margin: Estimate | None
    incremental_roi: Estimate | None


@dataclass(frozen=True)
class CampaignResults:
    model: Effect | None
    random: Effect | None
    conversion_over_random: Estimate | None
    roi_over_random: Estimate | None


def outcomes_of(design: CampaignDesign, orders: Orders, settings: ReportSettings) -> UserOutcomes:
    start_s, table = settings.send_time_s, orders.table
    end_s = start_s + settings.window_days * DAY_S
    if not ((start_s <= orders.times_s) & (orders.times_s < end_s)).any():
        raise InvalidInput("NO_ROWS", f"{table.path} has no order within the campaign's window.")
    orders.require_any_of(design.user_ids, "the campaign")

    def summed(amounts: Floats) -> Floats:
        return orders.sums(design.user_ids, start_s, end_s, amounts)

    margins = table.numbers("margin")
    if settings.order_margin is not None:
        margins[np.isnan(margins)] = settings.order_margin
    margin = summed(margins) if table.has("margin") or settings.order_margin is not None else None
    if margin is not None and np.isnan(margin).any():
        message = f"some orders in {table.path} have no margin. Give one for them."
        raise InvalidInput("MISSING_VALUE", message, "--order-margin")
    discount = summed(np.abs(np.nan_to_num(table.numbers("discount"))))
    has_costs = table.has("discount") or not design.record.forecast
    return UserOutcomes(summed(np.ones(len(table))), margin, discount, has_costs)


def results_of(
    design: CampaignDesign, outcomes: UserOutcomes, settings: ReportSettings
) -> CampaignResults:
    """The random slice and group A are both random samples, so they are pooled."""
    random = np.random.default_rng(0)

    def compared(sent: list[Group], held: list[Group]) -> tuple[Effect, Floats, Floats] | None:
        both = [np.isin(design.groups, groups) for groups in (sent, held)]
        if min(rows.sum() for rows in both) < 2:
            return None
        of_sent, of_held = (_means(outcomes, rows, random) for rows in both)
        return _compared(of_sent, of_held, outcomes, settings)

    model = compared([Group.BEST_SENT], [Group.BEST_HELD])
    at_random = compared(
        [Group.RANDOM_SENT, Group.SLICE_SENT], [Group.RANDOM_HELD, Group.SLICE_HELD]
    )
    if not model or not at_random:
        return CampaignResults(model and model[0], at_random and at_random[0], None, None)
    has_roi = model[0].incremental_roi and at_random[0].incremental_roi
    roi = _estimate(model[2] - at_random[2]) if has_roi else None
    return CampaignResults(model[0], at_random[0], _estimate(model[1] - at_random[1]), roi)


class _Means(NamedTuple):
    """Each array has a group's observed mean, and then samples from that mean's distribution."""

    users: int
    conversion: Floats
    margin: Floats
    discount: Floats


def _means(outcomes: UserOutcomes, rows: NDArray[np.bool_], random: np.random.Generator) -> _Means:
    users, buyers = int(rows.sum()), np.count_nonzero(outcomes.orders[rows])
    # Jeffreys' interval, which still has a width when no one has ordered.
    conversion = np.append(
        buyers / users, random.beta(buyers + 0.5, users - buyers + 0.5, _SAMPLES)
    )
    margin = outcomes.discount * 0 if outcomes.margin is None else outcomes.margin
    money = np.array([margin[rows], outcomes.discount[rows]])
    samples = random.multivariate_normal(money.mean(axis=1), np.cov(money) / users, _SAMPLES)
    return _Means(users, conversion, *np.vstack([money.mean(axis=1), samples]).T)


def _compared(
    sent: _Means, held: _Means, outcomes: UserOutcomes, settings: ReportSettings
) -> tuple[Effect, Floats, Floats]:
    conversion = sent.conversion - held.conversion
    added = sent.users * (sent.margin - held.margin)
    # Discounts that the holdout also got are not a cost of this campaign.
    cost = sent.users * (settings.send_cost + np.maximum(sent.discount - held.discount, 0))
    roi = added / np.maximum(cost, 1e-9)
    has_margin = outcomes.margin is not None
    effect = Effect(
        sent.users,
        held.users,
        float(sent.conversion[0]),
        float(held.conversion[0]),
        _estimate(conversion),
        _estimate(sent.users * conversion),
        float(cost[0]),
        _estimate(added) if has_margin else None,
        _estimate(roi) if has_margin and outcomes.has_costs and cost[0] else None,
    )
    return effect, conversion, roi


def _estimate(samples: Floats) -> Estimate:
    return Estimate.of_resamples(samples[0], samples[1:])
