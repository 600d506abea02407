"""Trains and exports any of the architectures."""

import math
from collections.abc import Callable
from dataclasses import asdict

import lightgbm
import numpy as np
from torch import Tensor, nn

from shunlu.learning.deep.tabular import tabular_net
from shunlu.learning.deep.training import Arrays, Schedule, fit_network
from shunlu.learning.encoder import Encoder, fit_encoder
from shunlu.learning.model import TabularModel
from shunlu.matching.training.rankers import architectures
from shunlu.matching.training.rankers.task import Part, RankingTask

SCHEDULE = Schedule()


class Scorer(nn.Module):
    def __init__(self, logits: nn.Module) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        logits: Tensor = self.logits(numbers, ids)
        return logits.sigmoid().squeeze(1)


def train(
    task: RankingTask, build: Callable[[Encoder, float], nn.Module], trees: lightgbm.Booster | None
) -> TabularModel:
    examples = task.train.examples
    encoder = fit_encoder(examples.features, examples.categorical_columns, trees)
    train, validation = _arrays(encoder, task.train), _arrays(encoder, task.validation)
    # Starting at the base rate, no steps are spent on reaching it while the embeddings overfit.
    weights = task.train.weights()
    base_logit = math.log(weights[examples.labels].sum() / weights[~examples.labels].sum())
    fitted = fit_network(
        lambda: build(encoder, base_logit), _loss, train, validation, SCHEDULE, task.seed
    )
    return tabular_net(
        encoder,
        Scorer(fitted.network),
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


def _arrays(encoder: Encoder, part: Part) -> Arrays:
    labels = part.examples.labels.astype(np.float32)
    return [*encoder.encode(part.examples.features), labels, part.weights()]


def _loss(
    network: nn.Module, numbers: Tensor, ids: Tensor, labels: Tensor, weights: Tensor
) -> Tensor:
    logits = network(numbers, ids).squeeze(1)
    return nn.functional.binary_cross_entropy_with_logits(logits, labels, weights)
