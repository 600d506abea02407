from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.allocation import RemainingBudget, SpendTarget, total
from shunlu.incentives.planning.subsidy.control import Controller
from shunlu.incentives.planning.subsidy.control_group import draw_control
from shunlu.incentives.planning.subsidy.feedback import Observed
from shunlu.incentives.planning.subsidy.forecast import Forecast, Totals
from shunlu.incentives.planning.subsidy.queries import QueryOutcomes
from shunlu.incentives.planning.subsidy.reserves import Reserves
from shunlu.incentives.subsidy.dictionary import ClassLayout, Slots

SLOTS, CLASSES = Slots(0, 3600, 48), 40


def controller(target):
    """In each class 100 ask for a ride of 10, and 20 order. With 1 off, from 21 to 40 do."""
    rows = SLOTS.count * CLASSES
    orders = np.column_stack([np.full(rows, 20), np.random.default_rng(0).uniform(21, 40, rows)])
    nowhere = np.zeros(rows, np.int64)
    layout = ClassLayout(nowhere, CLASSES * np.arange(SLOTS.count + 1), nowhere, nowhere)
    forecast = Forecast(SLOTS, (0, 1), layout, np.full(rows, 100.0), orders * (0, 1), orders * 10)
    return Controller(forecast, target)


def seen(planned, slots, queries=1.0, spend=1.0):
    """The first slots as they were expected, but for these factors."""
    is_over = np.arange(SLOTS.count) < slots
    pairs = zip(planned.expected, (queries, queries * spend, queries), strict=True)
    return Observed(Totals(*(each * factor * is_over for each, factor in pairs)), is_over, is_over)


@pytest.fixture(scope="module")
def campaign():
    control = controller(SpendTarget(budget=30_000))
    return control, control.plan()


@pytest.mark.parametrize(
    "room",
    [
        RemainingBudget(0, 0),
        RemainingBudget(6, 0),
        RemainingBudget(999, 0),
        RemainingBudget(-2, 0.1),
    ],
)
def test_levels_fit_and_are_within_one_class_of_the_best(room):
    random = np.random.default_rng(1)
    orders = np.cumsum(random.uniform(-0.1, 1, (6, 3)), axis=1) + 1
    cost, revenue = orders * (0, 1, 2), orders * random.uniform(5, 15, (6, 1))

    def fits(levels):
        return total(cost, levels) <= room.amount + room.rate * total(revenue, levels)

    plans = filter(fits, map(np.array, product(range(3), repeat=6)))
    best, levels = max(total(revenue, each) for each in plans), room.best_levels(cost, revenue)
    assert fits(levels)
    assert total(revenue, levels) >= best - np.ptp(revenue, axis=1).max()


def test_money_goes_where_it_adds_most_and_never_where_it_adds_nothing():
    cost = np.array([[0, 2, 4.0]] * 3)
    revenue = np.array([[10, 11, 12], [10, 16, 17], [10, 10, 9.0]])
    found = [RemainingBudget(amount, 0).best_levels(cost, revenue).tolist() for amount in (2.5, 99)]
    assert found == [[0, 1, 0], [2, 2, 0]]


def test_a_reserve_covers_a_surge_and_noise():
    rule = Reserves(factor=2, top_amount=4)
    # 2 × 100, four deviations of √(4 × 100), and one more order.
    assert rule.of(np.array([0.0, 100])).tolist() == [0, 284]
    assert rule.most_spend(284) == pytest.approx(100)


def test_a_plan_spends_the_budget_and_covers_each_of_its_reserves(campaign):
    _, (plan, expected, *_) = campaign
    assert 29_700 <= expected.spend.sum() <= 30_000
    assert (30_000 - np.cumsum(expected.spend) + expected.spend >= plan.reserves).all()


def test_a_few_busy_slots_are_not_starved_to_use_up_the_last_reserve():
    control = controller(SpendTarget(budget=6000))
    is_busy = control.forecast.layout.slot_of_rows()[:, None] % 4 == 0
    control.forecast.cost[:] *= is_busy
    control.forecast.revenue[:] *= is_busy
    spend = control.plan().expected.spend[::4]
    # The 12 are alike, so an even share is 500.
    assert spend[:8].min() > 400
    assert spend.sum() > 0.85 * 6000


def test_a_rate_is_met_or_refused():
    expected = controller(SpendTarget(rate=0.05)).plan().expected
    assert expected.spend.sum() / expected.revenue.sum() == pytest.approx(0.05, abs=0.001)
    # 1 off every fare of 10.
    with pytest.raises(InvalidInput, match=r"--rate: 11\.00% cannot be met: .* 10\.00% of"):
        controller(SpendTarget(rate=0.11)).plan()


@pytest.mark.parametrize(("queries", "spend"), [(1, 1.25), (1, 0.75), (1.3, 1)])
def test_a_new_plan_tells_bias_from_demand_and_leaves_the_past_alone(campaign, queries, spend):
    control, first = campaign
    plan, expected, found, _ = control.replan(first.plan, seen(first, 12, queries, spend), 13)
    assert (found.spend, found.revenue) == pytest.approx((spend, 1), abs=0.005)
    assert found.demand[12] == pytest.approx(queries, abs=0.03)
    assert abs(found.demand[-1] - 1) <= 0.5 * abs(queries - 1) + 1e-9
    assert (plan.levels[: 13 * CLASSES] == first.plan.levels[: 13 * CLASSES]).all()
    assert (plan.levels.sum() < first.plan.levels.sum()) == (queries * spend > 1)
    assert 29_700 <= expected.spend.sum() <= 30_000


def test_a_gap_in_the_log_frees_no_money(campaign):
    control, first = campaign
    observed = seen(first, 12)
    for column in observed.totals:
        column[3:6] = 0
    again = control.replan(first.plan, observed, 13)
    assert again.expected.spend[:13] == pytest.approx(first.expected.spend[:13])


def test_the_ledger_counts_where_the_log_shows_less(campaign):
    control, first = campaign
    again = control.replan(first.plan, seen(first, 12), 13, spent=31_000)
    assert not again.plan.levels[13 * CLASSES :].any()


def test_a_log_is_summed_by_slot_up_to_now():
    rows = [(-1, 10, 1, 1), (0, 10, 2, 1), (5, 30, 3, 0), (3600, 20, 0, 1), (4000, 99, 9, 1)]
    observed = Observed.of(QueryOutcomes(*np.array(rows, float).T), SLOTS, now_s=3700)
    assert [column[:2].tolist() for column in observed.totals] == [[2, 1], [2, 0], [10, 20]]
    assert observed.was_offered[:2].tolist() == observed.is_over[:2].tolist() == [True, False]


def test_a_control_group_gets_nothing_and_the_others_get_the_budget():
    plain = controller(SpendTarget(budget=20_000))
    is_control = draw_control(plain.forecast, 0.2, seed=1)
    held = replace(plain, control=is_control)
    first = held.plan()
    again = held.replan(first.plan, seen(first, 12, spend=1.25), 13)
    for plan, expected, *_ in (first, again):
        assert not plan.levels[is_control].any()
        # The last reserves keep a little. The control's share of the budget would be a fifth.
        assert 19_500 < expected.spend.sum() <= 20_000
    past = slice(13 * CLASSES)
    assert (again.plan.withheld[past] == first.plan.withheld[past]).all()
    assert (first.logged_slots, again.logged_slots) == (0, 12)
    # The classes with the most orders are subsidised, from one threshold in both groups.
    orders, early = plain.forecast.cost[:, 1], np.arange(len(is_control)) < 24 * CLASSES
    least = np.quantile(orders[early & (first.plan.levels > 0)], 0.01)
    assert orders[first.plan.withheld > 0].min() == pytest.approx(least, abs=0.3)
    assert not first.plan.withheld[~is_control].any()
