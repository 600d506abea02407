"""What a campaign added: each group that was sent to, against its twin that was held out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.campaigns.design import Group
from shunlu.incentives.planning.campaigns.folder import Designed
from shunlu.incentives.planning.campaigns.orders import Orders
from shunlu.learning.bootstrap import Estimate
from shunlu.units import DAY_S

Floats = NDArray[np.float64]

_DRAWS = 20_000


class Terms(NamedTuple):
    send_time_s: float
    window_days: float
    send_cost: float
    order_margin: float | None
    """For orders that have no margin of their own."""


class Outcomes(NamedTuple):
    """For each user of the design, within the window."""

    orders: Floats
    margin: Floats | None
    discount: Floats


@dataclass(frozen=True)
class Effect:
    sent: int
    held: int
    sent_conversion: float
    held_conversion: float
    incremental_conversion: Estimate
    cost: float
    added_margin: Estimate | None
    incremental_roi: Estimate | None


@dataclass(frozen=True)
class Results:
    model: Effect | None
    random: Effect | None
    conversion_over_random: Estimate | None
    roi_over_random: Estimate | None


def outcomes_of(design: Designed, orders: Orders, terms: Terms) -> Outcomes:
    start_s, table = terms.send_time_s, orders.table
    end_s = start_s + terms.window_days * DAY_S
    if not ((start_s <= orders.times_s) & (orders.times_s < end_s)).any():
        raise InvalidInput("NO_ROWS", f"{table.path} has no order within the campaign's window.")
    orders.require_any_of(design.user_ids, "the campaign")

    def summed(amounts: Floats) -> Floats:
        return orders.sums(design.user_ids, start_s, end_s, amounts)

    margins = table.numbers("margin")
    if terms.order_margin is not None:
        margins[np.isnan(margins)] = terms.order_margin
    margin = summed(margins) if table.has("margin") or terms.order_margin is not None else None
    if margin is not None and np.isnan(margin).any():
        message = f"some orders in {table.path} have no margin. Give one for them."
        raise InvalidInput("MISSING_VALUE", message, "--order-margin")
    discount = summed(np.abs(np.nan_to_num(table.numbers("discount"))))
    return Outcomes(summed(np.ones(len(table))), margin, discount)


def results_of(design: Designed, outcomes: Outcomes, terms: Terms) -> Results:
    """The random slice is as random as A, so the two count together."""
    random = np.random.default_rng(0)

    def compared(sent: list[Group], held: list[Group]) -> tuple[Effect, Floats, Floats] | None:
        both = [np.isin(design.groups, groups) for groups in (sent, held)]
        if min(rows.sum() for rows in both) < 2:
            return None
        of_sent, of_held = (_means(outcomes, rows, random) for rows in both)
        return _compared(of_sent, of_held, outcomes, terms)

    model = compared([Group.BEST_SENT], [Group.BEST_HELD])
    chance = compared([Group.RANDOM_SENT, Group.SLICE_SENT], [Group.RANDOM_HELD, Group.SLICE_HELD])
    if not model or not chance:
        return Results(model and model[0], chance and chance[0], None, None)
    has_roi = model[0].incremental_roi and chance[0].incremental_roi
    roi = _estimate(model[2] - chance[2]) if has_roi else None
    return Results(model[0], chance[0], _estimate(model[1] - chance[1]), roi)


class _Means(NamedTuple):
    """A group's means: first as observed, then drawn from what they could as well have been."""

    users: int
    conversion: Floats
    margin: Floats
    discount: Floats


def _means(outcomes: Outcomes, rows: NDArray[np.bool_], random: np.random.Generator) -> _Means:
    users, buyers = int(rows.sum()), np.count_nonzero(outcomes.orders[rows])
    # Jeffreys' interval, which still has a width when no one has ordered.
    conversion = np.append(buyers / users, random.beta(buyers + 0.5, users - buyers + 0.5, _DRAWS))
    margin = outcomes.discount * 0 if outcomes.margin is None else outcomes.margin
    money = np.array([margin[rows], outcomes.discount[rows]])
    draws = random.multivariate_normal(money.mean(axis=1), np.cov(money) / users, _DRAWS)
    return _Means(users, conversion, *np.vstack([money.mean(axis=1), draws]).T)


def _compared(
    sent: _Means, held: _Means, outcomes: Outcomes, terms: Terms
) -> tuple[Effect, Floats, Floats]:
    conversion = sent.conversion - held.conversion
    added = sent.users * (sent.margin - held.margin)
    # Discounts that those held out had too are no cost of this campaign.
    cost = sent.users * (terms.send_cost + np.maximum(sent.discount - held.discount, 0))
    roi = added / np.maximum(cost, 1e-9)
    has_margin = outcomes.margin is not None
    effect = Effect(
        sent.users,
        held.users,
        float(sent.conversion[0]),
        float(held.conversion[0]),
        _estimate(conversion),
        float(cost[0]),
        _estimate(added) if has_margin else None,
        _estimate(roi) if has_margin and cost[0] else None,
    )
    return effect, conversion, roi


def _estimate(draws: Floats) -> Estimate:
    return Estimate.of_resamples(draws[0], draws[1:])
