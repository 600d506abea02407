"""A funnel's head on embeddings that all its steps share. This module imports torch."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shunlu.learning.deep.funnel import FunnelHead, step_losses, step_probabilities
from shunlu.learning.deep.layers import embedding, pyramid
from shunlu.learning.deep.training import FittedNetwork, Schedule, fit_network
from shunlu.learning.encoder import Encoder
from shunlu.learning.funnel.steps import Funnel

EMBEDDING_SIZE = 4
WIDTHS = (64, 32)
DROPOUT = 0.2
# At full scale, the network overfits rare ids before it has learnt from the numbers.
EMBEDDING_SCALE = 0.3
SCHEDULE = Schedule(batch_rows=512)


class FunnelRows(NamedTuple):
    numbers: NDArray[np.float32]
    ids: NDArray[np.int32]
    labels: NDArray[np.bool_]  # [rows, steps]
    offsets: NDArray[np.float32]  # [rows, edges or 1], added to the log odds in training alone.


class FunnelNetwork(nn.Module):
    """Maps an encoder's numbers and ids to each step's probability, [n, steps]."""

    def __init__(self, encoder: Encoder, funnel: Funnel, rates: list[float]) -> None:
        super().__init__()
        self.vectors = embedding(sum(encoder.id_counts), EMBEDDING_SIZE)
        inputs = len(encoder.centres) + len(encoder.id_counts) * EMBEDDING_SIZE
        self.pyramid = pyramid(inputs, WIDTHS, DROPOUT)
        self.head = FunnelHead(funnel, WIDTHS[-1], rates)
        self.wide = nn.Parameter(torch.zeros(inputs, len(rates)))

    def logits(self, numbers: Tensor, ids: Tensor) -> Tensor:
        inputs = torch.cat([numbers, EMBEDDING_SCALE * self.vectors(ids).flatten(1)], dim=1)
        return torch.addmm(self.head.logits(self.pyramid(inputs)), inputs, self.wide)

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        return step_probabilities(self.head.funnel, self.logits(numbers, ids))

    def loss(self, numbers: Tensor, ids: Tensor, labels: Tensor, offsets: Tensor) -> Tensor:
        logits = self.logits(numbers, ids) + offsets
        return step_losses(self.head.funnel, logits, labels).sum(dim=1).mean()


class ClicksOnly(nn.Module):
    """Separate CTR and CVR models. The CVR model is trained on clicked impressions only."""

    def __init__(self, click: FunnelNetwork, buy_if_clicked: FunnelNetwork) -> None:
        super().__init__()
        self.click, self.buy_if_clicked = click, buy_if_clicked

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        click = self.click(numbers, ids)
        return torch.cat([click, click * self.buy_if_clicked(numbers, ids)], dim=1)


def fit_funnel(
    funnel: Funnel, encoder: Encoder, train: FunnelRows, validation: FunnelRows, seed: int
) -> FittedNetwork[FunnelNetwork]:
    rates = funnel.edge_rates(train.labels)
    return fit_network(
        lambda: FunnelNetwork(encoder, funnel, rates),
        FunnelNetwork.loss,
        train,
        validation,
        SCHEDULE,
        seed,
    )
