"""Boosted trees that predict whether a driver accepts an order."""

from dataclasses import asdict, dataclass

import lightgbm
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Estimate, bootstrap_mean
from shunlu.learning.trees import export_trees
from shunlu.matching.choice_log import Choices
from shunlu.matching.features import FEATURES, feature_matrix
from shunlu.matching.ranking import Rule, Scores
from shunlu.models.repository import Manifest
from shunlu_kernels.earth import Floats

TREES = 100
_LEAF_COUNTS = (4, 8, 16, 31)
_MIN_REQUESTS = 50
_TOP = 5

Rows = NDArray[np.bool_]


@dataclass(frozen=True)
class Trained:
    onnx: bytes
    manifest: Manifest
    ndcg: dict[str, Estimate]
    """NDCG@5 on the last fifth of the log: of the model, of the rule, and their difference."""

    @property
    def beats_rule(self) -> bool:
        return self.ndcg["gain"].low > 0


def train_gbdt(choices: Choices, rule: Rule) -> Trained:
    fitting, tuning, testing = _split_by_time(choices)
    features = feature_matrix(choices.fits, list(FEATURES))

    def fit(rows: Rows, leaves: int) -> lightgbm.Booster:
        parameters = {
            "objective": "binary",
            "num_leaves": leaves,
            "deterministic": True,
            "verbose": -1,
            "num_threads": 1,
        }
        return lightgbm.train(
            parameters, lightgbm.Dataset(features[rows], choices.accepted[rows]), TREES
        )

    def log_loss(leaves: int) -> float:
        chances = np.asarray(fit(fitting, leaves).predict(features[tuning]))
        return float(-np.log(np.where(choices.accepted[tuning], chances, 1 - chances)).mean())

    leaves = min(_LEAF_COUNTS, key=log_loss)
    booster = fit(fitting | tuning, leaves)
    ours, the_rules = (
        ndcg_by_request(choices.request_ids[testing], choices.accepted[testing], scores)
        for scores in (
            np.asarray(booster.predict(features[testing]), np.float32),
            rule(choices.fits[testing]),
        )
    )
    ndcg = {
        "model": bootstrap_mean(ours),
        "rule": bootstrap_mean(the_rules),
        "gain": bootstrap_mean(ours - the_rules),
    }
    manifest = Manifest(
        features=list(FEATURES),
        parameters={"ranker": "gbdt", "trees": TREES, "leaves": leaves},
        data={"rows": len(features), "test_requests": len(ours), "simulated": choices.simulated},
        metrics={f"ndcg_at_5_{name}": asdict(estimate) for name, estimate in ndcg.items()},
    )
    return Trained(export_trees(booster, features[testing]).SerializeToString(), manifest, ndcg)


def ndcg_by_request(request_ids: NDArray[np.str_], accepted: Rows, scores: Scores) -> Floats:
    """For the requests in which something was accepted. Ties are broken at random."""
    request = np.unique(request_ids, return_inverse=True)[1]
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores, request))
    request, accepted = request[order], accepted[order]
    position = np.arange(len(request)) - np.searchsorted(request, request)
    discount = (position < _TOP) / np.log2(position + 2)
    ideal = np.bincount(request, discount * (position < np.bincount(request, accepted)[request]))
    gained: Floats = np.bincount(request, discount * accepted)[ideal > 0] / ideal[ideal > 0]
    return gained


def _split_by_time(choices: Choices) -> tuple[Rows, Rows, Rows]:
    """Three fifths, a fifth and a fifth. A request stays whole."""
    _, firsts, request = np.unique(choices.request_ids, return_index=True, return_inverse=True)
    if len(firsts) < _MIN_REQUESTS:
        raise InvalidInput(
            "NO_ROWS", f"The log has {len(firsts)} usable requests; training needs {_MIN_REQUESTS}."
        )
    times_s = choices.times_s[firsts]
    part = np.digitize(times_s, np.quantile(times_s, [0.6, 0.8]))[request]
    for number, name in enumerate(("first three fifths", "fourth fifth", "last fifth")):
        if len(np.unique(choices.accepted[part == number])) < 2:
            message = f"By time, the {name} of the log needs both accepted and declined orders."
            raise InvalidInput("ONE_CLASS", message)
    return part == 0, part == 1, part == 2
