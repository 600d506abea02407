"""Networks from an encoder's numbers and ids to every target at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shunlu.eta.features import COURIER_FEATURES
from shunlu.learning.deep.layers import embedding, pyramid

VECTOR_SIZE, FIELD_VECTOR_SIZE = 8, 4
WIDTHS = (64, 32)
DROPOUT = 0.2
ATTENTION_SIZE, HEADS = 8, 3
# An order has many features, and left alone its own query would learn them by heart.
QUERY_PACE = 0.05
# The weight of attending to no courier.
NOBODY = 0.01


class Shape(NamedTuple):
    number_fields: list[int]
    """A field is a group of features, such as the merchant's or the time's."""
    id_fields: list[int]
    """For each column of ids."""
    ids: int
    targets: int


class _Weights(nn.Module):
    """A number weighs its feature's vector, and an id picks one."""

    def __init__(self, shape: Shape, size: int) -> None:
        super().__init__()
        self.of_numbers = embedding(len(shape.number_fields), size).weight
        self.of_ids = embedding(shape.ids, size).weight

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        return torch.addmm(
            nn.functional.embedding(ids, self.of_ids).sum(1), numbers, self.of_numbers
        )

    def squares(self, numbers: Tensor, ids: Tensor) -> Tensor:
        picked = nn.functional.embedding(ids, self.of_ids.square()).sum(1)
        return torch.addmm(picked, numbers * numbers, self.of_numbers.square())


class FM(nn.Module):
    """A factorisation machine. The targets share its vectors, and weigh their dimensions."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.alone = _Weights(shape, shape.targets)
        self.vectors = _Weights(shape, VECTOR_SIZE)
        self.top = nn.Linear(VECTOR_SIZE, shape.targets)
        nn.init.zeros_(self.top.bias)

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        # Twice the products of all pairs, in linear time.
        sums = self.vectors(numbers, ids)
        pairs = sums * sums - self.vectors.squares(numbers, ids)
        result: Tensor = self.alone(numbers, ids) + self.top(pairs)
        return result


class FFM(nn.Module):
    """Field-aware: a feature has a vector for each other field, and meets its features with it."""

    is_in_field: Tensor
    id_is_in_field: Tensor
    firsts: Tensor
    seconds: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.fields = fields = 1 + max(*shape.number_fields, *shape.id_fields, 1)
        self.alone = _Weights(shape, shape.targets)
        self.vectors = _Weights(shape, fields * FIELD_VECTOR_SIZE)
        self.register_buffer("is_in_field", torch.eye(fields)[shape.number_fields])
        self.register_buffer("id_is_in_field", torch.eye(fields)[shape.id_fields].T)
        first, second = torch.triu_indices(fields, fields, 1)
        self.register_buffer("firsts", first * fields + second)
        self.register_buffer("seconds", second * fields + first)
        self.top = nn.Linear(len(first) * FIELD_VECTOR_SIZE, shape.targets)
        nn.init.zeros_(self.top.bias)

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        # A field's vectors are summed first, so the work grows with pairs of fields alone.
        spread = self.is_in_field[:, :, None] * self.vectors.of_numbers[:, None, :]
        of_ids = self.id_is_in_field @ nn.functional.embedding(ids, self.vectors.of_ids)
        sums = torch.addmm(of_ids.flatten(1), numbers, spread.flatten(1))
        sums = sums.reshape(-1, self.fields**2, FIELD_VECTOR_SIZE)
        pairs = sums.index_select(1, self.firsts) * sums.index_select(1, self.seconds)
        result: Tensor = self.alone(numbers, ids) + self.top(pairs.flatten(1))
        return result


class DeepFM(nn.Module):
    """A factorisation machine, and a pyramid on the numbers and the same vectors."""

    def __init__(self, shape: Shape, more_inputs: int = 0) -> None:
        super().__init__()
        self.machine = FM(shape)
        inputs = len(shape.number_fields) + len(shape.id_fields) * VECTOR_SIZE + more_inputs
        self.pyramid = pyramid(inputs, WIDTHS, DROPOUT)
        self.top = nn.Linear(WIDTHS[-1], shape.targets, bias=False)
        nn.init.zeros_(self.top.weight)

    def forward(self, numbers: Tensor, ids: Tensor, *more: Tensor) -> Tensor:
        vectors = nn.functional.embedding(ids, self.machine.vectors.of_ids).flatten(1)
        deep = self.top(self.pyramid(torch.cat([numbers, vectors, *more], dim=1)))
        result: Tensor = self.machine(numbers, ids) + deep
        return result


class Attention(nn.Module):
    """DeepFM, fed also with what the order's heads find among the couriers who might take it.

    A head gives its mean courier, and how much it found in all. With none, both are zero.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.values = nn.Sequential(nn.Linear(len(COURIER_FEATURES), ATTENTION_SIZE), nn.ReLU())
        self.query = nn.Linear(len(shape.number_fields), len(COURIER_FEATURES) * HEADS, bias=False)
        nn.init.zeros_(self.query.weight)
        # Heads start by looking, more or less keenly, at the near and the idle.
        keenness = torch.linspace(0.5, 2, HEADS)
        self.usual_query = nn.Parameter(torch.tensor([1, -1, 0, -1, 0])[:, None] * keenness)
        self.rest = DeepFM(shape, (ATTENTION_SIZE + 1) * HEADS)

    def forward(self, numbers: Tensor, ids: Tensor, couriers: Tensor) -> Tensor:
        couriers = couriers.clamp(max=20)
        own_query = self.query(numbers).unflatten(1, (len(COURIER_FEATURES), HEADS))
        scores = couriers @ (self.usual_query + QUERY_PACE * own_query)
        weights = scores.clamp(max=30).exp() * couriers[:, :, :1]
        mass = weights.sum(1, keepdim=True) + NOBODY
        means = self.values(couriers).transpose(1, 2) @ weights / mass
        found = torch.cat([means, (mass / NOBODY).log() / 2], dim=1)
        result: Tensor = self.rest(numbers, ids, found.flatten(1))
        return result
