"""What the state and the periodic transformer each add, and the network against trees.

Foursquare is from Yang, Zhang, Zheng and Yu (2015), and Tmall from Alibaba's 2014 competition.
Without the state, neither the user tower nor the ranker reads it; the channels stay as they are.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor, nn

from shunlu.tables import ReadOptions
from shunlu.travel.model import TravelModel
from shunlu.travel.recall import CONTEXT, FEATURES
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.state import NUMBERS
from shunlu.travel.training import network, towers
from shunlu.travel.training.evaluation import OWN, POPULAR, TEST_SHARE, Results, evaluate
from shunlu.travel.training.log import Log, read_log
from shunlu.travel.training.pipeline import Plan, fit_ranker, lay_groundwork
from shunlu.travel.training.report import cell
from shunlu_kernels import travel_features

FILES = {"foursquare": "foursquare_nyc.csv.gz", "tmall": "tmall.csv.gz"}
STATE_FEATURES = frozenset((*travel_features.STATE, *NUMBERS))
WHOLE = "whole network"
# Tmall's items are brands, which a purchase does not use up as it does a booking.
PLAN = Plan(ranker="network", settings=RecommendSettings(undated_booking_days=0))
TREES, NO_PERIODIC, NO_STATE = "trees", "without the periodic transformer", "without the state"


class NoInterest(nn.Module):
    """Stands in for the periodic transformer, and adds nothing."""

    def forward(self, *history: Tensor) -> float:
        return 0.0


class StatelessTower(towers.UserTower):
    """Zeroes the state's inputs inside the network, so that the exported graph does so too."""

    def forward(self, context: Tensor, words: Tensor, latest: Tensor, marks: Tensor) -> Tensor:
        kept = torch.tensor([float(name not in STATE_FEATURES) for name in CONTEXT])
        # The last mark is the nearness to where the state has the user.
        marks = nn.functional.pad(marks[:, :, :-1], (0, 1))
        return super().forward(context * kept, 0 * words, latest, marks)


def with_state(log: Log) -> dict[str, TravelModel]:
    """These variants share their towers and their lists."""
    groundwork = lay_groundwork(log, PLAN)
    models = {
        WHOLE: fit_ranker(groundwork, PLAN),
        TREES: fit_ranker(groundwork, replace(PLAN, ranker="trees")),
    }
    with patch.object(network, "PeriodicInterest", lambda *_: NoInterest()):
        return models | {NO_PERIODIC: fit_ranker(groundwork, PLAN)}


def without_state(log: Log) -> dict[str, TravelModel]:
    with patch.object(towers, "UserTower", StatelessTower):
        groundwork = lay_groundwork(log, PLAN)
    # The ranker gives no weight to a feature that never varied in training.
    groundwork.lists.features[..., [name in STATE_FEATURES for name in FEATURES]] = 0
    return {NO_STATE: fit_ranker(groundwork, PLAN)}


def measured(file: Path, fit: Callable[[Log], dict[str, TravelModel]], share: float) -> Results:
    log = read_log(file, None, ReadOptions("UTC"))
    log = log.before(log.time_at(share)) if share < 1 else log
    from_s = log.time_at(1 - TEST_SHARE)
    return evaluate(log, from_s, fit(log.before(from_s)), PLAN.settings)


def print_table(name: str, one: Results, other: Results) -> None:
    """Both predicted the same actions, so gains are paired."""
    both = replace(one, hits=one.hits | other.hits, new_hits=one.new_hits | other.new_hits)
    print(f"\n{name}: {len(both.users):,} actions, {both.is_first.sum():,} on new items\n")
    print("| model | Recall@10 | the whole's gain | on first visits | the whole's gain |")
    print("|---|---|---|---|---|")
    for variant in (WHOLE, TREES, NO_PERIODIC, NO_STATE, OWN, POPULAR):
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
                pool.submit(measured, arguments.data / "travel" / FILES[name], fit, arguments.share)
                for fit in (with_state, without_state)
            ]
            for name in ([arguments.only] if arguments.only else FILES)
        }
        for name, (one, other) in runs.items():
            print_table(name, one.result(), other.result())
