"""What the network reads: the features as numbers, and the leaves that they reach in trees.

The trees never see the subsidy. A leaf that changed with it could make the probability fall.
"""

from dataclasses import dataclass
from typing import NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import special

from shunlu.incentives.uplift.design import DesignEncoder, narrowed
from shunlu.incentives.uplift.trial import Matrix, Rows, Trial, at_most, dealt_folds
from shunlu.learning.boosting import boost
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder

VALIDATION_PARTS, MAX_VALIDATION_ROWS = 5, 10_000


class Size(NamedTuple):
    trees: int
    leaves_a_tree: int


LOG_SIZE, TRIAL_SIZE = Size(35, 32), Size(51, 26)


@dataclass(frozen=True)
class Inputs:
    design: DesignEncoder
    tree_models: tuple[Encoder, ...]

    @property
    def leaf_counts(self) -> list[int]:
        return [count for model in self.tree_models for count in model.id_counts]

    def of(self, features: Matrix) -> tuple[Matrix, NDArray[np.int32]]:
        leaves = [model.encode(features).ids + first for model, first in self._with_first_ids()]
        return self.design.of(features), np.hstack(leaves)

    def to_onnx(self, graph: GraphBuilder, features: str) -> dict[str, str]:
        leaves = []
        for model, first in self._with_first_ids():
            ids = graph.include(export_encoder(model), features=features)["ids"]
            leaves.append(graph.add("Add", ids, graph.constant(first, np.int32)))
        return {
            "numbers": narrowed(graph, self.design.to_onnx(graph, features)),
            "leaves": graph.add("Concat", *leaves, axis=1),
        }

    def _with_first_ids(self) -> list[tuple[Encoder, int]]:
        counts = [sum(model.id_counts) for model in self.tree_models]
        return [(model, sum(counts[:at])) for at, model in enumerate(self.tree_models)]


def split(rows: Trial, seed: int) -> tuple[Rows, Rows]:
    """Rows to fit, and rows to stop by, which neither the trees nor the network are fitted to."""
    _, fifth = next(dealt_folds([rows.outcomes, rows.arms], VALIDATION_PARTS, seed))
    validation = at_most(fifth, MAX_VALIDATION_ROWS, seed)
    return np.setdiff1d(np.arange(len(rows)), validation), validation


def fit_tree_model(rows: Trial, size: Size, seed: int) -> Encoder:
    train = rows.take(split(rows, seed)[0])
    # Starting from each level's own rate, the trees spend no splits on guessing the level.
    orders = np.bincount(train.arms, train.outcomes, len(rows.arm_names))
    dataset = lightgbm.Dataset(
        train.features,
        train.outcomes,
        init_score=special.logit((orders + 1) / (train.arm_sizes + 2))[train.arms],
        categorical_feature=rows.schema.categorical,
    )
    trees = boost(
        dataset,
        size.trees,
        objective="binary",
        num_leaves=size.leaves_a_tree,
        min_data_in_leaf=int(np.clip(len(train) / 200, 20, 200)),
        feature_fraction=0.7,
        max_bin=63,
        seed=seed,
    )
    return fit_encoder(train.features, (), trees)  # Categories reach the network as numbers.
