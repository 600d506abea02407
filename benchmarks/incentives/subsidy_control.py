"""How often the interval of `subsidy report` covers the true effect, in simulated weeks.

python -m benchmarks.incentives.subsidy_control [--seeds FIRST:END] [--draws N]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shunlu.incentives.planning.subsidy.backtest import Backtest
from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
from shunlu.incentives.planning.subsidy.clock import campaign_slots
from shunlu.incentives.planning.subsidy.control import Controller
from shunlu.incentives.planning.subsidy.control_group import HOLDOUT, draw_control
from shunlu.incentives.planning.subsidy.effect import measure
from shunlu.incentives.planning.subsidy.forecast import Forecaster
from shunlu.learning.bootstrap import Estimate
from shunlu.simulator import subsidy_market as market
from shunlu.simulator.subsidy_week import START, simulated_scenario


def measured(
    seed: int, draws: int, days: int = 7, queries_a_day: int = 10_000, holdout: float = HOLDOUT
) -> Iterator[tuple[Estimate, float]]:
    """Yields the estimated and the true added revenue. Each draw has its own control and orders."""
    slots = campaign_slots(market.midnight_s(START), days, 60, market.ZONE)
    scenario = simulated_scenario(seed, days, queries_a_day, shock=0.3)
    scenario = scenario.biased(0.2 if seed % 2 else -0.2)
    forecaster, random = Forecaster(slots, market.ZONE), np.random.default_rng([seed, 2])
    backtest, future = Backtest(scenario, forecaster, seed), scenario.future
    for draw in range(draws):
        control = draw_control(backtest.forecast, holdout, seed * draws + draw)
        controller = Controller(backtest.forecast, backtest.default_target(), control=control)
        outcome = backtest.play(plan := controller.plan().plan)
        rates = scenario.truth[np.arange(len(future)), outcome.levels]
        ordered = (random.random(len(future)) < rates).astype(float)
        log = replace(future, subsidy=np.take(scenario.amounts, outcome.levels), ordered=ordered)
        campaign = SubsidyCampaign(controller, forecaster.resolution, market.ZONE)
        yield measure(campaign, plan, log).added_revenue, outcome.added_revenue.sum()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", default="0:10", help="Those from 100 were used for tuning.")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--holdout", type=float, default=HOLDOUT)
    flags = parser.parse_args()
    seeds = range(*map(int, flags.seeds.split(":")))
    runs = [x for seed in seeds for x in measured(seed, flags.draws, holdout=flags.holdout)]
    value, low, high, truth = np.array([(e.value, e.low, e.high, true) for e, true in runs]).T
    error = (value - truth).std() / len(runs) ** 0.5 / truth.mean()
    print(
        f"Simulated: {len(seeds)} weeks with {flags.draws} control groups of {flags.holdout:.0%} "
        f"each. The interval covers the true added revenue in "
        f"{((low <= truth) & (truth <= high)).sum()} of {len(runs)}, and excludes 0 in "
        f"{(low > 0).sum()}. Its median half-width is {np.median((high - low) / 2 / truth):.0%} of "
        f"the truth. The mean estimate is {value.mean() / truth.mean():.1%} of it "
        f"(± {1.96 * error:.1%})."
    )


if __name__ == "__main__":
    main()
