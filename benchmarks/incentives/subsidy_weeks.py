"""Spend and added revenue over simulated weeks, with demand shocks and a biased model.

python -m benchmarks.incentives.subsidy_weeks [--seeds FIRST:END] [--holdout SHARE]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from shunlu.incentives.planning.subsidy.allocation import SpendTarget
from shunlu.incentives.planning.subsidy.backtest import Backtest
from shunlu.incentives.planning.subsidy.clock import campaign_slots
from shunlu.incentives.planning.subsidy.control_group import HOLDOUT
from shunlu.incentives.planning.subsidy.forecast import Forecaster
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.simulator import subsidy_market as market
from shunlu.simulator.subsidy_week import START, simulated_scenario

SHOCK, BIAS, RATE, PERIOD = 0.3, 0.2, 0.05, 6


class Week(NamedTuple):
    spend_percent: float
    points_off_rate: float
    added_percent: float


def play(holdout: float, seed: int) -> dict[str, Week]:
    """By policy. The same week is played under a budget and under a rate."""
    slots = campaign_slots(market.midnight_s(START), 7, 60, market.ZONE)
    scenario = simulated_scenario(seed, 7, market.QUERIES_A_DAY, SHOCK)
    biased = scenario.biased(BIAS if seed % 2 else -BIAS)
    backtest = Backtest(biased, Forecaster(slots, market.ZONE), seed)
    target = backtest.default_target()
    by_budget, by_rate = (
        backtest.compare(each, PERIOD, holdout=holdout) for each in (target, SpendTarget(rate=RATE))
    )
    best = by_budget["hindsight"].added_revenue.sum()
    return {
        name: Week(
            100 * outcome.spend.sum() / target.budget,
            100 * (by_rate[name].spend.sum() / by_rate[name].revenue.sum() - RATE),
            100 * outcome.added_revenue.sum() / best,
        )
        for name, outcome in by_budget.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", default="0:20", help="Those from 100 were used for tuning.")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--holdout", type=float, default=HOLDOUT)
    flags = parser.parse_args()
    with ProcessPoolExecutor(flags.processes, get_context("spawn")) as pool:
        weeks = list(
            pool.map(partial(play, flags.holdout), range(*map(int, flags.seeds.split(":"))))
        )

    print(
        f"Simulated: {len(weeks)} weeks, each day's demand ±{SHOCK:.0%}, and a learned model "
        f"whose probabilities are then put {BIAS:.0%} too high or, in every other week, too low. "
        f"`open_loop` and `mpc` keep a control group of {flags.holdout:.0%}.\n"
    )
    print(
        "| policy | spend, % of the budget | weeks above it | weeks within 1% "
        f"| points off a rate of {RATE:.0%} | added revenue, % of hindsight | in the worst week |"
    )
    print("|---|---|---|---|---|---|---|")
    print(f"| target for `mpc` | 99 to 100 | 0 | {len(weeks)} | within 0.1 | 90 or more | |")
    for name in list(weeks[0])[1:]:
        spend, off, gain = np.array([week[name] for week in weeks]).T
        print(
            f"| `{name}` | {spend.min():.2f} to {spend.max():.2f} | {(spend > 100).sum()} "
            f"| {(abs(spend - 100) <= 1).sum()} | {off.min():+.3f} to {off.max():+.3f} "
            f"| {bootstrap_mean(gain):.1f} | {gain.min():.1f} |"
        )


if __name__ == "__main__":
    main()
