import numpy as np
import pytest

from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.backtest import Backtest, replanning
from shunlu.incentives.planning.subsidy.clock import campaign_slots
from shunlu.incentives.planning.subsidy.control import Controller
from shunlu.incentives.planning.subsidy.forecast import Forecaster
from shunlu.simulator import subsidy_market as market
from shunlu.simulator.subsidy_week import START, simulated_scenario

SLOTS = campaign_slots(market.midnight_s(START), 2, 60, market.ZONE)


@pytest.fixture(scope="module")
def scenario():
    return simulated_scenario(seed=100, days=2, queries_a_day=3000, shock=0.3)


def backtest_of(scenario):
    return Backtest(scenario, Forecaster(SLOTS, market.ZONE), seed=0)


def test_planning_again_uses_the_budget_that_a_biased_plan_leaves(scenario):
    outcomes = backtest_of(scenario.biased(0.5)).compare(SpendTarget(budget=4000), period=12)
    spend = {name: each.spend.sum() for name, each in outcomes.items()}
    added = {name: each.added_revenue.sum() for name, each in outcomes.items()}
    assert spend["none"] == added["none"] == 0
    assert max(spend.values()) <= 4000
    assert spend["open_loop"] < 0.95 * 4000 < spend["mpc"]
    assert added["flat"] < added["open_loop"] < added["mpc"] < added["hindsight"] < added["oracle"]


def test_planning_again_holds_a_rate(scenario):
    backtest = backtest_of(scenario.biased(-0.2))
    controller = Controller(backtest.forecast, SpendTarget(rate=0.04))
    outcome = backtest.play(controller.plan().plan, replanning(controller, 12))
    assert outcome.spend.sum() / outcome.revenue.sum() == pytest.approx(0.04, abs=0.001)


def test_reserves_alone_keep_a_plan_that_costs_double_within_the_budget(scenario):
    backtest = backtest_of(scenario.biased(-0.5))
    plan = Controller(backtest.forecast, SpendTarget(budget=3000)).plan().plan
    unguarded = backtest.play(plan._replace(reserves=0 * plan.reserves))
    outcome = backtest.play(plan)
    assert outcome.stopped_slots > 0
    assert outcome.spend.sum() <= 3000 < unguarded.spend.sum()


def test_the_markets_trial_shows_the_true_probabilities_and_its_old_policy_hides_them():
    biased, trial = market.draw_logs(0, market.FIRST_DAY, [40_000], randomised=20_000)

    def seen_less_true(log):
        truth = market.true_probabilities(log)
        assert (np.diff(truth) > 0).all()
        return [np.mean((log.ordered - truth[:, at])[log.subsidy == at]) for at in range(6)]

    # Three standard errors of 3,300 orders.
    assert seen_less_true(trial) == pytest.approx([0] * 6, abs=0.026)
    errors = seen_less_true(biased)
    assert errors[0] > 0.05 > -0.03 > errors[-1]
