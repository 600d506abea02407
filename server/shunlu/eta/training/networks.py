"""Multi-task networks, from an encoder's numbers and ids to all targets."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shunlu.eta.features import COURIER_FEATURES
from shunlu.learning.deep.layers import embedding, pyramid

VECTOR_SIZE, FIELD_VECTOR_SIZE = 8, 4
WIDTHS = (64, 32)
DROPOUT = 0.2
ATTENTION_SIZE, HEADS = 8, 3
# An order has many features, so its own query is scaled down against overfitting.
QUERY_SCALE = 0.05
# This constant in the softmax lets a head attend to no courier.
NULL_ATTENTION = 0.01


class NetworkShape(NamedTuple):
    number_fields: list[int]
    """A field is a group of features, such as the merchant's or the time's."""
    id_fields: list[int]
    """Each column of ids has a field."""
    ids: int
    targets: int


class _FeatureEmbeddings(nn.Module):
    """A numeric feature scales its embedding, and an id selects one."""

    def __init__(self, shape: NetworkShape, size: int) -> None:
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
    """In this factorisation machine the targets share embeddings, and weigh their dimensions."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.first_order = _FeatureEmbeddings(shape, shape.targets)
        self.vectors = _FeatureEmbeddings(shape, VECTOR_SIZE)
        self.top = nn.Linear(VECTOR_SIZE, shape.targets)
        nn.init.zeros_(self.top.bias)

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        # This is twice the sum of all pairwise products, in linear time.
        sums = self.vectors(numbers, ids)
        pairs = sums * sums - self.vectors.squares(numbers, ids)
        result: Tensor = self.first_order(numbers, ids) + self.top(pairs)
        return result


class FFM(nn.Module):
    """In a field-aware factorisation machine, a feature has an embedding for each other field."""

    is_in_field: Tensor
    id_is_in_field: Tensor
    firsts: Tensor
    seconds: Tensor

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.fields = fields = 1 + max(*shape.number_fields, *shape.id_fields, 1)
        self.first_order = _FeatureEmbeddings(shape, shape.targets)
        self.vectors = _FeatureEmbeddings(shape, fields * FIELD_VECTOR_SIZE)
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
        result: Tensor = self.first_order(numbers, ids) + self.top(pairs.flatten(1))
        return result


class DeepFM(nn.Module):
    """DeepFM adds a multilayer perceptron to a factorisation machine, with shared embeddings."""

    def __init__(self, shape: NetworkShape, more_inputs: int = 0) -> None:
        super().__init__()
        self.fm = FM(shape)
        inputs = len(shape.number_fields) + len(shape.id_fields) * VECTOR_SIZE + more_inputs
        self.mlp = pyramid(inputs, WIDTHS, DROPOUT)
        self.top = nn.Linear(WIDTHS[-1], shape.targets, bias=False)
        nn.init.zeros_(self.top.weight)

    def forward(self, numbers: Tensor, ids: Tensor, *more: Tensor) -> Tensor:
        vectors = nn.functional.embedding(ids, self.fm.vectors.of_ids).flatten(1)
        deep = self.top(self.mlp(torch.cat([numbers, vectors, *more], dim=1)))
        result: Tensor = self.fm(numbers, ids) + deep
        return result


class Attention(nn.Module):
    """This DeepFM also takes multi-head attention pooling over the candidate couriers.

    A head gives its weighted mean value and its log attention mass. Both are 0 with no courier.
    """

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.values = nn.Sequential(nn.Linear(len(COURIER_FEATURES), ATTENTION_SIZE), nn.ReLU())
        self.query = nn.Linear(len(shape.number_fields), len(COURIER_FEATURES) * HEADS, bias=False)
        nn.init.zeros_(self.query.weight)
        # The heads start by attending to near and idle couriers, each with its own sharpness.
        sharpness = torch.linspace(0.5, 2, HEADS)
        self.shared_query = nn.Parameter(torch.tensor([1, -1, 0, -1, 0])[:, None] * sharpness)
        self.deepfm = DeepFM(shape, (ATTENTION_SIZE + 1) * HEADS)

    def forward(self, numbers: Tensor, ids: Tensor, couriers: Tensor) -> Tensor:
        couriers = couriers.clamp(max=20)
        own_query = self.query(numbers).unflatten(1, (len(COURIER_FEATURES), HEADS))
        scores = couriers @ (self.shared_query + QUERY_SCALE * own_query)
        weights = scores.clamp(max=30).exp() * couriers[:, :, :1]
        mass = weights.sum(1, keepdim=True) + NULL_ATTENTION
        means = self.values(couriers).transpose(1, 2) @ weights / mass
        pooled = torch.cat([means, (mass / NULL_ATTENTION).log() / 2], dim=1)
        result: Tensor = self.deepfm(numbers, ids, pooled.flatten(1))
        return result


NETWORKS: dict[str, Callable[[NetworkShape], nn.Module]] = {
    "fm": FM,
    "ffm": FFM,
    "deepfm": DeepFM,
    "attention": Attention,
}
