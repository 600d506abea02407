"""Spend and added revenue over simulated weeks, with demand shocks and a biased model.

python -m benchmarks.subsidy_weeks [DATA] [--seeds FIRST:END]
"""

import argparse
from collections import defaultdict

import numpy as np

from shunlu.incentives.training.subsidy.allocation import Target
from shunlu.incentives.training.subsidy.backtest import Backtest
from shunlu.incentives.training.subsidy.clock import campaign_slots
from shunlu.incentives.training.subsidy.forecast import Forecaster, Grouping
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.simulator import subsidy_market as market
from shunlu.simulator.subsidy_week import START, simulated_scenario

SHOCK, BIAS, RATE, PERIOD = 0.3, 0.2, 0.05, 6


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", help="Not needed: the market is simulated.")
    parser.add_argument("--seeds", default="0:20", help="Those from 100 were used for tuning.")
    seeds = range(*map(int, parser.parse_args().seeds.split(":")))
    slots = campaign_slots(market.midnight_s(START), 7, 60, market.ZONE)
    spent, points, gained = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in seeds:
        scenario = simulated_scenario(seed, 7, market.QUERIES_A_DAY, SHOCK)
        biased = scenario.biased(BIAS if seed % 2 else -BIAS)
        backtest = Backtest(biased, Forecaster(slots, market.ZONE, Grouping()), seed)
        target = backtest.usual_target()
        outcomes = backtest.compare(target, PERIOD)
        best = outcomes["hindsight"].added_revenue.sum()
        for name, outcome in outcomes.items():
            spent[name].append(100 * outcome.spend.sum() / target.budget)
            gained[name].append(100 * outcome.added_revenue.sum() / best)
        for name, outcome in backtest.compare(Target(rate=RATE), PERIOD).items():
            points[name].append(100 * (outcome.spend.sum() / outcome.revenue.sum() - RATE))

    print(
        f"Simulated: {len(seeds)} weeks, each day's demand ±{SHOCK:.0%}, and a learned model "
        f"whose chances are then put {BIAS:.0%} too high or, in every other week, too low.\n"
    )
    print(
        "| policy | spend, % of the budget | weeks above it | weeks within 1% "
        f"| points off a rate of {RATE:.0%} | added revenue, % of hindsight | in the worst week |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in list(spent)[1:]:
        spend, off, gain = (np.array(each[name]) for each in (spent, points, gained))
        print(
            f"| `{name}` | {spend.min():.2f} to {spend.max():.2f} | {(spend > 100).sum()} "
            f"| {(abs(spend - 100) <= 1).sum()} | {off.min():+.3f} to {off.max():+.3f} "
            f"| {bootstrap_mean(gain):.1f} | {gain.min():.1f} |"
        )


if __name__ == "__main__":
    main()
