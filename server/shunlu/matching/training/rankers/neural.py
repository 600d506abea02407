"""Trains and exports a neural ranker of architectures.py."""

import math
from collections.abc import Callable
from dataclasses import asdict

import lightgbm
import numpy as np
from torch import Tensor, nn

from shunlu.learning.deep.tabular import tabular_net
from shunlu.learning.deep.training import Arrays, Schedule, fit_network
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.examples import Examples
from shunlu.learning.model import TabularModel
from shunlu.matching.training.rankers import architectures
from shunlu.matching.training.rankers.position_bias import PositionBias, RankingTask

SCHEDULE = Schedule()


class ScoreHead(nn.Module):
    """Reduces a network's output to one score for each row."""

    def __init__(self, network: nn.Module, score: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.score = network, score

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        return self.score(self.network(numbers, ids))


def train(
    task: RankingTask, build: Callable[[Encoder, float], nn.Module], trees: lightgbm.Booster | None
) -> TabularModel:
    examples = task.train
    encoder = fit_encoder(examples.features, examples.categorical_columns, trees)
    train, validation = (_arrays(encoder, each, task.bias) for each in (examples, task.validation))
    # The bias starts at the base rate, or the embeddings would overfit while it got there.
    weights = task.bias.weights(task.train)
    base_logit = math.log(weights[examples.labels].sum() / weights[~examples.labels].sum())
    fitted = fit_network(
        lambda: build(encoder, base_logit), _loss, train, validation, SCHEDULE, task.seed
    )
    return tabular_net(
        encoder,
        ScoreHead(fitted.network, lambda logits: logits.sigmoid().squeeze(1)),
        examples.features,
        "score",
        {
            "ids": sum(encoder.id_counts),
            "embedding_size": architectures.EMBEDDING_SIZE,
            "widths": list(architectures.WIDTHS),
            "dropout": architectures.DROPOUT,
            "epochs": round(fitted.epochs, 2),
            "tuning_loss": fitted.validation_loss,
            "schedule": asdict(SCHEDULE),
        },
    )


def _arrays(encoder: Encoder, examples: Examples, bias: PositionBias) -> Arrays:
    labels = examples.labels.astype(np.float32)
    return [*encoder.encode(examples.features), labels, bias.weights(examples)]


def _loss(
    network: nn.Module, numbers: Tensor, ids: Tensor, labels: Tensor, weights: Tensor
) -> Tensor:
    logits = network(numbers, ids).squeeze(1)
    return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights)
