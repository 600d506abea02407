"""What the state and the periodic transformer each add, and the network against trees.

Foursquare is from Yang, Zhang, Zheng and Yu (2015), and Tmall from Alibaba's 2014 competition.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from shunlu.journeys import Reading
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.training.evaluation import OWN, POPULAR, TEST_SHARE, evaluate
from shunlu.travel.training.log import read_log
from shunlu.travel.training.pipeline import Plan, fit_ranker, lay_groundwork
from shunlu.travel.training.report import cell

FILES = {"foursquare": "foursquare_nyc.csv.gz", "tmall": "tmall.csv.gz"}
WHOLE = "whole network"
# Tmall's items are brands, which a purchase does not use up as it does a booking.
PLAN = Plan(ranker="network", settings=RecommendSettings(undated_booking_days=0))


def compare(name: str, file: Path, on_validation: bool) -> None:
    log = read_log(file, None, Reading("UTC"))
    from_s = log.time_at(1 - TEST_SHARE)
    if on_validation:
        log, from_s = log.before(from_s), log.time_at(1 - 2 * TEST_SHARE)
    earlier, stateless = log.before(from_s), replace(PLAN, uses_state=False)
    models = {"without the state": fit_ranker(lay_groundwork(earlier, stateless), stateless)}
    groundwork = lay_groundwork(earlier, PLAN)
    for variant, plan in {
        "without the periodic transformer": replace(PLAN, periodic=False),
        "trees": replace(PLAN, ranker="trees"),
        WHOLE: PLAN,
    }.items():
        models[variant] = fit_ranker(groundwork, plan)
    results = evaluate(log, from_s, models, PLAN.settings)

    print(f"\n{name}: {len(results.users):,} actions, {results.is_first.sum():,} on new items\n")
    print("| model | Recall@10 | the whole's gain | on first visits | the whole's gain |")
    print("|---|---|---|---|---|")
    for variant in (*reversed(models), OWN, POPULAR):
        cells = [variant]
        for first_only, hits in ((False, results.hits), (True, results.new_hits)):
            gain = None if variant == WHOLE else results.gain(WHOLE, variant, first_only)
            cells += [cell(results.mean(hits[variant], first_only)), cell(gain, "+.4f")]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("--only", choices=FILES, help="one data set")
    parser.add_argument("--validation", action="store_true", help="the fifth before the last")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else FILES:
        compare(name, arguments.data / "travel" / FILES[name], arguments.validation)
