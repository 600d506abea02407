"""Parts that networks share."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def embedding(count: int, size: int) -> nn.Embedding:
    """It starts near zero, so an id that training never meets says next to nothing."""
    table = nn.Embedding(count, size)
    nn.init.normal_(table.weight, std=0.01)
    return table


def pyramid(inputs: int, widths: Sequence[int], dropout: float) -> nn.Sequential:
    """Batch norm comes straight after the weights, so each layer is served as one node."""
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *widths]):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers)
