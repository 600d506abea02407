"""Defines the networks that map an encoder's numbers and ids to logits, at first `base_logit`."""

import torch
from torch import Tensor, nn

from shunlu.learning.deep.layers import embedding, pyramid
from shunlu.learning.encoder import Encoder

EMBEDDING_SIZE = 4
WIDTHS = (64, 32, 16)
DROPOUT = 0.1
# The trees have seen the training labels, so their leaves look more predictive than they are.
# Unless their embeddings learn slowly, the network overfits them within an epoch.
LEAF_SCALE = 0.05
LEAF_DROPOUT = 0.5


class LeafDeep(nn.Module):
    """This is Wide & Deep: an MLP on leaves, categories and numbers, plus a weight per category."""

    is_category: Tensor

    def __init__(self, encoder: Encoder, base_logit: float) -> None:
        super().__init__()
        self.id_columns, self.category_columns = len(encoder.id_counts), len(encoder.lookups)
        id_count = sum(encoder.id_counts)
        category_count = sum(encoder.id_counts[: self.category_columns])
        self.register_buffer("is_category", torch.arange(id_count)[:, None] < category_count)
        self.vectors = embedding(id_count, EMBEDDING_SIZE).weight
        self.leaf_dropout = nn.Dropout1d(LEAF_DROPOUT)
        inputs = len(encoder.centres) + self.id_columns * EMBEDDING_SIZE
        self.pyramid = pyramid(inputs, WIDTHS, DROPOUT)
        self.top = nn.Parameter(torch.randn(WIDTHS[-1], 1) * 0.1)
        self.wide = nn.Parameter(torch.zeros(id_count, 1))
        self.bias = nn.Parameter(torch.tensor([base_logit]))

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        # Arithmetic on whole tables costs no nodes: it is done once, when the graph is loaded.
        deep_table = torch.where(self.is_category, self.vectors, self.vectors * LEAF_SCALE)
        wide_table = torch.where(self.is_category, self.wide, 0) + self.bias / self.id_columns
        vectors = nn.functional.embedding(ids, deep_table)
        if self.training:
            categories, leaves = vectors.tensor_split([self.category_columns], dim=1)
            vectors = torch.cat([categories, self.leaf_dropout(leaves)], dim=1)
        deep = self.pyramid(torch.cat([numbers, vectors.flatten(1)], dim=1))
        wide = nn.functional.embedding(ids, wide_table).sum(dim=1)
        return torch.addmm(wide, deep, self.top)


class RankingDeepFM(nn.Module):
    """This is DeepFM: a factorisation machine and an MLP, which share each feature's embedding."""

    def __init__(self, encoder: Encoder, base_logit: float) -> None:
        super().__init__()
        width, id_count = len(encoder.centres), sum(encoder.id_counts)
        self.id_vectors = embedding(id_count, EMBEDDING_SIZE)
        self.number_vectors = embedding(width, EMBEDDING_SIZE)
        self.id_weights = embedding(id_count, 1)
        self.number_weights = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.number_weights.weight)
        self.pyramid = pyramid((width + len(encoder.id_counts)) * EMBEDDING_SIZE, WIDTHS, DROPOUT)
        self.top = nn.Linear(WIDTHS[-1], 1)
        nn.init.constant_(self.top.bias, base_logit)

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        scaled = numbers.unsqueeze(2) * self.number_vectors.weight
        vectors = torch.cat([scaled, self.id_vectors(ids)], dim=1)
        first_order = self.number_weights(numbers) + self.id_weights(ids).sum(dim=1)
        # This sums the dot products of all pairs in linear time.
        pairs = (vectors.sum(dim=1).square() - vectors.square().sum(dim=1)).sum(1, keepdim=True) / 2
        logits: Tensor = first_order + pairs + self.top(self.pyramid(vectors.flatten(1)))
        return logits
