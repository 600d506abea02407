"""Embedded leaves and numbers, shared layers, and a head for each source of data."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from shunlu.incentives.uplift.transfer.aligning import SHARPNESS, Move
from shunlu.incentives.uplift.trial import Floats
from shunlu.learning.deep.layers import embedding, pyramid

EMBEDDING_SIZE = 8
WIDTHS = (128, 64, 32)
# The trees have seen the labels. At full pace the network learns their leaves by heart.
LEAF_PACE = 0.02
# A row says far less about its slope than about its log odds, so slopes are learnt more slowly.
SLOPE_PACE = 0.05


class Head(nn.Module):
    """The terms of aligning.py: a line in the features, plus what the shared layers add."""

    def __init__(self, numbers: int, doses: Floats, base_logit: float) -> None:
        super().__init__()
        steps = doses.shape[1]
        self.doses = nn.Buffer(torch.tensor(doses, dtype=torch.float32))
        self.paces = nn.Buffer(torch.tensor([1, SLOPE_PACE, *[SLOPE_PACE / 2] * steps]))
        self.line = nn.Buffer(torch.zeros(numbers, 2 + steps))
        self.deep = nn.Parameter(torch.zeros(WIDTHS[-1], 2 + steps))
        self.bias = nn.Parameter(torch.tensor([base_logit, *[0] * (1 + steps)]))
        self.is_monotone = False

    def forward(self, numbers: Tensor, shared: Tensor) -> Tensor:
        return numbers @ self.line + shared @ (self.deep * self.paces) + self.bias

    def apply_move(self, move: Move) -> None:
        gains, line, shifts = (torch.tensor(part, dtype=torch.float32) for part in move)
        with torch.no_grad():
            self.deep.mul_(gains)
            self.line.mul_(gains).add_(line)
            self.bias.mul_(gains).add_(shifts)

    def logits(self, terms: Tensor) -> Tensor:
        """By row and level."""
        slopes = terms[:, 1:2] + terms[:, 2:]
        if self.is_monotone:
            slopes = functional.softplus(slopes * SHARPNESS) / SHARPNESS
        return terms[:, :1] + slopes @ self.doses.T


class TransferNetwork(nn.Module):
    """Its `forward` gives the head's terms."""

    def __init__(self, head: Head, leaf_counts: list[int]) -> None:
        super().__init__()
        self.vectors = embedding(sum(leaf_counts), EMBEDDING_SIZE).weight
        self.shared = pyramid(len(head.line) + len(leaf_counts) * EMBEDDING_SIZE, WIDTHS, dropout=0)
        self.head = head

    def forward(self, numbers: Tensor, leaves: Tensor) -> Tensor:
        vectors = functional.embedding(leaves, self.vectors * LEAF_PACE)
        terms: Tensor = self.head(numbers, self.shared(torch.cat([numbers, vectors.flatten(1)], 1)))
        return terms

    def for_fine_validation(self) -> Self:
        """A copy with a monotone head. The leaves stay: a trial is too small to move them."""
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
