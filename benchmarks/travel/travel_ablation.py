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
from shunlu.travel.state import STATE_FEATURES
from shunlu.travel.training import network, towers
from shunlu.travel.training.evaluation import (
    OWN,
    POPULAR,
    SERVED,
    RecallEvaluation,
    evaluate,
    training_part,
)
from shunlu.travel.training.log import ActionLog, read_log
from shunlu.travel.training.pipeline import TravelTrainOptions, fit_ranker, training_data
from shunlu.travel.training.report import cell
from shunlu_kernels import travel_features

FILES = {"foursquare": "foursquare_nyc.csv.gz", "tmall": "tmall.csv.gz"}
STATE_FEATURES = frozenset((*travel_features.STATE, *STATE_FEATURES))
FULL = "full network"
# Tmall's items are brands, which a purchase does not use up as it does a booking.
OPTIONS = TravelTrainOptions(ranker="network", settings=RecommendSettings(undated_booking_days=0))
TREES, NO_PERIODIC, NO_STATE = "trees", "without the periodic transformer", "without the state"


class NoInterest(nn.Module):
    """Stands in for the periodic transformer, and adds nothing."""

    def forward(self, *history: Tensor) -> float:
        return 0.0


class StatelessTower(towers.UserTower):
    """Zeroes the state's inputs inside the network, so that the exported graph does so too."""

    def forward(self, context: Tensor, tokens: Tensor, latest: Tensor, features: Tensor) -> Tensor:
        kept = torch.tensor([float(name not in STATE_FEATURES) for name in CONTEXT])
        # The last feature of an action is its nearness to the user's location.
        features = nn.functional.pad(features[:, :, :-1], (0, 1))
        return super().forward(context * kept, 0 * tokens, latest, features)


def with_state(log: ActionLog) -> dict[str, TravelModel]:
    """These variants share their towers and their lists."""
    data = training_data(log, OPTIONS)
    models = {
        FULL: fit_ranker(data, OPTIONS),
        TREES: fit_ranker(data, replace(OPTIONS, ranker="trees")),
    }
    with patch.object(network, "PeriodicInterest", lambda *_: NoInterest()):
        return models | {NO_PERIODIC: fit_ranker(data, OPTIONS)}


def without_state(log: ActionLog) -> dict[str, TravelModel]:
    with patch.object(towers, "UserTower", StatelessTower):
        data = training_data(log, OPTIONS)
    # The ranker gives no weight to a feature that never varied in training.
    data.lists.features[..., [name in STATE_FEATURES for name in FEATURES]] = 0
    return {NO_STATE: fit_ranker(data, OPTIONS)}


def measured(
    file: Path, fit: Callable[[ActionLog], dict[str, TravelModel]], share: float
) -> dict[str, RecallEvaluation]:
    log = read_log(file, None, ReadOptions("UTC"))
    log = log.before(log.split_s(share)) if share < 1 else log
    models = fit(training_part(log))
    return {variant: evaluate(log, model, OPTIONS.settings) for variant, model in models.items()}


def print_table(name: str, results: dict[str, RecallEvaluation]) -> None:
    """Every variant predicted the same actions, so gains are paired."""
    full = results[FULL]
    paired = replace(
        full,
        hits=full.hits | {variant: each.hits[SERVED] for variant, each in results.items()},
        new_hits=full.new_hits | {v: each.new_hits[SERVED] for v, each in results.items()},
    )
    print(f"\n{name}: {len(paired.users):,} actions, {paired.is_first.sum():,} on new items\n")
    print("| model | Recall@10 | the full network's gain | on first visits | its gain |")
    print("|---|---|---|---|---|")
    for variant in (FULL, TREES, NO_PERIODIC, NO_STATE, OWN, POPULAR):
        cells = [variant]
        for first_only in (False, True):
            gain = None if variant == FULL else paired.gain(FULL, variant, first_only)
            cells += [cell(paired.recall(variant, first_only)), cell(gain, "+.4f")]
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
            print_table(name, one.result() | other.result())
