"""The transfer network: embedded tree leaves and numeric features, shared layers, and a head.

The trees never see the subsidy. A leaf that changed with it could break monotonicity.
"""

import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor, nn
from torch.nn import functional

from shunlu.incentives.uplift.design import DesignEncoder, to_float32
from shunlu.incentives.uplift.transfer.linear import SHARPNESS, AffineUpdate
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows, Trial, at_most, stratified_folds
from shunlu.learning.boosting import boost
from shunlu.learning.deep.layers import embedding, pyramid
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder

VALIDATION_PARTS, MAX_VALIDATION_ROWS = 5, 10_000


class ForestSize(NamedTuple):
    trees: int
    leaves_a_tree: int


LOG_SIZE, TRIAL_SIZE = ForestSize(35, 32), ForestSize(51, 26)


@dataclass(frozen=True)
class NetworkInputs:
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
            "numbers": to_float32(graph, self.design.to_onnx(graph, features)),
            "leaves": graph.add("Concat", *leaves, axis=1),
        }

    def _with_first_ids(self) -> list[tuple[Encoder, int]]:
        counts = [sum(model.id_counts) for model in self.tree_models]
        return [(model, sum(counts[:at])) for at, model in enumerate(self.tree_models)]


def split(rows: Trial, seed: int) -> tuple[Rows, Rows]:
    """Returns training rows, and validation rows that neither the trees nor the network fit."""
    _, fifth = next(stratified_folds([rows.outcomes, rows.arms], VALIDATION_PARTS, seed))
    validation = at_most(fifth, MAX_VALIDATION_ROWS, seed)
    return np.setdiff1d(np.arange(len(rows)), validation), validation


def fit_tree_model(rows: Trial, size: ForestSize, seed: int) -> Encoder:
    train = rows.take(split(rows, seed)[0])
    # Starting from each level's own rate, the trees spend no splits on inferring the level.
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
    return fit_encoder(train.features, (), trees)  # Categories reach it through the design.


EMBEDDING_SIZE = 8
WIDTHS = (128, 64, 32)
# The trees have seen the labels. At the full rate the network would overfit their leaves.
LEAF_RATE = 0.02
# A row says far less about its slope than about its log odds, so slopes are learned more slowly.
SLOPE_RATE = 0.05


class Head(nn.Module):
    """It gives the terms of linear.py: a linear part, plus what the shared layers add."""

    def __init__(self, numbers: int, doses: Floats, base_logit: float) -> None:
        super().__init__()
        steps = doses.shape[1]
        self.doses = nn.Buffer(torch.tensor(doses, dtype=torch.float32))
        self.rates = nn.Buffer(torch.tensor([1, SLOPE_RATE, *[SLOPE_RATE / 2] * steps]))
        self.linear = nn.Buffer(torch.zeros(numbers, 2 + steps))
        self.deep = nn.Parameter(torch.zeros(WIDTHS[-1], 2 + steps))
        self.bias = nn.Parameter(torch.tensor([base_logit, *[0] * (1 + steps)]))
        self.is_monotone = False

    def forward(self, numbers: Tensor, shared: Tensor) -> Tensor:
        return numbers @ self.linear + shared @ (self.deep * self.rates) + self.bias

    def apply_update(self, update: AffineUpdate) -> None:
        gains, linear, shifts = (torch.tensor(part, dtype=torch.float32) for part in update)
        with torch.no_grad():
            self.deep.mul_(gains)
            self.linear.mul_(gains).add_(linear)
            self.bias.mul_(gains).add_(shifts)

    def logits(self, terms: Tensor) -> Tensor:
        """Returns the log odds of an order, by row and level."""
        slopes = terms[:, 1:2] + terms[:, 2:]
        if self.is_monotone:
            slopes = functional.softplus(slopes * SHARPNESS) / SHARPNESS
        return terms[:, :1] + slopes @ self.doses.T


class TransferNetwork(nn.Module):
    """Its `forward` gives the head's terms."""

    def __init__(self, head: Head, leaf_counts: list[int]) -> None:
        super().__init__()
        self.vectors = embedding(sum(leaf_counts), EMBEDDING_SIZE).weight
        self.shared = pyramid(
            len(head.linear) + len(leaf_counts) * EMBEDDING_SIZE, WIDTHS, dropout=0
        )
        self.head = head

    def forward(self, numbers: Tensor, leaves: Tensor) -> Tensor:
        vectors = functional.embedding(leaves, self.vectors * LEAF_RATE)
        terms: Tensor = self.head(numbers, self.shared(torch.cat([numbers, vectors.flatten(1)], 1)))
        return terms

    def for_fine_tuning(self) -> Self:
        """Returns a copy with a monotone head, and frozen leaf embeddings."""
        network = copy.deepcopy(self)
        network.head.is_monotone = True
        network.vectors.requires_grad_(False)
        return network


class AtEveryLevel(nn.Module):
    def __init__(self, network: TransferNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, numbers: Tensor, leaves: Tensor) -> Tensor:
        return self.network.head.logits(self.network(numbers, leaves)).sigmoid()
