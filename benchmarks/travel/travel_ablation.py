"""What the state and the periodic transformer each add, and the network against trees.

Foursquare is from Yang, Zhang, Zheng and Yu (2015), and Tmall from Alibaba's 2014 competition.
Without the state, neither the user tower nor the ranker reads it; the channels stay as they are.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from shunlu.tables import ReadOptions
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.evaluation import OWN, POPULAR, TEST_SHARE, Results, evaluate
from shunlu.travel.training.log import read_log
from shunlu.travel.training.pipeline import Plan, fit_ranker, lay_groundwork
from shunlu.travel.training.report import cell

FILES = {"foursquare": "foursquare_nyc.csv.gz", "tmall": "tmall.csv.gz"}
WHOLE = "whole network"
# Tmall's items are brands, which a purchase does not use up as it does a booking.
PLAN = Plan(ranker="network", settings=RecommendSettings(undated_booking_days=0))
# The plans of a group share their towers and their lists.
WITH_STATE = {
    WHOLE: PLAN,
    "trees": replace(PLAN, ranker="trees"),
    "without the periodic transformer": replace(PLAN, periodic=False),
}
WITHOUT_STATE = {"without the state": replace(PLAN, uses_state=False)}


def measured(file: Path, plans: dict[str, Plan], share: float) -> Results:
    log = read_log(file, None, ReadOptions("UTC"))
    log = log.before(log.time_at(share)) if share < 1 else log
    from_s = log.time_at(1 - TEST_SHARE)
    groundwork = lay_groundwork(log.before(from_s), next(iter(plans.values())))
    models = {name: fit_ranker(groundwork, plan) for name, plan in plans.items()}
    return evaluate(log, from_s, models, PLAN.settings)


def print_table(name: str, one: Results, other: Results) -> None:
    """Both predicted the same actions, so gains are paired."""
    both = replace(one, hits=one.hits | other.hits, new_hits=one.new_hits | other.new_hits)
    print(f"\n{name}: {len(both.users):,} actions, {both.is_first.sum():,} on new items\n")
    print("| model | Recall@10 | the whole's gain | on first visits | the whole's gain |")
    print("|---|---|---|---|---|")
    for variant in (*WITH_STATE, *WITHOUT_STATE, OWN, POPULAR):
        cells = [variant]
        for first_only, hits in ((False, both.hits), (True, both.new_hits)):
            gain = None if variant == WHOLE else both.gain(WHOLE, variant, first_only)
            cells += [cell(both.mean(hits[variant], first_only)), cell(gain, "+.4f")]
        print(f"| {' | '.join(cells)} |")
    if name == "foursquare":
        print("| target | ≥ 0.66 | | ≥ 0.06 | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("--only", choices=FILES, help="one data set")
    parser.add_argument("--share", type=float, default=1, help="of the log; 0.8 is for validation")
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        runs = {
            name: [
                pool.submit(
                    measured, arguments.data / "travel" / FILES[name], plans, arguments.share
                )
                for plans in (WITH_STATE, WITHOUT_STATE)
            ]
            for name in ([arguments.only] if arguments.only else FILES)
        }
        for name, (one, other) in runs.items():
            print_table(name, one.result(), other.result())
