"""The neural transfer learners: pre-training on the log, and fine-tuning on the trial.

The network reads numeric features and embeddings of the leaves that a row reaches in boosted trees.
The trees never see the subsidy, since a leaf that changed with it could break monotonicity.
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

from shunlu.incentives.uplift.design import DesignEncoder, fit_design, to_float32, to_float64
from shunlu.incentives.uplift.dose.monotone import SHARPNESS, AffineUpdate
from shunlu.incentives.uplift.task import ArmModel
from shunlu.incentives.uplift.transfer.linear import (
    INTERCEPTS_ONLY,
    ON_LOG,
    ON_TRIAL,
    FineTune,
    Prior,
    centred_doses,
    fit_update,
)
from shunlu.incentives.uplift.trial import Floats, Matrix, Rows, Trial, at_most, stratified_folds
from shunlu.learning.boosting import boost
from shunlu.learning.deep.export import export_network
from shunlu.learning.deep.layers import embedding, pyramid
from shunlu.learning.deep.training import Arrays, Schedule, fit_network, predict
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.encoder_graph import export_encoder
from shunlu.learning.graph import GraphBuilder

EMBEDDING_SIZE = 8
WIDTHS = (128, 64, 32)
# The trees have seen the labels. At the full rate the network would overfit their leaves.
LEAF_RATE = 0.02
# A row says far less about its slope than about its log odds, so slopes are learned more slowly.
SLOPE_RATE = 0.05
PRE_TRAINING = Schedule(
    learning_rate=2e-3, batch_rows=512, max_epochs=5, checks_per_epoch=2, patience_checks=2
)
FINE_TUNING = Schedule(
    learning_rate=1e-4, max_epochs=5, checks_per_epoch=2, min_steps_per_check=1, patience_checks=2
)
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


class Head(nn.Module):
    """It gives the terms of dose/monotone.py: a linear part, plus what the shared layers add."""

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


@dataclass(frozen=True)
class TransferModel:
    inputs: NetworkInputs
    network: TransferNetwork
    epochs: tuple[float, ...]  # Of each stage so far.

    def probabilities(self) -> ArmModel:
        inputs, network = self.inputs, AtEveryLevel(self.network).eval()
        sample = {
            "numbers": np.zeros((2, inputs.design.width), np.float32),
            "leaves": np.zeros((2, len(inputs.leaf_counts)), np.int32),
        }

        def to_onnx(graph: GraphBuilder, features: str) -> str:
            exported = export_network(network, sample, ["levels"])
            outputs = graph.include(exported, **inputs.to_onnx(graph, features))
            return to_float64(graph, outputs["levels"])

        return ArmModel(
            lambda features: predict(network, inputs.of(features)).astype(np.float64),
            to_onnx,
            {
                "trees": [len(model.id_counts) for model in inputs.tree_models],
                "leaves": [sum(model.id_counts) for model in inputs.tree_models],
                "epochs": [round(each, 2) for each in self.epochs],
            },
        )


def two_tree_models(log: Trial, seed: int) -> FineTune:
    of_log = fit_tree_model(log, LOG_SIZE, seed)

    def fit(trial: Trial) -> ArmModel:
        tree_models = of_log, fit_tree_model(trial, TRIAL_SIZE, seed)
        return fine_tune(pre_train(tree_models, log, seed), trial, seed).probabilities()

    return fit


def one_tree_model(log: Trial, seed: int) -> FineTune:
    pre_trained = pre_train((fit_tree_model(log, LOG_SIZE, seed),), log, seed)
    return lambda trial: fine_tune(pre_trained, trial, seed).probabilities()


def pre_train(tree_models: tuple[Encoder, ...], log: Trial, seed: int) -> TransferModel:
    inputs = NetworkInputs(fit_design(log.features, log.schema.categorical), tree_models)
    base_logit = float(special.logit((log.outcomes.sum() + 1) / (len(log) + 2)))

    def build() -> TransferNetwork:
        head = Head(inputs.design.width, centred_doses(log), base_logit)
        return TransferNetwork(head, inputs.leaf_counts)

    arrays = arrays_of(inputs, log)
    train, validation = ([array[rows] for array in arrays] for rows in split(log, seed))
    fitted = fit_network(build, _loss, train, validation, PRE_TRAINING, seed)
    update_head(fitted.network, arrays, log, ON_LOG)
    return TransferModel(inputs, fitted.network, (fitted.epochs,))


def fine_tune(pre_trained: TransferModel, trial: Trial, seed: int) -> TransferModel:
    network, arrays = pre_trained.network.for_fine_tuning(), arrays_of(pre_trained.inputs, trial)
    update_head(network, arrays, trial, ON_TRIAL)
    train, validation = ([array[rows] for array in arrays] for rows in split(trial, seed))
    fitted = fit_network(lambda: network, _fine_loss, train, validation, FINE_TUNING, seed)
    # The network has now seen these rows, so refitting its spreads on them would overfit.
    update_head(fitted.network, arrays, trial, INTERCEPTS_ONLY)
    return TransferModel(pre_trained.inputs, fitted.network, (*pre_trained.epochs, fitted.epochs))


def update_head(network: TransferNetwork, arrays: Arrays, rows: Trial, prior: Prior) -> None:
    network.head.apply_update(
        fit_update(predict(network.eval(), arrays[:2]), arrays[0], rows, prior)
    )


def arrays_of(inputs: NetworkInputs, rows: Trial) -> Arrays:
    return [*inputs.of(rows.features), rows.arms, rows.outcomes.astype(np.float32)]


def _loss(
    network: TransferNetwork, numbers: Tensor, leaves: Tensor, levels: Tensor, ordered: Tensor
) -> Tensor:
    logits = network.head.logits(network(numbers, leaves)).gather(1, levels[:, None])
    return functional.binary_cross_entropy_with_logits(logits.squeeze(1), ordered)


def _fine_loss(network: TransferNetwork, *batch: Tensor) -> Tensor:
    """Batch norm keeps the log's statistics, under which the head was fitted."""
    return _loss(network.eval(), *batch)
