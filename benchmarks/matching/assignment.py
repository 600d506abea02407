"""Assignment against VROOM and PyVRP, against booking in turn, and on a whole morning.

The peers need a Python with pyvroom and pyvrp. Their answers are kept for the next run.
"""

import argparse
import resource
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, NamedTuple

import numpy as np

from benchmarks.matching.assignment_markets import City, Market
from benchmarks.matching.assignment_matrix import PEERS_RULES, MatrixInstance, with_one_direction
from shunlu.learning.bootstrap import bootstrap_mean
from shunlu.matching.assignment.files import assign_all
from shunlu.matching.assignment.problem import MAX_TIME_LIMIT_S, AssignOptions, Solution
from shunlu.matching.items import Trip

SEEDS = range(5)
PEERS = "VROOM", "PyVRP"
# These are meant to take less than a hundredth of either peer's time.
STEPS = 10_000
MORNING_RIDES, MORNING_LIMIT_S = 20_000, 10


class Run(NamedTuple):
    solution: Solution
    trips: list[Trip]
    cpu_s: float
    wall_s: float

    @property
    def served_count(self) -> int:
        return sum(len(trip.booked) for trip in self.trips)


def run(market: Market, options: AssignOptions, **rules: Any) -> Run:
    """Its times include recall, every road's cost and the plans. The peers get their matrix."""
    matcher = market.matcher(**rules)
    trips = [(trip, matcher.snapper.trip(trip, now_s=0)) for trip in market.trips]
    cpu_s, wall_s = process_time(), perf_counter()
    solution, assigned = assign_all(matcher, trips, market.orders, options)
    cpu_s, wall_s = process_time() - cpu_s, perf_counter() - wall_s
    plans = [each.plan for each in assigned if each.plan]
    assert not any(plan.obstacles for plan in plans)
    return Run(solution, [plan.trip for plan in plans], cpu_s, wall_s)


def against_peers(city: City, peer_python: Path) -> None:
    gains = []
    for seed in SEEDS:
        market = with_one_direction(city.rush(seed))
        instance = MatrixInstance(market)
        ours = run(market, AssignOptions(time_limit_s=MAX_TIME_LIMIT_S, steps=STEPS), **PEERS_RULES)
        solved = {"shunlu": (instance.routes_of(ours.trips), ours.cpu_s)}
        solved |= {peer: instance.solved_by(peer, peer_python) for peer in PEERS}
        served = {name: instance.served_count(routes) for name, (routes, _) in solved.items()}
        gains.append(served["shunlu"] / max(served[peer] for peer in PEERS) - 1)
        each = (f"{name} {served[name]} in {cpu_s:.2f} s" for name, (_, cpu_s) in solved.items())
        size = f"{len(market.trips)} × {len(market.orders)}"
        print(f"  seed {seed}, {size}: in turn {ours.solution.in_turn_count}, {', '.join(each)}")
    print(f"  against the better peer: {bootstrap_mean(np.array(gains)):+.1%}")


def under_all_rules(city: City) -> None:
    runs = [run(city.rush(seed), AssignOptions()) for seed in SEEDS]
    served, in_turn, bound = np.transpose(
        [(r.served_count, r.solution.in_turn_count, r.solution.upper_bound) for r in runs]
    )
    print(
        f"  under all rules, in {max(r.wall_s for r in runs):.2f} s at most: in turn "
        f"{in_turn.mean():.0f}, served {served.mean():.0f}, bound {bound.mean():.0f}; gain "
        f"{bootstrap_mean(served / in_turn - 1):+.1%}, gap {bootstrap_mean(1 - served / bound):.1%}"
    )


def whole_morning(city: City) -> None:
    market = city.market(city.rides[-MORNING_RIDES:], seed=0)
    found = run(market, AssignOptions(time_limit_s=MORNING_LIMIT_S))
    solution, peak_mb = found.solution, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(market.trips):,} × {len(market.orders):,}, with {solution.pair_count:,} pairs: "
        f"{found.served_count:,} served in {found.wall_s:.1f} s, or "
        f"{found.served_count / solution.in_turn_count - 1:+.1%} against "
        f"{solution.in_turn_count:,} in turn; bound {solution.upper_bound:,}; "
        f"{peak_mb:,.0f} MB at the peak"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python", type=Path, nargs="?")
    arguments = parser.parse_args()
    cities = [City(arguments.data, name) for name in ("manhattan", "porto")]
    whole_morning(cities[0])
    for each in cities:
        print(each.name)
        under_all_rules(each)
        if arguments.peer_python:
            against_peers(each, arguments.peer_python)
